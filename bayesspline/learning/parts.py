"""The blocks of hyperparameters, with their priors. Values have a column for each set."""

import math
from abc import ABC, abstractmethod

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.smoothing.priors import DefaultPrior
from bayesspline.solvers.varying.filtering import NODES
from bayesspline.solvers.varying.series import Hyperparameters, Series

# Nearer 1, correlated noise cannot be told from the curve.
MOST_CORRELATION = 0.85
# The constant part of the diffusion lies this far below a flat walk, and joins it over this range.
_DEPTH, _SOFTNESS = 4.0, 2.5


class Part(ABC):
    """Some hyperparameters, on a scale on which their posterior is near normal."""

    size = 1

    @abstractmethod
    def apply(self, values: Floats, sets: Hyperparameters) -> Hyperparameters:
        """The sets, with this part's values put in."""

    @abstractmethod
    def slopes(self, values: Floats, slopes: Hyperparameters) -> Floats:
        """The slopes of a function in the values, from those in the sets."""

    @abstractmethod
    def log_prior(self, values: Floats) -> Floats:
        """The log prior density."""

    @abstractmethod
    def prior_slopes(self, values: Floats) -> Floats:
        """Its slopes."""

    @property
    def spreads(self) -> Floats:
        """The sds with which a search starts."""
        return np.full(self.size, 0.2)

    @property
    def starts(self) -> Floats:
        """Values from which a search may start."""
        return np.zeros((self.size, 1))

    @staticmethod
    def favour(series: Series) -> float:
        """The log odds by which x alone favours this part."""
        return 0.0

    def adapt(self, mean: Floats, variance: Floats) -> None:  # noqa: B027 (most priors are fixed)
        """Estimate what the prior leaves open, from the values' posterior moments."""


class Level(Part):
    """rho, the mean of log lam over the cases, with the textbook model's prior."""

    def __init__(self, prior: DefaultPrior, roughest: float, smoothest: float) -> None:
        self._prior, self._range = prior, (roughest, smoothest)

    def ladder(self, size: int) -> Floats:
        """Values from the textbook model's, which correlation makes rough, to a polynomial's."""
        return np.linspace(*self._range, size)

    @property
    def starts(self) -> Floats:
        return self.ladder(12)[None]

    def apply(self, values: Floats, sets: Hyperparameters) -> Hyperparameters:
        return sets._replace(log_diffusion=sets.log_diffusion - values)

    def slopes(self, values: Floats, slopes: Hyperparameters) -> Floats:
        return -slopes.log_diffusion.sum(axis=0, keepdims=True)

    def log_prior(self, values: Floats) -> Floats:
        return self._prior.log_density(values[0])

    def prior_slopes(self, values: Floats) -> Floats:
        return self._prior.slope(values)


class Correlation(Part):
    """The noise's correlation at the median gap, which is uniform up to its limit.

    It is held as log(-log(correlation / limit)).
    """

    def __init__(self, series: Series) -> None:
        self._gap = series.median_gap

    @staticmethod
    def of(values: Floats) -> Floats:
        """The correlations that some values stand for."""
        return np.asarray(MOST_CORRELATION * np.exp(-np.exp(values[0])))

    @property
    def starts(self) -> Floats:
        return np.array([[-2.0, -0.75, 0.0, 0.75, 3.0]])

    def apply(self, values: Floats, sets: Hyperparameters) -> Hyperparameters:
        log_correlation = math.log(MOST_CORRELATION) - np.exp(values[0])
        return sets._replace(decay=-log_correlation / self._gap)

    def slopes(self, values: Floats, slopes: Hyperparameters) -> Floats:
        return np.asarray(slopes.decay * np.exp(values) / self._gap)

    def log_prior(self, values: Floats) -> Floats:
        return np.asarray(values[0] - np.exp(values[0]))

    def prior_slopes(self, values: Floats) -> Floats:
        return 1 - np.exp(values)


def _cosines(count: int) -> Floats:
    return np.cos(np.outer(np.linspace(0, np.pi, NODES), np.arange(1, count + 1)))


