"""Fitting the models that add some walks to the textbook one, with or without correlation."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesspline.learning import sketch
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.parts import Correlation, Kind, Level, NoiseWalk, RoughnessWalk, Walk
from bayesspline.learning.stalls import hidden_variances
from bayesspline.learning.structure import Approximation, Structure
from bayesspline.learning.variational import Normal, UnsettledError
from bayesspline.smoothing.lam import Smoothing
from bayesspline.smoothing.priors import DefaultPrior
from bayesspline.solvers.varying.filtering import LANES
from bayesspline.solvers.varying.series import Series

# A walk whose estimated support exceeds its cost by this much is not put to the exact test.
_SURE = 4.0


class Search:
    """The models of one set of rows.

    A sharp feature can also be explained by a burst of noise, and a search that finds that
    explanation stays there. Where `sharp` says that there may be one, a second search frees lam
    before the noise's sd.
    """

    def __init__(self, textbook: Smoothing, sharp: bool = False) -> None:
        self._sharp = sharp
        data, solver = textbook.model.observations, textbook.model.solver
        self.series = Series.of(data.x, data.y, data.weights, solver.null_size)
        if data.replicated:
            knot, deviation, weights = data.cases
            self.series = self.series.with_cases(knot, data.y[knot] + deviation, weights)
        self._textbook, self._hidden = textbook, hidden_variances(data)
        if self._hidden is not None:
            self.series = self.series.with_more_scatter(self._hidden * data.weights)
        self._rho = float(textbook.mean_rho)
        self._level = Level(DefaultPrior(solver, data.count), self._rho, float(solver.span[1]))

    def textbook_evidence(self) -> float:
        """The `log_total` that the other models must beat."""
        return self._textbook.log_total() if self._hidden is None else self.best([], {}).log_total

    def structure(self, kinds: Sequence[Kind]) -> Structure:
        """The textbook model with some parts added."""
        return Structure([self._level, *(kind(self.series) for kind in kinds)])

    def best(self, kinds: Sequence[Kind], costs: Mapping[Kind, float]) -> Learnt:
        """The model with these parts, less each walk in `costs` that does not pay its own."""
        short, whitened = self._sketch(Correlation in kinds)
        kinds = [kind for kind in kinds if not (whitened and kind is Correlation)]
        learnt = self._fit(kinds, short)
        doubtful = {kind: cost for kind, cost in costs.items() if issubclass(kind, Walk)}
        while doubtful:
            surplus = {
                kind: learnt.approximation.support(kind) - doubtful[kind] for kind in doubtful
            }
            weakest = min(surplus, key=surplus.__getitem__)
            if surplus[weakest] > _SURE:
                break
            cost = doubtful.pop(weakest)
            with suppress(UnsettledError):
                smaller = Learnt.of(learnt.approximation.without(weakest, short), short)
                learnt = smaller if learnt.log_total - smaller.log_total < cost else learnt
        if short is self.series:
            return learnt
        found = learnt.approximation
        return Learnt.of(self._with_correlation(found) if whitened else found, self.series)

    def _curve_first(self, kinds: Sequence[Kind], series: Series) -> Approximation:
        first = self.structure([kind for kind in kinds if kind is not NoiseWalk]).approximate(
            series
        )
        walk = NoiseWalk(self.series)
        start = first.beside(walk, Normal(walk.starts[:, 0], np.diag(walk.spreads)))
        return start.structure.approximate(series, start.normal)

    def _fit(self, kinds: Sequence[Kind], series: Series) -> Learnt:
        """The model with all these parts, from the start that leads to the most evidence."""
        starts = [lambda: self.structure(kinds).approximate(series)]
        if self._sharp and NoiseWalk in kinds and RoughnessWalk in kinds:
            starts.append(lambda: self._curve_first(kinds, series))
        found = []
        for start in starts:
            with suppress(UnsettledError):
                found.append(Learnt.of(start(), series))
        if not found:
            raise UnsettledError
        return max(found, key=lambda learnt: learnt.log_total)

    @cached_property
    def _pilot(self) -> Approximation:
        """One lam and the correlation, from blocks of rows."""
        return self.structure([Correlation]).approximate(sketch.blocks(self.series))

    def _pilot_curve(self) -> tuple[float, float]:
        """The pilot's decay, and the rho at which a fit with independent noise finds its curve."""
        structure, (_, value) = self._pilot.structure, self._pilot.normal.mean
        # Blocks can miss a curve that swings between them, so all the rows choose rho.
        values = np.vstack([self._level.ladder(LANES), np.full(LANES, value)])
        best = values[:, [structure.log_posterior(self.series, values)[0].argmax()]]
        (correlation,) = Correlation.of(best[1:])
        # To a smooth curve, correlated noise is independent noise with this much more variance.
        factor = (1 + correlation) / (1 - correlation)
        return best[0, 0] + math.log(factor), structure.sets(best).decay[0]

    def _sketch(self, correlated: bool) -> tuple[Series, bool]:
        """The rows to learn from, and whether their noise's correlation has been taken out."""
        if len(self.series.x) <= sketch.SHORT:
            return self.series, False
        rho, decay = self._pilot_curve() if correlated else (self._rho, math.inf)
        pools = sketch.pooled(self.series, rho, decay)
        return (sketch.blocks(self.series), False) if pools is None else (pools, correlated)

    def _with_correlation(self, found: Approximation) -> Approximation:
        """Add the correlation, with the posterior that all the rows give it at the rest's mean."""
        from scipy.interpolate import CubicSpline

        part, (mean, _) = self._pilot.structure.parts[Correlation], found.normal
        guess, doubt = self._pilot.normal.mean[1], math.sqrt(self._pilot.normal.variance[1])
        grid = guess + doubt * np.linspace(-6, 6, LANES)
        values = np.vstack([np.repeat(mean[:, None], LANES, axis=1), grid])
        structure = Structure([*found.structure.parts.values(), part])
        fine = np.linspace(grid[0], grid[-1], 8192)
        weights = softmax(CubicSpline(grid, structure.log_posterior(self.series, values)[0])(fine))
        centre = weights @ fine
        sd = max(math.sqrt(weights @ (fine - centre) ** 2), fine[1] - fine[0])
        return found.beside(part, Normal(np.array([centre]), np.array([[sd]])))
