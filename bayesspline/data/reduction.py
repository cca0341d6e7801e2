"""Sorted rows to distinct x and standardised y, for one curve or for many."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints, PerCurve
from bayesspline.compiling import compiled

_EPS = float(np.finfo(float).eps)
# A gap this much smaller than the gaps on both sides of it is a near-tie.
_NEAR = 1e-4


@dataclass(eq=False)
class Totals:
    """What a posterior needs to know of its rows, beyond what the solver holds.

    A *case* is what counts as one observation: a row, or a whole tie where ties are duplicates.

    Attributes
    ----------
    n_rows, count, distinct
        The numbers of usable rows, of cases and of distinct x.
    offset, scale, resolution
        Standardised y is (y - offset) / scale, and has rounding of the size `resolution`.
    weight_unit
        The mean weight of a case.
    scatter
        The cases' weighted sum of squares within ties.
    """

    n_rows: PerCurve
    count: PerCurve
    distinct: PerCurve
    offset: PerCurve
    scale: PerCurve
    resolution: PerCurve
    weight_unit: PerCurve
    scatter: PerCurve

    @property
    def sigma_unit(self) -> PerCurve:
        """The user's sigma when the standardised one is 1."""
        return self.scale * self.weight_unit**0.5

    @property
    def replicated(self) -> PerCurve:
        """Whether y varies within some tie, so that each row is a case."""
        return self.count > self.distinct

    @property
    def in_range(self) -> PerCurve:
        """Whether y's range can be squared safely."""
        return (self.scale >= 5e-101) & (self.scale <= 1e100)

    def check(self) -> None:
        """Refuse one curve's rows if no model could fit them."""
        if not self.in_range:
            raise ValueError(
                f"y runs from {self.offset - self.scale:g} to {self.offset + self.scale:g}. "
                "Rescale it to a range from 1e-100 to 1e100."
            )
        if self.distinct < 2:
            raise ValueError(
                "x has one distinct value among the usable rows. A curve needs at least two."
            )

    def take(self, curves: Any) -> Totals:
        """The totals of some of many curves."""
        return Totals(*(getattr(self, field.name)[curves] for field in fields(Totals)))


@compiled
def standardisation(low: float, high: float) -> tuple[float, float, float]:
    """The offset, scale and resolution of y in a range."""
    scale = high / 2 - low / 2 if high / 2 > low / 2 else 1.0
    return low / 2 + high / 2, scale, _EPS * max(abs(low), abs(high)) / scale


@compiled
def are_copies(difference: float, resolution: float) -> bool:
    """Whether rows whose standardised y differ so much are copies, up to single-precision rounding.

    Ties are duplicates, and each is one case, if this holds for the range of y in all of them.
    """
    return abs(difference) <= max(min(resolution * 2**29, 1e-5), 4 * resolution)


@compiled
def _join_copies(x: Floats, y: Floats, resolution: float) -> bool:
    """Make near-ties exact, in place, if all are copies of a row. Returns whether any moved.

    Like exact duplicates, such copies would prove that there is no noise.
    """
    closest, least = 0, np.inf
    for i in range(len(x) - 1):
        if x[i + 1] - x[i] < least:
            closest, least = i, x[i + 1] - x[i]
    if len(x) < 3 or not are_copies(y[closest + 1] - y[closest], resolution):
        return False
    # The row before each gap that is not zero.
    before = np.empty(len(x), np.intp)
    gaps = np.empty(len(x))
    size = 0
    for i in range(len(x) - 1):
        if x[i + 1] > x[i]:
            before[size], gaps[size] = i, x[i + 1] - x[i]
            size += 1
        elif not are_copies(y[i + 1] - y[i], resolution):
            return False
    near, moved = np.zeros(size, np.bool_), False
    for k in range(size if size > 1 else 0):
        near[k] = gaps[k] < _NEAR * min(gaps[abs(k - 1)], gaps[k + 1 if k + 1 < size else k - 1])
        if near[k] and not are_copies(y[before[k] + 1] - y[before[k]], resolution):
            return False
    for k in range(size):
        if near[k]:
            first = before[k - 1] + 1 if k else 0
            last = before[k + 1] + 1 if k + 1 < size else len(x)
            x[first:last] = x[before[k]] + gaps[k] / 2
            moved = True
    return moved


@compiled
def reduce(
    x: Floats, y: Floats, w: Floats, knot: Ints
) -> tuple[tuple[int, int, int], tuple[float, float, float, float, float], bool]:
    """Standardise rows sorted by x, and merge ties into the front of the same arrays.

    `knot` gets the new place of each row. Returns the fields of `Totals`, and whether x moved.
    """
    low = high = y[0]
    for value in y:
        low, high = min(low, value), max(high, value)
    offset, scale, resolution = standardisation(low, high)
    for i in range(len(y)):
        y[i] = (y[i] - offset) / scale
    moved = _join_copies(x, y, resolution)
    first = distinct = 0
    scatter = widest = weight = 0.0
    while first < len(x):
        knot[first], last, total, shift = distinct, first + 1, w[first], 0.0
        low = high = y[first]
        while last < len(x) and x[last] == x[first]:
            deviation = y[last] - y[first]
            step = w[last] / (total + w[last])
            scatter += total * step * (deviation - shift) ** 2
            shift += step * (deviation - shift)
            knot[last] = distinct
            total = total + w[last]
            low, high = min(low, y[last]), max(high, y[last])
            widest = max(widest, high - low)
            last += 1
        x[distinct], y[distinct], w[distinct] = x[first], y[first] + shift, total
        first, distinct, weight = last, distinct + 1, weight + total
    count, scatter = (distinct, 0.0) if are_copies(widest, resolution) else (len(x), scatter)
    unit = weight / count
    for i in range(distinct):
        w[i] /= unit
    return (len(x), count, distinct), (offset, scale, resolution, unit, scatter / unit), moved


@compiled
def reduce_each(x: Floats, y: Floats, w: Floats) -> tuple[Floats, Ints, Floats, np.ndarray]:
    """`reduce` for the usable rows of each curve. x and w have a row per curve, or one for all.

    Returns x, y and weights as (3, curves, rows), padded with NaN, and the results of `reduce`
    with a column per curve.
    """
    curves, width = y.shape
    data = np.empty((3, curves, width))
    knot = np.empty(width, np.intp)
    counts = np.zeros((3, curves), np.intp)
    sizes = np.ones((5, curves))
    moved = np.zeros(curves, np.bool_)
    for c in range(curves):
        own_x, own_w, n = x[c % len(x)], w[c % len(w)], 0
        for i in range(width):
            data[0, c, n], data[1, c, n], data[2, c, n] = own_x[i], y[c, i], own_w[i]
            n += (own_w[i] > 0) & (own_x[i] == own_x[i]) & (y[c, i] == y[c, i])
        if n:
            whole, real, moved[c] = reduce(data[0, c, :n], data[1, c, :n], data[2, c, :n], knot)
            for k in range(3):
                counts[k, c] = whole[k]
            for k in range(5):
                sizes[k, c] = real[k]
        data[:, c, counts[2, c] :] = np.nan
    return data, counts, sizes, moved
