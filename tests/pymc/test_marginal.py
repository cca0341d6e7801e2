"""`MarginalSpline` and `SplineCov`."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from bayesspline.pymc import MarginalSpline, SplineCov
from tests import twins
from tests.pymc.helpers import MODE, assert_gradient, prior_trace
from tests.samples import GRID, base

X, Y = (values[np.random.default_rng(0).permutation(30)] for values in base(30))
X = (2 * X).round() / 2 + 0.25
SIGMA = np.linspace(0.1, 0.5, 30)
KINDS = pytest.mark.parametrize(
    "options", [{"penalty": 1}, {}, {"penalty": 3}, {"basis": bsp.BSpline(n_basis=9)}], ids=str
)


def log_density(**options):
    with pm.Model() as model:
        MarginalSpline("y", X, observed=Y, **options)
    return model.compile_logp(mode=MODE)({})


@KINDS
def test_the_density_is_fits_evidence(options):
    assert_allclose(
        log_density(lam=0.4, sigma=0.3, **options),
        bsp.fit(X, Y, lam=0.4, sigma=0.3, **options).log_evidence,
        rtol=0,
        atol=1e-8,
    )
    exact = bsp.fit(
        X, Y - X**3 / 99, weights=SIGMA**-2, lam=0.4 / stats.gmean(SIGMA) ** 2, sigma=1, **options
    )
    assert_allclose(
        log_density(lam=np.full(30, 0.4), sigma=SIGMA, mu=X**3 / 99, **options),
        exact.log_evidence,
        rtol=0,
        atol=1e-8,
    )


@KINDS
def test_gradients(options):
    with pm.Model() as model:
        lam, sigma = pm.LogNormal("lam", shape=30), pm.LogNormal("sigma", shape=30)
        MarginalSpline(
            "y", X, lam=lam, sigma=sigma, mu=pm.Normal("mu", shape=30), observed=Y, **options
        )
    assert_gradient(model, "NUMBA" if not options else MODE)


def test_adaptive_lam_is_a_dense_gp():
    knots = np.unique(X)
    rate = 1 / np.exp((np.sin(knots[1:]) + np.sin(knots[:-1])) / 2)

    def kernel(s, t):
        """The sum over the gaps of the kernel's integral, each at its own rate."""
        edges, total = [0, *knots, 99], 0
        for a, b, q in zip(
            edges,
            edges[1:],
            [np.exp(-np.sin(knots[0])), *rate, np.exp(-np.sin(knots[-1]))],
            strict=False,
        ):
            for edge, sign in (a, 1), (b, -1):
                total = total + sign * q * twins.wiener_kernel(
                    np.maximum(s - edge, 0), np.maximum(t - edge, 0), 2
                )
        return 0.09 * total + 1e6 * (1 + np.outer(s, t))

    cross, covariance = kernel(GRID, X), kernel(X, X) + 0.09 * np.eye(30)
    with pm.Model():
        pm.Normal("unused")
        spline = MarginalSpline("y", X, lam=np.exp(np.sin(X)), sigma=0.3, observed=Y)
        curve = spline.posterior(prior_trace(2))
    assert_allclose(
        [curve.mean(GRID), curve.to_scipy()(GRID)],
        [cross @ np.linalg.solve(covariance, Y)] * 2,
        rtol=0,
        atol=1e-5,
    )
    posterior = kernel(GRID, GRID) - cross @ np.linalg.solve(covariance, cross.T)
    assert_allclose(curve.sd(GRID), np.sqrt(np.diag(posterior)), rtol=1e-4)
    assert_allclose(
        curve.difference(*GRID[[2, 9]]).sd() ** 2,
        posterior[2, 2] + posterior[9, 9] - 2 * posterior[2, 9],
        rtol=1e-4,
    )


@KINDS
def test_rows_given_the_others_and_prior_draws(options):
    with pm.Model() as model:
        pm.Normal("unused")
        spline = MarginalSpline("y", X, amplitude=2.0, sigma=0.3, observed=Y, **options)
        trace = prior_trace(3)
    exact = bsp.fit(X, Y, lam=spline.posterior(trace).lam.mean(), sigma=0.3, **options)
    assert_allclose(
        spline.to_arviz(trace).log_likelihood["y"][0, 0], exact.loo(), rtol=0, atol=1e-8
    )
    assert "log_likelihood" not in trace
    draws = pm.draw(model["y"], 3000, random_seed=0, mode=MODE)
    polynomial = bsp.fit(X, Y, lam=np.inf, **options).mean()
    assert_allclose(np.mean((draws - polynomial) ** 2), 4 + 0.09, rtol=0.07)


