"""The degrees of freedom, trace(S), as a function of lam, and its inverse."""

import math

import numpy as np
from scipy.special import expit

from bayesspline.arrays import Floats
from bayesspline.solvers.base import Solver

# This far above `wiggle`, df - null_size is wiggle / lam to seven digits, and rounding in the
# solver would leave fewer.
_ASYMPTOTE = 15.0
_STEP = 1e-3


def log_odds(solver: Solver, rho: Floats) -> Floats:
    """log((df - least df) / (greatest df - df)), which falls almost linearly in rho."""
    near = np.clip(rho, solver.span[0] - 2 * _ASYMPTOTE, math.log(solver.wiggle) + _ASYMPTOTE)
    df, spare, _ = solver.degrees(near)
    return np.log(df - solver.null_size) - np.log(spare) - (rho - near)


def df_and_log_slope(solver: Solver, rho: Floats) -> tuple[Floats, Floats]:
    """df, and the log of the rate at which it falls with rho."""
    below, above = log_odds(solver, np.concatenate([rho - _STEP, rho + _STEP])).reshape(2, -1)
    odds, room = (below + above) / 2, solver.max_df - solver.null_size
    rate = np.maximum(room * (below - above) / (2 * _STEP), 1e-300)
    log_slope = np.log(rate) - np.logaddexp(0, odds) - np.logaddexp(0, -odds)
    return solver.null_size + room * expit(odds), log_slope


def rho_at_df(solver: Solver, df: float) -> float:
    """The rho at which trace(S) is `df`: infinite at or beyond the ends of its range."""
    from scipy.optimize import brentq

    if df <= solver.null_size:
        return np.inf
    if df >= solver.max_df:
        return -np.inf
    target = math.log((df - solver.null_size) / (solver.max_df - df))
    low, high = solver.span
    reach = abs(target) + 4 * _ASYMPTOTE
    return float(
        brentq(
            lambda rho: log_odds(solver, np.array([rho]))[0] - target,
            low - reach,
            high + reach,
            xtol=1e-12,
        )
    )
