"""Posteriors of single numbers."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln, poch, polygamma

from bayesspline.arrays import Floats, PerCurve, weigh
from bayesspline.curves import mixtures, student
from bayesspline.data import arguments
from bayesspline.data.columns import Axis


class Marginal(ABC):
    """The posterior of one number, such as `post.df` or `post.integral(a, b)`.

    A moment that does not exist is ``inf``. A place on an axis of dates is a date.
    """

    _axis = Axis()

    @abstractmethod
    def _moments(self) -> tuple[PerCurve, PerCurve]:
        """The mean and sd."""

    @abstractmethod
    def _quantiles(self, probs: Floats) -> Floats:
        """Quantiles, at probabilities strictly between 0 and 1."""

    def mean(self) -> Any:
        """Return the posterior mean."""
        return self._axis.restore(float(self._moments()[0]))

    def sd(self) -> Any:
        """Return the posterior standard deviation."""
        sd = float(self._moments()[1])
        if self._axis.kind == "numbers":
            return sd
        import pandas as pd

        return pd.Timedelta(self._axis.span(sd))

    def median(self) -> Any:
        """Return the posterior median."""
        return self.quantile(0.5)

    def quantile(self, prob: ArrayLike) -> Any:
        """Return posterior quantiles.

        Parameters
        ----------
        prob
            One probability or several, strictly between 0 and 1.
        """
        values = self._quantiles(np.array(arguments.probabilities(prob)))
        return self._axis.restore(values if np.ndim(prob) else float(values[0]))

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the equal-tailed interval.

        Parameters
        ----------
        prob
            The probability inside it.
        """
        tail = arguments.tail(prob)
        lower, upper = self._quantiles(np.array([tail, 1 - tail])).tolist()
        return self._axis.restore(lower), self._axis.restore(upper)

    def __repr__(self) -> str:
        import pandas as pd

        lower, median, upper = (
            f"{value:.4g}" if isinstance(value, float) else str(value)
            for value in pd.Index(self.quantile([0.025, 0.5, 0.975]))
        )
        return f"<Marginal: median {median}, 95% interval {lower} to {upper}>"


class Fixed(Marginal):
    """A point mass."""

    def __init__(self, value: PerCurve) -> None:
        self._value = value

    def _moments(self) -> tuple[PerCurve, PerCurve]:
        return self._value, 0.0

    def _quantiles(self, probs: Floats) -> Floats:
        return np.multiply.outer(np.ones(len(probs)), self._value)

    def __repr__(self) -> str:
        return f"<Marginal: fixed at {self._value:.6g}>"


class Sampled(Marginal):
    """A posterior known through draws."""

    def __init__(self, draws: Floats, axis: Axis | None = None) -> None:
        self._draws, self._axis = np.ravel(draws), axis or Axis()

    def _moments(self) -> tuple[PerCurve, PerCurve]:
        return self._draws.mean(), self._draws.std()

    def _quantiles(self, probs: Floats) -> Floats:
        return np.quantile(self._draws, probs)


def _tail(prob: float) -> tuple[float, int]:
    """The probability of the nearer tail, and its side."""
    return (1 - prob, 1) if prob > 0.5 else (prob, -1)


class StudentMixture(Marginal):
    """A linear functional of the curve: a Student-t for each lam."""

    def __init__(self, means: Floats, variances: Floats, weights: Floats, dof: float) -> None:
        self._means = means[None]
        self._variances = variances[None]
        self._weights = weights
        self._dof = dof

    def _moments(self) -> tuple[PerCurve, PerCurve]:
        mean, sd = student.moments(self._means, self._variances, self._weights, self._dof)
        return mean[0], sd[0]

    def _quantiles(self, probs: Floats) -> Floats:
        parts = self._means, np.sqrt(self._variances), self._weights, self._dof
        return np.array([student.quantile(*parts, *_tail(p))[0] for p in probs])


def _gamma_scales(shape: PerCurve) -> tuple[PerCurve, PerCurve]:
    """The median of a gamma variable, and the sd of its log."""
    return gammaincinv(shape, 0.5), np.sqrt(polygamma(1, shape))


@lru_cache(maxsize=256)
def _gamma_table(shape: float) -> Floats:
    median, sd = _gamma_scales(shape)
    tables = []
    for side, tail in (-1, gammaincc), (1, gammainc):
        log_gamma = np.log(median) - np.clip(side * sd * mixtures.GRID, -600, 600)
        density = sd * np.exp(shape * log_gamma - np.exp(log_gamma) - gammaln(shape))
        tables.append(mixtures.tail_table(tail(shape, np.exp(log_gamma)), density))
    return np.array(tables)


def _gamma_quantile(shape: PerCurve, tail: float, side: int) -> PerCurve:
    median, sd = _gamma_scales(shape)
    value = (gammaincinv if side > 0 else gammainccinv)(shape, tail)
    return np.log(median / np.maximum(value, 1e-300)) / sd


# The standardised log of an inverse gamma variable.
_LOG_VARIANCE = mixtures.Standard(_gamma_table, _gamma_quantile)


class NoiseMixture(Marginal):
    """sigma, where for each lam sigma^2 is `variances` * dof / chi-squared(dof)."""

    def __init__(self, variances: Floats, weights: Floats, dof: PerCurve) -> None:
        self._rates, self._weights, self._shape = variances * dof / 2, weights, dof / 2

    def _moments(self) -> tuple[PerCurve, PerCurve]:
        shape, noisy = self._shape, self._rates.any(axis=0)
        factor = poch(np.where(shape > 0.5, shape, 1.0), -0.5)
        mean = weigh(np.sqrt(self._rates), self._weights) * factor
        square = weigh(self._rates, self._weights) / np.where(shape > 1, shape - 1, 1.0)
        sd = np.sqrt(np.maximum(square - mean**2, 0))
        return (
            np.where(noisy & (shape <= 0.5), np.inf, mean),
            np.where(noisy & (shape <= 1), np.inf, sd),
        )

    def _quantiles(self, probs: Floats) -> Floats:
        median, sd = _gamma_scales(self._shape)
        centres = np.log(np.maximum(self._rates / median, 1e-300))[None]
        parts = self._shape, centres, sd + 0 * centres, self._weights
        logs = np.array([mixtures.quantile(_LOG_VARIANCE, *parts, *_tail(p))[0] for p in probs])
        return np.asarray(np.exp(logs / 2) * self._rates.any(axis=0))
