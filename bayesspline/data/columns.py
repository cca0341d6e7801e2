"""One column of any type, read as float64, and the way back to that type."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_dask, is_dask_dataframe, is_pandas_dataframe, is_pandas_series

from bayesspline.arrays import Floats
from bayesspline.data.arguments import MAX_ROWS, refuse_large, suggest
from bayesspline.data.objects import read_objects

type Kind = Literal["numbers", "dates", "durations"]

_DAY = np.timedelta64(1, "D")
# From here on float64 holds no fractions, and from twice this not every integer.
_LARGE = 2**52


@dataclass(frozen=True)
class Column:
    """A column's values, as float64, datetime64 (in UTC if it has a zone) or timedelta64.

    Large integers stay exact: as int64 or uint64, or else as Python's, with NaN for missing ones.
    """

    values: np.ndarray
    zone: Any = None

    @property
    def kind(self) -> Kind:
        """What the column holds."""
        code = self.values.dtype.kind
        return "dates" if code == "M" else "durations" if code == "m" else "numbers"

    def take(self, rows: Any) -> Column:
        """A copy of some of the values."""
        return Column(_packed(self.values[rows].copy()), self.zone)

    def given(self) -> Any:
        """The values as an array, or as a pandas index if they have a time zone."""
        if self.zone is None:
            return self.values
        import pandas as pd

        return pd.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone)


@dataclass(frozen=True)
class Axis:
    """How values of x map to numbers. Dates and durations count in days.

    Dates and large integers count from `origin`, the least of the data, so that no digits of a
    fine time stamp are lost. Other numbers have no origin.
    """

    kind: Kind = "numbers"
    origin: Any = None
    zone: Any = None

    @classmethod
    def of(cls, column: Column) -> Axis:
        """The axis on which a column lies."""
        if column.values.dtype.kind == "f":
            return cls()
        if column.kind == "numbers":
            known = column.values[column.values == column.values]
            far = len(known) and (known.min() >= _LARGE or known.max() <= -_LARGE)
            return cls(origin=int(known.min()) if far else None)
        if column.kind == "durations":
            return cls("durations", np.timedelta64(0, "D"))
        known = column.values[~np.isnat(column.values)]
        return cls("dates", known.min() if len(known) else np.datetime64(0, "D"), column.zone)

    @property
    def epoch_offset(self) -> float:
        """What to add to this axis's numbers to count dates from 1970, and integers from 0."""
        if self.kind == "dates":
            return float((self.origin - np.datetime64(0, "D")) / _DAY)
        return float(self.origin or 0) if self.kind == "numbers" else 0.0

    def read(self, values: Any, name: str) -> tuple[Column, Floats]:
        """Read values that must lie on this axis, as a column and as numbers."""
        column = read_column(values, name, parse_as=self)
        if column.kind == "numbers" != self.kind and (column.values != column.values).all():
            column = Column(np.full(len(column.values), "NaT", self.origin.dtype), self.zone)
        if column.kind != self.kind:
            raise TypeError(
                f"{name} holds {column.kind}, but the curve is over {self.kind}. Pass {self.kind}."
            )
        if (column.zone is None) != (self.zone is None):
            raise TypeError(
                f"{name} has the time zone {column.zone}, but the curve's dates have {self.zone}. "
                "Make them agree with tz_localize."
            )
        return column, self.numbers(column)

    def number(self, value: Any, name: str) -> float:
        """Read a single value on this axis."""
        numbers = self.read(value, name)[1]
        if len(numbers) != 1 or np.isnan(numbers[0]):
            raise ValueError(f"{name} must be one value of x, not {value!r}.")
        return float(numbers[0])

    def numbers(self, column: Column) -> Floats:
        """A column as numbers, with NaN where it is missing."""
        if self.origin is None:
            return column.values.astype(float, copy=False)
        if self.kind == "numbers":
            # The high and the low bits apart: each is exact as a float, and cannot overflow.
            with np.errstate(invalid="ignore"):
                high = (column.values // 2**32).astype(float)
                low = (column.values % 2**32).astype(float)
            return (high - self.origin // 2**32) * 2**32 + (low - self.origin % 2**32)
        # Whole days and the rest apart: a difference in nanoseconds overflows after 292 years.
        whole = f"{column.values.dtype.kind}8[D]"
        days = column.values.astype(whole)
        first = self.origin.astype(whole)
        return (days - first) / _DAY + ((column.values - days) - (self.origin - first)) / _DAY

    def span(self, days: Any) -> Any:
        """Lengths along this axis, as durations if it has dates or durations."""
        if self.kind == "numbers":
            return days
        # Nanoseconds reach only 292 years.
        fine = self.origin.dtype.str.endswith("[ns]") and np.nanmax(np.abs(days), initial=0) < 1e4
        unit = "ns" if fine else "us"
        return np.round(np.multiply(days, 86_400e9 if fine else 86_400e6)).astype(f"m8[{unit}]")

    def restore(self, numbers: Any) -> Any:
        """Numbers, or one number, in the type that the user gave. Large integers are rounded."""
        if self.origin is None:
            return numbers
        if self.kind == "numbers":
            steps = np.ravel(numbers).tolist()
            whole = [self.origin + round(step) if math.isfinite(step) else step for step in steps]
            return _packed(np.array(whole, object)) if np.ndim(numbers) else whole[0]
        steps = np.atleast_1d(self.span(numbers))
        values = Column(
            self.origin.astype(self.origin.dtype.str[:3] + steps.dtype.str[3:]) + steps, self.zone
        ).given()
        return values if np.ndim(numbers) else values[0]


def select(data: Any, value: Any, name: str) -> tuple[Any, str]:
    """Resolve an argument that may name a column of `data`. Returns its values and its label."""
    names = [] if data is None else column_names(data)
    if isinstance(value, str) or (data is not None and isinstance(value, int)):
        if data is None:
            raise ValueError(f"{name}={value!r} names a column, so pass the table too, as data=.")
        if value not in names and value in index_names(data):
            return data.index.get_level_values(value).to_series(data.index), str(value)
        if value not in names:
            raise ValueError(f"{name}={value!r} is not a column of data. {suggest(value, names)}")
        return data[value], str(value)
    label = getattr(value, "name", None)
    return value, label if isinstance(label, str) and label else name


def column_names(data: Any) -> list[Any]:
    """The columns of a data frame, an Arrow table, a record array, a dataset or a dict."""
    if hasattr(type(data), "collect"):
        raise TypeError("data is a lazy frame. Pass data.collect().")
    for attribute in "column_names", "columns", "variables":
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names)
    if callable(getattr(data, "keys", None)):
        return list(data.keys())
    raise TypeError(f"data must be a data frame or a dict of columns, not {type(data).__name__}.")


def index_names(data: Any) -> list[Any]:
    """The names of a pandas frame's index, which serve as columns too."""
    return list(data.index.names) if is_pandas_dataframe(data) else []


def _has_index(values: Any) -> bool:
    return hasattr(values, "iloc") and (is_pandas_series(values) or is_pandas_dataframe(values))


def check_aligned(columns: dict[str, Any]) -> None:
    """Refuse pandas columns whose indexes differ: position and label would disagree."""
    indexed = [(name, values.index) for name, values in columns.items() if _has_index(values)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise _misaligned(indexed[0][0], name, "pandas columns whose indexes differ")


def check_points_aligned(arrays: dict[str, Any]) -> None:
    """Refuse rows of curves that have the same pandas labels in different orders."""
    check_aligned({k: v for k, v in arrays.items() if is_pandas_dataframe(v)})
    labelled = [
        (name, row.axes[-1])
        for name, values in arrays.items()
        for row in (values if isinstance(values, list | tuple) else [values])
        if _has_index(row)
    ]
    for name, labels in labelled[1:]:
        first = labelled[0][1]
        if len(labels) == len(first) and not labels.equals(first) and set(labels) == set(first):
            raise _misaligned(labelled[0][0], name, "labelled alike but in different orders")


def _misaligned(one: str, other: str, fault: str) -> ValueError:
    names = f"The rows of {one}" if one == other else f"{one} and {other}"
    return ValueError(
        f"{names} are {fault}, so it is unclear which values belong together. Align them, or pass "
        ".to_numpy() to pair them by position."
    )


def is_lazy(values: Any) -> bool:
    """Whether this is a Dask collection."""
    dask = get_dask()
    return bool(dask and dask.is_dask_collection(values))


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask data frame."""
    return data is not None and is_dask_dataframe(data)


def read_numbers(values: Any, name: str, grid: bool = False) -> Floats:
    """Read a column that must hold numbers."""
    column = read_column(values, name, grid=grid, exact=False)
    if column.kind != "numbers":
        raise TypeError(
            f"{name} holds {column.kind}. Convert it to numbers in a unit of your choice."
        )
    return column.values


def read_column(
    values: Any, name: str, parse_as: Axis | None = None, grid: bool = False, exact: bool = True
) -> Column:
    """Copy a list, array or table column, or with `grid` an array of any shape.

    Text must be dates that can mean only one thing, or durations if the axis `parse_as` has those.
    Large integers are rounded to float64 unless `exact`.
    """
    _refuse_large(values, name, grid)
    dtype: Any = getattr(values, "dtype", None) or getattr(values, "type", None)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
    zoned = zone is not None and hasattr(dtype, "tz") and hasattr(dtype, "unit")
    try:
        array = np.atleast_1d(np.asarray(values, dtype=f"M8[{dtype.unit}]" if zoned else None))
    except ValueError:
        raise ValueError(
            f"{name} holds sequences of unequal length. Pad them with NaN, or use a long table."
        ) from None
    if not grid and array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if not grid and array.ndim > 1:
        advice = " For many curves, use fit_many." if name == "y" else ""
        raise ValueError(f"{name} must be one column, but has shape {array.shape}.{advice}")
    if grid and isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.array(values)
    if np.ma.isMaskedArray(values):
        holder = array.dtype if array.dtype.kind in "mMO" else np.float64
        blank = np.array("NaT" if array.dtype.kind in "mM" else np.nan, holder)
        array = np.where(np.ma.getmaskarray(values).reshape(array.shape), blank, array)
    if array.dtype.kind in "OUST":
        expected = (parse_as.kind, parse_as.zone) if parse_as else ("numbers", None)
        flat, zone = read_objects(array.astype(object).ravel(), name, *expected)
        array = flat.reshape(array.shape)
    if array.dtype.kind in "mM":
        if np.datetime_data(array.dtype)[0] in ("Y", "M", "W"):
            array = array.astype("M8[D]" if array.dtype.kind == "M" else "m8[s]")
        return Column(array.copy(), zone)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    floats = array.astype(np.float64, order="C")
    if np.isinf(floats).any():
        row = first_place(np.isinf(floats))
        raise ValueError(
            f"{name} is {floats[row]} at position {row}. Use finite values, or NaN to leave a row "
            "out."
        )
    if not exact or getattr(dtype, "kind", None) == "f":
        return Column(floats)
    largest = max(np.fmax.reduce(floats, None, initial=0), -np.fmin.reduce(floats, None, initial=0))
    if largest < _LARGE:
        return Column(floats)
    return Column(array.copy() if array.dtype.kind in "iu" else _exact(values, floats))


def _exact(values: Any, floats: Floats) -> np.ndarray:
    """The integers that NumPy rounded to `floats`, as it does beside a missing one, or `floats`."""
    if not is_pandas_dataframe(values):
        values = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(values, nw.Series):
        if values.dtype.is_float():
            return floats
        values = values.to_list()
    elif isinstance(values, nw.DataFrame):
        values = values.rows()
    items = np.array(values.tolist() if hasattr(values, "tolist") else values, object)
    exact = floats.astype(object)
    large = False
    for place, item in enumerate(items.flat):
        if isinstance(item, int | np.integer):
            exact.flat[place] = int(item)
            large = large or abs(int(item)) >= _LARGE
    return _packed(exact) if large else floats


def _packed(values: np.ndarray) -> np.ndarray:
    """Python's integers as int64 or uint64, if they fit and none is missing."""
    if values.dtype == object and all(isinstance(value, int) for value in values.flat):
        for dtype in np.int64, np.uint64:
            with contextlib.suppress(OverflowError):
                return values.astype(dtype)
    return values


def first_place(mask: np.ndarray) -> Any:
    """The first position at which a mask is true: a number, or for an array of rows a tuple."""
    place = tuple(np.argwhere(mask)[0].tolist())
    return place if mask.ndim > 1 else place[0]


def _refuse_large(values: Any, name: str, grid: bool) -> None:
    if grid:
        remedy = "Pass a Dask-backed array, as DataArray.chunk() makes."
        refuse_large(getattr(values, "size", 0), f"A copy of {name}", remedy)
    elif (
        hasattr(values, "__len__") and getattr(values, "ndim", None) != 0 and len(values) > MAX_ROWS
    ):
        raise ValueError(
            f"{name} has {len(values):,} rows, and the limit is {MAX_ROWS:,}. Beyond it, fit takes "
            "a Dask data frame and a basis."
        )
