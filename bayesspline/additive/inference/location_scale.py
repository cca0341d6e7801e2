"""Gaussian noise with a predictor for its log sd."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesspline.additive.inference.weighted import Weighted
from bayesspline.arrays import Floats
from bayesspline.solvers.mixed.system import Factors

# The Fisher information of a log sd is 2. A little less makes the proposal safely wide.
_NOISE_INFORMATION = 1.7
_PAIRS = 8


class LocationScale(Weighted):
    """Both predictors have quadratics. With many rows, the noise hardly changes the mean's."""

    latent: tuple[int, ...] = (0, 1)
    least_efficiency = 0.1

    def _start(self, eta: Floats) -> None:
        sites, _ = self._normal_sites(eta)
        self._eta = np.zeros((len(eta), 1))
        self._y = eta[:, None]
        self._log_sd = (self.predictors[1].offset - np.log(sites.weights) / 2)[:, None]
        self.sites = [sites, self._sites(1, np.full(len(eta), _NOISE_INFORMATION), 0 * eta)]

    def _row_terms(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], slopes: bool
    ) -> list[Floats]:
        mean, eta = etas
        inverse = np.exp(-self._log_sd[rows].astype(eta.dtype) - eta)
        scores = (self._y[rows].astype(eta.dtype) - mean) * inverse
        if slopes:
            return [scores * inverse, scores**2 - 1]
        return [-np.einsum("ij,ij->j", scores, scores) / 2 - eta.sum(axis=0)]

    def _means(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Stream the mean's predictor."""
        return self.mean.fitted(coef)

    def _squares_of(self, noise: Floats) -> Floats:
        """The squares from which the noise's sd is learnt, given it in units of that."""
        return noise**2

    def _log_sds(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Stream the noise's predictor."""
        return self.predictors[1].fitted(coef)

    def match(self, theta: Floats, coefs: list[Floats], shares: Floats) -> None:
        pairs = zip(self._means(coefs[0]), self._log_sds(coefs[1]), strict=True)
        parts = [self._moments(rows, fitted, eta, shares) for (rows, fitted), (_, eta) in pairs]
        eta, variance, squares, leverage = np.hstack(parts)
        # A row that the mean can pass through says little of its own sd, as in REML.
        self._match(eta, variance, squares, (1 - leverage).clip(0.1, 1) ** 2)

    def _moments(self, rows: slice, fitted: Floats, eta: Floats, shares: Floats) -> Floats:
        """Each row's mean eta, noise variance, squared score and leverage."""
        variance = np.exp(2 * (eta + self._log_sd[rows]))
        squares = self._squares_of((self._y[rows] - fitted) / np.sqrt(variance))
        leverage = self._squares_of((fitted - fitted @ shares[:, None]) / np.sqrt(variance))
        pieces = eta, variance, squares, leverage
        return np.array([one @ shares if one.shape[1] > 1 else one[:, 0] for one in pieces])

    def _match(self, eta: Floats, variance: Floats, squares: Floats, share: Floats) -> None:
        """`share` is how much of a row's information on its sd is left by the fit of the mean."""
        # Half of it is the observed information, which is far larger where y has heavy tails.
        information = _NOISE_INFORMATION * share * (1 + squares) / 2
        self._eta = eta[:, None]
        self.sites = [
            self._sites(0, 1 / variance, self._y[:, 0]),
            self._sites(1, information, eta + (squares - 1) / information),
        ]

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        ratio, dof = super().dispersion(number, residuals, df)
        scores = self.sites[number].weights * residuals
        return float(scores @ scores / (2 * dof)) if number else ratio, dof

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        # The noise is fitted to residuals that include the mean's own uncertainty. The same draws
        # in every step let the steps settle.
        z = np.random.default_rng(0).standard_normal((self.mean.design.size, _PAIRS, 1))
        coef = factors[0].coefficients(np.hstack([z, -z]))[..., 0]
        step = self.predictors[1].at_rows(factors[1].mean()) - self._eta
        # A full step can overshoot so far that the next one does too.
        eta = self._eta + step * min(1.0, 1 / np.abs(step).max(initial=1e-300))
        shares = np.full(2 * _PAIRS, 0.5 / _PAIRS)
        before, parts = self.sites[1].target, self._means(coef)
        eta, variance, squares, leverage = np.hstack(
            [self._moments(rows, own, eta[rows], shares) for rows, own in parts]
        )
        # More information than is there keeps the steps short.
        self._match(eta, variance, squares, (1 - leverage).clip(0.2, 1))
        moves = step, self.sites[1].target - before
        return all(
            np.mean(move**2) < limit**2 for move, limit in zip(moves, (0.03, 0.2), strict=True)
        )
