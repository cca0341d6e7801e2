"""An additive model's terms, found by name and read as curves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesspline.additive.design import Source
from bayesspline.additive.learning import find
from bayesspline.additive.sampled import SampledModel, SampledPredictor
from bayesspline.arrays import Floats
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.sampled import SampledDistribution, SampledSpline
from bayesspline.curves.surface import SampledSurface
from bayesspline.data.columns import read_column
from bayesspline.data.groups import read_labels
from bayesspline.data.query import Query
from bayesspline.terms.base import Term, Values
from bayesspline.terms.smooth import Smooth
from bayesspline.terms.surface import Surface
from bayesspline.terms.wrappers import ByLevel, Wrapper

_GRID = 100


@dataclass(frozen=True)
class SampledTerm:
    """Term k of predictor `number`, with its draws."""

    model: SampledModel
    number: int
    k: int

    @property
    def predictor(self) -> SampledPredictor:
        """The predictor that it is part of."""
        return self.model.predictors[self.number]

    @property
    def term(self) -> Term:
        """The term itself."""
        return self.predictor.design.terms[self.k]

    @property
    def source(self) -> Source:
        """Its part of the formula."""
        return self.predictor.design.sources[self.k]

    @property
    def name(self) -> str:
        """Its name in the summary."""
        return self.predictor.design.prefix + self.term.label

    @property
    def smooth(self) -> Smooth:
        """The curve that it describes."""
        assert self.term.smooth is not None
        return self.term.smooth

    @property
    def by_level(self) -> ByLevel | None:
        """The part of it that picks a level of a factor, if it has one."""
        term = self.term
        while isinstance(term, Wrapper) and not isinstance(term, ByLevel):
            term = term.inner
        return term if isinstance(term, ByLevel) else None

    @property
    def values(self) -> Values:
        """What it has read from the cases."""
        values: Values = self.model.covariates[self.number][self.k]
        return values

    @property
    def x(self) -> Floats:
        """A smooth's numbers at the rows, or a grid if the model came without its rows."""
        if self.model.has_rows:
            return self.values.x
        surface = self.term.flexible
        return surface.grid(15)[1] if isinstance(surface, Surface) else self.grid

    @property
    def grid(self) -> Floats:
        """Even points that span a smooth's knots."""
        breaks = self.smooth.basis.breaks
        return np.linspace(breaks[0], breaks[-1], _GRID)

    def effects(self) -> dict[str, Floats]:
        """Draws of the groups' intercepts, and of any slopes, with a row for each group."""
        return self.term.effects(self.predictor.coef[self.predictor.design.places[self.k]])

    def curve(self, group: Any = None) -> SampledCurve:
        """A smooth, or one group's."""
        spline = self.predictor.spline(self.k, group)
        scalars = {} if self.term.levels else {"df": self.predictor.df[self.k]}
        amplitude = self.predictor.scalars().get(f"{self.name} amplitude")
        scalars |= {} if amplitude is None else {"amplitude": amplitude}
        return self._as_curve((spline,), self.name, scalars, self._partial_residuals(spline))

    def surface(self, group: Any = None) -> SampledSurface:
        """A smooth of several columns, or one group's."""
        surface, predictor = self.term.flexible, self.predictor
        assert isinstance(surface, Surface)
        coef = predictor.term_coef(self.k, group) / self.term.multiplier_unit
        own = (predictor.design.prefix + scale.name for scale in self.term.prior.scales)
        scalars = {name.removeprefix(f"{self.name} "): predictor.scalars()[name] for name in own}
        scalars |= {} if self.term.levels else {"df": predictor.df[self.k]}
        margins = surface.x_labels, surface.axes, self.x
        return SampledSurface(self.name, *margins, surface.at, coef, scalars, self.model.identity)

    def _partial_residuals(self, spline: SampledSpline) -> tuple[Floats, Floats] | None:
        if not self.model.has_rows:
            return None
        values = self.values
        # Other families' working residuals are so large that they would flatten the curve.
        plain = self.model.specification.family.conjugate and not (self.number or self.term.levels)
        if not (plain and (values.multiplier is None or self.by_level)):
            return None
        rows = slice(None) if values.multiplier is None else values.multiplier > 0
        mean = SampledDistribution((spline,)).mean(values.x[rows], 0)
        return values.x[rows], self.model.residuals[rows] + mean

    def _as_curve(
        self,
        splines: tuple[SampledSpline, ...],
        label: str,
        scalars: dict[str, Floats],
        points: tuple[Floats, Floats] | None = None,
    ) -> SampledCurve:
        x, basis = self.x, self.smooth.basis
        rows = Query.of(read_column(basis.axis.restore(x), "x"), x)
        draws = self.model.identity, self.smooth.x_label
        domain = Domain(rows, basis.axis, (self.smooth.x_label, label), basis, draws)
        return SampledCurve(SampledDistribution(splines), domain, scalars, points=points)

    def _level_effect(self, level: Any) -> Floats:
        """Draws of a level's main effects and random intercepts."""
        design, inputs = self.predictor.design, self.source.inputs
        columns = set(inputs["groups" if self.term.levels else "by"].columns)
        if self.term.levels is None:
            rows = np.flatnonzero(self.values.multiplier)  # type: ignore[arg-type]
        else:
            code = self.term.levels.codes(read_labels([level], "level"))
            rows = np.flatnonzero(self.values.codes == code)
        total, ordinary = np.zeros(self.model.size), design.sources[0].inputs
        owners = design.ordinary.products
        main = [
            bool(own) and all(set(ordinary[f].columns) <= columns for f in own) for own in owners
        ]
        if any(main):
            if not len(rows):
                raise _no_new_level(design.ordinary.owners[main.index(True)])
            x = self.model.covariates[self.number][0].x[rows]
            total += (x[0] * main * (np.ptp(x, axis=0) == 0)) @ self.predictor.term_coef(0)
        for k, source in enumerate(design.sources):
            if (
                k
                and source.inputs.keys() == {"groups"}
                and set(source.inputs["groups"].columns) <= columns
            ):
                own = self.model.covariates[self.number][k]
                if len(rows):
                    coef = self.predictor.coef[design.places[k][own.codes[rows[0]]]]
                    total += design.terms[k].columns(own[rows[:1]])[0] @ coef
                elif not design.terms[k].is_random:
                    raise _no_new_level(source.label)
                elif set(source.inputs["groups"].columns) == columns:
                    total += self.predictor.term_coef(k, level)[0]
        return total

    def difference(self, a: Any, other: SampledTerm, b: Any) -> SampledCurve:
        """Level b of `other` less level a of this, with their main effects or random intercepts."""
        first, second = (
            one.predictor.spline(one.k, level if one.term.levels else None)
            for one, level in ((self, a), (other, b))
        )
        space = self.smooth.basis.space
        shift = other._level_effect(b) - self._level_effect(a)
        first = replace(first, coef=first.coef - np.outer(space.expand(space.constant), shift))
        return self._as_curve((second, -first), f"{b} - {a}", {})


