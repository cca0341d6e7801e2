"""Counts with no upper limit."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln, gammaln, pdtr

from bayesspline.arrays import Floats
from bayesspline.families.base import Family, Parameter, check_counts
from bayesspline.families.links import Log, expit, softplus

# NumPy draws no Poisson count with a larger mean.
_LARGEST_MEAN = 1e17


class Counts(Family):
    """What the families of counts on a log link share."""

    link = Log()
    dtype = int

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_counts(y, label, self.name)

    def start(self, y: Floats, size: Floats) -> Floats:
        return np.log(y + 0.5)

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.log(y + 1e-17)


class Poisson(Counts):
    """Its variance is its mean."""

    name = "poisson"

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(y * eta - np.exp(eta))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.asarray(-gammaln(y + 1))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return y - mean, mean

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(pdtr(y, np.exp(eta)))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(rng.poisson(np.minimum(self.link.inverse(eta), _LARGEST_MEAN)))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": pm.math.exp(eta)}

    def overdispersion_remedy(self, size: Floats) -> str:
        return 'Use family="negative_binomial"'


class NegativeBinomial(Counts):
    """Its variance is mean + mean^2 / shape."""

    name = "negative_binomial"
    parameters = (Parameter("shape", power=-2, least=1e-4),)
    has_dispersion = True

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        log_odds = eta - np.log(shape)
        return np.asarray(y * log_odds - (y + shape) * softplus(log_odds))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        return np.asarray(-betaln(shape, y + 1) - np.log(y + shape))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        (shape,) = parameters
        share = expit(eta - np.log(shape))
        return y - (y + shape) * share, (y + shape) * share * (1 - share)

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        return np.asarray(betainc(shape, y + 1, expit(np.log(shape) - eta)))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        means = rng.gamma(shape, self.link.inverse(eta) / shape)
        return np.asarray(rng.poisson(np.fmin(means, _LARGEST_MEAN)))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        (shape,) = parameters
        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": shape}
