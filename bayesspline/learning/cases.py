"""Each case's density given the others, under a learnt model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesspline.arrays import Floats, Ints
from bayesspline.data.observations import Observations
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.parts import Correlation
from bayesspline.solvers.varying.noise import NoisePrecision, innovations
from bayesspline.solvers.varying.process import VaryingProcess


class LeftOut(NamedTuple):
    """Each case's log density given the others, and its y less their prediction."""

    log_density: Floats
    error: Floats


def _untie(
    data: Observations, process: VaryingProcess, score: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Each case's error and its variance at sigma = 1, from its knot's score and precision."""
    knot, deviation, weights = data.cases
    share = (weights / data.weights[knot])[:, None]
    own = weights[:, None] / process.noise_sd(data.x[knot]) ** 2
    precision = share**2 * precision[knot] + own * (1 - share)
    return (share * score[knot] + own * deviation[:, None]) / precision, 1 / precision


def _left_out_by_set(learnt: Learnt, data: Observations) -> Iterator[LeftOut]:
    dof, hidden = learnt.series.contrasts - 1, learnt.noise.hidden(data.count)[:, None]
    whole = replace(learnt.process, series=learnt.series)
    for lanes, process in whole.groups(learnt.rho, data.count):
        score, precision, _ = process.influence(learnt.rho[lanes])
        error, variance = _untie(data, process, score, precision)
        noise = _untie(
            data, process, score, NoisePrecision.of(learnt.series, process.shapes).diagonal
        )[1]
        squares = learnt.squares[lanes]
        unit = np.maximum(squares - error**2 / variance, 1e-15 * squares) / dof
        parts = error + hidden, noise * unit, np.maximum(variance - noise, 0.0) * unit
        yield LeftOut(learnt.noise.log_density(*parts, dof), parts[0])


def left_out(learnt: Learnt, data: Observations) -> LeftOut:
    """Without a case, each set has a weight of one over that case's density given the others."""
    log_total, error = np.full(data.count, -np.inf), np.zeros(data.count)
    for log_density, errors in _left_out_by_set(learnt, data):
        before, log_total = log_total, np.logaddexp(log_total, logsumexp(-log_density, axis=1))
        error *= np.exp(before - log_total)
        error += (np.exp(-log_density - log_total[:, None]) * errors).sum(axis=1)
    return LeftOut(math.log(len(learnt.rho)) - log_total, error)


def log_likelihood(
    learnt: Learnt, data: Observations, curves: Floats, sigma: Floats, sets: Ints
) -> Floats:
    """Each case's log density given a draw of the curve at the knots, and the others' noise.

    With correlated noise this is what importance sampling needs to leave a case out (Burkner,
    Gabry and Vehtari, 2021). Everything is standardised, and has a column per draw.
    """
    process = VaryingProcess(learnt.series, learnt.process.shapes.take(sets))
    precision = NoisePrecision.of(learnt.series, process.shapes)
    error, variance = _untie(
        data, process, precision.times(data.y[:, None] - curves), precision.diagonal
    )
    error += learnt.noise.hidden(data.count)[:, None]
    return learnt.noise.log_density(error, variance * sigma**2, np.zeros(1), math.inf)


def standardised(learnt: Learnt, data: Observations, whitened: bool) -> Floats:
    """Each case's residual over its sd, at the mean hyperparameters, or else its innovation."""
    series, (knot, deviation, weights) = learnt.series, data.cases
    typical = learnt.typical(series)
    (mean, variance), sd = typical.fitted(), typical.noise_sd(series.x)[:, 0]
    residual = series.y - mean
    if whitened:
        unit = sd / np.sqrt(series.weights)
        residual = unit * innovations(residual / unit, series.lags(), typical.shapes.decay[0])
    own = sd[knot] ** 2 / weights
    left = own if learnt.has(Correlation) else np.maximum(own - variance[knot], 1e-6 * own)
    if not whitened and learnt.factors is not None:
        left = left / learnt.factors
    residual = residual[knot] + deviation + learnt.noise.hidden(data.count)
    return np.asarray(
        residual / np.sqrt(left * learnt.noise_variance[0].mean() * learnt.noise.variance)
    )


def knot_leverages(learnt: Learnt) -> Floats:
    """The mean leverage of each distinct x."""
    total = np.zeros(len(learnt.series.x))
    for lanes, process in learnt.process.groups(learnt.rho, len(total)):
        total += process.influence(learnt.rho[lanes]).leverage @ learnt.weights[lanes]
    return total
