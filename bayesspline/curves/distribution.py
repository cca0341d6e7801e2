"""The distribution of a curve at sorted points: what `Curve` needs, and the conjugate case."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bayesspline.arrays import Floats, Ints, PerCurve, weigh
from bayesspline.curves import student
from bayesspline.curves.marginals import Marginal, StudentMixture
from bayesspline.progress import slices
from bayesspline.solvers.base import CHUNK, Pointwise, Process

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


class NewRows(NamedTuple):
    """New observations: the place of each among the points, in order, and its noise / sigma^2."""

    place: Ints
    variance: Floats


class Batch(NamedTuple):
    """Joint draws of shape (points, draws), with the sigma and the mixture component of each."""

    curves: Floats
    sigma: Floats
    node: Ints


def gather(batches: Iterable[Batch], order: Ints, points: int) -> tuple[Floats, Floats, Ints]:
    """Streamed draws as (draws, points), with their sigma and node. Draw k goes to order[k]."""
    curves, sigma = np.empty((len(order), points)), np.empty(len(order))
    node, done = np.empty(len(order), dtype=np.intp), 0
    for batch in batches:
        slots = order[done : done + len(batch.node)]
        curves[slots], sigma[slots], node[slots] = batch.curves.T, batch.sigma, batch.node
        done += len(slots)
    return curves, sigma, node


class CurveDistribution(Protocol):
    """The posterior of a curve, in the user's units, at sorted distinct points."""

    @property
    def smoothness(self) -> float:
        """The highest derivative that has a finite variance."""

    @property
    def size(self) -> int:
        """The number of nodes: components of a mixture, or draws."""

    def mean(self, points: Floats, deriv: int) -> Floats:
        """The mean."""

    def sd(self, points: Floats, deriv: int) -> Floats:
        """The standard deviation."""

    def limits(self, points: Floats, deriv: int, tail: float, new: NewRows | None) -> Floats:
        """Rows of the mean and the two quantiles, for the curve or for new observations."""

    def prob_positive(self, points: Floats, deriv: int) -> Floats:
        """The probability of being above zero."""

    def sample(
        self, points: Floats, deriv: int, size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Stream joint draws, in an order that need not be random."""

    def sample_nodes(
        self, points: Floats, deriv: int, counts: Ints, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Stream counts[k] draws from node k, in order of k."""

    def integral(self, a: float, b: float, sign: float) -> Marginal:
        """`sign` times the integral from a to b > a."""

    def difference(self, a: float, b: float, sign: float) -> Marginal:
        """`sign` times f(b) - f(a), for b > a."""

    def polynomial(self) -> "PPoly":
        """The mean, as a piecewise polynomial."""


class Components(Protocol):
    """The nodes of a mixture. `noise_variance` is sigma^2 at each, and its degrees of freedom."""

    @property
    def rho(self) -> Floats: ...

    @property
    def weights(self) -> Floats: ...

    @property
    def noise_variance(self) -> tuple[Floats, PerCurve]: ...


class Nodes(NamedTuple):
    """`Components` that are given outright."""

    rho: Floats
    weights: Floats
    noise_variance: tuple[Floats, PerCurve]


@dataclass(frozen=True)
class Mixture:
    """A mixture of Student-t processes, of standardised y = (user's y - offset) / scale.

    Its pointwise methods serve many curves too.
    """

    process: Process
    components: Components
    offset: PerCurve
    scale: PerCurve
    # What gives the variances and draws, if not `process`.
    errors: Pointwise | None = None

    @property
    def smoothness(self) -> float:
        return self.process.smoothness

    @property
    def size(self) -> int:
        return len(self.components.weights)

    def _room(self, *shape: int) -> Floats:
        return np.empty((*shape, *self.components.weights.shape[1:]))

    def restore(self, values: Floats, deriv: int) -> Floats:
        """Take standardised values to the user's units, in place."""
        values *= self.scale
        if deriv == 0:
            values += self.offset
        return values

    def _chunks(self, points: Floats, deriv: int) -> Iterator[tuple[slice, Floats, Floats]]:
        """Stream the components' means and squared scales."""
        variances = self.components.noise_variance[0]
        for where, mean, variance in (self.errors or self.process).moments(
            points, self.components.rho, deriv
        ):
            yield where, mean, variance * variances if variances.any() else np.zeros_like(variance)

    def mean(self, points: Floats, deriv: int) -> Floats:
        nodes = self.components
        return self.restore(self.process.mean(points, nodes.rho, nodes.weights, deriv), deriv)

    def sd(self, points: Floats, deriv: int) -> Floats:
        out, dof = self._room(len(points)), self.components.noise_variance[1]
        for where, mean, variance in self._chunks(points, deriv):
            out[where] = (
                self.scale * student.moments(mean, variance, self.components.weights, dof)[1]
            )
        return out

    def limits(self, points: Floats, deriv: int, tail: float, new: NewRows | None) -> Floats:
        weights = self.components.weights
        variances, dof = self.components.noise_variance
        out = self._room(3, len(points) if new is None else len(new.place))

        def fill(where: slice, mean: Floats, variance: Floats) -> None:
            out[0, where] = weigh(mean, weights)
            out[1:, where] = student.limits(mean, np.sqrt(variance), weights, dof, tail)

        for where, mean, variance in self._chunks(points, deriv):
            if new is None:
                fill(where, mean, variance)
                continue
            first, last = np.searchsorted(new.place, [where.start, where.stop])
            for part in slices(last - first, CHUNK // len(weights)):
                rows = slice(first + part.start, first + part.stop)
                place = new.place[rows] - where.start
                fill(rows, mean[place], variance[place] + new.variance[rows, None] * variances)
        return self.restore(out, deriv)

    def prob_positive(self, points: Floats, deriv: int) -> Floats:
        out, dof = self._room(len(points)), self.components.noise_variance[1]
        for where, mean, variance in self._chunks(points, deriv):
            out[where] = student.prob_positive(
                mean, np.sqrt(variance), self.components.weights, dof
            )
        return out

    def sample(
        self, points: Floats, deriv: int, size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        return self.sample_nodes(points, deriv, rng.multinomial(size, self.components.weights), rng)

    def sample_nodes(
        self, points: Floats, deriv: int, counts: Ints, rng: np.random.Generator
    ) -> Iterator[Batch]:
        variances, dof = self.components.noise_variance
        for node, mean, deviation in (self.errors or self.process).sample(
            points, self.components.rho, counts, deriv, rng
        ):
            sigma = np.sqrt(variances[node]) * student.draw_scales(dof, len(node), rng)
            deviation *= sigma
            deviation += mean
            yield Batch(self.restore(deviation, deriv), sigma * self.scale, node)

    def _marginal(self, moments: tuple[Floats, Floats], shift: float, sign: float) -> Marginal:
        mean, variance = moments
        variances, dof = self.components.noise_variance
        variance = variance * variances * self.scale**2 if variances.any() else 0 * mean
        return StudentMixture(
            sign * (mean * self.scale + shift), variance, self.components.weights, dof
        )

    def integral(self, a: float, b: float, sign: float) -> Marginal:
        return self._marginal(
            self.process.integral(a, b, self.components.rho), self.offset * (b - a), sign
        )

    def difference(self, a: float, b: float, sign: float) -> Marginal:
        return self._marginal(self.process.difference(a, b, self.components.rho), 0.0, sign)

    def polynomial(self) -> "PPoly":
        polynomial = self.process.polynomial(self.components.rho, self.components.weights)
        polynomial.c *= self.scale
        polynomial.c[-1] += self.offset
        return polynomial
