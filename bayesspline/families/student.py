"""Noise with heavy tails."""

from typing import Any

import numpy as np
from scipy.special import betaln, stdtr

from bayesspline.arrays import Floats
from bayesspline.data import arguments
from bayesspline.families.base import Family, Parameter, check_varies
from bayesspline.families.links import Identity


class StudentT(Family):
    """y is eta plus sigma times a Student-t, whose `nu` degrees of freedom exceed 2."""

    name = "student_t"
    link = Identity()
    parameters = Parameter("sigma"), Parameter("nu", -1, 2, 1e-4, prior_scale=0.2, start=-1.0)
    has_dispersion = True

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_varies(y, label)
        values, counts = np.unique(y, return_counts=True)
        if counts.max() > 0.6 * len(y):
            raise ValueError(
                f"{label} is {values[counts.argmax()]:g} in {counts.max() / len(y):.0%} of the "
                "rows, so Student-t noise would call all the others outliers. Use "
                'family="gaussian", or "tweedie" for amounts that are often zero.'
            )
        arguments.check_span(label, y.min(), y.max(), power=2)

    def start(self, y: Floats, size: Floats) -> Floats:
        low, high = np.quantile(y, [0.1, 0.9])
        return y.clip(2 * low - high, 2 * high - low) if low < high else y

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return y

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        sigma, nu = parameters
        return np.asarray(-(nu + 1) / 2 * np.log1p((y - eta) ** 2 / (nu * sigma**2)))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        sigma, nu = parameters
        return np.asarray(-np.log(sigma) - np.log(nu) / 2 - betaln(0.5, nu / 2))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        sigma, nu = parameters
        weight, peak = 1 / (1 + (y - eta) ** 2 / (nu * sigma**2)), (nu + 1) / (nu * sigma**2)
        # The true curvature is peak * weight * (2 weight - 1). This has its mean, and its shape.
        peak_of_cube = peak * (nu + 1) * (nu + 5) / ((nu + 2) * (nu + 4))
        return peak * weight * (y - eta), peak_of_cube * weight * weight * weight

    def cautious_derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        # An outlier's quadratic would peak so far beyond it that a flexible curve ran away.
        slope, curvature = self.derivatives(y, size, eta, *parameters)
        sigma, nu = parameters
        return slope, np.maximum(curvature, 0.4 * (nu + 1) / (nu * sigma**2 + (y - eta) ** 2))

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        sigma, nu = parameters
        return np.asarray(stdtr(nu, (y - eta) / sigma))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        sigma, nu = parameters
        return np.asarray(eta + sigma * rng.standard_t(nu, eta.shape))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        sigma, nu = parameters
        return pm.StudentT, {"nu": nu, "mu": eta, "sigma": sigma}
