"""The points at which a curve is asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.columns import Column


@dataclass(frozen=True)
class Query:
    """Values of x in the user's order, and the sorted distinct points among them.

    `index` holds each value's place in `points`, or -1 if it is missing. It is None when the
    values are the points themselves.
    """

    column: Column
    points: Floats
    index: Ints | None

    @classmethod
    def of(cls, column: Column, numbers: Floats) -> Query:
        """Sort a column, given as numbers too."""
        if (numbers[1:] > numbers[:-1]).all() and not np.isnan(numbers[:1]).any():
            return cls(column, numbers, None)
        known = ~np.isnan(numbers)
        index = np.full(len(numbers), -1)
        points, index[known] = np.unique(numbers[known], return_inverse=True)
        return cls(column, points, index)

    def __len__(self) -> int:
        return len(self.column.values)

    @property
    def places(self) -> Ints:
        """`index`, spelt out."""
        return np.arange(len(self.points)) if self.index is None else self.index

    def in_order(self, values: Floats) -> Floats:
        """Take values at the points, along the first axis, to the user's order."""
        if self.index is None:
            return values
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[self.index]

    def given(self) -> Any:
        """A copy of the values, in the user's type."""
        return self.column.given().copy()
