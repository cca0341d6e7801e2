"""Each of many curves gets what `fit` gives it, by whichever route it is fitted."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesspline as bsp
from bayesspline.many import calls, workload
from bayesspline.solvers.spectral.batch import Design, SharedBatch
from bayesspline.solvers.statespace.solver import StateSpace
from tests import twins
from tests.many.helpers import GRID, assert_each_is_fit, panel, with_gaps
from tests.samples import TEXTBOOK

OPTIONS = {
    "default": {},
    "textbook": TEXTBOOK,
    "penalty 1": {"penalty": 1, **TEXTBOOK},
    "penalty 3": {"penalty": 3},
    "fixed": {"lam": 0.3},
    "straight": {"lam": np.inf},
    "gcv": {"lam": "gcv"},
    "reml": {"lam": "REML"},
    "df": {"df": 5.5},
    "known sigma": {"sigma": 300.0},
    "conjugate": {"sigma": bsp.InverseGammaVariance(2, 1), "lam": 2.0},
    "B-splines": {"basis": bsp.BSpline(n_basis=12)},
    "more functions than rows": {"basis": bsp.BSpline(n_basis=40), "lam": "reml"},
    "least squares": {"basis": bsp.Polynomial(3), "lam": 0},
    "periodic": {"basis": bsp.PeriodicSpline(6.0, n_basis=8)},
}


def routes(many):
    """How many curves had a shared design, their own filter, and their own `fit`."""
    kept = many._source._workload._kept
    batches = [batch for fitted in kept for batch in fitted.batches]
    sizes = [len(batch.curves) for batch in batches]
    shared = [isinstance(batch.smoothing.model.solver, SharedBatch) for batch in batches]
    designs = np.dot(sizes, shared)
    return designs, sum(sizes) - designs, sum(len(fitted.alone) for fitted in kept)


@pytest.mark.parametrize("name", OPTIONS)
def test_shared_x(name):
    assert routes(assert_each_is_fit(*panel(), **OPTIONS[name])) == (48, 0, 0)


@pytest.mark.parametrize("name", OPTIONS)
def test_own_x_and_gaps(name):
    x, y = panel(24, own_x=True)
    many = assert_each_is_fit(x, with_gaps(y), **OPTIONS[name])
    shared, together, alone = routes(many)
    assert (shared, together) == (0, 0 if "basis" in OPTIONS[name] else 24)
    assert alone <= 24 - together + 3 * (name == "default")


@pytest.mark.parametrize(
    "options", [{"lam": "loocv"}, {"lam": stats.lognorm(2)}, {"df": stats.uniform(3, 5)}]
)
def test_arguments_that_are_fitted_one_by_one(options):
    assert_each_is_fit(*panel(4), every=3, **options)


@pytest.mark.parametrize("shared", [True, False])
def test_ties_weights_and_disorder(shared):
    rng = np.random.default_rng(2)
    x, y = panel()
    x = np.round(x)
    weights = rng.lognormal(size=x.shape if shared else y.shape)
    weights[..., 3], weights[..., 4], x[5] = 0.0, np.nan, np.nan
    y[5] = np.sin(x)  # Its ties are duplicates, so it has fewer cases than the others.
    y[10], y[15] = with_gaps(y[10]), 7.0
    order = rng.permutation(len(x))
    many = assert_each_is_fit(x[order], y[:, order], weights[..., order])
    assert routes(many)[0] == 45 * shared


@pytest.mark.parametrize("penalty", [1, 2, 3])
@pytest.mark.parametrize(
    "warp",
    [
        lambda x: x + 1.7e9,
        lambda x: 10 ** (0.8 * x),
        lambda x: x + 1e7 * (x > 5),
        lambda x: np.repeat(x[::2], 2) + np.resize([0, 1e-12], len(x)),
    ],
    ids=["offset", "eight decades", "wide gap", "near-ties"],
)
def test_hard_designs(warp, penalty):
    x, y = panel()
    x = warp(x)
    y[5], y[10], y[15] = 0.0, 1e9 + y[10], np.linspace(0, 1, len(x)) ** 2
    assert_each_is_fit(x, y, grid=(x[1:] + x[:-1]) / 2, penalty=penalty, tolerance=1e-5)


@pytest.mark.parametrize(("n", "penalty"), [(300, 1), (300, 2), (200, 3)])
def test_shared_spectrum_reproduces_the_filter_on_random_x(n, penalty):
    x, y = panel(1, n)
    solver = StateSpace(x, y[0] / y.max(), np.ones(n), penalty)
    rho = np.linspace(*solver.span, 23)
    spectrum = Design.at_knots(solver).spectrum
    assert_allclose(spectrum.degrees(rho), solver.degrees(rho), 1e-6)


def test_against_the_dense_process():
    x, y = panel(points=20)
    many, grid = bsp.fit_many(x, y, lam=0.5, sigma=1.0), np.linspace(0, 10, 7)
    mean, covariance = twins.DenseGP(x, y[7]).predict(grid, 0.5)
    assert_allclose(many.mean(grid)[7], mean, 1e-7)
    assert_allclose(many.sd(grid)[7], np.sqrt(np.diag(covariance)), 1e-7)


@pytest.mark.parametrize("gaps", [0.0, 0.3])
@pytest.mark.parametrize("basis", [None, bsp.BSpline(n_basis=10)])
def test_every_call_agrees_with_the_single_posterior(gaps, basis):
    x, y = panel()
    weights = np.random.default_rng(0).lognormal(size=len(x))
    many = bsp.fit_many(x, with_gaps(y, gaps), weights=weights, basis=basis)
    post, new = many[-3], np.arange(1.0, 8.0)
    calls = [
        lambda p: p.mean(GRID, deriv=1),
        lambda p: p.mean(GRID, deriv=2),
        lambda p: p.mean(3.0),
        lambda p: p.sd(GRID, deriv=1),
        lambda p: p.prob_rising(GRID),
        lambda p: p.band(kind="predictive").upper,
        lambda p: p.band(GRID, kind="predictive", weights=new).lower,
        lambda p: p.band(GRID, deriv=1).upper,
        lambda p: p.band(GRID, simultaneous=True).upper,
        lambda p: p.lam.median(),
        lambda p: p.lam.mean(),
        lambda p: p.df.mean(),
        lambda p: p.df.sd(),
        lambda p: p.sigma.mean(),
        lambda p: p.sigma.sd(),
        lambda p: p.sigma.interval(0.5)[1],
        lambda p: p.df.quantile([0.1, 0.7]),
    ]
    for call in calls:
        assert_allclose(call(many)[-3], call(post), 1e-5, 1e-9, strict=True)


def test_confidence_bands_and_interpolation():
    x, y = panel(6)
    many = bsp.fit_many(x, y, lam=1.0)
    assert_allclose(many.band(kind="confidence").lower[2], many[2].band(kind="confidence").lower)
    many = bsp.fit_many(x, y, lam=0)
    assert_allclose(many.mean(), y)
    assert np.isnan(many.sd()).all()
    assert many.summary()["reason"].str.contains("sigma").all()


def test_draws_have_each_curves_law_and_are_independent():
    x, y = panel(4)
    y[1] = y[0]
    many, grid = bsp.fit_many(x, y), np.array([2.0, 6.0])
    draws = many.draws(grid, size=20_000, rng=1)
    assert draws.shape == (4, 20_000, 2)
    scores = (draws - many.mean(grid)[:, None]) / many.sd(grid)[:, None]
    assert_allclose(scores.mean(axis=1), 0, rtol=0, atol=0.03)
    assert_allclose(scores.std(axis=1), 1, rtol=0, atol=0.03)
    assert abs(np.corrcoef(scores[0, :, 0], scores[1, :, 0])[0, 1]) < 0.03
    assert_array_equal(many.draws(grid, 5, rng=1), many.draws(grid, 5, rng=1))


@pytest.mark.parametrize(
    "options", [{}, {"lam": "gcv"}, {"sigma": 0.3}, {"penalty": 1}, {"penalty": 3}, {"df": 5}]
)
@pytest.mark.parametrize("grid", [None, [7.0, -1.0, np.nan, 7.0, 3.0], [20.0], [np.nan]])
@pytest.mark.parametrize("gaps", [0, 0.6])
def test_curves_drawn_together_get_the_draws_that_they_would_alone(
    options, grid, gaps, monkeypatch
):
    x, y = panel()
    many = bsp.fit_many(x, with_gaps(y, gaps), **options)
    deriv = int(options == {"penalty": 3})
    together = many.draws(grid, 40, deriv, rng=1)
    monkeypatch.setattr(calls, "CHUNK", 0)
    assert_allclose(together, many.draws(grid, 40, deriv, rng=1), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"lam": "gcv"}, {"df": 6}, {"basis": bsp.BSpline(n_basis=8)}]
)
def test_a_bad_curve_costs_no_other_its_result(options):
    x, y = panel()
    spoilt = with_gaps(y, 0.1)
    clean = bsp.fit_many(x, spoilt, **options).band().upper
    spoilt[0], spoilt[1, 1:], spoilt[2], spoilt[3] = np.nan, np.nan, np.nan, 1e200 * y[3]
    spoilt[2, :2] = 1, 2
    many = bsp.fit_many(x, spoilt, **options)
    upper, table = many.band().upper, many.summary()
    assert_allclose(upper[4:], clean[4:], 1e-9)
    assert np.isnan(upper[:4]).all()
    assert np.isnan(many.draws(size=2)[:4]).all()
    assert table["sigma"][:4].isna().all()
    assert table["rows"][:3].tolist() == [0, 1, 2]
    assert table["reason"][4:].isna().all()
    for i, words in enumerate(["no rows", "one distinct", "sigma|df must", "Rescale"]):
        assert table["reason"].str.contains(words)[i]
    with pytest.raises(ValueError, match="no rows"):
        many[0]


def test_two_spare_degrees_of_freedom_leave_no_sd_whatever_the_rounding():
    x, y = panel(40, 7)
    assert np.isinf(bsp.fit_many(x, y, df=5).sd()).all()


def test_short_curves_among_long_ones():
    x, y = panel(60)
    y[:, 1:][np.arange(29) > np.arange(60)[:, None] // 2 + 1] = np.nan
    assert_each_is_fit(x, y, every=3)
    table = bsp.fit_many(x, y, df=8).summary()
    assert_allclose(table["df"], np.where(table["rows"] < 8, np.nan, 8))


def test_results_depend_on_neither_workers_nor_what_is_kept(monkeypatch):
    x, y = panel(1100, 12)
    y[::3] = with_gaps(y[::3])
    one, three = bsp.fit_many(x, y), bsp.fit_many(x, y, workers=3)
    monkeypatch.setattr(workload, "_KEPT_BYTES", 0)
    forgetful = bsp.fit_many(x, y, workers=-1)
    for other in three, forgetful, pickle.loads(pickle.dumps(one)):
        assert_array_equal(other.band().lower, one.band().lower)
        assert other.summary().equals(one.summary())


def test_inputs_are_copied_and_may_have_any_type():
    x, y = panel(6)
    y = np.round(y / y.std(axis=1, keepdims=True) * 100)
    gapped = with_gaps(y)
    many = bsp.fit_many(x, gapped)
    expected = many.mean()
    masked = np.ma.array(y.astype(int), mask=np.isnan(gapped))
    for form in (
        masked,
        gapped.tolist(),
        pd.DataFrame(gapped).astype("Int64"),
        np.asfortranarray(gapped),
    ):
        assert_array_equal(bsp.fit_many(list(x), form).mean(), expected)
    assert_array_equal(bsp.fit_many(x, gapped.reshape(2, 3, -1)).mean()[1, 2], expected[5])
    gapped[:], x[:] = 0, 0
    assert_array_equal(many.mean(), expected)
    assert_allclose(many[4].mean(), expected[4])


def long_table():
    rng = np.random.default_rng(3)
    names = np.repeat(list("gfedcba"), [1, 5, 9, 20, 21, 22, 5000])
    days = rng.integers(0, 100_000, len(names))
    frame = pd.DataFrame(
        {
            "name": names,
            "day": pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(days, "min"),
            "y": np.sin(days / 9000) + rng.normal(0, 0.2, len(names)),
            "w": rng.lognormal(size=len(names)),
        }
    )
    frame.loc[40, "name"], frame.loc[41, "day"], frame.loc[42, "y"] = None, None, None
    return frame.sample(frac=1, random_state=0)


def test_a_long_table():
    frame = long_table()
    many = bsp.fit_many("day", "y", data=frame, by="name", weights="w")
    grid = pd.date_range("2020-01-10", periods=4, tz="Asia/Tokyo")
    mean, rows = many.mean(grid), many.band(kind="predictive")
    assert many.labels.tolist() == list("abcdefg")
    assert many.summary().index.name == "name"
    for place, (name, own) in enumerate(frame[frame["name"] < "g"].groupby("name")):
        post = bsp.fit("day", "y", data=own, weights="w")
        assert_allclose(
            [mean[place], many[name].mean(grid), many[place].mean(grid)],
            [post.mean(grid)] * 3,
            1e-8,
        )
        assert_allclose(rows.upper[frame["name"] == name], post.band(kind="predictive").upper, 1e-7)
    assert np.isnan(rows.upper[~(frame["name"] < "g")]).all()
    assert many.draws(size=3).shape == (3, len(frame))
    table = rows.to_frame()
    assert table["x"].array.equals(frame["day"].array)
    assert table.index.fillna("").tolist() == frame["name"].fillna("").tolist()
    assert_array_equal(many.band(grid).to_frame().loc["c", "mean"].round(9), mean[2].round(9))
    other = bsp.fit_many("day", "y", data=pl.from_pandas(frame), by="name", weights="w")
    assert_array_equal(other.mean(grid), mean)
    with pytest.raises(KeyError, match="label 'z'"):
        many["z"]
    with pytest.raises(ValueError, match="needs the weights"):
        many.band(grid, kind="predictive")


def test_a_balanced_table_shares_its_design_and_labels_may_be_pairs():
    x, y = panel()
    number = np.repeat(np.arange(48), len(x))
    data = {"x": np.tile(x, 48), "y": y.ravel(), "site": number // 8 + 1, "plot": number % 8}
    many = bsp.fit_many("x", "y", data=data, by=["site", "plot"])
    assert routes(many) == (48, 0, 0)
    assert_array_equal(many.mean(), bsp.fit_many(x, y).mean().ravel())
    assert_allclose(many[2, 3].mean(), many.mean(x)[11])
    by_number = bsp.fit_many(data["x"], data["y"], by=number + 1)
    assert_allclose(by_number[1].mean(), many.mean(x)[0])
    assert len(list(by_number)) == len(by_number) == 48


def image(**chunks):
    x, y = panel(12)
    time = np.datetime64("2021-03-01") + (x * 86_400).astype("m8[s]")
    coords = {"time": time, "lat": [50.0, 51, 52], "lon": list("wxyz"), "day": ("time", x)}
    coords["height"] = ("lat", "lon"), np.arange(12).reshape(3, 4)
    y = with_gaps(y)
    y[7] = np.nan
    array = xr.DataArray(y.T.reshape(-1, 3, 4), coords, ["time", "lat", "lon"], "green")
    return array.chunk(chunks) if chunks else array


def test_a_data_array_keeps_its_dimensions_and_coordinates():
    array = image()
    many = bsp.fit_many("time", array, dim="time")
    mean, pixel = many.mean(), array.sel(lat=52, lon="x")
    post = bsp.fit(pixel["time"], pixel)
    assert mean.dims == ("lat", "lon", "time")
    assert mean.coords.equals(array.coords)
    assert_allclose(mean.sel(lat=52, lon="x"), post.mean())
    assert_allclose(many[{"lat": 52, "lon": "x"}].mean(), many[2, 1].mean())
    assert_allclose(many.summary().loc[(52, "x"), "df"], post.df.median())
    assert many.df.median().coords.equals(array.isel(time=0, drop=True).coords)
    assert many.df.quantile([0.1, 0.9]).sel(quantile=0.9).shape == (3, 4)
    grid = pd.date_range("2021-03-02", periods=5)
    assert many.draws(grid, size=2).dims == ("lat", "lon", "draw", "time")
    assert many.band(grid).upper.indexes["time"].equals(grid)
    assert len(many.band(grid).to_frame().loc[(50, "w")]) == 5
    by_day = bsp.fit_many("day", "green", data=array.to_dataset()).mean([1.0, 2.0])
    assert by_day["day"].values.tolist() == [1, 2]
    assert "time" not in by_day.coords
    weights = (1 + array["height"] * array["day"]).transpose("time", "lon", "lat")
    weighted = bsp.fit_many(array["day"] + array["lat"], array, dim="time", weights=weights)
    expected = bsp.fit(pixel["day"] + 52, pixel, weights=1 + 9 * pixel["day"])
    assert_allclose(weighted.sd().sel(lat=52, lon="x"), expected.sd())


X, Y = panel(5, 8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bsp.fit_many(X, Y.T), r"pass y\.T"),
        (lambda: bsp.fit_many(X, Y[0]), "by="),
        (lambda: bsp.fit_many(X, 3), "by="),
        (lambda: bsp.fit_many(X, Y[:0]), "nothing to fit"),
        (lambda: bsp.fit_many(X, [[1, 2], [3]]), "unequal length"),
        (lambda: bsp.fit_many(X, np.where(Y[3, 2] == Y, np.inf, Y)), r"inf at position \(3, 2\)"),
        (lambda: bsp.fit_many(X, Y.astype(str)), "text"),
        (lambda: bsp.fit_many(X, Y, weights=-(Y**2)), "negative"),
        (lambda: bsp.fit_many(X, Y, weights=np.ones(5)), "weights has the shape"),
        (lambda: bsp.fit_many(0 * X, Y), "one distinct"),
        (lambda: bsp.fit_many(X, Y, lam=-1), "lam must"),
        (lambda: bsp.fit_many(X, Y, lam="gvc"), "gcv"),
        (lambda: bsp.fit_many(X, Y, df=20), "from 2 to 8"),
        (lambda: bsp.fit_many(X, Y, penalty=4), "penalty"),
        (lambda: bsp.fit_many(X, Y, basis="cr"), "must be a basis"),
        (lambda: bsp.fit_many(X, Y, workers=0), "workers"),
        (lambda: bsp.fit_many(X, Y, n_jobs=2), "unexpected keyword argument 'n_jobs'"),
        (lambda: bsp.fit_many(X, Y, dim="t"), "for a DataArray"),
        (lambda: bsp.fit_many(X, Y[0], by=[1, 2]), "one label per row"),
        (lambda: bsp.fit_many(X, Y[0], by=[None] * 8), "no curves"),
        (lambda: bsp.fit_many("day", image(), dim="tim"), "Did you mean 'time'"),
        (lambda: bsp.fit_many(image()["day"][::-1], image()), "different coordinates"),
        (lambda: bsp.fit_many(X, np.broadcast_to(Y[0], (10**8, 8))), "Dask"),
        (lambda: bsp.fit_many(X, Y).draws(size=10**8), "limit is 2 GB"),
        (lambda: bsp.fit_many(X, Y).sd(deriv=2), "penalty=3"),
        (lambda: bsp.fit_many(X, Y).band(kind="confidence"), "one lam"),
        (lambda: bsp.fit_many(X, Y)[5], "no curve 5"),
        (lambda: bsp.fit_many(X, Y)[1:3], "Pick one curve"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((ValueError, TypeError, IndexError), match=words):
        call()
