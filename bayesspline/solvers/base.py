"""What the posterior needs from a solver.

A solver sees sorted distinct x in the user's units, y of order one and weights of mean one. It
takes sigma = 1, so its variances are in units of sigma^2. Its ``rho`` is log lam on a scale of its
own, free of units: the user's lam is exp(rho + log_unit) for those weights. Every method takes
a vector of rho, and puts that axis last.

A `BatchSolver` is the solver of many curves. It adds one more axis, the curve, after all the
others: to rho, to its attributes and to its results. It ignores NaN at the end of a curve's rho.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from bayesspline.arrays import Floats, Ints, PerCurve

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

# The number of values in a chunk that is streamed: few enough to stay in cache.
CHUNK = 2**16
# lam is held above exp(-276) = 1e-120, where the fit is that of lam = 0 to rounding.
LOWEST_RHO = -276.0


class Moments(NamedTuple):
    """The posterior mean and variance at a chunk of points."""

    where: slice
    mean: Floats
    variance: Floats


class Residuals(NamedTuple):
    """The fit at a chunk of the data. `residual_share` is 1 - leverage, accurate even when tiny."""

    where: slice
    residual: Floats
    variance: Floats
    residual_share: Floats


class Degrees(NamedTuple):
    """df = trace(S), `unused_df` = `max_df` - df, and the residual sum of squares."""

    df: Floats
    unused_df: Floats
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
    """Such a family, with its mean, integrals and differences."""

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        """The weighted average of the means, for a derivative of any order."""

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the integral of f from a to b > a."""

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of f(b) - f(a), for b > a."""

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        """The weighted average of the means, as a piecewise polynomial."""


class Profile(Protocol):
    """How a fit depends on lam: all that is needed to choose lam, or to integrate over it."""

    null_size: int

    @property
    def log_unit(self) -> PerCurve:
        """The log of lam at rho = 0."""

    @property
    def max_df(self) -> PerCurve:
        """trace(S) as lam tends to zero."""

    @property
    def prior_trace(self) -> PerCurve:
        """The weighted sum over the data of the prior variance of the penalised part at rho = 0."""

    @property
    def span(self) -> tuple[PerCurve, PerCurve]:
        """The range of rho outside which the fit barely changes."""

    @property
    def null_squares(self) -> PerCurve:
        """The residual sum of squares at lam = inf."""

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        """log(|V| |X' V^-1 X| |W|), with V = Cov(y), and the penalised sum of squares."""

    def degrees(self, rho: Floats) -> Degrees:
        """The degrees of freedom and the residual sum of squares."""


class BatchSolver(Profile, Protocol):
    """The posteriors of many curves.

    Points are sorted, but may be tied and end in NaN. They are shared, or have a column per curve.
    """

    def take(self, curves: slice) -> BatchSolver:
        """The solver of some of the curves."""

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        """As `Process.mean`, for derivatives that have a variance."""

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        """As `Pointwise.moments`."""


class Solver(Process, Profile, Protocol):
    """The posterior of a curve, given data, for any lam."""

    weights: Floats

    def null_log_det(self, weights: Floats) -> float:
        """log |X'WX| for the unpenalised columns X and any weights W."""

    def residuals(self, rho: Floats) -> Iterator[Residuals]:
        """Stream the fit at the data."""

    def covariance(self, points: Floats, rho: float, deriv: int) -> Floats:
        """The posterior covariance of a derivative at sorted distinct points with f at the data."""

    def estimator(self) -> Pointwise:
        """The posterior mean at one rho, with the covariance it has over repeated samples."""
