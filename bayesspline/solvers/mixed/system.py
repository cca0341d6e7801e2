"""The posterior of a linear mixed model's coefficients, for many priors at once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats


class Solved(NamedTuple):
    """The posterior for each prior, along the last axis.

    Attributes
    ----------
    log_det
        log |posterior precision| - log |prior precision|, leaving flat priors out.
    squares
        The penalised sum of squares.
    draws
        The mean and one deviation from it, as (2, P + G K, priors). Empty unless asked for.
    """

    log_det: Floats
    squares: Floats
    draws: Floats


@dataclass(frozen=True)
class GaussianSystem(ABC):
    """Weighted sums of products of P shared columns, y, and K columns for each of G groups.

    A prior is a column of P + K precisions, the last K of which hold for every group.

    Attributes
    ----------
    shared
        (P + 1, P + 1), with y last. Only the lower triangle is read. A third axis gives each prior
        its own.
    groups
        (G, K + P + 1, K): each group's own columns against themselves, the shared ones and y.
    """

    shared: Floats
    groups: Floats

    @abstractmethod
    def _solve(self, prior: Floats, rng: np.random.Generator | None) -> Solved:
        """`solve`, with the log determinant of the posterior precision alone."""

    @abstractmethod
    def variances(self, prior: Floats) -> Floats:
        """Each coefficient's posterior variance, in the shape of `prior`: summed over groups."""

    def solve(self, prior: Floats, rng: np.random.Generator | None = None) -> Solved:
        """Factor the posterior for each prior, and given `rng` draw from it."""
        log_det, squares, draws = self._solve(prior, rng)
        logs = np.log(np.where(prior > 0, prior, 1.0))
        return Solved(log_det - self._copies @ logs, squares, draws)

    def degrees(self, prior: Floats) -> Floats:
        """Each coefficient's degrees of freedom, in the shape of `prior`: summed over groups."""
        return np.asarray(self._copies[:, None] - prior * self.variances(prior))

    @property
    def _copies(self) -> Floats:
        count, _, own = self.groups.shape
        return np.repeat([1.0, count], [len(self.shared) - 1, own])
