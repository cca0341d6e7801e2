"""The posterior of a curve's highest point."""

from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.posterior.law import Law
from bayesspline.posterior.marginals import Marginal

_PILOT_DRAWS = 200
# The grid is fine enough once the pilot's peaks fall on this many different points.
_DISTINCT_PLACES = 80
_ADDED_POINTS = 400


class Peak(NamedTuple):
    """The highest point of a curve.

    Attributes
    ----------
    place, height
        The marginal posteriors of its x and of the curve's value there.
    """

    place: Marginal
    height: Marginal


def _highest(
    law: Law, grid: Floats, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, Floats]:
    batches = [
        (batch.curves.argmax(axis=0), batch.curves.max(axis=0))
        for batch in law.sample(grid, 0, size, rng)
    ]
    return np.concatenate([at for at, _ in batches]), np.concatenate(
        [height for _, height in batches]
    )


def sample_peaks(
    law: Law, grid: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws of the peak's place and height, on `grid` refined where the peaks fall."""
    for _ in range(4):
        hit = np.unique(_highest(law, grid, _PILOT_DRAWS, rng)[0])
        if len(hit) >= _DISTINCT_PLACES or hit.tolist() in ([0], [len(grid) - 1]):
            break
        cells = np.unique(np.clip(hit[:, None] + np.arange(-2, 2), 0, len(grid) - 2))
        steps = np.linspace(0, 1, _ADDED_POINTS // len(cells) + 2)[1:-1]
        grid = np.union1d(grid, grid[cells, None] + np.diff(grid)[cells, None] * steps)
    at, height = _highest(law, grid, size, rng)
    return grid[at], height
