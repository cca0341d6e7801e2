"""`Spline` and `precondition`."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import bayesspline as bsp
from bayesspline.pymc import Spline, precondition
from tests.pymc.helpers import MODE, assert_gradient, evaluate, prior_trace, random_point
from tests.samples import GRID, base, scattered

X, Y = base()
GROUPS = np.resize(["b", "a", "c"], 60)
BASES = [
    bsp.BSpline(n_basis=12),
    bsp.NaturalSpline(n_basis=80),
    bsp.PeriodicSpline(7, n_basis=8),
    bsp.Polynomial(4),
]


@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_the_posterior_at_one_lam_is_fits(basis, preconditioned):
    with pm.Model() as model:
        f = Spline("f", X, lam=0.4, sigma=0.2, polynomial_scale=1e6, basis=basis)
        pm.Normal("y", f(X), 0.2, observed=Y)
        if preconditioned:
            precondition()
    post, space = bsp.fit(X, Y, lam=0.4, sigma=0.2, basis=basis), f.basis.space
    N, root = space.design(X), space.root(2)
    totals, expected = [], []
    for seed in range(3):
        point = random_point(model, seed)
        (coef,) = evaluate(model, [f.coef], point)
        totals.append(model.compile_logp(mode=MODE)(point))
        expected.append(-(np.sum((Y - N @ coef) ** 2) + 0.4 * np.sum((root @ coef) ** 2)) / 0.08)
    assert_allclose(np.diff(totals), np.diff(expected), rtol=1e-8)
    assert_allclose(evaluate(model, [model["f_df"], model["f_lam"]], point), [post.df.mean(), 0.4])
    if preconditioned:  # Then z is a standard normal.
        assert_allclose(
            evaluate(model, [f(GRID)], {k: 0 * v for k, v in point.items()})[0],
            post.mean(GRID),
            atol=1e-4,
        )
        assert_allclose(
            totals[0] - totals[1],
            sum(
                np.sum(v**2) * s / 2
                for k, s in ((0, -1), (1, 1))
                for v in random_point(model, k).values()
            ),
            atol=1e-3,
        )


def build(**options):
    f = Spline("f", X, prior_scale=1, center=True)
    g = Spline("g", X, prior_scale=0.5, groups=GROUPS, **options)
    pm.Normal("y", pm.Normal("level") + f(X) + g(X, GROUPS), pm.HalfNormal("sigma"), observed=Y)
    return f, g


@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("options", [{"pooling": "partial"}, {"constraint": "convex"}], ids=str)
def test_the_coordinates_are_a_change_of_variables(options, preconditioned):
    """The density of the sampler's values is that of the variables, times the Jacobian."""
    with pm.Model() as model:
        f, g = build(**options)
        names = list(model.named_vars)
        if preconditioned:
            precondition()
    assert list(model.named_vars) == names
    # Far along the softplus the Jacobian is too near singular for finite differences.
    point = {name: value / 2 for name, value in random_point(model).items()}
    own = ["f_coef_z__", "g_coef_z__"]
    outputs = model.replace_rvs_by_values([f.coef, g.coef])
    coefs = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode=MODE)

    def flat(z):
        parts = np.split(z, [point[own[0]].size])
        moved = {
            name: part.reshape(point[name].shape) for name, part in zip(own, parts, strict=True)
        }
        return np.concatenate([coef.ravel() for coef in coefs(point | moved)])

    z = np.concatenate([point[name].ravel() for name in own])
    jacobian = np.array([flat(z + step) - flat(z - step) for step in 1e-5 * np.eye(len(z))]) / 2e-5
    plain = remove_value_transforms(model, ["f_coef", "g_coef"])
    same = {name: value for name, value in point.items() if name not in own}
    same |= dict(zip(["f_coef", "g_coef"], coefs(point), strict=True))
    expected = plain.compile_logp(mode=MODE)(same) + np.log(np.linalg.svd(jacobian)[1]).sum()
    assert_allclose(model.compile_logp(mode=MODE)(point), expected, rtol=0, atol=1e-5)
    assert_gradient(model)


@pytest.mark.parametrize("size", [8, 60])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_the_prior_has_its_amplitude_and_is_centred(size, preconditioned):
    x = 1e6 * X
    with pm.Model():
        f = Spline(
            "f",
            x,
            amplitude=3.0,
            polynomial_scale=0.5,
            center=True,
            basis=bsp.BSpline(n_basis=size),
        )
        pm.Normal("y", f(x), 0.2, observed=Y)
        if preconditioned:
            precondition()
        draws = f.posterior(prior_trace(3000)).draws(size=3000)
    assert_allclose(draws.mean(axis=1), 0, atol=1e-9)
    assert_allclose(np.mean(draws**2), 9 + 0.25, rtol=0.07)
    assert_allclose(np.polyfit(stats.zscore(x), draws.T, 1)[0].std(), 0.5, rtol=0.05)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_a_tensor_x_follows_set_data_with_frozen_knots(basis):
    with pm.Model() as model:
        x = pm.Data("x", X)
        f = Spline("f", x, prior_scale=1, basis=basis, center=True)
        curves, new = [f(x), f(x, deriv=1)], np.array([-3.0, 0.5, 22.0])
        pm.set_data({"x": new})
    point = random_point(model)
    assert_allclose(
        evaluate(model, curves, point), evaluate(model, [f(new), f(new, deriv=1)], point), rtol=1e-9
    )


