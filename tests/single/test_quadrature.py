"""The integral over lam, against brute force on a very fine grid."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import i0e, logsumexp

import bayesspline as bsp
from bayesspline.smoothing.density import Density
from bayesspline.smoothing.quadrature import Quadrature, Warp
from tests import twins
from tests.samples import TEXTBOOK, base, mcycle, scattered, two_scales


def problems():
    x, y = base()
    yield "base", x, y
    yield "five points", *base(5)
    yield "fifteen points", *base(15)
    yield "line", x, x + np.random.default_rng(0).normal(size=60)
    yield "no noise", *base(noise=0)
    yield "little noise", *base(noise=1e-4)
    yield "two modes", *two_scales()
    yield "mcycle", *mcycle()[["times", "accel"]].to_numpy().T
    yield "huge gap", x + 1e7 * (x > 5), y
    yield "step", x, (x > 5) + 0.01 * y
    yield "3000 points", *scattered(3000)


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize("sigma", [None, 0.25])
@pytest.mark.parametrize("problem", list(problems()), ids=lambda problem: problem[0])
def test_bands_match_a_very_fine_rule(problem, sigma, m):
    _, x, y = problem
    post = bsp.fit(x, y, penalty=m, sigma=sigma and sigma * y.std(), **TEXTBOOK)
    at = np.unique(np.append(np.quantile(x, [0, 0.13, 0.5, 0.77]), x.max() + 0.05 * np.ptp(x)))
    smoothing, data = post._smoothing, post._data
    rho = np.arange(-200, 100, 0.04)
    log_weights, squares = smoothing.log_posterior(rho)
    live = log_weights > log_weights.max() - 30
    weights, noise = np.exp(log_weights[live] - logsumexp(log_weights)), smoothing.model.noise
    _, means, variances = next(smoothing.model.solver.moments(at, rho[live], 0))
    means = data.offset + data.scale * means
    scales = data.scale * np.sqrt(variances * noise.variance(squares[live]))
    for prob in 0.5, 0.95, 0.999:
        band = post.band(at, prob=prob)
        for i in range(len(at)):
            lower, upper, low, high = (
                twins.mixture_quantile(p, means[i], scales[i], weights, noise.dof)
                for p in ((1 - prob) / 2, (1 + prob) / 2, 0.16, 0.84)
            )
            sd = max((high - low) / 2, min(post.sd(at[i]), (upper - lower) / 2))
            assert_allclose(
                [band.lower[i], band.upper[i], band.mean[i]],
                [lower, upper, means[i] @ weights],
                rtol=0,
                atol=1e-4 * sd,
            )


def weighted_quantiles(values, weights):
    order = np.argsort(values)
    return np.interp(
        [0.025, 0.5, 0.975], np.cumsum(weights[order]) - weights[order] / 2, values[order]
    )


@pytest.mark.parametrize(
    "prior",
    [
        None,
        stats.lognorm(2),
        stats.lognorm(1e-2, scale=3),
        stats.gamma(2),
        stats.loguniform(0.5, 20),
        stats.uniform(0, 0.2),
        stats.triang(0.3, 0, 1),
        stats.pareto(3, scale=0.2),
        stats.norm(0, 1),
    ],
    ids=lambda prior: prior.dist.name if prior else "default",
)
def test_marginals_match_a_dense_gp(prior):
    x, y = base(20)
    post, gp = bsp.fit(x, y, lam=prior), twins.DenseGP(x, y)
    edges = np.clip(prior.support() if prior else (0, np.inf), np.exp(-16), np.exp(44))
    cuts = np.linspace(*np.log(edges), 200_001)
    lam = np.exp((cuts[1:] + cuts[:-1]) / 2)
    weights = gp.weigh(lam, prior and (lambda lam: prior.logpdf(lam) + np.log(lam)))
    probs = [0.025, 0.5, 0.975]
    assert_allclose(post.lam.quantile(probs), weighted_quantiles(lam, weights), rtol=1e-4)
    assert_allclose(post.df.quantile(probs), weighted_quantiles(gp.df(lam), weights), rtol=1e-4)
    assert_allclose(post.df.mean(), gp.df(lam) @ weights, rtol=1e-6)
    assert_allclose(post.lam.mean(), lam @ weights if prior else np.inf, rtol=1e-5)
    variance = stats.invgamma(9, scale=gp.squares(lam) / 2)
    assert_allclose(
        [variance.cdf(s**2) @ weights for s in post.sigma.quantile(probs)], probs, rtol=0, atol=1e-6
    )
    assert_allclose(
        post.sigma.mean() ** 2 + post.sigma.sd() ** 2, variance.mean() @ weights, rtol=1e-6
    )


@pytest.mark.parametrize(
    "prior",
    [stats.gamma(3, scale=2), stats.uniform(3, 4), stats.expon(2, 5)],
    ids=lambda p: p.dist.name,
)
def test_prior_on_df(prior):
    x, y = base(20, noise=0.6)
    post = bsp.fit(x, y, df=prior)
    gp = twins.DenseGP(x, y)
    lam = np.exp(np.linspace(-20, 30, 500_001))
    shrink = gp.eigenvalues / np.add.outer(lam, gp.eigenvalues)
    weights = gp.weigh(
        lam, lambda lam: prior.logpdf(gp.df(lam)) + np.log((shrink * (1 - shrink)).sum(1))
    )
    assert_allclose(
        post.df.quantile([0.025, 0.5, 0.975]), weighted_quantiles(gp.df(lam), weights), rtol=1e-4
    )
    assert_allclose(post.df.mean(), gp.df(lam) @ weights, rtol=2e-5)


@pytest.mark.parametrize(
    ("name", "make", "twin"),
    [
        ("lam", lambda: pm.LogNormal.dist(0, 2), stats.lognorm(2)),
        ("lam", lambda: pm.Uniform.dist(0.1, 0.3), stats.uniform(0.1, 0.2)),
        ("lam", lambda: pm.HalfCauchy.dist(1), stats.halfcauchy()),
        ("df", lambda: 2 + pm.Exponential.dist(0.2), stats.expon(2, 5)),
        (
            "df",
            lambda: pm.TruncatedNormal.dist(6, 2, lower=4, upper=7),
            stats.truncnorm(-1, 0.5, 6, 2),
        ),
    ],
)
def test_pymc_priors_match_scipys(name, make, twin):
    ours, theirs = bsp.fit(*base(), **{name: make()}), bsp.fit(*base(), **{name: twin})
    assert_allclose(ours.band().upper, theirs.band().upper, rtol=0, atol=1e-6)
    assert_allclose(ours.log_evidence, theirs.log_evidence, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("sigma", "twin"),
    [(None, {}), (0.3, {"sigma": 0.3}), (bsp.InverseGammaVariance(3, 0.5), {"a": 3, "b": 0.5})],
)
def test_evidence_is_the_density_of_the_contrasts(sigma, twin):
    x, y = base(20)
    x, weights = np.round(x), np.random.default_rng(0).uniform(1, 9, 20)
    gp, prior = twins.DenseGP(x, y, weights=weights), stats.lognorm(1)
    assert_allclose(
        bsp.fit(x, y, weights=weights, lam=2, sigma=sigma).log_evidence,
        gp.log_evidence(2, **twin),
        rtol=0,
        atol=1e-9,
    )
    log_lam = np.arange(-9, 9, 0.1)
    expected = logsumexp(
        [gp.log_evidence(np.exp(v), **twin) for v in log_lam] + stats.norm.logpdf(log_lam)
    ) + np.log(0.1)
    assert_allclose(
        bsp.fit(x, y, weights=weights, lam=prior, sigma=sigma).log_evidence,
        expected,
        rtol=0,
        atol=1e-6,
    )


def test_moments_that_do_not_exist_are_inf():
    assert bsp.fit(*scattered(5000)).lam.mean() == np.inf
    heavy = bsp.fit(*base(), lam=stats.pareto(1.5, scale=0.01)).lam
    assert heavy.mean() < heavy.sd() == np.inf
    x, y = base(4)
    assert bsp.fit(x, y).sd(5.0) == np.inf
    assert bsp.fit(x[:3], y[:3]).sigma.mean() == np.inf
    three = bsp.fit(x[:3], y[:3], sigma=0.2)
    assert three.sd(x[0]) < three.sd(x[0] + 0.5) == np.inf
    assert np.isfinite(three.band(x[0] + 0.5).upper)


def test_sharp_modes_between_the_nodes_of_the_scan_are_found():
    def density(rho):
        return 5000 * (np.cos(rho) - 1) - 1e-4 * np.maximum(
            abs(rho + 2 * np.pi) - 7, 0
        ) ** 8 - 50 * (abs(rho + 2 * np.pi) > 9), rho

    rule = Quadrature(density, Warp.around((-30, 10)))
    assert_allclose(rule.log_total, np.log(6 * np.pi * i0e(5000)), rtol=0, atol=1e-7)
    assert_allclose(
        Density(rule).modes(0.01), [(k * np.pi, 1 / 3) for k in (-4, -2, 0)], rtol=0, atol=1e-3
    )


def test_summary_reports_both_modes():
    x, y = two_scales()
    lam = np.exp(np.arange(-20, 20, 0.01))
    weights = twins.DenseGP(x, y).weigh(lam)
    peaks = lam[1:-1][(weights[1:-1] > weights[2:]) & (weights[1:-1] > weights[:-2])]
    assert len(peaks) == 2
    note = bsp.fit(x, y, **TEXTBOOK).summary().notes[0]
    assert "2 modes" in note
    assert_allclose(
        [float(part.split(")")[0]) for part in note.split("(lam ")[1:]], peaks, rtol=0.03
    )


@given(st.integers(0, 10**6))
def test_no_mode_of_a_sum_of_sines_is_missed(seed):
    rng = np.random.default_rng(seed)
    x, frequency = rng.random(3000), 10 ** np.sort(rng.uniform(0.5, 3, 3))
    amplitude = rng.uniform(0.1, 3, 3) * (frequency / frequency[0]) ** -rng.uniform(0, 1)
    y = np.sin(np.outer(x, frequency)) @ amplitude + 10 ** rng.uniform(-2, 0) * rng.normal(
        size=3000
    )
    smoothing = bsp.fit(x, y, penalty=1 + seed % 3, **TEXTBOOK)._smoothing
    expected = logsumexp(smoothing.log_posterior(np.arange(-90, 50, 0.02))[0]) + np.log(0.02)
    assert_allclose(smoothing.quadrature.log_total, expected, rtol=0, atol=1e-6)
