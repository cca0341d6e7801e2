"""What PyMC users do next with a model, with and without `precondition`."""

import subprocess
import sys
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.optimization import freeze_dims_and_data
from scipy import stats

import bayesspline as bsp
from bayesspline.pymc import MarginalSpline, Spline, SplineCov, precondition
from tests.pymc.helpers import MODE, evaluate, random_point
from tests.pymc.test_preconditioning import geometry
from tests.samples import GRID, base

X, UNTREATED = base(80)
TREATED = 1.0 * (np.arange(80) % 2)
Y = UNTREATED + 2 * TREATED
BASIS = bsp.BSpline(n_basis=10)
QUIET = {"progressbar": False, "compile_kwargs": {"mode": MODE}}
either = pytest.mark.parametrize("preconditioned", [False, True])


def build(preconditioned, x=X, y=Y):
    with pm.Model() as model:
        x = pm.Data("x", x)
        f = Spline("f", x, prior_scale=1.0, basis=BASIS)
        mu = pm.Deterministic("mu", f(x) + pm.Normal("b", 0, 5) * TREATED)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=y, shape=80)
        if preconditioned:
            precondition()
    return model, f


@pytest.fixture(scope="module")
def trace():
    options = {"chains": 2, "cores": 1, "nuts_sampler": "pymc", "random_seed": 0}
    return pm.sample(500, tune=500, model=build(True)[0], progressbar=False, **options)


def predicted(trace, model, name="mu"):
    with warnings.catch_warnings(action="error", category=UserWarning):
        tree = pm.sample_posterior_predictive(
            trace, model, var_names=[name], predictions=True, **QUIET
        )
    return tree.predictions[name]


def test_the_sampler_gets_an_effective_draw_from_a_few_gradients(trace):
    ess = az.ess(trace, var_names=["f_coef", "f_amplitude", "b", "sigma"])
    assert (
        min(float(values.min()) for values in ess.values())
        > 0.08 * trace.sample_stats["n_steps"].sum()
    )
    assert not trace.sample_stats["diverging"].any()


@either
def test_an_intervention_moves_only_what_it_names(trace, preconditioned):
    effect = trace.posterior["mu"] - predicted(trace, pm.do(build(preconditioned)[0], {"b": 0.0}))
    assert_allclose(effect, trace.posterior["b"].to_numpy()[..., None] * TREATED, rtol=0, atol=1e-9)


@either
def test_a_rebuilt_model_has_the_same_likelihood_and_follows_set_data(trace, preconditioned):
    (model, f), draws = build(preconditioned), trace.posterior
    found = pm.compute_log_likelihood(trace, model=model, extend_inferencedata=False, **QUIET)
    assert_allclose(
        found["y"], stats.norm.logpdf(Y, draws["mu"], draws["sigma"].to_numpy()[..., None])
    )
    pm.set_data({"x": X[::-1]}, model)
    expected = f.posterior(trace).mean(X[::-1]) + float(draws["b"].mean()) * TREATED
    assert_allclose(predicted(trace, model).mean(["chain", "draw"]), expected)


