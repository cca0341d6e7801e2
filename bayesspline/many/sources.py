"""The forms in which many curves come, and in which their results go back: arrays and tables."""

import math
import numbers
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.arguments import refuse_large
from bayesspline.data.columns import Column
from bayesspline.data.observations import Observations, Rows, common_weight
from bayesspline.many.calls import Call
from bayesspline.many.panels import Panel, Plan
from bayesspline.many.workload import Workload
from bayesspline.single.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd


def blank(shape: tuple[int, ...], call: Call) -> np.ndarray:
    """Room for a result, unless it would not fit in memory."""
    remedy = (
        "Ask for fewer points or draws, or pass y as a Dask-backed array, whose results are made "
        "chunk by chunk."
    )
    refuse_large(math.prod(shape), f"A result of shape {shape}", remedy)
    return np.empty(shape, call.dtype)


class Source(ABC):
    """Many curves, with the plan by which they are fitted.

    Attributes
    ----------
    shape
        The shape in which the curves are arranged.
    column
        x as the user gave it.
    common_weight
        The weight of every usable row, or None if weights differ or are not yet known.
    """

    plan: Plan
    shape: tuple[int, ...]
    column: Column
    common_weight: float | None

    @abstractmethod
    def evaluate(self, call: Call) -> Any:
        """Every curve's result, with the curves leading."""

    @abstractmethod
    def observe(self, place: tuple[int, ...]) -> Observations:
        """The rows of one curve."""

    def fit(self, place: tuple[int, ...]) -> Posterior:
        """The posterior of one curve."""
        return self.plan.fit(self.observe(place))

    def index(self) -> "pd.Index":
        """A label for each curve."""
        import pandas as pd

        if len(self.shape) > 1:
            return pd.MultiIndex.from_product(map(range, self.shape))
        return pd.RangeIndex(self.shape[0], name="curve")

    def locate(self, key: Any) -> tuple[int, ...]:
        """The place of the curve that a key picks."""
        place = key if isinstance(key, tuple) else (key,)
        if len(place) != len(self.shape) or not all(isinstance(k, numbers.Integral) for k in place):
            raise TypeError(
                f"Pick one curve, with a whole number for each axis of {self.shape}, not {key!r}."
            )
        if not all(-size <= k < size for k, size in zip(place, self.shape, strict=True)):
            raise IndexError(f"There is no curve {key!r}: the curves have the shape {self.shape}.")
        return place

    def label(self, values: Any, name: str, axes: dict[str, Any]) -> Any:
        """Label a result for the user.

        `axes` names those after the curves', each with its coordinates or None. Those of "point"
        are a `Query`.
        """
        return values

    def computed(self, *results: Any) -> tuple[np.ndarray, ...]:
        """Answers as plain arrays."""
        return tuple(map(np.asarray, results))

    def row_labels(self, points: int, at_rows: bool) -> "pd.Index":
        """The curve's label for each value of a flattened result."""
        return self.index().repeat(points)


def locate_label(labels: "pd.Index", key: Any) -> tuple[int]:
    """The place of a label. A whole number is a place, unless the labels are numbers."""
    if isinstance(key, numbers.Integral) and labels.dtype.kind not in "biuf":
        if not -len(labels) <= int(key) < len(labels):
            raise IndexError(f"There is no curve {key}: there are {len(labels):,} curves.")
        return (int(key) % len(labels),)
    return (find_label(labels, key, "the label"),)


def find_label(labels: "pd.Index", key: Any, what: str) -> int:
    """The one place at which a label stands."""
    place = labels.get_loc(key) if not isinstance(key, slice | list) and key in labels else None
    if not isinstance(place, numbers.Integral):
        raise KeyError(f"No one curve has {what} {key!r}. They begin {labels[:5].tolist()}.")
    return int(place)


class Grid(Source):
    """Curves along the last axis of an array. x and weights broadcast against y."""

    def __init__(
        self, plan: Plan, column: Column, y: Any, weights: Any, labels: "pd.Index | None"
    ) -> None:
        self.plan, self.column, self.shape, self._labels = plan, column, y.shape[:-1], labels
        self._x = plan.axis.numbers(column)
        self._y = y
        self._weights = weights

    def _rows(self, place: tuple[int, ...]) -> tuple[Floats, Floats | None]:
        """One curve's y and weights."""
        return self._y[place], self._own(self._weights, place)

    def _own(self, values: Any, place: tuple[int, ...]) -> Any:
        return None if values is None else np.broadcast_to(values, self._y.shape)[place]

    def observe(self, place: tuple[int, ...]) -> Observations:
        column = Column(np.broadcast_to(self.column.values, self._y.shape), self.column.zone)
        x = self._own(self._x, place).copy()
        return self.plan.observe(x, *self._rows(place), column.take(place))

    def index(self) -> "pd.Index":
        return super().index() if self._labels is None else self._labels

    def locate(self, key: Any) -> tuple[int, ...]:
        return super().locate(key) if self._labels is None else locate_label(self._labels, key)


