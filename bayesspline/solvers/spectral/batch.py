"""Many curves with the same x and weights: one decomposition, then O(n) for each lam."""

import math
from collections.abc import Iterator

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled_sums
from bayesspline.solvers.base import BatchSolver, Degrees, Moments
from bayesspline.solvers.spectral.solver import Spectral
from bayesspline.solvers.spectral.spectrum import Spectrum
from bayesspline.solvers.statespace.batch import StateSpaceBatch
from bayesspline.solvers.statespace.solver import StateSpace

# An eigenvalue of the smoother keeps eleven digits if it is this far from both 0 and 1.
_CLEAR = 1e-5
# The most by which interpolation between the knots may magnify an error at them.
_MAGNIFIES = 1e4
_MOST_VALUES = 2**22


class Design:
    """The Demmler-Reinsch form of a solver, with its y left open.

    Attributes
    ----------
    solver, spectrum
        The solver and its spectrum.
    vectors
        The modes at the data, times sqrt(weights) and of unit length. Unseen ones are zero.
    """

    def __init__(self, solver: Spectral | StateSpace, spectrum: Spectrum, vectors: Floats) -> None:
        self.solver, self.spectrum, self.vectors = solver, spectrum, vectors
        self._recent: tuple[tuple[bytes, int], Floats | None] | None = None

    @classmethod
    def in_basis(cls, solver: Spectral) -> Design:
        """The design of a fit in a basis."""
        seen = solver.spectrum.strength > 0
        values = solver.ppform.evaluate(solver.x, solver.modes[:, seen])
        # The columns are orthogonal but for rounding. QR removes that, strongest first.
        turn, top = np.linalg.qr(values * np.sqrt(solver.weights)[:, None])
        vectors = np.zeros((len(solver.x), len(seen)))
        vectors[:, seen] = turn * np.sign(np.diag(top))
        return cls(solver, solver.spectrum, vectors)

    @classmethod
    def at_knots(cls, solver: StateSpace) -> Design | None:
        """The design with a knot at every x, or None if it fails to reproduce the filter.

        The modes are the eigenvectors of the smoother matrix. One lam resolves ten decades of
        the spectrum, and a smaller one takes over for the modes that are left.
        """
        x = solver.x
        root = np.sqrt(solver.weights)
        free = solver.null_size
        powers = np.vander((x - np.average(x, weights=solver.weights)) / np.ptp(x), free, True)
        turn = np.linalg.qr(powers * root[:, None], mode="complete")[0]
        vectors = [turn[:, :free]]
        strength = [np.ones(free)]
        rest = turn[:, free:]
        rho = math.log(solver.prior_trace * _CLEAR)
        while rest.size:
            if rho < solver.span[0] - 25:
                return None
            scaled = rest * root[:, None]
            shares, turn = np.linalg.eigh(scaled.T @ solver.covariance(x, rho, 0) @ scaled)
            clear, rest = shares > _CLEAR, rest @ turn
            vectors.append(rest[:, clear])
            strength.append(math.exp(rho) * shares[clear] / (1 - shares[clear]))
            rest, rho = rest[:, ~clear], rho + 2 * math.log(_CLEAR)
        unit, values = np.hstack(vectors), np.concatenate(strength)
        scan = np.linspace(*solver.span, 15)
        log_det, squares = solver.evidence(np.append(scan, np.inf))
        modes = unit * np.outer(1 / root, np.sqrt(values))
        z = (root * solver.y) @ unit
        spectrum = Spectrum(modes, values, z, free, 0.0, log_det[-1], solver.log_unit)
        ours = spectrum.evidence(scan)
        agree = np.allclose(ours[0], log_det[:-1], 0, 1e-6) and np.allclose(
            ours[1], squares[:-1], 1e-8, 0
        )
        return cls(solver, spectrum, unit) if agree else None

    def functions(self, points: Floats, deriv: int) -> Floats | None:
        """The modes at some points, or None where only the filter is accurate or quick."""
        if isinstance(self.solver, Spectral):
            return self.solver.ppform.evaluate(points, self.solver.modes, deriv)
        if points.ndim > 1 or len(points) * len(self.solver.x) > _MOST_VALUES:
            return None
        key, recent = (points.tobytes(), deriv), self._recent
        if recent is None or recent[0] != key:
            recent = self._recent = key, self._interpolate(points, deriv)
        return recent[1]

    def _interpolate(self, points: Floats, deriv: int) -> Floats | None:
        solver = self.solver
        if deriv == 0 and np.array_equal(points, solver.x):
            return self.spectrum.modes
        distinct, place = np.unique(points, return_inverse=True)
        if np.isnan(distinct[-1]):
            return None
        cardinal = solver.covariance(distinct, -np.inf, deriv) * solver.weights
        size = np.abs(cardinal).sum(axis=1).max() * (np.ptp(solver.x) / len(solver.x)) ** deriv
        return (cardinal @ self.spectrum.modes)[place] if size < _MAGNIFIES else None


