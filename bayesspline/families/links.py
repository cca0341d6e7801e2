"""Links, from a linear predictor eta to the parameter that it models."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.sampled import sample_limits


class Link(ABC):
    """A link function.

    Attributes
    ----------
    prior_scale
        The default scale of the half-Cauchy priors of its terms, as a multiple of `unit`.
    """

    prior_scale: ClassVar[float] = 1.0

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats:
        """The parameter."""

    def limits(self, eta: Floats, tail: float) -> Floats:
        """Both quantiles of the parameter, for each row of draws."""
        return self.inverse(sample_limits(eta, tail))

    def unit(self, eta: Floats) -> float:
        """The unit of the predictor's coefficients, given values of it that are near the data."""
        return 1.0

    def central(self, eta: Floats, unseen: Floats | None) -> Floats:
        """The value to report for each row of draws.

        `unseen` is what the prior adds to `eta`, for new groups and beyond the data.
        """
        return np.asarray(self.inverse(eta).mean(axis=1))

    def _steady_mean(self, eta: Floats) -> Floats:
        """The mean of a positive parameter, unless a few draws would decide that.

        As the draws' sd goes from two to four times their mean, it moves to their median.
        """
        values = self.inverse(eta)
        with np.errstate(all="ignore"):
            mean = values.mean(axis=1)
            variation = np.sqrt(np.vecdot(values, values) / eta.shape[1] / mean**2 - 1)
            wide = np.flatnonzero((variation > 2) | ~np.isfinite(np.log(mean**2)))
            share = np.fmin(variation[wide] / 2 - 1, 1.0)
            median = self.inverse(np.median(eta[wide], axis=1))
            mean[wide] = mean[wide] ** (1 - share) * median**share
        return np.asarray(mean)


class Identity(Link):
    """No link. The predictor has the units of y."""

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def unit(self, eta: Floats) -> float:
        return float(eta.std()) or 1.0


class Logit(Link):
    """The log odds of a probability."""

    def inverse(self, eta: Floats) -> Floats:
        return expit(eta)

    def central(self, eta: Floats, unseen: Floats | None) -> Floats:
        eta = eta if unseen is None else eta + unseen
        likely = eta.mean(axis=1) > 0
        rarer = self._steady_mean(eta * np.where(likely, -1.0, 1.0)[:, None])
        return np.where(likely, 1 - rarer, rarer)


class Log(Link):
    """The log of a positive parameter.

    The exponential of what a heavy-tailed prior adds has no mean, so the central value leaves
    that out.
    """

    prior_scale = 0.25

    def inverse(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def central(self, eta: Floats, unseen: Floats | None) -> Floats:
        return self._steady_mean(eta)


def expit(values: Floats) -> Floats:
    """1 / (1 + exp(-values)), several times quicker than SciPy's."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-values)))


def softplus(values: Floats) -> Floats:
    """log(1 + exp(values)), several times quicker than numpy.logaddexp."""
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))
