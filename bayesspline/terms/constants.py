"""Terms with no curve: random intercepts and slopes, and offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis, read_column, read_numbers
from bayesspline.terms.base import Inputs, Setting, Term, Values
from bayesspline.terms.priors import Prior
from bayesspline.terms.smooth import on_axis


class RandomIntercept(Term):
    """``re(g)``: a constant, of which each group has its own."""

    positional, optional = ("groups",), ("slopes",)

    @classmethod
    def learn(cls, setting: Setting) -> RandomIntercept:
        if "slopes" in setting.inputs:
            return RandomLine.of(setting)
        return cls(setting.label, Prior.weak([1.0]))

    def read(self, inputs: Inputs) -> Values:
        return Values(np.zeros(len(inputs["groups"].values)))

    def columns(self, values: Values) -> Floats:
        return np.ones((len(values.x), 1))

    @property
    def column_names(self) -> Sequence[str]:
        return ["level"]


@dataclass(frozen=True, eq=False)
class RandomLine(RandomIntercept):
    """``re(g, slopes=x)``.

    Its prior is on the level at the `centre` of x and the slope per `unit`, so that it is free of
    both. It reports the intercept at x = 0, or at the first date, and the slope per 1.
    """

    axis: Axis
    centre: float
    unit: float

    @classmethod
    def of(cls, setting: Setting) -> Self:
        """The line for some rows."""
        given = setting.inputs["slopes"]
        axis = Axis.of(read_column(given.values, given.text))
        x = on_axis(axis, given, setting.label)
        if x.min() == x.max():
            raise ValueError(f"In {setting.label}, {given.text} is constant, so it has no slope.")
        return cls(setting.label, Prior.weak([1.0, 1.0]), axis, float(x.mean()), float(x.std()))

    def read(self, inputs: Inputs) -> Values:
        return Values(on_axis(self.axis, inputs["slopes"], self.label))

    def columns(self, values: Values) -> Floats:
        return np.column_stack([np.ones(len(values.x)), (values.x - self.centre) / self.unit])

    @property
    def column_names(self) -> Sequence[str]:
        return ["intercept", "slope"]

    def effects(self, coef: Floats) -> dict[str, Floats]:
        slopes = coef[:, 1] / self.unit
        return {"intercept": coef[:, 0] - self.centre * slopes, "slope": slopes}

    def reported(self, hyperparameters: list[tuple[str, Floats]]) -> list[tuple[str, Floats]]:
        names, (level, slope, correlation) = zip(*hyperparameters, strict=True)
        slope = slope / self.unit
        along = correlation * level - self.centre * slope
        intercept = np.hypot(along, level * np.sqrt(1 - correlation**2))
        return list(zip(names, (intercept, slope, along / intercept), strict=True))


class Offset(Term):
    """``offset(x)``: x itself, with no coefficient."""

    @classmethod
    def learn(cls, setting: Setting) -> Self:
        if len(setting.inputs) > 1:
            raise ValueError("offset() takes neither by= nor groups=.")
        return cls(setting.label, Prior.weak([]))

    def read(self, inputs: Inputs) -> Values:
        x = read_numbers(inputs["x"].values, self.label)
        if np.isnan(x).any():
            raise ValueError("The offset is undefined in some rows.")
        return Values(x)

    def columns(self, values: Values) -> Floats:
        return np.empty((len(values.x), 0))

    def offset(self, values: Values) -> Floats:
        return values.x
