"""Any family, through quadratics that match its likelihood where the posterior lies."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayesspline.additive.inference.weighted import Weighted
from bayesspline.arrays import Floats
from bayesspline.progress import slices
from bayesspline.solvers.mixed.system import Factors

# About this many rows show how the curvature changes with a family's parameters.
_PROBED = 64
_ROWS = 2**14


class Matched(Weighted):
    """The quadratics are multiplied so as to follow the family's other parameters."""

    def _start(self, eta: Floats) -> None:
        response = self._model.response
        columns = np.array([response.y, response.size, self._base, response.frequency])[..., None]
        self._columns = {np.dtype(float): columns, np.dtype(np.float32): columns.astype(np.float32)}
        self._frequency = response.frequency
        if self._model.family.parameters:
            self._distinct, place = np.unique(response.y + 1j * response.size, return_inverse=True)
            self._counts = np.bincount(place, response.frequency)
        self._at_mode(eta[:, None], np.zeros((len(self.hyperparameters), 1)))

    def _parameters(self, theta: Floats) -> list[Floats]:
        pairs = zip(self._model.family.parameters, self._model.split(theta)[-1], strict=True)
        return [parameter.value(np.exp(values.clip(-9, 9))) for parameter, values in pairs]

    def _at(self, rows: slice, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The first arguments of the family's methods."""
        y, size, base, _ = self._columns[eta.dtype][:, rows]
        return y, size, (eta if self._model.unit == 1 else eta * self._model.unit) + base

    def _row_terms(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], slopes: bool
    ) -> list[Floats]:
        family, frequency = self._model.family, self._columns[etas[0].dtype][3, rows]
        arguments = *self._at(rows, etas[0]), *parameters
        if slopes:
            return [family.slope(*arguments) * (frequency * self._model.unit)]
        return [frequency[:, 0] @ family.log_density(*arguments)]

    def _log_constant(self, parameters: list[Floats]) -> Floats | float:
        if not parameters:
            return 0.0
        y, size = self._distinct.real[:, None], self._distinct.imag[:, None]
        constants = self._model.family.log_constant(y, size, *parameters)
        return self._counts @ constants if np.ndim(constants) else 0.0

    def _match(self, chunks: Iterable[tuple[slice, Floats]], theta: Floats, shares: Floats) -> None:
        """Take each row's quadratic from the regression of its slope on weighted draws of eta.

        By Stein's identity that matches the posterior's mean and variance. The average curvature
        would make a skewed posterior too narrow, as where binary data separate.
        """
        slope, curvature, centre = np.empty((3, len(self._base)))
        parameters, unit = self._parameters(theta), self._model.unit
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
        self._matched_curvature = np.sum(self._curvature(theta) * shares)
        self.sites = [self._sites(0, self._frequency * curvature, centre + slope / curvature)]

    def _at_mode(self, eta: Floats, theta: Floats) -> None:
        self._match(((rows, eta[rows]) for rows in slices(len(eta), _ROWS)), theta, np.ones(1))

    def _curvature(self, theta: Floats) -> Floats | float:
        """The total curvature of some rows, as it depends on the family's parameters."""
        if not (parameters := self._parameters(theta)):
            return 1.0
        rows = slice(None, None, len(self._eta) // _PROBED + 1)
        second = self._model.family.derivatives(*self._at(rows, self._eta[rows]), *parameters)[1]
        return np.asarray(self._frequency[rows] @ np.maximum(second, 1e-8))

    def _multiples(self, theta: Floats) -> Floats | float:
        return self._curvature(theta) / self._matched_curvature

    def _log_likelihood(self, theta: Floats) -> Floats:
        total = super()._log_likelihood(theta)
        if not self._model.family.parameters:
            return total
        # The quadratics are off by a constant, which depends on the family's parameters.
        own, (sites,) = self._model.split(theta)[-1], self.sites
        theta = theta if np.ptp(own, axis=1).any() else theta[:, :1]
        parameters = self._parameters(theta)
        for rows in slices(len(self._eta), 2 * _ROWS // theta.shape[1]):
            total += self._row_terms(rows, [self._eta[rows]], parameters, False)[0]
        squares = sites.weights @ (sites.target - self._eta[:, 0]) ** 2
        return total + self._log_constant(parameters) + self._multiples(theta) * squares / 2

    def match(self, theta: Floats, coefs: list[Floats], shares: Floats) -> None:
        if not self._negligible:
            self._match(self.mean.fitted(coefs[0]), theta, shares)

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        # A full Newton step can overshoot until exp overflows.
        step = (self.mean.at_rows(factors[0].mean()) - self._eta).clip(-3, 3)
        size, tolerance = np.sqrt(np.mean(step**2)), min(0.05, 10 / np.sqrt(len(step)))
        if size > tolerance / 4 or self._model.family.parameters:
            self._at_mode(self._eta + step, centre)
        return bool(size < tolerance)

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        variance = self.sites[0].weights / self._frequency
        # The floor keeps one rare event from passing for a wider spread in all rows.
        squares = (variance * residuals) ** 2 / np.maximum(variance, 0.1)
        dof = max(float(self._frequency.sum()) - df, 1.0)
        return float(self._frequency @ squares / dof), dof
