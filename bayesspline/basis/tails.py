"""What the roughness prior adds to a curve beyond its knots."""

import math
from dataclasses import dataclass

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.penalties import wiener_covariance

# Each cell of white noise is this much longer than the one before.
_GROWTH = 1.1
_OUTWARD = np.array([-1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Tails:
    """Integrated Wiener processes that leave the two end knots, at sigma^2 / lam = 1.

    A spline continues past its knots as a polynomial, which is the Gaussian process's mean given
    its state there. These are the process's departures from that mean (Wahba, 1978). They are
    zero at the data, so that their posterior is their prior.

    Attributes
    ----------
    ends, steps, sds
        For the left and the right: the knot, the length of the first cell, and the white noise's
        sd.
    order
        The derivative that is white noise.
    """

    ends: Floats
    steps: Floats
    sds: Floats
    order: int

    def _distances(self, x: Floats) -> Floats:
        return np.fmax((x[:, None] - self.ends) * _OUTWARD, 0.0)

    def beyond(self, x: Floats) -> np.ndarray:
        """Whether each x is outside the knots."""
        return np.asarray((x < self.ends[0]) | (x > self.ends[1]))

    def covariance(self, s: Floats, t: Floats, deriv: int) -> Floats:
        """The covariance of a derivative at each s with that at the same place in t.

        `deriv` = -1 integrates from the knots. Those of `order` and above are left to the spline.
        """
        if deriv >= self.order:
            return np.zeros(len(s))
        sides = wiener_covariance(self._distances(s), self._distances(t), self.order - deriv)
        return np.asarray(sides @ self.sds**2)

    def columns(self, x: Floats, deriv: int = 0) -> Floats:
        """Functions that make the processes when their coefficients are standard normal.

        Each holds the white noise constant on one cell, on the left and the right in turn. A
        farther x only appends more of them.
        """
        power, distances = self.order - deriv, self._distances(x)
        farthest = (distances / self.steps).max(initial=0.0)
        if power < 1 or not farthest:
            return np.empty((len(x), 0))
        cells = math.ceil(math.log1p(farthest * (_GROWTH - 1)) / math.log(_GROWTH))
        edges = np.outer((_GROWTH ** np.arange(cells + 1) - 1) / (_GROWTH - 1), self.steps)
        ramps = np.maximum(distances[:, None] - edges, 0.0) ** power / math.factorial(power)
        factors = self.sds * _OUTWARD**deriv / np.sqrt(np.diff(edges, axis=0))
        return (-np.diff(ramps, axis=1) * factors).reshape(len(x), -1)
