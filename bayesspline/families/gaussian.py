"""Normal noise."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.data import arguments
from bayesspline.families.base import Family, Parameter, check_varies
from bayesspline.families.links import Identity


class Gaussian(Family):
    """Its variance is sigma^2 / size, and weights are sizes."""

    name = "gaussian"
    link = Identity()
    parameters = (Parameter("sigma"),)
    conjugate = has_dispersion = True

    def read_sizes(self, weights: Floats, trials: Floats | None) -> tuple[Floats, Floats]:
        ones, weights = super().read_sizes(weights, trials)
        return weights, ones

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_varies(y, label)
        arguments.check_span(label, y.min(), y.max(), power=2)

    def start(self, y: Floats, size: Floats) -> Floats:
        return y

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        sd = self.normal_sd(size, *parameters)
        return np.asarray(student.log_density(((y - eta) / sd) ** 2, np.inf) - np.log(sd))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        precision = self.normal_sd(size, *parameters) ** -2
        return precision * (y - eta), precision

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(ndtr((y - eta) / self.normal_sd(size, *parameters)))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(rng.normal(eta, self.normal_sd(size, *parameters)))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": eta, "sigma": self.normal_sd(size, *parameters)}

    def normal_sd(self, size: Floats, *parameters: Any) -> Any:
        (sigma,) = parameters
        return sigma / np.sqrt(size)
