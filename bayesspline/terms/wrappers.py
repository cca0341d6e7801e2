"""``by=`` and ``groups=``, which work on any term."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import read_numbers
from bayesspline.data.groups import Levels, read_labels
from bayesspline.terms.base import Flexible, Inputs, Setting, Term, Values
from bayesspline.terms.priors import Prior, Scale, SparseScale

if TYPE_CHECKING:
    from bayesspline.terms.smooth import Smooth

type Learner = Callable[[Setting], Term]

# A numeric by= with from three up to this many whole values may be meant as a factor.
_MOST_LEVELS = 12
_MOST_CORRELATED = 3


@dataclass(frozen=True, eq=False)
class Wrapper(Term):
    """A term that does as `inner` does, but for what a subclass changes."""

    inner: Term

    def read(self, inputs: Inputs) -> Values:
        return self.inner.read(inputs)

    def columns(self, values: Values) -> Floats:
        return self.inner.columns(values)

    @property
    def column_names(self) -> Sequence[str]:
        return self.inner.column_names

    @property
    def levels(self) -> Levels | None:
        return self.inner.levels

    @property
    def smooth(self) -> "Smooth | None":
        return self.inner.smooth

    @property
    def flexible(self) -> Flexible | None:
        return self.inner.flexible

    @property
    def multiplier_unit(self) -> float:
        return self.inner.multiplier_unit

    def reported(self, hyperparameters: list[tuple[str, Floats]]) -> list[tuple[str, Floats]]:
        return self.inner.reported(hyperparameters)

    def effects(self, coef: Floats) -> dict[str, Floats]:
        return self.inner.effects(coef)

    def tail_columns(self, values: Values) -> Floats | None:
        return self.inner.tail_columns(values)

    def refined(self, values: Values, weights: Floats, factor: int) -> Term | None:
        inner = self.inner.refined(values, weights, factor)
        return inner and replace(self, inner=inner, prior=self._prior_of(inner))

    def _prior_of(self, inner: Term) -> Prior:
        return inner.prior

    def notes(self, values: Values) -> Iterator[str]:
        return self.inner.notes(values)


@dataclass(frozen=True, eq=False)
class Shrunk(Wrapper):
    """A term whose unpenalised coefficients each get an unknown sd, which `name` names."""

    name: str
    prior_scale: float

    @classmethod
    def of(cls, inner: Term, name: str, prior_scale: float) -> Shrunk:
        """Shrink a term."""
        term = cls(inner.label, inner.prior, inner, name, prior_scale)
        return replace(term, prior=term._prior_of(inner))

    def _shrunk(self, inner: Term) -> list[int]:
        return np.flatnonzero(inner.prior.unpenalised).tolist()

    def _prior_of(self, inner: Term) -> Prior:
        prior = inner.prior
        for k in self._shrunk(inner):
            what = "sd" if inner.width == 1 else f"{inner.column_names[k]} sd"
            scale = Scale(f"{self.name} {what}", self.prior_scale)
            prior = prior.with_scale(scale, np.arange(inner.width) == k)
        return prior


class Selected(Shrunk):
    """``select=True``: all of a smooth can shrink to zero (Marra and Wood, 2011)."""

    def _shrunk(self, inner: Term) -> list[int]:
        assert inner.flexible is not None
        # Without by=, a smooth keeps its level only if the model has no other.
        keeps_level = not inner.flexible.setting.multiplied
        free = super()._shrunk(inner)
        return [k for k in free if not (keeps_level and inner.column_names[k] == "level")]

    def _prior_of(self, inner: Term) -> Prior:
        prior = super()._prior_of(inner)
        return replace(prior, scales=tuple(SparseScale(**vars(one)) for one in prior.scales))


@dataclass(frozen=True, eq=False)
class Grouped(Wrapper):
    """A copy of a term for each group. The copies have one prior, which shrinks all of them.

    What the term leaves unpenalised, such as its level and slope, has unknown correlations, if
    that is up to three columns.
    """

    groups: Levels

    @classmethod
    def around(cls, learn: Learner, setting: Setting) -> Self:
        """Learn a term, for the groups in the setting's inputs."""
        inner = learn(replace(setting, grouped=True))
        inner = Shrunk.of(inner, setting.label, setting.prior_scale)
        groups = Levels.of(read_labels(setting.inputs["groups"].values, "groups"))
        term = cls(setting.label, inner.prior, inner, groups)
        return replace(term, prior=term._prior_of(inner))

    def _prior_of(self, inner: Term) -> Prior:
        assert isinstance(inner, Shrunk)
        free = np.flatnonzero(inner.inner.prior.unpenalised).tolist()
        if not 2 <= len(free) <= _MOST_CORRELATED:
            return inner.prior
        return inner.prior.with_correlations(self.label, {k: inner.column_names[k] for k in free})

    @property
    def levels(self) -> Levels:
        return self.groups

    def read(self, inputs: Inputs) -> Values:
        text, given = inputs["groups"]
        labels = read_labels(given, text)
        if labels.hasnans:
            raise ValueError(f"{text} is undefined in some rows.")
        codes = self.groups.codes(labels)
        known, new = self.groups.labels, codes >= len(self.groups)
        labels = [*known, *labels[new].unique()] if new.any() else known
        return replace(self.inner.read(inputs), codes=codes, labels=labels)


