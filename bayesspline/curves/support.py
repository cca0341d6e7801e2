"""The range in which a curve's values must lie, as a rate's do above zero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayesspline.arrays import Floats


class Support(NamedTuple):
    """The least and the greatest possible value."""

    low: float = -np.inf
    high: float = np.inf

    def image(self, function: Callable[[Floats], Floats]) -> Support:
        """The support after a function, if that is monotone."""
        try:
            with np.errstate(all="ignore"):
                ends = np.asarray(function(np.array([[self.low], [self.high]])), dtype=float)
        except ArithmeticError, ValueError:  # A user's function need not take these ends.
            return Support()
        return Support(ends.min(), ends.max()) if ends.min() < ends.max() else Support()

    def to_line(self, values: Floats) -> Floats:
        """Values on an unbounded scale: as they are, as logs or as logits."""
        low, high = self
        if np.isfinite(high - low):
            return np.asarray(logit((values - low) / (high - low)))
        if np.isfinite(low):
            return np.log(values - low)
        return -np.log(high - values) if np.isfinite(high) else values

    def from_line(self, values: Floats) -> Floats:
        """The inverse of `to_line`."""
        low, high = self
        if np.isfinite(high - low):
            return np.asarray(low + (high - low) * expit(values))
        if np.isfinite(low):
            return low + np.exp(values)
        return high - np.exp(-values) if np.isfinite(high) else values
