"""The rows of a regression, and their reduction to sorted distinct x."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.columns import (
    Axis,
    Column,
    check_aligned,
    first_place,
    read_column,
    read_numbers,
    select,
)
from bayesspline.data.query import Query
from bayesspline.data.reduction import Totals, reduce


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
    def read(cls, x: Any, y: Any, weights: Any = None, data: Any = None) -> Rows:
        """Read and check the arguments of `fit`."""
        x, x_label = select(data, x, "x")
        y, y_label = select(data, y, "y")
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

    @cached_property
    def missing(self) -> np.ndarray:
        """Whether each row lacks its x, y or weight."""
        missing = np.isnan(self.x) | np.isnan(self.y)
        return missing if self.weights is None else missing | np.isnan(self.weights)


def no_rows(given: int) -> ValueError:
    """The error for data with no usable row."""
    reason = "every row has a missing value or a weight of zero" if given else "x and y are empty"
    return ValueError(f"There are no rows to fit: {reason}. A curve needs at least two.")


def common_weight(weights: Floats | None) -> float | None:
    """The one positive value among some weights, if there is just one."""
    positive = np.ones(1) if weights is None else weights[weights > 0]
    return float(positive[0]) if len(positive) and positive.min() == positive.max() else None


def read_weights(values: Any, grid: bool = False) -> Floats:
    """Read relative precisions."""
    weights = read_numbers(values, "weights", grid)
    if (weights < 0).any():
        row = first_place(weights < 0)
        raise ValueError(
            f"weights must not be negative, but position {row} has {weights[row]:g}. Use 0 to "
            "leave a row out."
        )
    return weights


class Observations(Totals):
    """The usable rows of one curve, sorted, standardised and merged where x is tied.

    Attributes
    ----------
    x, y, weights
        The distinct x, the weighted mean there of standardised y, and the summed weight in units
        of `weight_unit`.
    used
        The input positions of the usable rows, in order of x.
    knot
        The place in `x` of each of those rows. None if there are no ties.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.axis, self.labels = rows, rows.axis, (rows.x_label, rows.y_label)
        self.n_given = len(rows.x)
        self.weighted = rows.weights is not None
        self.used: Ints | slice = slice(None)
        x, y, weights = self._usable()
        knot = np.empty(len(x), dtype=np.intp)
        counts, sizes, self._moved = reduce(x, y, weights, knot)
        super().__init__(*counts, *sizes)
        self.check()
        self.x, self.y, self.weights = (part[: self.distinct] for part in (x, y, weights))
        self.knot = knot if self.distinct < self.n_rows else None

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None = None) -> Observations:
        """Those of plain numbers."""
        return cls(Rows(Column(x), Axis(), x, y, weights, "x", "y"))

    def with_y(self, y: Floats) -> Observations:
        """The same rows, with another standardised y in each case for the solver to fit."""
        other, (knot, _, weights) = copy(self), self.cases
        other.y = np.bincount(knot, weights * y) / self.weights if self.replicated else y
        other.cases = knot, y - other.y[knot], weights
        other.scatter = weights @ other.cases[1] ** 2
        return other

    def _usable(self) -> tuple[Floats, Floats, Floats]:
        """Copies of the rows that are complete and have weight, sorted."""
        x, y, weights = self.rows.x, self.rows.y, self.rows.weights
        missing = self.rows.missing
        dropped = missing if weights is None else missing | (weights == 0)
        self.n_missing = int(np.count_nonzero(missing))
        if dropped.all():
            raise no_rows(len(x))
        if dropped.any():
            self.used = np.flatnonzero(~dropped)
            x = x[self.used]
        if (x[1:] < x[:-1]).any():
            order = np.argsort(x)
            x = x[order]
            self.used = order if isinstance(self.used, slice) else self.used[order]
        weights = np.ones(len(x)) if weights is None else weights[self.used]
        if isinstance(self.used, slice):
            return x.copy(), y.copy(), weights if weights.base is None else weights.copy()
        return x, y[self.used], weights

    @property
    def shown(self) -> tuple[Floats, Floats]:
        """x and y of the usable rows."""
        return self.rows.x[self.used], self.rows.y[self.used]

    @property
    def common_weight(self) -> float | None:
        """The weight of every usable row, or None if weights differ."""
        return common_weight(
            self.rows.weights[self.used] if self.rows.weights is not None else None
        )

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
    def case_counts(self) -> Floats:
        """The number of cases at each distinct x."""
        return np.bincount(self.cases[0]).astype(float)

    @property
    def log_weights(self) -> float:
        """The sum of the logs of the cases' weights."""
        return float(np.log(self.cases[2]).sum())

    @property
    def case_rows(self) -> Ints:
        """The input position of each case. A tie of duplicates has that of its first row."""
        rows = np.arange(len(self.rows.x))[self.used]
        if self.knot is None or self.replicated:
            return rows
        return np.minimum.reduceat(rows, np.searchsorted(self.knot, np.arange(len(self.x))))

    def same_as(self, other: Observations) -> bool:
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
