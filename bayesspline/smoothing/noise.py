"""What is assumed of sigma, and the likelihood of lam that follows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, PerCurve
from bayesspline.data.arguments import is_number


def check_scale(name: str, values: Any, power: int = 2) -> None:
    """Refuse a scale whose power, or the inverse of that, would overflow. Zero passes."""
    sizes, most = np.abs(np.asarray(values, dtype=float)).ravel(), 10.0 ** (308 // power)
    extreme = sizes[(sizes > most) | ((sizes > 0) & (sizes < 1 / most))]
    if len(extreme):
        raise ValueError(
            f"{name} reaches {extreme[0]:g}, but must lie between {1 / most:g} and {most:g} in "
            "size. Change the units of the data."
        )


@dataclass(frozen=True)
class InverseGammaVariance:
    """The conjugate prior for the noise: sigma^2 has density proportional to s^(-a-1) exp(-b / s).

    Parameters
    ----------
    a
        The shape, zero or more.
    b
        The scale, zero or more, in squared units of y. (0, 0) is the prior 1 / sigma^2.

    Examples
    --------
    >>> prior = InverseGammaVariance(3, 0.5)  # E[sigma^2] = 0.25
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        for name, value in ("a", self.a), ("b", self.b):
            if not (is_number(value) and 0 <= value < math.inf):
                raise ValueError(
                    f"InverseGammaVariance's {name} must be a finite number, 0 or more, not "
                    f"{value!r}."
                )


@dataclass(frozen=True)
class Noise:
    """The prior on sigma, in standardised units.

    `contrasts` is the number of cases less the dimension of the unpenalised part. `stated` is
    whether the user chose the prior.
    """

    contrasts: PerCurve
    known: PerCurve | None = None
    shape: float = 0.0
    rate: PerCurve = 0.0
    stated: bool = False

    @classmethod
    def read(cls, sigma: Any, contrasts: PerCurve, unit: PerCurve) -> Noise:
        """Interpret the argument `sigma`, whose units are `unit` standardised ones."""
        if sigma is None:
            return cls(contrasts)
        if isinstance(sigma, InverseGammaVariance):
            return cls(contrasts, None, sigma.a, sigma.b / unit**2, True)
        if is_number(sigma) and 0 < sigma < math.inf:
            if np.abs(np.log10(sigma) - np.log10(unit)).max() >= 50:
                raise ValueError(
                    f"sigma={sigma:g} is out of all proportion to y, which varies by about "
                    f"{np.max(unit):g}."
                )
            return cls(contrasts, float(sigma) / unit, stated=True)
        raise ValueError(
            f"sigma must be None, a positive number or an InverseGammaVariance, not {sigma!r}. "
            "For a known sd that varies by row, pass sigma=1 and weights=1 / sd**2."
        )

    @property
    def dof(self) -> PerCurve:
        """The degrees of freedom of the Student-t that the curve has, given lam."""
        return self.contrasts + 2 * self.shape if self.known is None else math.inf

    def variance(self, squares: Floats) -> Floats:
        """That Student-t's estimate of sigma^2, from the penalised sum of squares."""
        if self.known is not None:
            return np.full_like(squares, self.known**2)
        return (squares + 2 * self.rate) / self.dof

    def log_likelihood(self, log_det: Floats, squares: Floats) -> Floats:
        """The part of the log marginal likelihood that depends on lam."""
        if self.known is not None:
            return -0.5 * (log_det + squares / self.known**2)
        return -0.5 * (log_det + self.dof * np.log(squares + (2 * self.rate + 1e-300)))

    @property
    def log_constant(self) -> float:
        """The rest of the log marginal likelihood. An improper prior is left unnormalised."""
        total = -0.5 * self.contrasts * math.log(2 * math.pi)
        if self.known is not None:
            return total - self.contrasts * math.log(self.known)
        if self.dof == 0:
            return math.inf
        if self.shape and self.rate:
            total += self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return total + math.lgamma(self.dof / 2) + self.dof / 2 * math.log(2)
