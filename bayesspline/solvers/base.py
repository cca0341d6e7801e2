"""What the posterior needs from a solver.

A solver sees sorted distinct x in the user's units, y of order one and weights of mean one. It
takes sigma = 1, so its variances are in units of sigma^2. Its ``rho`` is log lam on a scale of its
own, free of units: the user's lam is exp(rho + log_unit) for those weights. Every method takes
a vector of rho, and puts that axis last.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bayesspline.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# The number of values in a block that is streamed: small enough to stay in cache.
BLOCK = 2**16
# lam is held above exp(-276) = 1e-120, where the fit is that of lam = 0 to rounding.
LOWEST_RHO = -276.0


class Moments(NamedTuple):
    """The posterior mean and variance at a block of points."""

    where: slice
    mean: Floats
    variance: Floats


class Residuals(NamedTuple):
    """The fit at a block of the data. `slack` is 1 - leverage, accurate even when tiny."""

    where: slice
    residual: Floats
    variance: Floats
    slack: Floats


class Degrees(NamedTuple):
    """trace(S), `max_df` less that trace, and the residual sum of squares."""

    df: Floats
    spare: Floats
    rss: Floats


class Pointwise(Protocol):
    """A family of Gaussian curves, one for each value of rho, as far as bands need it."""

    @property
    def smoothness(self) -> float:
        """The highest derivative that has a finite variance."""

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        """Stream the mean and variance of a derivative at sorted distinct points."""

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Stream counts[k] joint draws at rho[k].

        Each batch has the k of each draw, then its mean and its deviation from that mean, both
        of shape (points, draws).
        """


class Process(Pointwise, Protocol):
    """Such a family, with its linear functionals."""

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        """The weighted average of the means, for a derivative of any order."""

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the integral of f from a to b > a."""

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of f(b) - f(a), for b > a."""

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        """The weighted average of the means, as a piecewise polynomial."""


class Solver(Process, Protocol):
    """The posterior of a curve, given data, for any lam."""

    weights: Floats
    log_unit: float
    null_size: int

    @property
    def max_df(self) -> int:
        """trace(S) as lam tends to zero."""

    @property
    def wiggle(self) -> float:
        """The weighted sum over the data of the prior variance of the penalised part at rho = 0."""

    @property
    def span(self) -> tuple[float, float]:
        """The range of rho outside which the fit barely changes."""

    @property
    def null_squares(self) -> float:
        """The residual sum of squares at lam = inf."""

    def null_log_det(self, weights: Floats) -> float:
        """log |X'WX| for the unpenalised columns X and other weights."""

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        """log(|V| |X' V^-1 X| |W|), with V = Cov(y), and the penalised sum of squares."""

    def residuals(self, rho: Floats) -> Iterator[Residuals]:
        """Stream the fit at the data."""

    def degrees(self, rho: Floats) -> Degrees:
        """The degrees of freedom and the residual sum of squares."""

    def covariance(self, points: Floats, rho: float, deriv: int) -> Floats:
        """The posterior covariance of a derivative at sorted distinct points with f at the data."""

    def estimator(self) -> Pointwise:
        """The posterior mean at one rho, with the covariance it has over repeated samples."""
