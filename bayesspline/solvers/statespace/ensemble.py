"""Several state-space fits as one `Process`, for draws that differ in more than lam."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.base import Moments
from bayesspline.solvers.statespace.solver import StateSpace

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

_ZERO, _ONE = np.zeros(1), np.ones(1)


class Ensemble:
    """The `Process` whose "rho" is the number of a member, each taken at its own rho = 0."""

    def __init__(self, member: Callable[[int], StateSpace]) -> None:
        self._member, self.smoothness = member, member(0).smoothness

    def _members(self, rho: Floats) -> Iterator[StateSpace]:
        return (self._member(int(number)) for number in track(list(rho), "Conditioning"))

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        means = (member.mean(points, _ZERO, _ONE, deriv) for member in self._members(rho))
        return sum(
            (weight * mean for weight, mean in zip(weights, means, strict=True)),
            np.zeros(len(points)),
        )

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        for where in slices(len(points), 2**24 // len(rho)):
            mean, variance = np.empty((2, where.stop - where.start, len(rho)))
            for k, member in enumerate(self._members(rho)):
                for block in member.moments(points[where], _ZERO, deriv):
                    mean[block.where, k] = block.mean[:, 0]
                    variance[block.where, k] = block.variance[:, 0]
            yield Moments(where, mean, variance)

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        used = np.flatnonzero(counts)
        for k, member in zip(used, self._members(rho[used]), strict=True):
            for node, mean, deviation in member.sample(points, _ZERO, counts[[k]], deriv, rng):
                yield node + k, mean, deviation

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.hstack([member.integral(a, b, _ZERO) for member in self._members(rho)])
        return mean, variance

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.hstack(
            [member.difference(a, b, _ZERO) for member in self._members(rho)]
        )
        return mean, variance

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        total = self._member(0).polynomial(_ZERO, _ONE * 0)
        for weight, member in zip(weights, self._members(rho), strict=True):
            total.c += weight * member.polynomial(_ZERO, _ONE).c
        return total
