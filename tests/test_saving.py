"""`save` and `load`."""

import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesspline as bsp
from bayesspline.additive.formula import storage
from tests.additive.samples import D
from tests.samples import GRID, base, mcycle

TABLE = (
    D.assign(
        t=pd.Timestamp("2020", tz="Europe/Paris") + pd.to_timedelta(D.x * 40, "D"),
        c=pd.Categorical(D.f, ["b", "a"], ordered=True),
        n=pd.array(D.g, "Int64"),
        s=D.f.astype(object),
    )
    .set_index(["f", "count"], drop=False)
    .rename_axis(["p", "q"])
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def double(x):
    return 2 * x


@pytest.mark.parametrize("rows", [True, False])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ c + s(t) + re(n/s) + I(z - z.mean())", {"sigma": "~ s(z)", "weights": "x"}),
        (
            "count ~ C(f, Treatment('b')) * poly(z, 2) + pd.cut(x, [-1, 5, 99])",
            {"family": "tweedie"},
        ),
        (
            "I(count.clip(0, 3)) ~ s(t.dt.day_of_year, period=365) + bs(z, df=4)",
            {"family": "ordinal"},
        ),
        ("y ~ np.where(z > 0, z, 0) + double(x) + C(f, Sum) + re(g, slopes=t)", {}),
    ],
)
def test_a_model_gives_the_same_answers(formula, options, rows, path):
    model = bsp.gam(formula, TABLE, ess=100, **options)
    model.save(path, rows=rows)
    loaded = bsp.load(path, {"double": double})
    new = TABLE[:8].assign(n=[99, *range(7)], g=[99, *range(7)], x=D.x[:8].to_numpy() + 3)
    assert repr(loaded) == repr(model)
    for kind in "credible", "predictive":
        assert_array_equal(loaded.band(new, kind=kind).upper, model.band(new, kind=kind).upper)
    assert_array_equal(loaded.curve("z").band([0, 1]).upper, model.curve("z").band([0, 1]).upper)
    assert len(loaded.plot()) == len(model.plot())
    assert "Intercept" in az.from_netcdf(path).posterior
    if rows:
        assert_array_equal(loaded.residuals("quantile"), model.residuals("quantile"))
        assert loaded.band().to_frame().equals(model.band().to_frame())
    else:
        with pytest.raises(ValueError, match="without its rows"):
            loaded.residuals()


def test_a_new_process_predicts_serial_noise_and_leaves_rows_out(path):
    model = bsp.gam("y ~ s(x) + re(g) + ar(x, groups=g)", D, ess=100)
    model.save(path)
    calls = "print(model.band({'x': [3.0], 'g': [2]}, kind='predictive').upper[0] + model.loo()[0])"
    code = f"import sys, bayesspline as bsp; model = bsp.load(sys.argv[1]); {calls}"
    expected = model.band({"x": [3.0], "g": [2]}, kind="predictive").upper[0] + model.loo()[0]
    assert float(subprocess.check_output([sys.executable, "-c", code, path])) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": "student_t"},
        {"lam": stats.lognorm(2, scale=3), "sigma": bsp.InverseGammaVariance(2, 300)},
        {"basis": bsp.BSpline(n_basis=12), "penalty": bsp.Difference(2), "lam": "gcv"},
    ],
)
def test_a_fit_gives_the_same_answers(options, path):
    post = bsp.fit("times", "accel", data=mcycle(), **options)
    post.save(path)
    loaded = bsp.load(path)
    assert repr(loaded) == repr(post)
    assert_array_equal(loaded.draws(10 * GRID, 5, rng=0), post.draws(10 * GRID, 5, rng=0))
    assert az.from_netcdf(path).posterior["f"].shape == (4, 250, 100)


def test_what_is_the_users_own_is_asked_for(path):
    bsp.gam("y ~ double(x)", D, ess=100).save(path)
    with pytest.raises(ValueError, match="your own double"):
        bsp.load(path)
    prior = pm.LogNormal.dist(0, 1)
    post = bsp.fit(*base(), lam=prior)
    post.save(path)
    assert_allclose(bsp.load(path, {"lam": prior}).mean(), post.mean())


def test_without_rows_a_file_does_not_grow(path):
    sizes = []
    for n in 500, 50_000:
        x = np.random.default_rng(1).random(n)
        bsp.gam("y ~ s(x, n_basis=9)", {"x": x, "y": np.cos(n * x)}, ess=100).save(path, rows=False)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(self, target, **_):
        Path(target).write_bytes(b"half")
        raise OSError("full")

    post = bsp.fit(*base())
    post.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="full"):
        post.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_files_are_named(path):
    post = bsp.fit(*base())
    post.save(path)
    whole = path.read_bytes()
    for content in whole[: len(whole) // 2], b"x,y", b"":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated"):
            bsp.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file["bayesspline/arrays"][3] = 1 ^ file["bayesspline/arrays"][3]
    with pytest.raises(ValueError, match="checksum"):
        bsp.load(path)
    with h5netcdf.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="newer"):
        bsp.load(path)
    post.to_arviz(8).to_netcdf(path)
    with pytest.raises(ValueError, match="no model"):
        bsp.load(path)


@pytest.mark.parametrize("term", ["I(x.map(lambda v: v))", "I(x.apply('abs'))", "I(x.__abs__())"])
def test_code_is_neither_saved_nor_loaded(term, path, monkeypatch):
    model = bsp.gam(f"y ~ {term}", D, ess=100)
    with pytest.raises(ValueError, match="may not hold"):
        model.save(path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_check", lambda expression: expression)
        model.save(path)
    with pytest.raises(ValueError, match="may not hold"):
        bsp.load(path)
