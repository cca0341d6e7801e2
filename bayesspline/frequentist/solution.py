"""`solve`: the penalised least-squares formula, for any design and penalty matrix."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.curves.curve import Seed
from bayesspline.curves.marginals import Fixed, Marginal, NoiseMixture
from bayesspline.data import arguments
from bayesspline.data.columns import check_aligned, read_numbers
from bayesspline.data.observations import read_weights
from bayesspline.progress import slices, track
from bayesspline.smoothing.lam import LEAST_DOF, sigma_undetermined
from bayesspline.smoothing.noise import check_scale

# Past this condition number, the covariance would have fewer than five sure digits.
_WORST_CONDITION = 1e11
_ILL_CONDITIONED = (
    "N'WN + lam Omega is singular or too ill-conditioned for a right answer. For a spline, "
    "bsp.fit solves the same problem stably, with or without basis=. Otherwise use a better "
    "conditioned basis, and check that omega has no negative eigenvalue."
)
# The weights of a mixture with one component.
_ONE = np.ones(1)


class _Cholesky:
    """The factor of a positive definite matrix, scaled to a unit diagonal and put in a band."""

    def __init__(self, matrix: Any) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee
        from scipy.sparse.linalg import LinearOperator, onenormest

        matrix, size = sparse.csr_array(matrix), matrix.shape[0]
        if not (matrix.diagonal() > 0).all():
            raise ValueError(_ILL_CONDITIONED)
        self._order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        self._scale = (matrix.diagonal()[self._order] ** -0.5)[:, None]
        scaled = sparse.coo_array(matrix[self._order][:, self._order] * self._scale * self._scale.T)
        upper = sparse.triu(scaled)
        width = int((upper.col - upper.row).max())
        arguments.refuse_large_matrix(width + 1, size, "The factor of N'WN + lam Omega")
        band = np.zeros((width + 1, size))
        band[width + upper.row - upper.col, upper.col] = upper.data
        try:
            self._band = linalg.cholesky_banded(band)
        except linalg.LinAlgError:
            raise ValueError(_ILL_CONDITIONED) from None
        inverse = LinearOperator((size, size), self._solve_scaled, self._solve_scaled)
        if onenormest(inverse, t=1) * abs(scaled).sum(axis=0).max() > _WORST_CONDITION:
            raise ValueError(_ILL_CONDITIONED)

    def _solve_scaled(self, columns: Floats) -> Floats:
        return linalg.cho_solve_banded((self._band, False), columns, check_finite=False)

    def _unscale(self, columns: Floats) -> Floats:
        out = np.empty_like(columns)
        out[self._order] = self._scale * columns
        return out

    def solve(self, columns: Floats) -> Floats:
        return self._unscale(self._solve_scaled(self._scale * columns[self._order]))

    def correlate(self, normals: Floats) -> Floats:
        """Give standard normal columns the inverse of the matrix as their covariance."""
        return self._unscale(linalg.lapack.dtbtrs(self._band, normals)[0])


class Solution:
    """The conjugate posterior of the coefficients at one lam. `solve` makes it.

    It is a multivariate Student-t with n - df degrees of freedom, or normal if sigma is known.

    Attributes
    ----------
    coef
        The posterior mean, (N'WN + lam Omega)^-1 N'Wy.
    """

    def __init__(self, design: Any, penalty: Any, y: Floats, sigma: float | None) -> None:
        self._gram = design.T @ design
        self._rows = len(y)
        self._known = sigma
        self._factor = _Cholesky(self._gram + penalty)
        coef = np.zeros(design.shape[1])
        # Solving again for the residual wins back the digits that forming N'N loses.
        for _ in range(3):
            gradient = design.T @ (y - design @ coef) - penalty @ coef
            coef += self._factor.solve(gradient[:, None])[:, 0]
        self.coef = coef
        self._rss = float(np.sum((y - design @ coef) ** 2))

    @cached_property
    def _diagonals(self) -> tuple[Floats, float]:
        """The diagonal of the inverse, and trace(S)."""
        size, df = len(self.coef), 0.0
        diagonal = np.empty(size)
        for part in track(slices(size, 2**22 // size), "Inverting"):
            columns = self._factor.solve(np.eye(size, part.stop - part.start, -part.start))
            diagonal[part] = np.diagonal(columns[part])
            df = df + (self._gram[part] * columns.T).sum()
        return diagonal, float(df)

    @property
    def df(self) -> Marginal:
        """The trace of the smoother matrix, as a point mass."""
        return Fixed(self._diagonals[1])

    @property
    def _noise_variance(self) -> tuple[float, float]:
        """The estimate of sigma^2, and its degrees of freedom."""
        if self._known:
            return self._known**2, math.inf
        dof = self._rows - self._diagonals[1]
        if dof < LEAST_DOF:
            raise sigma_undetermined("the fit passes through every point")
        return self._rss / dof, dof

    @property
    def sigma(self) -> Marginal:
        """The posterior of the noise's sd. Its square centres on RSS / (n - df)."""
        if self._known:
            return Fixed(self._known)
        variance, dof = self._noise_variance
        return NoiseMixture(np.array([variance]), _ONE, dof)

    def mean(self) -> Floats:
        """Return the posterior mean of the coefficients, a copy of `coef`."""
        return self.coef.copy()

    def sd(self) -> Floats:
        """Return the posterior standard deviation of each coefficient."""
        variance, dof = self._noise_variance
        squared_scales = variance * self._diagonals[0][:, None]
        return student.moments(self.coef[:, None], squared_scales, _ONE, dof)[1]

    def cov(self) -> Floats:
        """Return the posterior covariance of the coefficients."""
        arguments.refuse_large_matrix(len(self.coef), len(self.coef), "The covariance")
        variance, dof = self._noise_variance
        return self._factor.solve(np.eye(len(self.coef))) * (
            variance * student.variance_factor(dof)
        )

    def interval(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        """Return the lower and the upper limit of each coefficient's equal-tailed interval.

        Parameters
        ----------
        prob
            The probability inside each.
        """
        variance, dof = self._noise_variance
        scales = np.sqrt(variance * self._diagonals[0][:, None])
        lower, upper = student.limits(self.coef[:, None], scales, _ONE, dof, arguments.tail(prob))
        return lower, upper

    def draws(self, size: int = 1000, rng: Seed = None) -> Floats:
        """Return joint draws of the coefficients, of shape (size, number of coefficients).

        Parameters
        ----------
        size
            The number of draws.
        rng
            A seed or a generator.
        """
        size = arguments.whole("size", size, 1)
        rng = np.random.default_rng(rng)
        variance, dof = self._noise_variance
        arguments.refuse_large_matrix(size, len(self.coef), "The draws")
        shocks = self._factor.correlate(rng.standard_normal((len(self.coef), size)))
        return self.coef + (shocks * math.sqrt(variance) * student.draw_scales(dof, size, rng)).T

    def __repr__(self) -> str:
        return f"<Solution: {len(self.coef):,} coefficients from {self._rows:,} rows>"


def _read_matrix(values: Any, name: str) -> Any:
    from scipy import sparse

    try:
        matrix = (
            sparse.csr_array(values, dtype=float)
            if sparse.issparse(values)
            else np.asarray(values, dtype=float)
        )
    except TypeError, ValueError:
        raise TypeError(f"{name} must be a dense or sparse matrix of numbers.") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(
            f"{name} must be a matrix with rows and columns, but has shape {matrix.shape}."
        )
    return matrix


def solve(
    N: Any, omega: Any, y: Any, lam: float, weights: Any = None, *, sigma: float | None = None
) -> Solution:
    """Compute (N'WN + lam Omega)^-1 N'Wy, and the posterior around it.

    Where the matrices are too ill-conditioned for a right answer, it raises an error.

    Parameters
    ----------
    N
        The design matrix, dense or sparse, with a row per observation.
    omega
        The penalty matrix, dense or sparse: symmetric, with no negative eigenvalue.
    y
        The observations. Rows with a missing value, here or in N, are left out.
    lam
        The weight of the penalty: a finite number, zero or more.
    weights
        Relative precisions.
    sigma
        The noise's sd, if it is known.

    Returns
    -------
    Solution

    Examples
    --------
    Ridge regression:

    >>> solve(np.eye(2), np.eye(2), [2.0, 4.0], lam=1.0).coef
    array([1., 2.])
    """
    from scipy import sparse

    check_aligned({"N": N, "y": y, "weights": weights})
    N = _read_matrix(N, "N")
    omega = sparse.csr_array(_read_matrix(omega, "omega"))
    y = read_numbers(y, "y")
    weights = np.ones(len(y)) if weights is None else read_weights(weights)
    if not N.shape[0] == len(y) == len(weights):
        raise ValueError(
            f"N has {N.shape[0]} rows, y has {len(y)} and weights has {len(weights)}. They must "
            "agree."
        )
    if omega.shape != (N.shape[1],) * 2:
        raise ValueError(
            f"omega must have a row and a column for each of N's {N.shape[1]} columns, not shape "
            f"{omega.shape}."
        )
    if not np.isfinite(omega.data).all() or abs(omega - omega.T).max() > 1e-10 * abs(omega).max():
        raise ValueError("omega must be finite and symmetric.")
    if not (arguments.is_number(lam) and 0 <= lam < math.inf):
        raise ValueError(
            f"lam must be a finite number, 0 or more, not {lam!r}. To choose or integrate lam, "
            "use bsp.fit."
        )
    sizes = abs(N) @ np.ones(N.shape[1])
    if np.isinf(sizes).any():
        raise ValueError(
            f"N is infinite in row {np.argmax(np.isinf(sizes))}. Use NaN to leave a row out."
        )
    used = np.flatnonzero((weights > 0) & ~np.isnan(y + sizes))
    if not len(used):
        raise ValueError(
            "There are no rows to fit: every row has a missing value or a weight of zero."
        )
    root = np.sqrt(weights[used])
    design = sparse.diags_array(root) @ N[used]
    penalty = lam * (omega if sparse.issparse(N) else omega.toarray())
    check_scale("y", np.abs(y[used]).max())
    if sigma is not None:
        sigma = arguments.positive("sigma", sigma)
        check_scale("sigma", sigma)
    return Solution(design, penalty, root * y[used], sigma)
