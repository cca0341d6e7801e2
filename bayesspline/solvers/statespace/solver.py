"""The smoothing spline with a knot at every x, and its exact Gaussian process, in O(n)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints, PerCurve, either, weigh
from bayesspline.progress import slices, track
from bayesspline.solvers.base import CHUNK, Degrees, Moments, Pointwise, Residuals
from bayesspline.solvers.statespace import chain, filtering
from bayesspline.solvers.statespace.estimator import Estimator
from bayesspline.solvers.statespace.passes import Passes

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# Over a gap h, the integral of f is the sum over k of _HERMITE[m][k] h^(k+1) (f^(k)(left) +
# (-1)^k f^(k)(right)), plus independent noise of variance _BRIDGE[m] h^(2m+1) / lam.
_HERMITE = {1: (1 / 2,), 2: (1 / 2, 1 / 12), 3: (1 / 2, 1 / 10, 1 / 120)}
_BRIDGE = {1: 1 / 12, 2: 1 / 720, 3: 1 / 100800}
# `prior_trace` per unit weight for evenly spaced x on [0, 1].
_EVEN_PRIOR_TRACE = {1: 1 / 6, 2: 1 / 420, 3: 1 / 50400}
# The rho of 0, 1, 2, 4 and 8 times a small q, and the weights that extrapolate a slope to zero.
_PROBE_RHO = np.append(np.inf, -np.log([1.0, 2.0, 4.0, 8.0]))
_TO_ZERO = np.array([64.0, -28.0, 3.5, -0.125]) / 21
# Links held at once while sampling.
_LINKS = 2**20


class WienerProfile(ABC):
    """The scales of a fit with a knot at each of `size` distinct x, which cover a range `reach`."""

    def __init__(self, size: PerCurve, reach: PerCurve, penalty: int) -> None:
        self.null_size, self.smoothness, self.max_df = penalty, penalty - 1, size
        self._scale = 1.0 / reach
        self.log_unit = (2 * penalty - 1) * np.log(reach)

    @abstractmethod
    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        """As `Profile.evidence`."""

    @abstractmethod
    def _extremes(self) -> tuple[PerCurve, PerCurve, PerCurve]:
        """The least gap in x, the least weight, and the sum of the weights."""

    @cached_property
    def _scales(self) -> tuple[PerCurve, PerCurve, PerCurve]:
        """`prior_trace`, `null_squares` and the low end of `span`.

        With k the eigenvalues of the penalised part's covariance, the determinant is
        proportional to prod(1 + q k), whose slope at q = 0 is `prior_trace`. Its closed form, a
        difference of traces, loses every digit on clustered x.
        """
        gap, weight, total = self._extremes()
        low = (2 * self.null_size - 1) * np.log(gap * self._scale) + np.log(weight)
        even = _EVEN_PRIOR_TRACE[self.null_size] * total
        q = 0.01 / even
        while True:
            log_det, squares = self.evidence(np.subtract.outer(_PROBE_RHO, np.log(q)))
            rise = _TO_ZERO @ np.expm1(log_det[1:] - log_det[0])
            flat = (self.max_df == self.null_size) | (q > 1e100)
            done = flat | (rise > 1e-3)
            if done.all():
                return either(flat, even, rise / q), squares[0], low
            q = np.where(done, q, q * 0.01 / np.fmax(rise, 1e-9))

    @property
    def prior_trace(self) -> PerCurve:
        return self._scales[0]

    @property
    def null_squares(self) -> PerCurve:
        return self._scales[1]

    @cached_property
    def span(self) -> tuple[PerCurve, PerCurve]:
        high = np.log(self.prior_trace)
        return np.minimum(self._scales[2], high), high


class StateSpace(WienerProfile):
    """The `Solver` whose prior is an integrated Wiener process plus a flat polynomial.

    Parameters
    ----------
    x, y, weights
        Sorted distinct x, at least `penalty` and at least two of them, with y and weights.
    penalty
        The derivative that is penalised: 1, 2 or 3.
    diffusion
        Factors on 1 / lam for the left tail, each gap and the right tail.
    """

    def __init__(
        self, x: Floats, y: Floats, weights: Floats, penalty: int, diffusion: Floats | None = None
    ) -> None:
        self._diffusion = np.empty(0) if diffusion is None else diffusion
        self.x, self.y, self.weights = x, y, weights
        super().__init__(len(x), float(x[-1] - x[0]), penalty)
        self._recent: tuple[float, list[Residuals]] | None = None

    def _passes(self, rho: Floats) -> Passes:
        return Passes(
            (self.x, self.y, self.weights, self._diffusion), self.null_size, self._scale, rho
        )

    def _diffusion_after(self, points: Floats) -> Floats:
        return (
            self._diffusion[np.searchsorted(self.x, points, side="right")]
            if len(self._diffusion)
            else np.ones(len(points))
        )

    def _extremes(self) -> tuple[float, float, float]:
        return (self.x[1:] - self.x[:-1]).min(), self.weights.min(), self.weights.sum()

    def null_log_det(self, weights: Floats) -> float:
        other = StateSpace(self.x, self.y, weights, self.null_size)
        return float(other.evidence(np.array([np.inf]))[0][0])

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        return self._passes(rho).totals()

    def residuals(self, rho: Floats) -> Iterator[Residuals]:
        if len(rho) > 1:
            return self._residuals(rho)
        # At one lam the df, sigma, mean and sd all want this same sweep.
        recent = self._recent
        if recent is None or recent[0] != rho[0]:
            recent = self._recent = rho[0], list(self._residuals(rho))
        return iter(recent[1])

    def _residuals(self, rho: Floats) -> Iterator[Residuals]:
        passes = self._passes(rho)
        for where, left, right in passes.messages(self.x, inclusive=False):
            residual, variance = passes.moments(left, right, 0)
            residual_share = filtering.condition(
                self.y[where], self.weights[where], residual, variance
            )
            yield Residuals(where, residual, variance, residual_share)

    def dissect(self, rho: Floats) -> Floats:
        """`filtering.dissect` at one value of rho, as (1, knots, 4)."""
        passes, out = self._passes(rho), np.empty((len(self.x), 4))
        for where, left, right in passes.messages(self.x, inclusive=False):
            x = self.x[where]
            gaps = (x - np.append(self.x[max(where.start - 1, 0)], x[:-1])) * self._scale
            rows = gaps, self.y[where], self.weights[where]
            filtering.dissect(passes.order, left, right, rows, passes.rates[0], out[where])
        return out[None]

    def degrees(self, rho: Floats) -> Degrees:
        df, unused_df, rss = sum(
            (filtering.tally(self.weights[where], *parts) for where, *parts in self.residuals(rho)),
            np.zeros((3, len(rho))),
        )
        return Degrees(df, unused_df if self.max_df > self.null_size else 0 * unused_df, rss)

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        if deriv > self.smoothness:
            return np.asarray(self.polynomial(rho, weights)(points, deriv))
        out = np.empty(len(points))
        for where, mean, _ in self.moments(points, rho, deriv):
            out[where] = weigh(mean, weights)
        return out

    def covariance(self, points: Floats, rho: float, deriv: int) -> Floats:
        # Below this the covariance has reached its limit, and rounding would only grow.
        rho = max(rho, self.span[0] - 27)
        merged = np.union1d(self.x, points)
        links = zip(*self._passes(np.array([rho])).links(merged), strict=True)
        gains, covariances = (np.concatenate(part)[:, 0] for part in links)
        rows = np.searchsorted(merged, points)
        columns = np.searchsorted(merged, self.x)
        return chain.covariance(gains, covariances, rows, columns, deriv) * self._scale**deriv

    def estimator(self) -> Pointwise:
        return Estimator(self)

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        if points is self.x and deriv == 0 and len(rho) == 1:
            for where, residual, variance, _ in self.residuals(rho):
                yield Moments(where, self.y[where, None] - residual, variance)
            return
        passes, factor = self._passes(rho), self._scale**deriv
        for where, left, right in passes.messages(points, inclusive=True):
            mean, variance = passes.moments(left, right, deriv)
            if deriv:
                mean, variance = mean * factor, variance * factor**2
            if rho[0] == -np.inf:
                variance[self._unpinned(points[where], deriv)] = np.inf
            yield Moments(where, mean, variance)

    def _unpinned(self, points: Floats, deriv: int) -> np.ndarray:
        """Where nothing but the prior, which at lam = 0 is flat, limits the variance."""
        nearest = self.x[np.minimum(np.searchsorted(self.x, points), len(self.x) - 1)]
        return np.asarray((nearest != points) | (deriv > 0))

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        if rho[0] == -np.inf and self._unpinned(points, deriv).any():
            raise ValueError(
                "At lam=0 the curve's variance is infinite except at the data, so it cannot be "
                "drawn elsewhere. Use a positive lam."
            )
        used = np.flatnonzero(counts)
        for group in track(slices(len(used), _LINKS // len(points)), "Drawing"):
            nodes = used[group]
            mean = np.concatenate([chunk.mean for chunk in self.moments(points, rho[nodes], deriv)])
            passes = self._passes(rho[nodes])
            links = [
                (gain, chain.cholesky(covariance)) for gain, covariance in passes.links(points)
            ]
            gains, factors = (np.concatenate(part) for part in zip(*links, strict=True))
            del links
            lanes = np.repeat(np.arange(len(nodes)), counts[nodes])
            for batch in track(slices(len(lanes), max(4 * CHUNK // len(points), 2)), "Drawing"):
                lane = lanes[batch]
                normals = rng.standard_normal((len(points), len(lane), self.null_size))
                paths = chain.simulate(passes.order, gains, factors, lane, normals, deriv)
                yield nodes[lane], mean[:, lane], paths * self._scale**deriv

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        m = self.null_size
        points = np.concatenate([[a], self.x[(self.x > a) & (self.x < b)], [b]])
        gaps = np.diff(points) * self._scale
        loadings = np.zeros((len(points), m))
        for k, factor in enumerate(_HERMITE[m]):
            loadings[:-1, k] += factor * gaps ** (k + 1)
            loadings[1:, k] += (-1) ** k * factor * gaps ** (k + 1)
        mean, variance = self._functional(points, loadings, rho)
        variance += (
            _BRIDGE[m] * (gaps ** (2 * m + 1) @ self._diffusion_after(points[:-1])) * np.exp(-rho)
        )
        return mean / self._scale, variance / self._scale**2

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        points, loadings = np.array([a, b]), np.zeros((2, self.null_size))
        loadings[:, 0] = -1.0, 1.0
        mean, variance = self._functional(points, loadings, rho)
        if rho[0] == -np.inf and self._unpinned(points, 0).any():
            variance[:] = np.inf
        return mean, variance

    def _functional(self, points: Floats, loadings: Floats, rho: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the sum over the points of loadings . state."""
        passes = self._passes(rho)
        mean = np.zeros(len(rho))
        variance = np.zeros(len(rho))
        for where, left, right in passes.messages(points, inclusive=True):
            for k in range(self.null_size):
                mean += loadings[where, k] @ passes.moments(left, right, k)[0]
        carry, done = np.zeros((len(rho), self.null_size)), 0
        for gains, covariances in passes.links(points):
            variance += chain.accumulate(
                gains, covariances, loadings[done : done + len(gains)], carry
            )
            done += len(gains)
        return mean, variance

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        from scipy.interpolate import PPoly

        m, passes = self.null_size, self._passes(rho)
        breaks = np.concatenate(
            [[self.x[0] - 1 / self._scale], self.x, [self.x[-1] + 1 / self._scale]]
        )
        derivatives = np.empty((len(breaks) - 1, 2 * m))
        for where, left, right in passes.messages(breaks[:-1], inclusive=True):
            state = np.stack([passes.moments(left, right, k)[0] for k in range(m)], axis=-1)
            # Derivatives m to 2m - 1 are q times the gradient of the cost of the data on the right.
            precision, unit, value = passes.triangle(right)
            misfit = np.einsum("...ij,...j", unit, state * (-1) ** np.arange(m)) - value
            gradient = np.einsum("...ij,...i", unit, precision * misfit)
            higher = (-1) ** m * passes.rates[:, None] * gradient[..., ::-1]
            derivatives[where] = weights @ np.concatenate([state, higher], axis=-1)
        derivatives[:, m:] *= self._diffusion_after(breaks[:-1])[:, None]
        derivatives[[0, -1], m:] = 0.0
        derivatives *= [self._scale**k / math.factorial(k) for k in range(2 * m)]
        return PPoly(derivatives.T[::-1], breaks)
