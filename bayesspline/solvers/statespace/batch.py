"""The state-space solver of many curves, each with its own rows."""

from collections.abc import Iterator

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices
from bayesspline.solvers.base import Degrees, Moments
from bayesspline.solvers.statespace import chain, filtering
from bayesspline.solvers.statespace.passes import rates
from bayesspline.solvers.statespace.solver import WienerProfile

# The most rows of a curve, and the most points, that one compiled call takes.
LONGEST = 4096


class StateSpaceBatch(WienerProfile):
    """The `BatchSolver` that runs `StateSpace`'s filter on each curve in turn.

    Parameters
    ----------
    data
        x, y and weights, of shape (3, curves, rows) and padded with NaN.
    sizes
        The number of distinct x in each curve.
    penalty
        The derivative that is penalised: 1, 2 or 3.
    """

    def __init__(self, data: Floats, sizes: Ints, penalty: int) -> None:
        self._data, self._order = data, (0,) * penalty
        super().__init__(sizes, data[0, np.arange(len(sizes)), sizes - 1] - data[0, :, 0], penalty)

    def _extremes(self) -> tuple[Floats, Floats, Floats]:
        x, _, weights = self._data
        gap, weight = (np.fmin.reduce(part, axis=1) for part in (np.diff(x), weights))
        return gap, weight, np.nansum(weights, axis=1)

    def take(self, curves: slice) -> StateSpaceBatch:
        return StateSpaceBatch(self._data[:, curves].copy(), self.max_df[curves], self.null_size)

    def _curves(self, rho: Floats) -> filtering.Curves:
        return self._data, self.max_df, self._scale, np.ascontiguousarray(rates(rho).T)

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        log_det, squares = filtering.totals_each(self._order, self._curves(rho))
        return log_det, squares

    def degrees(self, rho: Floats) -> Degrees:
        df, unused_df, rss = filtering.degrees_each(self._order, self._curves(rho))
        return Degrees(df, unused_df * (self.max_df > self.null_size), rss)

    def dissect(self, rho: Floats) -> Floats:
        """`filtering.dissect` at one value of rho for each curve, as (curves, knots, 4)."""
        return filtering.dissect_each(self._order, self._curves(rho))

    def _smooth(
        self, points: Floats, rho: Floats, weights: Floats, deriv: int
    ) -> Iterator[tuple[slice, Floats]]:
        curves = self._curves(rho)
        for where in slices(len(points), LONGEST):
            own = np.ascontiguousarray(np.atleast_2d(points[where].T))
            yield where, filtering.smooth_each(self._order, curves, own, weights, deriv)

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        chunks = self._smooth(points, rho, np.ascontiguousarray(weights.T), deriv)
        return np.concatenate([chunk[0, :, 0] for _, chunk in chunks])

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        for where, (mean, variance) in self._smooth(points, rho, np.empty((0, 0)), deriv):
            yield Moments(where, mean, variance)

    def paths(
        self, points: Floats, rho: Floats, nodes: Ints, normals: Floats, deriv: int
    ) -> tuple[Floats, Floats]:
        """As `Pointwise.sample`, at sorted distinct points that the curves share.

        `nodes` is (curves, draws), and `normals` (points, curves, draws, penalty). Returns the
        means and the deviations, each (points, curves, draws).
        """
        curve = np.arange(len(nodes))[:, None]
        mean = np.concatenate([chunk.mean for chunk in self.moments(points, rho, deriv)])
        lanes = len(points), -1, self.null_size, self.null_size
        gains, covariances = filtering.link_each(self._order, self._curves(rho), points)
        paths = chain.simulate(
            self._order,
            gains.reshape(lanes),
            chain.cholesky(covariances.reshape(lanes)),
            (nodes + len(rho) * curve).ravel(),
            normals.reshape(lanes[:3]),
            deriv,
        )
        return mean[:, nodes, curve], paths.reshape(-1, *nodes.shape) * self._scale[curve] ** deriv
