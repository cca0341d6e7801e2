"""Mixtures of Student-t distributions with common degrees of freedom. inf gives normals."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from bayesspline.arrays import Floats, PerCurve, weigh
from bayesspline.curves import mixtures


def log_density(squared: Floats, dof: float | Floats) -> Floats:
    """The log density of a standard Student-t, at the square root of `squared`."""
    if np.all(np.isinf(dof)):
        return -0.5 * (squared + math.log(2 * math.pi))
    return np.asarray(
        -0.5 * (dof + 1) * np.log1p(squared / dof) - 0.5 * np.log(dof) - betaln(0.5, dof / 2)
    )


def variance_factor(dof: PerCurve) -> PerCurve:
    """The variance of a standard Student-t."""
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(1 - 2 / dof, 0.0)


def draw_scales(dof: float, size: int, rng: np.random.Generator) -> Floats:
    """The factors that turn normal draws into Student-t ones."""
    return np.ones(size) if dof == math.inf else np.sqrt(dof / rng.chisquare(dof, size))


@lru_cache(maxsize=256)
def _table(dof: float) -> Floats:
    z = mixtures.GRID
    return np.array([mixtures.tail_table(stdtr(dof, -z), np.exp(log_density(z * z, dof)))] * 2)


_STANDARD = mixtures.Standard(_table, lambda dof, tail, side: -side * stdtrit(dof, tail))


def quantile(
    means: Floats, scales: Floats, weights: Floats, dof: PerCurve, tail: float, side: int
) -> Floats:
    """`mixtures.quantile` for Student-t components."""
    return mixtures.quantile(_STANDARD, dof, means, scales, weights, tail, side)


def limits(means: Floats, scales: Floats, weights: Floats, dof: PerCurve, tail: float) -> Floats:
    """The `tail` and 1 - `tail` quantiles of the mixture in each row, as two rows."""
    return np.array([quantile(means, scales, weights, dof, tail, side) for side in (-1, 1)])


def prob_positive(means: Floats, scales: Floats, weights: Floats, dof: PerCurve) -> Floats:
    """The probability that the mixture in each row is above zero. A point mass at zero is not."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(scales == 0, np.where(means > 0, np.inf, -np.inf), means / scales)
    return mixtures.cdf(_STANDARD, dof, z, weights).clip(0, 1)


def moments(
    means: Floats, variances: Floats, weights: Floats, dof: PerCurve
) -> tuple[Floats, Floats]:
    """The mean and sd of the mixture in each row. Components are in order of increasing lam."""
    mean, within = weigh(means, weights), weigh(variances, weights)
    if len(weights) > 1:
        # A sum that is still growing at the last, weightless node is a cutoff of an infinite one.
        within[(weights[0] < 1e-9) & (variances[:, 0] * weights[0] > 0.01 * within)] = np.inf
    np.multiply(within, variance_factor(dof), out=within, where=within > 0)
    if len(weights) > 1:
        within += weigh((means - mean[:, None]) ** 2, weights)
    return mean, np.sqrt(within)
