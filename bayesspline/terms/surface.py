"""What all smooths of several columns share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis, read_column
from bayesspline.terms.base import Flexible, Inputs, Setting, Values
from bayesspline.terms.smooth import on_axis


def distinct_points(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The sorted distinct rows that have weight, and the sum of the weights at each."""
    order = np.lexsort(points.T)
    order = order[weights[order] > 0]
    points = points[order]
    starts = np.flatnonzero(np.append(True, np.diff(points, axis=0).any(axis=1)))
    return points[starts], np.add.reduceat(weights[order], starts)


@dataclass(frozen=True, eq=False)
class Surface(Flexible):
    """Its values have a column for each margin.

    Attributes
    ----------
    x_labels, axes
        Each margin's name, and how its values map to numbers.
    ranges
        Rows of their least and greatest numbers.
    """

    cramped = 0.5

    x_labels: tuple[str, ...]
    axes: tuple[Axis, ...]
    ranges: Floats

    @classmethod
    def _learn(cls, setting: Setting, options: dict[str, Any]) -> Self:
        inputs = [setting.inputs[key] for key in cls.positional if key in setting.inputs]
        labels = tuple(one.text for one in inputs)
        if len(set(labels)) < len(labels):
            raise ValueError(f"{setting.label} has the same column twice.")
        axes = tuple(Axis.of(read_column(values, text)) for text, values in inputs)
        columns = (on_axis(*pair, setting.label) for pair in zip(axes, inputs, strict=True))
        return cls._at(np.column_stack([*columns]), labels, axes, setting, options, 1)

    @classmethod
    def _at(
        cls,
        points: Floats,
        labels: tuple[str, ...],
        axes: tuple[Axis, ...],
        setting: Setting,
        options: dict[str, Any],
        growth: int,
    ) -> Self:
        ranges = np.array([points.min(axis=0), points.max(axis=0)])
        points, weights = distinct_points(points, setting.weights)
        setting = replace(setting, inputs={}, weights=np.empty(0))
        shared: dict[str, Any] = {
            "label": setting.label,
            "distinct": len(points),
            "setting": setting,
        }
        shared |= {"options": options, "growth": growth, "x_labels": labels, "axes": axes}
        return cls(**shared, ranges=ranges, **cls._fields(points, weights / weights.sum(), shared))

    @classmethod
    @abstractmethod
    def _fields(cls, points: Floats, shares: Floats, shared: dict[str, Any]) -> dict[str, Any]:
        """Its prior and its own fields, from distinct points, their weights and the others."""

    def read(self, inputs: Inputs) -> Values:
        pairs = zip(self.axes, self.positional, strict=False)
        return Values(
            np.column_stack([on_axis(one, inputs[key], self.label) for one, key in pairs])
        )

    def at(self, points: Floats) -> Floats:
        """The columns at rows of numbers."""
        return self.columns(Values(points))

    def grid(self, count: int) -> tuple[Floats, Floats]:
        """Rows of `count` even values in each margin, and a row for each combination of them."""
        margins = np.linspace(self.ranges[0], self.ranges[1], count).T
        return margins, np.reshape(np.meshgrid(*margins, indexing="ij"), (len(margins), -1)).T

    def positions(self, values: Values) -> Floats:
        """Places along a path through the leaves of a k-d tree."""
        from scipy.spatial import KDTree

        ranks = np.array([np.unique(column, return_inverse=True)[1] for column in values.x.T])
        counts = ranks.max(axis=1) + 1
        keys = np.ravel_multi_index((*ranks,), counts)
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        tree = KDTree(ranks.T[first] / counts, leafsize=2, compact_nodes=False)
        return np.asarray(1.0 * np.argsort(tree.indices)[place])

    def refined(self, values: Values, weights: Floats, factor: int) -> Surface | None:
        if self.is_saturated or not self.has_default_size:
            return None
        setting, growth = replace(self.setting, weights=weights), factor * self.growth
        larger = self._at(values.x, self.x_labels, self.axes, setting, self.options, growth)
        return larger if larger.width > self.width else None
