"""Priors on lam, as densities of rho, the solver's log lam."""

import math
from typing import Any, Protocol

import numpy as np

from bayesspline.arrays import Floats, PerCurve
from bayesspline.smoothing.distributions import Distribution
from bayesspline.smoothing.quadrature import ANALYTIC, ROUGH, Quadrature, Warp
from bayesspline.solvers.base import Profile, Solver
from bayesspline.solvers.degrees import df_and_log_slope, rho_at_df

# The scale of the default half-Cauchy prior on amplitude / sigma.
AMPLITUDE_SCALE = 3.0


def log_amplitude_prior(log_ratio: Floats, scale: Any = AMPLITUDE_SCALE) -> Floats:
    """The default prior: the log density of log(amplitude / sigma)."""
    z = np.abs(log_ratio - np.log(scale))
    # A log cosh, three times as fast as logaddexp.
    return np.asarray(math.log(2 / math.pi) - z - np.log(1 + np.exp(-2 * np.minimum(z, 40.0))))


class Prior(Protocol):
    """A density of rho, and the map and tolerance with which to integrate against it."""

    description: str
    warp: Warp
    tolerance: float

    def log_density(self, rho: Floats) -> Floats:
        """The log density, up to the constant `log_mass`."""


def log_mass(prior: Prior) -> float:
    """The log of the prior's integral, which is below 0 where part of it is impossible."""
    rule = Quadrature(lambda rho: (prior.log_density(rho), rho), prior.warp, prior.tolerance, 25.0)
    return float(rule.log_total)


class DefaultPrior:
    """Half-Cauchy on amplitude / sigma.

    The amplitude is the prior sd of the curve's penalised part, root mean square over the cases.
    """

    description = f"half-Cauchy({AMPLITUDE_SCALE:g}) on amplitude / sigma"
    tolerance = ANALYTIC

    def __init__(self, solver: Profile, count: PerCurve) -> None:
        self._unit_amplitude = np.log(solver.prior_trace / count)
        self.warp = Warp.around(solver.span)

    def log_density(self, rho: Floats) -> Floats:
        return log_amplitude_prior((self._unit_amplitude - rho) / 2) - math.log(2)

    def slope(self, rho: Floats) -> Floats:
        """The slope of the log density."""
        return np.tanh((self._unit_amplitude - rho) / 2 - math.log(AMPLITUDE_SCALE)) / 2


class LamPrior:
    """The user's distribution of lam, which is exp(rho + log_unit)."""

    description = "given, on lam"
    tolerance = ROUGH

    def __init__(self, source: Any, solver: Solver, log_unit: float) -> None:
        self._distribution = Distribution(source, "lam")
        self._log_unit = log_unit
        least, most = self._distribution.support()
        if most <= least:
            raise ValueError(
                "The prior on lam has no mass above 0. Use one such as scipy.stats.lognorm(1)."
            )
        low, high = solver.span
        if self._distribution.centre > 0:
            centre = math.log(self._distribution.centre) - log_unit
            low, high = min(low, centre), max(high, centre)
        support = math.log(least) - log_unit if least else -math.inf, math.log(most) - log_unit
        self.warp = Warp.around((low, high), support)

    def log_density(self, rho: Floats) -> Floats:
        log_lam = np.clip(rho + self._log_unit, -700, 700)
        return self._distribution.log_density(np.exp(log_lam)) + rho + self._log_unit


class DfPrior:
    """The user's distribution of df, cut to the values that df can take."""

    description = "given, on df"
    tolerance = ROUGH

    def __init__(self, source: Any, solver: Solver) -> None:
        self._distribution = Distribution(source, "df")
        self._solver = solver
        least, most = self._distribution.support()
        self._range = max(least, solver.null_size), min(most, solver.max_df)
        if self._range[1] <= self._range[0]:
            raise ValueError(
                f"The prior on df has no mass between {solver.null_size} and {solver.max_df}, "
                "the values that df can take for these data."
            )
        self.warp = Warp.around(
            solver.span,
            (rho_at_df(solver, most * (1 + 1e-14)), rho_at_df(solver, least * (1 - 1e-14))),
        )

    def log_density(self, rho: Floats) -> Floats:
        df, log_slope = df_and_log_slope(self._solver, rho)
        least, most = self._range
        return (
            self._distribution.log_density(np.clip(df, least * (1 + 1e-14), most * (1 - 1e-14)))
            + log_slope
        )
