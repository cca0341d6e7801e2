"""The arrays that the package passes around.

Code that serves one curve and many alike gives its arrays one more axis for many: the last.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Always float64. NumPy's stubs lose that through arithmetic, so it is not declared.
type Floats = NDArray[Any]
type Ints = NDArray[np.intp]
# A number for one curve. For many curves, an array with an entry for each.
type PerCurve = Any


def either(condition: PerCurve, chosen: PerCurve, other: PerCurve) -> PerCurve:
    """`numpy.where`, which for one curve gives a number."""
    return (
        np.where(condition, chosen, other) if np.ndim(condition) else chosen if condition else other
    )


def columns(values: Floats, axes: int = 1) -> Floats:
    """An array with `axes` axes for each curve, and a last one for the curves even if alone."""
    return np.ascontiguousarray(values if values.ndim > axes else values[..., None])


def weigh(values: Floats, weights: Floats) -> Floats:
    """Sum over the nodes: the last axis for one curve, and the one before it for many."""
    if weights.ndim > 1:
        return np.einsum("...kc,kc->...c", values, weights)
    return values @ weights if len(weights) > 1 else values[..., 0] * weights[0]
