"""Bands, draws and questions about the curve."""

import pickle

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesspline as bsp
from bayesspline.curves.sampled import sample_limits
from tests import twins
from tests.samples import GRID, base, scattered


@pytest.fixture(scope="module", params=[{}, {"lam": 0.3}, {"penalty": 3, "sigma": 0.2}], ids=str)
def post(request):
    return bsp.fit(*base(25), **request.param)


@pytest.mark.parametrize("deriv", [0, 1])
def test_draws_agree_with_the_exact_summaries(post, deriv):
    draws, band = post.draws(GRID, 40_000, deriv, rng=0), post.band(GRID, prob=0.9, deriv=deriv)
    assert_allclose((draws.mean(0) - band.mean) / draws.std(0), 0, atol=0.02)
    assert_allclose(draws.std(0), post.sd(GRID, deriv), rtol=0.02)
    assert_allclose(
        [(draws < band.lower).mean(0), (draws > band.upper).mean(0)], 0.05, rtol=0, atol=0.005
    )
    if deriv:
        assert_allclose(post.prob_rising(GRID), (draws > 0).mean(0), rtol=0, atol=0.01)


def test_draws_are_in_random_order():
    spread = np.abs(np.diff(bsp.fit(*base(12)).draws(GRID, 4000, rng=0), 2)).mean(1)
    assert abs(stats.spearmanr(spread, np.arange(4000))[0]) < 0.05


def test_simultaneous_band_holds_whole_curves(post):
    band, draws = post.band(GRID, simultaneous=True), post.draws(GRID, 40_000, rng=1)
    assert_allclose(
        ((draws >= band.lower) & (draws <= band.upper)).all(1).mean(), 0.95, rtol=0, atol=0.007
    )
    assert_array_equal(band.upper, post.band(GRID, simultaneous=True).upper)
    assert_array_equal(post.band(3, simultaneous=True).upper, post.band(3).upper)


def test_fixed_lam_has_the_classical_t_band():
    x, y = base()
    weights = np.random.default_rng(0).uniform(1, 5, 60)
    gp = twins.DenseGP(x, y, weights=weights)
    dof = 60 - gp.df(0.5)
    variance = weights @ (y - gp.predict(x, 0.5)[0]) ** 2 / dof
    mean, cov = gp.predict(GRID, 0.5)
    post = bsp.fit(x, y, weights=weights, lam=0.5)
    for options, extra in ({}, 0), ({"kind": "predictive", "weights": 4}, 0.25):
        expected = stats.t.ppf(0.975, dof, mean, np.sqrt(variance * (np.diag(cov) + extra)))
        assert_allclose(post.band(GRID, **options).upper, expected, rtol=0, atol=1e-9)
    assert_allclose(post.sigma.median() ** 2, variance * dof / stats.chi2.median(dof))
    assert_allclose(
        post.band(kind="predictive").upper, post.band(x, kind="predictive", weights=weights).upper
    )
    assert_allclose(post.leverages(), weights * np.diag(gp.predict(x, 0.5)[1]), rtol=0, atol=1e-9)
    with pytest.raises(ValueError, match="weights="):
        post.band(GRID, kind="predictive")


def test_predictive_bands_hold_new_observations():
    post, at, rng = bsp.fit(*base(25)), np.repeat(GRID[::3], 2)[::-1], np.random.default_rng(0)
    draws = post.to_arviz(40_000, x=at).posterior
    new = (
        draws["f"] + draws["sigma"] * draws["f"].copy(data=rng.normal(size=draws["f"].shape))
    ).values
    for simultaneous in False, True:
        band = post.band(at, kind="predictive", simultaneous=simultaneous)
        inside = (new >= band.lower) & (new <= band.upper)
        assert_allclose(
            (inside.all(-1) if simultaneous else inside).mean(), 0.95, rtol=0, atol=0.007
        )


def test_functionals_agree_with_draws(post):
    grid = np.linspace(1, 6, 801)
    draws, peak = post.draws(grid, 20_000, rng=0), post.peak(1, 6, size=20_000)
    for marginal, sample in [
        (post.integral(1, 6), np.trapezoid(draws, grid)),
        (post.integral(6, 1), -np.trapezoid(draws, grid)),
        (post.difference(1, 6), draws[:, -1] - draws[:, 0]),
        (peak.place, grid[draws.argmax(1)]),
        (peak.height, draws.max(1)),
    ]:
        ours = [marginal.mean(), marginal.sd(), marginal.median(), *marginal.interval(0.8)]
        theirs = [sample.mean(), sample.std(), *np.quantile(sample, [0.5, 0.1, 0.9])]
        assert_allclose(ours, theirs, rtol=0, atol=0.07 * sample.std())
    assert post.integral(2, 2).interval() == (0, 0)


def test_a_sharply_known_peak_is_resolved():
    x = np.linspace(0, 1, 2000)
    y = -((x - 0.31234) ** 2) + 1e-6 * np.random.default_rng(0).normal(size=2000)
    post = bsp.fit(x, y, penalty=3)
    lower, upper = post.peak().place.interval()
    assert_allclose(post.prob_rising([lower, upper]), [0.975, 0.025], rtol=0, atol=0.01)


