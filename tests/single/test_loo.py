"""Closed-form leave-one-out densities, against refitting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from tests import twins
from tests.samples import base


def data(ties):
    x, y = base(20)
    return np.round(x) if ties else x, y, np.random.default_rng(0).uniform(1, 9, 20)


def refitted(x, y, weights, **options):
    """log p(y) - log p(y without a row), less the change in REML's normalising constant."""

    def log_density(rows):
        design = np.vander(x[rows], options.get("penalty", 2))
        post = bsp.fit(x[rows], y[rows], weights=weights[rows], **options)
        return post.log_evidence - np.linalg.slogdet(design.T @ design)[1] / 2

    rows = np.arange(len(x))
    return [log_density(rows) - log_density(rows != i) for i in rows]


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("lam", [0.7, stats.lognorm(3)], ids=["fixed", "prior"])
@pytest.mark.parametrize(
    "sigma", [0.5, bsp.InverseGammaVariance(0, 0), bsp.InverseGammaVariance(2, 1)], ids=str
)
def test_loo_is_refitting(ties, lam, sigma):
    x, y, weights = data(ties)
    loo = bsp.fit(x, y, weights=weights, lam=lam, sigma=sigma).loo()
    assert_allclose(loo, refitted(x, y, weights, lam=lam, sigma=sigma), rtol=0, atol=1e-5)


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_only_tie_where_the_others_allow_interpolation(sign):
    """Without one of the two tied rows, lam keeps its prior's mass near 0, where sigma is 0."""
    rng = np.random.default_rng(47)
    x = rng.uniform(0, 10, 12).round(1)
    y = np.sin(x) + 0.01 * rng.normal(size=12)
    options = {"weights": rng.integers(1, 4, 12), "penalty": 1, "lam": stats.betaprime(0.5, 0.5)}
    expected = refitted(sign * x, y, **options)
    assert_allclose(bsp.fit(sign * x, y, **options).loo(), expected, rtol=0, atol=1e-5)


def test_an_outlier_that_moves_lam():
    x, y = base(100, noise=0.01)
    y[40] += 30
    options = {"weights": np.ones(100), "lam": stats.lognorm(5)}
    assert_allclose(bsp.fit(x, y, **options).loo(), refitted(x, y, **options), rtol=0, atol=1e-4)


@pytest.mark.parametrize("ties", [False, True])
def test_loo_at_fixed_lam_is_the_refitted_predictive_t(ties):
    x, y, weights = data(ties)
    expected = []
    for i in range(20):
        rest = np.arange(20) != i
        gp = twins.DenseGP(x[rest], y[rest], weights=weights[rest])
        dof = 19 - gp.df(0.7)
        variance = weights[rest] @ (y[rest] - gp.predict(x[rest], 0.7)[0]) ** 2 / dof
        (mean,), ((spread,),) = gp.predict(x[[i]], 0.7)
        expected.append(
            stats.t.logpdf(y[i], dof, mean, np.sqrt(variance * (spread + 1 / weights[i])))
        )
    assert_allclose(bsp.fit(x, y, weights=weights, lam=0.7).loo(), expected, rtol=0, atol=1e-7)


def test_leverages_sum_to_df():
    x, y, weights = data(True)
    post = bsp.fit(x, y, weights=weights)
    assert_allclose(post.leverages().sum(), post.df.mean())
    assert_allclose(post.residuals(), y - post.mean(x), rtol=0, atol=1e-12)