@compiled_sums
def _paired(rows: Floats, values: Floats, which: Ints) -> Floats:
    """out[k, c] = rows[c] . values[which[k, c]]."""
    out = np.empty(which.shape)
    for c in range(len(rows)):
        for k in range(len(which)):
            if k and which[k, c] == which[k - 1, c]:
                out[k, c] = out[k - 1, c]
                continue
            total, other = 0.0, values[which[k, c]]
            for i in range(rows.shape[1]):
                total += rows[c, i] * other[i]
            out[k, c] = total
    return out


@compiled_sums
def _averaged(weights: Floats, values: Floats, which: Ints) -> Floats:
    """out[c] = the sum over k of weights[k, c] values[which[k, c]]."""
    out = np.zeros((which.shape[1], values.shape[1]))
    for c in range(len(out)):
        for k in range(len(which)):
            weight, other = weights[k, c], values[which[k, c]]
            for i in range(values.shape[1] if weight else 0):
                out[c, i] += weight * other[i]
    return out


class SharedBatch:
    """The `BatchSolver` of curves that have one `Design`.

    Parameters
    ----------
    design
        What they share.
    data
        x, y and weights, of shape (3, curves, rows) and padded with NaN.
    """

    def __init__(self, design: Design, data: Floats) -> None:
        solver = design.solver
        each = np.zeros(data.shape[1], dtype=np.intp)
        self._design, self._spectrum, self.null_size = design, design.spectrum, solver.null_size
        self.max_df, self.log_unit = solver.max_df + each, solver.log_unit + each
        self._data, self.smoothness = data, solver.smoothness
        self.prior_trace = solver.prior_trace + each
        self.span = solver.span[0] + each, solver.span[1] + each
        y = data[1, :, : len(solver.x)] * np.sqrt(solver.weights)
        self._z, self._leftover = y @ design.vectors, 0.0 * each
        if solver.max_df < len(solver.x):
            y -= self._z @ design.vectors.T
            self._leftover = np.vecdot(y, y)
        self._squares = self._z**2
        self.null_squares = self._leftover + self._squares[:, self.null_size :].sum(axis=1)
        # Between the knots, the process has more variance than its modes.
        self._filters = None
        if isinstance(solver, StateSpace):
            self._filters = StateSpaceBatch(data, self.max_df, self.null_size)

    def take(self, curves: slice) -> BatchSolver:
        if self._filters is not None:
            return self._filters.take(curves)
        return SharedBatch(self._design, self._data[:, curves])

    @staticmethod
    def _distinct(rho: Floats) -> tuple[Floats, Ints]:
        """The distinct values of rho, which are few where the curves' lattices coincide."""
        rho = np.fmin(rho, np.inf)
        distinct = np.unique(rho)
        return distinct, np.searchsorted(distinct, rho)

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        rho, which = self._distinct(rho)
        squares = _paired(self._squares, self._spectrum.shares(rho)[1].T.copy(), which)
        return self._spectrum.evidence(rho)[0][which], squares + self._leftover

    def degrees(self, rho: Floats) -> Degrees:
        rho, which = self._distinct(rho)
        df, unused_df, _ = self._spectrum.degrees(rho)
        rss = _paired(self._squares, (self._spectrum.shares(rho)[1] ** 2).T.copy(), which)
        return Degrees(df[which], unused_df[which], rss + self._leftover)

    def mean(self, points: Floats, rho: Floats, weights: Floats, deriv: int) -> Floats:
        functions = self._design.functions(points, deriv)
        if functions is None:
            assert self._filters is not None
            return self._filters.mean(points, rho, weights, deriv)
        rho, which = self._distinct(rho)
        gains = self._spectrum.shares(rho)[0].T * np.sqrt(self._spectrum.strength)
        coef = _averaged(weights, np.ascontiguousarray(gains), which)
        coef *= self._z
        return (coef @ functions.T).T

    def moments(self, points: Floats, rho: Floats, deriv: int) -> Iterator[Moments]:
        if self._filters is not None:
            yield from self._filters.moments(points, rho, deriv)
            return
        functions = self._design.functions(points, deriv)
        distinct, which = self._distinct(rho)
        assert functions is not None
        variance = self._spectrum.shares(distinct)[0]
        scaled = (self._z * np.sqrt(self._spectrum.strength)).T
        mean = np.tensordot(functions, variance[:, which] * scaled[:, None], 1)
        assert isinstance(self._design.solver, Spectral)
        variance = functions**2 @ variance
        variance += self._design.solver.tail_variance(points, distinct, deriv)
        yield Moments(slice(0, len(points)), mean, np.take(variance, which, axis=1))
