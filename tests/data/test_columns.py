"""Column types, dates and bad input."""

import datetime as dt
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesspline as bsp
from tests.samples import base

X, Y = np.arange(20.0) ** 2 % 31, np.round(10 * base(20)[1])
NUMBERS = {
    "list": lambda v: v.tolist(),
    "tuple": tuple,
    "float32": lambda v: v.astype("float32"),
    "int8": lambda v: v.astype("int8"),
    "big-endian": lambda v: v.astype(">f8"),
    "column": lambda v: v[:, None],
    "strided": lambda v: np.repeat(v, 2)[::2],
    "decimal": lambda v: [Decimal(int(i)) for i in v],
    "frame": pd.DataFrame,
    "index": pd.Index,
    "xarray": xr.DataArray,
    "arrow": pa.array,
}
WITH_GAPS = {
    "None": lambda v: [None if np.isnan(i) else i for i in v],
    "NA": lambda v: [pd.NA if np.isnan(i) else int(i) for i in v],
    "masked": lambda v: np.ma.array(np.nan_to_num(v, nan=99).astype(int), mask=np.isnan(v)),
    "masked inf": lambda v: np.ma.masked_invalid(np.nan_to_num(v, nan=np.inf)),
    **{
        name: lambda v, name=name: pd.Series(v).astype(name)
        for name in ["Int16", "Float32", "object", "category", "int64[pyarrow]", "Sparse[float]"]
    },
    **{
        f"polars {dtype}": lambda v, dtype=dtype: pl.Series(v, nan_to_null=True).cast(dtype)
        for dtype in [pl.Float32, pl.Int32, pl.Decimal(10, 2)]
    },
}


@pytest.mark.parametrize("kind", NUMBERS | WITH_GAPS)
def test_any_column_of_numbers(kind):
    x, y, convert = X.copy(), Y.copy(), (NUMBERS | WITH_GAPS)[kind]
    if kind in WITH_GAPS:
        x[2] = y[5] = np.nan
    assert_array_equal(bsp.fit(convert(x), convert(y)).mean(), bsp.fit(x, y).mean())


@pytest.mark.parametrize(
    "table", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda d: pd.DataFrame(d).to_records()]
)
def test_named_columns(table):
    post = bsp.fit("a b", "é", weights="w", data=table({"a b": X, "é": Y, "w": X + 1}))
    assert_array_equal(post.mean(), bsp.fit(X, Y, weights=X + 1).mean())
    assert "é on a b" in repr(post)


DAYS = np.datetime64("2021-03-10") + X.astype("m8[D]")
DAYS[2] = np.datetime64("NaT", "D")
STAMPS = pd.Series(DAYS.astype("M8[us]"))
DATES = {
    "days": DAYS,
    "nanoseconds": DAYS.astype("M8[ns]"),
    "dates": DAYS.tolist(),
    "datetimes": DAYS.astype("M8[s]").tolist(),
    "pandas": STAMPS,
    "zoned": STAMPS.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    "zoned list": STAMPS.dt.tz_localize("Asia/Tokyo").tolist(),
    "periods": STAMPS.dt.to_period("D"),
    "categories": STAMPS.astype("category"),
    "arrow": STAMPS.astype("timestamp[us][pyarrow]"),
    "arrow zoned": STAMPS.dt.tz_localize("UTC").astype("timestamp[us, tz=UTC][pyarrow]"),
    "arrow dates": pd.Series(DAYS.tolist(), dtype="date32[pyarrow]"),
    "arrow array": pa.array(STAMPS.dt.tz_localize("Asia/Tokyo")),
    "polars": pl.Series(DAYS),
    "polars zoned": pl.Series(STAMPS).dt.replace_time_zone("Asia/Tokyo"),
    "durations": DAYS - DAYS[0],
    "timedeltas": (DAYS - DAYS[0]).tolist(),
    "pandas durations": STAMPS - STAMPS[0],
    "polars durations": pl.Series(STAMPS - STAMPS[0]),
}


@pytest.mark.parametrize("kind", DATES)
def test_dates_count_in_days(kind):
    post, plain = bsp.fit(DATES[kind], Y), bsp.fit(np.where(np.isnat(DAYS), np.nan, X), Y)
    assert_allclose(post.mean(DATES[kind], deriv=1), plain.mean(deriv=1), rtol=0, atol=1e-9)
    assert_allclose(post.mean(post.band().x), plain.mean(), rtol=0, atol=1e-9)
    assert_allclose(post.lam.median(), plain.lam.median())
    assert_allclose(
        post.mean(post.peak().place.median()),
        plain.mean(plain.peak().place.median()),
        rtol=0,
        atol=1e-6,
    )
    assert post.plot().has_data()


