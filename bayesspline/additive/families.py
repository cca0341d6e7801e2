"""The likelihoods. `eta` is the linear predictor, and `extra` is sigma or the shape."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import betaln, expit, gammaln, logit

from bayesspline.arrays import Floats
from bayesspline.curves import student

# The default half-Cauchy scale of an amplitude, for a predictor that is a logarithm.
LOG_SCALE = 0.25


class Family(ABC):
    """A distribution for y. `size` is a row's number of trials, or its Gaussian weight.

    In `kernel` and `slopes`, y and `size` are columns, and draws run along the rows.
    """

    name: str
    extra: str | None = None
    scale = LOG_SCALE

    def check(self, y: Floats, size: Floats, label: str) -> None:
        """Refuse impossible values of y."""
        bad = (y < 0) | (y != np.round(y))
        if bad.any():
            kind = "negative counts" if y[bad][0] < 0 else "values that are not whole"
            raise ValueError(
                f"{label} has {kind}, such as {y[bad][0]:g}. The {self.name} family needs counts "
                "from 0 up."
            )

    def start(self, y: Floats, size: Floats) -> Floats:
        """A linear predictor near the data."""
        return np.log(y + 0.5)

    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""
        return np.exp(eta)

    @abstractmethod
    def kernel(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> Floats:
        """The log density, less `constant`."""

    def constant(self, y: Floats, size: Floats) -> Floats:
        """The part of the log density that has no parameter."""
        return -gammaln(y + 1)

    @abstractmethod
    def slopes(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> tuple[Floats, Floats]:
        """The slope of the log density in eta, and minus its second derivative."""

    @abstractmethod
    def draw(self, size: Floats, eta: Floats, extra: Any, rng: np.random.Generator) -> Floats:
        """New observations."""

    @abstractmethod
    def pymc(self, size: Floats, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution and its parameters."""


class Gaussian(Family):
    name, extra = "gaussian", "sigma"
    scale = 1.0  # In sds of y, where there is no one sigma to measure by.

    def check(self, y: Floats, size: Floats, label: str) -> None:
        if y.min() == y.max():
            raise ValueError(f"{label} is constant, so there is nothing to model.")

    def start(self, y: Floats, size: Floats) -> Floats:
        return y

    def mean(self, eta: Floats) -> Floats:
        return eta

    def kernel(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> Floats:
        return student.log_density(size * ((y - eta) / extra) ** 2, np.inf) - np.log(extra)

    def constant(self, y: Floats, size: Floats) -> Floats:
        return np.log(size) / 2

    def slopes(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> tuple[Floats, Floats]:
        return size * (y - eta) / extra**2, size / extra**2

    def draw(self, size: Floats, eta: Floats, extra: Any, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.normal(eta, extra / np.sqrt(size)))

    def pymc(self, size: Floats, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": extra / np.sqrt(size)}


class Poisson(Family):
    name = "poisson"

    def kernel(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> Floats:
        return y * eta - np.exp(eta)

    def slopes(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return y - mean, mean

    def draw(self, size: Floats, eta: Floats, extra: Any, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.poisson(np.exp(np.minimum(eta, 40))))

    def pymc(self, size: Floats, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}


class NegativeBinomial(Family):
    """Its variance is mean + mean^2 / shape."""

    name, extra = "negative_binomial", "shape"

    def kernel(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> Floats:
        odds = eta - np.log(extra)
        counts, place = np.unique(y, return_inverse=True)
        counts = counts[:, None]
        norm = betaln(extra, counts + 1) + np.log(counts + extra)
        return y * odds - (y + extra) * _softplus(odds) - norm[place.ravel()]

    def constant(self, y: Floats, size: Floats) -> Floats:
        return np.zeros_like(y)

    def slopes(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> tuple[Floats, Floats]:
        share = expit(eta - np.log(extra))
        return y - (y + extra) * share, (y + extra) * share * (1 - share)

    def draw(self, size: Floats, eta: Floats, extra: Any, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.poisson(np.minimum(rng.gamma(extra, np.exp(eta) / extra), 1e17)))

    def pymc(self, size: Floats, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": extra}


class Binomial(Family):
    name, scale = "binomial", 1.0

    def check(self, y: Floats, size: Floats, label: str) -> None:
        super().check(y, size, label)
        if (y > size).any() or (size != np.round(size)).any():
            raise ValueError(
                f"{label} must count successes, from 0 up to a whole number of trials. Without "
                "trials=, there is one trial a row."
            )

    def start(self, y: Floats, size: Floats) -> Floats:
        return logit((y + 0.5) / (size + 1))

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def kernel(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> Floats:
        return y * eta - size * _softplus(eta)

    def constant(self, y: Floats, size: Floats) -> Floats:
        return -betaln(size - y + 1, y + 1) - np.log(size + 1)

    def slopes(self, y: Floats, size: Floats, eta: Floats, extra: Any) -> tuple[Floats, Floats]:
        share = expit(eta)
        return y - size * share, size * share * (1 - share)

    def draw(self, size: Floats, eta: Floats, extra: Any, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(size.astype(np.int64), expit(eta)))

    def pymc(self, size: Floats, eta: Any, extra: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Binomial, {"n": size.astype(np.int64), "logit_p": eta}


def _softplus(values: Floats) -> Floats:
    """Several times quicker than numpy.logaddexp."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


FAMILIES = {
    family.name: family for family in (Gaussian(), Poisson(), NegativeBinomial(), Binomial())
} | {"bernoulli": Binomial()}
