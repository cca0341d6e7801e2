"""The components of a mixture that differ in more than lam, as one `Process`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.base import Moments, Process

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# The most means, and as many variances, that are held at once.
_HELD = 2**24


class Ensemble:
    """The `Process` whose component k is solvers[k] at rho[k]. The solvers share their knots."""

    def __init__(self, solvers: Sequence[Process]) -> None:
        self._solvers, self.smoothness = solvers, solvers[0].smoothness

    def _components(self, rho: Floats) -> Iterable[tuple[Process, Floats]]:
        """Each solver, with its rho as a vector of one."""
        return track(list(zip(self._solvers, rho[:, None], strict=True)), "Conditioning")

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        total = np.zeros(len(points))
        for k, (solver, own) in enumerate(self._components(rho)):
            total += solver.mean(points, own, weights[k : k + 1], deriv)
        return total

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        for where in slices(len(points), _HELD // len(rho)):
            mean, variance = np.empty((2, where.stop - where.start, len(rho)))
            for k, (solver, own) in enumerate(self._components(rho)):
                for chunk in solver.moments(points[where], own, deriv):
                    mean[chunk.where, k] = chunk.mean[:, 0]
                    variance[chunk.where, k] = chunk.variance[:, 0]
            yield Moments(where, mean, variance)

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        for k, (solver, own) in enumerate(self._components(rho)):
            if counts[k]:
                for node, mean, deviation in solver.sample(points, own, counts[[k]], deriv, rng):
                    yield node + k, mean, deviation

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        parts = [solver.integral(a, b, own) for solver, own in self._components(rho)]
        mean, variance = np.hstack(parts)
        return mean, variance

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        parts = [solver.difference(a, b, own) for solver, own in self._components(rho)]
        mean, variance = np.hstack(parts)
        return mean, variance

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        parts = (
            solver.polynomial(own, weights[k : k + 1])
            for k, (solver, own) in enumerate(self._components(rho))
        )
        total = next(parts)
        for part in parts:
            total.c += part.c
        return total
