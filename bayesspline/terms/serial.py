"""Noise that is correlated in time: a continuous-time AR(1) process (Jones, 1981)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.columns import Axis, read_column
from bayesspline.data.groups import Levels, read_labels
from bayesspline.terms.base import Inputs, Setting, Term, Values
from bayesspline.terms.priors import Prior, Uniform
from bayesspline.terms.smooth import on_axis


def keys(values: Values) -> np.ndarray:
    """Numbers that sort the rows by their series, and then by their time."""
    return np.asarray(values.x[:, 1] + 1j * values.x[:, 0])


def gaps_between(earlier: np.ndarray, later: np.ndarray) -> Floats:
    """The times between some `keys`, which are infinite unless both are of one series in order."""
    steps = later - earlier
    return np.where((steps.real == 0) & (steps.imag > 0), steps.imag, np.inf)


@dataclass(frozen=True)
class Series:
    """Each row's neighbours in time. A row at an end stands in for the one that it lacks.

    Its methods' results have a row for each row, and a column for each correlation.

    Attributes
    ----------
    gaps
        The time since the previous row, which is infinite for the first.
    """

    previous: Ints
    following: Ints
    gaps: Floats

    @classmethod
    def of(cls, values: Values) -> Series:
        """That of what an `Autoregression` has read."""
        own = keys(values)
        order, (previous, following) = np.argsort(own), np.tile(np.arange(len(own)), (2, 1))
        linked = np.diff(own[order].real) == 0
        earlier, later = order[:-1][linked], order[1:][linked]
        previous[later], following[earlier] = earlier, later
        return cls(previous, following, gaps_between(own[previous], own))

    @cached_property
    def finite_gaps(self) -> Floats:
        """`gaps`, with 1 for a first row."""
        return np.where(np.isfinite(self.gaps), self.gaps, 1.0)

    def of_following(self, values: Floats) -> Floats:
        """The values of each row's next, and zeros for a last row."""
        linked = self.following != np.arange(len(values))
        return np.asarray((values[self.following].T * linked).T)

    def carried(self, correlations: Floats) -> Floats:
        """The correlation with the previous row."""
        return np.exp(np.outer(self.gaps, np.log(correlations)))

    def precision(self, correlations: Floats) -> tuple[Floats, Floats]:
        """The inverse correlation matrix: its diagonal, and minus its entry at the previous row."""
        carried = self.carried(correlations)
        inverse = 1 / (1 - carried**2)
        return inverse + self.of_following(inverse - 1), carried * inverse

    def innovations(self, noise: Floats, correlations: Floats) -> Floats:
        """What is new in each row's noise, with the noise's variance."""
        carried = self.carried(correlations)
        return np.asarray((noise - carried * noise[self.previous]) / np.sqrt(1 - carried**2))

    def solve(self, noise: Floats, correlations: Floats) -> Floats:
        """The inverse correlation matrix times noise, of shape (rows, any, correlations)."""
        diagonal, beside = (part[:, None] for part in self.precision(correlations))
        return diagonal * noise - beside * noise[self.previous] - self.of_following(beside * noise)


@dataclass(frozen=True, eq=False)
class Autoregression(Term):
    """``ar(t)``. Its values are columns of time, in units of the median `gap`, and of series."""

    is_noise = True

    axis: Axis
    series: Levels | None
    gap: float

    @classmethod
    def learn(cls, setting: Setting) -> Self:
        label, inputs = setting.label, setting.inputs
        if "by" in inputs:
            raise ValueError("ar() takes no by=. For several series, write ar(t, groups=g).")
        text, times = inputs["x"]
        series = None
        if "groups" in inputs:
            series = Levels.of(read_labels(inputs["groups"].values, "groups"))
        prior = replace(Prior.weak([]), others=(Uniform(f"{label} correlation", 0.0, 1.0),))
        term = cls(label, prior, Axis.of(read_column(times, text)), series, 1.0)
        ordered = np.sort(keys(term.read(inputs)))
        if (np.diff(ordered) == 0).any():
            time = term.axis.restore(float(ordered[np.argmin(np.diff(ordered) != 0)].imag))
            raise ValueError(
                f"In {label}, two rows of one series have {text} = {time}. Tell the series apart "
                "with groups=, or average the rows of each time."
            )
        gaps = gaps_between(ordered[:-1], ordered[1:])
        if not np.isfinite(gaps).any():
            raise ValueError(f"In {label}, no series has two rows.")
        return replace(term, gap=float(np.median(gaps[np.isfinite(gaps)])))

    def read(self, inputs: Inputs) -> Values:
        times = on_axis(self.axis, inputs["x"], self.label) / self.gap
        codes = np.zeros(len(times), np.intp)
        if self.series is not None:
            codes = self.series.codes(read_labels(inputs["groups"].values, "groups"))
        return Values(np.column_stack([times, codes]))

    def columns(self, values: Values) -> Floats:
        return np.empty((len(values.x), 0))

    def reported(self, hyperparameters: list[tuple[str, Floats]]) -> list[tuple[str, Floats]]:
        unit = "" if self.axis.kind == "numbers" else " days"
        usual = self.gap == 1
        return [(k if usual else f"{k} at {self.gap:.4g}{unit}", v) for k, v in hyperparameters]
