"""Tensor products of curves, with a penalty for each margin (Wood, 2006)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import MAX_SIZE
from bayesspline.progress import slices
from bayesspline.terms.base import Setting, Values
from bayesspline.terms.priors import Prior, Scale
from bayesspline.terms.smooth import Smooth
from bayesspline.terms.surface import Surface

# The first default number of functions, in all and in each of many groups.
_SIZE, _GROUP_SIZE, _LEAST_MARGIN = 64, 25, 5


def _sizes(margin: Smooth) -> Floats:
    """The root mean square of each of a margin's columns. Those unseen get a small one."""
    free = np.ones(margin.modes.unpenalised.shape[1])
    return np.sqrt(np.append(free, np.maximum(margin.modes.shares, 1e-10)))


def _columns(margins: Sequence[Smooth], points: Floats) -> list[Floats]:
    pairs = zip(margins, points.T, strict=True)
    return [one.columns(Values(np.ascontiguousarray(x))) / _sizes(one) for one, x in pairs]


def row_products(first: Any, second: Any) -> Any:
    """Each row's products of a column of one and a column of the other: arrays or tensors."""
    return (first[:, :, None] * second[:, None]).reshape((-1, first.shape[1] * second.shape[1]))


def _each(value: Any, count: int, name: str, label: str) -> list[Any]:
    """An option's value for each margin."""
    if not isinstance(value, list | tuple):
        if name == "period" and value is not None:
            raise ValueError(f"In {label}, give a period for each margin, as in [365, None].")
        return [value] * count
    if len(value) != count:
        raise ValueError(f"In {label}, {name} needs a value for each of the {count} margins.")
    return list(value)


@dataclass(frozen=True, eq=False)
class Tensor(Surface):
    """``te(x, z)``. Each margin's penalty is diagonal in its columns, and so then is their sum.

    Attributes
    ----------
    means
        What is taken from the products, so that they sum to zero over the rows.
    """

    positional, optional = ("x", "z", "w"), ("w",)
    # Whether each margin sums to zero, which leaves the main effects out.
    _centred: ClassVar[bool] = False

    margins: tuple[Smooth, ...]
    means: Floats

    @classmethod
    def learn(
        cls,
        setting: Setting,
        *,
        n_basis: Any = None,
        period: Any = None,
        basis: Any = None,
        penalty: Any = None,
    ) -> Self:
        options = {"n_basis": n_basis, "period": period, "basis": basis, "penalty": penalty}
        return cls._learn(setting, options)

    @classmethod
    def _fields(cls, points: Floats, shares: Floats, shared: dict[str, Any]) -> dict[str, Any]:
        setting, count = shared["setting"], points.shape[1]
        first = max((_GROUP_SIZE if setting.grouped else _SIZE) ** (1 / count), _LEAST_MARGIN)
        size = round(first * shared["growth"] ** (1 / count))
        given = {k: _each(v, count, k, setting.label) for k, v in shared["options"].items()}
        own, margins = replace(setting, weights=shares, center=cls._centred), []
        for k, (label, axis) in enumerate(zip(shared["x_labels"], shared["axes"], strict=True)):
            options = {key: values[k] for key, values in given.items()}
            margins.append(Smooth.at(points[:, k], label, axis, own, options, size))
        widths = [margin.width for margin in margins]
        if math.prod(widths) > MAX_SIZE and shared["growth"] == 1:
            raise ValueError(
                f"{setting.label} has {math.prod(widths):,} functions, and the limit is "
                f"{MAX_SIZE:,}. Its n_basis is that of each margin."
            )
        kept = slice(setting.center and not cls._centred, None)
        prior = Prior.weak(np.ones(math.prod(widths))[kept])
        for margin, which in zip(margins, np.indices(widths), strict=True):
            precisions = ~margin.prior.unpenalised / _sizes(margin) ** 2
            if precisions.any():
                scale = Scale(f"{setting.label} {margin.x_label} amplitude", setting.prior_scale)
                prior = prior.with_scale(scale, precisions[which].ravel()[kept])
        means = np.zeros(math.prod(widths))
        for rows in slices(len(points) * setting.center, 2**13):
            *others, last = _columns(margins, points[rows])
            means += (reduce(row_products, others).T * shares[rows] @ last).ravel()
        return {"prior": prior, "margins": (*margins,), "means": means[kept]}

    @property
    def n_basis(self) -> list[int]:
        return [margin.n_basis for margin in self.margins]

    @property
    def is_saturated(self) -> bool:
        return super().is_saturated or all(margin.is_saturated for margin in self.margins)

    @property
    def stable(self) -> Floats:
        """Its columns, as combinations of the products of its margins' stable functions."""
        modes = (
            np.hstack([m.modes.unpenalised, m.modes.penalised]) / _sizes(m) for m in self.margins
        )
        constant = reduce(np.kron, (margin.basis.space.constant for margin in self.margins))
        return np.asarray(reduce(np.kron, modes)[:, -self.width :] - np.outer(constant, self.means))

    def columns(self, values: Values) -> Floats:
        products = reduce(row_products, _columns(self.margins, values.x))
        return products[:, -self.width :] - self.means

    @property
    def column_names(self) -> Sequence[str]:
        parts = ([(one.x_label, name) for name in one.column_names] for one in self.margins)
        names = [
            ":".join(f"{x} {name}" for x, name in own if name != "level") or "level"
            for own in product(*parts)
        ]
        return names[-self.width :]


class TensorInteraction(Tensor):
    """``ti(x, z)``: what a tensor product has beyond a curve in each margin."""

    _centred = True
