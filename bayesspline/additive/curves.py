"""An additive model's terms, found by name and read as curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.additive.drawn import Drawn
from bayesspline.additive.predictor import Predictor
from bayesspline.additive.terms import Smooth, Values
from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.curves.component import SampledCurve, Setting
from bayesspline.curves.sampled import SampledDistribution
from bayesspline.data import arguments
from bayesspline.data.columns import read_column
from bayesspline.data.query import Query

_GRID = 100


@dataclass(frozen=True)
class DrawnTerm:
    """A term of predictor `number`, with its draws."""

    drawn: Drawn
    number: int
    term: Smooth

    @property
    def _predictor(self) -> Predictor:
        return self.drawn.model.predictors[self.number]

    @property
    def _values(self) -> Values:
        return self._predictor.rows.values[self.term]

    @property
    def _basis(self) -> Basis:
        assert self.term.basis is not None
        return self.term.basis

    @property
    def name(self) -> str:
        """Its name in the summary."""
        return self._predictor.prefix + self.term.label

    @property
    def grid(self) -> Floats:
        """Even points that span a smooth's knots."""
        return np.linspace(self._basis.breaks[0], self._basis.breaks[-1], _GRID)

    def at(self, points: Floats, coef: Floats) -> Floats:
        """A smooth's values, for columns of `coef`."""
        return self._basis.ppform.evaluate(points, coef)

    def coef(self, level: Any = None) -> Floats:
        """Draws of a smooth's coefficients in its basis's table."""
        drawn, term = self.drawn, self.term
        if term.levels is None:
            coef = drawn.uncentred(self.number, self._predictor.places[term])
        else:
            (coef,) = drawn.group_coef(self.number, term, [level])
        return drawn.unit(self.number) * term.functions @ coef

    def intercepts(self) -> Floats:
        """Draws of random intercepts, with a row for each group."""
        places = self._predictor.places[self.term][:, 0]
        return self.drawn.unit(self.number) * self.drawn.draws.coefs[self.number][places]

    def curve(self, level: Any = None) -> SampledCurve:
        """A smooth, or one group's."""
        drawn, coef = self.drawn, self.coef(level)
        scalars = {} if self.term.levels else {"df": drawn.degrees[self.name]}
        if (amplitude := drawn.scalars.get(f"{self.name} amplitude")) is not None:
            scalars["amplitude"] = amplitude
        return self._as_curve(coef, self.name, scalars, self._partial_residuals(coef))

    def _partial_residuals(self, coef: Floats) -> tuple[Floats, Floats] | None:
        x, factor, *_ = self._values
        # Other families' working residuals are so large that they would flatten the curve.
        plain = self.drawn.approximation.gaussian and not (self.number or self.term.levels)
        if not (plain and (factor is None or self.term.by)):
            return None
        rows = slice(None) if factor is None else factor > 0
        mean = self.at(x[rows], coef.mean(axis=1, keepdims=True))[:, 0]
        return x[rows], self.drawn.residuals[rows] + mean

    def _as_curve(
        self,
        coef: Floats,
        label: str,
        scalars: dict[str, Floats],
        points: tuple[Floats, Floats] | None = None,
    ) -> SampledCurve:
        x, axis = self._values.x, self.term.axis
        rows = Query.of(read_column(axis.restore(x), "x"), x)
        setting = Setting(rows, axis, (self.term.call.parts["x"], label), self._basis)
        distribution = SampledDistribution(self._basis.ppform, coef)
        return SampledCurve(distribution, setting, scalars, points=points)

    def _row_of(self, level: Any) -> int | None:
        """A fitted row of some level, if there is one."""
        values = self._values
        found = np.flatnonzero(values.labels == level if values.factor is None else values.factor)
        return int(found[0]) if len(found) else None

    def difference(self, a: Any, other: "DrawnTerm", b: Any) -> SampledCurve:
        """Level b of `other` less level a of this, with their main effects or random intercepts."""
        drawn, predictor, call = self.drawn, self._predictor, self.term.call
        shift = np.zeros(drawn.size)
        if effects := predictor.parsed.main_effects(call):
            rows, ordinary = [self._row_of(a), other._row_of(b)], predictor.ordinary
            if None in rows:
                raise ValueError(
                    f"{effects[0]} is an ordinary term too, so it has no value for a new level."
                )
            change = np.diff(ordinary.fitted[rows], axis=0)[0] * np.isin(ordinary.owners, effects)
            shift += change @ drawn.draws.coefs[self.number][: len(change)]
        for term in predictor.terms:
            if term.basis is None and term.call.splits == call.splits:
                own = drawn.group_coef(self.number, term, [a, b])
                shift += own[1, 0] - own[0, 0]
        space = self._basis.space
        level = np.outer(space.expand(space.constant), drawn.unit(self.number) * shift)
        return self._as_curve(other.coef(b) - self.coef(a) + level, f"{b} - {a}", {})


class Terms:
    """A model's `smooths` and its random `intercepts`, by name."""

    def __init__(self, drawn: Drawn) -> None:
        self.smooths: dict[str, DrawnTerm] = {}
        self.intercepts: dict[str, DrawnTerm] = {}
        for number, predictor in enumerate(drawn.model.predictors):
            for term in predictor.terms:
                one = DrawnTerm(drawn, number, term)
                (self.intercepts if term.basis is None else self.smooths)[one.name] = one

    def smooth(self, name: str, level: Any) -> DrawnTerm:
        """The smooth with a name from the summary, or from the formula together with a level."""
        for one in self.smooths.values():
            prefix, term = one._predictor.prefix, one.term
            if name not in (prefix + term.call.text, prefix + term.call.label):
                continue
            if (term.by is None and term.levels is None) != (level is None):
                raise ValueError(
                    f"{name} takes a level if, and only if, it has a factor by= or groups=."
                )
            name = prefix + term.call.label + f"[{level}]" * (term.by is not None)
            break
        return self.smooths[arguments.one_of("The term", name, self.smooths)]
