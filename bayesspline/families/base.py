"""What every family says of y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import read_numbers
from bayesspline.families.links import Link
from bayesspline.terms.priors import Hyperparameter, Scale


@dataclass(frozen=True)
class Parameter:
    """A parameter beside the mean: `floor` + (scale + `least`)**`power`.

    The scale is half-Cauchy(`prior_scale`), and the search for its log begins at `start`.
    """

    name: str
    power: float = 1.0
    floor: float = 0.0
    least: float = 0.0
    prior_scale: float = 1.0
    start: float = -0.5

    @property
    def hyperparameter(self) -> Hyperparameter:
        """What inference works with."""
        return Scale(f"{self.name} scale", self.prior_scale, start=self.start)

    def value(self, scale: Any) -> Any:
        """The parameter, for an array or a tensor of its `hyperparameter`."""
        return self.floor + (scale + self.least) ** self.power

    def scale(self, value: Floats) -> Floats:
        """The inverse of `value`."""
        return np.asarray((value - self.floor) ** (1 / self.power) - self.least)


class Family(ABC):
    """A distribution for y, given a linear predictor `eta` and the values of its `parameters`.

    A row's `size` is its number of trials or its relative precision, and is 1 in other families.
    y and `size` come as columns, and draws run along the rows of `eta`.

    Attributes
    ----------
    link
        Between the mean and `eta`.
    dtype
        That of y: `float`, or `int` for counts.
    conjugate
        Whether y is normal around `eta` with the sd `sigma`, so that coefficients integrate out.
    has_dispersion
        Whether the first parameter sets the spread of y. ``sigma=`` then models its scale.
    """

    name: ClassVar[str]
    link: ClassVar[Link]
    parameters: tuple[Parameter, ...] = ()
    dtype: type = float
    conjugate: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = False
    needs_intercept: ClassVar[bool] = False

    def for_response(self, values: Any, label: str) -> Self:
        """The family for one response, if it learns anything from that."""
        return self

    def read_response(self, values: Any, label: str) -> tuple[Floats, dict[str, str]]:
        """y as numbers, and what a summary should say of how it was read."""
        return read_numbers(values, label), {}

    def read_sizes(self, weights: Floats, trials: Floats | None) -> tuple[Floats, Floats]:
        """Each row's size, and the number of times that it counts."""
        if trials is not None:
            raise ValueError("trials= is for the binomial family.")
        return np.ones(len(weights)), weights

    @abstractmethod
    def check(self, y: Floats, size: Floats, label: str) -> None:
        """Refuse impossible values of y."""

    @abstractmethod
    def start(self, y: Floats, size: Floats) -> Floats:
        """A linear predictor near the data."""

    @abstractmethod
    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The log density, less `log_constant`."""

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats | float:
        """Any part that is free of eta. A fit needs it only once for each value of y."""
        return 0.0

    @abstractmethod
    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        """The slope of the log density in eta, and its curvature: minus its second derivative.

        Where that can be negative, a positive function near it will do.
        """

    def cautious_derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        """`derivatives` for the search of the mode, with more curvature if a step needs it."""
        return self.derivatives(y, size, eta, *parameters)

    def slope(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The first of `derivatives`, for which a family may have a quicker way."""
        return self.derivatives(y, size, eta, *parameters)[0]

    @abstractmethod
    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The probability of y or less."""

    def mass(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The probability of exactly y."""
        if self.dtype is float:
            return np.zeros(np.broadcast(y, eta).shape)
        return np.exp(self.log_likelihood(y, size, eta, *parameters))

    def log_likelihood(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The whole log density."""
        return self.log_density(y, size, eta, *parameters) + self.log_constant(y, size, *parameters)

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        """The predictor at which each row's density is greatest, from which deviance counts."""
        return self.start(y, size)

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """New observations."""

    @abstractmethod
    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        """The distribution in the module `pm`, which is PyMC, and its arguments."""

    def observed(self, y: Floats) -> np.ndarray:
        """y as that distribution takes it."""
        return y.astype(self.dtype)

    def link_given(self, *parameters: Floats) -> Link:
        """The link, for draws of the parameters. Few depend on them."""
        return self.link

    def reported(self, parameters: dict[str, Floats]) -> dict[str, Floats]:
        """What a summary shows of the parameters."""
        return parameters

    def expected(self, size: Floats, mean: Floats) -> Floats:
        """The expected y, given the inverse link of eta."""
        return mean

    def new_size(self, size: Floats) -> float:
        """The size of a new row that does not state one, given those of the fitted rows."""
        return float(size.mean())

    def normal_sd(self, size: Floats, *parameters: Any) -> Floats | None:
        """The sd of y, if it is normal. Predictive limits then need no draws of y."""
        return None

    def overdispersion_remedy(self, size: Floats) -> str | None:
        """What to do if y varies more than the family allows, or None if it cannot."""
        return None


def _suitable(y: Floats) -> str:
    """Advice on the families that allow these values."""
    if y.min() < 0:
        return 'family="gaussian" and "student_t" allow such values.'
    if (y == np.round(y)).all():
        if y.max() == 1:
            return 'For zeros and ones, use family="bernoulli".'
        return 'For counts, use family="poisson" or "negative_binomial".'
    if y.max() < 1 and y.min() > 0:
        return 'For proportions, use family="beta".'
    if y.max() <= 1:
        return (
            'For shares of a known total, give the counts to family="binomial", with trials=. For '
            '"beta", move the values at 0 or 1 a little inside.'
        )
    if y.min() > 0:
        return 'For positive amounts, use family="gamma".'
    return 'For amounts that can be zero, use family="tweedie".'


def check_support(y: Floats, allowed: np.ndarray, label: str, needs: str) -> None:
    """Refuse a response with a value that a family does not allow, and name one that does."""
    if not allowed.all():
        raise ValueError(f"{label} has the value {y[~allowed][0]:g}, but {needs}. {_suitable(y)}")


def check_varies(y: Floats, label: str) -> None:
    """Refuse a constant response, whose spread would be zero."""
    if y.min() == y.max():
        raise ValueError(f"{label} is constant, so there is nothing to model.")


def check_counts(values: Floats, label: str, family: str) -> None:
    """Refuse values that are not counts."""
    bad = (values < 0) | (values != np.round(values))
    if bad.any():
        kind = "negative counts" if values[bad][0] < 0 else "values that are not whole"
        advice = "" if label == "trials" else f" {_suitable(values)}"
        raise ValueError(
            f"{label} has {kind}, such as {values[bad][0]:g}. The {family} family needs counts "
            f"from 0 up.{advice}"
        )