def test_a_new_process_reads_the_trace(trace, tmp_path):
    trace.to_netcdf(tmp_path / "trace.nc")
    code = (
        "import sys, arviz as az; from tests.pymc.test_workflows import build, predicted;"
        "print(float(predicted(az.from_netcdf(sys.argv[1]), build(False)[0], 'y').mean()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "trace.nc"])
    assert float(printed) == pytest.approx(Y.mean(), abs=0.01)


@pytest.mark.parametrize("x", [X + 0.5, 2 * X, X**1.1], ids=["shifted", "scaled", "bent"])
def test_a_model_with_other_knots_refuses_to_predict(trace, x):
    with pytest.raises(ValueError, match="other knots"):
        pm.sample_posterior_predictive(trace, build(False, x)[0], **QUIET)


def test_the_prior_does_not_depend_on_the_coordinates():
    options = {"random_seed": 0, "compile_kwargs": {"mode": MODE}}
    (plain, _), (fitted, f) = build(False), build(True)
    one, other = (
        pm.sample_prior_predictive(30, model=model, **options) for model in (plain, fitted)
    )
    assert_allclose(one.prior_predictive["y"], other.prior_predictive["y"])
    expected = (other.prior["mu"] - other.prior["b"].to_numpy()[..., None] * TREATED)[0]
    for curve in f.prior(other), f.posterior(other):
        assert_allclose(curve.mean(), expected.mean("draw"))


@pytest.mark.parametrize(
    "derive",
    [pm.Model.copy, freeze_dims_and_data, lambda model: pm.do(model, {"b": 2.0})],
    ids=["copy", "freeze", "do"],
)
def test_a_derived_model_is_right_and_can_be_preconditioned(derive):
    model, twin = derive(build(True)[0]), derive(build(False)[0])
    # Wherever the coordinates put the variables, the likelihood there is the plain model's.
    point = random_point(model)
    mu, sigma = evaluate(model, [model["mu"], model["sigma"]], point)
    likelihood = model.compile_logp(model.observed_RVs, mode=MODE)(point)
    assert_allclose(likelihood, stats.norm.logpdf(Y, mu, sigma).sum())
    for one in model, twin:
        with one:
            precondition()
        assert_allclose(
            geometry(one, sigma_log__=np.log(0.1), f_amplitude_log__=0.0)[1], 1, rtol=0.1
        )


def test_an_observed_model_can_be_preconditioned():
    with pm.observe(build(False, y=None)[0], {"y": Y}) as model:
        precondition()
    assert_allclose(geometry(model, sigma_log__=np.log(0.1), f_amplitude_log__=0.0)[1], 1, rtol=0.1)


@either
@pytest.mark.filterwarnings("ignore:`find_MAP` will return")
@pytest.mark.parametrize("as_tree", [False, True])
def test_the_map_is_near_the_posterior_mean(trace, preconditioned, as_tree):
    model, f = build(preconditioned)
    point = pm.find_MAP(model=model, return_inferencedata=as_tree, jitter=False, **QUIET)
    curve, sampled = f.posterior(point), f.posterior(trace)
    assert not curve.summary().notes
    assert np.abs((curve.mean(GRID) - sampled.mean(GRID)) / sampled.sd(GRID)).max() < 1


def test_the_map_of_an_integrated_curve_gives_fit_at_that_point():
    with pm.Model():
        f = MarginalSpline(
            "y", X, observed=UNTREATED, lam=pm.LogNormal("lam"), sigma=pm.HalfNormal("sigma")
        )
        point = pm.find_MAP(return_inferencedata=True, jitter=False, **QUIET)
    exact = bsp.fit(X, UNTREATED, **{k: point.posterior[k].item() for k in ("lam", "sigma")})
    assert_allclose(f.posterior(point).band(GRID).upper, exact.band(GRID).upper)


@pytest.mark.slow
def test_advi_finds_the_curve_and_its_uncertainty(trace):
    model, f = build(True)
    approximation = pm.fit(
        4000,
        model=model,
        obj_optimizer=pm.adam(learning_rate=0.01),
        random_seed=0,
        progressbar=False,
    )
    curve, sampled = f.posterior(approximation.sample(1000, random_seed=0)), f.posterior(trace)
    assert np.abs((curve.mean(GRID) - sampled.mean(GRID)) / sampled.sd(GRID)).max() < 0.6
    assert_allclose(curve.sd(GRID), sampled.sd(GRID), rtol=0.25)


@pytest.mark.slow
def test_single_precision(trace):
    with pytensor.config.change_flags(floatX="float32"):
        model, f = build(True)
        single = pm.sample(
            300,
            tune=300,
            chains=1,
            model=model,
            nuts_sampler="pymc",
            random_seed=0,
            progressbar=False,
        )
    assert single.posterior["f_coef"].dtype == np.float32
    assert single.sample_stats["n_steps"].mean() < 12
    curve, double = f.posterior(single), build(False)[1].posterior(trace)
    assert np.abs((curve.mean(GRID) - double.mean(GRID)) / double.sd(GRID)).max() < 0.3


def test_a_start_from_prior_draws_is_refused_only_where_it_would_be_wrong():
    def start(model):
        initial = pm.initial_point.make_initial_point_fn(model=model, default_strategy="prior")
        return initial(0)

    assert np.isfinite(start(build(False)[0])["f_coef_z__"]).all()
    with pytest.raises(ValueError, match="cannot start from prior draws"):
        start(build(True)[0])


def test_the_user_is_told_before_sampling_without_precondition():
    with pytest.warns(UserWarning, match="not preconditioned"):
        build(False)[0].logp()
    with warnings.catch_warnings(action="error"):
        build(True)[0].logp()


def integrated():
    with pm.Model() as model:
        mu = pm.Normal("b", 0, 5) * pm.Data("treated", TREATED)
        MarginalSpline("y", X, observed=Y, mu=mu, lam=pm.LogNormal("lam"), sigma=0.1)
    return model


def as_a_process():
    with pm.Model() as model:
        mu = pm.Normal("b", 0, 5) * pm.Data("treated", TREATED)
        cov = SplineCov(lam=pm.LogNormal("lam"), sigma=0.1, polynomial_scale=1e3, origin=3)
        pm.MvNormal("y", mu, cov(X[:, None]) + 0.01 * np.eye(80), observed=Y)
    return model


@pytest.mark.parametrize("make", [integrated, as_a_process])
@pytest.mark.parametrize("derive", [pm.Model.copy, freeze_dims_and_data], ids=["copy", "freeze"])
def test_the_other_components_follow_interventions_and_new_data(make, derive):
    def log_likelihood(model, lam, **point):
        return model.compile_logp(model.observed_RVs, mode=MODE)({"lam_log__": np.log(lam)} | point)

    moved = make()
    pm.set_data({"treated": 2 * TREATED}, moved)
    evidence = [bsp.fit(X, UNTREATED, lam=lam, sigma=0.1).log_evidence for lam in (0.1, 1)]
    for model, point in (pm.do(derive(make()), {"b": 2.0}), {}), (derive(moved), {"b": 1.0}):
        found = [log_likelihood(model, lam, **point) for lam in (0.1, 1)]
        assert_allclose(np.diff(found), np.diff(evidence), rtol=0, atol=1e-4)