@pytest.mark.parametrize("varies", ["neither", "mu", "sigma"])
def test_the_curve_is_a_mixture_of_each_draws_fit(varies):
    def parameters(lam, sigma, shift):
        return {
            "lam": lam,
            "sigma": sigma * SIGMA**shift if varies == "sigma" else sigma,
            "mu": shift * np.cos(X) if varies == "mu" else 0,
        }

    with pm.Model():
        variables = pm.LogNormal("lam"), pm.LogNormal("sigma"), pm.Normal("shift")
        spline = MarginalSpline("y", X, observed=Y, **parameters(*variables))
        trace = prior_trace(4)
    fits = []
    for draw in zip(*(trace.posterior[rv.name].values[0] for rv in variables), strict=True):
        lam, sigma, mu = parameters(*draw).values()
        sigma = sigma * np.ones(30)
        lam = lam / stats.gmean(sigma) ** 2
        fits.append(bsp.fit(X, Y - mu, weights=sigma**-2, lam=lam, sigma=1))
    curve, tree = spline.posterior(trace), spline.to_arviz(trace)
    for moments in (
        lambda post: (post.mean(GRID), post.sd(GRID)),
        lambda post: (post.integral(1, 6).mean(), post.integral(1, 6).sd()),
    ):
        means, sds = np.moveaxis([moments(post) for post in fits], 1, 0)
        expected = means.mean(axis=0), np.sqrt(np.mean(sds**2, axis=0) + means.var(axis=0))
        assert_allclose(moments(curve), expected, rtol=0, atol=1e-9)
    assert_allclose(curve.to_scipy()(GRID), curve.mean(GRID), rtol=0, atol=1e-9)
    assert_allclose(curve.draws(GRID, 20_000, rng=0).std(axis=0), curve.sd(GRID), rtol=0.04)
    assert_allclose(tree.log_likelihood["y"][0], [post.loo() for post in fits], rtol=1e-9)


def test_sampling_agrees_with_fit():
    with pm.Model():
        spline = MarginalSpline(
            "y",
            X,
            lam=pm.LogNormal("lam", 0, 2),
            sigma=pm.math.exp(pm.Flat("log_sigma")),
            observed=Y,
        )
        idata = pm.sample(
            chains=2, cores=2, draws=2000, nuts_sampler="pymc", random_seed=0, progressbar=False
        )
        assert pm.sample_posterior_predictive(idata, progressbar=False).posterior_predictive[
            "y"
        ].shape == (2, 2000, 30)
    curve, exact = spline.posterior(idata), bsp.fit(X, Y, lam=stats.lognorm(2))
    for kind in "credible", "predictive":
        assert_allclose(
            (curve.band(GRID, kind=kind).upper - exact.band(GRID, kind=kind).upper)
            / exact.sd(GRID),
            0,
            atol=0.1,
        )
    assert_allclose(curve.sigma.interval(), exact.sigma.interval(), rtol=0.04)
    assert az.loo(spline.to_arviz(idata)).elpd == pytest.approx(exact.loo().sum(), abs=0.2)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_the_covariance_gives_the_same_density_and_curve(m):
    def gp_density(lam):
        with pm.Model() as model:
            cov = SplineCov(polynomial_scale=30, lam=lam, sigma=0.3, penalty=m, origin=5)
            gp = pm.gp.Marginal(cov_func=cov + 0 * pm.gp.cov.ExpQuad(1, 1))
            gp.marginal_likelihood("y", X[:, None], Y, sigma=0.3, jitter=0)
        return model.compile_logp(mode=MODE)({}), cov

    density, cov = gp_density(0.4)
    design = np.vander(X - 5, m, increasing=True) / [1, 1, 2][:m]
    assert_allclose(
        cov(X[:, None], diag=True).eval(mode=MODE), np.diag(cov(X[:, None]).eval(mode=MODE))
    )
    # The proper prior on the polynomial multiplies REML's density by that of its estimate.
    V = 0.09 * (bsp.reproducing_kernel(X, penalty=m, origin=5) / 0.4 + np.eye(30))
    spread = np.linalg.inv(design.T @ np.linalg.solve(V, design))
    estimate = stats.multivariate_normal(cov=spread + 900 * np.eye(m)).logpdf(
        spread @ design.T @ np.linalg.solve(V, Y)
    )
    expected = (
        log_density(lam=0.4, sigma=0.3, penalty=m)
        + estimate
        - np.linalg.slogdet(design.T @ design)[1] / 2
    )
    assert_allclose(density, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lam": None}, "exactly one of"),
        ({"sigma": SIGMA[1:]}, "each of the 30 rows"),
        ({"sigma": -1}, "positive"),
        ({"observed": Y[1:]}, "length 29"),
    ],
)
def test_misuse_is_named(change, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        MarginalSpline("y", X, **{"observed": Y, "lam": 1, "sigma": 1} | change)


def test_a_trace_of_other_data_is_refused():
    x, y = base()
    with pm.Model():
        MarginalSpline("y", x, lam=pm.LogNormal("lam"), sigma=1, observed=y)
        trace = prior_trace(5)
    with pm.Model(), pytest.raises(ValueError, match="other values of y"):
        MarginalSpline("y", x, lam=pm.LogNormal("lam"), sigma=1, observed=-y).posterior(trace)
