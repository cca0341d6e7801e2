"""Dask arrays and data frames give what the same data give in memory."""

import os
import pickle
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import bayesspline as bsp
from bayesspline.data import partitions
from tests.many.helpers import panel
from tests.many.test_fit_many import image
from tests.samples import GRID, base, described

BASIS = bsp.BSpline(n_basis=14)


def refuse(*args, **kwargs):
    raise AssertionError("Something was computed.")


CALLS = [
    lambda many: many.mean(),
    lambda many: many.sd(["2021-03-05", "2021-03-02"]),
    lambda many: many.band(kind="predictive", weights=2).upper,
    lambda many: many.draws(size=3, rng=1),
    lambda many: many.lam.median(),
    lambda many: many.df.quantile([0.2, 0.8]),
    lambda many: many.sigma.mean(),
]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_chunked_array_stays_lazy(weighted):
    array, chunked = image(), image(time=7, lat=2, lon=3)
    eager = bsp.fit_many("time", array, weights=1 + array**2 if weighted else None)
    with dask.config.set(scheduler=refuse):
        many = bsp.fit_many("time", chunked, weights=1 + chunked**2 if weighted else None)
        answers = [call(many) for call in CALLS]
        repr(many), repr(many.band()), repr(many.df)
    for call, answer in zip(CALLS, answers, strict=True):
        assert answer.chunks[:2] == ((2, 1), (3, 1))
        xr.testing.assert_allclose(answer.compute(), call(eager), rtol=1e-7)
    pd.testing.assert_frame_equal(many.summary(), eager.summary())
    pd.testing.assert_frame_equal(many.band().to_frame(), eager.band().to_frame())
    assert_array_equal(many[1, 2].mean(), eager[1, 2].mean())


def test_a_bare_dask_array_with_its_own_x_splits_large_answers():
    x, y = panel(12, own_x=True)
    many = bsp.fit_many(x, da.from_array(y, (5, 10)))
    assert_allclose(many.mean().compute(), bsp.fit_many(x, y).mean())
    assert max(many.draws(size=250_000).chunks[0]) == 2


def frame(n=3000, **changes):
    x, y = base(n)
    columns = {"x": x, "y": y, "w": np.random.default_rng(0).lognormal(size=n)}
    return pd.DataFrame(columns).assign(**changes).sample(frac=1, random_state=0, ignore_index=True)


FRAMES = {
    "plain": frame(),
    "ties": frame(x=lambda d: d.x.round(1)),
    "fewer x than functions": frame(x=lambda d: d.x.round()),
    "gaps": frame(y=lambda d: d.y.where(d.y < 1), w=lambda d: d.w * (d.w > 0.3)),
    "a bootstrap": frame().sample(frac=1, replace=True, random_state=1, ignore_index=True),
    "large offsets": frame(y=lambda d: d.y + 1e7, w=lambda d: d.w * 1e9),
    "an empty partition": frame().assign(y=lambda d: d.y.where(d.index > 700)),
}


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_partitions_give_the_posterior_in_memory(name, weights):
    data = FRAMES[name]
    post = bsp.fit("x", "y", data=dd.from_pandas(data, 11), weights=weights, basis=BASIS)
    whole = bsp.fit("x", "y", data=data, weights=weights, basis=BASIS)
    assert_allclose(described(post), described(whole), 0, 1e-7)
    assert_allclose(post.log_evidence, whole.log_evidence, 1e-7)
    assert_allclose(post.summary().table, whole.summary().table, 1e-6)
    assert post.summary().facts == whole.summary().facts
    # A Dask fit keeps no rows, so it says nothing of their residuals.
    assert post.summary().notes == [n for n in whole.summary().notes if n not in whole._diagnosis]


@pytest.mark.parametrize(("step", "copies"), [(1e-7, True), (2e-7, False)])
def test_one_rule_for_duplicates_in_any_order(step, copies):
    # y runs from -1 to 1, so copies may differ by 2**-23, which lies between the two steps.
    rows = pd.DataFrame({"x": np.arange(20.0), "y": np.cos(np.pi * np.arange(20) / 19)})
    for shifts in [0, -0.5, 0.5], [-0.5, 0, 0.5]:
        tie = pd.DataFrame({"x": 4.5, "y": step * np.array(shifts)})
        data = pd.concat([tie, rows], ignore_index=True)
        for given in data, dd.from_pandas(data, 3):
            notes = bsp.fit("x", "y", data=given, basis=BASIS).summary().notes
            assert any("duplicate" in note for note in notes) == copies


