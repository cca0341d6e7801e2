"""An x of any shape, or with dims, as the vector on which a spline is evaluated."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesspline.data.groups import read_labels
from bayesspline.pymc import tensors


def aligned(x: Any, groups: Any) -> tuple[Any, Any]:
    """Ordinary tensors for variables of `pymc.dims`, with the labels broadcast to x's dims."""
    if tensors.has_dims(x) and tensors.has_dims(groups):
        groups = groups.broadcast_like(x).transpose(*x.dims)
    return tensors.plain(x), tensors.plain(groups)


def flattened(x: Any, groups: Any) -> tuple[Any, Any]:
    """An x of several axes as a vector, with the labels of its first axes repeated to match."""
    if np.ndim(x) < 2:
        return x, groups
    x = x if tensors.is_tensor(x) else np.asarray(x)
    if np.ndim(groups) == 0:
        return x.ravel(), groups
    if tensors.is_tensor(groups):
        return x.ravel(), pt.repeat(groups.ravel(), pt.prod(x.shape[groups.ndim :]))
    if tensors.is_tensor(x):
        raise ValueError(
            "A tensor x of several axes needs its groups as a tensor too, such as pm.Data."
        )
    labels = read_labels(np.ravel(groups) if np.ndim(groups) > 1 else groups, "groups")
    return x.ravel(), labels.repeat(np.prod(x.shape[np.ndim(groups) :], dtype=int))
