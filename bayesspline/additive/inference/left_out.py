"""The density of a block of rows given the others, with the mean's coefficients integrated out.

For normal noise of precision Q, let Z be the rows whitened by the posterior's factor, and r the
residuals. The block's part of Q - QZ (QZ)' is its precision given the rest, and its part of Qr is
that times its error (Sundararajan and Keerthi, 2001). Other families take their quadratics for
the noise, and quadrature corrects for the block's own, as in Vehtari and others (2016).
"""

import math

import numpy as np
from scipy.special import logsumexp, ndtri
from scipy.stats import qmc

from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.arrays import Floats, Ints
from bayesspline.lanes import LANES
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed.system import Factors

_HELD = 2**21
_NODES, _POINTS = 15, 64


def log_densities(approximation: Approximation, draws: Draws, blocks: Ints) -> Floats:
    """A row for each of some blocks of equal length, and a column for each draw.

    It is NaN where the other rows leave a block's mean undetermined.
    """
    pattern, count = approximation.mean.pattern, len(draws.noise)
    out, length = np.empty((len(blocks), count)), blocks.shape[1]
    each = length * (3 * (pattern.shared + pattern.own) + length)
    largest = max(pattern.length, len(approximation.mean.offset), each)
    for some in track(slices(count, LANES * max(_HELD // LANES // largest, 1)), "Leaving out"):
        own = draws[some]
        factors, weights = approximation.given(own)
        noise = approximation.noise_precision(weights, own.theta)
        for part in slices(len(blocks), _HELD // (each * len(own.noise))):
            out[part, some] = _blocks(approximation, own, factors, *noise, blocks[part])
    return out


def _blocks(
    approximation: Approximation,
    draws: Draws,
    factors: Factors,
    places: Ints,
    entries: Floats,
    blocks: Ints,
) -> Floats:
    """Arrays here have axes for the blocks, the draws, a block's rows, and any others."""
    mean, near, count = approximation.mean, places[blocks], len(draws.noise)
    matrix = mean.design.matrix(mean.covariates, near.ravel())
    rows, target = matrix.filled(mean.pattern), approximation.sites[0].target[near.ravel(), None]

    def arranged(values: Floats) -> Floats:
        return np.moveaxis(values.reshape(*near.shape, -1, count), -1, 1)

    white, fitted = arranged(factors.whiten_rows(rows)), matrix @ factors.mean()
    entries = np.moveaxis(np.broadcast_to(entries[blocks], (*near.shape, count)), -1, 1)
    groups = rows.groups.reshape(near.shape)[:, None, :, :1]

    def products(z: Floats) -> Floats:
        shared, own = np.split(z, [mean.pattern.shared], axis=-1)
        return np.asarray(shared @ shared.mT + (own @ own.mT) * (groups == groups.mT))

    inside = near[:, None, :, :, None] == blocks[:, None, None, None, :]
    within = np.sum(entries[..., None] * inside, axis=3)
    pulls = np.sum(entries * arranged(target - fitted)[..., 0], axis=3)
    scale = np.diagonal(within, 0, 2, 3) ** -0.5
    precision = within - products(np.sum(entries[..., None] * white, axis=3))
    values, vectors = np.linalg.eigh(
        np.nan_to_num(precision * scale[..., None] * scale[..., None, :])
    )
    values[values < 1e-10] = np.nan
    squares = np.sum(((pulls * scale)[..., None, :] @ vectors)[..., 0, :] ** 2 / values, axis=-1)
    log_root = np.sum(np.log(values) / 2 - np.log(scale), axis=-1)
    total = log_root - squares / (2 * draws.noise**2)
    if approximation.log_likelihoods(blocks[0], fitted[: blocks.shape[1]], draws) is None:
        spread = math.sqrt(2 * math.pi) * approximation.model.unit * draws.noise
        return np.asarray(total - blocks.shape[1] * np.log(spread))
    values, vectors = np.linalg.eigh(np.nan_to_num(products(white[:, :, :, 0])))
    root, terms = vectors * np.sqrt(values.clip(0))[..., None, :], []
    weights = np.moveaxis(entries[..., 0], 1, -1).reshape(-1, count)
    for point, log_share in zip(*_rule(blocks.shape[1]), strict=True):
        eta = fitted + np.moveaxis(root @ point, 1, -1).reshape(-1, count)
        ratios = approximation.log_likelihoods(blocks.ravel(), eta, draws)
        ratios = ratios + (weights * (target - eta) ** 2 - np.log(weights)) / 2
        terms.append(log_share + ratios.reshape(*blocks.shape, count).sum(axis=1))
    return np.asarray(total + logsumexp(terms, axis=0))


def _rule(dimensions: int) -> tuple[Floats, Floats]:
    """Points and log weights for the mean of a function of standard normals."""
    if dimensions == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        return nodes[:, None], np.log(weights / weights.sum())
    points = ndtri(qmc.Sobol(dimensions, rng=0).random(_POINTS))
    return points, np.full(_POINTS, -math.log(_POINTS))
