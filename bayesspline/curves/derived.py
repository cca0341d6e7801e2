"""Curves that are made from others, draw by draw."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.curves.marginals import Marginal, Sampled
from bayesspline.curves.sampled import DrawnDistribution
from bayesspline.curves.support import Support

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# Integrals and `polynomial` cut the range into at least so many pieces.
_PIECES = 512
_NODES, _SHARES = np.polynomial.legendre.leggauss(4)


class Derived(DrawnDistribution):
    """A function of the draws of `first`, and perhaps of others."""

    first: DrawnDistribution

    @property
    def size(self) -> int:
        return self.first.size

    @property
    def smoothness(self) -> float:
        return self.first.smoothness

    @property
    def breaks(self) -> Floats:
        return self.first.breaks

    def _edges(self, a: float, b: float) -> Floats:
        breaks = self.breaks
        return np.union1d(np.linspace(a, b, _PIECES + 1), breaks[(breaks > a) & (breaks < b)])

    def integral(self, a: float, b: float, sign: float) -> Marginal:
        edges = self._edges(a, b)
        half = np.diff(edges)[:, None] / 2
        points, weights = (edges[:-1, None] + half * (1 + _NODES)).ravel(), (half * _SHARES).ravel()
        parts = [weights[where] @ values for where, values in self._chunks(points, 0)]
        return Sampled(sign * np.sum(parts, axis=0))

    def polynomial(self) -> "PPoly":
        from scipy.interpolate import CubicSpline

        edges = self._edges(self.breaks[0], self.breaks[-1])
        edges = edges[np.diff(edges, prepend=-np.inf) > 1e-9 * np.ptp(edges)]
        return CubicSpline(edges, self.mean(edges, 0), extrapolate=False)


@dataclass(frozen=True)
class Affine(Derived):
    """`factor` times a curve, plus a `shift`: one number, or one for each draw."""

    first: DrawnDistribution
    factor: float = 1.0
    shift: Floats | float = 0.0

    @property
    def support(self) -> Support:
        return self.first.support.image(lambda ends: self.factor * ends + self.shift)

    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        shift = 0.0 if deriv else np.broadcast_to(self.shift, self.size)[draws]
        return self.factor * self.first.at(points, deriv, draws) + shift


@dataclass(frozen=True)
class Sum(Derived):
    """Two curves added. The second counts x from `lead` before the first does."""

    first: DrawnDistribution
    second: DrawnDistribution
    lead: float

    @property
    def support(self) -> Support:
        return Support(*np.add(self.first.support, self.second.support))

    @property
    def smoothness(self) -> float:
        return min(self.first.smoothness, self.second.smoothness)

    @property
    def breaks(self) -> Floats:
        return np.union1d(self.first.breaks, self.second.breaks - self.lead)

    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        return self.first.at(points, deriv, draws) + self.second.at(
            points + self.lead, deriv, draws
        )


@dataclass(frozen=True)
class Mapped(Derived):
    """A function of a curve's value. Its slope comes from the chain rule."""

    first: DrawnDistribution
    function: Callable[[Floats], Floats]

    @property
    def support(self) -> Support:
        return self.first.support.image(self.function)

    @property
    def smoothness(self) -> float:
        return min(self.first.smoothness, 1)

    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        values = self.first.at(points, 0, draws)
        if deriv > 1:
            raise ValueError(NO_DERIVATIVE.format(deriv))
        if not deriv:
            return np.asarray(self.function(values), dtype=float)
        step = math.ulp(1.0) ** (1 / 3) * (np.abs(values) + 1e-3 * np.abs(values).mean() + 1e-300)
        slope = (self.function(values + step) - self.function(values - step)) / (2 * step)
        return slope * self.first.at(points, 1, draws)


NO_DERIVATIVE = (
    "This curve has no derivative {}: each of its parts must, after map() only the slope is "
    "known, and a slice or a prediction has two."
)


@dataclass(frozen=True)
class Evaluated(Derived):
    """A curve that is known through a `function` from points to all its draws there.

    Derivatives come from a parabola through three close points, which stay within the `places`.
    """

    function: Callable[[Floats], Floats]
    places: Floats
    count: int
    support: Support = Support()

    @property
    def size(self) -> int:
        return self.count

    @property
    def smoothness(self) -> float:
        return 2

    @property
    def breaks(self) -> Floats:
        return self.places

    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        if not deriv:
            return self.function(points)[:, draws]
        if deriv > 2:
            raise ValueError(NO_DERIVATIVE.format(deriv))
        low, high = self.places[[0, -1]]
        step = 1e-3 * np.interp(points, self.places, np.gradient(self.places))
        inside = (low <= points) & (points <= high)
        middle = np.where(inside, points.clip(low + step, high - step), points)
        below, here, above = (self.at(middle + k * step, 0, draws) for k in (-1, 0, 1))
        bend = (above - 2 * here + below) / step[:, None] ** 2
        slope = (above - below) / (2 * step[:, None]) + bend * (points - middle)[:, None]
        return bend if deriv == 2 else slope