def _no_new_level(name: str) -> ValueError:
    return ValueError(f"{name} is an ordinary term too, so it has no value for a new level.")


def sampled_terms(model: SampledModel) -> Iterator[SampledTerm]:
    """The terms of all the predictors."""
    for number, predictor in enumerate(model.predictors):
        yield from (SampledTerm(model, number, k) for k in range(len(predictor.design.terms)))


def smooths(model: SampledModel) -> list[SampledTerm]:
    """The terms that are curves."""
    return [one for one in sampled_terms(model) if one.term.smooth]


def random_effects(model: SampledModel) -> list[SampledTerm]:
    """The terms that have a number or two for each group."""
    terms = (one for one in sampled_terms(model) if not one.term.flexible)
    return [one for one in terms if one.term.is_random and one.effects()]


def named(terms: list[SampledTerm], name: Any, level: Any = None) -> SampledTerm:
    """A term by its name in the summary, or by its call, as typed, and any level of its by=."""
    calls: dict[str, list[SampledTerm]] = {one.name: [one] for one in terms if one.by_level}
    spellings: dict[str, list[str]] = {name: [] for name in calls}
    for one in terms:
        prefix = one.predictor.design.prefix
        calls.setdefault(prefix + one.source.label, []).append(one)
        spellings[prefix + one.source.label] = [prefix + one.source.typed]
    key = find(name, spellings, "The term")
    first = calls[key][0]
    by_level = None if key == first.name else first.by_level
    if by_level is None:
        return first
    if level is None:
        raise ValueError(f"{key} has a term for each level, so give one of them too.")
    return calls[key][by_level.factor.known_codes(read_labels([level], "level"), key)[0]]


def named_smooth(model: SampledModel, name: Any, level: Any) -> SampledTerm:
    """`named` for a curve or a surface, whose `level` is that of its by= or its group."""
    one = named([one for one in sampled_terms(model) if one.term.flexible], name, level)
    if (level is not None) != bool(one.term.levels or (one.by_level and name != one.name)):
        raise ValueError(f"{name} takes a level if, and only if, it has a factor by= or groups=.")
    return one
