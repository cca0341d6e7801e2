"""The curve's posterior, for several sets of hyperparameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.base import CHUNK, Moments
from bayesspline.solvers.statespace import chain
from bayesspline.solvers.varying import noise, paths
from bayesspline.solvers.varying.filtering import LANES
from bayesspline.solvers.varying.gaps import Places, left_state
from bayesspline.solvers.varying.series import Hyperparameters, Series
from bayesspline.solvers.varying.smoother import Smoothed, product, run_back, smoothed

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


class Influence(NamedTuple):
    """At each knot, for y with the covariance V given the polynomial.

    `score` is the slope of minus the log likelihood in y, and `precision` its curvature, so that
    y less its prediction from the others is score / precision.
    """

    score: Floats
    precision: Floats
    leverage: Floats


class Prediction(NamedTuple):
    """A chunk of new rows: their mean, its posterior variance, and that of their fresh noise."""

    where: slice
    mean: Floats
    variance: Floats
    noise: Floats


@dataclass(frozen=True, eq=False)
class VaryingProcess:
    """The `Process` whose component k has the hyperparameters `shapes` k, and lam = exp(rho[k])."""

    series: Series
    shapes: Hyperparameters

    @property
    def smoothness(self) -> float:
        return self.series.penalty - 1

    def sets(self, rho: Floats) -> Hyperparameters:
        """The components' hyperparameters."""
        return self.shapes._replace(log_diffusion=self.shapes.log_diffusion - rho)

    def groups(self, rho: Floats, rows: int) -> Iterator[tuple[slice, VaryingProcess]]:
        """The components, a few at a time, for work that holds many arrays of `rows` for each."""
        for lanes in slices(len(rho), max(16 * CHUNK // rows, min(LANES, 64 * CHUNK // rows))):
            yield lanes, replace(self, shapes=self.shapes.take(lanes))

    def _places(self, points: Floats, beside: Floats | None = None) -> Places:
        return Places.of(points, self.series.x, self.series.reach, beside)

    def _around(self, places: Places, rho: Floats) -> Iterator[tuple[Smoothed, slice, Ints]]:
        """Stream the posterior, with some of the sorted places and the slot of each in it."""
        for chunk in smoothed(self.series, self.sets(rho), np.unique(places.knot)):
            ends = chunk.knots[min(chunk.first, len(chunk.knots) - 1)], chunk.knots[-1] + 1
            first, last = np.searchsorted(places.knot, ends)
            for part in slices(last - first, max(CHUNK // len(rho), 256)):
                where = slice(first + part.start, first + part.stop)
                yield chunk, where, np.searchsorted(chunk.knots, places.knot[where])

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        m, places, unit = self.series.penalty, self._places(points), self.series.reach**-deriv
        for chunk, where, slots in self._around(places, rho):
            own = places.take(where)
            linear = chunk.express(own.loadings(m, deriv)[None, :, :, None], slots)
            (mean,), (variance,) = chunk.moments(linear, slots)
            if deriv < m:
                variance += own.bridge_variance(m, deriv)[:, None] * chunk.diffusion[slots]
            yield Moments(where, mean * unit, variance * unit**2)

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        out = np.empty(len(points))
        for where, mean, _ in self.moments(points, rho, deriv):
            out[where] = mean @ weights
        return out

    def noise_sd(self, points: Floats) -> Floats:
        """The noise's sd at some points, for a row of weight 1."""
        return np.exp(self.series.at(points, self.shapes.log_sd))

    def predictions(self, points: Floats, variances: Floats, rho: Floats) -> Iterator[Prediction]:
        """Stream the moments of new rows at sorted points, whose noise is `variances` times ours.

        Correlated noise is regressed on that of the rows to each side.
        """
        series, places = self.series, self._places(points)
        m = series.penalty
        for chunk, where, slots in self._around(places, rho):
            own = places.take(where)
            sd = self.noise_sd(points[where]) * np.sqrt(np.minimum(variances[where, None], 1e200))
            left, right, free = noise.regress_noise(noise.lags(series, own), self.shapes.decay)
            share = noise.shares(series, own, self.shapes.decay)
            left, right, free = share * left, share * right, 1 - share**2 * (1 - free)
            inverse_left, inverse_right = chunk.inverse_sds
            left, right = sd * left * inverse_left[slots], sd * right * inverse_right[slots]
            loadings = own.loadings(m, 0)[..., None] - left * left_state(own.gap, m)[0, ..., None]
            loadings[m] -= right
            (mean,), (variance,) = chunk.moments(chunk.express(loadings[None], slots), slots)
            mean += left * series.y[own.knot - 1, None] + right * series.y[own.knot, None]
            variance += own.bridge_variance(m, 0)[:, None] * chunk.diffusion[slots]
            own_noise = np.where(np.isinf(variances[where, None]), np.inf, sd**2 * free)
            yield Prediction(where, mean, variance, own_noise)

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        places, used = self._places(points), np.flatnonzero(counts)
        unit = self.series.reach**-deriv
        for group in track(slices(len(used), max(2 * CHUNK // len(points), 1)), "Drawing"):
            nodes = used[group]
            sets = self.sets(rho).take(nodes)
            (chunk,) = smoothed(self.series, sets, np.unique(places.knot), whole=True)
            sampler = paths.Sampler(chunk, places, deriv)
            lanes = np.repeat(np.arange(len(nodes)), counts[nodes])
            for batch in track(slices(len(lanes), max(2 * CHUNK // len(points), 2)), "Drawing"):
                lane = lanes[batch]
                yield (
                    nodes[lane],
                    unit * sampler.mean[:, lane],
                    unit * sampler.deviations(lane, rng),
                )

    def _change(self, a: float, b: float, deriv: int, rho: Floats) -> tuple[Floats, Floats]:
        """The moments of a derivative at b less that at a, summed gap by gap."""
        x, m = self.series.x, self.series.penalty
        edges = np.concatenate([[a], x[(x > a) & (x < b)], [b]])
        starts, ends = self._places(edges[:-1], edges[1:]), self._places(edges[1:])
        mean, variance = np.zeros((2, len(rho)))
        # The covariance of the state with the part of the sum that lies to its right.
        carried = np.zeros((m, len(rho)))
        for chunk in smoothed(self.series, self.sets(rho), np.unique(ends.knot)):
            where = slice(
                *np.searchsorted(ends.knot, [chunk.knots[chunk.first], chunk.knots[-1] + 1])
            )
            start, end = starts.take(where), ends.take(where)
            slots, loadings = (
                np.searchsorted(chunk.knots, end.knot),
                np.zeros((len(chunk.knots), 2 * m)),
            )
            np.add.at(loadings, slots, (end.loadings(m, deriv) - start.loadings(m, deriv)).T)
            pairs = (start, start), (end, end), (start, end)
            bridges = [1, 1, -2] @ np.array([s.bridge_covariance(t, m, deriv) for s, t in pairs])
            linear, previous = chunk.express(loadings.T[None, ..., None]), chunk.previous[0]
            means, variances = chunk.moments(linear)
            with_state = product(chunk.covariance, linear.gain.swapaxes(0, 1))
            added = product(previous.gain, with_state)
            added += product(previous.errors, linear.errors.swapaxes(0, 1))
            values = np.ascontiguousarray(
                np.concatenate([added[:, 0, 1:], carried[:, None]], axis=1)
            )
            run_back(np.ascontiguousarray(previous.gain), values)
            mean += means[0].sum(axis=0)
            variance += variances[0].sum(axis=0) + 2 * (linear.gain[0] * values).sum(axis=(0, 1))
            variance += bridges.clip(0) @ chunk.diffusion[slots]
            carried = values[:, 0]
        unit = self.series.reach**-deriv
        return mean * unit, np.maximum(variance, 0.0) * unit**2

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        return self._change(a, b, -1, rho)

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        return self._change(a, b, 0, rho)

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        from scipy.interpolate import PPoly

        series, m = self.series, self.series.penalty
        means = np.empty((2 * m, len(series.x)))
        for chunk in smoothed(series, self.sets(rho), np.arange(len(series.x))):
            linear = chunk.express(np.eye(m, 2 * m)[..., None, None])
            shocks = linear.constant + (linear.gain * chunk.mean).sum(axis=1)
            means[:, chunk.knots] = np.concatenate([shocks, chunk.mean]) @ weights
        breaks = np.concatenate(
            [[series.x[0] - series.reach], series.x, [series.x[-1] + series.reach]]
        )
        places = self._places(breaks[:-1], breaks[1:])
        taylor = [
            (places.loadings(m, k) * means[:, places.knot]).sum(axis=0)
            / series.reach**k
            / math.factorial(k)
            for k in range(2 * m)
        ]
        return PPoly(np.array(taylor[::-1]), breaks)

    def fitted(self) -> tuple[Floats, Floats]:
        """The mean and variance at the knots, for the first set at rho = 0."""
        mean, variance = np.empty((2, len(self.series.x)))
        for chunk in smoothed(self.series, self.shapes, np.arange(len(mean))):
            mean[chunk.knots], variance[chunk.knots] = (
                chunk.mean[0, :, 0],
                chunk.covariance[0, 0, :, 0],
            )
        return mean, variance

    def influence(self, rho: Floats) -> Influence:
        """How each knot's y bears on the fit."""
        series = self.series
        # The posterior covariance of f at each knot with itself, and with the two before.
        residual, own, one, two = np.zeros((4, len(series.x), len(rho)))
        for chunk in smoothed(series, self.sets(rho), np.arange(len(series.x))):
            knots, gain = chunk.knots, chunk.left.gain
            before = product(gain, chunk.covariance[:, :1])[:, 0]
            residual[knots], own[knots] = (
                series.y[knots, None] - chunk.mean[0],
                chunk.covariance[0, 0],
            )
            one[knots], two[knots[1:]] = before[0], (gain[0, :, :-1] * before[:, 1:]).sum(axis=0)
        middle, left = precision = noise.NoisePrecision.of(series, self.shapes)

        def next_row(values: Floats) -> Floats:
            return np.roll(values, -1, axis=0)

        right, with_next = next_row(left), next_row(one)
        score = precision.times(residual)
        leverage = middle * own + left * one + right * with_next
        explained = middle * leverage + left * (middle * one + left * np.roll(own, 1, axis=0))
        explained += right * (middle * with_next + right * next_row(own) + 2 * left * next_row(two))
        return Influence(score, np.maximum(middle - explained, 1e-14 * middle), leverage)

    def equivalent_kernel(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        """The weight of each knot's y in the average of the components' means at some points."""
        series, places, m = self.series, self._places(points), self.series.penalty
        knots, loadings = np.arange(len(series.x)), np.roll(places.loadings(m, deriv), m, axis=0)
        total = np.zeros((len(points), len(knots)))
        for lanes, part in self.groups(rho, len(knots)):
            (chunk,) = smoothed(series, part.sets(rho[lanes]), knots, whole=True)
            gains, factors = paths.joint_chain(chunk)
            covariances, (middle, left) = (
                factors @ factors.mT,
                noise.NoisePrecision.of(series, part.shapes),
            )
            for k, weight in enumerate(track(list(weights[lanes]), "Weighing")):
                links = np.ascontiguousarray(gains[:, k]), np.ascontiguousarray(covariances[:, k])
                with_f = weight * sum(
                    row[:, None] * chain.covariance(*links, places.knot, knots, entry)
                    for entry, row in enumerate(loadings)
                    if row.any()
                )
                total += (
                    noise.NoisePrecision(middle[:, [k]], left[:, [k]]).times(np.transpose(with_f)).T
                )
        return total * series.reach**-deriv
