"""Student-t noise, by the pseudo-data of Cox (1983) and of Oh, Nychka and Lee (2007).

Each residual is replaced by its influence on the fit. A normal model of the result has the
Student-t fit as its mean, and that fit's variance, so every other part applies unchanged.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import digamma

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.data.observations import Observations
from bayesspline.learning import choice, outliers
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.noises import StudentNoise
from bayesspline.learning.parts import NoiseWalk
from bayesspline.learning.request import Request
from bayesspline.learning.stalls import hidden_variances
from bayesspline.smoothing.lam import Smoothing, default_smoothing
from bayesspline.solvers.statespace.solver import StateSpace
from bayesspline.solvers.varying.filtering import NODES
from bayesspline.solvers.varying.series import Series

# Takes the pseudo-data's mean at each knot to the curve there, and its variance at sigma = 1.
type _Smoother = Callable[[Floats], tuple[Floats, Floats]]

# With fewer degrees of freedom, a few gross outliers would cost the other rows much efficiency.
_LEAST_NU, _MOST_NU = 2.5, 100.0
_MOST_ROUNDS, _LEARNT_ROUNDS, _STEPS, _TOLERANCE = 60, 3, 5, 0.01
# The shape is estimated from about so many quantiles of the residuals.
_QUANTILES = 2**12


def _student_shape(squares: Floats) -> tuple[float, float]:
    """The mode of nu and the squared scale, with Juarez and Steel's (2010) gamma(2, 0.1) prior."""
    from scipy.optimize import minimize

    count, stride = len(squares), 1 + len(squares) // _QUANTILES
    squares = np.sort(squares)[stride // 2 :: stride]
    unit = max(np.median(squares), 1e-300)

    def cost(logs: Floats) -> tuple[float, Floats]:
        nu, variance = np.exp(logs)
        ratios = squares / (unit * variance)
        fit = student.log_density(ratios, nu).mean() - logs[1] / 2 + (2 * logs[0] - nu / 10) / count
        by_variance = np.mean((nu + 1) * ratios / (nu + ratios) - 1) / 2
        by_nu = digamma((nu + 1) / 2) - digamma(nu / 2) - np.log1p(ratios / nu).mean()
        return -fit, -np.array([nu * by_nu / 2 + by_variance + (2 - nu / 10) / count, by_variance])

    bounds = np.log([[_LEAST_NU, _MOST_NU], [1e-4, 1e4]])
    nu, variance = np.exp(minimize(cost, [1.5, 0.5], jac=True, bounds=bounds, tol=1e-11).x)
    return nu, unit * variance


class _Iteration:
    """The curve at the knots, and the noise's shape and scale, on their way to the fit."""

    def __init__(self, textbook: Smoothing, varying: bool) -> None:
        data, penalty = textbook.model.observations, textbook.model.solver.null_size
        self._data, self._penalty, self._varying = data, penalty, varying
        self._knot, deviation, self._weights = data.cases
        self._y = data.y[self._knot] + deviation
        self._places = Series.of(data.x, data.y, data.weights, penalty).places(data.x)[self._knot]
        self._profile = np.ones(len(self._y))
        hidden = hidden_variances(data)
        self._hidden = np.zeros(len(data.x)) if hidden is None else hidden
        # A curve that has followed outliers, as it can at an end, would never leave them.
        start = self._y
        for _ in range(3):
            start = start - outliers.excesses(data, start, window=11)
        textbook = default_smoothing(data.with_y(start), penalty)
        self.curve = _textbook_smoother(textbook)(textbook.model.observations.y)[0]
        self._doubt = np.zeros(len(data.x))
        self._nu, self._variance = _MOST_NU, 1.0

    @property
    def _residuals(self) -> Floats:
        return np.asarray(self._y - self.curve[self._knot])

    @property
    def _squares(self) -> Floats:
        """The squared residuals, as expected over the curve's posterior, for one scale."""
        return (
            self._weights
            * (self._residuals**2 + (self._doubt + self._hidden)[self._knot])
            / self._profile
        )

    @property
    def _case_weights(self) -> Floats:
        return (self._nu + 1) / (self._nu + self._squares / self._variance)

    def reshape(self) -> None:
        """Estimate nu and the scale, from the present residuals."""
        if self._varying:
            # One scoring step for the log of the squared scale, smoothed over the nodes.
            score = self._case_weights * self._squares / self._variance - 1
            working = np.log(self._profile) + score.clip(max=4.0) * (self._nu + 3) / self._nu
            smooth = Observations.of(self._places.round(), working)
            smoothing = default_smoothing(smooth, 1)
            logs = smoothing.model.solver.mean(
                np.arange(float(NODES)), smoothing.rho, smoothing.weights, 0
            )
            logs = smooth.scale * np.interp(self._places, np.arange(NODES), logs)
            self._profile = np.sqrt(self._profile * np.exp(logs - logs.mean()))
        self._nu, self._variance = _student_shape(self._squares)

    def _influence(self) -> tuple[Floats, float]:
        """The pseudo-residuals, and the longest step towards their fit that cannot overshoot."""
        weights, residuals = self._case_weights, self._residuals
        ratios = self._weights * residuals**2 / (self._profile * self._variance)
        slope = max(np.mean(weights - 2 * weights**2 * ratios / (self._nu + 1)), 0.25)
        return weights * residuals / slope, min(slope / weights.max(), 1.0)

    def textbook(self) -> Smoothing:
        """The textbook model of the pseudo-data, which are the curve plus the pseudo-residuals."""
        data = self._data.with_y(self.curve[self._knot] + self._influence()[0])
        return default_smoothing(data, self._penalty)

    def learn(self, request: Request) -> tuple[Smoothing, Learnt]:
        """That model, and the one with the parts that are asked for."""
        textbook = self.textbook()
        learnt = choice.choose_what_settles(textbook, request)
        assert learnt is not None
        return textbook, learnt

    def improve(self, smoother: _Smoother, variance: float) -> float:
        """Take some steps with fixed hyperparameters. Returns how far the curve moved, in sds."""
        before = self.curve
        for _ in range(_STEPS):
            residuals, step = self._influence()
            means = np.bincount(self._knot, self._weights * residuals) / self._data.weights
            curve, doubt = smoother(self.curve + means)
            self.curve, self._doubt = self.curve + step * (curve - self.curve), doubt * variance
        return float(np.sqrt(np.mean((self.curve - before) ** 2 / (self._doubt + 1e-300))))

    def noise(self, learnt: Learnt) -> StudentNoise:
        """The noise's shape, beside the normal model that was fitted to the pseudo-data."""
        pseudo, residuals = self._influence()[0], self._residuals
        filters = learnt.typical(learnt.series).noise_sd(self._data.x)[self._knot, 0] ** 2
        filters *= learnt.noise_variance[0].mean()
        own = self._profile * self._variance
        gain = student.log_density(self._squares / self._variance, self._nu) - np.log(own) / 2
        squares = self._weights * (pseudo**2 + self._doubt[self._knot])
        gain -= student.log_density(squares / filters, math.inf) - np.log(filters) / 2
        ratio = math.exp(np.log(own / filters).mean())
        return StudentNoise(self._nu, self._case_weights, residuals - pseudo, ratio, gain.sum())


def _textbook_smoother(textbook: Smoothing) -> _Smoother:
    data, rho = textbook.model.observations, np.array([textbook.mean_rho])

    def smoother(y: Floats) -> tuple[Floats, Floats]:
        solver = StateSpace(data.x, y, data.weights, textbook.model.solver.null_size)
        error, variance, _, _ = solver.dissect(rho)[0].T
        share = 1 / (1 + data.weights * variance)
        return y - error * share, variance * share

    return smoother


def _learnt_smoother(learnt: Learnt) -> _Smoother:
    return lambda y: learnt.typical(replace(learnt.series, y=y)).fitted()


def within_reach(data: Observations) -> Observations:
    """The observations, with any y that would cost the others their digits pulled in."""
    y = data.rows.y[data.used]
    low, middle, high = np.quantile(y, [0.2, 0.5, 0.8])
    reach = 1e7 * (high - low)
    if not 0 < reach < data.scale:
        return data
    clipped = Observations(replace(data.rows, y=data.rows.y.clip(middle - reach, middle + reach)))
    clipped.rows = data.rows
    return clipped


def resist_outliers(textbook: Smoothing, request: Request) -> tuple[Smoothing, Learnt]:
    """The model with Student-t noise, and the textbook model of its pseudo-data."""
    if not choice.can_learn(textbook.model):
        raise choice.nothing_to_learn(textbook.model)
    state = _Iteration(textbook, NoiseWalk in request.needed)
    for _ in range(_MOST_ROUNDS):
        state.reshape()
        textbook = state.textbook()
        variance = float(textbook.noise_variance[0] @ textbook.weights)
        if state.improve(_textbook_smoother(textbook), variance) < _TOLERANCE:
            break
    textbook, learnt = state.learn(request)
    for _ in range(_LEARNT_ROUNDS if len(learnt.approximation.structure.parts) > 1 else 0):
        for _ in range(2):
            state.improve(_learnt_smoother(learnt), learnt.noise_variance[0].mean())
            state.reshape()
        textbook, learnt = state.learn(request)
    return textbook, replace(learnt, noise=state.noise(learnt))
