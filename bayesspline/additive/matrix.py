"""Some rows of a design matrix, and their products with many draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled
from bayesspline.solvers.mixed.products import Pattern, Rows


@compiled
def _add_products(columns: Floats, first: Ints, coef: Floats, out: Floats) -> None:
    """out[i] += columns[i] @ coef[first[i]:], for the rows in which first[i] is not negative."""
    for i in range(len(first)):
        row = out[i]
        for j in range(columns.shape[1] if first[i] >= 0 else 0):
            value, draws = columns[i, j], coef[first[i] + j]
            for k in range(len(row)):
                row[k] += value * draws[k]


@compiled
def _add_transposed(columns: Floats, first: Ints, values: Floats, out: Floats) -> None:
    """out[first[i]:] += outer(columns[i], values[i])."""
    for i in range(len(first)):
        row = values[i]
        for j in range(columns.shape[1]):
            value, sums = columns[i, j], out[first[i] + j]
            for k in range(len(row)):
                sums[k] += value * row[k]


@dataclass(frozen=True)
class Matrix:
    """Some rows of a design matrix.

    `dense` has the columns of the terms with no groups, which come first. Each other term has the
    columns of a row's own group, and the place of that group's first coefficient: -1 if it is new.
    """

    dense: Floats
    grouped: list[tuple[Floats, Ints]]

    def __getitem__(self, rows: slice) -> Matrix:
        return Matrix(self.dense[rows], [(own[rows], first[rows]) for own, first in self.grouped])

    def __matmul__(self, coef: Floats) -> Floats:
        out = self.dense @ coef[: self.dense.shape[1]]
        for columns, first in self.grouped:
            _add_products(columns, first, np.ascontiguousarray(coef), out)
        return np.asarray(out)

    def add_transposed(self, values: Floats, out: Floats) -> None:
        """Add its transpose times some values to `out`. No group may be new."""
        out[: self.dense.shape[1]] += self.dense.T @ values
        for columns, first in self.grouped:
            _add_transposed(columns, first, values, out)

    def astype(self, dtype: Any) -> Matrix:
        """The same, in another precision."""
        grouped = [(np.ascontiguousarray(own, dtype), first) for own, first in self.grouped]
        return Matrix(self.dense.astype(dtype, copy=False), grouped)

    def sparse(self, pattern: Pattern) -> Rows:
        """The same, as a Gaussian system takes it. No group may be new."""
        none = np.empty((len(self.dense), 0))
        values, places, own = [none], [none.astype(np.intp)], [none]
        groups = np.zeros(len(none), np.intp)
        for columns, first in self.grouped:
            if first[0] >= pattern.shared:
                own.append(columns)
                groups = (first - pattern.shared) // pattern.own
            else:
                values.append(columns)
                places.append(first[:, None] + np.arange(columns.shape[1]))
        dense = np.ascontiguousarray(self.dense)
        return Rows(dense, np.hstack(values), np.hstack(places), np.hstack(own), groups)

    def filled(self, pattern: Pattern) -> Rows:
        """`sparse`, with all the shared columns dense."""
        rows = self.sparse(pattern)
        dense = np.pad(rows.dense, [(0, 0), (0, pattern.shared - rows.dense.shape[1])])
        np.put_along_axis(dense, rows.places, rows.values, axis=1)
        return Rows(dense, rows.values[:, :0], rows.places[:, :0], rows.own, rows.groups)
