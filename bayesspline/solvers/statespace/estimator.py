"""The sampling distribution of the all-knots smoother, for confidence bands."""

from collections.abc import Iterator

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.arguments import MAX_VALUES
from bayesspline.progress import slices
from bayesspline.solvers.base import CHUNK, LOWEST_RHO, Moments, Solver

_STEP = 2e-4
_MOST_POINTS = 3000


class Estimator:
    """The fitted curve, with the covariance that it has over repeated samples, at one rho.

    That covariance is the slope in lam of lam times the posterior's.
    """

    def __init__(self, solver: Solver) -> None:
        self._solver, self.smoothness = solver, solver.smoothness

    def _factor(self, points: Floats, rho: Floats, deriv: int) -> Floats:
        """The loadings of the estimate on the standardised noise."""
        return self._solver.covariance(points, rho[0], deriv) * np.sqrt(self._solver.weights)

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        steps = np.array([0.0, -_STEP, _STEP])
        for where, mean, variance in self._solver.moments(
            points, max(rho[0], LOWEST_RHO + 1) + steps, deriv
        ):
            sampling = (variance[:, 2] * np.exp(_STEP) - variance[:, 1] * np.exp(-_STEP)) / (
                2 * np.sinh(_STEP)
            )
            # Between the data at tiny lam, that difference cancels.
            lost = np.flatnonzero(variance[:, 0] > 1e5 * sampling)
            for part in slices(len(lost), 64 * CHUNK // self._solver.max_df):
                sampling[lost[part]] = np.sum(
                    self._factor(points[where][lost[part]], rho, deriv) ** 2, axis=1
                )
            yield Moments(where, mean[:, :1], sampling[:, None])

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        most = min(_MOST_POINTS, MAX_VALUES // self._solver.max_df)
        if len(points) > most:
            raise ValueError(
                f"For these data a simultaneous confidence band takes at most {most:,} points. "
                "Pass a grid."
            )
        factor = self._factor(points, rho, deriv)
        mean = self._solver.mean(points, rho, np.ones(1), deriv)
        values, vectors = np.linalg.eigh(factor @ factor.T)
        root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-14 * values[-1]]
        for batch in slices(int(counts[0]), 4 * CHUNK // len(points)):
            size = batch.stop - batch.start
            yield (
                np.zeros(size, dtype=np.intp),
                mean[:, None],
                root @ rng.standard_normal((root.shape[1], size)),
            )
