"""What every term does: it reads rows, makes columns from them, and has a prior."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.groups import Levels
from bayesspline.terms.priors import Prior

if TYPE_CHECKING:
    from bayesspline.terms.smooth import Smooth


class Input(NamedTuple):
    """An argument that has a value for each row, and the text that it was written as."""

    text: str
    values: Any


type Inputs = Mapping[str, Input]


@dataclass(frozen=True)
class Values:
    """What a term has read from each row.

    Attributes
    ----------
    x
        Its own numbers.
    multiplier
        What multiplies its columns, if anything does.
    codes, labels
        With groups, the place of each row's among `labels`: the fitted ones, and then any new.
    """

    x: Floats
    multiplier: Floats | None = None
    codes: Ints | None = None
    labels: Any = None

    def __getitem__(self, rows: Any) -> Values:
        multiplier, codes = (None if v is None else v[rows] for v in (self.multiplier, self.codes))
        return Values(self.x[rows], multiplier, codes, self.labels)


@dataclass(frozen=True)
class Setting:
    """Where a term stands in its model, and the rows from which it learns.

    Attributes
    ----------
    label
        Its name in the summary.
    weights
        How much each row counts.
    prior_scale
        The scale of the half-Cauchy priors on its scales.
    center
        Whether it should sum to zero over the rows, since another term has the level.
    grouped
        Whether each of many groups gets a copy of it.
    refinable
        Whether the fit can check its size and enlarge it.
    lam_unit
        The user's lam that stands for a prior precision of Omega.
    multiplied
        Whether a numeric by= multiplies it.
    select
        Whether a smooth should be able to shrink to zero, unless its call says.
    """

    label: str
    inputs: Inputs
    weights: Floats
    prior_scale: float = 1.0
    center: bool = False
    grouped: bool = False
    refinable: bool = True
    lam_unit: float = 1.0
    multiplied: bool = False
    select: bool = False


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """One part of a linear predictor. It keeps what it learnt from the fitted rows, and no row.

    A subclass needs `learn`, `read`, `columns` and `prior`. ``by=`` and ``groups=`` then work on
    it, as do all the routes.

    Attributes
    ----------
    positional
        The names of the arguments of its call that have a value for each row.
    optional
        Those that may be left out, and any more that go by keyword alone.
    is_noise
        Whether it describes the noise, and adds nothing to the predictor. It reads ``groups=``
        itself.
    """

    positional: ClassVar[tuple[str, ...]] = ("x",)
    optional: ClassVar[tuple[str, ...]] = ()
    is_noise: ClassVar[bool] = False

    label: str
    prior: Prior = field(repr=False)

    @classmethod
    def learn(cls, setting: Setting) -> Self:
        """Make the term for some rows. Its call's options are this method's keywords."""
        raise NotImplementedError

    @abstractmethod
    def read(self, inputs: Inputs) -> Values:
        """Read any rows."""

    @abstractmethod
    def columns(self, values: Values) -> Floats:
        """A column for each coefficient, with a mean square of about 1. With groups, for one."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.prior.fixed)

    @property
    def column_names(self) -> Sequence[str]:
        """What each unpenalised column stands for, such as "slope"."""
        return [f"column {k + 1}" for k in range(self.width)]

    @property
    def owners(self) -> Sequence[str]:
        """The part of the formula from which each column comes."""
        return [self.label] * self.width

    @property
    def levels(self) -> Levels | None:
        """The groups, if each has its own coefficients."""
        return None

    @property
    def is_random(self) -> bool:
        """Whether it has groups that come from a population, so that there can be new ones."""
        return self.levels is not None

    @property
    def smooth(self) -> "Smooth | None":
        """The curve that the coefficients describe, if they describe one."""
        return None

    @property
    def flexible(self) -> Flexible | None:
        """The curve or surface that they describe, if they describe one."""
        return None

    @property
    def multiplier_unit(self) -> float:
        """What a numeric by= was divided by, so that its columns have a mean square of about 1."""
        return 1.0

    def offset(self, values: Values) -> Floats | float:
        """What it adds to the predictor with no coefficient."""
        return 0.0

    def tail_columns(self, values: Values) -> Floats | None:
        """Columns that are zero at the fitted rows. Their prior is that of the last column."""
        return None

    def refined(self, values: Values, weights: Floats, factor: int) -> Term | None:
        """The term with `factor` times as many functions, or None if its size is settled."""
        return None

    def coefficients(self, coef: Floats) -> dict[str, Floats]:
        """Draws of those coefficients that a reader wants to see, by name."""
        return {}

    def average(self, coef: Floats) -> Floats | None:
        """Draws of what stands in for it when it is excluded, unless that is zero."""
        return None

    def reported(self, hyperparameters: list[tuple[str, Floats]]) -> list[tuple[str, Floats]]:
        """The names and draws of its hyperparameters, as a reader should see them."""
        return hyperparameters

    def effects(self, coef: Floats) -> dict[str, Floats]:
        """What a table of groups shows, from their draws, of shape (groups, columns, draws)."""
        return {"intercept": coef[:, 0]} if self.width == 1 and not self.flexible else {}

    def references(self) -> Iterator[tuple[str, Any]]:
        """Each factor whose coefficients are differences from one level, and that level."""
        yield from ()

    def notes(self, values: Values) -> Iterator[str]:
        """What a summary should say of the fitted rows."""
        yield from ()


@dataclass(frozen=True, eq=False)
class Flexible(Term):
    """A curve or a surface, in a basis that can grow.

    Attributes
    ----------
    distinct
        The number of distinct points, beyond which more functions are of no use.
    setting, options
        What it was learnt with, less the rows.
    growth
        Its size, as a multiple of the first default.
    """

    # The share of its columns that it may use as degrees of freedom before it should grow.
    cramped: ClassVar[float] = 0.75

    distinct: int
    setting: Setting
    options: dict[str, Any]
    growth: int

    @property
    def flexible(self) -> Flexible:
        return self

    @property
    @abstractmethod
    def n_basis(self) -> Any:
        """Its size, as the option of that name gives it."""

    @property
    def n_functions(self) -> int:
        """The number of functions in its basis."""
        return int(np.prod(self.n_basis))

    @property
    def is_saturated(self) -> bool:
        """Whether it has a function for each distinct point."""
        return self.n_functions >= self.distinct

    @property
    def has_default_size(self) -> bool:
        """Whether the user left its size open."""
        return all(self.options.get(key) is None for key in ("basis", "n_basis", "df"))

    @abstractmethod
    def positions(self, values: Values) -> Floats:
        """A number for each row, which is close for neighbours and equal for ties."""
