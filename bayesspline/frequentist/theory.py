"""Exact sampling properties of linear smoothers, and diagnostics of a B-spline design."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis, bind
from bayesspline.basis.penalties import Penalty
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column, read_numbers
from bayesspline.single.fitting import fit

if TYPE_CHECKING:
    import pandas as pd

type Truth = Callable[[Any], Any]


def _evaluate(truth: Truth, x: Any) -> Floats:
    if not callable(truth):
        raise TypeError("truth must be a function that takes an array of x.")
    values = read_numbers(truth(x), "truth(x)")
    if len(values) not in (1, len(x)) or np.isnan(values).any():
        raise ValueError("truth(x) must give a number for each x, and none missing.")
    return np.broadcast_to(values, len(x))


def sampling_error(
    x: Any,
    truth: Truth,
    sigma: float,
    *,
    at: Any = None,
    weights: Any = None,
    basis: Basis | None = None,
    penalty: Penalty | None = None,
    lam: float | None = None,
    df: float | None = None,
    prob: float = 0.95,
) -> "pd.DataFrame":
    """Return the exact bias, variance and coverage of a linear smoother, with no simulation.

    Parameters
    ----------
    x
        The design: where y = truth(x) + normal noise would be observed.
    truth
        The true curve, as a function of an array.
    sigma
        The noise's sd.
    at
        The points at which to judge the estimate. The default is x.
    weights, basis, penalty, lam, df
        The smoother, as for `fit`. `lam` or `df` must be a number.
    prob
        The level of the bands, which take sigma as known.

    Returns
    -------
    pandas.DataFrame
        A row per point, with x, bias, variance, mse, and the frequentist coverage of each kind
        of pointwise band: credible_coverage and confidence_coverage.
    """
    import pandas as pd

    if not arguments.is_number(df if lam is None else lam):
        raise ValueError("Only a fixed smoother is linear. Give lam= or df= as a number.")
    sigma, x = arguments.positive("sigma", sigma), read_column(x, "x").given()
    post = fit(
        x,
        _evaluate(truth, x),
        weights=weights,
        basis=basis,
        penalty=penalty,
        lam=lam,
        df=df,
        sigma=sigma,
    )
    credible, confidence = (
        post.band(at, prob=prob, kind=kind) for kind in ("credible", "confidence")
    )
    bias = credible.mean - _evaluate(truth, credible.x)
    sd = (confidence.upper - confidence.mean) / ndtri((1 + prob) / 2)
    table = pd.DataFrame({"x": credible.x, "bias": bias, "variance": sd**2, "mse": bias**2 + sd**2})
    for band in credible, confidence:
        half = band.upper - band.mean
        table[f"{band.kind}_coverage"] = ndtr((half - bias) / sd) - ndtr((-half - bias) / sd)
    return table


@dataclass(frozen=True, eq=False)
class DesignDiagnostics:
    """How well the rows support a B-spline basis B on K intervals, with each figure's order.

    Attributes
    ----------
    smallest_eigenvalue, largest_eigenvalue
        Those of B'B / n: of order 1 / K.
    inverse_norm
        The largest absolute row sum of its inverse: of order K, and inf if it is singular.
    counts
        The number of rows in each interval.
    approximation_error
        The sup norm of e, the true curve less its best approximation in that norm: of order
        K^-beta for smoothness beta and degree >= beta - 1. None without a true curve.
    projected_error
        The sup norm of B'e / n: of order at most K^(-1 - beta).
    """

    smallest_eigenvalue: float
    largest_eigenvalue: float
    inverse_norm: float
    counts: Ints
    approximation_error: float | None
    projected_error: float | None


def _minimax(design: Any, values: Floats) -> tuple[Floats, float]:
    """The coefficients with the least largest error, and that error."""
    from scipy import optimize, sparse
    from scipy.sparse.linalg import spsolve

    # The solver's tolerances are absolute, so it gets the least-squares residual, scaled to 1.
    start = np.atleast_1d(spsolve(sparse.csc_array(design.T @ design), design.T @ values))
    residual = values - design @ start
    scale = np.abs(residual).max() or 1.0
    ones = np.ones((len(values), 1))
    bounds = sparse.block_array([[design, -ones], [-design, -ones]])
    cost = np.append(np.zeros(len(start)), 1.0)
    best = optimize.linprog(
        cost, bounds, np.append(residual, -residual) / scale, bounds=(None, None)
    ).x
    return start + scale * best[:-1], float(scale * abs(best[-1]))


def design_diagnostics(x: Any, basis: Basis, truth: Truth | None = None) -> DesignDiagnostics:
    """Return the quantities on which the theory of regression splines rests.

    Parameters
    ----------
    x
        The design.
    basis
        The basis. The orders in `DesignDiagnostics` hold for a `BSpline`.
    truth
        A curve to approximate, as a function of an array. It is judged at 32 points an interval.

    Returns
    -------
    DesignDiagnostics
    """
    from scipy import sparse

    column = read_column(x, "x")
    axis = Axis.of(column)
    given = column.take(~np.isnan(axis.numbers(column))).given()
    x = axis.read(given, "x")[1]
    if not len(x):
        raise ValueError("x has no values.")
    basis = bind(basis, np.unique(x), axis, None, least_squares=True)
    design, breaks = sparse.csr_array(basis.design(given)), basis.breaks
    values, vectors = np.linalg.eigh((design.T @ design).toarray() / len(x))
    regular = values[0] > 1e-14 * values[-1]
    norm = float(np.abs((vectors / values) @ vectors.T).sum(axis=1).max()) if regular else np.inf
    error = projected = None
    if truth is not None:
        grid = np.linspace(breaks[:-1], np.nextafter(breaks[1:], -np.inf), 32).ravel()
        column, grid = axis.read(axis.restore(grid), "x")
        on_grid, at_rows = (basis.space.sparse(*basis.ppform.local(at)) for at in (grid, x))
        coef, error = _minimax(on_grid, _evaluate(truth, column.given()))
        residual = _evaluate(truth, given) - at_rows @ coef
        projected = float(np.abs(design.T @ residual).max() / len(x))
    counts = np.histogram(basis.ppform.wrap(x), breaks)[0]
    return DesignDiagnostics(
        float(values[0]) if regular else 0.0, float(values[-1]), norm, counts, error, projected
    )
