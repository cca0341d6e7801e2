"""What an additive model predicts, reports and exports."""

import _thread
import pickle
import threading

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from tests.additive.samples import D
from tests.samples import GRID


def test_curves_by_level_and_varying_coefficients():
    model = bsp.gam("y ~ z + s(x, by=f) + re(g)", D)
    band = model.difference("s(x, by=f)", "a", "b").band(GRID, simultaneous=True)
    assert ((band.lower < np.sin(GRID)) & (np.sin(GRID) < band.upper)).all()
    a, b = (
        model.mean({"x": GRID, "z": 0 * GRID, "f": [level] * 25}, groups=False) for level in "ab"
    )
    assert_allclose(band.mean, b - a)
    assert len(model.plot()) == 5
    varying = bsp.gam(
        "w ~ s(x, by=z)",
        D.assign(w=1e3 * np.cos(D.x) * D.z + np.random.default_rng(0).normal(0, 50, 240)),
    )
    assert_allclose(varying.term("s(x, by=z)").mean(GRID), 1e3 * np.cos(GRID), atol=70)


def test_old_and_new_groups():
    model = bsp.gam("y ~ s(x) + s(x, groups=g)", D)
    new = pd.DataFrame({"x": [5, 5, 5, 5, np.nan], "g": [3, 77, 77, 78, 3]})
    draws = model.draws(new, 2000, rng=0)
    population = model.draws(new[["x"]], 2000, groups=False, rng=0)
    own = draws - population
    assert np.isnan(draws[:, 4]).all()
    assert_allclose(own[:, 0].mean(), model.term("s(x, groups=g)", 3).mean(5.0))
    assert_allclose(own[:, 1], own[:, 2])
    assert abs(np.corrcoef(own[:, 1], own[:, 3])[0, 1]) < 0.1
    spread = np.std([model.term("s(x, groups=g)", g).mean(5.0) for g in range(12)])
    assert own[:, 1].std() == pytest.approx(spread, rel=0.3)
    assert_allclose(model.mean(new[3:4]), model.mean(new)[3])
    band = model.band(kind="predictive")
    assert np.mean((band.lower < D.y) & (band.upper > D.y)) > 0.93
    assert len(model.plot()[1].lines) == 12


def test_real_tables(tmp_path):
    frame = pd.DataFrame(
        {
            "día / s": pd.Timestamp("2020-01-01") + pd.to_timedelta(D.x, "D"),
            "<b>$y_$": D.y.astype("Float64"),
            "s": D.f.astype("category"),
            "unused": np.nan,
        }
    )
    frame.iloc[0, 1] = None
    model = bsp.gam("`<b>$y_$` ~ s + s(`día / s`, period=6.3)", pl.from_pandas(frame))
    assert_allclose(model.mean(), bsp.gam("y ~ f + s(x, period=6.3)", D[1:]).mean(D), atol=0.02)
    assert "1 row with a missing value" in repr(pickle.loads(pickle.dumps(model)))
    assert "<b>" not in model._repr_html_()
    model.plot()[0].figure.canvas.draw()
    model.to_arviz().to_netcdf(tmp_path / "model.nc")
    trees = {
        "smooth": az.from_netcdf(tmp_path / "model.nc"),
        "groups": bsp.gam("y ~ z + re(g)", D[1:]).to_arviz(),
    }
    assert az.compare(trees).index[0] == "groups"


@pytest.mark.parametrize("formula", ["y ~ f + x", "y ~ C(f) + x", "y ~ s(x, by=f)"])
def test_bad_new_rows_are_named(formula):
    model = bsp.gam(formula, D)
    with pytest.raises(ValueError, match="never saw"):
        model.mean({"x": [1.0], "f": ["c"]})
    with pytest.raises(ValueError, match="'x' is not a column"):
        model.mean({"f": ["a"]})


def test_new_columns_take_the_fitted_kind_and_bad_ones_change_nothing():
    frame = D.assign(h=(D.g % 3).astype("category"))
    model = bsp.gam("y ~ z + h + s(x, by=h) + re(g)", frame)
    with pytest.raises(TypeError, match="z must hold numbers"):
        model.mean(frame.assign(z="5"))
    with pytest.raises(ValueError, match="another type"):
        model.mean(frame.assign(g=D.g.astype(str)))
    assert_allclose(model.mean(frame.assign(h=D.g % 3)), model.mean())
    assert list(model.intercepts("re(g)").index) == list(range(12))


@pytest.mark.parametrize(
    ("rest", "name"),
    [
        ("`e:f` + s(x) + s(x, groups=`e:f`)", "s(x, groups=e:f)"),
        ("re(`e:f`) + s(x, groups=`e:f`)", "s(x, groups=e:f)"),
        ("s(x, by=`e:f`)", "s(x, by=e:f)"),
        ("s(x, by=C(`e:f`))", "s(x, by=C(e:f))"),
        ("s(x, by=`e:f`) + C(`e:f`, Sum)", "s(x, by=e:f)"),
    ],
)
def test_a_difference_is_that_of_two_predictions(rest, name):
    model = bsp.gam(f"y ~ {rest}", D.assign(**{"e:f": D.f, "y": D.y + 2 * (D.f == "b")}), ess=200)
    a, b = (model.mean({"x": GRID, "e:f": level}) for level in "ab")
    assert_allclose(model.difference(name, "a", "b").mean(GRID), b - a)


