"""The noise: an Ornstein-Uhlenbeck process times an sd that changes with x."""

from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.solvers.varying.gaps import Places
from bayesspline.solvers.varying.series import Hyperparameters, Series
from bayesspline.solvers.varying.smoother import run_back

# The least lag, at which independent noise is still independent.
_APART = 1e-150


def log_correlations(lags: Floats, decay: Floats) -> Floats:
    """The log of the noise's correlation over some distances, with a last axis for the decays."""
    return -np.minimum(lags[..., None] * np.minimum(decay, 1e200), 300)


def regress_noise(lags: Floats, decay: Floats) -> tuple[Floats, Floats, Floats]:
    """Standard noise's slopes on that at two `lags`, one to each side, and the variance left.

    A lag of inf stands for no neighbour. The results have a column for each decay.
    """
    exponents = log_correlations(lags, decay)
    (left, right), free = np.exp(exponents), -np.expm1(2 * exponents)
    joint = np.maximum(-np.expm1(2 * exponents.sum(axis=0)), 1e-300)
    return left * free[1] / joint, right * free[0] / joint, free[0] * free[1] / joint


def _stretch(series: Series, places: Places) -> Floats:
    """The factor by which the noise lengthens the gap of each point."""
    return np.maximum(series.least_lag / np.where(places.gap > 0, places.gap, np.inf), 1.0)


def lags(series: Series, places: Places) -> Floats:
    """The distances from points to the knot before theirs, and to their own: inf if none."""
    before = np.where(places.gap > 0, places.gap - places.back, np.inf)
    return np.maximum(np.array([before, np.abs(places.back)]) * _stretch(series, places), _APART)


def _to_nearest_knot(places: Places) -> Floats:
    """The step from each point to the nearest knot."""
    behind = np.where(places.gap > 0, places.back - places.gap, -np.inf)
    return np.where(-behind < np.abs(places.back), behind, places.back)


def shares(series: Series, places: Places, decay: Floats) -> Floats:
    """A new row's loading on the noise's path, in a column for each decay. The rest is its own.

    It falls to 0 at a fitted x, where a new row would otherwise have to repeat the old one.
    """
    ramp = np.minimum(2 * np.abs(_to_nearest_knot(places)) / series.least_lag, 1.0)
    return np.where(np.isinf(decay), 1.0, ramp[:, None])


def snapped(series: Series, points: Floats) -> Floats:
    """The points, with those that lie within the least lag of a knot moved onto it."""
    places = Places.of(points, series.x, series.reach)
    step = _to_nearest_knot(places)
    knot = places.knot - (step != places.back)
    return np.where(np.abs(step) < series.least_lag, series.x[knot], points)


def innovations(standardised: Floats, lags: Floats, decay: float) -> Floats:
    """Standardised noise less its regression on the value before, rescaled. The first is kept."""
    if decay == np.inf:
        return standardised
    exponent = log_correlations(lags[1:], np.array([decay]))[:, 0]
    shocks = (standardised[1:] - np.exp(exponent) * standardised[:-1]) / np.sqrt(
        -np.expm1(2 * exponent)
    )
    return np.append(standardised[0], shocks)


class NoisePrecision(NamedTuple):
    """The tridiagonal precision of the noise at the knots. `left` is zero in the first row."""

    diagonal: Floats
    left: Floats

    @classmethod
    def of(cls, series: Series, sets: Hyperparameters) -> NoisePrecision:
        """That of each set, in columns."""
        inverse = np.sqrt(series.weights[:, None]) * np.exp(-series.at(series.x, sets.log_sd))
        exponent = log_correlations(np.append(np.inf, series.lags()[1:]), sets.decay)
        correlation, weight = np.exp(exponent), -1 / np.expm1(2 * exponent)
        diagonal = (weight + np.roll(weight * correlation**2, -1, axis=0)) * inverse**2
        return cls(diagonal, -weight * correlation * inverse * np.roll(inverse, 1, axis=0))

    def times(self, values: Floats) -> Floats:
        """The product with columns of values."""
        beside = self.left * np.roll(values, 1, axis=0) + np.roll(self.left * values, -1, axis=0)
        return np.asarray(self.diagonal * values + beside)


class NewNoise:
    """The noise of new rows of weight 1 at sorted points, given that at the knots beside them.

    It is drawn from left to right, so that a row's left neighbour may be the new row before it.
    """

    def __init__(self, series: Series, points: Floats) -> None:
        self._series, self._points = series, points
        places = Places.of(points, series.x, series.reach)
        self._lags = lags(series, places)
        self._places, beyond = places, places.back < 0
        self._follows = np.diff(2 * places.knot + beyond, prepend=-1) == 0
        steps = np.maximum(np.diff(points, prepend=points[0]) / series.reach, _APART)
        self._lags[0, self._follows] = (steps * _stretch(series, places))[self._follows]
        self._lags[1, self._follows & beyond] = np.inf
        both = np.maximum([places.knot - 1, places.knot], 0)
        self.neighbours, sides = np.unique(both, return_inverse=True)
        self._sides = sides.reshape(2, -1)

    def draw(self, sets: Hyperparameters, beside: Floats, shocks: Floats) -> Floats:
        """Draws, from the noise at the `neighbours` and two sets of shocks, in a column per set."""
        series = self._series
        sd = np.exp(series.at(series.x[self.neighbours], sets.log_sd))
        known = (beside * np.sqrt(series.weights[self.neighbours, None]) / sd)[self._sides]
        (left, right, free), follows = regress_noise(self._lags, sets.decay), self._follows[:, None]
        own = np.where(follows, 0.0, left * known[0]) + right * known[1] + np.sqrt(free) * shocks[0]
        backwards = np.ascontiguousarray(own[None, ::-1])
        run_back(
            np.ascontiguousarray(np.roll(left * follows, -1, axis=0)[None, None, ::-1]), backwards
        )
        share = shares(series, self._places, sets.decay)
        drawn = share * backwards[0, ::-1] + np.sqrt(1 - share**2) * shocks[1]
        return np.asarray(drawn * np.exp(series.at(self._points, sets.log_sd)))
