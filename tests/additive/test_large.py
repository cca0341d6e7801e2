"""Models with many levels or groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.data import arguments
from bayesspline.families import FAMILIES
from tests.additive.samples import D


def levels(count):
    rng, g = np.random.default_rng(0), np.arange(5 * count) // 5
    x, effect = rng.random(len(g)), rng.normal(size=count)[g]
    table = pd.DataFrame({"x": x, "g": g, "h": rng.integers(200, size=len(g)), "effect": effect})
    return table.assign(y=rng.normal(effect + x, 0.5), count=rng.poisson(np.exp(3 + effect / 2)))


def test_a_factor_with_3000_levels_is_the_within_estimator():
    table = levels(3000)
    model = bsp.gam("y ~ x + C(g)", table)
    means = table.groupby("g")[["x", "y"]].transform("mean")
    x, y = table.x - means.x, table.y - means.y
    slope = x @ y / (x @ x)
    sigma = np.linalg.norm(y - slope * x) / np.sqrt(len(y) - 3001)
    assert_allclose(model.mean(groups=False), means.y + slope * x, rtol=0, atol=1e-8)
    found, first = model.summary().table, (means.y - slope * means.x)[:10:5].to_numpy()
    assert found.loc["sigma", "median"] == pytest.approx(sigma, rel=1e-3)
    width = found.loc["x", "upper"] - found.loc["x", "lower"]
    assert width == pytest.approx(3.92 * sigma / np.linalg.norm(x), rel=0.06)
    assert_allclose(found["median"][["Intercept", "C(g)[T.1]"]].cumsum(), first, rtol=0, atol=1e-8)
    assert "C(g) is 0" in repr(model)
    assert len(repr(model).splitlines()) < 170
    with pytest.raises(ValueError, match="never saw"):
        model.mean({"x": [0.5], "g": [-1]})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + C(g) + C(h)", {}),
        ("y ~ C(g) + s(x, groups=g, n_basis=4)", {"priors": {"C(g)": 0.5}}),
        ("count ~ x + C(g) + re(h)", {"family": "poisson"}),
    ],
)
def test_a_large_factor_is_the_dense_one(formula, options, monkeypatch):
    table = levels(150)
    large = bsp.gam(formula, table, **options)
    monkeypatch.setattr("bayesspline.terms.ordinary._FEW_LEVELS", 1000)
    dense = bsp.gam(formula, table, **options)
    ours, theirs = large.summary().table, dense.summary().table
    width = theirs["upper"] - theirs["lower"]
    assert_allclose((ours["median"] - theirs["median"]) / width, 0, atol=0.08)
    assert (ours["upper"] - ours["lower"]).div(width).median() == pytest.approx(1, abs=0.05)


def test_a_column_that_a_large_factor_explains_is_refused():
    with pytest.raises(ValueError, match=r"collinear.*effect, C\(g\)"):
        bsp.gam("y ~ x + effect + C(g)", levels(150))


def test_the_default_number_of_draws_fits_in_memory(monkeypatch):
    monkeypatch.setattr(arguments, "MAX_VALUES", 50_000)
    assert bsp.gam("y ~ s(x, groups=g)", D)._model.size == 2 * (50_000 // 121 // 2)
    with pytest.raises(ValueError, match="lower ess="):
        bsp.gam("y ~ s(x, groups=g)", D, ess=1000)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_with_many_rows_the_normal_limits_are_those_of_the_draws(family):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 25_000))
    y = FAMILIES[family].draw(rng, np.ones(len(x)), np.sin(6 * x) + np.sin(5 * z), 1.0)
    model = bsp.gam("y ~ s(x) + s(z) + offset(z / 9)", {"x": x, "z": z, "y": y}, family, ess=10_000)
    assert model._model.predictors[0].normal is not None
    new = {"x": [*x[:200], 1.001, 3], "z": z[:202]}
    band, draws = model.band(new), model.draws(new, 20_000)
    gaps = ([band.lower, band.upper] - np.quantile(draws, [0.025, 0.975], axis=0))[:, :-1]
    assert_allclose(gaps / draws[:, :-1].std(axis=0), 0, atol=0.1)
    assert_allclose([band.mean[:200], model.mean(new)[:200]] / draws[:, :200].mean(0), 1, 1e-5)


def test_a_skewed_posterior_keeps_its_draws_however_many_the_rows():
    rare = np.arange(30_000) % 10 == 0
    counts = np.where(rare, 0, np.arange(30_000) % 3)
    model = bsp.gam("y ~ rare", {"y": counts, "rare": rare}, "poisson")
    assert model._model.predictors[0].normal is None
