"""Labels in a tensor, which `pm.set_data` can change to those of groups that were not fitted."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import DisconnectedType
from pytensor.raise_op import CheckAndRaise

from bayesspline.data.groups import Levels

_NOT_FITTED = CheckAndRaise(
    ValueError,
    "groups holds a new label, which can be predicted but not fitted. Build the model with it.",
)


def find(labels: Any, levels: Levels) -> tuple[Any, Any]:
    """The labels that are new, with repeats, and each row's place in the levels and then those."""
    known = levels.labels.to_numpy()
    order = np.argsort(known)
    codes = pt.as_tensor(order)[pt.minimum(pt.searchsorted(known[order], labels), len(known) - 1)]
    new = pt.neq(pt.as_tensor(known)[codes], labels)
    return labels[new], pt.where(new, len(known) + pt.cumsum(new) - 1, codes)


def _scrambled(values: Any) -> Any:
    """Numbers in [0, 1) that pass for independent and uniform."""
    return (pt.sin(values) * 1_234_567.891) % 1


def normals(labels: Any, count: int, coef: Any) -> Any:
    """`count` standard normal numbers for each new label, which differ between draws of `coef`.

    A random variable would not do: in a fit it would have no entries, and predictive sampling
    would take it from the trace. So each draw's own coefficients are the seed. That also gives a
    label one curve in all calls.
    """
    seed = _only_to_predict(pt.log(abs(coef).sum() + 1e-30).astype("float64"), labels.shape[0])
    by_label = _scrambled(labels.astype("float64") + 0.5)[:, None]
    uniform = _scrambled(1e3 * (seed + by_label) + np.sqrt(np.arange(count) + 2))
    return np.sqrt(2) * pt.erfinv(pt.clip(2 * uniform - 1, -1 + 1e-9, 1 - 1e-9))


def _only_to_predict(seed: Any, count: Any) -> Any:
    """`seed`, with a gradient of zero that is refused unless `count` is zero."""

    def pullback(inputs: Any, *_: Any) -> list[Any]:
        return [_NOT_FITTED(pt.zeros((), "float64"), pt.eq(inputs[1], 0)), DisconnectedType()()]

    inputs = [seed.type(), count.type()]
    pattern = [[True], [False]]
    copy = OpFromGraph(
        inputs, [inputs[0].copy()], inline=True, pullback=pullback, connection_pattern=pattern
    )
    return copy(seed, count)
