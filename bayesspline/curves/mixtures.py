"""Quantiles of mixtures whose components differ only in location and scale."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints, PerCurve, columns
from bayesspline.compiling import compiled, inlined

# Each tail probability is tabulated as a cubic in s = |z| / (|z| + _BEND) on this many cells.
_CELLS = 512
_BEND = 4.0
_STEPS = np.arange(_CELLS) / _CELLS
# The |z| at which a table needs the probabilities.
GRID = _BEND * _STEPS / (1 - _STEPS)
# Rows are solved in tiles. What is known of each is in runs of one flat array, which lets the
# compiler vectorise across them.
_TILE = 64
_LOW, _HIGH, _AT, _MASS, _DENSITY, _BENT, _Z, _A, _B, _C, _D, _END = range(0, 12 * _TILE, _TILE)

type Cubic = tuple[float, float, float, float]


class Standard(NamedTuple):
    """Standard distributions with median 0, each picked by a shape parameter.

    `table` gives the left and right `tail_table`. `quantile` takes the shape, a tail's
    probability and the side (-1 or 1).
    """

    table: Callable[[float], Floats]
    quantile: Callable[[PerCurve, float, int], PerCurve]


def tail_table(tail: Floats, density: Floats) -> Floats:
    """Cubic Hermite pieces of a tail given on `GRID`, which are fifty times faster to look up."""
    tail = np.append(tail, 0.0)
    slope = np.append(-density * _BEND / (1 - _STEPS) ** 2 / _CELLS, 0.0)
    slope[-1] = max(min(-2 * tail[-2] - slope[-2], 0.0), -tail[-2])
    drop, start, end = np.diff(tail), slope[:-1], slope[1:]
    return np.column_stack([tail[:-1], start, 3 * drop - 2 * start - end, start + end - 2 * drop])


@inlined
def _place(z: float) -> tuple[float, float]:
    """Where |z| lies in a table: 1 - s, and the number of cells."""
    rest = _BEND / (abs(z) + _BEND)
    # NaN fails the comparison, and so stays inside the table too.
    return rest, (1.0 - rest if rest > 1e-15 else 1.0 - 1e-15) * _CELLS


@inlined
def _cubic(table: Floats, cell: float) -> Cubic:
    at = np.uintp(4 * np.int32(cell))
    return table[at], table[at + np.uintp(1)], table[at + np.uintp(2)], table[at + np.uintp(3)]


@inlined
def _cell(z: float) -> float:
    return np.floor(_place(z)[1]) + (_CELLS if z > 0 else 0)


@inlined
def _cdf(cubic: Cubic, z: float) -> tuple[float, float, float]:
    """The distribution function and its first two derivatives, from the cubic of z's cell."""
    a, b, c, d = cubic
    rest, place = _place(z)
    t, rate = place - np.floor(place), rest * rest * (_CELLS / _BEND)
    tail, density = a + t * (b + t * (c + t * d)), -(b + t * (2 * c + 3 * t * d)) * rate
    bend = (2 * c + 6 * t * d) * rate * rate + density * rest * (2 / _BEND)
    return 1.0 - tail if z > 0 else tail, density, -bend if z > 0 else bend


@inlined
def _begin(work: Floats, nodes: Floats, weights: Floats, rows: int, bend: float) -> None:
    """Bracket each row's quantile by its components' own, and guess it to second order in them."""
    for r in range(rows):
        work[_LOW + r], work[_HIGH + r] = np.inf, -np.inf
        work[_AT + r] = work[_MASS + r] = work[_BENT + r] = 0.0
    for k in range(len(weights)):
        weight = weights[k]
        for r in range(rows):
            own, inverse = nodes[k, 0, r], nodes[k, 1, r]
            work[_LOW + r], work[_HIGH + r] = min(work[_LOW + r], own), max(work[_HIGH + r], own)
            work[_MASS + r] += weight * inverse
            work[_AT + r] += weight * inverse * own
    for r in range(rows):
        work[_AT + r] /= work[_MASS + r]
    for k in range(len(weights)):
        weight = weights[k]
        for r in range(rows):
            own, inverse = nodes[k, 0, r], nodes[k, 1, r]
            work[_BENT + r] += weight * ((work[_AT + r] - own) * inverse) ** 2
    for r in range(rows):
        at = work[_AT + r] - 0.5 * bend * work[_BENT + r] / work[_MASS + r]
        work[_AT + r] = at if work[_LOW + r] <= at <= work[_HIGH + r] else work[_AT + r]


@inlined
def _add(work: Floats, r: int, weight: float, inverse: float, cubic: Cubic, z: float) -> None:
    mass, density, bend = _cdf(cubic, z)
    work[_MASS + r] += weight * mass
    work[_DENSITY + r] += weight * inverse * density
    work[_BENT + r] += weight * inverse * (inverse * bend)


@inlined
def _measure(
    work: Floats, nodes: Floats, weights: Floats, rows: int, z: float, table: Floats
) -> None:
    """Each row's distribution function and its derivatives. All but the look-up vectorises."""
    for r in range(rows):
        work[_MASS + r] = work[_DENSITY + r] = work[_BENT + r] = 0.0
    for k in range(len(weights)):
        own, inverse, weight = nodes[k, 0], nodes[k, 1], weights[k]
        for r in range(rows):
            work[_Z + r] = z + (work[_AT + r] - own[r]) * inverse[r]
            work[_A + r] = _cell(work[_Z + r])
        for r in range(rows):
            work[_A + r], work[_B + r], work[_C + r], work[_D + r] = _cubic(table, work[_A + r])
        for r in range(rows):
            cubic = work[_A + r], work[_B + r], work[_C + r], work[_D + r]
            _add(work, r, weight, inverse[r], cubic, work[_Z + r])