def test_a_stored_model_has_its_terms_and_rows(tmp_path):
    frame = D.assign(day=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(D.x, "D"))
    model = bsp.gam("y ~ z + f + s(day) + re(g)", frame)
    model.to_arviz().to_netcdf(tmp_path / "model.nc")
    tree = az.from_netcdf(tmp_path / "model.nc")
    means = tree.posterior.to_dataset().mean(["chain", "draw"])
    days = pd.DatetimeIndex(means["s(day) x"], tz="UTC")
    assert_allclose(means["s(day)"], model.term("s(day)").mean(days), rtol=0, atol=1e-8)
    assert_allclose(means["re(g)"], model.intercepts("re(g)")["median"], atol=0.03)
    assert_allclose(means["mean_of_y"], model.mean())
    assert tree.constant_data["f"].values.tolist() == D.f.tolist()
    new = frame[:5].assign(g=99, z=[np.nan, 1, 2, 3, 4])
    tree = model.to_arviz(new)
    assert set(tree.children) == {"posterior", "constant_data"}
    assert tree.posterior["row"].values.tolist() == [1, 2, 3, 4]
    assert_allclose(tree.posterior["mean_of_y"].mean(["chain", "draw"]), model.mean(new)[1:])


def test_overdispersion_is_noted():
    rng = np.random.default_rng(0)
    counts = D.assign(even=rng.poisson(8, 240), wide=rng.negative_binomial(4, 1 / 3, 240))
    assert not bsp.gam("even ~ s(x)", counts, "poisson").summary().notes
    note = bsp.gam("wide ~ 1", counts, "poisson").summary().notes[0]
    assert f"{counts.wide.var() / counts.wide.mean():.1f} times the variance" in note


def test_a_numbered_by_is_noted_and_its_remedy_reads_well():
    frame = D.assign(year=1988 + D.g % 3)
    assert "by=C(year)" in bsp.gam("y ~ s(x, by=year)", frame).summary().notes[0]
    model = bsp.gam("y ~ s(x, by=C(year))", frame)
    assert "C(year)[T.1989]" in model.summary().table.index
    with pytest.raises(ValueError, match=r"never saw: .*1991.* Only re"):
        model.mean({"x": [1.0], "year": [1991]})


def test_rows_keep_their_index_and_their_residuals():
    frame = D.sample(240, replace=True, random_state=0).assign(x=lambda d: d.x.mask(d.g == 0))
    model = bsp.gam("y ~ z + s(x)", frame)
    assert_allclose(model.residuals(), frame.y - model.mean())
    assert model.band(frame[5:9]).to_frame().index.equals(frame.index[5:9])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial", "binomial"])
def test_replicates_have_the_variance_of_their_family(family):
    rng = np.random.default_rng(0)
    weights = np.resize([1.0, 4.0], 2000) if family == "gaussian" else None
    y = {
        "gaussian": lambda: rng.normal(5, weights**-0.5),
        "poisson": lambda: rng.poisson(5, 2000),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / 7, 2000),
        "binomial": lambda: rng.binomial(20, 0.25, 2000),
    }[family]()
    trials = 20 if family == "binomial" else None
    model = bsp.gam("y ~ 1", {"y": y}, family, weights=weights, trials=trials, ess=200)
    replicates = model.to_arviz().posterior_predictive["y"].values
    for half in slice(0, None, 2), slice(1, None, 2):
        assert replicates[..., half].var() == pytest.approx(y[half].var(), rel=0.15)
    assert_allclose(model.band(kind="predictive").mean, (trials or 1) * model.mean())


def test_a_new_group_has_the_sd_of_the_groups():
    model = bsp.gam("y ~ re(g)", D, ess=4000)
    draws = model.to_arviz(pd.DataFrame({"g": [99]})).posterior
    scores = (draws["mean_of_y"] - draws["Intercept"]) / draws["re(g) sd"]
    assert stats.kstest(scores.values.ravel(), "norm").statistic < 0.02


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_export_has_distinct_chains_whose_ess_is_honest(family):
    posterior = bsp.gam("count ~ z + s(x)", D, family, ess=400).to_arviz().posterior
    amplitude = posterior["s(x) amplitude"]
    assert len(np.unique(amplitude, axis=0)) == 4
    assert float(az.ess(amplitude.to_dataset())["s(x) amplitude"]) < 1.2 * len(np.unique(amplitude))


def test_arviz_draws_a_rootogram_of_counts():
    tree = bsp.gam("count ~ s(x)", D, "poisson", ess=100).to_arviz()
    assert az.plot_ppc_rootogram(tree).viz["figure"].item().axes


def test_a_result_holds_its_rows_and_draws_and_no_more():
    rng = np.random.default_rng(0)
    model = bsp.gam("y ~ s(x)", {"x": rng.random(100_000), "y": rng.random(100_000)})
    model.term("s(x)"), model.summary()
    assert len(pickle.dumps(model)) < 5 * 800_000 + 2 * 22 * 2000 * 8


def test_ctrl_c_stops_a_grouped_fit():
    table = pd.concat([D.assign(g=D.g + 12 * k, y=D.y + D.z * k / 99) for k in range(99)])
    bsp.gam("y ~ s(x, groups=g)", D, ess=100)
    for delay in 0.2, 0.3, 0.4:
        threading.Timer(delay, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            bsp.gam("y ~ s(x) + s(x, groups=g)", table, ess=10_000)
