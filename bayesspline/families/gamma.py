"""Positive amounts."""

from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln

from bayesspline.arrays import Floats
from bayesspline.families.base import Family, Parameter, check_support, check_varies
from bayesspline.families.links import Log


class Gamma(Family):
    """Its variance is mean^2 / shape."""

    name = "gamma"
    link = Log()
    parameters = (Parameter("shape", power=-2),)
    has_dispersion = True

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_support(y, y > 0, label, "the gamma family needs positive values")
        check_varies(y, label)

    def start(self, y: Floats, size: Floats) -> Floats:
        # A value near zero says little, but its log would decide the first step.
        return np.log(y + np.median(y) / 10)

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.log(y)

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        log_ratio = np.log(y) - eta
        return np.asarray(shape * (1 + log_ratio - np.exp(log_ratio)) - np.log(y))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        return np.asarray(shape * (np.log(shape) - 1) - gammaln(shape))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        (shape,) = parameters
        ratio = shape * y * np.exp(-eta)
        return ratio - shape, ratio

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        return np.asarray(gammainc(shape, shape * y * np.exp(-eta)))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (shape,) = parameters
        return np.asarray(rng.gamma(shape, self.link.inverse(eta) / shape))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        (shape,) = parameters
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}