@dataclass(frozen=True, eq=False)
class By(Wrapper):
    """A term whose columns are multiplied by a number for each row."""

    def _multiplied(self, columns: Floats, values: Values) -> Floats:
        assert values.multiplier is not None
        return columns * values.multiplier[:, None]

    def columns(self, values: Values) -> Floats:
        return self._multiplied(self.inner.columns(values), values)

    def tail_columns(self, values: Values) -> Floats | None:
        assert values.multiplier is not None
        used = np.flatnonzero(values.multiplier)
        columns = self.inner.tail_columns(values[used])
        if columns is None:
            return None
        out = np.zeros((len(values.x), columns.shape[1]))
        out[used] = columns
        return self._multiplied(out, values)

    def refined(self, values: Values, weights: Floats, factor: int) -> Term | None:
        assert values.multiplier is not None
        return super().refined(values, weights * values.multiplier**2, factor)


@dataclass(frozen=True, eq=False)
class ByNumber(By):
    """A coefficient that varies: the term times a column, whose root mean square is `unit`."""

    text: str
    unit: float

    @classmethod
    def around(cls, learn: Learner, setting: Setting) -> Self:
        """Learn a term, for the column in the setting's inputs."""
        text = setting.inputs["by"].text
        squares = setting.weights * cls._numbers(setting.inputs) ** 2
        unit = float(np.sqrt(squares.sum() / setting.weights.sum()))
        if not unit:
            raise ValueError(f"In {setting.label}, {text} is zero in every row.")
        lam_unit = setting.lam_unit * unit**2
        inner = learn(
            replace(setting, weights=squares, center=False, lam_unit=lam_unit, multiplied=True)
        )
        term = cls(setting.label, inner.prior, inner, text, unit)
        return replace(term, prior=term._prior_of(inner))

    def _prior_of(self, inner: Term) -> Prior:
        # A curve's amplitude is that of the whole product. Other scales are per unit of the column.
        scales = (replace(scale, unit=self.unit) for scale in inner.prior.scales)
        return inner.prior if inner.flexible else replace(inner.prior, scales=tuple(scales))

    @property
    def multiplier_unit(self) -> float:
        return self.unit

    @staticmethod
    def _numbers(inputs: Inputs) -> Floats:
        text, given = inputs["by"]
        numbers = read_numbers(given, text)
        if np.isnan(numbers).any():
            raise ValueError(f"{text} is undefined in some rows.")
        return numbers

    def read(self, inputs: Inputs) -> Values:
        return replace(self.inner.read(inputs), multiplier=self._numbers(inputs) / self.unit)

    @property
    def smooth(self) -> "Smooth | None":
        smooth = self.inner.smooth
        return smooth and replace(smooth, unit=self.unit)

    def effects(self, coef: Floats) -> dict[str, Floats]:
        return super().effects(coef / self.unit)

    def notes(self, values: Values) -> Iterator[str]:
        assert values.multiplier is not None
        numbers = np.unique(values.multiplier) * self.unit
        if 2 < len(numbers) <= _MOST_LEVELS and np.allclose(numbers, numbers.round(), 1e-12, 0):
            yield (
                f"{self.text} holds numbers, so it multiplies {self.label}. For one at each of "
                f"its values, write by=C({self.text})."
            )


@dataclass(frozen=True, eq=False)
class ByLevel(By):
    """The term of one level of a factor: number `code` of `factor`."""

    factor: Levels
    code: int

    @classmethod
    def each(cls, learn: Learner, setting: Setting) -> Iterator[Self]:
        """Learn a term for each level of the factor in the setting's inputs."""
        text, given = setting.inputs["by"]
        labels = read_labels(given, text)
        factor = Levels.of(labels)
        codes = factor.known_codes(labels, text)
        for code, level in enumerate(factor.labels):
            label, weights = f"{setting.label}[{level}]", setting.weights * (codes == code)
            inner = learn(replace(setting, label=label, weights=weights))
            yield cls(label, inner.prior, inner, factor, code)

    def read(self, inputs: Inputs) -> Values:
        text, given = inputs["by"]
        codes = self.factor.known_codes(read_labels(given, text), text)
        return replace(self.inner.read(inputs), multiplier=1.0 * (codes == self.code))

    def columns(self, values: Values) -> Floats:
        assert values.multiplier is not None
        out, used = np.zeros((len(values.x), self.width)), np.flatnonzero(values.multiplier)
        out[used] = self.inner.columns(values[used])
        return out
