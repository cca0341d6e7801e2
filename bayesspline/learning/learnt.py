"""What is learnt: sets of hyperparameters, with the rows that they apply to."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayesspline.arrays import Floats
from bayesspline.data.observations import Observations
from bayesspline.learning.noises import NormalNoise
from bayesspline.learning.parts import Correlation, Level, NoiseWalk, Part
from bayesspline.learning.structure import Approximation
from bayesspline.solvers.varying.filtering import LANES
from bayesspline.solvers.varying.process import VaryingProcess
from bayesspline.solvers.varying.series import Series

# The more rows there are, the less the hyperparameters matter, and the fewer sets are needed.
_SETS_TIMES_ROWS, _FEWEST_SETS, _MOST_SETS = 2**16, 32, 1024
# Beyond so many distinct x, no row has much say in its own sd.
_MOST_REWEIGHTED = 20_000


@dataclass(frozen=True, eq=False)
class Learnt:
    """Equally likely sets of hyperparameters: the `Components` of the curve's posterior.

    Attributes
    ----------
    series
        The rows, as the likelihood has them.
    squares
        The penalised sum of squares of each set.
    log_total
        As `Smoothing.log_total`, by importance sampling.
    factors, reweighted
        Factors on the cases' weights, and the rows with those weights, which give the curve.
    inflation
        How much larger the squared residuals are against the sds that the other cases imply.
    """

    approximation: Approximation
    series: Series
    squares: Floats
    log_total: float
    factors: Floats | None = None
    reweighted: Series | None = None
    inflation: float = 1.0
    noise: NormalNoise = field(default_factory=NormalNoise)

    @classmethod
    def of(cls, approximation: Approximation, series: Series) -> Learnt:
        """Draw the sets, and weigh the evidence of some rows."""
        size = np.clip(_SETS_TIMES_ROWS // len(series.x) // LANES * LANES, _FEWEST_SETS, _MOST_SETS)
        size = max(size, 4 * approximation.draws_needed(series))
        normal, normals = approximation.normal, approximation.normals(int(size))
        log_posterior, squares = approximation.structure.log_posterior(series, normal.at(normals))
        log_weights = log_posterior - normal.log_density(normals)
        return cls(approximation, series, squares, float(logsumexp(log_weights) - np.log(size)))

    def refined(self) -> Learnt:
        """The same, with less Monte Carlo error if that is needed."""
        better = self.approximation.refined(self.series)
        return self if better is self.approximation else Learnt.of(better, self.series)

    def has(self, kind: type[Part]) -> bool:
        """Whether the model has a part."""
        return kind in self.approximation.structure.parts

    @cached_property
    def rho(self) -> Floats:
        return self.approximation.draws(Level, len(self.squares))[0].copy()

    @property
    def weights(self) -> Floats:
        return np.full(len(self.squares), 1 / len(self.squares))

    @property
    def noise_variance(self) -> tuple[Floats, float]:
        return self.inflation * self.squares / self.series.contrasts, self.series.contrasts

    @property
    def correlation(self) -> Floats:
        """The noise's correlation at the median gap."""
        if not self.has(Correlation):
            return np.zeros(len(self.squares))
        return Correlation.of(self.approximation.draws(Correlation, len(self.squares)))

    @cached_property
    def df(self) -> Floats:
        """The trace of each set's smoother."""
        return self.process.series.df(self.process.sets(self.rho))

    @property
    def process(self) -> VaryingProcess:
        """The curve's posterior for each set."""
        shapes = self.approximation.shapes(len(self.squares))
        return VaryingProcess(self.reweighted or self.series, shapes)

    def typical(self, series: Series) -> VaryingProcess:
        """The process, at rho = 0, whose one set is the mean of these, given some rows."""
        return VaryingProcess(series, self.process.sets(self.rho).average())

    def with_own_rows_left_out(self, data: Observations) -> Learnt:
        """Weight each case by the sd that the others imply, to first order.

        A large residual raises its own sd, and so loses weight. Under skewed noise that would pull
        the curve from the mean towards the mode.
        """
        series = self.series
        if not self.has(NoiseWalk) or self.has(Correlation) or len(series.x) > _MOST_REWEIGHTED:
            return self
        (knot, deviation, weights), typical = data.cases, self.typical(series)
        residual = deviation + (series.y - typical.fitted()[0])[knot]
        variance = self.noise_variance[0].mean() * typical.noise_sd(series.x)[knot, 0] ** 2
        squared = weights * residual**2 / variance
        at_nodes = self.process.shapes.log_sd.var(axis=1, keepdims=True)
        doubt = series.at(series.x, at_nodes)[knot, 0]
        # A large residual also narrows the posterior, which widens again as it is taken out.
        doubt /= np.maximum(1 - squared * doubt, 0.5)
        moves = np.clip(2 * doubt * (squared - 1), -1.0, 2.0)
        # Under symmetric noise the pulls cancel, and other weights would only add variance.
        skew = np.sum(np.sign(residual) * squared**1.5) ** 2 / (
            6 * len(squared) * squared.mean() ** 3
        )
        factors = np.exp(moves * skew / (skew + 4))
        reweighted = series.with_cases(knot, data.y[knot] + deviation, weights * factors)
        inflation = float(squared @ np.exp(moves) / squared.sum())
        return replace(self, factors=factors, reweighted=reweighted, inflation=inflation)
