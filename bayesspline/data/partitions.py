"""The rows of a Dask data frame, known through small summaries that merge across partitions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn

import dask
import numpy as np
import pandas as pd

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis, Column, select
from bayesspline.data.observations import Rows, no_rows
from bayesspline.data.reduction import Totals, are_copies, standardisation

# The sample holds this many distinct x: those with the least hashes, however the rows are split.
SAMPLE = 2**16
_BRANCHES = 8
# How each figure of a survey merges.
_MERGE: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(["given", "missing", "rows", "weight", "log_weight"], operator.add),
    **dict.fromkeys(["x_low", "y_low", "weight_low"], min),
    **dict.fromkeys(["x_high", "y_high", "weight_high", "tied"], max),
    "zone": lambda first, _: first,
}

type Names = tuple[Any, Any, Any]


def _usable(frame: pd.DataFrame, names: Names) -> tuple[pd.DataFrame, Rows]:
    """A partition's usable rows, as the columns x, y and weight, and all its rows."""
    try:
        rows = Rows.read(*names, frame)
    except ValueError as error:
        raise ValueError(f"In the partition that starts at {frame.index[0]}: {error}") from None
    weights = np.ones(len(frame)) if rows.weights is None else rows.weights
    kept = ~rows.missing & (weights > 0)
    if rows.axis.kind != "numbers":
        x = rows.column.values[kept]
    elif rows.axis.origin is None:
        x = rows.x[kept]
    else:
        # Large integers keep the frame's type, which is the same in all partitions.
        x = frame[names[0]][kept].to_numpy()
    return pd.DataFrame({"x": x, "y": rows.y[kept], "weight": weights[kept]}, copy=False), rows


@dataclass(frozen=True)
class _Survey:
    """The figures of `_MERGE`, and for a sample of distinct x the range of y there."""

    figures: dict[str, Any]
    sample: pd.DataFrame | None

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Names) -> _Survey:
        usable, rows = _usable(frame, names)
        figures: dict[str, Any] = {"given": len(frame), "missing": int(rows.missing.sum())}
        if not len(usable):
            return cls(figures, None)
        x, y, weights = (usable[name].to_numpy() for name in usable)
        hashes = pd.util.hash_array(x + 0.0 if x.dtype.kind == "f" else x)
        ordered = np.sort(hashes)
        distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
        figures |= {"rows": len(x), "tied": len(distinct) < len(x), "zone": rows.column.zone}
        figures |= {"weight": weights.sum(), "log_weight": np.log(weights).sum()}
        for name, values in ("x", x), ("y", y), ("weight", weights):
            figures |= {f"{name}_low": values.min(), f"{name}_high": values.max()}
        kept = hashes <= distinct[:SAMPLE][-1]
        y = y[kept]
        return cls.merge(
            [cls(figures, pd.DataFrame({"x": x[kept], "y": y, "low": y, "high": y}, hashes[kept]))]
        )

    @classmethod
    def merge(cls, surveys: Sequence[_Survey]) -> _Survey:
        figures = {
            name: reduce(merge, values)
            for name, merge in _MERGE.items()
            if (values := [survey.figures[name] for survey in surveys if name in survey.figures])
        }
        samples = [survey.sample for survey in surveys if survey.sample is not None]
        if not samples:
            return cls(figures, None)
        rows = pd.concat(samples)
        sample = rows.groupby(level=0).agg(
            {"x": "first", "y": "first", "low": "min", "high": "max"}
        )
        figures["tied"] |= len(sample) < len(rows)
        return cls(figures, sample.iloc[:SAMPLE])


def _widest(ties: Any) -> Any:
    """The largest range of y at one x."""
    return (ties["high"] - ties["low"]).max()


def _gather[T](frame: Any, each: Callable[[pd.DataFrame], T], merge: Callable[[list[T]], T]) -> T:
    """Summarise each partition, and merge the summaries in a fixed tree."""
    parts = [dask.delayed(each)(part) for part in frame.to_delayed()]
    while len(parts) > 1:
        parts = [
            dask.delayed(merge)(parts[at : at + _BRANCHES])
            for at in range(0, len(parts), _BRANCHES)
        ]
    summary: T = parts[0].compute()
    return summary


