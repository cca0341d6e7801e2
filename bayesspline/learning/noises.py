"""The shape of the noise's distribution, as a mixture of normals with different variances."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv, gammaincinv, softmax

from bayesspline.arrays import Floats
from bayesspline.curves import student


class NormalNoise:
    """Normal noise, and the base of other shapes. Variances are multiples of the filter's.

    Attributes
    ----------
    variance
        The square of the noise's scale.
    log_evidence
        What the shape adds to the log evidence that the filter gives.
    """

    variance, log_evidence = 1.0, 0.0

    def describe(self) -> list[str]:
        """What a summary says of the shape."""
        return []

    def mixture(self) -> tuple[Floats, Floats]:
        """The variances of the normals, and their shares."""
        return np.ones(1), np.ones(1)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Independent draws of the noise."""
        return rng.standard_normal(shape)

    def hidden(self, cases: int) -> Floats:
        """Each case's y, less the value that the filter has for it."""
        return np.zeros(cases)

    def weights(self, cases: int) -> Floats:
        """The weight that each case keeps."""
        return np.ones(cases)

    def log_density(self, error: Floats, noise: Floats, curve: Floats, dof: float) -> Floats:
        """The density of errors that add the curve's variance to the noise's, given sigma's dof."""
        terms = np.full(error.shape, -np.inf)
        for multiple, share in zip(*self.mixture(), strict=True):
            variance = curve + multiple * noise
            own = student.log_density(error**2 / variance, dof) - np.log(variance) / 2
            terms = np.logaddexp(terms, own + math.log(share))
        return terms


@dataclass(frozen=True, eq=False)
class StudentNoise(NormalNoise):
    """Student-t noise with `nu` degrees of freedom. The filter has pseudo-data in place of y."""

    nu: float
    case_weights: Floats
    shifts: Floats
    variance: float = 1.0
    log_evidence: float = 0.0

    def describe(self) -> list[str]:
        return [f"Student-t with {self.nu:.1f} degrees of freedom"]

    def mixture(self) -> tuple[Floats, Floats]:
        # The precision has a gamma distribution, which the trapezoid rule follows on the log scale.
        shape = self.nu / 2
        low = min(gammaincinv(shape, 1e-6) / shape, self.case_weights.min() / 1e3)
        high, step = gammainccinv(shape, 1e-6) / shape, min(0.8, 1 / math.sqrt(shape))
        log_precision = np.arange(math.log(high), math.log(low), -step)
        shares = softmax(shape * (log_precision - np.exp(log_precision)))
        return self.variance * np.exp(-log_precision), np.maximum(shares, 1e-300)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return math.sqrt(self.variance) * rng.standard_t(self.nu, shape)

    def hidden(self, cases: int) -> Floats:
        return self.shifts

    def weights(self, cases: int) -> Floats:
        return self.case_weights
