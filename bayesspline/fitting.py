"""`fit`: from the user's columns to a posterior."""

import dataclasses
import math
from typing import Any

from bayesspline import selection
from bayesspline.inputs import arguments
from bayesspline.inputs.observations import Observations, Rows
from bayesspline.posterior.distributions import is_distribution
from bayesspline.posterior.exact import Posterior
from bayesspline.posterior.noise import InverseGammaVariance
from bayesspline.posterior.priors import DefaultPrior, DfPrior, LamPrior
from bayesspline.posterior.smoothing import FixedSmoothing, IntegratedSmoothing, Model, Smoothing
from bayesspline.solvers.degrees import rho_at_df
from bayesspline.solvers.statespace import StateSpace


@arguments.checks_keywords
def fit(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    penalty: int | None = None,
    lam: Any = None,
    df: Any = None,
    sigma: float | InverseGammaVariance | None = None,
) -> Posterior:
    """Fit a Bayesian smoothing spline, exactly and in linear time.

    Given lam, the posterior mean minimises sum w (y - f)^2 + lam * integral (f^(m))^2.

    Parameters
    ----------
    x, y
        Columns of equal length, or the names of columns of `data`. x may be unsorted or tied,
        and may hold dates or durations, which count in days. Rows with a missing value are
        left out.
    data
        A pandas or polars data frame, or a dict of columns.
    weights
        Relative precisions, or the name of their column: row i has variance sigma^2 / weights[i].
    penalty
        m, the derivative that is penalised: 1, 2 (the cubic spline, and the default) or 3.
    lam
        None for the default prior, which is free of units. A number from 0 to inf fixes lam.
        "gcv", "loocv" and "reml" fix it at that criterion's global optimum.
        A frozen SciPy distribution or a PyMC ``.dist()`` is its prior.
    df
        Instead of `lam`: a number that fixes the trace of the smoother, or a prior on it.
    sigma
        None if the noise's sd is unknown, a number if it is known, or an `InverseGammaVariance`.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> post = fit([1, 2, 3, 4, 5, 6], [1.1, 3.9, 9.2, 15.8, 25.1, 36.0])
    >>> post.mean([2.5, 3.5]).round()
    array([ 6., 12.])
    """
    penalty = 2 if penalty is None else arguments.whole("penalty", penalty, 1, 3)
    observations = Observations(Rows.read(x, y, weights, data))
    if len(observations.x) < penalty:
        raise ValueError(
            f"penalty={penalty} needs at least {penalty} distinct x, but there are 2. Use "
            "penalty=2."
        )
    solver = StateSpace(observations.x, observations.y, observations.weights, penalty)
    return Posterior(smooth(Model(observations, solver, sigma), lam, df))


def smooth(model: Model, lam: Any, df: Any) -> Smoothing:
    """Fix lam or integrate over it, as the arguments `lam` and `df` ask."""
    solver = model.solver
    if lam is not None and df is not None:
        raise ValueError("lam and df set the same thing. Give only one of them.")
    if is_distribution(lam):
        return IntegratedSmoothing(model, LamPrior(lam, solver, model.log_unit))
    if is_distribution(df):
        return IntegratedSmoothing(model, DfPrior(df, solver))
    if df is not None:
        if not (arguments.is_number(df) and solver.null_size <= df <= solver.max_df):
            raise ValueError(
                f"df must be a distribution or, for these data, a number from {solver.null_size} "
                f"to {solver.max_df}, not {df!r}."
            )
        return FixedSmoothing(model, rho_at_df(solver, float(df)), "fixed by df")
    if lam is None:
        return IntegratedSmoothing(model, DefaultPrior(solver, model.observations.count))
    if isinstance(lam, str):
        criterion = arguments.one_of("lam", lam.lower(), selection.CRITERIA)
        chosen = FixedSmoothing(
            model, selection.choose(model, criterion), f"chosen by {criterion.upper()}"
        )
        # A criterion that runs to the interpolant leaves no residuals from which to estimate
        # sigma. The conjugate estimate has a limit there, which gives bands between the points.
        if chosen.dof < 1 <= model.noise.dof:
            model.noise = dataclasses.replace(model.noise, stated=True)
        return chosen
    if not (arguments.is_number(lam) and lam >= 0):
        raise ValueError(
            f"lam must be a number from 0 to inf, a criterion, a distribution or None, not {lam!r}."
        )
    return FixedSmoothing(
        model, math.log(lam) - model.log_unit if lam else -math.inf, "fixed", float(lam)
    )
