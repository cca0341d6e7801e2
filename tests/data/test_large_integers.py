"""Integers too large for float64 give the fit of the small ones that they are shifted from."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import bayesspline as bsp

X = np.random.default_rng(0).permutation(90)
Y = np.random.default_rng(1).normal(np.sin(X / 20), 0.2)
START = 2**60 + 1
WHOLE = {
    "int64": (START, np.array),
    "negative": (-(2**63), np.array),
    "across 2**53": (2**53 - 40, np.array),
    "uint64 across 2**63": (2**63 - 40, lambda v: np.array(v, np.uint64)),
    "list across 2**63": (2**63 - 40, list),
    "beyond 64 bits": (2**70 + 1, list),
    "nanoseconds": (1_700_000_000_123_456_789, pd.Series),
    "xarray": (START, xr.DataArray),
}
WITH_GAPS = {
    "None": (START, list),
    "NaN": (START, lambda v: [np.nan if i is None else i for i in v]),
    "masked": (START, lambda v: np.ma.masked_equal([i or 0 for i in v], 0)),
    "Int64": (START, lambda v: pd.Series(v, dtype="Int64")),
    "UInt64": (2**64 - 100, lambda v: pd.array(v, dtype="UInt64")),
    "index": (START, lambda v: pd.Index(v, dtype="Int64")),
    "pandas arrow": (START, lambda v: pd.Series(v, dtype="int64[pyarrow]")),
    "categories": (START, lambda v: pd.Series(v, dtype="Int64").astype("category")),
    "polars": (START, pl.Series),
    "polars frame": (START, lambda v: pl.DataFrame({"x": v})),
    "arrow": (START, pa.array),
    "arrow chunks": (START, lambda v: pa.chunked_array([v[:9], v[9:]])),
}


@pytest.mark.parametrize("kind", WHOLE | WITH_GAPS)
def test_any_column_of_large_integers(kind):
    start, convert = (WHOLE | WITH_GAPS)[kind]
    small = [None if kind in WITH_GAPS and i == 7 else i for i in X.tolist()]
    large = [None if i is None else start + i for i in small]
    post, plain = bsp.fit(convert(large), Y), bsp.fit(small, Y)
    assert_array_equal(post.mean(), plain.mean())
    assert_array_equal(post.sd(convert(large), deriv=1), plain.sd(deriv=1))
    assert [i if i == i else None for i in post.band().x.tolist()] == large
    assert post.integral(start + 3, start + 8).mean() == plain.integral(3, 8).mean()
    place, expected = post.peak().place, plain.peak().place
    assert place.median() == start + round(expected.median())
    assert place.quantile([0.1]).tolist() == [start + round(expected.quantile(0.1))]
    assert place.sd() == expected.sd()


def test_a_query_is_read_the_same_whatever_comes_with_it():
    post, plain = bsp.fit(START + X, Y), bsp.fit(X, Y)
    for others in [], [None], [0], [0.5], [-(2**62)], [2**63 + 5]:
        assert_allclose(post.mean([START + 5, *others])[0], plain.mean(5), rtol=0, atol=1e-12)
    assert post.mean(2.0**60) == plain.mean(-1)
    assert plain.mean(START) == plain.mean(2.0**60)


def test_other_numbers_stay_floats():
    for x in X, 1e20 * X, pl.Series(1e20 * X), (1e20 * X).tolist():
        assert bsp.fit(x, Y).band().x.dtype == float
    wide = X * 10**17
    assert bsp.fit(wide, Y).peak().place.median() == bsp.fit(1.0 * wide, Y).peak().place.median()
    assert_array_equal(bsp.fit(X, wide).mean(), bsp.fit(X, 1.0 * wide).mean())


def test_bases_and_frequentist_calls():
    knots = np.array([0, 21, 50, 89])
    post, plain = (bsp.fit(s + X, Y, basis=bsp.BSpline(knots=s + knots)) for s in (START, 0))
    assert_array_equal(post.mean(), plain.mean())
    assert_array_equal(post.basis.knots, START + knots)
    assert_array_equal(post.basis.design(START + X).toarray(), plain.basis.design(X).toarray())
    for basis in bsp.NaturalSpline(n_basis=7), bsp.PeriodicSpline(40, n_basis=7):
        assert_array_equal(*(bsp.fit(s + X, Y, basis=basis).mean() for s in (START, 0)))
    assert_array_equal(*(bsp.compare(s + X, Y).table for s in (START, 0)))
    large, small = (bsp.design_diagnostics(s + X, bsp.BSpline(n_basis=7)) for s in (START, 0))
    assert large.smallest_eigenvalue == small.smallest_eigenvalue > 0


def test_the_export_keeps_every_digit():
    tree = bsp.fit([None, *(START + X[1:]).tolist()], Y).to_arviz(8)
    assert_array_equal(tree.constant_data["x"].to_numpy(), START + X[1:], strict=True)


def test_many_curves():
    y = np.array([Y, -Y, Y**2, Y + X / 50])
    expected = bsp.fit_many(X, y).mean([3, 4])
    long = {"x": np.tile(START + X, 4), "y": y.ravel(), "g": np.repeat(range(4), len(X))}
    for many in (
        bsp.fit_many(START + X, y),
        bsp.fit_many(np.tile(START + X, (4, 1)), da.from_array(y, 2)),
        bsp.fit_many("x", "y", data=long, by="g"),
    ):
        assert_allclose(many.mean([START + 3, START + 4]), expected, rtol=0, atol=1e-9)
        assert many.band().to_frame()["x"].tolist() == long["x"].tolist()
        assert many[1].band().x.tolist() == (START + X).tolist()


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(("start", "dtype"), [(START, "Int64"), (2**63 - 40, "UInt64")])
def test_partitions(start, dtype, copies):
    order, basis = np.argsort(X), bsp.BSpline(n_basis=8)
    small = pd.DataFrame({"x": X[order], "y": Y[order]}).iloc[[*range(90)] * copies]
    large = small.assign(x=pd.array([None if i == 7 else start + i for i in small["x"]], dtype))
    frame = dd.from_pandas(large.reset_index(drop=True), 5)
    post = bsp.fit("x", "y", data=frame, basis=basis)
    plain = bsp.fit("x", "y", data=small[small["x"] != 7], basis=basis)
    assert_allclose(post.mean([start + 3, start + 60]), plain.mean([3, 60]), rtol=0, atol=1e-9)
    assert post.summary().notes[1:] == plain.summary().notes
