"""Posteriors of single numbers."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammainccinv, gammaln

from bayesspline.arrays import Floats
from bayesspline.inputs.arguments import probability
from bayesspline.inputs.columns import Axis
from bayesspline.posterior import student


class Marginal(ABC):
    """The posterior of one number, such as `post.df` or `post.integral(a, b)`.

    A moment that does not exist is ``inf``. A place on an axis of dates is a date.
    """

    _axis = Axis()

    @abstractmethod
    def _moments(self) -> tuple[float, float]:
        """The mean and sd."""

    @abstractmethod
    def _quantiles(self, probs: Floats) -> Floats:
        """Quantiles, at probabilities strictly between 0 and 1."""

    def mean(self) -> Any:
        """Return the posterior mean."""
        return self._axis.restore(float(self._moments()[0]))

    def sd(self) -> Any:
        """Return the posterior standard deviation."""
        return self._axis.span(float(self._moments()[1]))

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
        values = self._quantiles(np.array([probability(p) for p in np.ravel(prob).tolist()]))
        return self._axis.restore(values if np.ndim(prob) else float(values[0]))

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the equal-tailed interval.

        Parameters
        ----------
        prob
            The probability inside it.
        """
        tail = (1 - probability(prob)) / 2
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

    def __init__(self, value: float) -> None:
        self._value = float(value)

    def _moments(self) -> tuple[float, float]:
        return self._value, 0.0

    def _quantiles(self, probs: Floats) -> Floats:
        return np.full(len(probs), self._value)

    def __repr__(self) -> str:
        return f"<Marginal: fixed at {self._value:.6g}>"


class Sampled(Marginal):
    """A posterior known through draws."""

    def __init__(self, draws: Floats, axis: Axis | None = None) -> None:
        self._draws, self._axis = np.ravel(draws), axis or Axis()

    def _moments(self) -> tuple[float, float]:
        return self._draws.mean(), self._draws.std()

    def _quantiles(self, probs: Floats) -> Floats:
        return np.quantile(self._draws, probs)


class StudentMixture(Marginal):
    """A linear functional of the curve: a Student-t for each lam."""

    def __init__(self, means: Floats, variances: Floats, weights: Floats, dof: float) -> None:
        self._means, self._variances, self._weights, self._dof = (
            means[None],
            variances[None],
            weights,
            dof,
        )

    def _moments(self) -> tuple[float, float]:
        mean, sd = student.moments(self._means, self._variances, self._weights, self._dof)
        return mean[0], sd[0]

    def _quantiles(self, probs: Floats) -> Floats:
        parts = self._means, np.sqrt(self._variances), self._weights, self._dof
        return np.array([student.limits(*parts, min(p, 1 - p))[int(p > 0.5), 0] for p in probs])


class NoiseMixture(Marginal):
    """sigma, where for each lam sigma^2 is `variances` * dof / chi-squared(dof)."""

    def __init__(self, variances: Floats, weights: Floats, dof: float) -> None:
        self._rates, self._weights, self._shape = variances * dof / 2, weights, dof / 2

    def _moments(self) -> tuple[float, float]:
        if self._shape <= 0.5:
            return math.inf, math.inf
        mean = float(np.sqrt(self._rates) @ self._weights) * math.exp(
            gammaln(self._shape - 0.5) - gammaln(self._shape)
        )
        if self._shape <= 1:
            return mean, math.inf
        return mean, math.sqrt(
            max(float(self._rates @ self._weights) / (self._shape - 1) - mean**2, 0)
        )

    def _quantiles(self, probs: Floats) -> Floats:
        return np.sqrt([self._variance_quantile(p) for p in probs])

    def _variance_quantile(self, prob: float) -> float:
        from scipy.optimize import brentq

        with np.errstate(divide="ignore"):
            own = self._rates / gammainccinv(self._shape, prob)
        if own.max() <= own.min() * (1 + 1e-9):
            return float(own[0])

        def excess(log_variance: float) -> float:
            return float(
                gammaincc(self._shape, self._rates / math.exp(log_variance)) @ self._weights - prob
            )

        return math.exp(
            brentq(excess, math.log(own.min()) - 1e-9, math.log(own.max()) + 1e-9, xtol=1e-10)
        )