def _standardised[T](
    each: Callable[[Floats, Floats, Floats], T],
    names: Names,
    axis: Axis,
    totals: Totals,
    frame: pd.DataFrame,
) -> T:
    usable, _ = _usable(frame, names)
    x = axis.numbers(Column(usable["x"].to_numpy())) if len(usable) else np.empty(0)
    order = np.argsort(x) if (x[1:] < x[:-1]).any() else slice(None)
    y, weights = (usable[name].to_numpy()[order] for name in ("y", "weight"))
    return each(x[order].copy(), (y - totals.offset) / totals.scale, weights / totals.weight_unit)


class Partitions(Totals):
    """What stands for `Observations` when the rows stay in a Dask data frame.

    Attributes
    ----------
    x
        A sorted sample of the distinct x, with both ends. It is all of them if they are few, and
        `distinct` is else an estimate.
    shown
        One row at each x of the sample.
    """

    case_counts = None

    def __init__(self, frame: Any, x: Any, y: Any, weights: Any) -> None:
        if isinstance(x, str) and x == frame.index.name and x not in frame.columns:
            frame = frame.reset_index()
        for name, value in ("x", x), ("y", y), ("weights", weights):
            if not isinstance(value, str | int) and (value is not None or name != "weights"):
                raise TypeError(f"With a Dask data frame, {name} must be the name of a column.")
            select(frame, value, name)
        self._names = x, y, weights
        self._frame = frame[list(dict.fromkeys(n for n in self._names if n is not None))]
        self.labels, self.weighted = (str(x), str(y)), weights is not None
        figures, sample = self._survey()
        self.n_given, self.n_missing = figures["given"], figures["missing"]
        offset, scale, resolution = standardisation(figures["y_low"], figures["y_high"])
        even = figures["weight_low"] == figures["weight_high"]
        self.common_weight = figures["weight_low"] if even else None
        ends = Column(np.array([figures["x_low"], figures["x_high"]]), figures["zone"])
        self.axis, cases = Axis.of(ends), figures
        if figures["tied"] and are_copies(_widest(sample) / scale, resolution):
            ties = self._ties(ends.values.dtype)
            if are_copies(_widest(ties).compute() / scale, resolution):
                self._frame, self._names = ties.reset_index(), ("x", "low", "weight")
                cases = self._survey()[0]
        self.shown = self.axis.numbers(Column(sample["x"].to_numpy())), sample["y"].to_numpy()
        self.x = np.union1d(self.shown[0], self.axis.numbers(ends))
        count, unit = cases["rows"], cases["weight"] / cases["rows"]
        distinct = len(sample)
        if distinct == SAMPLE:
            estimate = round(SAMPLE * 2.0**64 / float(sample.index[-1]))
            distinct = min(estimate, count) if cases["tied"] else count
        self.log_weights = cases["log_weight"] - count * np.log(unit)
        super().__init__(figures["rows"], count, distinct, offset, scale, resolution, unit, 0.0)
        self.check()

    def _survey(self) -> tuple[dict[str, Any], pd.DataFrame]:
        survey = _gather(self._frame, partial(_Survey.of, names=self._names), _Survey.merge)
        if survey.sample is None:
            raise no_rows(survey.figures["given"])
        return survey.figures, survey.sample

    def _ties(self, kind: np.dtype) -> Any:
        """A row for each distinct x, by a shuffle, with the ends of y and the summed weight."""
        names, meta = self._names, {"x": kind, "y": float, "weight": float}
        usable = self._frame.map_partitions(
            lambda frame: _usable(frame, names)[0].astype(meta), meta=meta
        )
        return usable.groupby("x").agg(
            low=("y", "min"),
            high=("y", "max"),
            weight=("weight", "sum"),
            split_out=usable.npartitions,
        )

    def gather[T](
        self, each: Callable[[Floats, Floats, Floats], T], merge: Callable[[list[T]], T]
    ) -> T:
        """Summarise each partition's sorted x, standardised y and weights, and merge those."""
        totals = Totals(*(getattr(self, name) for name in Totals.__dataclass_fields__))
        return _gather(
            self._frame, partial(_standardised, each, self._names, self.axis, totals), merge
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_frame"}

    def _absent(self) -> NoReturn:
        raise ValueError(
            "A fit to a Dask data frame keeps no rows, and this needs them. Calls that take x work "
            "at any x that you pass. For a value per row, use "
            'data.map_partitions(lambda part: part.assign(mean=post.mean(part["x"]))).'
        )

    rows = used = knot = y = weights = cases = query = by_row = property(_absent)
