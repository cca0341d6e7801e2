"""Mixtures of Student-t distributions with common degrees of freedom. inf gives normals."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from bayesspline.arrays import Floats
from bayesspline.compiling import inlined, kernel

# The tail probability is tabulated as a cubic in s = z / (z + _BEND) on this many cells.
_CELLS = 512
_BEND = 4.0


def log_density(squared: Floats, dof: float | Floats) -> Floats:
    """The log density of a standard Student-t, at the square root of `squared`."""
    if np.all(np.isinf(dof)):
        return -0.5 * (squared + math.log(2 * math.pi))
    return np.asarray(
        -0.5 * (dof + 1) * np.log1p(squared / dof) - 0.5 * np.log(dof) - betaln(0.5, dof / 2)
    )


def variance_factor(dof: float) -> float:
    """The variance of a standard Student-t."""
    return 1 / (1 - 2 / dof) if dof > 2 else math.inf


def draw_scales(dof: float, size: int, rng: np.random.Generator) -> Floats:
    """The factors that turn normal draws into Student-t ones."""
    return np.ones(size) if dof == math.inf else np.sqrt(dof / rng.chisquare(dof, size))


@lru_cache(maxsize=16)
def _tail_table(dof: float) -> Floats:
    """Cubic Hermite pieces of P(T > z), which is fifty times slower to compute than to look up."""
    s = np.arange(_CELLS) / _CELLS
    z = _BEND * s / (1 - s)
    tail = np.append(stdtr(dof, -z), 0.0)
    slope = np.append(-np.exp(log_density(z * z, dof)) * _BEND / (1 - s) ** 2 / _CELLS, 0.0)
    slope[-1] = max(min(-2 * tail[-2] - slope[-2], 0.0), -tail[-2])
    drop = np.diff(tail)
    return np.column_stack(
        [
            tail[:-1],
            slope[:-1],
            3 * drop - 2 * slope[:-1] - slope[1:],
            slope[:-1] + slope[1:] - 2 * drop,
        ]
    )


@inlined
def _cdf(table: Floats, z: float) -> tuple[float, float]:
    """The distribution function and the density."""
    rest = _BEND / (abs(z) + _BEND)
    place = min((1.0 - rest) * _CELLS, _CELLS * (1 - 1e-16))
    cell = np.uintp(place)
    t, b, c, d = place - cell, table[cell, 1], table[cell, 2], table[cell, 3]
    tail = table[cell, 0] + t * (b + t * (c + t * d))
    return tail if z < 0 else 1.0 - tail, -(b + t * (2 * c + 3 * t * d)) * rest * rest * (
        _CELLS / _BEND
    )


@kernel
def _solve(
    means: Floats, scales: Floats, weights: Floats, tail: float, z: float, table: Floats
) -> Floats:
    """Both limits for each row, by Newton's method inside a bracket. z is one component's."""
    limits, inverse = np.empty((2, len(means))), np.empty(len(weights))
    for row in range(len(means)):
        for k in range(len(weights)):
            inverse[k] = 1.0 / max(scales[row, k], 1e-150)
        for side in range(2):
            sign, low, high, at = 1.0 - 2.0 * side, np.inf, -np.inf, 0.0
            for k in range(len(weights)):
                own = sign * means[row, k] + z * scales[row, k]
                low, high, at = min(low, own), max(high, own), at + weights[k] * own
            for _ in range(300):
                if not high - low > 1e-15 * abs(at):
                    break
                excess, density = -tail, 0.0
                for k in range(len(weights)):
                    mass, height = _cdf(table, (at - sign * means[row, k]) * inverse[k])
                    excess, density = (
                        excess + weights[k] * mass,
                        density + weights[k] * height * inverse[k],
                    )
                low, high = (at, high) if excess < 0 else (low, at)
                # Newton's step on the log of the probability, which is nearly linear in a tail.
                step = math.log1p(excess / tail) * (excess + tail) / density
                if abs(excess) < 5e-4 * tail and low <= at - step <= high:
                    at -= step
                    break
                at = at - step if low < at - step < high else 0.5 * (low + high)
            limits[side, row] = sign * at
    return limits


def limits(means: Floats, scales: Floats, weights: Floats, dof: float, tail: float) -> Floats:
    """The `tail` and 1 - `tail` quantiles of the mixture in each row, as two rows.

    `means` and `scales` have a column per component. `tail` is at most 0.5.
    """
    z = float(stdtrit(dof, tail))
    if len(weights) == 1:
        return means.T + np.array([[z], [-z]]) * scales.T
    return _solve(means, scales, weights, tail, z, _tail_table(dof))


def prob_positive(means: Floats, scales: Floats, weights: Floats, dof: float) -> Floats:
    """The probability that the mixture in each row is above zero. A point mass at zero is not."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(scales > 0, means / scales, np.where(means > 0, np.inf, -np.inf))
    return np.asarray(np.clip(stdtr(dof, z) @ weights, 0, 1))


def moments(means: Floats, variances: Floats, weights: Floats, dof: float) -> tuple[Floats, Floats]:
    """The mean and sd of the mixture in each row. Components are in order of increasing lam."""
    mean = means @ weights if len(weights) > 1 else means[:, 0]
    factor = variance_factor(dof)
    if factor == math.inf:
        return mean, np.where(variances.any(axis=1), np.inf, 0.0)
    if len(weights) == 1:
        return mean, np.sqrt(factor * variances[:, 0])
    within = variances @ weights
    # A sum that is still growing at the last, weightless node is a cutoff of an infinite one.
    if weights[0] < 1e-9:
        within[variances[:, 0] * weights[0] > 0.01 * within] = np.inf
    return mean, np.sqrt(factor * within + (means - mean[:, None]) ** 2 @ weights)
