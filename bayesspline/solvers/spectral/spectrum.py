"""The Demmler-Reinsch form of penalised least squares, in which each lam costs O(n_basis)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayesspline.arrays import Floats
from bayesspline.solvers.base import LOWEST_RHO, Degrees

# A direction that the data see less than this, relative to the best, is rounding.
_UNSEEN = 1e-11


class UndeterminedError(ValueError):
    """The data do not determine the unpenalised part. `direction` is a coefficient they miss."""

    def __init__(self, direction: Floats) -> None:
        super().__init__("The data do not determine the unpenalised part of the model.")
        self.direction = direction


def triangle(rows: Floats) -> Floats:
    """The R of a QR factorisation, at half of NumPy's cost for small matrices."""
    if not len(rows):
        return rows
    top = lapack.dgeqrf(rows, lwork=64 * rows.shape[1])[0][: rows.shape[1]]
    return np.where(np.arange(len(top))[:, None] <= np.arange(rows.shape[1]), top, 0.0)


def _padded(rows: Floats, least: int) -> Floats:
    return (
        rows
        if len(rows) >= least
        else np.vstack([rows, np.zeros((least - len(rows), rows.shape[1]))])
    )


def _graded_svd(matrix: Floats) -> tuple[Floats, Floats]:
    """Singular values, largest first, each to high relative accuracy, and the right vectors."""
    # Each method is slower than the one before, and copes with a wider range of values.
    if matrix.shape[1] <= 64:
        squares, vectors, _ = lapack.dsyevd(matrix.T @ matrix)
        if squares[0] > 3e-8 * squares[-1]:
            return np.sqrt(squares[::-1]), vectors[:, ::-1]
    _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
    if values[-1] > 1e-7 * values[0]:
        return values, vectors.T
    values, _, vectors, work, _, _ = lapack.dgejsv(matrix, joba=2, jobu=3, jobv=0)
    return values * (work[0] / work[1]), vectors


def _diagonalise(data: Floats, root: Floats) -> Floats:
    """Columns V with (root V)'(root V) = I and (data V)'(data V) diagonal. `root` has full rank.

    This is a generalised SVD. Unlike an eigenproblem in the Gram matrices, it lets `data` be
    singular, and keeps its digits when the knots are very uneven.
    """
    whitener = lapack.dtrtri(triangle(np.vstack([data, root])))[0]
    sines, vectors = _graded_svd(root @ whitener)
    vectors = whitener @ vectors
    # Where the sines crowd near 1, only the cosines tell the directions apart.
    rough = sines > math.sqrt(0.5)
    if rough.any():
        _, cosines, turn = np.linalg.svd(
            _padded(data @ vectors[:, rough], int(rough.sum())), full_matrices=False
        )
        vectors[:, rough] = vectors[:, rough] @ turn[::-1].T
        sines[rough] = np.sqrt(1 - cosines[::-1] ** 2)
    return (vectors / sines)[:, ::-1]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Coordinates in which both the data's and the prior's precision are diagonal.

    The coefficients are ``modes @ c``. The first `null_size` entries of c have a flat prior, and
    the rest have precision exp(rho), smoothest first. The data give entry i the precision
    strength[i], through the observation z[i] = sqrt(strength[i]) c[i] + noise.
    """

    modes: Floats
    strength: Floats
    z: Floats
    null_size: int
    # The sum of squares that no curve in the basis explains.
    leftover: float
    null_log_det: float
    log_unit: float

    @classmethod
    def of(cls, rows: Floats, root: Floats | None, null: Floats, most: int) -> Spectrum:
        """Decompose data rows [R, z] with the penalty root'root, whose null space is `null`.

        `most` bounds the rank of R: the number of distinct x.
        """
        size, free = null.shape
        rows = _padded(rows, size + 1)
        data, target = rows[:, :-1], rows[:, -1]
        turn, top = np.linalg.qr(data @ null, mode="complete")
        norms = np.linalg.norm(top, axis=0)
        _, values, directions = np.linalg.svd(top[:free] / np.where(norms > 0, norms, 1.0))
        if free and (
            free > most or values[-1] <= _UNSEEN * values[0] or norms.min() <= _UNSEEN * norms.max()
        ):
            worst = (
                np.eye(free)[norms.argmin()]
                if norms.min() <= _UNSEEN * norms.max()
                else directions[-1] / norms
            )
            raise UndeterminedError(null @ worst)
        flat = null @ lapack.dtrtri(top[:free])[0]
        data, target = turn.T @ data, turn.T @ target
        modes = flat
        strength = np.ones(free)
        z = target[:free]
        log_unit = 0.0
        rest = target[free:]
        if root is not None and size > free:
            # Any coefficients but `free` well-chosen ones complete the null space to a basis.
            kept = np.sort(lapack.dgeqp3(null.T)[1][free:] - 1)
            # A light penalty leaves the data to decide every direction that they see.
            balance = 0.01 * np.abs(data).max() / np.abs(root).max()
            vectors = _diagonalise(data[free:, kept], balance * root[:, kept])
            # The images are orthogonal but for rounding. QR removes that, strongest first.
            top_right = triangle(np.column_stack([data[free:, kept] @ vectors, rest]))
            lengths, rest = np.diag(top_right)[:-1], top_right[:, -1]
            seen = (np.abs(lengths) > _UNSEEN) & (np.arange(size - free) < most - free)
            penalised = -flat @ (data[:free, kept] @ vectors)
            penalised[kept] += vectors
            modes = np.hstack([flat, penalised])
            strength = np.append(strength, seen * lengths**2)
            z = np.append(z, seen * np.sign(lengths) * rest[:-1])
            log_unit = 2 * math.log(balance)
            rest = rest[np.append(~seen, True)]
        # Signs that do not depend on the LAPACK at hand keep seeded draws the same everywhere.
        signs = np.where(np.cos(np.arange(size)) @ modes < 0, -1.0, 1.0)
        return cls(
            modes * signs,
            strength,
            z * signs,
            free,
            float(rest @ rest),
            2 * float(np.log(np.abs(np.diag(top))).sum()),
            log_unit,
        )

    def shares(self, rho: Floats) -> tuple[Floats, Floats]:
        """The posterior variance of each entry of c, and the prior's share of its precision."""
        lam = (
            np.exp(rho.clip(LOWEST_RHO, -2 * LOWEST_RHO))
            * (np.arange(len(self.z)) >= self.null_size)[:, None]
        )
        variance = 1 / (self.strength[:, None] + lam)
        return variance, lam * variance

    def moments(self, rho: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance of c, each (n_basis, len(rho))."""
        variance, _ = self.shares(rho)
        return (np.sqrt(self.strength) * self.z)[:, None] * variance, variance

    def evidence(self, rho: Floats) -> tuple[Floats, Floats]:
        """As `Solver.evidence`."""
        _, share = self.shares(rho)
        return self.null_log_det - np.log(share[self.null_size :]).sum(
            axis=0
        ), self.leftover + self.z**2 @ share

    def degrees(self, rho: Floats) -> Degrees:
        """As `Solver.degrees`."""
        variance, share = self.shares(rho)
        return Degrees(
            self.strength @ variance,
            (self.strength > 0) @ share,
            self.leftover + self.z**2 @ share**2,
        )
