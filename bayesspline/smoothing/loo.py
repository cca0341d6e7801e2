"""Leave-one-out predictive densities, from the one fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.progress import slices, track
from bayesspline.smoothing.lam import (
    LEAST_DOF,
    FixedSmoothing,
    IntegratedSmoothing,
    MarginalLikelihood,
    Smoothing,
)
from bayesspline.smoothing.quadrature import Quadrature
from bayesspline.solvers.base import CHUNK

# A case whose absence moves this much weight onto the rule's weightless nodes gets its own rule.
_STRAY_WEIGHT = 1e-5
_STEP = 1e-4
# With 1 - leverage below this, the other cases say nothing of the curve at a case.
_ALONE = 1e-60


class Cases(NamedTuple):
    """A chunk of cases, with a column per rho. `residual_share` is 1 - leverage."""

    where: slice
    weight: Floats
    residual: Floats
    residual_share: Floats


def cases(model: MarginalLikelihood, rho: Floats) -> Iterator[Cases]:
    """Stream the fit at each case, in order of x."""
    data = model.observations
    for where, residual, variance, residual_share in model.solver.residuals(rho):
        if not data.replicated:
            yield Cases(where, data.weights[where, None], residual, residual_share)
            continue
        knot, deviation, weights = data.cases
        first, last = np.searchsorted(knot, [where.start, where.stop])
        for part in slices(last - first, CHUNK // len(rho)):
            rows = slice(first + part.start, first + part.stop)
            at, others = knot[rows] - where.start, data.weights[knot[rows]] - weights[rows]
            own = residual[at] + deviation[rows, None]
            yield Cases(
                rows, weights[rows, None], own, residual_share[at] + others[:, None] * variance[at]
            )


def left_out_density(
    residual: Floats, precision: Floats, residual_share: Floats, dof: float | Floats = np.inf
) -> Floats:
    """Each case's log density given the others, from the fit to all and its noise's precision."""
    residual_share = np.maximum(residual_share, 1e-150)
    precision = precision * residual_share
    squared = (residual / residual_share) ** 2 * precision
    return student.log_density(squared, dof) + np.log(precision) / 2


def _log_density(chunk: Cases, variance: Floats, dof: float | Floats) -> Floats:
    """The same, given the estimate of sigma^2 from the others."""
    precision = chunk.weight / np.maximum(variance, 1e-130)
    return left_out_density(chunk.residual, precision, chunk.residual_share, dof)


def _conjugate(model: MarginalLikelihood, chunk: Cases, squares: Floats) -> Floats:
    """The log densities given lam, from the penalised sum of squares of all cases."""
    noise = model.noise
    if noise.known:
        return _log_density(chunk, noise.variance(squares), noise.dof)
    slope = chunk.weight * chunk.residual / np.maximum(chunk.residual_share, 1e-300)
    # The others' sum of squares is known only to the rounding in this difference. At a tie, that
    # includes the rounding in the mean of y, which is of order one.
    rounding = 1e-15 * (squares + np.abs(slope) if model.observations.replicated else squares)
    rest = np.maximum(squares - slope * chunk.residual, rounding)
    return _log_density(chunk, (rest + 2 * noise.rate) / (noise.dof - 1), noise.dof - 1)


def _least_squares(smoothing: FixedSmoothing) -> Floats:
    """The log densities where sigma^2 centres on RSS / (n - df) of the other cases.

    That RSS and df need S r and the diagonal of S^2. Both are slopes in rho: dS = -S (I - S).
    """
    model = smoothing.model
    (variance,), dof = smoothing.noise_variance
    out = np.empty(model.observations.count)
    for where, weight, residuals, residual_shares in cases(
        model, smoothing.rho + np.array([0, -_STEP, _STEP])
    ):
        residual = residuals[:, :1]
        residual_share = np.maximum(residual_shares[:, :1], 1e-100)
        smoothed, share_slope = (
            np.diff(values[:, 1:]) / (2 * _STEP) for values in (residuals, residual_shares)
        )
        left_out = residual / residual_share
        rss = variance * dof + weight * left_out * (
            2 * smoothed - left_out * (residual_share + share_slope)
        )
        rest = np.maximum(dof - 1 + share_slope / residual_share, LEAST_DOF)
        chunk = Cases(where, weight, residual, residual_share)
        out[where] = _log_density(chunk, rss / rest, rest)[:, 0]
        out[where][residual_share[:, 0] < _ALONE] = -np.inf
    return out


def _own_rule(smoothing: IntegratedSmoothing, case: int) -> float:
    """One case's log density, integrated where the posterior of lam lies without it."""

    def without(rho: Floats) -> tuple[Floats, Floats]:
        log_posterior, squares = smoothing.log_posterior(rho)
        chunk = next(chunk for chunk in cases(smoothing.model, rho) if chunk.where.stop > case)
        own = _conjugate(smoothing.model, chunk, squares)[case - chunk.where.start]
        return log_posterior - own, squares

    prior = smoothing.prior
    return (
        smoothing.quadrature.log_total - Quadrature(without, prior.warp, prior.tolerance).log_total
    )


def log_densities(smoothing: Smoothing) -> Floats:
    """log p(y_i | the other y) for each case, for standardised y.

    Over lam, it is the harmonic mean under the full posterior of the densities given lam.
    """
    model = smoothing.model
    variances, dof = smoothing.noise_variance
    if dof < 1 + LEAST_DOF or model.noise.contrasts < 1:
        raise ValueError(
            "There are too few rows to leave one out: the rest would not determine the curve and "
            "sigma."
        )
    if not variances.any():
        return np.full(model.observations.count, np.inf)
    if isinstance(smoothing, FixedSmoothing) and not smoothing.conjugate:
        return _least_squares(smoothing)
    out, stray = np.empty(model.observations.count), []
    squares = variances if model.noise.known else variances * dof - 2 * model.noise.rate
    fringe = smoothing.weights < 30 * smoothing.weights.min() + 1e-7
    for chunk in cases(model, smoothing.rho):
        terms = np.log(smoothing.weights) - _conjugate(model, chunk, squares)
        out[chunk.where] = -logsumexp(terms, axis=1)
        out[chunk.where][chunk.residual_share[:, -1] < _ALONE] = -np.inf
        if isinstance(smoothing, IntegratedSmoothing):
            share = np.exp(terms[:, fringe] + out[chunk.where, None]).sum(axis=1)
            stray.extend(
                chunk.where.start
                + np.flatnonzero(share > _STRAY_WEIGHT + 10 * smoothing.weights[fringe].sum())
            )
    if isinstance(smoothing, IntegratedSmoothing):
        for case in track(stray, "Outliers"):
            out[case] = _own_rule(smoothing, case)
    return out


def mean_squared_error(smoothing: Smoothing) -> float:
    """The weighted mean square of the errors in predicting each case from the others.

    Where lam has a prior, each prediction averages over lam's posterior without that case.
    """
    model, total = smoothing.model, np.zeros(())
    for chunk in cases(model, smoothing.rho):
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = chunk.residual / chunk.residual_share
        if (
            isinstance(smoothing, IntegratedSmoothing)
            and not model.noiseless
            and model.noise.dof > 1
        ):
            terms = np.log(smoothing.weights) - _conjugate(
                model, chunk, smoothing.quadrature.nodes.extra
            )
            total += chunk.weight[:, 0] @ np.sum(errors * softmax(terms, axis=1), axis=1) ** 2
        else:
            total += chunk.weight[:, 0] @ (errors @ smoothing.weights) ** 2
    return float(np.nan_to_num(total, nan=np.inf, posinf=np.inf)) / model.observations.count
