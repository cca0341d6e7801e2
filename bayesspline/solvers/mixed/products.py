"""The weighted sums of products of a mixed model's columns and y, which keep its sparsity."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled


class Rows(NamedTuple):
    """Some rows of a design matrix.

    Attributes
    ----------
    dense
        The first of the shared columns.
    values, places
        Each row's entries in the other shared columns, and which columns those are, in order.
    own, groups
        Each row's entries in the columns of its group, and which group that is.
    """

    dense: Floats
    values: Floats
    places: Ints
    own: Floats
    groups: Ints


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the products lie: P shared columns, then y, and K columns for each of G groups.

    They are stored as a square of the first P + 1, of which the lower triangle is read, and then
    each group's rectangle of K columns, with rows for itself and for those that it meets.

    Attributes
    ----------
    met, starts
        The shared columns that group g meets, with y last, are ``met[starts[g]:starts[g + 1]]``.
    """

    shared: int
    own: int
    met: Ints
    starts: Ints

    @classmethod
    def of(
        cls, shared: int, own: int, dense: int, count: int, groups: Ints, places: Ints
    ) -> Pattern:
        """That of `count` groups, and of the `groups` and `places` of all the rows."""
        always = np.arange(count)[:, None] * (shared + 1) + [*range(dense), shared]
        pairs = np.append(always, groups[:, None] * (shared + 1) + places if count else always)
        pairs.sort()
        owners, met = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], shared + 1)
        return cls(shared, own, met, np.searchsorted(owners, np.arange(count + 1)))

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.shared + self.count * self.own

    @property
    def length(self) -> int:
        """The number of products."""
        return (self.shared + 1) ** 2 + (self.count * self.own + len(self.met)) * self.own

    @cached_property
    def cost(self) -> float:
        """About the number of multiplications in a Cholesky factor."""
        heights = np.diff(self.starts) + self.own
        return float(self.shared**3 / 6 + self.own * (heights @ heights) / 2)

    @property
    def arguments(self) -> tuple[tuple[int, int], Ints, Ints]:
        """Itself, as compiled loops take it."""
        return (self.shared, self.own), self.starts, self.met

    def add(self, products: Floats, rows: Rows, y: Floats, weights: Floats) -> None:
        """Add some rows' products, with a column for each column of `weights`."""
        stride, width = self.shared + 1, rows.dense.shape[1]
        square = products[: stride**2].reshape(stride, stride, -1)
        if weights.shape[1] == 1 and weights.min() >= 0:
            root = np.sqrt(weights)
            weighted, y_weighted = rows.dense * root, y * root[:, 0]
            square[:width, :width, 0] += weighted.T @ weighted
            square[-1, :width, 0] += y_weighted @ weighted
        else:
            columns = np.ascontiguousarray(rows.dense.T)
            for i, column in enumerate(columns):
                square[i, : i + 1] += (columns[: i + 1] * column) @ weights
            square[-1, :width] += (columns * y) @ weights
        square[-1, -1] += y**2 @ weights
        if rows.values.size or rows.own.size:
            _add_sparse(products, *self.arguments, *rows, y, weights)


@compiled
def _add_sparse(
    products: Floats,
    shape: tuple[int, int],
    starts: Ints,
    met: Ints,
    dense: Floats,
    values: Floats,
    places: Ints,
    own: Floats,
    groups: Ints,
    y: Floats,
    weights: Floats,
) -> None:
    """Add the products that involve a column outside `dense`."""
    (size, width), n_dense, n_sparse = shape, dense.shape[1], values.shape[1]
    stride, count, flat = size + 1, weights.shape[1], products.reshape(-1)

    def add(at: int, value: float, entries: Floats, row: int) -> None:
        if count == 1:
            for j in range(len(entries)):
                flat[np.uintp(at + j)] += value * weights[row, 0] * entries[j]
        else:
            for j in range(len(entries)):
                first, product = (at + j) * count, value * entries[j]
                for k in range(count):
                    flat[np.uintp(first + k)] += product * weights[row, k]

    for row in range(len(y)):
        for a in range(n_sparse):
            place, value = places[row, a], values[row, a]
            add(place * stride, value, dense[row], row)
            for b in range(a + 1):
                add(place * stride + places[row, b], value, values[row, b : b + 1], row)
            add(size * stride + place, value, y[row : row + 1], row)
        if not width:
            continue
        g, entries = groups[row], own[row]
        at, others = stride**2 + (g * width + starts[g]) * width, met[starts[g] : starts[g + 1]]
        for i in range(width + n_dense):
            add(at + i * width, entries[i] if i < width else dense[row, i - width], entries, row)
        at += width**2
        for a in range(n_sparse):
            add(at + np.searchsorted(others, places[row, a]) * width, values[row, a], entries, row)
        add(at + (len(others) - 1) * width, y[row], entries, row)