def evaluate_grid(workload: Workload, call: Call, shape: tuple[int, ...]) -> np.ndarray:
    """The results for one panel, whose y had the given shape."""
    each = call.shape(shape[-1])
    out = blank((*shape[:-1], *each), call)
    flat = out.reshape(math.prod(shape[:-1]), *each)
    workload.evaluate(call, lambda _, curves, values: flat.__setitem__(curves, values))
    return out


class Array(Grid):
    """A `Grid` in memory."""

    def __init__(
        self,
        plan: Plan,
        column: Column,
        y: Floats,
        weights: Floats | None,
        labels: "pd.Index | None",
        workers: int,
    ) -> None:
        super().__init__(plan, column, y, weights, labels)
        self.common_weight = common_weight(weights)
        panel = Panel.of(self._x, y, weights, np.arange(math.prod(self.shape)))
        self._workload = Workload([panel], plan, workers)

    def evaluate(self, call: Call) -> np.ndarray:
        return evaluate_grid(self._workload, call, self._y.shape)


class LongTable(Source):
    """A long table, in which `codes` gives each row's place among `labels`, or -1."""

    def __init__(
        self, plan: Plan, rows: Rows, codes: Ints, labels: "pd.Index", workers: int
    ) -> None:
        self.plan = plan
        self.column = rows.column
        self.shape = (len(labels),)
        self._rows, self._codes, self._labels = rows, codes, labels
        self.common_weight = common_weight(rows.weights)
        self._order = np.argsort(codes, kind="stable")
        self._starts = np.searchsorted(codes, np.arange(len(labels) + 1), sorter=self._order)
        # Curves whose lengths are within a factor of two share a rectangle.
        octaves = np.frexp(np.diff(self._starts))[1]
        panels = [self._panel(np.flatnonzero(octaves == octave)) for octave in np.unique(octaves)]
        self._workload = Workload(panels, plan, workers)

    def _positions(self, curves: Ints, width: int) -> tuple[Ints, np.ndarray]:
        """The rows of some curves as a rectangle, and where that is not padding."""
        places = self._starts[curves, None] + np.arange(width)
        return self._order.take(places, mode="clip"), places < self._starts[curves + 1, None]

    def _panel(self, curves: Ints) -> Panel:
        rows, width = self._rows, np.diff(self._starts)[curves].max()
        positions, real = self._positions(curves, width)
        weights = None if rows.weights is None else rows.weights[positions]
        return Panel.of(
            np.where(real, rows.x[positions], np.nan), rows.y[positions], weights, curves
        )

    def evaluate(self, call: Call) -> np.ndarray:
        if not call.at_rows:
            out = blank((*self.shape, *call.shape(0)), call)
            self._workload.evaluate(
                call, lambda panel, _, values: out.__setitem__(panel.numbers, values)
            )
            return out
        out = blank(call.shape(len(self._codes)), call)
        out[..., self._codes < 0] = np.nan

        def store(panel: Panel, _: slice, values: Floats) -> None:
            positions, real = self._positions(panel.numbers, values.shape[-1])
            out[..., positions[real]] = np.moveaxis(values, 0, -2)[..., real]

        self._workload.evaluate(call, store)
        return out

    def observe(self, place: tuple[int, ...]) -> Observations:
        rows, own = self._rows, self._order[self._starts[place[0]] : self._starts[place[0] + 1]]
        weights = None if rows.weights is None else rows.weights[own]
        return self.plan.observe(rows.x[own], rows.y[own], weights, rows.column.take(own))

    def index(self) -> "pd.Index":
        return self._labels

    def locate(self, key: Any) -> tuple[int, ...]:
        return locate_label(self._labels, key)

    def row_labels(self, points: int, at_rows: bool) -> "pd.Index":
        if not at_rows:
            return super().row_labels(points, at_rows)
        if (self._codes >= 0).all():
            return self._labels[self._codes]
        labels = self._labels if self._labels.nlevels > 1 else self._labels.astype(object)
        return labels.take(self._codes, fill_value=np.nan)
