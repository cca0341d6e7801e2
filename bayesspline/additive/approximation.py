"""The posterior given the hyperparameters: exact with Gaussian noise, and else approximate.

Each predictor's log likelihood is replaced by -weights * (target - eta)^2 / 2, row by row. The
coefficients then integrate out. A draw's log weight restores the difference.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayesspline.additive.families import Gaussian
from bayesspline.additive.model import Draws, Specification
from bayesspline.arrays import Floats
from bayesspline.progress import slices
from bayesspline.smoothing.priors import log_amplitude_prior
from bayesspline.solvers.mixed.arrow import Arrow

# The Fisher information of a log sd is 2. A little less makes the proposal safely wide.
_NOISE_INFORMATION = 1.7


class Sites(NamedTuple):
    """A quadratic log likelihood for each row, and its sums of products."""

    weights: Floats
    target: Floats
    arrow: Arrow


def _possible(log_density: Floats) -> Floats:
    """Give no weight to scales so extreme that their factorisation broke down."""
    return np.nan_to_num(log_density, nan=-np.inf, posinf=-np.inf)


class Approximation:
    """The quadratic likelihoods of a model's predictors, in standardised units."""

    def __init__(self, model: Specification) -> None:
        self.model, self.mean, response = model, model.predictors[0], model.response
        self.gaussian = isinstance(model.family, Gaussian)
        self.varying = len(model.predictors) > 1
        self._base = (model.centre + self.mean.rows.offset)[:, None]
        self._y = response.y[:, None]
        self._size = response.size[:, None]
        self._power = response.power[:, None]
        self._eta = (model.family.start(self._y, self._size) - self._base) / model.unit
        if self.gaussian:
            self.sites = [self._sites(0, response.size / model.weight_unit, self._eta[:, 0])]
        else:
            self.sites = [self._matched([(slice(None), self._eta)], np.ones(1), np.ones(1))]
        self.mean.check_rank(self.sites[0].arrow)
        self.dof = len(response.y) - int(
            np.count_nonzero((self.mean.fixed == 0) & (self.mean.governor < 0))
        )
        if self.gaussian and self.dof < 1:
            raise ValueError(
                "There are no more rows, counting duplicates once, than unpenalised coefficients. "
                "Use fewer terms."
            )
        if self.varying:
            self._relative = self.sites[0].weights[:, None]
            self.sites.append(
                self._sites(
                    1, np.full(len(response.y), _NOISE_INFORMATION), np.zeros(len(response.y))
                )
            )
            model.predictors[1].check_rank(self.sites[1].arrow)
        self._prior_scales = np.array([scale.prior for scale in model.scales])[:, None]

    def _sites(self, number: int, weights: Floats, target: Floats) -> Sites:
        return Sites(weights, target, self.model.predictors[number].arrow(weights, target))

    def _matched(
        self, blocks: Iterable[tuple[slice, Floats]], shape: Floats, shares: Floats
    ) -> Sites:
        """The quadratic whose slope is the regression of the true one on weighted draws of eta.

        By Stein's identity that matches the posterior's mean and variance. The average curvature
        would make a skewed posterior too narrow, as where binary data separate.
        """
        slope, curvature, centre = np.empty((3, len(self._y)))
        for rows, eta in blocks:
            first, second = self.model.family.slopes(
                self._y[rows], self._size[rows], eta + self._base[rows], shape
            )
            slope[rows] = first @ shares
            centre[rows] = eta @ shares
            curvature[rows] = second @ shares
            if len(shares) > 1:
                spread = eta - centre[rows, None]
                secant = -(spread * first) @ shares / (spread**2 @ shares + 1e-300)
                curvature[rows] = secant.clip(0.05 * curvature[rows], curvature[rows])
        curvature = np.maximum(curvature, 1e-8)
        self._eta = centre[:, None]
        return self._sites(0, curvature * self._power[:, 0], centre + slope / curvature)

    def _shape(self, log_scales: Floats) -> Floats:
        rest = self.model.split(log_scales)[-1]
        return np.exp(-2 * rest[0].clip(-9, 9)) if len(rest) else np.ones(log_scales.shape[1])

    def log_prior(self, log_scales: Floats) -> Floats:
        """The log prior density of each column of hyperparameters."""
        return np.asarray(log_amplitude_prior(log_scales, self._prior_scales).sum(axis=0))

    def _solve(
        self,
        number: int,
        log_scales: Floats,
        rng: np.random.Generator | None,
        arrow: Arrow | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        prior = self.model.predictors[number].precisions(self.model.split(log_scales)[number])
        return (arrow or self.sites[number].arrow).solve(prior, rng)

    def log_marginal(self, log_scales: Floats) -> Floats:
        """The log posterior of the hyperparameters: exact if the model is conjugate."""
        total = self.log_prior(log_scales)
        for number in range(len(self.sites)):
            log_det, squares, _ = self._solve(number, log_scales, None)
            total -= (
                log_det
                + (
                    self.dof * np.log(np.maximum(squares, 1e-13 * self.dof))
                    if self.model.conjugate
                    else squares
                )
            ) / 2
        if self.model.family.extra == "shape":
            shapes, index = np.unique(self._shape(log_scales), return_inverse=True)
            total += (
                self._power[:, 0]
                @ self.model.family.kernel(self._y, self._size, self._eta + self._base, shapes)
            )[index]
        return _possible(total)

    def conjugate_draws(
        self, log_scales: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """An antithetic pair of draws of the coefficients for each column, and their sigma."""
        _, squares, pairs = self._solve(0, log_scales, rng)
        noise = np.sqrt(np.maximum(squares, 0) / rng.chisquare(self.dof, len(squares)))
        # In place: with thousands of groups these draws are most of the memory in use.
        for part in slices(pairs.shape[1], 64):
            mean, deviation = pairs[0, part], pairs[1, part] * noise
            pairs[:, part] = mean + deviation, mean - deviation
        return pairs.swapaxes(0, 1).reshape(pairs.shape[1], -1), np.tile(noise, 2)

    def draw(self, log_scales: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        """Coefficients for each column, and the log of the posterior over their proposal."""
        last = len(self.sites) - 1
        log_det, squares, parts = self._solve(last, log_scales, rng)
        total = self.log_prior(log_scales) - (log_det + squares) / 2
        coef = parts.sum(axis=0)
        sites = self.sites[last]
        if self.varying:
            eta = self.model.predictors[1].at_rows(coef)
            log_sd = eta + self.model.predictors[1].rows.offset[:, None]
            arrow = self.mean.arrow(self._relative * np.exp(-2 * log_sd), self.sites[0].target)
            log_det, squares, parts = self._solve(0, log_scales, rng, arrow)
            total += (
                sites.weights @ (sites.target[:, None] - eta) ** 2 / 2
                - log_sd.sum(axis=0)
                - (log_det + squares) / 2
            )
            return _possible(total), [parts.sum(axis=0), coef]
        shape = self._shape(log_scales)
        for rows, eta in self.mean.fitted(coef):
            total += self._power[rows, 0] @ self.model.family.kernel(
                self._y[rows], self._size[rows], eta + self._base[rows], shape
            )
            total += sites.weights[rows] @ (sites.target[rows, None] - eta) ** 2 / 2
        return _possible(total), [coef]

    def match(self, log_scales: Floats, coefs: list[Floats], shares: Floats) -> float:
        """Fit the quadratics to weighted draws, and return how far the predictors moved."""
        before = self._eta
        if not self.varying:
            blocks: Iterable[tuple[slice, Floats]] = self.mean.fitted(coefs[0])
            if len(shares) == 1:  # A full Newton step can overshoot until exp overflows.
                blocks = (
                    (rows, eta.clip(before[rows] - 3, before[rows] + 3)) for rows, eta in blocks
                )
            self.sites = [self._matched(blocks, self._shape(log_scales), shares)]
            return float(np.sqrt(np.mean((self._eta - before) ** 2)))
        noise, target = self.model.predictors[1], self.sites[0].target
        eta, fitted = noise.at_rows(coefs[1]), self.mean.at_rows(coefs[0])
        weights = self._relative * np.exp(-2 * (eta + noise.rows.offset[:, None]))
        slope = (weights * (target[:, None] - fitted) ** 2) @ shares - 1
        leverage = (weights * (fitted - fitted @ shares[:, None]) ** 2) @ shares
        information = _NOISE_INFORMATION * (1 - leverage).clip(0.2, 1)
        self._eta = eta @ shares[:, None]
        self.sites = [
            self._sites(0, 1 / ((1 / weights) @ shares), target),
            self._sites(1, information, self._eta[:, 0] + slope / information),
        ]
        return float(np.sqrt(np.mean((self._eta - before) ** 2)))

    def settle(self, draws: Draws) -> None:
        """Fit the quadratics to final draws, so that df and residuals are the posterior's."""
        some = slice(None, None, len(draws.noise) // 500 or 1)
        log_scales = draws.log_scales[:, some]
        if not self.model.conjugate:
            shares = np.full(log_scales.shape[1], 1 / log_scales.shape[1])
            self.match(log_scales, [coef[:, some] for coef in draws.coefs], shares)

    def improve(self, centre: Floats, rng: np.random.Generator) -> float:
        """One Newton step at one value of the hyperparameters. Returns how far it went."""
        log_scales = np.repeat(centre[:, None], 32 if self.varying else 1, axis=1)
        coefs = [self._solve(number, log_scales, rng)[2] for number in range(len(self.sites))]
        # The noise is fitted to residuals that include the mean's own uncertainty.
        chosen = (
            [np.hstack([coefs[0].sum(axis=0), coefs[0][0] - coefs[0][1]]), np.tile(coefs[1][0], 2)]
            if self.varying
            else [coefs[0][0]]
        )
        return self.match(log_scales, chosen, np.full(chosen[0].shape[1], 1 / chosen[0].shape[1]))

    def mode(self, centre: Floats, rng: np.random.Generator) -> Floats:
        """The mean's coefficients at one value of the hyperparameters."""
        return self._solve(0, centre[:, None], rng)[2][0, :, 0]

    def residuals(self, number: int, coef: Floats) -> Floats:
        """A predictor's working residuals."""
        return (
            self.sites[number].target - self.model.predictors[number].at_rows(coef[:, None])[:, 0]
        )

    def dispersion(self, coef: Floats, df: float) -> tuple[float, float]:
        """Pearson's statistic over its degrees of freedom, and the chance of one as large."""
        eta = self.mean.at_rows(coef) + self._base
        slope, variance = self.model.family.slopes(self._y, self._size, eta, None)
        # The floor keeps one rare event from passing for a wider spread in all rows.
        statistic = float(np.sum(self._power * slope**2 / np.maximum(variance, 0.1)))
        dof = max(float(self._power.sum()) - df, 1.0)
        return statistic / dof, float(chdtrc(dof, statistic))

    def degrees(self, number: int, log_scales: Floats) -> Floats:
        """Each smooth's degrees of freedom, (terms, columns), from a slope of the determinant."""
        predictor, step = self.model.predictors[number], 1e-5
        prior = predictor.precisions(self.model.split(log_scales)[number])
        masks = np.array(
            [np.zeros(len(prior)), *(predictor.owners == term.label for term in predictor.terms)]
        )
        log_det = self.sites[number].arrow.solve(
            np.hstack([prior * np.exp(step * mask)[:, None] for mask in masks])
        )[0]
        log_det = log_det.reshape(len(masks), -1)
        flat = masks[1:] @ (prior == 0)
        return flat - (log_det[1:] - log_det[0]) / step
