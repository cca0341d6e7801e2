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
_NODES, _POINTS, _DRAWS = 15, 64, 8
_LONG = 150


def is_long(approximation: Approximation, length: int) -> bool:
    """Whether blocks of this length are better handled through the coefficients than the rows."""
    return length > _LONG and not approximation.mean.design.serial


def log_densities(approximation: Approximation, draws: Draws, blocks: Ints) -> Floats:
    """A row for each of some blocks of equal length, and a column for each draw.

    It is NaN where the other rows leave a block's mean undetermined.
    """
    pattern, count = approximation.mean.pattern, len(draws.noise)
    out, length = np.empty((len(blocks), count)), blocks.shape[1]
    by_evidence = is_long(approximation, length)
    each = 0 if by_evidence else length * (3 * (pattern.shared + pattern.own) + length)
    largest = max(pattern.length, len(approximation.mean.offset), each)
    for some in track(slices(count, LANES * max(_HELD // LANES // largest, 1)), "Leaving out"):
        own = draws[some]
        factors, weights = approximation.given(own)
        if by_evidence:
            out[:, some] = [
                _long_block(approximation, own, factors, weights, one) for one in blocks
            ]
            continue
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
    if approximation.model.family.conjugate:
        return _normalised(approximation, draws, total, blocks.shape[1])
    values, vectors = np.linalg.eigh(np.nan_to_num(products(white[:, :, :, 0])))
    root, terms = vectors * np.sqrt(values.clip(0))[..., None, :], []
    weights = np.moveaxis(entries[..., 0], 1, -1).reshape(-1, count)
    for point, log_share in zip(*_rule(blocks.shape[1]), strict=True):
        eta = fitted + np.moveaxis(root @ point, 1, -1).reshape(-1, count)
        ratios = approximation.log_likelihoods(blocks.ravel(), eta, draws)
        ratios = ratios + (weights * (target - eta) ** 2 - np.log(weights)) / 2
        terms.append(log_share + ratios.reshape(*blocks.shape, count).sum(axis=1))
    return np.asarray(total + logsumexp(terms, axis=0))


def _normalised(approximation: Approximation, draws: Draws, total: Floats, length: int) -> Floats:
    """A normal log density, with its constant in the user's units."""
    spread = math.sqrt(2 * math.pi) * approximation.model.unit * draws.noise
    return np.asarray(total - length * np.log(spread))


def _long_block(
    approximation: Approximation, draws: Draws, factors: Factors, weights: Floats, block: Ints
) -> Floats:
    """The evidence of all the rows over that of the rest."""
    mean, target, without = approximation.mean, approximation.sites[0].target, weights.copy()
    without[block] = 0.0
    rest = mean.system(without, target).factors(factors.prior)
    total = (rest.log_det - factors.log_det + (rest.squares - factors.squares) / draws.noise**2) / 2
    if approximation.model.family.conjugate:
        total += np.log(weights[block]).sum(axis=0) / 2
        return _normalised(approximation, draws, total, len(block))
    matrix, terms = mean.design.matrix(mean.covariates, block), []
    for z in np.random.default_rng(0).standard_normal((_DRAWS, mean.design.size, len(total))):
        eta = matrix @ factors.coefficients(z)
        misfit = weights[block] * (target[block, None] - eta) ** 2 / 2
        terms.append(np.sum(approximation.log_likelihoods(block, eta, draws) + misfit, axis=0))
    return np.asarray(total + logsumexp(terms, axis=0) - math.log(_DRAWS))


def _rule(dimensions: int) -> tuple[Floats, Floats]:
    """Points and log weights for the mean of a function of standard normals."""
    if dimensions == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        return nodes[:, None], np.log(weights / weights.sum())
    points = ndtri(qmc.Sobol(dimensions, rng=0).random(_POINTS))
    return points, np.full(_POINTS, -math.log(_POINTS))