@pytest.mark.parametrize("mode", [MODE, "JAX"])
def test_gradients_with_a_random_x_and_groups(mode):
    with pm.Model() as model:
        x = pm.Normal("x", X, 0.1)
        f = Spline("f", x, prior_scale=1, groups=GROUPS, basis=bsp.PeriodicSpline(4, n_basis=5))
        pm.Poisson("y", pm.math.exp(f(x, GROUPS)), observed=np.arange(60) % 4)
        precondition()
    assert_gradient(model, mode)


def test_dates():
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.round(2), "D")
    with pm.Model() as model:
        f = Spline("f", dates, prior_scale=1)
    assert_allclose(
        *evaluate(model, [f(dates), f(pt.as_tensor(X.round(2) + 18262))], random_point(model)),
        atol=1e-9,
    )


@pytest.mark.parametrize("pooling", ["shared", "partial"])
def test_groups_old_and_new(pooling):
    with pm.Model() as model:
        g = Spline("g", X, amplitude=2.0, polynomial_scale=1.0, groups=GROUPS, pooling=pooling)
        curves = pm.Deterministic("curves", g([1, 1, 1, 1], ["c", "new", "other", "new"]))
        trace = prior_trace(3000)
    assert list(trace.posterior["g_coef"]["g_group"]) == ["a", "b", "c"]
    draws = trace.posterior[curves.name].values[0]
    assert_allclose(draws[:, 0].mean(), g.posterior(trace, "c").mean(1.0))
    assert_allclose(draws[:, 1], draws[:, 3])
    assert abs(np.corrcoef(draws[:, 1], draws[:, 2])[0, 1]) < 0.08
    spreads = stats.iqr(
        [*draws.T[:3], g.posterior(trace, "never seen").draws([1.0], 3000)[:, 0]], axis=1
    )
    assert_allclose(spreads, spreads.mean(), rtol=0.08)
    with pm.Model() as model:
        labels = pm.Data("labels", np.resize([7, 3], 60))
        g = Spline("g", X, prior_scale=1, groups=labels)
    assert_allclose(
        *evaluate(model, [g(X, labels), g(X, np.resize([7, 3], 60))], random_point(model))
    )


@pytest.mark.parametrize(
    ("constraint", "deriv", "sign"),
    [("increasing", 1, 1), ("decreasing", 1, -1), ("convex", 2, 1), ("concave", 2, -1)],
)
def test_constraints_hold_in_every_draw_even_beyond_the_data(constraint, deriv, sign):
    with pm.Model():
        f = Spline("f", X, prior_scale=1, constraint=constraint, center=True)
        curve = f.posterior(prior_trace(300))
    assert (sign * curve.draws(np.linspace(-5, 15, 500), 300, deriv)).min() > -1e-8
    assert_allclose(curve.draws(size=300).mean(axis=1), 0, atol=1e-8)


@pytest.mark.parametrize("sampler", ["nutpie", pytest.param("pymc", marks=pytest.mark.slow)])
def test_sampling_agrees_with_fit_and_survives_a_file(sampler, tmp_path):
    def model():
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
        f = Spline(
            "f",
            x := pm.Data("x", X),
            lam=pm.LogNormal("lam", 0, 2),
            sigma=sigma,
            polynomial_scale=100,
        )
        pm.Normal("y", pm.Deterministic("mu", f(x)), sigma, observed=Y, shape=x.shape)
        return f

    with pm.Model():
        model()
        precondition()
        idata = pm.sample(
            chains=2, cores=2, draws=2000, nuts_sampler=sampler, random_seed=0, progressbar=False
        )
        pm.set_data({"x": GRID})
        predicted = pm.sample_posterior_predictive(
            idata,
            var_names=["mu"],
            predictions=True,
            progressbar=False,
            compile_kwargs={"mode": MODE},
        )
    assert not idata.sample_stats["diverging"].any()
    idata.to_netcdf(tmp_path / "trace.nc")
    with pm.Model(), pytest.raises(ValueError, match="other knots"):
        Spline("f", X[2:], prior_scale=1).posterior(az.from_netcdf(tmp_path / "trace.nc"))
    with pm.Model():
        f = model()
    curve = f.posterior(az.from_netcdf(tmp_path / "trace.nc"))
    exact = bsp.fit(X, Y, lam=stats.lognorm(2), basis=f.basis)
    assert_allclose(predicted.predictions["mu"].mean(["chain", "draw"]), curve.mean(GRID))
    ours, theirs = curve.band(GRID), exact.band(GRID)
    assert_allclose(
        (np.array([ours.lower, ours.upper]) - [theirs.lower, theirs.upper]) / exact.sd(GRID),
        0,
        atol=0.2,
    )
    assert_allclose(curve.df.interval(), exact.df.interval(), rtol=0.03)
    assert_allclose(curve.integral(1, 6).interval(), exact.integral(1, 6).interval(), atol=0.04)
    assert_allclose(curve.peak().height.median(), exact.peak().height.median(), atol=0.01)
    assert curve.plot().has_data()
    assert curve.summary().notes == []


