"""Terms with no curve: random intercepts and offsets."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import read_numbers
from bayesspline.terms.base import Inputs, Setting, Term, Values
from bayesspline.terms.priors import Prior


class RandomIntercept(Term):
    """``re(g)``: a constant, of which each group has its own."""

    positional = ("groups",)

    @classmethod
    def learn(cls, setting: Setting) -> Self:
        return cls(setting.label, Prior.weak([1.0]))

    def read(self, inputs: Inputs) -> Values:
        return Values(np.zeros(len(inputs["groups"].values)))

    def columns(self, values: Values) -> Floats:
        return np.ones((len(values.x), 1))

    @property
    def column_names(self) -> Sequence[str]:
        return ["level"]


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
