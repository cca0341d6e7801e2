"""The distributions of the curve and of the noise's sd, given learnt hyperparameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayesspline.arrays import Floats, weigh
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.curves import student
from bayesspline.curves.distribution import Mixture, NewRows
from bayesspline.curves.sampled import SampledSpline
from bayesspline.data.observations import Observations
from bayesspline.learning.structure import Learnt
from bayesspline.smoothing.loo import left_out_density
from bayesspline.solvers.varying.process import VaryingProcess

_DRAWS, _PIECES = 4096, 512


@dataclass(frozen=True)
class LearntMixture(Mixture):
    """A `Mixture` whose new rows have the local sd, and noise like their neighbours'."""

    process: VaryingProcess

    def limits(self, points: Floats, deriv: int, tail: float, new: NewRows | None) -> Floats:
        if new is None:
            return super().limits(points, deriv, tail, new)
        nodes, out = self.components, np.empty((3, len(new.place)))
        variances, dof = nodes.noise_variance
        for where, mean, variance in self.process.predictions(
            points[new.place], new.variance, nodes.rho
        ):
            out[0, where] = weigh(mean, nodes.weights)
            scales = np.sqrt(variance * variances)
            out[1:, where] = student.limits(mean, scales, nodes.weights, dof, tail)
        return self._restore(out, 0)


def noise_spline(learnt: Learnt, unit: float) -> SampledSpline:
    """Draws of the noise's sd, linear on short pieces and level beyond the data."""
    series, (variances, dof) = learnt.process.series, learnt.noise_variance
    places = np.linspace(0, len(series.nodes) - 1, _PIECES + 1)
    inner = np.interp(places, np.arange(len(series.nodes)), series.nodes)
    breaks = np.unique(np.append(inner, inner[[0, -1]] + [-series.reach, series.reach]))
    sd = unit * learnt.process.noise_sd(breaks) * np.sqrt(variances)
    sd = np.repeat(sd, _DRAWS // len(variances), axis=1)
    sd *= student.draw_scales(dof, sd.shape[1], np.random.default_rng(0))
    pieces = np.stack([sd[1:] + sd[:-1], sd[1:] - sd[:-1]], axis=1) / 2
    return SampledSpline(FunctionSpace.of_pieces(breaks, 1).ppform, pieces.reshape(-1, sd.shape[1]))


def knot_leverages(learnt: Learnt) -> tuple[Floats, Floats]:
    """The mean leverage of each distinct x, and the df of each component."""
    total, df = np.zeros(len(learnt.process.series.x)), np.empty(len(learnt.rho))
    for lanes, process in learnt.process.groups(learnt.rho):
        leverage = process.influence(learnt.rho[lanes]).leverage
        total += leverage @ learnt.weights[lanes]
        df[lanes] = leverage.sum(axis=0)
    return total, df


def log_densities(learnt: Learnt, data: Observations) -> Floats:
    """log p(y_i | the other y) for each case: the harmonic mean over the components."""
    knot, deviation, weights = data.cases
    share, dof = (weights / data.weights[knot])[:, None], learnt.process.series.contrasts - 1
    total = np.full(len(knot), -np.inf)
    for lanes, process in learnt.process.groups(learnt.rho):
        tie = process.influence(learnt.rho[lanes])
        own = weights[:, None] / process.noise_sd(data.x[knot]) ** 2
        score = share * tie.score[knot] + own * deviation[:, None]
        precision = share**2 * tie.precision[knot] + own * (1 - share)
        squares = learnt.squares[lanes]
        variance = np.maximum(squares - score**2 / precision, 1e-15 * squares) / dof
        density = left_out_density(score / precision, precision / variance, np.ones(1), dof)
        total = np.logaddexp(total, logsumexp(-density, axis=1, b=learnt.weights[lanes]))
    return -total
