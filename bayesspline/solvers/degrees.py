"""The degrees of freedom, trace(S), as a function of lam, and its inverse."""

import numpy as np
from scipy.special import expit

from bayesspline.arrays import Floats, Ints, PerCurve
from bayesspline.solvers.base import Profile

# With rho this far above log(prior_trace), df - null_size is prior_trace / exp(rho) to seven
# digits, and rounding in the solver would leave fewer.
_ASYMPTOTE = 15.0
_STEP = 1e-3


def log_odds(solver: Profile, rho: Floats) -> Floats:
    """log((df - least df) / (greatest df - df)), which falls almost linearly in rho."""
    near = np.clip(rho, solver.span[0] - 2 * _ASYMPTOTE, np.log(solver.prior_trace) + _ASYMPTOTE)
    df, unused_df, _ = solver.degrees(near)
    return np.log(df - solver.null_size) - np.log(unused_df) - (rho - near)


def df_and_log_slope(solver: Profile, rho: Floats) -> tuple[Floats, Floats]:
    """df, and the log of the rate at which it falls with rho."""
    below, above = log_odds(solver, np.concatenate([rho - _STEP, rho + _STEP])).reshape(2, -1)
    odds, df_range = (below + above) / 2, solver.max_df - solver.null_size
    rate = np.maximum(df_range * (below - above) / (2 * _STEP), 1e-300)
    log_slope = np.log(rate) - np.logaddexp(0, odds) - np.logaddexp(0, -odds)
    return solver.null_size + df_range * expit(odds), log_slope


def rho_at_df(solver: Profile, df: float) -> PerCurve:
    """The rho at which trace(S) is `df`: infinite at or beyond the ends of its range."""
    from scipy.optimize import brentq, elementwise

    if df <= solver.null_size:
        return np.inf
    if np.any(df >= solver.max_df):
        return -np.inf
    target = np.log((df - solver.null_size) / (solver.max_df - df))
    reach = np.abs(target) + 4 * _ASYMPTOTE
    bracket = solver.span[0] - reach, solver.span[1] + reach

    def excess(rho: PerCurve) -> PerCurve:
        return log_odds(solver, np.array([rho]))[0] - target

    def excess_of_some(rho: Floats, curves: Ints) -> Floats:
        every = np.array(solver.span[1])
        every[curves] = rho
        return excess(every)[curves]

    if not target.ndim:
        return brentq(excess, *bracket, xtol=1e-12)
    curves = np.arange(len(target))
    return elementwise.find_root(
        excess_of_some, bracket, args=(curves,), tolerances={"xatol": 1e-9}
    ).x
