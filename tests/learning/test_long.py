"""Series that are long enough to be learnt from a sketch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayesspline as bsp
from bayesspline.learning import sketch


def series(n, correlation, period):
    rng, x = np.random.default_rng(0), np.arange(float(n))
    truth, weights = np.sin(2 * np.pi * x / period), rng.uniform(0.8, 1.25, n)
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=n))
    return x, truth + 0.1 * 5 ** (x / n) * noise / np.sqrt(weights), weights, truth


@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_pools_give_the_posterior_of_all_the_rows(correlation, monkeypatch):
    x, y, weights, _ = series(12_000, correlation, 5000)
    pooled, grid = bsp.fit(x, y, weights=weights), x[::100]
    monkeypatch.setattr(sketch, "SHORT", len(x))
    whole = bsp.fit(x, y, weights=weights)
    assert_allclose(
        (pooled.band(grid).upper - whole.band(grid).upper) / whole.sd(grid), 0, atol=0.1
    )
    assert_allclose(pooled.noise.mean(grid), whole.noise.mean(grid), rtol=0.03)
    assert_allclose(pooled.correlation.interval(), whole.correlation.interval(), atol=0.004)
    assert abs(pooled.log_evidence - whole.log_evidence) < 3


@pytest.mark.parametrize("period", [100, pytest.param(700, marks=pytest.mark.slow), 5000])
def test_a_curve_that_swings_between_the_blocks_is_found(period):
    x, y, weights, truth = series(200_000, 0.5, period)
    post = bsp.fit(x, y, weights=weights)
    band, truth = post.band(x[::97]), truth[::97]
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.93
    assert post.correlation.median() == pytest.approx(0.5, abs=0.06)
    assert_allclose(post.noise.mean([2e4, 18e4]), 0.1 * 5 ** np.array([0.1, 0.9]), rtol=0.1)


def test_ties_are_pooled_too():
    rng = np.random.default_rng(0)
    x = rng.integers(8000, size=20_000) / 8000
    post = bsp.fit(x, rng.normal(np.sin(8 * x), 0.1 * 10**x))
    assert_allclose(post.noise.mean([0.1, 0.9]), 0.1 * 10 ** np.array([0.1, 0.9]), rtol=0.05)
