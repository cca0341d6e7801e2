"""The normal prior of a term's coefficients, and the hyperparameters on which it depends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln

from bayesspline.arrays import Floats
from bayesspline.smoothing.priors import log_amplitude_prior

# A lower triangular matrix, as rows of numbers, of arrays of draws or of tensors.
type Triangle = list[list[Any]]


@dataclass(frozen=True)
class Scale:
    """An unknown prior sd, with a half-Cauchy prior. Terms that name the same one share it.

    Inference works with its log, theta, from `start`. It is reported per `unit`.
    """

    name: str
    prior_scale: float
    unit: float = 1.0
    start: float = -0.5

    def log_prior(self, theta: Floats) -> Floats:
        """The prior density of theta."""
        return log_amplitude_prior(theta, self.prior_scale)

    def value(self, theta: Floats) -> Floats:
        """The sd."""
        return np.exp(np.clip(theta, -25, 25))

    def reported(self, theta: Floats, unit: Floats) -> Floats:
        """What a summary shows, where `unit` takes a prior sd to the user's units."""
        return unit * self.value(theta) / self.unit

    def pymc(self, pm: Any, name: str) -> Any:
        """Add the sd to the model in context."""
        return pm.HalfCauchy(name, self.prior_scale)

    def theta(self, value: Floats) -> Floats:
        """The inverse of `value`."""
        return np.log(value)


class SparseScale(Scale):
    """A scale with much of its prior near zero, so that a term with no effect drops out.

    Its square over `prior_scale`'s is beta prime (Armagan, Dunson and Clyde, 2011), with the
    shapes 1/12 and 1/2. The half-Cauchy has 1/2 and 1/2.
    """

    @staticmethod
    def _log_density(log_ratio: Any, softplus: Any) -> Any:
        return np.log(2) - betaln(1 / 12, 1 / 2) + log_ratio / 6 - 7 / 12 * softplus

    def log_prior(self, theta: Floats) -> Floats:
        log_ratio = theta - np.log(self.prior_scale)
        return np.asarray(self._log_density(log_ratio, np.logaddexp(0, 2 * log_ratio)))

    def pymc(self, pm: Any, name: str) -> Any:
        def log_density(sd: Any) -> Any:
            log_ratio = pm.math.log(sd / self.prior_scale)
            return self._log_density(log_ratio, pm.math.log1pexp(2 * log_ratio)) - pm.math.log(sd)

        def draw(size: Any) -> Any:
            share = pm.Beta.dist(1 / 12, 1 / 2, size=size)
            return self.prior_scale * pm.math.sqrt(share / (1 - share))

        options = {"default_transform": pm.distributions.transforms.log, "initval": 0.3}
        return pm.CustomDist(name, dist=draw, logp=log_density, **options)


@dataclass(frozen=True)
class Uniform:
    """A number with a uniform prior, such as a correlation, whose theta is then Fisher's z."""

    start: ClassVar[float] = 0.0

    name: str
    low: float = -1.0
    high: float = 1.0

    def log_prior(self, theta: Floats) -> Floats:
        return np.log(2) - 2 * np.logaddexp(theta, -theta)

    def value(self, theta: Floats) -> Floats:
        return self.low + (self.high - self.low) * (1 + np.tanh(np.clip(theta, -10, 10))) / 2

    def reported(self, theta: Floats, unit: Floats) -> Floats:
        return self.value(theta)

    def pymc(self, pm: Any, name: str) -> Any:
        return pm.Uniform(name, self.low, self.high)

    def theta(self, value: Floats) -> Floats:
        return np.arctanh(2 * (value - self.low) / (self.high - self.low) - 1)


type Hyperparameter = Scale | Uniform


def cholesky(sds: Sequence[Any], partials: Sequence[Any]) -> Triangle:
    """The Cholesky factor of a covariance, from its sds and its partial correlations.

    Those are of the pairs (1, 0), (2, 0), (2, 1) and so on, each given the coefficients before
    both: the C-vine of Lewandowski, Kurowicka and Joe (2009). Any values in (-1, 1) are valid.
    """
    rows, unused = [], iter(partials)
    for i, left in enumerate(sds):
        row = []
        for _ in range(i):
            partial = next(unused)
            row.append(partial * left)
            left = left * (1 - partial**2) ** 0.5
        rows.append([*row, left])
    return rows


def inverse(lower: Triangle) -> Triangle:
    """The inverse of a lower triangular matrix."""
    rows: Triangle = []
    for i, row in enumerate(lower):
        sums = (sum(row[k] * rows[k][j] for k in range(j, i)) for j in range(i))
        rows.append([*(-total / row[i] for total in sums), 1 / row[i]])
    return rows


def times_lower(lower: Triangle, values: Sequence[Any]) -> list[Any]:
    """A lower triangular matrix times a vector."""
    return [sum(entry * value for entry, value in zip(row, values, strict=False)) for row in lower]


@dataclass(frozen=True)
class Prior:
    """Normal priors on a term's coefficients, with means of zero.

    Their precisions are ``fixed + loadings @ scales**-2``. Where that leaves none, the coefficient
    is unpenalised: its prior is flat if the family allows, and else has the sd `weak_sd`.
    They are independent but for those in `correlated`, whose `correlations` go to `cholesky`.
    `others` are hyperparameters of the term that govern no coefficient.
    """

    fixed: Floats
    weak_sd: Floats
    loadings: Floats
    scales: tuple[Scale, ...] = ()
    correlated: tuple[int, ...] = ()
    correlations: tuple[Uniform, ...] = ()
    others: tuple[Uniform, ...] = ()

    @classmethod
    def weak(cls, weak_sd: Sequence[float] | Floats) -> Prior:
        """Unpenalised coefficients."""
        width = len(weak_sd)
        return cls(np.zeros(width), np.array(weak_sd, dtype=float), np.empty((width, 0)))

    def with_scale(self, scale: Scale, loadings: Floats) -> Prior:
        """This prior, with `loadings` / scale^2 added to the precisions."""
        return replace(
            self, loadings=np.column_stack([self.loadings, loadings]), scales=(*self.scales, scale)
        )

    def with_correlations(self, label: str, columns: dict[int, str]) -> Prior:
        """This prior, with unknown correlations among some columns, which have these names."""
        names = list(columns.values())
        correlations = tuple(
            Uniform(f"{label} {names[j]}-{name} {'partial ' if j else ''}correlation")
            for i, name in enumerate(names)
            for j in range(i)
        )
        return replace(self, correlated=(*columns,), correlations=correlations)

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """All of them."""
        return *self.scales, *self.correlations, *self.others

    @property
    def unpenalised(self) -> np.ndarray:
        """Whether each coefficient is."""
        return np.asarray((self.fixed == 0) & ~self.loadings.any(axis=1))
