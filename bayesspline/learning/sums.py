"""The sums over a fit's residuals from which its assumptions are tested, for one curve or many."""

import math
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled, inlined

# x, y and weights, each with a row per curve. Rows with a NaN or no weight are skipped.
type Table = tuple[Floats, Floats, Floats]

# Sums are held at so many places, which are even in the mean of x's rank and its position.
PLACES = 33
# A residual's size is bounded as in the score of a Student-t with so many degrees of freedom.
_DOF = 5.0


class Sums(NamedTuple):
    """The first four have a row per curve and a column per place, and the rest a value per curve.

    Attributes
    ----------
    cases, sizes
        The number of cases, and the sum of their residuals' bounded sizes.
    df, penalty
        The degrees of freedom that the curve takes, and its penalty.
    size_squares
        The sum of the squares of the bounded sizes.
    serial
        The z statistic for correlation between the residuals at neighbouring x.
    """

    cases: Floats
    sizes: Floats
    df: Floats
    penalty: Floats
    size_squares: Floats
    serial: Floats


@inlined
def _share(sums: Floats, row: int, place: float, value: float) -> None:
    """Share a value between the two places around it."""
    left = np.uintp(min(int(place), PLACES - 2))
    sums[row, left] += (left + 1.0 - place) * value
    sums[row, left + np.uintp(1)] += (place - left) * value


@compiled
def _sums(knots: Table, sizes: Ints, cases: Table, dissected: Floats) -> tuple[Floats, Floats]:
    placed, totals = np.zeros((len(sizes), 4, PLACES)), np.zeros((2, len(sizes)))
    for c in range(len(sizes)):
        x, y, w, n, fit, sums = (
            knots[0][c],
            knots[1][c],
            knots[2][c],
            sizes[c],
            dissected[c],
            placed[c],
        )
        by_rank, by_position = (PLACES - 1) / (2 * n - 2), (PLACES - 1) / (2 * (x[n - 1] - x[0]))
        before = shared = left = cross = expected = spread = 0.0
        for i in range(n):
            place, share = i * by_rank + (x[i] - x[0]) * by_position, 1 / (1 + w[i] * fit[i, 1])
            _share(sums, 2, (left + place) / 2, fit[i, 2])
            _share(sums, 3, (left + place) / 2, fit[i, 3])
            residual = fit[i, 0] * share * math.sqrt(w[i])
            nearness = by_rank / (by_rank + (x[i] - x[i - 1]) * by_position) if i else 0.0
            # Smoothing gives neighbouring residuals a covariance of about minus the leverage.
            expected += nearness * (share + shared - 2) / 2 * (residual**2 + before**2) / 2
            cross += nearness * residual * before
            spread += (nearness * residual * before) ** 2
            before, shared, left = residual, share, place
        totals[1, c] = (cross - expected) / math.sqrt(spread + 1e-300)
        # The first pass finds a scale that outliers barely move.
        total = count = scale = 0.0
        for last in False, True:
            i = 0
            for k in range(cases[0].shape[1]):
                at, value, weight = cases[0][c, k], cases[1][c, k], cases[2][c, k]
                if not (weight > 0 and at == at and value == value):
                    continue
                i += at > x[i]
                share = 1 / (1 + w[i] * fit[i, 1])
                residual = value - y[i] + fit[i, 0] * share
                square = weight * residual**2 / (share * (1 + (w[i] - weight) * fit[i, 1]))
                if last:
                    place, size = (
                        i * by_rank + (x[i] - x[0]) * by_position,
                        square / (square + scale),
                    )
                    _share(sums, 0, place, 1.0)
                    _share(sums, 1, place, size)
                    totals[0, c] += size**2
                else:
                    total, count = total + math.sqrt(square), count + 1
            scale = _DOF * (total / count) ** 2 + 1e-300
    return placed, totals


def residual_sums(knots: Table, sizes: Ints, cases: Table, dissected: Floats) -> Sums:
    """The sums of curves that have `sizes` knots, from their solver's `dissect`."""
    placed, totals = _sums(knots, sizes, cases, dissected)
    return Sums(*placed.swapaxes(0, 1), *totals)
