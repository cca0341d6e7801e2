"""Every `GaussianSystem`, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesspline.solvers.mixed import Arrow, Dense

SHAPES = [(Arrow, 7, 5, 3), (Arrow, 0, 4, 2), (Arrow, 6, 0, 0), (Dense, 6, 0, 0)]


def problem(kind, size, count, own):
    """A system, and the design matrix and y for which it stands."""
    rng = np.random.default_rng(0)
    shared, y = rng.normal(size=(60, size)), rng.normal(size=60)
    parts = [
        rng.normal(size=(60, own)) * (np.arange(60) % count == g)[:, None] for g in range(count)
    ]
    both = np.column_stack([shared, y])
    groups = np.array([np.hstack([part, both]).T @ part for part in parts])
    system = kind(both.T @ both, groups.reshape(count, own + size + 1, own))
    return system, np.hstack([shared, *parts]), y


@pytest.mark.parametrize(("kind", "size", "count", "own"), SHAPES)
def test_a_system_is_dense_algebra(kind, size, count, own):
    system, X, y = problem(kind, size, count, own)
    rng = np.random.default_rng(1)
    priors = np.exp(rng.normal(0, 2, (size + own, 35)))
    priors[: min(size, 2)] = 0
    log_det, squares, (mean, _) = system.solve(priors, rng)
    degrees = system.degrees(priors)
    slots = np.append(np.arange(size), size + np.tile(np.arange(own), count))
    for k, prior in enumerate(priors[slots].T):
        precision = X.T @ X + np.diag(prior)
        coef = np.linalg.solve(precision, X.T @ y)
        assert_allclose(mean[:, k], coef, rtol=0, atol=1e-10)
        assert_allclose(squares[k], y @ (y - X @ coef))
        expected = np.linalg.slogdet(precision)[1] - np.log(prior[prior > 0]).sum()
        assert_allclose(log_det[k], expected)
        leverages = np.diag(np.linalg.solve(precision, X.T @ X))
        assert_allclose(degrees[:, k], np.bincount(slots, leverages), rtol=0, atol=1e-10)
    deviations = system.solve(priors[:, -1:].repeat(30_000, axis=1), rng).draws[1]
    white = np.linalg.cholesky(precision).T @ deviations
    assert_allclose(np.cov(white), np.eye(len(coef)), rtol=0, atol=0.03)


@pytest.mark.parametrize("kind", [Arrow, Dense])
def test_each_prior_may_have_its_own_products(kind):
    system = problem(kind, 6, 0, 0)[0]
    factors, priors = np.linspace(1, 2, 40), np.ones((6, 40))
    together = kind(system.shared[..., None] * factors, system.groups).solve(priors)
    alone = system.solve(priors / factors)
    assert_allclose(together.log_det, alone.log_det)
    assert_allclose(together.squares, alone.squares * factors)
