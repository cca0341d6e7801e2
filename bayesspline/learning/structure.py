"""A model made of parts, and the posterior of its hyperparameters."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise, product

import numpy as np
from scipy.linalg import block_diag

from bayesspline.arrays import Floats
from bayesspline.learning import variational
from bayesspline.learning.parts import Level, Part, Walk
from bayesspline.learning.variational import Normal
from bayesspline.solvers.varying.filtering import LANES, NODES
from bayesspline.solvers.varying.series import Hyperparameters, Series

# The Monte Carlo error that is aimed at, in sds, and limits on the draws and on draws times rows.
_ERROR, _MOST_DRAWS, _MOST_WORK = 0.04, 1024, 2**17


def _first_size(normal: Normal) -> int:
    return LANES * (1 + 5 * len(normal.mean) // (2 * LANES))


class Structure:
    """Parts, of which the first is the `Level`. Their values are stacked in a column per set."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = {type(part): copy(part) for part in parts}
        ends = accumulate((part.size for part in parts), initial=0)
        self.rows = {
            kind: slice(*own) for kind, own in zip(self.parts, pairwise(ends), strict=True)
        }

    def sets(self, values: Floats) -> Hyperparameters:
        """What the filter reads."""
        flat = np.zeros((NODES, values.shape[1]))
        sets = Hyperparameters(flat, flat, np.full(values.shape[1], np.inf))
        for kind, part in self.parts.items():
            sets = part.apply(values[self.rows[kind]], sets)
        return sets

    def log_posterior(self, series: Series, values: Floats) -> tuple[Floats, Floats]:
        """The log density, up to a constant, and the penalised sum of squares."""
        log_det, squares = series.evidence(self.sets(values))
        log_prior = sum(part.log_prior(values[self.rows[k]]) for k, part in self.parts.items())
        return log_prior - (log_det + series.contrasts * np.log(squares)) / 2, squares

    def slopes(self, series: Series, values: Floats) -> Floats:
        """The gradient of that log density."""
        deviance, out = series.deviance_slopes(self.sets(values)), np.empty_like(values)
        for kind, part in self.parts.items():
            own = values[self.rows[kind]]
            out[self.rows[kind]] = part.prior_slopes(own) - part.slopes(own, deviance) / 2
        return out

    def _adapt(self, normal: Normal) -> None:
        variance = normal.variance
        for kind, part in self.parts.items():
            part.adapt(normal.mean[self.rows[kind]], variance[self.rows[kind]])

    def _best_start(self, series: Series) -> Normal:
        choices = product(*(part.starts.T for part in self.parts.values()))
        starts = np.column_stack([np.concatenate(choice) for choice in choices])
        best = starts[:, np.argmax(self.log_posterior(series, starts)[0])]
        return Normal(best, np.diag(np.concatenate([part.spreads for part in self.parts.values()])))

    def approximate(
        self, series: Series, start: Normal | None = None, size: int = 0
    ) -> Approximation:
        """The normal approximation to the posterior given some rows, from `size` draws or a few."""
        start = start or self._best_start(series)
        size = size or _first_size(start)
        settled = variational.approximate(partial(self.slopes, series), self._adapt, start, size)
        return Approximation(self, *settled)


@dataclass(frozen=True, eq=False)
class Approximation:
    """A structure, with a normal distribution of its values, and `Settled.error`."""

    structure: Structure
    normal: Normal
    error: float

    def draws_needed(self, series: Series) -> int:
        """The number that makes the Monte Carlo error small, as far as the rows allow."""
        size = min((self.error / _ERROR) ** 2, _MOST_DRAWS, _MOST_WORK / len(series.x))
        return LANES * int(size / LANES)

    def refined(self, series: Series) -> Approximation:
        """The same from more draws, if the posterior is far enough from normal to need them."""
        size = self.draws_needed(series)
        if size < 2 * _first_size(self.normal):
            return self
        try:
            return self.structure.approximate(series, self.normal, size)
        except variational.UnsettledError:
            return self

    def normals(self, size: int) -> Floats:
        """The standard normals behind so many draws."""
        return variational.balanced_normals(len(self.normal.mean), size)

    def draws(self, kind: type[Part], size: int) -> Floats:
        """Draws of one part's values."""
        return self.normal.at(self.normals(size))[self.structure.rows[kind]]

    # The latest few are kept here and not in each fit, as many curves' fits could hold gigabytes.
    @lru_cache(maxsize=4)  # noqa: B019
    def shapes(self, size: int) -> Hyperparameters:
        """The same draws as sets, with rho at 0."""
        values = self.normal.at(self.normals(size))
        values[self.structure.rows[Level]] = 0.0
        return self.structure.sets(values)

    def support(self, kind: type[Walk]) -> float:
        """About how much log evidence a walk adds."""
        walk, rows = self.structure.parts[kind], self.structure.rows[kind]
        assert isinstance(walk, Walk)
        return walk.support(
            self.normal.mean[rows], self.normal.root[rows] @ self.normal.root[rows].T
        )

    def beside(self, part: Part, normal: Normal) -> Approximation:
        """This with one more part, whose values are independent of the rest."""
        both = Normal(
            np.append(self.normal.mean, normal.mean), block_diag(self.normal.root, normal.root)
        )
        return Approximation(Structure([*self.structure.parts.values(), part]), both, self.error)

    def without(self, kind: type[Walk], series: Series) -> Approximation:
        """The approximation for the model that lacks a walk."""
        known = np.zeros(len(self.normal.mean), dtype=bool)
        known[self.structure.rows[kind]] = True
        rest = [part for other, part in self.structure.parts.items() if other is not kind]
        return Structure(rest).approximate(series, self.normal.given_zero(known))
