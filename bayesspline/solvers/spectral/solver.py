"""The solver for a curve in a basis."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.penalties import Penalty
from bayesspline.basis.ppform import PPForm
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.basis.tails import Tails
from bayesspline.progress import slices, track
from bayesspline.solvers.base import CHUNK, LOWEST_RHO, Degrees, Moments, Pointwise, Residuals
from bayesspline.solvers.spectral.spectrum import Spectrum
from bayesspline.solvers.spectral.triangles import piece_triangles, reduce_rows

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


def space_rows(space: FunctionSpace, rows: Floats) -> Floats:
    """Restate rows [R, z] over a pp-form's functions as rows over a space's."""
    return np.column_stack([space.restrict(rows[:, :-1]), rows[:, -1]])


def decompose(space: FunctionSpace, penalty: Penalty | None, rows: Floats, most: int) -> Spectrum:
    """The spectrum of rows from `reduce_rows`. No penalty means least squares."""
    if penalty is None:
        return Spectrum.of(space_rows(space, rows), None, np.eye(space.size), most)
    return Spectrum.of(space_rows(space, rows), space.root(penalty), space.null(penalty), most)


class ModeProcess:
    """The `Process` whose curves are sums of fixed functions with independent coefficients.

    The functions are the combinations of a pp-form's in the columns of `modes`. Beyond the knots
    the curves have `tails` too.
    """

    def __init__(
        self, ppform: PPForm, modes: Floats, spectrum: Spectrum, tails: Tails | None
    ) -> None:
        self.ppform, self.modes, self.spectrum, self._tails = ppform, modes, spectrum, tails
        self.smoothness = ppform.degree
        self._sampling = False

    def _coefficients(self, rho: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.spectrum.moments(rho)
        return mean, self.spectrum.strength[:, None] * variance**2 if self._sampling else variance

    def _inverse_lam(self, rho: Floats) -> Floats:
        return np.exp(-np.maximum(rho, LOWEST_RHO) - self.spectrum.log_unit)

    def tail_variance(self, points: Floats, rho: Floats, deriv: int) -> Floats | float:
        """The variance that the tails add, with an axis for the points and then those of rho."""
        if self._tails is None or not self._tails.beyond(points).any():
            return 0.0
        return np.multiply.outer(
            self._tails.covariance(points, points, deriv), self._inverse_lam(rho)
        )

    def _chunks(self, points: Floats, deriv: int, lanes: int) -> Iterator[tuple[slice, Floats]]:
        """Stream the functions' values."""
        for where in track(
            slices(len(points), max(CHUNK // max(self.modes.shape[1], lanes), 64)), "Evaluating"
        ):
            yield where, self.ppform.evaluate(points[where], self.modes, deriv)

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        coef = self.modes @ (self._coefficients(rho)[0] @ weights)
        return self.ppform.evaluate(points, coef[:, None], deriv)[:, 0]

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        mean, variance = self._coefficients(rho)
        for where, values in self._chunks(points, deriv, len(rho)):
            beyond = self.tail_variance(points[where], rho, deriv)
            yield Moments(where, values @ mean, values**2 @ variance + beyond)

    def sample(
        self, points: Floats, rho: Floats, counts: Ints, deriv: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        mean, variance = self._coefficients(rho)
        nodes = np.repeat(np.arange(len(rho)), counts)
        design = self.ppform.sparse(*self.ppform.local(points, deriv))
        tails = self._tails.columns(points, deriv) if self._tails else np.empty(0)
        for batch in track(
            slices(len(nodes), max(4 * CHUNK // max(len(points), len(mean)), 2)), "Drawing"
        ):
            node = nodes[batch]
            shocks = np.sqrt(variance[:, node]) * rng.standard_normal((len(mean), len(node)))
            deviation = design @ (self.modes @ shocks)
            if tails.size:
                normals = rng.standard_normal((tails.shape[1], len(node)))
                deviation += tails @ (normals * np.sqrt(self._inverse_lam(rho[node])))
            yield node, design @ (self.modes @ mean[:, node]), deviation

    def _functional(
        self, loadings: Floats, a: float, b: float, deriv: int, rho: Floats
    ) -> tuple[Floats, Floats]:
        """The moments of a sum of the modes, plus a derivative of the tails at b less that at a."""
        mean, variance = self._coefficients(rho)
        beyond = 0.0
        if self._tails:
            pairs = self._tails.covariance(np.array([a, b, a]), np.array([a, b, b]), deriv)
            beyond = max(float(pairs @ [1, 1, -2]), 0.0)
        return loadings @ mean, loadings**2 @ variance + beyond * self._inverse_lam(rho)

    def integral(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        return self._functional(self.ppform.integrals(a, b) @ self.modes, a, b, -1, rho)

    def difference(self, a: float, b: float, rho: Floats) -> tuple[Floats, Floats]:
        at_a, at_b = self.ppform.evaluate(np.array([a, b]), self.modes)
        return self._functional(at_b - at_a, a, b, 0, rho)

    def polynomial(self, rho: Floats, weights: Floats) -> "PPoly":
        return self.ppform.polynomial(self.modes @ (self._coefficients(rho)[0] @ weights))

    def estimator(self) -> Pointwise:
        other = copy.copy(self)
        other._sampling, other._tails = True, None
        return other


class Decomposed(ModeProcess):
    """The `Profile` and `Process` of a spectrum over a spline space."""

    def __init__(self, space: FunctionSpace, penalty: Penalty | None, spectrum: Spectrum) -> None:
        self.space = space
        super().__init__(space.ppform, space.expand(spectrum.modes), spectrum, space.tails(penalty))
        self.null_size, self.log_unit = spectrum.null_size, spectrum.log_unit
        self.max_df = int(np.count_nonzero(spectrum.strength))
        seen = spectrum.strength[self.null_size :]
        # Where the data see no penalised function, any scale will do for the prior.
        seen = seen[seen > 0] if seen.any() else np.ones(1)
        self.prior_trace = float(seen.sum())
        self.span = math.log(seen.min()), math.log(self.prior_trace)
        self.null_squares = spectrum.leftover + float(np.sum(spectrum.z[self.null_size :] ** 2))

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        return self.spectrum.evidence(rho)

    def degrees(self, rho: Floats) -> Degrees:
        return self.spectrum.degrees(rho)


class Spectral(Decomposed):
    """The `Solver` for a spline space with a penalty, or with none.

    Parameters
    ----------
    x, y, weights
        Sorted distinct x, with y and weights.
    space, penalty
        The curves allowed, and their roughness.
    """

    def __init__(
        self, x: Floats, y: Floats, weights: Floats, space: FunctionSpace, penalty: Penalty | None
    ) -> None:
        self.x, self.y, self.weights, self.space, self._penalty = x, y, weights, space, penalty
        spectrum = self._decompose(weights)
        if np.count_nonzero(spectrum.strength) == len(x):
            spectrum = replace(spectrum, leftover=0.0)  # It interpolates, but for rounding.
        super().__init__(space, penalty, spectrum)

    def _decompose(self, weights: Floats) -> Spectrum:
        ppform = self.space.ppform
        rows = reduce_rows(ppform, piece_triangles(ppform, self.x, self.y, weights)[0])
        return decompose(self.space, self._penalty, rows, len(self.x))

    def null_log_det(self, weights: Floats) -> float:
        return (
            self.spectrum if np.array_equal(weights, self.weights) else self._decompose(weights)
        ).null_log_det

    def residuals(self, rho: Floats) -> Iterator[Residuals]:
        # Each is its value at lam = 0 plus what lam adds, which keeps digits when both are tiny.
        variance, share = self.spectrum.shares(rho)
        strength = self.spectrum.strength
        inverse = np.divide(1.0, strength, out=np.zeros_like(strength), where=strength > 0)
        fitted = np.sqrt(inverse) * self.spectrum.z
        for where, values in self._chunks(self.x, 0, len(rho)):
            weighted = values**2 * self.weights[where, None] * (strength > 0)
            residual_share = 1 - weighted @ inverse
            loose = (np.abs(residual_share) > 1e-10) & (self.max_df < len(self.x))
            residual = (loose * (self.y[where] - values @ fitted))[:, None] + values @ (
                fitted[:, None] * share
            )
            residual_share = (loose * residual_share)[:, None] + weighted @ (
                inverse[:, None] * share
            )
            yield Residuals(
                where, residual, weighted @ variance / self.weights[where, None], residual_share
            )

    def covariance(self, points: Floats, rho: float, deriv: int) -> Floats:
        variance = self.spectrum.shares(np.array([rho]))[0][:, 0] * (self.spectrum.strength > 0)
        left = self.ppform.evaluate(points, self.modes, deriv) * variance
        return np.hstack([left @ values.T for _, values in self._chunks(self.x, 0, 1)])