class Walk(Part):
    """A random walk over the nodes, cut to its first cosines, which gives a field of logs.

    The field has a mean of 0 over the cases. The walk's sd is estimated by MacKay's (1992) update,
    with `guess` as one more observation, and is at `most` so large.
    """

    field: str
    terms: int
    guess: float
    most: float
    # The field levels off here, so that a run of equal y cannot take it to infinity.
    limit: float

    def __init__(self, series: Series) -> None:
        self._shares = series.counts / series.counts.sum()
        self._columns = self._functions(series)
        self.size, self._sd = self._columns.shape[1], self.guess

    def _centred(self, values: Floats) -> Floats:
        return np.asarray(values - self._shares @ values)

    def _functions(self, series: Series) -> Floats:
        count = np.clip(min(series.cases // 3, len(series.x) - 2), 1, self.terms)
        # Cosines are level at the ends, so a steady rise has a term of its own.
        line = np.linspace(-1, 1, NODES)
        return self._centred(np.column_stack([line, _cosines(count) / np.arange(1, count + 1)]))

    def _link(self, walk: Floats) -> tuple[Floats, Floats]:
        """The field that a walk gives, and its slope."""
        squashed = np.tanh(walk / self.limit)
        return self.limit * squashed, 1 - squashed**2

    def apply(self, values: Floats, sets: Hyperparameters) -> Hyperparameters:
        field = self._centred(self._link(self._columns @ values)[0])
        return sets._replace(**{self.field: getattr(sets, self.field) + field})

    def slopes(self, values: Floats, slopes: Hyperparameters) -> Floats:
        in_field = getattr(slopes, self.field)
        in_field = in_field - self._shares[:, None] * in_field.sum(axis=0)
        return np.asarray(self._columns.T @ (in_field * self._link(self._columns @ values)[1]))

    def log_prior(self, values: Floats) -> Floats:
        squares = ((values / self._sd) ** 2).sum(axis=0)
        constant = self.size * math.log(2 * math.pi * self._sd**2)
        return np.asarray(-(squares + constant) / 2)

    def prior_slopes(self, values: Floats) -> Floats:
        return -values / self._sd**2

    @property
    def spreads(self) -> Floats:
        return np.full(self.size, self.guess / 4)

    def support(self, mean: Floats, covariance: Floats) -> float:
        """The log Bayes factor against a flat walk, by the ratio of Savage and Dickey (1971)."""
        distance = mean @ np.linalg.solve(covariance, mean)
        return float(distance + np.linalg.slogdet(covariance / self._sd**2)[1]) / 2

    def adapt(self, mean: Floats, variance: Floats) -> None:
        determined = max(self.size - variance.sum() / self._sd**2, 0.0)
        estimate = math.sqrt((mean @ mean + self.guess**2) / (determined + 1))
        self._sd = min(estimate, self.most)


class NoiseWalk(Walk):
    """The log of the noise's sd."""

    field, terms, guess, most, limit = "log_sd", 8, 0.4, 5.0, 10.0

    def _functions(self, series: Series) -> Floats:
        # Across a gap in x the walk runs straight, since no row would hold a swing back.
        nodes, seen = np.arange(NODES), series.counts > 0
        columns = super()._functions(series)[seen].T
        return np.column_stack([np.interp(nodes, nodes[seen], column) for column in columns])


class RoughnessWalk(Walk):
    """Minus log lam. One more term lets the curve be smooth where x is sparse.

    The diffusion is a constant plus the walk's exponential. To make a sharp peak, a few cosines
    must swing far below their mean elsewhere, and the constant hides that.
    """

    field, terms, guess, most, limit = "log_diffusion", 14, 2.0, 15.0, 100.0

    @staticmethod
    def favour(series: Series) -> float:
        # Where x is very skewed, one lam makes the band balloon in gaps on which no row bears.
        mean_over_median = 1 / ((len(series.x) - 1) * series.median_gap)
        return float(np.clip(1.5 * math.log(mean_over_median / 3), 0.0, 5.0))

    def __init__(self, series: Series) -> None:
        slow = np.column_stack([np.ones(NODES), _cosines(6)])
        spacing = np.log(np.gradient(series.nodes) / series.reach)
        self._spacing = slow @ np.linalg.lstsq(slow, spacing)[0]
        # The prior's centre is halfway from one lam to a curve that is equally rough in every gap.
        self._centre = (series.penalty - 0.5) * (self._spacing.max() - self._spacing)[:, None]
        super().__init__(series)

    def _functions(self, series: Series) -> Floats:
        return np.column_stack(
            [super()._functions(series), self._centred(self._spacing), np.ones(NODES)]
        )

    def _link(self, walk: Floats) -> tuple[Floats, Floats]:
        above = (walk + self._centre + _DEPTH) / _SOFTNESS
        small = np.exp(-np.abs(above))
        field, slope = super()._link(_SOFTNESS * (np.maximum(above, 0) + np.log1p(small)))
        return field, slope * np.where(above > 0, 1.0, small) / (1 + small)


type Kind = type[NoiseWalk | Correlation | RoughnessWalk]
