"""Proportions, as in Ferrari and Cribari-Neto (2004)."""

from typing import Any

import numpy as np
from scipy.special import betainc, digamma, gammaln, logit

from bayesspline.arrays import Floats
from bayesspline.families.base import Family, Parameter, check_support, check_varies
from bayesspline.families.links import Logit, expit


def _shapes(eta: Floats, precision: Floats) -> tuple[Floats, Floats]:
    odds = np.exp(eta.clip(-60, 60))
    second = precision / (1 + odds)
    return odds * second, second


def _trigamma(x: Floats) -> Floats:
    """To 1%, which a curvature can bear, and fifty times faster than SciPy's."""
    return 1 / x**2 + 1 / (x + 1) ** 2 + 1 / (x + 1.5)


class Beta(Family):
    """Its variance is mean (1 - mean) / (1 + precision)."""

    name = "beta"
    link = Logit()
    parameters = (Parameter("precision", power=-2, start=-1.0),)
    has_dispersion = True

    def check(self, y: Floats, size: Floats, label: str) -> None:
        needs = "the beta family needs values strictly between 0 and 1"
        check_support(y, (y > 0) & (y < 1), label, needs)
        check_varies(y, label)

    def start(self, y: Floats, size: Floats) -> Floats:
        middle = np.median(y)
        return np.asarray(logit(0.9 * y + 0.1 * middle))

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        low, high = np.full((2, *np.broadcast(y, *parameters).shape), [[[-30.0]], [[30.0]]])
        for _ in range(16):
            middle = (low + high) / 2
            rising = self.slope(y, size, middle, *parameters) > 0
            low, high = np.where(rising, [middle, high], [low, middle])
        return np.asarray(middle)

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        a, b = _shapes(eta, *parameters)
        return np.asarray((a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - gammaln(a) - gammaln(b))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.asarray(gammaln(*parameters))

    def slope(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        a, b = _shapes(eta, *parameters)
        return np.asarray(a * b / (a + b) * (logit(y) - digamma(a) + digamma(b)))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        (a, b), slope = _shapes(eta, *parameters), self.slope(y, size, eta, *parameters)
        information = (a * b / (a + b)) ** 2 * (_trigamma(a) + _trigamma(b))
        return slope, np.maximum(information + slope * (2 * expit(eta) - 1), information / 4)

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(betainc(*_shapes(eta, *parameters), y))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(rng.beta(*_shapes(eta, *parameters)))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        (precision,), share = parameters, pm.math.sigmoid
        return pm.Beta, {"alpha": precision * share(eta), "beta": precision * share(-eta)}
