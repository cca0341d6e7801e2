"""`fit_many`: from the user's arrays or table to many posteriors."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis
from bayesspline.basis.penalties import Difference
from bayesspline.data import arguments
from bayesspline.data.columns import (
    Axis,
    check_aligned,
    check_points_aligned,
    is_lazy,
    is_partitioned,
    read_column,
    read_numbers,
    select,
)
from bayesspline.data.groups import read_labels
from bayesspline.data.observations import Rows, read_weights
from bayesspline.learning.request import TEXTBOOK, Request
from bayesspline.many.panels import Plan
from bayesspline.many.result import Posteriors
from bayesspline.many.sources import Array, LongTable, Source
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.noise import InverseGammaVariance

if TYPE_CHECKING:
    import pandas as pd

# About the most values of x in the fit that checks the arguments.
_PROBE = 10_000


def fit_many(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    by: Any = None,
    dim: str | None = None,
    weights: Any = None,
    basis: Basis | None = None,
    penalty: int | Difference | None = None,
    lam: Any = None,
    df: Any = None,
    sigma: float | InverseGammaVariance | None = None,
    noise: str | Sequence[str] = "auto",
    adaptive: bool | str = "auto",
    workers: int = 1,
) -> Posteriors:
    """Fit many curves, each as `fit` would, with its own lam and sigma.

    Missing values may differ by curve. A curve that cannot be fitted gives NaN, and its reason is
    in the summary.

    Parameters
    ----------
    x
        One value per point, or an array like y if each curve has its own. It may also name a
        column of `data` or a coordinate of y.
    y
        An array of shape (curves, points), which may have more leading axes; a DataArray; or a
        column of a long table. A Dask-backed array stays lazy, and is fitted chunk by chunk.
    data
        A data frame, a dict or a Dataset in which to look up names.
    by
        For a long table, the column that labels each row's curve, or a list of such columns' names.
    dim
        For a DataArray, the dimension along which each curve runs. The default is that of x.
    weights
        Relative precisions, in any form that x can take.
    basis, penalty, lam, df, sigma, noise, adaptive
        As for `fit`. Curves beyond the textbook model are fitted one by one, far more slowly.
    workers
        The number of threads, or -1 for one per core. Results do not depend on it.

    Returns
    -------
    Posteriors

    Examples
    --------
    >>> y = [[1.1, 3.9, 9.2, 15.8, 25.1, 36.0], [2.0, 4.1, None, 7.9, 10.0, 12.1]]
    >>> fit_many([1, 2, 3, 4, 5, 6], y).mean([3, 4]).round()
    array([[ 9., 16.],
           [ 6.,  8.]])
    """
    workers = (
        (os.cpu_count() or 1)
        if np.array_equal(workers, -1)
        else arguments.whole("workers", workers, 1)
    )
    request = Request.read(noise, adaptive, basis=basis, lam=lam, df=df, sigma=sigma)
    settings = basis, penalty, lam, df, sigma, request
    if is_partitioned(data):
        raise TypeError(
            "fit_many takes Dask arrays, but not Dask data frames. Bring each curve's rows "
            "together with data.shuffle(by), and call it on the partitions that have rows, through "
            "map_partitions with meta=."
        )
    if by is None:
        return _fit_grid(x, y, weights, data, dim, settings, workers)
    if dim is not None or getattr(y, "shape", ())[1:] not in ((), (1,)):
        raise ValueError("by is for a long table. An array needs none, and a DataArray takes dim=.")
    rows = Rows.read(x, y, weights, data)
    codes, labels = _read_curves(by, data, select(data, y, "y")[0], len(rows.x))
    plan = Plan(rows.axis, (rows.x_label, rows.y_label), *settings)
    probe = _probe(plan, rows.x[codes >= 0], shared=False)
    return Posteriors(LongTable(plan, rows, codes, labels, workers), probe)


def _probe(plan: Plan, x: Floats, shared: bool) -> Posterior:
    """Fit a constant at the curves' x. What fails here is the arguments' fault, not a curve's."""
    plan = replace(plan, request=TEXTBOOK)
    known = x[~np.isnan(x)]
    distinct = np.unique(known[: 10 * _PROBE])
    if len(distinct) < _PROBE < len(known) // 10:
        distinct = np.unique(known)
    if len(distinct) > _PROBE:
        distinct = np.union1d(distinct[:: len(distinct) // _PROBE], [known.min(), known.max()])
    zeros = np.zeros(len(distinct))
    try:
        return plan.fit(plan.observe(distinct, zeros, None))
    except ValueError:
        if shared or len(distinct) < 2:
            raise
    # Pooled, the curves' own x can be spaced in a way that no one curve's are.
    return plan.fit(plan.observe(np.linspace(distinct[0], distinct[-1], len(zeros)), zeros, None))


def _read_curves(by: Any, data: Any, y: Any, rows: int) -> tuple[Ints, "pd.Index"]:
    """Each row's place among the sorted labels, or -1 if it has none, and those labels."""
    import pandas as pd

    several = data is not None and isinstance(by, list | tuple) and 0 < len(by) != rows
    columns = []
    for values, name in (select(data, one, "by") for one in (by if several else [by])):
        check_aligned({"y": y, "by": values})
        columns.append(read_labels(values, "by").rename(name))
        if len(columns[-1]) != rows:
            raise ValueError(
                f"by has length {len(columns[-1])}, but there are {rows} rows. Give one label per "
                "row."
            )
    codes, labels = pd.factorize(columns[0], sort=True)
    labels = labels.rename(columns[0].name)
    if len(columns) > 1:
        groups = pd.Series(codes).groupby(columns, observed=True)
        codes = groups.ngroup().fillna(-1).to_numpy(np.intp)
        labels = groups.size().index
    if not len(labels):
        raise ValueError("There are no curves to fit: no row has a label in by.")
    return codes, labels


def _fit_grid(
    x: Any, y: Any, weights: Any, data: Any, dim: Any, settings: tuple[Any, ...], workers: int
) -> Posteriors:
    """`fit_many` for curves along an axis of an array."""
    y, y_label = select(data, y, "y")
    if hasattr(y, "data_vars"):
        raise TypeError(f"y is a Dataset. Pick one of its variables: {list(y.data_vars)}.")
    xarray = sys.modules.get("xarray")
    data_array = y if xarray and isinstance(y, xarray.DataArray) else None
    names = data_array.coords if data_array is not None and data is None else data
    x, x_label = select(names, x, "x")
    weights, _ = select(names, weights, "weights")
    if np.ndim(y[:1] if isinstance(y, list | tuple) else y) < 2:
        raise ValueError(
            "y must have a row for each curve and a column for each point. For a long table, name "
            "the column of labels with by=. For one curve, use fit."
        )
    if data_array is not None:
        from bayesspline.many import labelled

        data_array = labelled.curves_last(x, y, dim)
        x = labelled.unlabelled(x, "x", data_array, y)
        weights = labelled.unlabelled(weights, "weights", data_array, y)
        y = data_array.data
    elif dim is not None:
        raise ValueError(
            f"dim={dim!r} is for a DataArray. An array's curves run along its last axis."
        )
    check_points_aligned({"y": y, "x": x, "weights": weights})
    labels = y.index if is_pandas_dataframe(y) else None
    column, lazy = read_column(x, "x", grid=True), is_lazy(y)
    y = y if lazy else read_numbers(y, "y", grid=True)
    if weights is not None and not (lazy and is_lazy(weights)):
        weights = read_weights(weights, grid=True)
    _check_shapes(y.shape, x=column.values, weights=weights)
    plan = Plan(Axis.of(column), (x_label, y_label), *settings)
    probe = _probe(plan, plan.axis.numbers(column), shared=column.values.ndim == 1)
    if lazy:
        from bayesspline.many.lazy import Lazy

        source: Source = Lazy(plan, column, y, weights, workers)
    else:
        source = Array(plan, column, y, weights, labels, workers)
    return Posteriors(
        source if data_array is None else labelled.Labelled(source, data_array), probe
    )


def _check_shapes(shape: tuple[int, ...], **others: Any) -> None:
    if np.isnan(shape).any():
        raise ValueError("y has chunks of unknown size. Call y.compute_chunk_sizes() first.")
    if 0 in shape:
        raise ValueError(f"There is nothing to fit: y has the shape {shape}.")
    for name, values in others.items():
        if values is None or values.shape == shape[-1:]:
            continue
        fits = values.ndim == len(shape) and values.shape[-1] == shape[-1]
        if not (
            fits and all(own in (1, size) for own, size in zip(values.shape, shape, strict=True))
        ):
            turned = values.shape == shape[:1]
            advice = " If y's columns are the curves, pass y.T." if turned else ""
            raise ValueError(
                f"{name} has the shape {values.shape}, but y has {shape}, with the curves leading. "
                f"Give {name} {shape[-1]:,} values, or y's shape.{advice}"
            )
