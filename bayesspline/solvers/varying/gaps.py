"""The curve inside a gap, or in a tail, given the gap's shocks and the state at its right end.

Given those, the white noise's mean is a sum of Legendre polynomials, one for each shock. What is
left is a bridge, on which the data have no bearing. Arrays here have the variables first.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.penalties import wiener_covariance
from bayesspline.solvers.varying.filtering import SHOCKS

# The polynomial of each shock, in the share of the gap that lies to the right.
_LEGENDRE = (1.0,), (-1 / 2, 1.0), (1 / 12, -1 / 2, 1 / 2)


def _ramp(distance: Floats, power: int) -> Floats:
    return distance**power / math.factorial(power) if power >= 0 else np.zeros_like(distance)


class Places(NamedTuple):
    """Points among sorted knots, on a range of 1.

    Attributes
    ----------
    knot
        The one that ends a point's gap, or the nearest one in a tail.
    back
        How far the point lies to the left of it.
    gap
        The length of the gap, or 0 in a tail.
    """

    knot: Ints
    back: Floats
    gap: Floats

    @classmethod
    def of(cls, points: Floats, x: Floats, reach: float, beside: Floats | None = None) -> Places:
        """Place points in their own gaps, or in those of the points `beside` them."""
        after = np.searchsorted(x, points if beside is None else beside)
        knot = np.minimum(after, len(x) - 1)
        gap = np.where(after < len(x), x[knot] - x[np.maximum(knot - 1, 0)], 0.0)
        return cls(knot, (x[knot] - points) / reach, gap / reach)

    def take(self, points: slice | Ints) -> Places:
        """Some of the points."""
        return Places(*(values[points] for values in self))

    def _shapes(self, m: int, power: int) -> Floats:
        """Each shock's polynomial, integrated `power` times, on a gap of 1. Zero in a tail."""
        share = np.divide(self.back, self.gap, out=np.zeros_like(self.gap), where=self.gap > 0)
        shapes = [
            sum(c * math.factorial(j) * _ramp(share, j + power) for j, c in enumerate(polynomial))
            for polynomial in _LEGENDRE[:m]
        ]
        return np.array(shapes) * (self.gap > 0)

    def loadings(self, m: int, deriv: int) -> Floats:
        """Those of a derivative on (shocks, state). `deriv` = -1 integrates from the knot."""
        power, gap = m - deriv, np.where(self.gap > 0, self.gap, 1.0)
        factors = [(-1.0) ** power * gap ** (power - 1.0 - k) / SHOCKS[k] for k in range(m)]
        taylor = [_ramp(-self.back, k - deriv) for k in range(m)]
        return np.vstack([self._shapes(m, power) * factors, taylor])

    def bridge_covariance(self, other: Places, m: int, deriv: int) -> Floats:
        """That of a derivative here and at `other` places in the same gaps, at a diffusion of 1."""
        power = m - deriv
        explained = self._shapes(m, power) * other._shapes(m, power) / np.array(SHOCKS[:m])[:, None]
        whole = wiener_covariance(self.back, other.back, power)
        return np.asarray(whole - explained.sum(axis=0) * self.gap ** (2 * power - 1))

    def bridge_variance(self, m: int, deriv: int) -> Floats:
        """The same with itself. It is measured from the nearer end, where nothing cancels."""
        inside = np.minimum(self.back, self.gap - self.back)
        nearer = self._replace(back=np.where(self.gap > 0, inside, self.back))
        return np.maximum(nearer.bridge_covariance(nearer, m, deriv), 0.0)


def left_state(gap: Floats, m: int) -> Floats:
    """The loadings of each entry of the state at the left end of some gaps, (m, 2m, gaps)."""
    places = Places(np.zeros(len(gap), np.intp), gap, gap)
    return np.array([places.loadings(m, deriv) for deriv in range(m)])
