"""The posterior given the scales: exact with one Gaussian sigma, and else approximate.

Each predictor's log likelihood is replaced by -weights * (target - eta)^2 / 2, row by row. The
coefficients then integrate out. A draw's log weight restores the difference. All is in the
standardised units of `Specification`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesspline.additive.inference.predictor import Predictor
from bayesspline.additive.model import Specification
from bayesspline.arrays import Floats
from bayesspline.progress import slices
from bayesspline.smoothing.priors import log_amplitude_prior
from bayesspline.solvers.mixed.system import GaussianSystem, Solved
from bayesspline.terms.base import Values

# The Fisher information of a log sd is 2. A little less makes the proposal safely wide.
_NOISE_INFORMATION = 1.7
# The most draws to which quadratics are fitted after sampling.
_MATCHED = 500
# About this many rows show how the curvature changes with a family's parameters.
_PROBED = 64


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

    log_scales: Floats
    coefs: list[Floats]
    noise: Floats
    route: str = ""
    precision: str = ""


def _possible(log_density: Floats) -> Floats:
    """Give no weight to scales so extreme that their factorisation broke down."""
    return np.nan_to_num(log_density, nan=-np.inf, posinf=-np.inf)


class Approximation(ABC):
    """The quadratic likelihoods of a model's predictors.

    Attributes
    ----------
    constants
        Each predictor's `constant`. Where the mean has none, the model is not centred.
    draws_each
        The number of draws that a proposal gives.
    """

    route = "importance sampling from a Gaussian approximation"
    draws_each = 1
    sites: list[Sites]

    def __init__(self, model: Specification, covariates: Sequence[Sequence[Values]]) -> None:
        self.predictors = [Predictor(*pair) for pair in zip(model.designs, covariates, strict=True)]
        self.mean, self._floors = self.predictors[0], [design.weak_sd for design in model.designs]
        self.constants = [predictor.constant() for predictor in self.predictors]
        self._model = model if self.constants[0].any() else replace(model, centre=0.0)
        self._prior_scales = np.array([scale.prior_scale for scale in model.scales])[:, None]
        response = model.response
        self._base = self._model.centre + self.mean.offset
        self._start((model.family.start(response.y, response.size) - self._base) / model.unit)
        for predictor, sites in zip(self.predictors, self.sites, strict=True):
            predictor.check_rank(sites.system)

    @staticmethod
    def of(model: Specification, covariates: Sequence[Sequence[Values]]) -> "Approximation":
        """The approximation that suits a model."""
        if not model.family.conjugate:
            return Matched(model, covariates)
        return (Conjugate if model.conjugate else LocationScale)(model, covariates)

    @property
    def model(self) -> Specification:
        """The model, with its weak priors as they stand."""
        return self._model.with_designs([predictor.design for predictor in self.predictors])

    @abstractmethod
    def _start(self, eta: Floats) -> None:
        """Make the first `sites`, from a predictor that is near the data."""

    @abstractmethod
    def propose(self, log_scales: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        """The log of the posterior over a proposal of coefficients for each column, and those."""

    @abstractmethod
    def match(self, log_scales: Floats, coefs: list[Floats], shares: Floats) -> float:
        """Fit the quadratics to weighted draws, and return how far the predictors moved."""

    @abstractmethod
    def improve(self, centre: Floats, rng: np.random.Generator) -> float:
        """One Newton step at one value of the scales. Returns how far it went."""

    @property
    def can_propose(self) -> bool:
        """Whether `propose` serves this model."""
        return True

    def _sites(self, number: int, weights: Floats, target: Floats) -> Sites:
        return Sites(weights, target, self.predictors[number].system(weights, target))

    def _precisions(self, number: int, log_scales: Floats) -> Floats:
        return self.predictors[number].design.precisions(self._model.split(log_scales)[number])

    def _solve(self, number: int, log_scales: Floats, rng: np.random.Generator | None) -> Solved:
        return self.sites[number].system.solve(self._precisions(number, log_scales), rng)

    def _log_prior(self, log_scales: Floats) -> Floats:
        return np.asarray(log_amplitude_prior(log_scales, self._prior_scales).sum(axis=0))

    def _log_likelihood(self, log_scales: Floats) -> Floats:
        solved = (self._solve(number, log_scales, None) for number in range(len(self.sites)))
        return -np.sum([log_det + squares for log_det, squares, _ in solved], axis=0) / 2

    def log_marginal(self, log_scales: Floats) -> Floats:
        """The log posterior of each column of scales: exact if the model is conjugate."""
        return _possible(self._log_prior(log_scales) + self._log_likelihood(log_scales))

    def draws(self, log_scales: Floats, coefs: list[Floats], rng: np.random.Generator) -> Draws:
        """The draws that some proposals give."""
        return Draws(log_scales, coefs, np.ones(log_scales.shape[1]))

    def settle(self, draws: Draws) -> None:
        """Fit the quadratics to draws from elsewhere, so that df is the posterior's."""
        some = slice(None, None, len(draws.noise) // _MATCHED or 1)
        log_scales = draws.log_scales[:, some]
        shares = np.full(log_scales.shape[1], 1 / log_scales.shape[1])
        self.match(log_scales, [coef[:, some] for coef in draws.coefs], shares)

    def mode(self, number: int, centre: Floats, rng: np.random.Generator) -> Floats:
        """A predictor's coefficients at one value of the scales."""
        return self._solve(number, centre[:, None], rng).draws[0, :, 0]

    def degrees(self, number: int, log_scales: Floats) -> Floats:
        """The degrees of freedom of a predictor's coefficients, in the shape of their priors."""
        return self.sites[number].system.degrees(self._precisions(number, log_scales))

    def widen(self, centre: Floats, rng: np.random.Generator) -> float:
        """Widen each weak prior that would flatten a strong effect. Returns the largest change."""
        changes = [
            self.predictors[number].widen(
                floor, self.mode(number, centre, rng), self.degrees(number, centre[:, None])[:, 0]
            )
            for number, floor in enumerate(self._floors)
            if np.isfinite(floor).any()
        ]
        return max(changes, default=0.0)

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        """Pearson's statistic over its degrees of freedom, and those, from working residuals."""
        dof = max(len(residuals) - df, 1.0)
        return float(self.sites[number].weights @ residuals**2 / dof), dof


class _Normal(Approximation):
    """Gaussian noise, whose likelihood for the mean is quadratic already."""

    def _start(self, eta: Floats) -> None:
        size, design = self._model.response.size, self.mean.design
        self.sites = [self._sites(0, size / size.mean(), eta)]
        self._dof = len(eta) - len(design.unpenalised)
        if self._dof < 1:
            raise ValueError(
                "There are no more rows, counting duplicates once, than unpenalised coefficients. "
                "Use fewer terms."
            )


class Conjugate(_Normal):
    """One Gaussian sigma, which integrates out with the coefficients."""

    route = "exact given the scales, with importance sampling over them"
    draws_each = 2

    def _above_rounding(self, squares: Floats) -> Floats:
        return squares.clip(1e-13 * self._dof)

    def _log_likelihood(self, log_scales: Floats) -> Floats:
        log_det, squares, _ = self._solve(0, log_scales, None)
        return np.asarray(-(log_det + self._dof * np.log(self._above_rounding(squares))) / 2)

    def propose(self, log_scales: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        return self.log_marginal(log_scales), []

    def match(self, log_scales: Floats, coefs: list[Floats], shares: Floats) -> float:
        return 0.0

    def improve(self, centre: Floats, rng: np.random.Generator) -> float:
        return 0.0

    def draws(self, log_scales: Floats, coefs: list[Floats], rng: np.random.Generator) -> Draws:
        """An antithetic pair of draws for each column, side by side."""
        _, squares, parts = self._solve(0, log_scales, rng)
        noise = np.sqrt(self._above_rounding(squares) / rng.chisquare(self._dof, len(squares)))
        # In place: with thousands of groups these draws are most of the memory in use.
        coef = parts.swapaxes(0, 1).reshape(parts.shape[1], -1)
        for part in slices(len(coef), 64):
            mean, deviation = parts[0, part].copy(), parts[1, part] * noise
            coef[part, ::2], coef[part, 1::2] = mean + deviation, mean - deviation
        return Draws(log_scales.repeat(2, axis=1), [coef], noise.repeat(2))

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        return 1.0, self._dof


class LocationScale(_Normal):
    """Gaussian noise with a predictor for its log sd. Given that, the mean's posterior is exact."""

    def _start(self, eta: Floats) -> None:
        super()._start(eta)
        self._relative, self._eta = self.sites[0].weights[:, None], np.zeros((len(eta), 1))
        self.sites.append(self._sites(1, np.full(len(eta), _NOISE_INFORMATION), 0 * eta))

    @property
    def can_propose(self) -> bool:
        return not any(predictor.design.n_groups for predictor in self.predictors)

    def propose(self, log_scales: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        noise, sites = self.predictors[1], self.sites[1]
        own = self._solve(1, log_scales, rng)
        coef = own.draws.sum(axis=0)
        eta = noise.at_rows(coef)
        log_sd = eta + noise.offset[:, None]
        system = self.mean.system(self._relative * np.exp(-2 * log_sd), self.sites[0].target)
        mean = system.solve(self._precisions(0, log_scales), rng)
        deviance = own.log_det + own.squares + mean.log_det + mean.squares + 2 * log_sd.sum(axis=0)
        deviance -= sites.weights @ (sites.target[:, None] - eta) ** 2
        return _possible(self._log_prior(log_scales) - deviance / 2), [mean.draws.sum(axis=0), coef]

    def match(self, log_scales: Floats, coefs: list[Floats], shares: Floats) -> float:
        return self._match(
            self.mean.at_rows(coefs[0]), self.predictors[1].at_rows(coefs[1]), shares
        )

    def _match(self, fitted: Floats, eta: Floats, shares: Floats) -> float:
        before, noise, target = self._eta, self.predictors[1], self.sites[0].target
        weights = self._relative * np.exp(-2 * (eta + noise.offset[:, None]))
        slope = (weights * (target[:, None] - fitted) ** 2) @ shares - 1
        leverage = (weights * (fitted - fitted @ shares[:, None]) ** 2) @ shares
        information = _NOISE_INFORMATION * (1 - leverage).clip(0.2, 1)
        self._eta = eta @ shares[:, None]
        self.sites = [
            self._sites(0, 1 / ((1 / weights) @ shares), target),
            self._sites(1, information, self._eta[:, 0] + slope / information),
        ]
        return float(np.sqrt(np.mean((self._eta - before) ** 2)))

    def improve(self, centre: Floats, rng: np.random.Generator) -> float:
        mean, deviation = self._solve(0, centre[:, None].repeat(32, axis=1), rng).draws
        # The noise is fitted to residuals that include the mean's own uncertainty.
        fitted = self.mean.at_rows(np.hstack([mean + deviation, mean - deviation]))
        # A full step can overshoot so far that the next one does too.
        step = self.predictors[1].at_rows(self.mode(1, centre, rng)[:, None]) - self._eta
        eta = self._eta + step * min(1.0, 1 / np.abs(step).max(initial=1e-300))
        return self._match(fitted, eta.repeat(64, axis=1), np.full(64, 1 / 64))


class Matched(Approximation):
    """Any family, through quadratics that match its likelihood where the posterior lies."""

    def _start(self, eta: Floats) -> None:
        response = self._model.response
        self._y, self._size = response.y[:, None], response.size[:, None]
        self._frequency, self._eta = response.frequency, eta[:, None]
        log_scales = np.zeros((len(self._prior_scales), 1))
        self._match([(slice(None), self._eta)], log_scales, np.ones(1))

    def _parameters(self, log_scales: Floats) -> list[Floats]:
        scales = np.exp(self._model.split(log_scales)[-1].clip(-9, 9))
        pairs = zip(self._model.family.parameters, scales, strict=True)
        return [parameter.value(scale) for parameter, scale in pairs]

    def _at(self, rows: slice, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The first arguments of the family's methods."""
        scaled = eta if self._model.unit == 1 else eta * self._model.unit
        return self._y[rows], self._size[rows], scaled + self._base[rows, None]

    def _match(
        self, chunks: Iterable[tuple[slice, Floats]], log_scales: Floats, shares: Floats
    ) -> None:
        """Take each row's quadratic from the regression of its slope on weighted draws of eta.

        By Stein's identity that matches the posterior's mean and variance. The average curvature
        would make a skewed posterior too narrow, as where binary data separate.
        """
        slope, curvature, centre = np.empty((3, len(self._y)))
        parameters, unit = self._parameters(log_scales), self._model.unit
        for rows, eta in chunks:
            first, second = self._model.family.derivatives(*self._at(rows, eta), *parameters)
            slope[rows], centre[rows] = unit * (first @ shares), eta @ shares
            curvature[rows] = unit**2 * (second @ shares)
            if len(shares) > 1:
                deviation = eta - centre[rows, None]
                secant = -unit * ((deviation * first) @ shares) / (deviation**2 @ shares + 1e-300)
                curvature[rows] = secant.clip(0.05 * curvature[rows], curvature[rows])
        curvature = np.maximum(curvature, 1e-8)
        self._eta = centre[:, None]
        self._matched_curvature = np.sum(self._curvature(log_scales) * shares)
        self.sites = [self._sites(0, curvature * self._frequency, centre + slope / curvature)]

    def _curvature(self, log_scales: Floats) -> Floats:
        """The likelihood's curvature over some rows, for each column's parameters."""
        rows, parameters = (
            slice(None, None, len(self._y) // _PROBED + 1),
            self._parameters(log_scales),
        )
        second = self._model.family.derivatives(*self._at(rows, self._eta[rows]), *parameters)[1]
        return np.asarray(self._frequency[rows] @ second.clip(1e-8))

    def _solve_scaled(
        self, log_scales: Floats, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats, Floats]:
        """Solve with the quadratics scaled to follow the family's parameters.

        Returns their log likelihood with the coefficients integrated out, any draws, and the scale.
        """
        factor = self._curvature(log_scales) / self._matched_curvature
        log_det, squares, draws = self.sites[0].system.solve(
            self._precisions(0, log_scales) / factor, rng
        )
        return -(log_det + factor * squares) / 2, draws[0] + draws[1] / np.sqrt(factor), factor

    def _misfit(self, rows: slice, eta: Floats, log_scales: Floats, factor: Floats) -> Floats:
        """The true log likelihood of some rows, less that of their quadratics."""
        (sites,), parameters = self.sites, self._parameters(log_scales)
        densities = self._model.family.log_density(*self._at(rows, eta), *parameters)
        squares = sites.weights[rows] @ (sites.target[rows, None] - eta) ** 2
        return np.asarray(self._frequency[rows] @ densities + factor * squares / 2)

    def _log_likelihood(self, log_scales: Floats) -> Floats:
        total, _, factor = self._solve_scaled(log_scales, None)
        if self._model.family.parameters:
            own = self._model.split(log_scales)[-1]
            _, first, index = np.unique(own, axis=1, return_index=True, return_inverse=True)
            total += self._misfit(slice(None), self._eta, log_scales[:, first], factor[first])[
                index.ravel()
            ]
        return total

    def propose(self, log_scales: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        total, coef, factor = self._solve_scaled(log_scales, rng)
        for rows, eta in self.mean.fitted(coef):
            total += self._misfit(rows, eta, log_scales, factor)
        return _possible(self._log_prior(log_scales) + total), [coef]

    def match(self, log_scales: Floats, coefs: list[Floats], shares: Floats) -> float:
        before = self._eta
        chunks: Iterable[tuple[slice, Floats]] = self.mean.fitted(coefs[0])
        if len(shares) == 1:  # A full Newton step can overshoot until exp overflows.
            chunks = ((rows, eta.clip(before[rows] - 3, before[rows] + 3)) for rows, eta in chunks)
        self._match(chunks, log_scales, shares)
        return float(np.sqrt(np.mean((self._eta - before) ** 2)))

    def improve(self, centre: Floats, rng: np.random.Generator) -> float:
        return self.match(centre[:, None], [self.mode(0, centre, rng)[:, None]], np.ones(1))

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        variance = self.sites[0].weights / self._frequency
        # The floor keeps one rare event from passing for a wider spread in all rows.
        squares = (variance * residuals) ** 2 / np.maximum(variance, 0.1)
        dof = max(float(self._frequency.sum()) - df, 1.0)
        return float(self._frequency @ squares / dof), dof
