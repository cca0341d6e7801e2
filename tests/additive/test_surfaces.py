"""Surfaces, random slopes, ``select=`` and ``df=``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize_scalar

import bayesspline as bsp
from bayesspline.terms.base import Input, Setting
from bayesspline.terms.tensor import Tensor
from tests.additive.samples import D, coverage


def bumps(n=400, noise=0.2, rate=4):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, n))
    truth = np.sin(rate * x) * np.cos(rate * z)
    return pd.DataFrame({"x": x, "z": z, "y": rng.normal(truth, noise), "truth": truth})


def test_a_tensors_penalties_are_kronecker_products():
    inputs = {key: Input(key, D[key]) for key in "xz"}
    term = Tensor.learn(Setting("te", inputs, np.ones(len(D))), n_basis=[6, 5])
    designs = [one.basis.space.design(D[one.x_label].to_numpy()) for one in term.margins]
    grams = [design.T @ design / len(D) for design in designs]
    omegas = [one.basis.omega().toarray() * one.modes.unit for one in term.margins]
    for k, penalty in enumerate([np.kron(omegas[0], grams[1]), np.kron(grams[0], omegas[1])]):
        found = term.stable.T @ penalty @ term.stable
        assert_allclose(found, np.diag(term.prior.loadings[:, k]), atol=1e-8 * found.max())
    products = (designs[0][:, :, None] * designs[1][:, None]).reshape(len(D), -1)
    assert_allclose(term.columns(term.read(inputs)), products @ term.stable, atol=1e-10)


def test_with_a_knot_at_every_row_the_thin_plate_is_scipys():
    table, new = bumps(40), bumps(10)[["x", "z"]] * 1.2
    sampled = bsp.gam("y ~ s(x, z, n_basis=40)", table, ess=100)._model
    term = sampled.specification.designs[0].terms[1]
    X, N = (
        np.column_stack([np.ones(len(t)), term.at(t[["x", "z"]].to_numpy())]) for t in (table, new)
    )
    ours = N @ np.linalg.solve(X.T @ X + np.diag([0, *term.prior.loadings[:, 0]]), X.T @ table.y)

    def gap(log_smoothing):
        theirs = RBFInterpolator(table[["x", "z"]], table.y, smoothing=np.exp(log_smoothing))
        return np.abs(theirs(new) - ours).max()

    assert minimize_scalar(gap, bounds=(-10, 3), options={"xatol": 1e-10}).fun < 1e-6


@pytest.mark.parametrize("term", ["te(x, z)", "s(x, z)", "s(x) + s(z) + ti(x, z)"])
def test_a_surface_is_free_of_units_and_order(term):
    table = bumps()
    model = bsp.gam(f"y ~ {term}", table, ess=4000)
    assert coverage(model.band(), table.truth) > 0.9
    other = table.assign(x=1e4 * table.x + 7, z=(1e4 if term == "s(x, z)" else 1e-3) * table.z)
    assert_allclose(
        bsp.gam(f"y ~ {term}", other[::-1], ess=4000).mean()[::-1], model.mean(), 0, 0.003
    )


@pytest.mark.parametrize("term", ["te(x, z)", "s(x, z)"])
def test_a_default_surface_grows_only_when_it_must(term):
    def width(table):
        model = bsp.gam(f"y ~ {term}", table, ess=100)
        assert np.std(model.mean() - table.truth) < 0.1
        return model._model.specification.designs[0].size

    assert width(bumps(2000, rate=2)) <= 64 < width(bumps(2000, rate=18))


def test_a_surface_and_its_slices_agree_with_the_model():
    table = bumps().assign(z=lambda t: pd.Timestamp("2020") + pd.to_timedelta(100 * t.z, "D"))
    model = bsp.gam("y ~ te(x, z)", table)
    surface, x, day = model.term("te(x, z)"), np.linspace(0.1, 0.9, 9), table.z[3]
    level = model.draws({"x": x, "z": day}) - surface.draws(x, day)
    assert_allclose(np.ptp(level, axis=1), 0, atol=1e-9)
    assert_allclose(surface.mean(), surface.mean(table))
    assert abs(surface.mean().mean()) < 1e-9
    curve = surface.slice(z=day)
    assert_allclose(curve.band(x).upper, surface.band(x, day).upper)
    assert_allclose(curve.sd(x), surface.sd(x, day))
    slopes = (curve.mean(x + 1e-5) - curve.mean(x - 1e-5)) / 2e-5
    assert_allclose(curve.mean(x, deriv=1), slopes, rtol=0, atol=1e-5)
    assert_allclose(
        (curve - surface.slice(z=table.z[4])).mean(x), curve.mean(x) - surface.mean(x, table.z[4])
    )
    assert np.isnan(surface.mean([np.nan, 0.5], day)).tolist() == [True, False]
    assert surface.band(x, day, simultaneous=True).upper[4] > surface.band(x, day).upper[4]
    with pytest.raises(ValueError, match="all but one"):
        surface.slice()


def test_a_map_is_blank_far_from_the_data():
    table = bumps(600).query("x + z < 1")
    mean, sd = bsp.gam("y ~ s(x, z)", table, ess=100).term("s(x, z)").plot()
    corners = np.vstack([path.vertices for path in mean.collections[0].get_paths()]).sum(axis=1)
    assert 1 < corners.max() < 1.15
    assert sd.get_title() == "its sd"


def test_random_slopes_are_reported_per_unit_and_at_zero():
    rng, g = np.random.default_rng(0), np.arange(6000) // 6
    effects = rng.multivariate_normal([0, 0], [[4, -0.3], [-0.3, 0.09]], 1000)
    x = rng.uniform(0, 20, len(g))
    table = {"x": x, "g": g, "y": rng.normal(effects[g, 0] + effects[g, 1] * x, 0.1)}
    model, name = bsp.gam("y ~ x + re(g, slopes=x)", table, ess=200), "re(g, slopes=x)"
    found = model.summary().table["median"]
    assert_allclose(found[[f"{name} intercept sd", f"{name} slope sd"]], effects.std(axis=0), 0.02)
    assert found.filter(like="corr").iloc[0] == pytest.approx(
        np.corrcoef(effects.T)[0, 1], abs=0.02
    )
    assert np.std(model.slopes(name)["median"] - effects[:, 1]) < 0.015
    assert np.std(model.intercepts(name)["median"] - effects[:, 0]) < 0.15


@pytest.mark.parametrize(("y", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_df_is_held(y, family):
    terms = bsp.gam(f"{y} ~ s(x, df=6.5) + s(z) + re(g)", D, family).summary().terms
    assert terms.loc["s(x)", "df"] == pytest.approx(6.5, abs=0.1)


def test_select_shrinks_idle_smooths_and_spares_the_others():
    rng = np.random.default_rng(5)
    table = bumps().assign(**{f"u{k}": rng.random(400) for k in range(4)})
    formula = "y ~ s(z) + " + " + ".join(f"s(u{k})" for k in range(4))
    plain, chosen = (bsp.gam(formula, table, select=s).summary().terms["df"] for s in (False, True))
    assert chosen.iloc[1:].median() < 0.5 < 1 < plain.iloc[1:].min()
    assert chosen["s(z)"] == pytest.approx(plain["s(z)"], abs=0.7)
