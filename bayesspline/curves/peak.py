"""The posterior of a curve's highest or lowest point."""

from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.distribution import CurveDistribution
from bayesspline.curves.marginals import Marginal

_PILOT_DRAWS = 200
# The grid is fine enough once the pilot's peaks fall on this many different points.
_DISTINCT_PLACES = 80
_ADDED_POINTS = 400


class Peak(NamedTuple):
    """The highest or the lowest point of a curve.

    Attributes
    ----------
    place, height
        The marginal posteriors of its x and of the curve's value there.
    """

    place: Marginal
    height: Marginal


def sample_peaks(
    distribution: CurveDistribution,
    grid: Floats,
    deriv: int,
    sign: int,
    size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Draws of the place and height at which `sign` times a derivative is greatest.

    `grid` is refined where those places fall.
    """

    def highest(grid: Floats, size: int) -> tuple[np.ndarray, Floats]:
        places, heights = [], []
        for curves, _, _ in distribution.sample(grid, deriv, size, rng):
            places.append(curves.argmax(axis=0) if sign > 0 else curves.argmin(axis=0))
            heights.append(curves[places[-1], np.arange(curves.shape[1])])
        return np.concatenate(places), np.concatenate(heights)

    for _ in range(4):
        hit = np.unique(highest(grid, _PILOT_DRAWS)[0])
        if len(hit) >= _DISTINCT_PLACES or hit.tolist() in ([0], [len(grid) - 1]):
            break
        cells = np.unique(np.clip(hit[:, None] + np.arange(-2, 2), 0, len(grid) - 2))
        steps = np.linspace(0, 1, _ADDED_POINTS // len(cells) + 2)[1:-1]
        grid = np.union1d(grid, grid[cells, None] + np.diff(grid)[cells, None] * steps)
    at, height = highest(grid, size)
    return grid[at], height


def one_cycle(
    distribution: CurveDistribution, start: float, period: float, deriv: int, sign: int
) -> tuple[float, float]:
    """The cycle centred on the mean's first peak from `start`, so that no seam splits the draws."""
    grid = start + period * np.linspace(0, 1, 2000, endpoint=False)
    centre = grid[np.argmax(sign * distribution.mean(grid, deriv))]
    return centre - period / 2, centre + period / 2
