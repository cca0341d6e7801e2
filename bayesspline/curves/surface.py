"""The result for one surface of a larger model."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.curves.derived import Evaluated
from bayesspline.curves.marginals import Sampled
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, Column, check_aligned, select
from bayesspline.data.query import Query


@dataclass(frozen=True, eq=False, repr=False)
class SampledSurface:
    """The posterior of a smooth of two or three columns.

    Its methods take points as a value or a column for each margin, as in ``mean(x, z)``, or as
    one table that has the margins' names. No points means the rows that were fitted.

    Attributes
    ----------
    name
        That of the term.
    margins
        The names of its columns.
    """

    name: str
    margins: tuple[str, ...]
    _axes: tuple[Axis, ...]
    _rows: Floats
    _columns: Callable[[Floats], Floats]
    _coef: Floats
    _scalars: Mapping[str, Floats]
    _draws: Hashable

    def _read(self, given: tuple[Any, ...]) -> Floats:
        if not given:
            return self._rows
        if len(given) == 1:
            given = tuple(select(given[0], name, name)[0] for name in self.margins)
        if len(given) != len(self.margins):
            raise TypeError(f"Give a table, or values for each of {', '.join(self.margins)}.")
        check_aligned(dict(zip(self.margins, given, strict=True)))
        parts = zip(self._axes, given, self.margins, strict=True)
        columns = [axis.read(values, name)[1] for axis, values, name in parts]
        if len({len(column) for column in columns} - {1}) > 1:
            raise ValueError(f"{' and '.join(self.margins)} must have the same length.")
        return np.column_stack(np.broadcast_arrays(*columns))

    def _values(self, points: Floats) -> Floats:
        return self._columns(points) @ self._coef

    def _numbered(self, points: Floats) -> SampledCurve:
        """The surface at some points, as a curve in their numbers."""
        numbers = np.where(np.isnan(points).any(axis=1), np.nan, np.arange(len(points)))
        values = Evaluated(
            lambda k: self._values(points[k.astype(np.intp)]), np.arange(2.0), self._coef.shape[1]
        )
        domain = Domain(Query.of(Column(numbers), numbers), Axis(), ("point", self.name), None)
        return SampledCurve(values, domain, {})

    def mean(self, *points: Any) -> Floats:
        """Return the posterior mean.

        Parameters
        ----------
        points
            A value or a column for each margin, or one table.
        """
        averaged = replace(self, _coef=self._coef.mean(axis=1, keepdims=True))
        return averaged._numbered(self._read(points)).mean()

    def sd(self, *points: Any) -> Floats:
        """Return the posterior standard deviation.

        Parameters
        ----------
        points
            As for `mean`.
        """
        return self._numbered(self._read(points)).sd()

    def band(
        self, *points: Any, prob: float = 0.95, simultaneous: bool = False, rng: Seed = 0
    ) -> Band:
        """Return the mean with equal-tailed limits. The band's x is the number of the point.

        Parameters
        ----------
        points
            As for `mean`.
        prob, simultaneous, rng
            As for `Curve.band`.
        """
        curve = self._numbered(self._read(points))
        return curve.band(prob=prob, simultaneous=simultaneous, rng=rng)

    def draws(self, *points: Any, size: int = 1000, rng: Seed = None) -> Floats:
        """Return joint draws, of shape (size, points).

        Parameters
        ----------
        points
            As for `mean`.
        size, rng
            As for `Curve.draws`.
        """
        return self._numbered(self._read(points)).draws(size=size, rng=rng)

    def _fixed(self, values: Mapping[str, Any]) -> Floats:
        """A point with the values of some margins, and NaN for the others."""
        point = np.full(len(self.margins), np.nan)
        for name, value in values.items():
            k = self.margins.index(arguments.one_of("A margin", name, self.margins))
            point[k] = self._axes[k].number(value, name)
        return point

    def _along(self, point: Floats, x: Floats) -> Floats:
        return self._values(np.where(np.isnan(point), x[:, None], point))

    def slice(self, at: Mapping[str, Any] | None = None, **values: Any) -> SampledCurve:
        """Return the curve along one margin, at fixed values of the others.

        Parameters
        ----------
        at, values
            Those values by name, as in ``slice(lat=-20)`` or ``slice({"lat": -20})``.
        """
        values = {**(at or {}), **values}
        if len(free := np.flatnonzero(np.isnan(point := self._fixed(values)))) != 1:
            raise ValueError(f"A slice fixes all but one of {', '.join(self.margins)}.")
        x, axis, name = self._rows[:, free[0]], self._axes[free[0]], self.margins[free[0]]
        label = f"{self.name} at {', '.join(f'{key} = {value}' for key, value in values.items())}"
        function, count = partial(self._along, point), self._coef.shape[1]
        return SampledCurve.of_function(function, count, x, axis, (name, label), self._draws)

    def plot(
        self, axes: Any = None, *, at: Mapping[str, Any] | None = None, data: bool = True
    ) -> Any:
        """Plot the mean and the sd, and leave blank what is far from the data.

        Parameters
        ----------
        axes
            Two, for a map of each, or one, with the sd as contours. The default is a new figure.
        at
            With three margins, the value of one by its name. The default is the last one's median.
        data
            Whether to mark the rows.

        Returns
        -------
        The axes.
        """
        from bayesspline.curves import maps

        point = self._fixed(at or {})
        if at is None and len(point) > 2:
            point[2] = np.median(self._rows[:, 2])
        if len(free := np.flatnonzero(np.isnan(point))) != 2:
            raise ValueError(f"at= must leave two of {', '.join(self.margins)} free.")
        grid = maps.Grid.around(self._rows[:, free])
        points = np.tile(point, (len(grid.points), 1))
        points[:, free] = grid.points
        curve, title = self._numbered(points), self.name
        for k in np.flatnonzero(~np.isnan(point)):
            value = self._axes[k].restore(float(point[k]))
            title += (
                f" at {self.margins[k]} = {f'{value:.4g}' if isinstance(value, float) else value}"
            )
        margins = [(self._axes[k], self.margins[k]) for k in free]
        rows = self._rows[:, free] if arguments.flag("data", data) else None
        return maps.surface(axes, grid, curve.mean(), curve.sd(), margins, title, rows)

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the surface's hyperparameters.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        facts = {"surface": f"{len(self._coef)} functions of {', '.join(self.margins)}"}
        marginals = {name: Sampled(draws) for name, draws in self._scalars.items()}
        return tabulate(f"Posterior of {self.name}", facts, marginals, prob, [])

    def __repr__(self) -> str:
        return repr(self.summary())
