"""The rows of a regression, and their reduction to sorted distinct x."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.inputs.columns import (
    Axis,
    Column,
    check_aligned,
    read_column,
    read_numbers,
    select,
)
from bayesspline.inputs.query import Query

_EPS = float(np.finfo(float).eps)
# A gap this much smaller than the gaps on both sides of it is a near-tie.
_NEAR = 1e-4


@dataclass(frozen=True)
class Rows:
    """The rows as given, in their order, with NaN for what is missing."""

    column: Column
    axis: Axis
    x: Floats
    y: Floats
    weights: Floats | None
    x_label: str
    y_label: str

    @classmethod
    def read(cls, x: Any, y: Any, weights: Any = None, data: Any = None) -> "Rows":
        """Read and check the arguments of `fit`."""
        (x, x_label), (y, y_label) = select(data, x, "x"), select(data, y, "y")
        weights, _ = select(data, weights, "weights")
        check_aligned({"x": x, "y": y, "weights": weights})
        column = read_column(x, "x")
        axis = Axis.of(column)
        rows = cls(
            column,
            axis,
            axis.numbers(column),
            read_numbers(y, "y"),
            None if weights is None else read_weights(weights),
            x_label,
            y_label,
        )
        for name, values in ("y", rows.y), ("weights", rows.weights):
            if values is not None and len(values) != len(rows.x):
                raise ValueError(
                    f"x has length {len(rows.x)} but {name} has length {len(values)}. Give one "
                    "value per row."
                )
        return rows


def read_weights(values: Any) -> Floats:
    """Read relative precisions."""
    weights = read_numbers(values, "weights")
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"weights must not be negative, but position {row} has {weights[row]:g}. Use 0 to "
            "leave a row out."
        )
    return weights


def _join_copies(x: Floats, y: Floats, same_y: float) -> Floats:
    """Sorted x, with near-ties made exact if all are copies of a row, and else x itself.

    Like exact duplicates, such copies would prove that there is no noise.
    """
    gaps = x[1:] - x[:-1]
    if len(gaps) < 2 or abs(y[(closest := gaps.argmin()) + 1] - y[closest]) > same_y:
        return x
    apart = np.flatnonzero(gaps)
    around = np.pad(gaps[apart], 1, mode="reflect") if len(apart) > 1 else np.zeros(len(apart) + 2)
    near = apart[gaps[apart] < _NEAR * np.minimum(around[:-2], around[2:])]
    if (
        not len(near)
        or np.abs(np.diff(y)[np.append(near, np.flatnonzero(gaps == 0))]).max() > same_y
    ):
        return x
    distinct, index = np.unique(x, return_inverse=True)
    distinct[index[near]] = distinct[index[near + 1]] = x[near] + gaps[near] / 2
    return distinct[index]


class Observations:
    """The usable rows, sorted, standardised and merged where x is tied.

    A *case* is what counts as one observation: a row, or a whole tie where ties are duplicates.

    Attributes
    ----------
    x, y, weights
        The distinct x, the weighted mean there of (y - offset) / scale, and the summed weight
        in units of `weight_unit`, which is the mean weight of a case.
    used
        The input positions of the usable rows, in order of x.
    knot
        The place in `x` of each of those rows. None if there are no ties.
    replicated
        Whether y varies within some tie, so that each row is a case.
    count, scatter
        The number of cases, and their weighted sum of squares within ties.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.used: Ints | slice = slice(None)
        self.knot: Ints | None = None
        self.replicated, self.scatter = False, 0.0
        x, y, weights = self._usable()
        self.n_rows = len(x)
        low, high = float(y.min()), float(y.max())
        if high / 2 - low / 2 > 1e100 or 0 < high - low < 1e-100:
            raise ValueError(
                f"y runs from {low:g} to {high:g}. Rescale it to a range from 1e-100 to 1e100."
            )
        self.offset, self.scale = low / 2 + high / 2, high / 2 - low / 2 or 1.0
        # The size of the rounding in standardised y.
        self.resolution = _EPS * max(abs(low), abs(high)) / self.scale
        y = y - self.offset
        y /= self.scale
        # Copies of a row that differ by this much in y differ by single-precision rounding.
        self._same_y = max(min(self.resolution * 2**29, 1e-5), 4 * self.resolution)
        joined = _join_copies(x, y, self._same_y)
        self._moved = joined is not x
        if self._tied or self._moved:
            x, y, weights = self._merge(joined, y, weights)
        if len(x) < 2:
            raise ValueError(
                "x has one distinct value among the usable rows. A curve needs at least two."
            )
        self.count = self.n_rows if self.replicated else len(x)
        self.weight_unit = 1.0 if weights is None else float(weights.sum()) / self.count
        self.x, self.y = x, y
        self.weights = np.ones(len(x)) if weights is None else weights / self.weight_unit
        self.scatter /= self.weight_unit

    def _usable(self) -> tuple[Floats, Floats, Floats | None]:
        """Drop incomplete and weightless rows, and sort the rest."""
        x, y, weights = self.rows.x, self.rows.y, self.rows.weights
        missing = np.isnan(x) | np.isnan(y)
        if weights is not None:
            missing |= np.isnan(weights)
        dropped = missing if weights is None else missing | (weights == 0)
        self.n_missing = int(np.count_nonzero(missing))
        if dropped.all():
            reason = (
                "every row has a missing value or a weight of zero"
                if len(x)
                else "x and y are empty"
            )
            raise ValueError(f"There are no rows to fit: {reason}. A curve needs at least two.")
        if dropped.any():
            self.used = np.flatnonzero(~dropped)
            x = x[self.used]
        self._tied = not (x[1:] > x[:-1]).all()
        if self._tied and (x[1:] < x[:-1]).any():
            order = np.argsort(x)
            x, self.used = x[order], order if isinstance(self.used, slice) else self.used[order]
            self._tied = not (x[1:] > x[:-1]).all()
        return x, y[self.used], None if weights is None else weights[self.used]

    def _merge(self, x: Floats, y: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
        weights = np.ones(len(x)) if weights is None else weights
        first = np.append(True, x[1:] > x[:-1])
        self.knot, starts = np.cumsum(first) - 1, np.flatnonzero(first)
        total, deviation = np.add.reduceat(weights, starts), y - y[starts][self.knot]
        shift = np.add.reduceat(weights * deviation, starts) / total
        self.replicated = bool(np.abs(deviation).max() > self._same_y)
        if self.replicated:
            self.scatter = float(weights @ (deviation - shift[self.knot]) ** 2)
        return x[starts], y[starts] + shift, total

    @property
    def sigma_unit(self) -> float:
        """The user's sigma when the standardised one is 1."""
        return self.scale * math.sqrt(self.weight_unit)

    @property
    def row_weights(self) -> Floats:
        """The weights of the usable rows, in order of x and in units of `weight_unit`."""
        weights = self.rows.weights
        return (np.ones(self.n_rows) if weights is None else weights[self.used]) / self.weight_unit

    @cached_property
    def cases(self) -> tuple[Ints, Floats, Floats]:
        """For each case, in order of x: its place in `x`, its y less the mean there, its weight."""
        if self.knot is None or not self.replicated:
            return np.arange(len(self.x)), np.zeros(len(self.x)), self.weights
        y = (self.rows.y[self.used] - self.offset) / self.scale
        return self.knot, y - self.y[self.knot], self.row_weights

    @property
    def case_rows(self) -> Ints:
        """The input position of each case. A tie of duplicates has that of its first row."""
        rows = np.arange(len(self.rows.x))[self.used]
        if self.knot is None or self.replicated:
            return rows
        return np.minimum.reduceat(rows, np.searchsorted(self.knot, np.arange(len(self.x))))

    def same_as(self, other: "Observations") -> bool:
        """Whether two sets of rows agree in x and y, in any order."""
        ours, theirs = (np.sort(data.rows.y[data.used]) for data in (self, other))
        return np.array_equal(self.x, other.x) and np.array_equal(ours, theirs)

    def by_row(self, values: Floats) -> Floats:
        """Take a value per case to a value per input row, with NaN for the rows left out."""
        out = np.full(len(self.rows.x), np.nan)
        out[self.used] = values if self.knot is None or self.replicated else values[self.knot]
        return out

    @cached_property
    def query(self) -> Query:
        """The input rows, as points at which to evaluate a curve."""
        if self.n_rows < len(self.rows.x) or self._moved:
            return Query.of(self.rows.column, self.rows.x)
        index = self.knot
        if not isinstance(self.used, slice):
            index = np.empty(self.n_rows, dtype=np.intp)
            index[self.used] = np.arange(self.n_rows) if self.knot is None else self.knot
        return Query(self.rows.column, self.x, index)
