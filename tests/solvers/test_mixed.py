"""`GaussianSystem`, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesspline.solvers.mixed.products import Pattern, Rows
from bayesspline.solvers.mixed.system import GaussianSystem, Precision

N, PRIORS = 90, 11
# Dense columns; levels of a second grouping, with two columns each; groups; each one's columns.
SHAPES = [(7, 0, 5, 3), (0, 0, 4, 2), (6, 0, 0, 0), (1, 0, 0, 0), (3, 9, 30, 1), (18, 4, 3, 10)]


def problem(dense, levels, count, own, weights):
    """A system, its design matrix and y, and priors both as it takes them and as matrices."""
    rng, shared = np.random.default_rng(0), dense + 2 * levels
    places = dense + 2 * rng.integers(levels or 1, size=(N, 1)) + np.arange(2 if levels else 0)
    columns = [rng.normal(size=(N, width)) for width in (dense, places.shape[1], own)]
    groups, y = np.arange(N) % (count or 1), rng.normal(size=N)
    X = np.zeros((N, shared + count * own))
    X[:, :dense] = columns[0]
    np.put_along_axis(X, places, columns[1], axis=1)
    np.put_along_axis(X, shared + own * groups[:, None] + np.arange(own), columns[2], axis=1)
    pattern = Pattern.of(shared, own, dense, count, groups, places)
    products = np.zeros((pattern.length, weights.shape[1]))
    pattern.add(products, Rows(*columns[:2], places, columns[2], groups), y, weights)

    small = np.exp(rng.normal(0, 2, (PRIORS, shared + own, 1))) * np.eye(shared + own)
    pairs = [(shared - 1, shared - 2)] * (shared > 2) + [(shared + 1, shared)] * (own > 1)
    for i, j in pairs:
        small[:, i, j] = small[:, j, i] = 0.7 * np.sqrt(small[:, i, i] * small[:, j, j])
    small[:, :1, :1] *= not shared
    slots = np.append(np.arange(shared), shared + np.tile(np.arange(own), count))
    owner = np.append(np.full(shared, -1), np.repeat(np.arange(count), own))
    priors = small[:, slots[:, None], slots] * (owner[:, None] == owner)
    entries = np.array([(k, k) for k in range(shared + own)] + pairs)
    proper = slice(int(shared > 0), None)
    log_det = np.linalg.slogdet(priors[:, proper, proper])[1]
    prior = Precision(entries, small[:, *entries.T].T, log_det)
    return GaussianSystem(pattern, products), X, y, prior, priors, slots


@pytest.mark.parametrize("each", [1, PRIORS], ids=["shared weights", "own weights"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_system_is_dense_algebra(shape, each):
    rng = np.random.default_rng(1)
    weights, multiples = rng.random((N, each)) + 0.5, rng.random(PRIORS) + 0.5
    system, X, y, prior, priors, slots = problem(*shape, weights)
    factors, size = system.factors(prior, multiples), X.shape[1]
    assert_allclose(system.totals(prior, multiples), [factors.log_det, factors.squares], 1e-14)
    mean, (variances, degrees) = factors.mean(), factors.variances_and_degrees()
    roots = factors.coefficients(np.eye(size)[..., None].repeat(PRIORS, axis=2)) - mean[:, None]
    vector = rng.normal(size=(size, PRIORS))
    for k, (Q, w) in enumerate(zip(priors, (weights * multiples).T, strict=True)):
        covariance = np.linalg.inv(X.T * w @ X + Q)
        coef = covariance @ (X.T * w) @ y
        assert_allclose(mean[:, k], coef, rtol=0, atol=1e-10)
        assert_allclose(factors.squares[k], (y * w) @ (y - X @ coef))
        assert_allclose(factors.log_det[k], -np.linalg.slogdet(covariance)[1] - prior.log_det[k])
        assert_allclose(variances[:, k], np.diag(covariance))
        leverages = np.diag(covariance @ (X.T * w) @ X)
        assert_allclose(degrees[:, k], np.bincount(slots, leverages), rtol=0, atol=1e-10)
        root = roots[..., k]
        assert_allclose(root @ root.T, covariance, rtol=0, atol=1e-10)
        assert_allclose(factors.whiten(vector)[:, k], root.T @ vector[:, k], rtol=0, atol=1e-10)
        assert_allclose(factors.penalty_slope(vector)[:, k], Q @ vector[:, k], rtol=0, atol=1e-10)


def test_parts_are_the_whole():
    system, _, _, prior, _, _ = problem(*SHAPES[0], np.ones((N, 1)))
    means = [factors.mean() for _, factors in system.in_parts(prior, size=8)]
    assert len(means) == 2
    assert_allclose(np.hstack(means), system.factors(prior).mean(), rtol=0, atol=0)
