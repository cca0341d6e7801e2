"""Gaussian noise that varies, with the mean's coefficients integrated out for each draw of it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesspline.additive.inference.approximation import Draws, possible
from bayesspline.additive.inference.location_scale import LocationScale
from bayesspline.additive.inference.merging import equal_rows
from bayesspline.additive.inference.weighted import Weighed
from bayesspline.additive.matrix import Matrix
from bayesspline.additive.model import Specification
from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices
from bayesspline.solvers.mixed.system import Factors, GaussianSystem
from bayesspline.terms.base import Values

# The most multiplications in the sums of products for one draw.
_AFFORDABLE = 1e7
# Rows of equal noise are summed beforehand if they form at most so many classes, and if that
# takes at most so many numbers.
_CLASSES, _ROOM = 128, 2**24
# Where the mean's exact variance at each row costs more multiplications than this, the gradient
# takes it from a few fixed draws.
_EXACT, _PROBES = 1e6, 6
# The mean passes through a row whose log sd is this far below the typical one. A smaller sd would
# change only the rounding error.
_VANISHED = 9.0


def _classes(model: Specification, noise: Sequence[Values]) -> Ints | None:
    """Each row's class of rows with the same predictor of the noise, if there are few."""
    tie, mean = equal_rows(noise), model.designs[0]
    size = max(len(model.response.y), mean.size * (mean.n_shared + mean.n_own))
    return None if tie is None or tie.max() >= min(_CLASSES, len(tie) / 2, _ROOM / size) else tie


class Collapsed(LocationScale):
    """Only the noise's coefficients are approximated. Given them, the mean's posterior is exact."""

    latent = (1,)

    @staticmethod
    def is_affordable(model: Specification, covariates: Sequence[Sequence[Values]]) -> bool:
        """Whether each draw can have its own sums of products."""
        width = sum(term.width for term in model.designs[0].terms)
        cost = len(model.response.y) * width**2 / 2
        return cost < _AFFORDABLE or _classes(model, covariates[1]) is not None

    def check_quadratics(self, theta: Floats, rng: np.random.Generator) -> None:
        """The weights always need the same work."""

    @cached_property
    def _by_class(self) -> tuple[Matrix, Floats, Floats] | None:
        """Each class's row of the noise's design, its number of rows, and its sums of products."""
        noise = self.predictors[1]
        if (tie := _classes(self._model, noise.covariates)) is None:
            return None
        _, first, counts = np.unique(tie, return_index=True, return_counts=True)
        matrix = noise.design.matrix([values[first] for values in noise.covariates], slice(None))
        weights = (tie[:, None] == np.arange(len(first))) * np.exp(-2 * self._log_sd)
        return matrix, counts, self.mean.system(weights, self._y[:, 0]).products

    @cached_property
    def _least(self) -> float:
        return float(np.median(self._eta) - _VANISHED)

    def _log_sds(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        return ((rows, np.maximum(eta, self._least)) for rows, eta in super()._log_sds(coef))

    def _system_given(self, theta: Floats, coef: Floats) -> tuple[GaussianSystem, Floats]:
        """The mean's sums of products, and the sum of the rows' log sds."""
        if self._by_class is None:
            eta = np.maximum(self.predictors[1].at_rows(coef), self._least)
            weights = np.exp(-2 * (eta + self._log_sd))
            return self.mean.system(weights, self._y[:, 0]), eta.sum(axis=0)
        matrix, counts, products = self._by_class
        eta = np.maximum(matrix @ coef, self._least)
        return GaussianSystem(self.mean.pattern, products, mixing=np.exp(-2 * eta)), counts @ eta

    def _given_noise(self, theta: Floats, coef: Floats) -> tuple[Factors, Floats]:
        """The mean's posterior, and the log likelihood, for some coefficients of the noise."""
        system, log_sds = self._system_given(theta, coef)
        factors = system.factors(self.precision(0, theta))
        # Where the noise all but vanishes, rounding can leave a negative sum of squares.
        squares = np.where(factors.squares > 0, factors.squares, np.inf)
        return factors, -(factors.log_det + squares) / 2 - log_sds

    def given(self, draws: Draws) -> tuple[Factors, Floats]:
        eta = np.maximum(self.predictors[1].at_rows(draws.coefs[1]), self._least)
        return self._given_noise(draws.theta, draws.coefs[1])[0], np.exp(-2 * (eta + self._log_sd))

    def propose(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        coef, total, _ = self._draw(1, theta, rng)
        mean = rng.standard_normal((self.mean.design.size, len(total)))
        for part in slices(len(total), 32 * max(2**14 // self.mean.pattern.length, 1)):
            factors, log_likelihood = self._given_noise(theta[:, part], coef[:, part])
            mean[:, part] = factors.coefficients(mean[:, part])
            total[part] += log_likelihood
        return possible(self.log_prior(theta) + total), [mean, coef]

    @cached_property
    def _probes(self) -> Floats:
        """Columns whose outer products sum to the identity, or nearly."""
        size = self.mean.design.size
        if size**2 * (size + len(self._y)) < _EXACT:
            return np.eye(size)[..., None]
        return np.random.default_rng(0).standard_normal((size, _PROBES, 1)) / _PROBES**0.5

    def weigh(
        self,
        theta: Floats,
        factors: list[Factors],
        z: list[Floats],
        rng: np.random.Generator | None,
    ) -> Weighed:
        (own,), (white,), (size, count) = factors, z, (self.mean.design.size, theta.shape[1])
        coef = own.coefficients(white)
        given, total = self._given_noise(theta, coef)
        normals = np.zeros((size, self._probes.shape[1] + 2, count))
        normals[:, :-2] = self._probes
        normals[:, -1] = rng.standard_normal((size, count)) if rng else 0
        drawn = given.coefficients(normals)
        drawn[:, :-2] -= drawn[:, -2:-1]
        gradient = self._noise_gradient(theta, coef, np.ascontiguousarray(drawn[:, :-1]))
        ratio, slope = self._prior_over_normal(own, white, coef)
        log_weights = possible(self.log_prior(theta) + total + ratio)
        return Weighed([drawn[:, -1], coef], log_weights, [own.whiten(gradient - slope) + white])

    def _noise_gradient(self, theta: Floats, coef: Floats, probes: Floats) -> Floats:
        """That of the log likelihood, from the mean's deviations and, after them, its mean."""
        gradient, wide = np.zeros(coef.shape), probes.reshape(len(probes), -1)
        pieces = self.predictors[1].pieces(wide.shape[1])
        for (rows, fitted), (_, matrix) in zip(self.mean.fitted(wide), pieces, strict=True):
            residuals = fitted.reshape(len(fitted), *probes.shape[1:])
            residuals[:, -1] -= self._y[rows]
            squares, eta = np.einsum("ijk,ijk->ik", residuals, residuals), matrix @ coef
            slopes = squares * np.exp(-2 * (eta + self._log_sd[rows])) - 1
            matrix.add_transposed(np.where(eta > self._least, slopes, 0), gradient)
        return gradient
