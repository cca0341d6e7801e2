"""Approximations whose draws of coefficients are weighed by the true likelihood."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesspline.additive.inference.approximation import Approximation, possible
from bayesspline.arrays import Floats
from bayesspline.solvers.mixed.system import Factors

# Single precision is used if it moves log weights apart by less than this.
_ROUNDING = 0.01
# With so many rows, weights are left out if their logs have a smaller sd than this.
_MANY_ROWS, _NEGLIGIBLE = 20_000, 0.1


class Weighed(NamedTuple):
    """Coefficients, the log of the posterior over their normal, and its gradient in their z."""

    coefs: list[Floats]
    log_weights: Floats
    gradients: list[Floats]


class Weighted(Approximation):
    """A predictor's coefficients are the mean of its factors plus inv(L') z.

    Attributes
    ----------
    latent
        The numbers of the predictors whose z a Markov chain must move.
    """

    latent: tuple[int, ...] = (0,)
    _dtype: Any = np.float64
    # If the weights are not needed, how the quadratics' error depends on the family's parameters.
    _misfit: Floats | None = None

    @abstractmethod
    def _row_terms(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], slopes: bool
    ) -> list[Floats]:
        """The log likelihood of some rows, or with `slopes` its slope in each predictor at each."""

    def _parameters(self, theta: Floats) -> list[Floats]:
        """The family's parameters beside the predictors."""
        return []

    def _log_constant(self, parameters: list[Floats]) -> Floats | float:
        """The part of the log likelihood that depends on those alone."""
        return 0.0

    def _likelihood(
        self,
        theta: Floats,
        coefs: list[Floats],
        dtype: Any,
        value: bool = True,
        slopes: bool = False,
    ) -> tuple[Floats, list[Floats]]:
        """The true log likelihood if `value`, and if `slopes` its gradient in the coefficients."""
        count, parameters = theta.shape[1], self._parameters(theta)
        total = np.zeros(count) + (self._log_constant(parameters) if value else 0.0)
        coefs, parameters = (
            [np.ascontiguousarray(a, dtype) for a in own] for own in (coefs, parameters)
        )
        gradients = [np.zeros(coef.shape, dtype) for coef in coefs if slopes]
        for pieces in zip(*(one.pieces(count, dtype) for one in self.predictors), strict=True):
            rows, matrices = pieces[0][0], [matrix for _, matrix in pieces]
            etas = [matrix @ coef for matrix, coef in zip(matrices, coefs, strict=True)]
            if value:
                total += self._row_terms(rows, etas, parameters, False)[0]
            if slopes:
                found = self._row_terms(rows, etas, parameters, True)
                for matrix, slope, gradient in zip(matrices, found, gradients, strict=True):
                    matrix.add_transposed(slope, gradient)
        return total, gradients

    @staticmethod
    def _prior_over_normal(factors: Factors, z: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """The log of the coefficients' prior over their normal, and the slope of their penalty."""
        slope = factors.penalty_slope(coef)
        squares = np.einsum("ij,ij->j", z, z) - np.einsum("ij,ij->j", coef, slope)
        return (squares - factors.log_det) / 2, slope

    def weigh(
        self,
        theta: Floats,
        factors: list[Factors],
        z: list[Floats],
        rng: np.random.Generator | None,
    ) -> Weighed:
        """The state at the `latent` predictors' z. With no `rng`, only its gradients count."""
        coefs = [own.coefficients(white) for own, white in zip(factors, z, strict=True)]
        total, gradients = self._likelihood(theta, coefs, self._dtype, rng is not None, slopes=True)
        for k, own in enumerate(factors):
            ratio, slope = self._prior_over_normal(own, z[k], coefs[k])
            total, gradients[k] = total + ratio, own.whiten(gradients[k] - slope) + z[k]
        return Weighed(coefs, possible(total + self.log_prior(theta)) if rng else total, gradients)

    def _draw(
        self, number: int, theta: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Coefficients, their log prior over their normal, and the quadratics' evidence."""
        system, count = self.system(number, theta), theta.shape[1]
        coef, (ratio, evidence) = np.empty((system.pattern.size, count)), np.empty((2, count))
        for part, factors in system.in_parts(self.precision(number, theta), self.multiples(theta)):
            z = rng.standard_normal((len(coef), len(factors.squares)))
            coef[:, part] = own = factors.coefficients(z)
            ratio[part] = self._prior_over_normal(factors, z, own)[0]
            evidence[part] = -(factors.log_det + factors.squares) / 2
        return coef, ratio, evidence

    def _draw_all(
        self, theta: Floats, rng: np.random.Generator
    ) -> tuple[list[Floats], Floats, Floats]:
        drawn = [self._draw(number, theta, rng) for number in range(len(self.sites))]
        coefs, ratios, evidences = zip(*drawn, strict=True)
        return list(coefs), np.sum(ratios, axis=0), np.sum(evidences, axis=0)

    def _powers(self, theta: Floats) -> Floats:
        """The terms of a quadratic in the family's hyperparameters."""
        own = np.vstack([np.ones(theta.shape[1]), self._model.split(theta - self._typical)[-1]])
        first, second = np.tril_indices(len(own))
        return np.asarray(own[first] * own[second])

    def propose(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        coefs, ratio, evidence = self._draw_all(theta, rng)
        if self._misfit is None:
            evidence = ratio + self._likelihood(theta, coefs, self._dtype)[0]
        else:
            evidence += self._misfit @ self._powers(theta)
        return possible(self.log_prior(theta) + evidence), coefs

    def check_quadratics(self, theta: Floats, rng: np.random.Generator) -> None:
        """See whether the weights are needed at all, and if so whether single precision will do."""
        self._typical = theta.mean(axis=1, keepdims=True)
        powers = self._powers(theta)
        many = len(self._base) >= _MANY_ROWS and 3 * len(powers) <= theta.shape[1]
        theta = theta if many else theta[:, :8]
        coefs, ratio, evidence = self._draw_all(theta, rng)
        exact = self._likelihood(theta, coefs, np.float64)[0]
        if many and np.isfinite(gaps := exact + ratio - evidence).all():
            misfit = np.linalg.lstsq(powers.T, gaps - gaps.mean())[0]
            error = np.std(gaps - misfit @ powers, ddof=len(powers))
            if error < _NEGLIGIBLE:
                self._misfit = misfit
                self.route = (
                    f"a Gaussian approximation, whose log density is off by an sd of {error:.2g}, "
                    "with importance sampling over the scales"
                )
                return
        rounded = self._likelihood(theta[:, :8], [coef[:, :8] for coef in coefs], np.float32)[0]
        if np.ptp(rounded - exact[:8]) < _ROUNDING:
            self._dtype = np.float32
