"""The quick tests of the textbook model, and `fit_many`'s use of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayesspline as bsp
from bayesspline.solvers.statespace.solver import StateSpace
from tests.many.helpers import assert_each_is_fit, with_gaps
from tests.samples import TEXTBOOK, base


def alone(many):
    return sum(len(fitted.alone) for fitted in many._source._workload._kept)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_the_gaps_share_out_the_df_and_the_penalty(m):
    (x, y), rho = base(), np.array([-3.0 * m])
    solver = StateSpace(x, y, weights := np.linspace(0.5, 1.5, 60), m)
    error, variance, df, penalty = solver.dissect(rho)[0].T
    (whole,), _, (rss,) = solver.degrees(rho)
    assert_allclose(df.sum() + m, whole)
    assert_allclose(penalty.sum() + rss, solver.evidence(rho)[1])
    assert_allclose(weights @ (error / (1 + weights * variance)) ** 2, rss)


@pytest.mark.parametrize("n", [20, 200])
def test_a_true_model_is_seldom_suspected(n):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    assert alone(bsp.fit_many(x, rng.normal(np.sin(8 * x), 0.3, (3000, n)))) < 12


def test_heavy_tails_and_lone_outliers_do_not_pass_for_a_varying_sd():
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 200)
    heavy = np.sin(x) + 0.1 * rng.standard_t(3, (40, 200))
    spiked = rng.normal(np.sin(x), 0.1, (40, 200)) + 5 * np.eye(200)[10:170:4]
    for ys in heavy, spiked:
        assert sum(isinstance(bsp.fit(x, y), bsp.LearntPosterior) for y in ys) <= 2


def mixed_panel(x):
    rng, n = np.random.default_rng(0), x.shape[-1]
    y, u = rng.normal(0, 0.2, (160, n)), np.linspace(0, 1, n)
    y[0] *= 10**u
    y[20] = lfilter([1], [1, -0.75], y[20])
    y[40] += 5 * np.exp(-1000 * (u - 0.4) ** 2)
    return y + np.sin(x)


@pytest.mark.parametrize("form", ["shared", "gaps", "ties"])
def test_each_of_many_curves_learns_what_fit_would(form):
    x = np.linspace(0, 10, 150) if form != "ties" else np.repeat(np.linspace(0, 10, 75), 2)
    y = mixed_panel(x) if form != "gaps" else with_gaps(mixed_panel(x), 0.1)
    many = assert_each_is_fit(x[::-1], y[:, ::-1], every=20)
    assert isinstance(many[0], bsp.LearntPosterior)
    assert isinstance(many[40], bsp.LearntPosterior)
    assert 2 <= alone(many) <= 5
    assert alone(bsp.fit_many(x, y, **TEXTBOOK)) == 0
    for call in (lambda fit: fit.band(kind="predictive").upper), (lambda fit: fit.mean(deriv=2)):
        assert_allclose(call(many)[[0, 20, 40]], [call(many[i]) for i in (0, 20, 40)], atol=1e-6)


def test_many_curves_take_the_same_options():
    x = np.linspace(0, 10, 60)
    assert_each_is_fit(x, mixed_panel(x)[:4], every=3, noise="student_t")
    with pytest.raises(ValueError, match="lam= is for the textbook model"):
        bsp.fit_many(x, mixed_panel(x), lam=1, noise="varying")
