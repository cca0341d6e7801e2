"""A model made of parts, and the posterior of its hyperparameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logsumexp

from bayesspline.arrays import Floats
from bayesspline.learning import variational
from bayesspline.learning.parts import Correlation, Level, NoiseWalk, Part, RoughnessWalk
from bayesspline.smoothing.lam import Smoothing
from bayesspline.smoothing.priors import DefaultPrior
from bayesspline.solvers.varying.filtering import LANES, NODES
from bayesspline.solvers.varying.process import VaryingProcess
from bayesspline.solvers.varying.series import Hyperparameters, Series

# The more rows there are, the less the hyperparameters matter, and the fewer sets are needed.
_SETS_TIMES_ROWS, _FEWEST_SETS, _MOST_SETS = 2**17, 128, 1024

type Kind = type[NoiseWalk | Correlation | RoughnessWalk]


class Structure:
    """Parts, whose values are stacked in one column for each set of hyperparameters."""

    def __init__(self, series: Series, parts: Sequence[Part]) -> None:
        self.series, self.parts = series, parts

    def split(self, values: Floats) -> Iterator[tuple[Part, Floats]]:
        """Each part with its own rows."""
        ends = np.cumsum([part.size for part in self.parts])
        return zip(self.parts, np.split(values, ends[:-1]), strict=True)

    def sets(self, values: Floats) -> Hyperparameters:
        """What the filter reads."""
        flat = np.zeros((NODES, values.shape[1]))
        sets = Hyperparameters(flat, flat, np.full(values.shape[1], np.inf))
        for part, own in self.split(values):
            sets = part.apply(own, sets)
        return sets

    def log_posterior(self, values: Floats) -> tuple[Floats, Floats]:
        """The log density, up to a constant, and the penalised sum of squares."""
        log_det, squares = self.series.evidence(self.sets(values))
        log_prior = sum(part.log_prior(own)[0] for part, own in self.split(values))
        return log_prior - (log_det + self.series.contrasts * np.log(squares)) / 2, squares

    def slopes(self, values: Floats) -> Floats:
        """The gradient of that log density."""
        deviance = self.series.deviance(self.sets(values))[1]
        return np.vstack(
            [p.log_prior(own)[1] - p.slopes(own, deviance) / 2 for p, own in self.split(values)]
        )

    def _adapt(self, normal: variational.Normal) -> None:
        for part, own in self.split(np.column_stack([normal.mean, normal.variance])):
            part.adapt(*own.T)

    def approximate(self) -> variational.Normal:
        """The normal approximation to the posterior, from the best of the parts' starts."""
        choices = product(*(part.starts.T for part in self.parts))
        starts = np.column_stack([np.concatenate(choice) for choice in choices])
        best = starts[:, np.argmax(self.log_posterior(starts)[0])]
        size = LANES * (1 + 3 * len(best) // LANES)
        return variational.approximate(self.slopes, self._adapt, best, size)


@dataclass(frozen=True)
class Learnt:
    """Equally likely sets of hyperparameters: the `Components` of the curve's posterior.

    Attributes
    ----------
    squares
        The penalised sum of squares of each.
    correlation
        The noise's correlation at the median gap, or None for independent noise.
    log_total
        As `Smoothing.log_total`, by importance sampling.
    """

    kinds: Sequence[Kind]
    process: VaryingProcess
    rho: Floats
    squares: Floats
    correlation: Floats | None
    log_total: float

    @property
    def weights(self) -> Floats:
        return np.full(len(self.rho), 1 / len(self.rho))

    @property
    def noise_variance(self) -> tuple[Floats, float]:
        dof = self.process.series.contrasts
        return self.squares / dof, dof


def learn(textbook: Smoothing, kinds: Sequence[Kind]) -> Learnt:
    """The posterior of the textbook model with some parts added."""
    data, solver = textbook.model.observations, textbook.model.solver
    knot, deviation, weights = data.cases
    series = Series.of(data.x, data.y, data.weights, solver.null_size)
    series = series.with_cases(knot, data.y[knot] + deviation, weights)
    prior = DefaultPrior(solver, data.count)
    level = Level(prior, float(textbook.rho @ textbook.weights), float(solver.span[1]))
    structure = Structure(series, [level, *(kind(series) for kind in kinds)])
    normal = structure.approximate()

    size = int(np.clip(_SETS_TIMES_ROWS // len(data.x) // LANES * LANES, _FEWEST_SETS, _MOST_SETS))
    normals = variational.balanced_normals(len(normal.mean), size)
    values = normal.at(normals)
    log_posterior, squares = structure.log_posterior(values)
    log_total = logsumexp(log_posterior - normal.log_density(normals), b=1 / size)
    own = {type(part): rows for part, rows in structure.split(values)}
    return Learnt(
        kinds,
        VaryingProcess(series, level.apply(-own[Level], structure.sets(values))),
        own[Level][0],
        squares,
        Correlation.of(own[Correlation]) if Correlation in own else None,
        float(log_total),
    )