@inlined
def _remeasure(
    work: Floats, nodes: Floats, weights: Floats, r: int, z: float, table: Floats
) -> None:
    """`_measure`, for one row."""
    work[_MASS + r] = work[_DENSITY + r] = work[_BENT + r] = 0.0
    for k in range(len(weights)):
        place = z + (work[_AT + r] - nodes[k, 0, r]) * nodes[k, 1, r]
        _add(work, r, weights[k], nodes[k, 1, r], _cubic(table, _cell(place)), place)


@inlined
def _improve(work: Floats, r: int, tail: float) -> bool:
    """One step of Halley's method inside a row's bracket. Returns whether it was the last."""
    at, mass, density = work[_AT + r], work[_MASS + r], work[_DENSITY + r]
    work[(_LOW if mass < tail else _HIGH) + r] = at
    low, high = work[_LOW + r], work[_HIGH + r]
    # The steps are on the log of the probability, which is nearly linear in a tail.
    miss = math.log(mass / tail)
    step = miss * mass / density
    turn = 0.5 * (step * work[_BENT + r] / density - miss)
    if abs(turn) < 0.3:
        step /= 1 - turn
    close = abs(miss) < 1e-2 and abs(turn) < 1e-3 and low <= at - step <= high
    work[_AT + r] = at - step if close or low < at - step < high else 0.5 * (low + high)
    return close or not high - low > 1e-15 * abs(at)


@compiled
def _solve(
    means: Floats,
    scales: Floats,
    weights: Floats,
    tail: float,
    side: float,
    z: Floats,
    tables: Floats,
    which: Ints,
) -> Floats:
    """A quantile for each row and curve. An upper one is the lower one of the mirror image."""
    rows, size, curves = means.shape
    # For each component and row of a tile: its own quantile, and 1 / its scale.
    out = np.empty((rows, curves))
    work = np.empty(_END)
    nodes = np.empty((size, 2, _TILE))
    for c in range(curves):
        used = size
        while weights[used - 1, c] == 0:
            used -= 1
        shares = weights[:used, c].copy()
        table = tables[which[c]]
        standard = -side * z[c]
        _, density, bend = _cdf(_cubic(table, _cell(standard)), standard)
        for top in range(0, rows, _TILE):
            tile = min(_TILE, rows - top)
            for r in range(tile):
                for k in range(used):
                    scale = max(scales[np.uintp(top + r), k, c], 1e-150)
                    nodes[k, 0, r] = standard * scale - side * means[np.uintp(top + r), k, c]
                    nodes[k, 1, r] = 1.0 / scale
            _begin(work, nodes, shares, tile, bend / density)
            _measure(work, nodes, shares, tile, standard, table)
            for r in range(tile):
                for _ in range(300):
                    if _improve(work, r, tail):
                        break
                    _remeasure(work, nodes, shares, r, standard, table)
                out[top + r, c] = -side * work[_AT + r]
    return out


@compiled
def _mixed_cdf(z: Floats, weights: Floats, tables: Floats, which: Ints) -> Floats:
    rows, size, curves = z.shape
    out = np.zeros((rows, curves))
    for r in range(rows):
        for k in range(size):
            for c in range(curves):
                at = z[r, k, c]
                if weights[k, c] and at != -np.inf:
                    mass = _cdf(_cubic(tables[which[c]], _cell(at)), at)[0]
                    out[r, c] += at if np.isnan(at) else weights[k, c] * mass
    return out


def _tables(standard: Standard, shape: PerCurve, weights: Floats, side: int) -> tuple[Floats, Ints]:
    """The table of each distinct shape, and each curve's place among them."""
    shapes = sorted(set(np.ravel(shape).tolist()))
    tables = np.array([standard.table(value)[::-side].ravel() for value in shapes])
    return tables, np.searchsorted(shapes, shape + np.zeros(weights.shape[1:] or 1))


def cdf(standard: Standard, shape: PerCurve, z: Floats, weights: Floats) -> Floats:
    """The weighted sum of the standard distribution function over each row of z."""
    out = _mixed_cdf(columns(z, 2), columns(weights), *_tables(standard, shape, weights, -1))
    return out if weights.ndim > 1 else out[:, 0]


def quantile(
    standard: Standard,
    shape: PerCurve,
    means: Floats,
    scales: Floats,
    weights: Floats,
    tail: float,
    side: int,
) -> Floats:
    """For the mixture in each row, the point with probability `tail` below (side -1) or above (1).

    `means` and `scales` have a column per component. `tail` is at most 0.5.
    """
    z = standard.quantile(shape, tail, side)
    if len(weights) == 1:
        return means[:, 0] + z * scales[:, 0]
    tables, which = _tables(standard, shape, weights, side)
    parts = columns(means, 2), columns(scales, 2), columns(weights)
    out = _solve(*parts, tail, float(side), z + np.zeros(len(which)), tables, which)
    return out if weights.ndim > 1 else out[:, 0]
