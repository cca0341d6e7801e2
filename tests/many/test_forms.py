"""Curves as people hold them give what clean arrays give, or an error that names the cause."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayesspline as bsp
from tests.many.helpers import panel

X, Y = panel(12, 12)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 9, Y.shape)
TOKYO = pd.date_range("2024-01-01", periods=12, freq="h", tz="Asia/Tokyo")
MORNING = ["2024-01-01 06:00"]
BASIS = bsp.BSpline(n_basis=6)


def test_a_coordinate_keeps_its_time_zone():
    array = xr.DataArray(Y, {"site": range(12), "time": TOKYO})
    many = bsp.fit_many("time", array)
    assert_allclose(many.mean(MORNING)[3], bsp.fit(TOKYO, Y[3]).mean(MORNING), 1e-6)
    assert_allclose(many.mean(array["time"]), many.mean())


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_dask_column_keeps_its_time_zone(backend):
    table = pd.DataFrame({"t": TOKYO, "y": Y[0]}).convert_dtypes(dtype_backend=backend)
    expected = bsp.fit(TOKYO, Y[0], basis=BASIS).mean(MORNING)
    frame = dd.from_pandas(table, npartitions=3)
    for data in table, frame, frame.set_index("t"):
        assert_allclose(bsp.fit("t", "y", data=data, basis=BASIS).mean(MORNING), expected)


def test_labels_keep_their_time_zone():
    table = pl.from_pandas(pd.DataFrame({"x": np.tile(X, 12), "day": TOKYO.repeat(12)}))
    assert bsp.fit_many("x", Y.ravel(), data=table, by="day").labels.equals(TOKYO)


def test_a_list_of_masked_rows():
    rows = [np.ma.masked_equal(np.where(X[3] == X, -999, row), -999) for row in Y]
    assert_allclose(
        bsp.fit_many(X, rows).mean(),
        bsp.fit_many(np.delete(X, 3), np.delete(Y, 3, 1)).mean(X),
        1e-6,
    )


def test_plain_weights_have_the_axes_of_the_array():
    array = xr.DataArray(Y.T, {"x": X, "site": range(12)})
    assert_allclose(
        bsp.fit_many("x", array, weights=WEIGHTS.T).mean(),
        bsp.fit_many(X, Y, weights=WEIGHTS).mean(),
    )


WIDE = pd.DataFrame(Y, list("abcdefghijkl"))


@pytest.mark.parametrize(
    ("x", "y", "weights"),
    [
        (X, WIDE, pd.DataFrame(WEIGHTS, WIDE.index)[::-1]),
        (X, WIDE, pd.DataFrame(WEIGHTS, WIDE.index).iloc[:, ::-1]),
        (pd.Series(X)[::-1], WIDE, None),
        (X, [WIDE.iloc[0], WIDE.iloc[1, ::-1]], None),
    ],
)
def test_labels_in_another_order_are_refused(x, y, weights):
    with pytest.raises(ValueError, match="unclear which values belong together"):
        bsp.fit_many(x, y, weights=weights)


def test_labels_that_floats_would_merge_are_refused():
    labels = pl.Series([2**60 + 1] * 12 + [2**60 + 2] * 11 + [None])
    with pytest.raises(ValueError, match="too large to tell labels apart"):
        bsp.fit_many(np.tile(X, 2), Y[:2].ravel(), by=labels)


def test_curves_on_very_different_scales_of_x():
    many = bsp.fit_many([X, 1e12 * X], Y[[0, 0]], basis=BASIS)
    assert_allclose(many.mean(), [bsp.fit(X, Y[0], basis=BASIS).mean()] * 2)


def test_items_skips_what_iteration_names():
    many = bsp.fit_many(X, WIDE.mask(WIDE.index.to_series() == "c", axis=0))
    assert list(dict(many.items())) == list("abdefghijkl")
    assert "c" in many
    with pytest.raises(ValueError, match="Curve c: There are no rows"):
        list(many)


def test_a_raster_with_a_dimension_named_x():
    raster = xr.DataArray(Y.reshape(3, 4, 12), {"y": range(3), "x": range(4), "t": X})
    table = bsp.fit_many("t", raster).band([1.0]).to_frame().reset_index()
    assert list(table) == ["y", "x", "x (points)", "mean", "lower", "upper"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bsp.fit("x", "y", data=pl.LazyFrame({"x": X, "y": X})), "collect"),
        (lambda: bsp.fit(0, 1, data=WIDE.groupby(2)), "must be a data frame"),
        (lambda: bsp.fit_many("t", xr.Dataset({"v": ("t", X)})), "Pick one of its variables"),
        (lambda: bsp.fit_many("t", xr.DataArray(Y), by="site"), "by is for a long table"),
    ],
)
def test_other_containers_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
