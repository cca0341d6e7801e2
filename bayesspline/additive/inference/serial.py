"""Gaussian noise that is correlated in time.

Its precision Q is tridiagonal, so X'QX is a weighted sum of the squares of the rows, and of the
differences between neighbours. The weights are Q's row sums, and minus its off-diagonal entries.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from bayesspline.additive.inference.approximation import Approximation
from bayesspline.additive.inference.collapsed import Collapsed
from bayesspline.additive.inference.conjugate import Conjugate
from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed.products import Rows
from bayesspline.solvers.mixed.system import Factors, GaussianSystem
from bayesspline.terms.serial import Series

_ROWS = 2**12
# For each unit in the range of the log gaps, so many nodes give about eight digits.
_NODES = 5


class Serial(Approximation):
    """The weights are smooth in the log of a gap, so sums at a few gaps serve all correlations."""

    _correlation = np.array([0.5])
    _expansion: tuple[Floats, Floats] | None = None

    @cached_property
    def series(self) -> Series:
        """The order of the rows."""
        return self.mean.design.series(self.mean.covariates)

    def correlation(self, theta: Floats) -> Floats:
        """That at the median gap."""
        return self.mean.design.correlation(theta)

    @cached_property
    def _interpolation(self) -> tuple[Floats, Floats]:
        """Some gaps, and the shares of each in the rows' own. A first row has none."""
        linked, logs = np.isfinite(self.series.gaps), np.log(self.series.finite_gaps).round(9)
        nodes = np.unique(logs[linked])
        count = math.ceil(_NODES * np.ptp(nodes)) + 5
        if len(nodes) <= count:
            shares = logs[:, None] == nodes
        else:
            nodes = nodes[0] + np.ptp(nodes) * (1 + np.polynomial.chebyshev.chebpts2(count)) / 2
            interpolator = BarycentricInterpolator(nodes, np.eye(count), rng=0)
            shares = np.vstack([interpolator(logs[rows]) for rows in slices(len(logs), _ROWS)])
        return np.exp(nodes)[:, None], 1.0 * shares * linked[:, None]

    @cached_property
    def _counts(self) -> Floats:
        return np.asarray(self._interpolation[1].sum(axis=0))

    def _squares(self, weights: Floats, scale: Floats, differences: bool) -> Floats:
        """The sums of products of the rows times `scale`, or of their differences."""
        mean, target = self.mean, self.sites[0].target * scale
        products = np.zeros((mean.pattern.length, weights.shape[1]))
        for part in track(slices(len(scale), _ROWS), "Reading rows"):
            rows, y = self._scaled(np.arange(part.start, part.stop), scale), target[part]
            if differences:
                previous = self.series.previous[part]
                before, y = self._scaled(previous, scale), y - target[previous]
                rows = rows._replace(dense=rows.dense - before.dense, own=rows.own - before.own)
            mean.pattern.add(products, rows, y, np.ascontiguousarray(weights[part]))
        return products

    def _scaled(self, places: np.ndarray, scale: Floats) -> Rows:
        rows = self.mean.design.matrix(self.mean.covariates, places).filled(self.mean.pattern)
        scale = scale[places, None]
        return rows._replace(dense=rows.dense * scale, own=rows.own * scale)

    def system(self, number: int, theta: Floats) -> GaussianSystem:
        if number:
            return super().system(number, theta)
        (gaps, shares), weights = self._interpolation, self.sites[0].weights
        if self._expansion is None or self._expansion[0] is not weights:
            scale, both = np.sqrt(weights), shares + self.series.of_following(shares)
            levels = self._squares(both, scale, False)
            steps = self._squares(shares / self.series.finite_gaps[:, None], scale, True)
            self._expansion = weights, np.hstack([self.sites[0].system.products, levels, steps])
        carried = self.correlation(theta) ** gaps
        parts = np.ones(theta.shape[1]), -carried / (1 + carried), gaps * carried / (1 - carried**2)
        return GaussianSystem(self.mean.pattern, self._expansion[1], mixing=np.vstack(parts))

    def log_prior(self, theta: Floats) -> Floats:
        """With it, the noise's normalising constant, which no coefficient affects."""
        rates = 2 * self._interpolation[0] * np.log(self.correlation(theta))
        return super().log_prior(theta) - self._counts @ np.log(-np.expm1(rates)) / 2

    def noise_precision(self, weights: Floats, theta: Floats) -> tuple[Ints, Floats]:
        series, scale = self.series, np.sqrt(weights)
        diagonal, beside = series.precision(self.correlation(theta))
        beside = -beside * scale * scale[series.previous]
        places = np.column_stack([np.arange(len(scale)), series.previous, series.following])
        return places, np.stack([diagonal * weights, beside, series.of_following(beside)], axis=1)

    def scores(self, number: int, residuals: Floats) -> Floats:
        if number:
            return super().scores(number, residuals)
        noise = (np.sqrt(self.sites[0].weights) * residuals)[:, None]
        return self.series.innovations(noise, self._correlation)[:, 0]


