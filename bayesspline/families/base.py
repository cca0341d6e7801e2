"""What every family says of y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import read_numbers
from bayesspline.families.links import Link


@dataclass(frozen=True)
class Parameter:
    """A parameter beside the mean. It is scale**`power`, where the scale is half-Cauchy(1)."""

    name: str
    power: float = 1.0

    def value(self, scale: Any) -> Any:
        """The parameter, for an array or a tensor of scales."""
        return scale**self.power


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
    """

    name: ClassVar[str]
    link: ClassVar[Link]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    dtype: ClassVar[type] = float
    conjugate: ClassVar[bool] = False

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
        """Any part of the log density that is free of eta. A fit needs it once for each value of y."""
        return 0.0

    @abstractmethod
    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        """The slope of the log density in eta, and minus its second derivative."""

    def slope(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """The first of `derivatives`, for which a family may have a quicker way."""
        return self.derivatives(y, size, eta, *parameters)[0]

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        """New observations."""

    @abstractmethod
    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        """The distribution in the module `pm`, which is PyMC, and its arguments."""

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


def check_counts(values: Floats, label: str, family: str) -> None:
    """Refuse values that are not counts."""
    bad = (values < 0) | (values != np.round(values))
    if bad.any():
        kind = "negative counts" if values[bad][0] < 0 else "values that are not whole"
        raise ValueError(
            f"{label} has {kind}, such as {values[bad][0]:g}. The {family} family needs counts "
            "from 0 up."
        )