@pytest.mark.parametrize(
    "options",
    [
        {"basis": BASIS, "lam": "gcv"},
        {"basis": BASIS, "df": 7, "penalty": bsp.Difference(2)},
        {"basis": bsp.NaturalSpline(n_basis=9), "lam": 0},
        {"basis": bsp.PeriodicSpline(7.0, n_basis=9), "sigma": 0.3},
    ],
)
def test_options(options):
    post = bsp.fit("x", "y", data=dd.from_pandas(frame(), 3), **options)
    whole = bsp.fit("x", "y", data=frame(), **options)
    assert_allclose(described(post), described(whole), 0, 1e-7)
    assert_allclose(post.coef, whole.coef, 0, 1e-7)


@pytest.mark.parametrize("name", ["plain", "ties", "a bootstrap", "one replicate"])
def test_more_distinct_x_than_the_sample_holds(name, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE", 60)
    data = FRAMES.get(
        name, pd.concat([FRAMES["a bootstrap"], frame()[:1].assign(y=0), frame()[:1]])
    )
    post, other = (bsp.fit("x", "y", data=dd.from_pandas(data, n), basis=BASIS) for n in (1, 9))
    assert_array_equal(post.basis.knots, other.basis.knots)
    assert_allclose(post.basis.knots, np.linspace(0, 10, 12), atol=1.5)
    whole = bsp.fit("x", "y", data=data, basis=bsp.BSpline(knots=post.basis.knots))
    assert_allclose(described(other), described(whole), 0, 1e-8)


def test_dates_from_parquet_and_calls_without_rows(tmp_path):
    data = frame(x=lambda d: pd.Timestamp("2020", tz="Europe/Oslo") + pd.to_timedelta(d.x, "D"))
    dd.from_pandas(data, 4).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    post = pickle.loads(pickle.dumps(bsp.fit("x", "y", data=stored, basis=BASIS)))
    whole, grid = bsp.fit("x", "y", data=data, basis=BASIS), data["x"][:9]
    assert_allclose(described(post, grid), described(whole, grid), 0, 1e-8)
    assert_allclose(
        post.band(grid, kind="predictive").upper, whole.band(grid, kind="predictive").upper
    )
    assert_allclose(post.integral().mean(), whole.integral().mean())
    assert_allclose(stored["x"].map_partitions(post.mean).compute(), whole.mean())
    assert post.to_arviz(8, x=grid).posterior["f"].shape == (4, 2, 9)
    assert len(post.plot().lines[0].get_xdata()) == len(data)
    for name in (
        "mean",
        "band",
        "loo",
        "residuals",
        "leverages",
        "to_arviz",
        "smoother_matrix",
        "plot_residuals",
    ):
        with pytest.raises(ValueError, match="keeps no rows"):
            getattr(post, name)()


def test_a_basis_that_is_too_small_is_noticed():
    data = dd.from_pandas(frame(y=lambda d: d.y + 0.1 * np.sin(6 * d.x)), 5)
    assert "too small" in repr(bsp.fit("x", "y", data=data, basis=BASIS))
    assert "too small" not in repr(bsp.fit("x", "y", data=data, basis=bsp.BSpline(n_basis=60)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"basis": None}, "needs a basis"),
        ({"x": "time"}, "not a column"),
        ({"y": np.ones(3)}, "name of a column"),
        ({"lam": "loocv"}, "gcv"),
        ({"lam": -1}, "lam must"),
        ({"sigma": 0}, "sigma must"),
        ({"penalty": 7}, "penalty"),
    ],
)
def test_mistakes_are_named_before_any_pass(options, words):
    options = {"x": "x", "y": "y", "data": dd.from_pandas(frame(), 2), "basis": BASIS} | options
    with dask.config.set(scheduler=refuse), pytest.raises((ValueError, TypeError), match=words):
        bsp.fit(**options)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    def fatal_once(part, flag, chosen):
        """Kill the worker that first reads one late chunk, with the results that it holds."""
        if chosen(part) and not flag.exists():
            time.sleep(0.2)
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    x, y = panel(120)
    chunks, flag = da.from_array(y, (10, -1)), tmp_path / "array"
    doomed = chunks.map_blocks(fatal_once, flag, lambda part: part[0, 0] == y[60, 0], meta=y[:0])
    survived = bsp.fit_many(x, doomed).band().upper.compute()
    assert flag.exists()
    assert_array_equal(survived, bsp.fit_many(x, chunks).band().upper.compute(scheduler="threads"))

    client.wait_for_workers(2)
    data, flag = dd.from_pandas(frame(), 12), tmp_path / "frame"
    doomed = data.map_partitions(fatal_once, flag, lambda part: 1500 in part.index, meta=data)
    post = bsp.fit("x", "y", data=doomed, basis=BASIS)
    assert flag.exists()
    assert_allclose(
        post.mean(GRID), bsp.fit("x", "y", data=frame(), basis=BASIS).mean(GRID), 0, 1e-10
    )
