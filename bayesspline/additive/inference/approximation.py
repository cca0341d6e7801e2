"""The posterior given the hyperparameters: exact with one Gaussian sigma, and else approximate.

Each predictor's log likelihood is replaced by -weights * (target - eta)^2 / 2, row by row. The
coefficients are then normal, and integrate out. A draw's log weight restores the difference. All is
in the standardised units of `Specification`. `theta` has a column of hyperparameters for each draw.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesspline.additive.inference.predictor import Predictor
from bayesspline.additive.model import Specification
from bayesspline.arrays import Floats, Ints
from bayesspline.solvers.mixed.system import Factors, GaussianSystem, Precision
from bayesspline.terms.base import Values

# The most draws to which quadratics are fitted after sampling.
_MATCHED = 500


class Sites(NamedTuple):
    """A quadratic log likelihood for each row, and its sums of products."""

    weights: Floats
    target: Floats
    system: GaussianSystem


@dataclass
class Draws:
    """Equally weighted posterior draws, along the last axis.

    `noise` is the one Gaussian sigma of a row of mean weight, and else ones.
    """

    theta: Floats
    coefs: list[Floats]
    noise: Floats
    route: str = ""
    precision: str = ""

    def __getitem__(self, some: slice | Ints) -> Draws:
        coefs = [np.ascontiguousarray(coef[:, some]) for coef in self.coefs]
        return Draws(self.theta[:, some], coefs, self.noise[some])


def possible(log_density: Floats) -> Floats:
    """Give no weight to hyperparameters so extreme that their factorisation broke down."""
    return np.where(np.isfinite(log_density), log_density, -np.inf)


class Approximation(ABC):
    """The quadratic likelihoods of a model's predictors.

    Attributes
    ----------
    constants
        Each predictor's `constant`. Where the mean has none, the model is not centred.
    draws_each
        The number of draws that a proposal gives.
    least_efficiency
        Of the weights. Below it, `match` is worth repeating even if it has not yet helped.
    """

    route = "importance sampling from a Gaussian approximation"
    draws_each, least_efficiency = 1, 0.0
    sites: list[Sites]

    def __init__(self, model: Specification, covariates: Sequence[Sequence[Values]]) -> None:
        self.predictors = [Predictor(*pair) for pair in zip(model.designs, covariates, strict=True)]
        self.mean, self._floors = self.predictors[0], [design.weak_sd for design in model.designs]
        self.constants = [predictor.constant() for predictor in self.predictors]
        self._model = model if self.constants[0].any() else replace(model, centre=0.0)
        self.hyperparameters = model.hyperparameters
        response = model.response
        self._base = self._model.centre + self.mean.offset
        self._start((model.family.start(response.y, response.size) - self._base) / model.unit)
        for predictor, sites in zip(self.predictors, self.sites, strict=True):
            predictor.check_rank(sites.system)

    @property
    def model(self) -> Specification:
        """The model, with its weak priors as they stand."""
        return self._model.with_designs([predictor.design for predictor in self.predictors])

    @property
    def cost(self) -> float:
        """About the number of multiplications in one value of `log_marginal`."""
        return sum(predictor.pattern.cost for predictor in self.predictors)

    @abstractmethod
    def _start(self, eta: Floats) -> None:
        """Make the first `sites`, from a predictor that is near the data."""

    @abstractmethod
    def propose(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        """The log of the posterior over a proposal of coefficients for each column, and those."""

    def match(self, theta: Floats, coefs: list[Floats], shares: Floats) -> None:  # noqa: B027
        """Fit the quadratics to weighted draws."""

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        """A Newton step from the factors at one column of theta. Returns whether it has settled."""
        return True

    def check_quadratics(self, theta: Floats, rng: np.random.Generator) -> None:  # noqa: B027
        """Find out from some typical theta how much work the weights need."""

    def _sites(self, number: int, weights: Floats, target: Floats) -> Sites:
        return Sites(weights, target, self.predictors[number].system(weights, target))

    def precision(self, number: int, theta: Floats) -> Precision:
        """The prior of a predictor's coefficients."""
        return self.predictors[number].design.precision(self._model.split(theta)[number])

    def multiples(self, theta: Floats) -> Floats | float:
        """What the quadratics are multiplied by."""
        return 1.0

    def system(self, number: int, theta: Floats) -> GaussianSystem:
        """The sums of products of a predictor's quadratics."""
        return self.sites[number].system

    def scores(self, number: int, residuals: Floats) -> Floats:
        """The slopes of the rows' quadratics, which are independent if the model is right."""
        return self.sites[number].weights * residuals

    def factors(self, number: int, theta: Floats) -> Factors:
        """The normal posterior of a predictor's coefficients."""
        prior = self.precision(number, theta)
        return self.system(number, theta).factors(prior, self.multiples(theta))

    def given(self, draws: Draws) -> tuple[Factors, Floats]:
        """The mean's posterior given all else in some draws, and the weights of its quadratics."""
        weights = self.sites[0].weights[:, None] * self.multiples(draws.theta)
        return self.factors(0, draws.theta), weights

    def noise_precision(self, weights: Floats, theta: Floats) -> tuple[Ints, Floats]:
        """The entries in each row of the precision that those weights make: places, and values."""
        return np.arange(len(weights))[:, None], weights[:, None]

    def log_likelihoods(self, rows: Ints, eta: Floats, draws: Draws) -> Floats:
        """Those of some rows at standardised eta, where the quadratics are not exact."""
        raise NotImplementedError

    def noise_variance(self, factors: Factors) -> float:
        """What the covariance that some factors give is to be multiplied by."""
        return 1.0

    def log_prior(self, theta: Floats) -> Floats:
        """The prior density of theta."""
        pairs = zip(self.hyperparameters, theta, strict=True)
        return sum((one.log_prior(values) for one, values in pairs), np.zeros(theta.shape[1]))

    def _log_likelihood(self, theta: Floats) -> Floats:
        multiples = self.multiples(theta)
        totals = [
            self.system(number, theta).totals(self.precision(number, theta), multiples)
            for number in range(len(self.sites))
        ]
        return np.asarray(-np.sum(totals, axis=(0, 1)) / 2)

    def log_marginal(self, theta: Floats) -> Floats:
        """The log posterior of theta: exact if the model is conjugate."""
        return possible(self.log_prior(theta) + self._log_likelihood(theta))

    def draws(self, theta: Floats, coefs: list[Floats], rng: np.random.Generator) -> Draws:
        """The draws that some proposals give."""
        return Draws(theta, coefs, np.ones(theta.shape[1]))

    def settle(self, draws: Draws) -> None:
        """Fit the quadratics to draws from elsewhere, so that df is the posterior's."""
        some = slice(None, None, len(draws.noise) // _MATCHED or 1)
        theta = draws.theta[:, some]
        shares = np.full(theta.shape[1], 1 / theta.shape[1])
        self.match(theta, [coef[:, some] for coef in draws.coefs], shares)

    def degrees(self, number: int, theta: Floats) -> Floats:
        """The degrees of freedom of a predictor's coefficients, in the shape of their priors."""
        system, prior = self.system(number, theta), self.precision(number, theta)
        parts = system.in_parts(prior, self.multiples(theta))
        return np.hstack([factors.variances_and_degrees()[1] for _, factors in parts])

    def adjust_priors(self, number: int, mode: Floats, degrees: Floats) -> bool:
        """Widen weak priors that would flatten an effect, and hold any df. Returns if settled."""
        predictor, floor = self.predictors[number], self._floors[number]
        widened = predictor.widen(floor, mode, degrees) if np.isfinite(floor).any() else 0.0
        return predictor.hold_df(degrees) < 0.01 and widened < 0.1

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        """Pearson's statistic over its degrees of freedom, and those, from working residuals."""
        dof = max(len(residuals) - df, 1.0)
        return float(self.sites[number].weights @ residuals**2 / dof), dof

    def _normal_sites(self, eta: Floats) -> tuple[Sites, int]:
        """Those of normal noise, and the number of rows less that of unpenalised coefficients."""
        size, dof = self._model.response.size, len(eta) - self.mean.design.n_unpenalised
        if dof < 1:
            raise ValueError(
                "There are no more rows, counting duplicates once, than unpenalised coefficients. "
                "Use fewer terms."
            )
        return self._sites(0, size / self._model.mean_weight, eta), dof
