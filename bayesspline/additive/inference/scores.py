"""Maps from normal scores to the hyperparameters, which take out their skew and heavy tails."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri, softmax

from bayesspline.additive.inference.approximation import Approximation
from bayesspline.additive.inference.centre import Centre
from bayesspline.arrays import Floats

_GRID = np.linspace(-1, 1, 24)
# Where a factorisation takes more multiplications, a `Slice` stands in for the exact one.
_COSTLY = 1e6


class QuantileMap:
    """A map from a normal score to one hyperparameter, fitted to a slice of the density."""

    def __init__(self, density: Callable[[Floats], Floats], centre: float, reach: float) -> None:
        for _ in range(12):
            grid = centre + reach * _GRID
            heights = np.fmax(density(grid), -1e300)
            live = np.flatnonzero(heights >= heights.max() - 9)
            low = grid[max(live[0] - 1, 0)]
            high = grid[min(live[-1] + 1, len(grid) - 1)]
            cut = live[0] == 0, live[-1] == len(grid) - 1
            if len(live) >= 8 and (not any(cut) or reach > 15):
                break
            low, high = low - cut[0] * reach, high + cut[1] * reach
            centre, reach = (low + high) / 2, (high - low) / 2
        self.reach = (high - low) / 2
        fine = np.linspace(low, high, 129)
        mass = softmax(
            np.interp((fine[1:] + fine[:-1]) / 2, grid, np.maximum(heights - heights.max(), -14))
        )
        scores = np.linspace(-3, 3, 25)
        values = (
            np.interp(scores, ndtri(np.cumsum(mass)[:-1]), fine[1:-1]) + 1e-3 * self.reach * scores
        )
        # Straight beyond three sds, and no steeper than the stretch just inside them.
        self._scores = np.concatenate([[-1e3], scores, [1e3]])
        self._values = np.concatenate(
            [
                [values[0] - 997 * (values[4] - values[0])],
                values,
                [values[-1] + 997 * (values[-1] - values[-5])],
            ]
        )
        self._log_slopes = np.log(np.diff(self._values) / np.diff(self._scores))
        self.middle = (low + high) / 2

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """The values, and the log of the map's slope."""
        piece = np.searchsorted(self._scores[1:-1], scores)
        return np.interp(scores, self._scores, self._values), self._log_slopes[piece]


@dataclass(frozen=True)
class Scores:
    """A map for each hyperparameter, and the Cholesky factor of their scores' rough correlation."""

    maps: list[QuantileMap]
    root: Floats

    @classmethod
    def of(cls, approximation: Approximation, centre: Centre) -> Scores:
        """Fit each map to a slice, along which the hyperparameters that go with it move too."""
        covariance, maps = centre.covariance, []
        sds = np.sqrt(covariance.diagonal())

        def exact(k: int, values: Floats) -> Floats:
            moves = np.outer(covariance[k] / covariance[k, k], values - centre.theta[k])
            return approximation.log_marginal(centre.theta[:, None] + moves)

        for k, (middle, sd) in enumerate(zip(centre.theta, sds, strict=True)):
            window = middle, 6 * sd
            if k in centre.slices:
                rough = QuantileMap(centre.slices[k], *window)
                window = rough.middle, 1.2 * rough.reach
            costly = k in centre.slices and approximation.cost > _COSTLY
            maps.append(rough if costly else QuantileMap(partial(exact, k), *window))
        return cls(maps, np.linalg.cholesky(covariance / np.outer(sds, sds)))

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """Theta for columns of scores, and the log of the Jacobian."""
        theta, log_jacobian = np.empty_like(scores), np.zeros(scores.shape[1])
        for k, own in enumerate(self.maps):
            theta[k], log_slope = own(scores[k])
            log_jacobian += log_slope
        return theta, log_jacobian