class SerialConjugate(Serial, Conjugate):
    """With one sigma."""

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        self._correlation = self.correlation(centre)
        return True


class SerialCollapsed(Serial, Collapsed):
    """With a predictor for the log sd.

    The data fix the innovations' sd far better than the noise's. So as the correlation moves from
    where the quadratics were fitted, they follow it with the innovations' sd held.
    """

    _shifted: tuple[Floats, Floats] | None = None

    def _shift(self, theta: Floats) -> Floats:
        """The change in the log sd."""
        fitted = np.mean(np.log1p(-(self._correlation**2)))
        return np.asarray(fitted - np.log1p(-(self.correlation(theta) ** 2))) / 2

    def system(self, number: int, theta: Floats) -> GaussianSystem:
        shift = self._shift(theta)
        if not number:
            system = super().system(0, theta)
            return replace(system, mixing=system.mixing * np.exp(-2 * shift))
        noise, (weights, target, _) = self.predictors[1], self.sites[1]
        if self._shifted is None or self._shifted[0] is not target:
            products = [noise.system(weights, target + step).products for step in (-1, 0, 1)]
            self._shifted = target, np.hstack(products)
        # The sums are quadratic in the shift.
        mixing = np.array([shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2])
        return GaussianSystem(noise.pattern, self._shifted[1], mixing=mixing)

    def _log_likelihood(self, theta: Floats) -> Floats:
        return super()._log_likelihood(theta) - len(self._y) * self._shift(theta)

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        self._correlation = self.correlation(centre)
        return super().improve(centre, factors)

    def match(self, theta: Floats, coefs: list[Floats], shares: Floats) -> None:
        self._correlation = self.correlation(theta)
        super().match(theta, coefs, shares)

    def _means(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        yield slice(None), self.mean.at_rows(coef)

    def _log_sds(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        yield slice(None), np.maximum(self.predictors[1].at_rows(coef), self._least)

    def _squares_of(self, noise: Floats) -> Floats:
        return self.series.innovations(noise, self._correlation) ** 2

    def _system_given(self, theta: Floats, coef: Floats) -> tuple[GaussianSystem, Floats]:
        eta, series = np.maximum(self.predictors[1].at_rows(coef), self._least), self.series
        scale, ones = np.exp(-eta - self._log_sd), np.ones(len(eta))
        diagonal, beside = series.precision(self.correlation(theta))
        beside *= scale * scale[series.previous]
        sums = diagonal * scale**2 - beside - series.of_following(beside)
        products = self._squares(sums, ones, False) + self._squares(beside, ones, True)
        return GaussianSystem(self.mean.pattern, products), eta.sum(axis=0)

    def _noise_gradient(self, theta: Floats, coef: Floats, probes: Floats) -> Floats:
        eta, gradient = self.predictors[1].at_rows(coef), np.zeros(coef.shape)
        noise = self.mean.at_rows(probes.reshape(len(probes), -1)).reshape(-1, *probes.shape[1:])
        noise[:, -1] -= self._y
        noise *= np.exp(-np.maximum(eta, self._least) - self._log_sd)[:, None]
        squares = np.einsum("ijk,ijk->ik", noise, self.series.solve(noise, self.correlation(theta)))
        slopes = np.where(eta > self._least, squares - 1, 0)
        for rows, matrix in self.predictors[1].pieces(coef.shape[1]):
            matrix.add_transposed(slopes[rows], gradient)
        return gradient