def test_notes_on_divergences_and_a_small_basis():
    x, y = scattered(2000)
    with pm.Model():
        f = Spline("f", x, amplitude=1.0, basis=bsp.BSpline(n_basis=7))
        trace = prior_trace(200)
    exact = bsp.solve(f.basis.design(x), f.basis.omega(), y, 1e-4)
    trace["posterior"]["f_coef"].values[0] = exact.draws(200, rng=0)
    trace["sample_stats"] = trace.posterior.to_dataset()[["f_lam"]].rename(f_lam="diverging") > 0
    with pytest.warns(UserWarning, match="precondition|too small") as caught:
        f.posterior(trace)
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: Spline("f", X, prior_scale=1), "already has something named 'f_coef'"),
        (lambda f: Spline("g", X), "exactly one of prior_scale"),
        (lambda f: Spline("g", X, lam=1), "lam= with sigma="),
        (lambda f: Spline("g", X, prior_scale=-1), "prior_scale must be"),
        (lambda f: Spline("g", X, prior_scale=1, groups=GROUPS[1:]), "groups has length 59"),
        (lambda f: Spline("g", X, prior_scale=1, dims=("a", "b")), "dims must name"),
        (
            lambda f: Spline("g", X, prior_scale=1, constraint="convex", basis=BASES[1]),
            "needs a BSpline",
        ),
        (lambda f: Spline("g", X, prior_scale=1, pooling="partial"), "needs groups"),
        (lambda f: f(X, deriv=4), "degree 3, deriv"),
        (lambda f: f(X, GROUPS), "grouped spline"),
        (lambda f: f([1, np.nan]), "missing"),
        (lambda f: f.posterior({}), "result of pm.sample"),
        (lambda f: precondition(), "after adding"),
    ],
)
def test_misuse_is_named_and_changes_nothing(call, message):
    with pm.Model() as model:
        f = Spline("f", X, prior_scale=1)
        names = list(model.named_vars)
        with pytest.raises((ValueError, TypeError), match=message):
            call(f)
    assert list(model.named_vars) == names


def test_no_model():
    with pytest.raises(TypeError, match=r"with pm\.Model"):
        Spline("f", X, prior_scale=1)


def test_a_trace_is_refused_in_other_knots_or_groups():
    def build(x, groups):
        with pm.Model() as model:
            return model, Spline("f", x, prior_scale=1, groups=groups)

    model, f = build(X, GROUPS)
    trace = prior_trace(20, model=model)
    assert_allclose(
        build(X[::-1], GROUPS)[1].posterior(trace, "a").mean(X), f.posterior(trace, "a").mean()
    )
    with pytest.raises(ValueError, match="has other knots"):
        build(X[:-3], GROUPS[:-3])[1].posterior(trace, "a")
    with pytest.raises(ValueError, match="has other groups"):
        build(X, np.char.replace(GROUPS, "b", "z"))[1].posterior(trace, "a")


def test_an_exported_curve_has_no_more_effective_draws_than_its_trace():
    with pm.Model():
        f = Spline("f", X, amplitude=1, polynomial_scale=1)
        trace = prior_trace(200)
    ess = az.ess(f.posterior(trace).to_arviz(4000, x=GRID))["f"]
    assert 120 < ess.median() < 280


@pytest.mark.parametrize("pooling", ["shared", "partial"])
def test_a_new_group_has_the_prior_of_a_known_one(pooling):
    with pm.Model():
        f = Spline("f", X, amplitude=2, polynomial_scale=0.5, groups=GROUPS, pooling=pooling)
        trace = prior_trace(3000)
    known, new = (np.abs(f.posterior(trace, label).draws(GRID, 3000)) for label in "az")
    assert_allclose(np.median(new, axis=0), np.median(known, axis=0), rtol=0.15)


