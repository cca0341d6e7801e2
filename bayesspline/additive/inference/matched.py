"""Any family, through quadratics that match its likelihood where the posterior lies."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from bayesspline.additive.inference.approximation import Draws
from bayesspline.additive.inference.weighted import Weighted
from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices
from bayesspline.solvers.mixed.system import Factors

# About this many rows show how the curvature changes with a family's parameters.
_PROBED = 128
# The posterior variance of a predictor from which its likelihood may be far from quadratic.
_SKEWED = 0.05
_ROWS = 2**14


class Matched(Weighted):
    """The quadratics are multiplied so as to follow the family's other parameters."""

    # How far a row's predictors may move in one step. A full one can overshoot until exp overflows.
    _REACH: tuple[float, ...] = (3.0,)

    def _start(self, eta: Floats) -> None:
        response = self._model.response
        columns = np.array([response.y, response.size, self._base, response.frequency])[..., None]
        self._columns = {np.dtype(float): columns, np.dtype(np.float32): columns.astype(np.float32)}
        self._frequency = response.frequency
        etas = [eta[:, None], *(0 * eta[:, None] for _ in self.predictors[1:])]
        self._at_mode(etas, np.array([[one.start] for one in self.hyperparameters]).reshape(-1, 1))

    def _parameters(self, theta: Floats) -> list[Floats]:
        return self._model.parameters_at(theta)

    def _arguments(
        self, rows: slice | Ints, etas: Sequence[Floats], parameters: list[Floats]
    ) -> tuple[Floats, ...]:
        """Those of the family's methods."""
        eta, unit = etas[0], self._model.unit
        y, size, base, _ = self._columns[eta.dtype][:, rows]
        return y, size, (eta if unit == 1 else eta * unit) + base, *parameters

    def _row_terms(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], slopes: bool
    ) -> list[Floats]:
        family, frequency = self._model.family, self._columns[etas[0].dtype][3, rows]
        arguments = self._arguments(rows, etas, parameters)
        if slopes:
            return [family.slope(*arguments) * (frequency * self._model.unit)]
        return [frequency[:, 0] @ family.log_density(*arguments)]

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats, Floats]:
        """The distinct pairs of y and size, as columns, and how often each counts."""
        response = self._model.response
        pairs, place = np.unique(response.y + 1j * response.size, return_inverse=True)
        return pairs.real[:, None], pairs.imag[:, None], np.bincount(place, response.frequency)

    def _log_constant(self, parameters: list[Floats]) -> Floats | float:
        if not parameters:
            return 0.0
        family, response = self._model.family, self._model.response
        first = family.log_constant(response.y[:1, None], response.size[:1, None], *parameters)
        if np.ndim(first) < 2:  # It is the same for every row.
            return self._frequency.sum() * first
        y, size, counts = self._distinct
        parts = slices(len(y), 16 * _ROWS // len(parameters[0]))
        return sum(counts[k] @ family.log_constant(y[k], size[k], *parameters) for k in parts)

    def _quadratics(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], shares: Floats
    ) -> list[tuple[Floats, Floats]]:
        """Each predictor's slope and curvature at some rows, over weighted draws.

        The curvature is that of the regression of the slope on eta. By Stein's identity that
        matches the posterior's mean and variance. The average curvature would make a skewed
        posterior too narrow, as where binary data separate.
        """
        eta, unit, family = etas[0], self._model.unit, self._model.family
        derivatives = family.derivatives if len(shares) > 1 else family.cautious_derivatives
        first, second = derivatives(*self._arguments(rows, etas, parameters))
        curvature = unit**2 * (second @ shares)
        if len(shares) > 1:
            deviation = eta - eta @ shares[:, None]
            secant = -unit * ((deviation * first) @ shares) / (deviation**2 @ shares + 1e-300)
            # Draws of the parameters add noise to the regression, and only a skewed row needs it.
            if parameters:
                secant = np.where(deviation**2 @ shares > _SKEWED, secant, curvature)
            curvature = secant.clip(0.05 * curvature, curvature)
        return [(unit * (first @ shares), curvature)]

    def _match(
        self, chunks: Iterable[tuple[slice, list[Floats]]], theta: Floats, shares: Floats
    ) -> None:
        slopes, curvatures, centres = np.empty((3, len(self.predictors), len(self._base)))
        parameters = self._parameters(theta)
        for rows, etas in chunks:
            centres[:, rows] = [eta @ shares for eta in etas]
            found = self._quadratics(rows, etas, parameters, shares)
            slopes[:, rows], curvatures[:, rows] = zip(*found, strict=True)
        curvatures = np.maximum(curvatures, 1e-8)
        self._etas = [centre[:, None] for centre in centres]
        self._matched_curvature = np.sum(self._curvature(theta) * shares)
        pairs = zip(self._frequency * curvatures, centres + slopes / curvatures, strict=True)
        self.sites = [self._sites(number, *pair) for number, pair in enumerate(pairs)]

    def _at_mode(self, etas: list[Floats], theta: Floats) -> None:
        chunks = ((rows, [eta[rows] for eta in etas]) for rows in slices(len(etas[0]), _ROWS))
        self._match(chunks, theta, np.ones(1))

    def _curvature(self, theta: Floats) -> Floats | float:
        """The total curvature of some rows, as it depends on the family's parameters."""
        if not (parameters := self._parameters(theta)):
            return 1.0
        rows = slice(None, None, len(self._base) // _PROBED + 1)
        arguments = self._arguments(rows, [eta[rows] for eta in self._etas], parameters)
        second = self._model.family.derivatives(*arguments)[1] * self._model.unit**2
        return np.asarray(self._frequency[rows] @ np.maximum(second, 1e-8))

    def multiples(self, theta: Floats) -> Floats | float:
        return self._curvature(theta) / self._matched_curvature

    def _log_likelihood(self, theta: Floats) -> Floats:
        total = super()._log_likelihood(theta)
        if not self._model.constant_parameters:
            return total
        # The quadratics are off by a constant, which depends on the family's parameters.
        theta = theta if np.ptp(self._model.split(theta)[-1], axis=1).any() else theta[:, :1]
        parameters = self._parameters(theta)
        for rows in slices(len(self._base), 2 * _ROWS // theta.shape[1]):
            total += self._row_terms(rows, [eta[rows] for eta in self._etas], parameters, False)[0]
        pairs = zip(self.sites, self._etas, strict=True)
        squares = sum(sites.weights @ (sites.target - eta[:, 0]) ** 2 for sites, eta in pairs)
        return total + self._log_constant(parameters) + self.multiples(theta) * squares / 2

    def match(self, theta: Floats, coefs: list[Floats], shares: Floats) -> None:
        if self._misfit is None:
            streams = (one.fitted(own) for one, own in zip(self.predictors, coefs, strict=True))
            chunks = ((own[0][0], [eta for _, eta in own]) for own in zip(*streams, strict=True))
            self._match(chunks, theta, shares)

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        parts = zip(self.predictors, factors, self._etas, self._REACH, strict=True)
        steps = [(one.at_rows(own.mean()) - eta).clip(-far, far) for one, own, eta, far in parts]
        size = max(np.sqrt(np.mean(step**2)) for step in steps)
        tolerance = min(0.05, 10 / np.sqrt(len(self._base)))
        if self._model.family.parameters:
            # With little noise, a small step is many sds.
            tolerance /= max(1.0, np.median(self.sites[0].weights / self._frequency) / 16) ** 0.5
        if size > tolerance / 4 or self._model.family.parameters:
            self._at_mode([eta + step for eta, step in zip(self._etas, steps, strict=True)], centre)
        return bool(size < tolerance)

    def log_likelihoods(self, rows: Ints, eta: Floats, draws: Draws) -> Floats:
        etas = [eta]
        for one, coef in zip(self.predictors[1:], draws.coefs[1:], strict=True):
            etas.append(one.design.matrix(one.covariates, rows) @ coef)
        arguments = self._arguments(rows, etas, self._parameters(draws.theta))
        return self._frequency[rows, None] * self._model.family.log_likelihood(*arguments)

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        variance = self.sites[number].weights / self._frequency
        # The floor keeps one rare event from passing for a wider spread in all rows.
        floor = max(0.1, variance.mean()) if self._model.family.parameters else 0.1
        squares = (variance * residuals) ** 2 / np.maximum(variance, floor)
        dof = max(float(self._frequency.sum()) - df, 1.0)
        return float(self._frequency @ squares / dof), dof
