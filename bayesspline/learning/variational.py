"""The normal distribution that is nearest a posterior (Opper and Archambeau, 2009)."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.progress import track

_MOST_STEPS, _PATIENCE, _TOLERANCE, _RATE = 160, 60, 0.04, 0.7
# The longest move of the mean in one step, in the hyperparameters' own units.
_REACH = 4.0
# An sd, or a slope per sd, beyond these means that the steps have run away.
_WIDEST, _STEEPEST = 60.0, 1e30


class UnsettledError(ArithmeticError):
    """The steps found no normal distribution that fits."""


class Normal(NamedTuple):
    """A normal distribution, with a square root of its covariance."""

    mean: Floats
    root: Floats

    @property
    def variance(self) -> Floats:
        return np.asarray((self.root**2).sum(axis=1))

    def at(self, normals: Floats) -> Floats:
        """The values that columns of standard normals stand for."""
        return self.mean[:, None] + self.root @ normals

    def given_zero(self, known: np.ndarray) -> Normal:
        """The distribution of the other values, if those `known` are zero."""
        order, count = np.argsort(~known, kind="stable"), np.count_nonzero(known)
        root = _triangular(self.root[order])
        shift = root[count:, :count] @ np.linalg.solve(root[:count, :count], self.mean[known])
        return Normal(self.mean[~known] - shift, root[count:, count:])

    def log_density(self, normals: Floats) -> Floats:
        """The log density at those values, if the root is triangular."""
        terms = normals**2 + np.log(2 * np.pi * np.diag(self.root)[:, None] ** 2)
        return np.asarray(-terms.sum(axis=0) / 2)


@lru_cache(maxsize=64)
def balanced_normals(dimension: int, size: int) -> Floats:
    """Fixed normal draws in columns, adjusted so that their first three moments are exact.

    With fewer than two for each dimension, only the mean of their variances is.
    """
    draws = np.random.default_rng(0).standard_normal((dimension, size // 2))
    left, _, right = np.linalg.svd(draws, full_matrices=False)
    half = left @ right * np.sqrt(max(size // 2, dimension))
    return np.hstack([half, -half])


def _triangular(root: Floats) -> Floats:
    """The Cholesky factor of root root', without the loss of digits in forming that."""
    lower = np.linalg.qr(root.T, mode="r").T
    return np.asarray(lower * np.sign(np.diag(lower)))


class Settled(NamedTuple):
    """A normal distribution, and the Monte Carlo error of its mean, in sds, times sqrt(draws)."""

    normal: Normal
    error: float


def approximate(
    slopes: Callable[[Floats], Floats],
    adapt: Callable[[Normal], None],
    start: Normal,
    size: int,
) -> Settled:
    """Take natural-gradient steps until the mean slope is 0 and the mean curvature the precision.

    `slopes` is the gradient of the log density, at `size` points at once. Stein's lemma gives the
    curvature from it. `adapt` may change the density between steps.
    """
    normals = balanced_normals(len(start.mean), size)
    normal, rate, last = start, _RATE, np.zeros(1)
    for step in track(range(_MOST_STEPS), "Learning"):
        whitened = normal.root.T @ slopes(normal.at(normals))
        if not (np.abs(whitened).max() < _STEEPEST and normal.variance.max() < _WIDEST**2):
            break
        curvature = -whitened @ normals.T / size
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        precisions = 1 + rate * (np.maximum(values, 0.0) - 1)
        root = normal.root @ (vectors / np.sqrt(precisions))
        slope = whitened.mean(axis=1)
        move = rate * root @ (slope @ vectors / np.sqrt(precisions))
        # A step that turns back has overshot.
        misfit = np.vstack([slope, (vectors * (values - 1)) @ vectors.T / 2])
        rate = max(0.6 * rate, 0.05) if np.sum(misfit * last) < 0 else min(1.2 * rate, _RATE)
        move /= max(np.abs(move).max() / _REACH, 1.0)
        # The moments that the present density implies, which the damped step lags behind.
        implied = Normal(normal.mean + move, normal.root @ (vectors / np.sqrt(values.clip(0.2))))
        normal, last = Normal(normal.mean + move, _triangular(root)), misfit
        # Far from normal, the steps can circle the answer without closing in.
        if np.abs(misfit).max() < _TOLERANCE * 2 ** max((step - _PATIENCE) / 20, 0):
            # For a normal density, the slopes at each pair of opposite draws have the same sum.
            sums = whitened[:, : size // 2] + whitened[:, size // 2 :]
            return Settled(normal, float(np.sqrt(sums.var(axis=1).max() / 2)))
        if step >= 2:
            adapt(implied)
    raise UnsettledError