def test_dates_come_back_as_dates():
    post = bsp.fit(DATES["zoned"], Y)
    pd.testing.assert_series_equal(post.band().to_frame()["x"], DATES["zoned"], check_names=False)
    assert str(post.peak().place.median().tz) == "America/New_York"
    assert post.mean("2021-03-11 19:00") == post.mean(pd.Timestamp("2021-03-12", tz="UTC"))
    naive = bsp.fit(DAYS, Y)
    assert naive.band().x.dtype == DAYS.dtype
    assert_allclose(naive.to_scipy()(DAYS[4].astype(int)), naive.mean(DAYS[4]))
    assert (
        naive.integral("2021-03-11", dt.date(2021, 3, 15)).mean()
        == naive.integral(DAYS[1], DAYS[0] + np.timedelta64(5, "D")).mean()
    )
    with pytest.raises(TypeError, match="holds numbers, but the curve is over dates"):
        naive.mean([1.0])
    with pytest.raises(TypeError, match="time zone"):
        naive.mean(DATES["zoned"])


def test_awkward_dates_as_queries():
    post = bsp.fit(DATES["nanoseconds"], Y)
    assert_allclose(post.mean(np.datetime64("2400-01-01")), bsp.fit(DAYS, Y).mean("2400-01-01"))
    assert np.isnan(post.mean([pd.NaT, None])).all()
    with pytest.raises(ValueError, match="year first"):
        post.mean("3/10/2021")
    zoned = bsp.fit(DATES["zoned"], Y)
    assert_array_equal(
        zoned.mean(["2021-03-12T00:00-05:00", "2021-03-20T00:00-04:00"]),
        zoned.mean(["2021-03-12", "2021-03-20"]),
    )


