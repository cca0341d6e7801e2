"""The rows of many curves as rectangles, and the settings with which each curve is fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.columns import Axis, Column
from bayesspline.data.observations import Observations, Rows
from bayesspline.data.reduction import Totals, reduce_each
from bayesspline.learning.request import Request
from bayesspline.single.fitting import fit_observations
from bayesspline.single.posterior import Posterior


def sorted_places(x: Floats) -> tuple[Floats, Ints | None]:
    """Each row of x in order, with NaN last, and that order unless x is in it already."""
    if ((x[:, 1:] >= x[:, :-1]) | np.isnan(x[:, 1:])).all():
        return x, None
    order = np.argsort(x, axis=1)
    return np.take_along_axis(x, order, axis=1), order


@dataclass(frozen=True, eq=False)
class Panel:
    """Curves with a row each, and NaN for what is missing. One row of x or weights serves all.

    `numbers` holds each curve's place among all of the user's.
    """

    x: Floats
    y: Floats
    weights: Floats
    numbers: Ints

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None, numbers: Ints) -> Panel:
        """Flatten the leading axes of y, and of x and weights unless all curves share them."""

        def rows(values: Floats) -> Floats:
            if values.size > y.shape[-1]:
                values = np.broadcast_to(values, y.shape)
            values = values.reshape(-1, y.shape[-1])
            shared = all(
                np.array_equal(part, np.broadcast_to(values[0], part.shape), True)
                for part in (values[-1:], values)
            )
            return np.array(values[:1]) if shared else np.require(values, requirements=["C", "W"])

        weights = np.ones(y.shape[-1]) if weights is None else weights
        flat = np.ascontiguousarray(y.reshape(-1, y.shape[-1]))
        return cls(rows(x), flat, rows(weights), numbers.ravel())

    def __len__(self) -> int:
        return len(self.y)

    def x_and_weights(self, curves: slice | Ints) -> list[Floats]:
        """Those of some of the curves, or the one row that serves all."""
        return [part[curves] if len(part) > 1 else part for part in (self.x, self.weights)]

    def take(self, curves: slice | Ints) -> Panel:
        """Some of the curves."""
        x, weights = self.x_and_weights(curves)
        return Panel(x, self.y[curves], weights, self.numbers[curves])

    def sorted_rows(self) -> tuple[Floats, Floats, Floats]:
        """x, y and weights, with each curve's rows in order of x."""
        x, order = sorted_places(self.x)
        y, weights = self.y, self.weights
        if order is not None:
            y, weights = (
                np.ascontiguousarray(np.take_along_axis(part, order, axis=1))
                for part in (y, weights)
            )
        return x, y, weights

    def reduce(self) -> tuple[Totals, Floats, np.ndarray]:
        """The curves' totals, their reduced x, y and weights, and whether x moved."""
        data, counts, sizes, moved = reduce_each(*self.sorted_rows())
        return Totals(*counts, *sizes), data, moved

    def cases(self, totals: Totals, data: Floats) -> Floats:
        """What `reduce` gave, but with the standardised rows of each curve that has replicates."""
        if not totals.replicated.any():
            return data
        x, y, weights = self.sorted_rows()
        y = (y - totals.offset[:, None]) / totals.scale[:, None]
        rows = np.broadcast_arrays(x, y, weights / totals.weight_unit[:, None])
        return np.where(totals.replicated[:, None], rows, data)


@dataclass(frozen=True, eq=False)
class Plan:
    """What all the curves have in common: the axis of x, the names, and `fit`'s arguments."""

    axis: Axis
    labels: tuple[str, str]
    basis: Any
    penalty: Any
    lam: Any
    df: Any
    sigma: Any
    request: Request

    def observe(
        self, x: Floats, y: Floats, weights: Floats | None, column: Column | None = None
    ) -> Observations:
        """Read one curve. Without `column`, x comes back as numbers."""
        return Observations(Rows(column or Column(x), self.axis, x, y, weights, *self.labels))

    def fit(self, observations: Observations) -> Posterior:
        """Fit one curve, as `fit` does."""
        return fit_observations(
            observations, self.basis, self.penalty, self.lam, self.df, self.sigma, self.request
        )
