"""Beyond its knots, a penalised basis is as unsure as the Gaussian process."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.basis.tails import Tails
from bayesspline.pymc import MarginalSpline, Spline, precondition
from tests.pymc.helpers import MODE

X = np.linspace(0, 10, 120)
Y = np.random.default_rng(0).normal(np.sin(X), 0.2)
BEYOND = np.array([-30.0, -2, 10.5, 15, 1000])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_columns_make_the_reproducing_kernel(order):
    tails, x = (
        Tails(np.zeros(2), np.full(2, 0.01), np.ones(2), order),
        np.array([-7, -1, 0.5, 3, 90]),
    )
    kernel, columns = bsp.reproducing_kernel(x, penalty=order), tails.columns(x)
    assert_allclose(tails.covariance(x, x, 0), np.diag(kernel))
    assert_allclose(columns @ columns.T, kernel, rtol=0.03 if order == 1 else 0.004)
    near = tails.columns(x[1:4])
    assert_allclose(near, columns[1:4, : near.shape[1]])
    for deriv in range(order):
        below, above = (tails.columns(x + step, deriv - 1) for step in (-1e-6, 1e-6))
        assert_allclose((above - below) / 2e-6, tails.columns(x, deriv), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("basis", "penalty"),
    [
        (bsp.BSpline(n_basis=100), 1),
        (bsp.BSpline(n_basis=60), 2),
        (bsp.NaturalSpline(n_basis=120), 2),
        (bsp.BSpline(degree=5, n_basis=60), 3),
    ],
)
def test_a_fit_in_a_basis_forecasts_as_the_process_does(basis, penalty):
    ours, exact = (bsp.fit(X, Y, basis=one, penalty=penalty, lam=0.5) for one in (basis, None))
    for deriv in range(penalty):
        assert_allclose(ours.sd(BEYOND, deriv), exact.sd(BEYOND, deriv), rtol=0.02)
    assert_allclose(ours.draws(BEYOND, 20_000, rng=0).std(axis=0), exact.sd(BEYOND), rtol=0.03)
    for a, b in (-3, 20), (12, 13), (-5, 4):
        assert_allclose(ours.integral(a, b).sd(), exact.integral(a, b).sd(), rtol=0.02)
        assert_allclose(ours.difference(a, b).sd(), exact.difference(a, b).sd(), rtol=0.05)
    many = bsp.fit_many(X, [Y] * 5, basis=basis, penalty=penalty, lam=0.5)
    assert_allclose(many.sd(BEYOND)[2], ours.sd(BEYOND))


def test_a_p_spline_forecasts_as_the_process_does():
    ours = bsp.fit(X, Y, basis=bsp.BSpline(n_basis=200), penalty=bsp.Difference(2), df=10)
    assert_allclose(ours.sd(BEYOND), bsp.fit(X, Y, df=10).sd(BEYOND), rtol=0.03)


def test_gam_forecasts_as_the_process_does():
    table = {"x": X, "y": Y, "z": np.full(120, 1e3)}
    exact = bsp.fit(X, Y, lam=0.5, sigma=bsp.InverseGammaVariance(0, 0))
    model = bsp.gam("y ~ s(x, lam=0.5, n_basis=50)", table, ess=10_000)
    assert_allclose(model.draws({"x": BEYOND}, 20_000).std(axis=0), exact.sd(BEYOND), rtol=0.03)
    assert_allclose(
        model.term("s(x)").difference(12, 13).sd(), exact.difference(12, 13).sd(), rtol=0.03
    )
    varying = bsp.gam("y ~ 0 + s(x, by=z, lam=5e5, n_basis=50)", table, ess=10_000)
    assert_allclose(1e3 * varying.term("s(x, by=z)").sd(BEYOND), exact.sd(BEYOND), rtol=0.03)
    assert_allclose(
        varying.draws({"x": BEYOND, "z": 1e3}, 20_000).std(axis=0), exact.sd(BEYOND), rtol=0.03
    )


def test_pymc_components_forecast_as_the_process_does():
    import xarray as xr

    exact, rng = bsp.fit(X, Y, lam=0.5, sigma=0.2), np.random.default_rng(0)
    with pm.Model() as model:
        f = Spline("f", X, lam=0.5, sigma=0.2, polynomial_scale=1e4)
        pm.Normal("y", f(X), 0.2, observed=Y)
        precondition()
    # At one lam and sigma the preconditioned coordinates are standard normal.
    run = model.compile_fn(model.replace_rvs_by_values([f.coef])[0], mode=MODE)
    points = (
        {v.name: rng.normal(size=v.type.shape) for v in model.value_vars} for _ in range(2000)
    )
    draws = {"f_coef": (("chain", "draw", "f_basis"), [[run(point) for point in points]])}
    for name in "f_amplitude", "f_lam", "f_df":
        draws[name] = ("chain", "draw"), np.full((1, 2000), model[name].eval(mode=MODE))
    trace = xr.DataTree.from_dict({"posterior": xr.Dataset(draws)})
    with pm.Model():
        marginal = MarginalSpline("m", X, observed=Y, lam=0.5, sigma=0.2, basis=bsp.BSpline())
    for component in f, marginal:
        assert_allclose(component.posterior(trace).sd(BEYOND), exact.sd(BEYOND), rtol=0.06)
