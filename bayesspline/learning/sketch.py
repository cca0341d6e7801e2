"""Short stand-ins for a long series, from which its hyperparameters can be learnt quickly."""

import numpy as np

from bayesspline.progress import slices
from bayesspline.solvers.statespace.solver import StateSpace
from bayesspline.solvers.varying.noise import innovations
from bayesspline.solvers.varying.series import Series

# A series of up to so many rows stands for itself.
SHORT = 4096
# Runs are few and long, since a gap between two makes a bounded curve look smoother than it is.
_BLOCKS, _BLOCK_ROWS = 32, 2**13
_FEWEST_POOLS, _MOST_POOLS, _POOLS_PER_DF, _ROWS_PER_POOL = 1024, 2**14, 8, 512


def block_rows(count: int, most: int = _BLOCK_ROWS) -> np.ndarray:
    """Up to `most` of so many rows, in runs that are evenly spread."""
    if count <= most:
        return np.arange(count)
    length = most // _BLOCKS
    firsts = np.linspace(0, count - length, _BLOCKS).round().astype(np.intp)
    return np.add.outer(firsts, np.arange(length)).ravel()


def blocks(series: Series, most: int = _BLOCK_ROWS) -> Series:
    """Runs of rows. They give an exact posterior, though a wider one than all the rows would."""
    return series if len(series.x) <= most else series.take(block_rows(len(series.x), most))


def pooled(series: Series, rho: float, decay: float) -> Series | None:
    """Neighbouring rows pooled into ties with independent noise, or None if the curve is too rough.

    A pilot curve is fitted with one lam, and its residuals are whitened for the noise's `decay`.
    The pools are so short that the true curve less the pilot is constant in each.
    """
    n = len(series.x)
    pilot = StateSpace(series.x, series.y, series.weights, series.penalty).dissect(np.array([rho]))[
        0
    ]
    df = pilot[:, 2].sum()
    count = int(max(_FEWEST_POOLS, _POOLS_PER_DF * df, min(n / _ROWS_PER_POOL, _MOST_POOLS)))
    if count > n / 4:
        return None
    sums, done = np.zeros((8, count)), 0.0
    for part in slices(n, 2**14):
        rows = slice(max(part.start - 1, 0), part.stop)
        root = np.sqrt(series.weights[rows])
        residual = pilot[rows, 0] / (1 + root**2 * pilot[rows, 1])
        loading, shock = (
            innovations(values, series.lags(rows), decay)[part.start - rows.start :]
            for values in (root, root * residual)
        )
        # Pools are even in the mean of the rank and the degrees of freedom, so sparse x stay apart.
        used = done + np.cumsum(pilot[part, 2].clip(0))
        share, done = (np.arange(part.start, part.stop) / n + used / (df + 1e-9)) / 2, used[-1]
        pool = np.minimum(count * share, count - 1).astype(np.intp)
        weight, fitted = (
            loading**2 + 1e-12 * series.weights[part],
            series.y[part] - residual[-len(pool) :],
        )
        terms = [weight, weight * (series.x[part] - series.x[0]), weight * fitted, loading * shock]
        terms += [shock**2, np.ones(len(pool))]
        terms += [series.scatter[part], series.dof[part]] if len(series.dof) else []
        firsts = np.flatnonzero(np.diff(pool, prepend=-1))
        sums[: len(terms), pool[firsts]] += [np.add.reduceat(term, firsts) for term in terms]
    weight, x, fitted, score, squares, rows_in, scatter, dof = sums[:, sums[0] > 0]
    ties = scatter + (squares - score**2 / weight).clip(0), dof + rows_in - 1
    x = np.maximum.accumulate(series.x[0] + x / weight)
    short = Series(
        x, (fitted + score) / weight, weight, *ties, series.nodes, series.penalty, series.median_gap
    )
    return blocks(short, _MOST_POOLS)