def test_any_subset_in_any_order_gives_the_same_values(post):
    full, pick = post.band(GRID), [7, 3, 3, 20]
    part = post.band(np.append(GRID[pick], np.nan))
    assert_allclose(part.upper, np.append(full.upper[pick], np.nan), rtol=0, atol=1e-12)
    assert post.mean(GRID[4]) == pytest.approx(full.mean[4], abs=1e-12)
    assert post.mean([]).shape == post.band([]).lower.shape == (0,)
    assert list(part.to_frame()) == ["x", "mean", "lower", "upper"]
    draws = post.draws([5, np.nan, 5], 3)
    assert_array_equal(draws[:, 0], draws[:, 2])
    assert np.isnan(draws[:, 1]).all()


def test_far_outside_the_data_is_a_line_with_a_widening_band():
    band = bsp.fit(*base()).band([1e2, 1e4, 1e6])
    slopes = np.diff(band.mean) / np.diff(band.x)
    assert_allclose(slopes[0], slopes[1], rtol=1e-9)
    assert_allclose(np.diff(np.log10(band.upper - band.lower)), 3, rtol=0, atol=0.1)


@pytest.mark.parametrize("m", [1, 2])
def test_a_derivative_without_variance_names_the_penalty_that_has_one(m):
    post = bsp.fit(*base(), penalty=m)
    assert np.isfinite(post.mean(GRID, deriv=m)).all()
    for call in post.sd, post.band, post.draws:
        with pytest.raises(ValueError, match=f"penalty={m + 1}"):
            call(GRID, deriv=m)


def test_huge_requests_are_refused_with_a_call_that_works():
    post = bsp.fit(*scattered(300_000), lam=1e-3)
    with pytest.raises(ValueError, match="size=833 or fewer"):
        post.draws(size=4000)
    with pytest.raises(ValueError, match=r"to_arviz\(size=276\)"):
        post.to_arviz()
    with pytest.raises(ValueError, match="100,000 points"):
        post.band(simultaneous=True)
    with pytest.raises(ValueError, match="limit is 100,000,000"):
        bsp.fit(*[np.broadcast_to(0.0, 10**9)] * 2)


@pytest.mark.parametrize(
    "make", [lambda: None, lambda: 1.0, lambda: stats.gamma(2), lambda: pm.Exponential.dist(1)]
)
def test_results_pickle(make):
    post = bsp.fit(*base(), lam=make())
    expected = repr(post), post.band(GRID).upper.tolist(), post.log_evidence
    copy = pickle.loads(pickle.dumps(post))
    assert (repr(copy), copy.band(GRID).upper.tolist(), copy.log_evidence) == expected


def test_changing_a_result_or_the_input_leaves_the_fit_alone():
    x, y = base()
    post = bsp.fit(x, y, lam=1.0)
    expected = post.mean().copy()
    for array in x, y, post.mean(), post.band().x, post.to_scipy().x:
        array *= 2
    assert_array_equal(post.mean(), expected)
    assert_allclose(post.mean(x / 2), expected)


@pytest.mark.parametrize("weight", [1 / 9, 9])
def test_a_simultaneous_predictive_band_for_other_weights(weight):
    post, rng = bsp.fit(*base(), sigma=0.3), np.random.default_rng(0)
    band = post.band(GRID, kind="predictive", simultaneous=True, weights=weight)
    new = post.draws(GRID, 20_000, rng=rng) + rng.normal(0, 0.3 / weight**0.5, (20_000, len(GRID)))
    inside = ((band.lower < new) & (new < band.upper)).all(axis=1)
    assert_allclose(inside.mean(), 0.95, rtol=0, atol=0.01)


def test_a_periodic_peak_is_split_by_neither_the_seam_nor_later_cycles():
    x = np.linspace(0, 30, 300)
    y = np.cos(2 * np.pi * x / 10) + np.random.default_rng(0).normal(0, 0.2, 300)
    post = bsp.fit(x, y, basis=bsp.PeriodicSpline(10, n_basis=10))
    expected = post.peak(7, 13).place.interval()
    for place in post.peak().place, post.peak(3, 29).place, post.peak(10.08, 20.08).place:
        assert_allclose(np.mod(place.interval(), 10), np.mod(expected, 10), rtol=0, atol=0.03)
        assert np.ptp(place.interval()) < 1


def test_a_trough_and_the_steepest_rise():
    x = np.linspace(0, 6, 400)
    post = bsp.fit(x, np.cos(x) + np.random.default_rng(0).normal(0, 0.01, 400), penalty=3)
    for found, place, height in (post.trough(), np.pi, -1), (post.peak(deriv=1), 1.5 * np.pi, 1):
        assert_allclose(
            [found.place.median(), found.height.median()], [place, height], rtol=0, atol=0.04
        )


@pytest.mark.parametrize("size", [1, 2, 7, 2000])
@pytest.mark.parametrize("tail", [1e-4, 0.025, 0.25, 0.499])
def test_the_limits_of_draws_are_numpys_quantiles(size, tail):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(5, size))
    draws = np.vstack([normal, np.exp(9 * normal), normal > 2, 0 * normal, np.sort(1 / normal)])
    assert_allclose(sample_limits(draws, tail), np.quantile(draws, [tail, 1 - tail], axis=1), 1e-9)