def test_the_heavy_tailed_level_has_the_density_of_a_student_t():
    with pm.Model() as model:
        f = Spline("f", X, prior_scale=1.5, penalty=1)
    density = model.compile_logp([f.coef], mode=MODE)
    for seed in range(3):
        point = {name: 5 * value for name, value in random_point(model, seed).items()}
        (curve,) = evaluate(model, [f(X)], point)
        rest = stats.norm.logpdf(point["f_coef_z__"][:-1]).sum()
        assert_allclose(density(point) - rest, stats.t.logpdf(curve.mean() / 3, 4), 1e-6)


def test_a_trace_is_refused_in_another_degree():
    with pm.Model():
        Spline("f", X, prior_scale=1, basis=bsp.PeriodicSpline(7, n_basis=8))
        trace = prior_trace(5)
    basis = bsp.PeriodicSpline(7, n_basis=8, degree=2)
    with pm.Model(), pytest.raises(ValueError, match="other knots or functions"):
        Spline("f", X, prior_scale=1, basis=basis).posterior(trace)


@pytest.mark.parametrize(
    "groups",
    [
        ["control", 1, 2] * 20,
        pd.cut(np.arange(60), 3),
        pd.date_range("2020", periods=3, tz="Asia/Tokyo").repeat(20),
        pd.date_range("2020", periods=3).repeat(20),
    ],
    ids=["mixed", "intervals", "zoned dates", "dates"],
)
def test_any_labels_survive_a_file(groups, tmp_path):
    with pm.Model():
        f = Spline("f", X, prior_scale=1, groups=groups)
        trace = prior_trace(5)
    trace.to_netcdf(tmp_path / "trace.nc")
    stored = f.posterior(az.from_netcdf(tmp_path / "trace.nc"), groups[59])
    assert_allclose(stored.mean(), f.posterior(trace, groups[59]).mean())


def test_every_group_keeps_the_constraint_old_or_new():
    with pm.Model():
        f = Spline("f", X, prior_scale=1, groups=GROUPS, constraint="decreasing")
        pm.Deterministic("slopes", f(GRID, "new", deriv=1))
        trace = prior_trace(100)
    assert trace.posterior["slopes"].max() < 1e-8
    for label in "a", "c", "unseen":
        assert f.posterior(trace, label).draws(GRID, 100, deriv=1).max() < 1e-8


def test_x_may_have_any_shape():
    nodes, labels = np.outer(X, [0.2, 0.5, 1.0]), np.arange(60) % 3
    with pm.Model() as model:
        f, g = Spline("f", nodes, prior_scale=1), Spline("g", nodes, prior_scale=1, groups=labels)
        tensor, tensor_labels = pm.Data("nodes", nodes), pm.Data("labels", labels)
    shaped = [f(nodes), f(tensor), g(nodes, labels), g(tensor, tensor_labels)]
    by_column = [
        pt.stack([one(x, *rest) for x in nodes.T], axis=1)
        for one, *rest in [(f,), (f,), (g, labels), (g, labels)]
    ]
    point = random_point(model)
    assert_allclose(evaluate(model, shaped, point), evaluate(model, by_column, point), 0, 1e-12)
    assert_allclose(f.basis.breaks[[0, -1]], [nodes.min(), nodes.max()])


@pytest.mark.filterwarnings("error:precondition")
def test_dims_and_their_variables():
    import pymc.dims as pmd

    coords = {"row": range(20), "visit": range(3), "site": [2, 0, 1]}
    with pm.Model(coords=coords) as model:
        x = pmd.Data("x", X.reshape(20, 3), dims=("row", "visit"))
        site = pmd.Data("sites", np.arange(3), dims=("visit",))
        f = Spline("f", x, amplitude=pmd.HalfNormal("size"), groups=site, dims="site")
        curve = f(x, site)
        pmd.Normal(
            "y",
            curve,
            pmd.HalfNormal("sigma"),
            observed=pmd.Data("seen", Y.reshape(20, 3), dims=x.dims),
        )
        precondition()
    assert curve.dims == ("row", "visit")
    assert model.named_vars_to_dims["f_coef"] == ("site", "f_basis")
    labelled, plain, coef = evaluate(
        model, [curve.values, f(X, np.arange(60) % 3), f.coef], random_point(model)
    )
    assert_allclose(labelled.ravel(), plain)
    assert_allclose(f.basis.space.design(X[2::3]) @ coef[0], plain[2::3])
    assert_gradient(model)


def test_a_periodic_curve_plots_one_cycle():
    with pm.Model():
        f = Spline("f", X, prior_scale=1, basis=bsp.PeriodicSpline(2.0, n_basis=6))
        (line,) = f.posterior(prior_trace(20)).plot().lines
    assert np.ptp(line.get_xdata()) == pytest.approx(2.0)