def test_nanosecond_spacing_is_kept():
    stamps = np.datetime64("2024-05-01", "ns") + (7 * X).astype("m8[ns]")
    assert_allclose(bsp.fit(stamps, Y).mean(), bsp.fit(X, Y).mean(), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.append(X[1:], np.inf)}, "x is inf at position 19"),
        ({"y": np.append(-np.inf, Y[1:])}, "y is -inf at position 0"),
        ({"weights": -X}, "weights must not be negative"),
        ({"weights": 0 * X}, "no rows to fit"),
        ({"y": Y[1:]}, "x has length 20 but y has length 19"),
        ({"y": Y.astype(str)}, "y must hold numbers or dates, but holds text"),
        ({"y": pd.Series([*Y[1:], "n/a"])}, "such as 'n/a'"),
        ({"y": DAYS}, "y holds dates"),
        ({"y": Y + 1j}, "y must hold real numbers"),
        ({"y": np.ones((20, 2))}, r"y must be one column, but has shape \(20, 2\)"),
        ({"x": [], "y": []}, "x and y are empty"),
        ({"x": np.ones(20)}, "x has one distinct value"),
        ({"x": X > 9, "penalty": 3}, "penalty=3 needs at least 3 distinct x"),
        ({"x": "time"}, "data="),
        ({"x": "time", "data": {"times": X}}, "Did you mean 'times'"),
        ({"x": pd.Series(X), "y": pd.Series(Y)[::-1]}, "indexes differ"),
        ({"lamda": 1}, "unexpected keyword argument 'lamda'"),
        ({"lam": -1}, "lam must be a number from 0 to inf"),
        ({"lam": np.nan}, "lam must be"),
        ({"lam": 1, "df": 3}, "only one"),
        ({"lam": stats.poisson(3)}, "continuous distribution"),
        ({"lam": pm.LogNormal.dist(pm.Normal.dist(), 1)}, "constant parameters"),
        ({"lam": pm.HalfFlat.dist()}, "proper"),
        ({"df": stats.Binomial(n=20, p=0.4)}, "continuous"),
        ({"lam": stats.lognorm}, "with constant parameters"),
        ({"lam": stats.lognorm([1, 2])}, "of one number"),
        ({"lam": stats.uniform(-2, 1)}, "no mass above 0"),
        ({"df": stats.uniform(50, 1)}, "no mass between 2 and 16"),
        ({"df": 1.5}, "from 2 to 16"),
        ({"penalty": 4}, "penalty must be a whole number from 1 to 3"),
        ({"sigma": 0}, "sigma must be None, a positive number"),
        ({"sigma": X}, "weights=1 / sd"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bsp.fit(**{"x": X, "y": Y, **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prob": 95}, "between 0 and 1"),
        ({"kind": "prediction"}, "Did you mean 'predictive'"),
        ({"deriv": -1}, "deriv must be a whole number"),
        ({"weights": 1}, 'need kind="predictive"'),
        ({"kind": "predictive", "deriv": 1}, "never observed"),
        ({"kind": "predictive", "weights": [1, 2]}, "weights has length 2"),
        ({"x": [np.inf]}, "x is inf"),
        ({"level": 0.9}, "unexpected keyword argument 'level'"),
    ],
)
def test_bad_band_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bsp.fit(X, Y).band(**change)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_dates_as_they_come_from_a_csv_file(zone):
    times = pd.date_range("2024-03-29", periods=len(Y), freq="3h", tz=zone).to_series()
    table = pd.DataFrame({"t": times.mask(np.arange(len(Y)) == 4).array, "y": Y})
    text = pd.read_csv(io.StringIO(table.to_csv()))
    expected = bsp.fit("t", "y", data=table)
    for data in text, text.set_index("t"), table.set_index("t"):
        post = bsp.fit("t", "y", data=data)
        assert_allclose(post.mean(), expected.mean())
        assert_allclose(post.mean(text["t"]), expected.mean())
        when = "2024-03-30 05:00+01:00" if zone else "2024-03-30 05:00"
        assert_allclose(post.mean(when), expected.mean("2024-03-30 05:00"))
    backwards = bsp.fit("t", "y", data=text[::-1])
    assert_allclose(backwards.mean("2024-04-01"), bsp.fit("t", "y", data=text).mean("2024-04-01"))


@pytest.mark.parametrize(
    "text",
    ["2020-10-22 12:00+02:00 ", "2020-10-22T12:00+2:00", "2020-10-22T10:00Z\r", " 2020-10-22 12"],
)
def test_untidy_date_text_is_the_same_instant(text):
    post = bsp.fit(pd.date_range("2020-10-20", periods=len(Y), freq="h", tz="Europe/Paris"), Y)
    assert post.band([text]).x[0] == pd.Timestamp("2020-10-22 10:00Z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["2010-11", "2011-12", "2012-13"], "holds '2012-13'"),
        (["2010-11-01", "2010-13-01", "2011-01-01"], "holds '2010-13-01'"),
        (["2010-11-01", "2010-12-01 08:00Z", "2011-01-01"], "with and without a time zone"),
    ],
)
def test_text_that_is_not_clearly_dates(text, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bsp.fit(text, [1, 3, 2])


@pytest.mark.parametrize(
    ("form", "step"),
    [
        *((form, "MS") for form in ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%Y-%b"]),
        *((form, "D") for form in ["%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y"]),
        *((form, "7h") for form in ["%Y%m%dT%H%M", "%b %d %Y %I:%M %p", "%a, %d %b %Y %H:%M %z"]),
    ],
)
def test_date_text_with_one_meaning(form, step):
    zone = "Asia/Tokyo" if "%z" in form else None
    dates = pd.date_range("2020-03-01", periods=len(Y), freq=step, tz=zone)
    post, expected = bsp.fit(dates.strftime(form), Y), bsp.fit(dates, Y)
    assert (post.band().x == dates).all()
    assert_array_equal(post.mean(), expected.mean())
    assert_array_equal(expected.mean(dates.strftime(form)), expected.mean())


def test_each_date_is_read_by_itself():
    post = bsp.fit(DAYS, Y)
    text = {
        "2021-03-04": "2021-03-04",
        "25/03/2021": "2021-03-25",
        "2021/03/05": "2021-03-05",
        "03/26/2021": "2021-03-26",
        "3.3.2021 08:30": "2021-03-03T08:30",
        "March 2nd, 2021": "2021-03-02",
        "20210306": "2021-03-06",
        "2021": "2021-01-01",
    }
    expected = np.array(list(text.values()), "M8[m]")
    assert_array_equal(post.band(list(text)).x, expected)
    assert_array_equal([post.band(one).x[0] for one in text], expected)


@pytest.mark.parametrize(
    "text",
    [
        *["01/02/2024", "1.2.2024", "11-1-2024 08:00", "13/02/24", "3 Mar 20", "2024-13-01"],
        *["a", "May", "1.5", "12", "201003", "14:00", "now", "2024-01-02 08:00 EST"],
    ],
)
def test_text_that_needs_a_guess_is_refused(text):
    message = f"'{text}'.*year first.*format="
    for column in [text, text, text], ["25/12/2023", "26/12/2023", text]:
        with pytest.raises((TypeError, ValueError), match=message):
            bsp.fit(column, [1, 3, 2])
    with pytest.raises(ValueError, match=message):
        bsp.fit(DAYS, Y).mean(text)


@pytest.mark.parametrize("form", ["200{}", "2001.{}", "2001.0{}", "2001010{}", "1001-{}"])
def test_numbers_and_labels_are_not_dates(form):
    with pytest.raises(TypeError, match="holds text"):
        bsp.fit([form.format(i) for i in (1, 2, 3)], [1, 3, 2])


def test_polars_needs_no_pyarrow_and_numbers_no_pandas():
    code = """
import sys
sys.modules["pyarrow"] = None
import bayesspline as bsp, polars as pl
y, days = [1.0, 3, 2, 5, 4], [1, 2, None, 4, 6]
expected = bsp.fit([float(day or "nan") for day in days], y).mean()[-1]
assert "pandas" not in sys.modules
data = pl.DataFrame({"y": y, "day": days, "g": ["a"] * 5}).with_columns(
    large=pl.col("day") + 2**60, date=pl.datetime(2020, 1, pl.col("day"), time_zone="Asia/Tokyo")
).with_columns(text=pl.col("date").dt.strftime("%d %b %Y"))
for x in "day", "large", "date", "text":
    assert abs(bsp.fit(x, "y", data=data).mean()[-1] - expected) < 1e-9
    assert abs(bsp.fit_many(x, "y", data=data, by="g").mean()[-1] - expected) < 1e-9
"""
    subprocess.run([sys.executable, "-c", code], check=True)
