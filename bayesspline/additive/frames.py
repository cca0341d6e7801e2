"""Any table, as a pandas frame with one type for each kind of column."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesspline.arrays import Ints
from bayesspline.data.columns import column_names, index_names


def all_names(data: Any) -> list[Any]:
    """The names that can serve as columns."""
    columns = column_names(data)
    return columns + [name for name in index_names(data) if name not in (None, *columns)]


def read_frame(data: Any, wanted: Iterable[str]) -> pd.DataFrame:
    """A copy of those of the `wanted` columns that a table has."""
    present = all_names(data)
    texts = list(map(str, present))
    keys = {name: present[texts.index(name)] for name in wanted if name in texts}
    for name in keys:
        if texts.count(name) > 1:
            raise ValueError(f"The data have two columns named {name!r}.")
    if isinstance(data, pd.DataFrame):
        columns = {
            name: _column((data[key] if key in data else data.index.get_level_values(key)).array)
            for name, key in keys.items()
        }
        return pd.DataFrame(columns, data.index, copy=True)
    table = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(table, nw.DataFrame):
        columns = {name: _from_arrow(table[name]) for name in keys}
        return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=True)
    columns = {name: _column(data[key]) for name, key in keys.items()}
    if any(map(np.ndim, columns.values())):
        return pd.DataFrame(columns, copy=True)
    # Single values stand for as many rows as the other columns have.
    lengths = (len(data[key]) for key in present if np.ndim(data[key]))
    return pd.DataFrame(columns, pd.RangeIndex(next(lengths, 1)))


def _column(values: Any) -> Any:
    if isinstance(values, pd.arrays.ArrowExtensionArray) and values.dtype.kind == "O":
        values = values.__arrow_array__() if isinstance(values.dtype, pd.ArrowDtype) else values
    if isinstance(values, pd.Series | pd.api.extensions.ExtensionArray | np.ndarray):
        return values
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _from_arrow(series) if isinstance(series, nw.Series) else values


def _from_arrow(series: nw.Series[Any]) -> Any:
    """A polars or Arrow column, without pyarrow's help."""
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_list(), dtype.categories, ordered=True)
    if dtype == nw.Categorical:
        is_arrow = series.implementation.is_pyarrow()
        return (
            series.to_native().to_pandas().array if is_arrow else pd.Categorical(series.to_list())
        )
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    if dtype.is_integer() and (series.null_count() or dtype in (nw.Int128, nw.UInt128)):
        return np.array(series.to_list(), dtype=object)
    return series.to_numpy()


def complete_rows(
    frame: pd.DataFrame, columns: Iterable[str], keep: Any = True
) -> tuple[pd.DataFrame, Ints]:
    """Some columns at the rows where none is missing, and the positions of those rows."""
    columns = list(dict.fromkeys(columns))
    frame = frame if set(columns) == set(frame) else frame[columns]
    used = np.flatnonzero(~frame.isna().to_numpy(dtype=bool).any(axis=1) & keep)
    return tidy(frame if len(used) == len(frame) else frame.iloc[used]), used


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """Complete rows, in which nothing depends on how the columns were stored.

    Integers are wide, so that arithmetic on them does not wrap round. The levels of an unordered
    categorical are sorted, since polars and Arrow hold them in the order of the rows.
    """
    frame = frame.reset_index(drop=True)
    for name, dtype in zip(frame, frame.dtypes.tolist(), strict=True):
        if dtype in (np.float64, np.int64):
            continue
        column = frame[name]
        if isinstance(dtype, pd.CategoricalDtype):
            if not dtype.ordered:
                column = column.cat.remove_unused_categories()
                levels = column.cat.categories
                column = column.cat.reorder_categories(levels.factorize(sort=True)[1])
        elif dtype.kind in "biuf":
            wide = {"b": bool, "f": getattr(dtype, "numpy_dtype", dtype)}.get(dtype.kind, np.int64)
            column = column.astype(
                np.uint64 if dtype.kind == "u" and column.max() >= 2**63 else wide
            )
        elif dtype.kind == "O" and dtype != "str":
            column = column.astype(object).infer_objects()
            if pd.api.types.infer_dtype(column) == "decimal":
                column = column.astype(float)
        frame[name] = column
    return frame


def as_fitted(column: pd.Series, dtype: Any) -> pd.Series:
    """A column with the fitted categories before any others, or as integers if it was those."""
    if isinstance(dtype, pd.CategoricalDtype):
        levels = dtype.categories.union(pd.Index(list(column.unique())), sort=False)
        return column.astype(object).astype(pd.CategoricalDtype(levels, dtype.ordered))
    whole = dtype == np.int64 and column.dtype.kind == "f" and (column == column.round()).all()
    return column.astype(dtype) if whole and column.abs().max() < 2**53 else column


def quantile_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows with quantiles of each column of numbers or dates, and each other's commonest label.

    The first and last rows have a column's least and greatest value in any case.
    """
    places = np.linspace(0, len(frame) - 1, 33).astype(np.intp)

    def quantiles(column: pd.Series) -> pd.Series:
        codes = column.factorize(sort=True)[0]
        chosen = np.argsort(codes)[places]
        if column.dtype.kind not in "iufmM":
            chosen[len(chosen) // 2] = np.argmax(codes == np.bincount(codes).argmax())
        return column.iloc[chosen].reset_index(drop=True)

    columns = {name: quantiles(column) for name, column in frame.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(places)))
