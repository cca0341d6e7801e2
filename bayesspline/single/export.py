"""Draws of the posterior that `fit` gives, as the DataTree that ArviZ reads."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.curves import student
from bayesspline.curves.distribution import Mixture, Nodes, gather
from bayesspline.curves.export import CHAINS, data_tree, leading_to
from bayesspline.data.arguments import refuse_large, room_for
from bayesspline.learning import cases
from bayesspline.learning.mixture import LearntMixture
from bayesspline.learning.parts import Correlation
from bayesspline.progress import slices
from bayesspline.smoothing.lam import IntegratedSmoothing, Smoothing
from bayesspline.solvers.base import CHUNK

if TYPE_CHECKING:
    import xarray as xr


def _refuse_large(size: int, rows: int) -> None:
    """Refuse an export whose three arrays of draws by rows would not fit in memory."""
    most = room_for(3 * rows) // CHAINS * CHAINS
    smaller = f"to_arviz(size={most}), or " if most else ""
    remedy = f"Use {smaller}to_arviz(x=grid) for the curve on a grid alone. loo() needs no draws."
    refuse_large(3 * size * rows, f"{size:,} draws for {rows:,} rows", remedy)


class Draws(NamedTuple):
    """The curve as (draws, points), and each draw's sigma, mixture component and other scalars."""

    curves: Floats
    sigma: Floats
    node: Ints
    scalars: dict[str, Floats]


class Exporter:
    """The export of a textbook fit."""

    def __init__(self, smoothing: Smoothing) -> None:
        self._smoothing, self._data = smoothing, smoothing.model.observations

    def _draw(self, points: Floats, size: int, rng: np.random.Generator) -> Draws:
        """Draws, with the scalars that are not fixed."""
        smoothing, model, data = self._smoothing, self._smoothing.model, self._data
        drawn, variances = smoothing.draw(size, rng)
        rho, first, counts = np.unique(drawn, return_index=True, return_counts=True)
        nodes = Nodes(rho, counts / size, (variances[first], smoothing.noise_variance[1]))
        distribution = Mixture(model.solver, nodes, data.offset, data.scale)
        order = rng.permutation(size)
        curves, sigma, node = gather(
            distribution.sample_nodes(points, 0, counts, rng), order, len(points)
        )
        scalars = {} if model.noise.known else {"sigma": sigma * math.sqrt(data.weight_unit)}
        if isinstance(smoothing, IntegratedSmoothing):
            scalars |= {"log_lam": rho[node] + model.log_unit, "df": smoothing.df_at(rho)[node]}
        return Draws(curves, sigma, node, scalars)

    def _by_case(self, draws: Draws, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The log likelihood and new noise, each (draws, cases), from draws at the knots."""
        data, (knot, _, weights) = self._data, self._data.cases
        scale = np.outer(draws.sigma, weights**-0.5)
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = ((data.rows.y[data.case_rows] - draws.curves[:, knot]) / scale) ** 2
            log_likelihood = student.log_density(squares, math.inf) - np.log(scale)
        scale *= rng.standard_normal(scale.shape)
        return log_likelihood, scale

    def to_arviz(
        self,
        grid: tuple[Any, Floats] | None,
        size: int,
        left_out: Callable[[], Floats],
        rng: np.random.Generator,
    ) -> "xr.DataTree":
        """Export the fit at its cases, or the curve alone on a grid of values and numbers.

        `left_out` gives each row's log density given the rest.
        """
        data, attrs = self._data, dict(zip(("x_label", "y_label"), self._data.labels, strict=True))
        if grid is not None:
            points, index = np.unique(grid[1], return_inverse=True)
            draws = self._draw(points, size, rng)
            posterior = {"posterior": {**draws.scalars, "f": draws.curves[:, index]}}
            return data_tree(posterior, {"constant_data": {"x": grid[0]}}, "point", {}, attrs)
        rows, order = data.rows, np.argsort(data.case_rows)
        _refuse_large(size, data.count)
        (knot, _, weights), row = data.cases, data.case_rows[order]
        draws = self._draw(data.x, size, rng)
        log_likelihood, new = (values[:, order] for values in self._by_case(draws, rng))
        curves = draws.curves[:, knot[order]]
        new += curves
        sampled = {
            "posterior": {**draws.scalars, "f": curves},
            "log_likelihood": {"y": leading_to(log_likelihood, left_out()[row])},
            "posterior_predictive": {"y": new},
        }
        constants = {"x": rows.column.take(row).values}
        if rows.weights is not None:
            constants["weights"] = weights[order] * data.weight_unit
        groups = {"observed_data": {"y": rows.y[row]}, "constant_data": constants}
        return data_tree(sampled, groups, "row", {"row": row}, attrs)


class LearntExporter(Exporter):
    """The export of a fit that adds to the textbook model."""

    def __init__(self, textbook: Smoothing, distribution: LearntMixture) -> None:
        super().__init__(textbook)
        self._distribution, self._learnt = distribution, distribution.components

    def _draw(self, points: Floats, size: int, rng: np.random.Generator) -> Draws:
        learnt, order = self._learnt, rng.permutation(size)
        curves, sigma, node = gather(
            self._distribution.sample(points, 0, size, rng), order, len(points)
        )
        scalars = {
            "sigma": sigma * math.sqrt(self._data.weight_unit * learnt.noise.variance),
            "log_lam": learnt.rho[node] + self._smoothing.model.log_unit,
            "df": learnt.df[node],
        }
        if learnt.has(Correlation):
            scalars["correlation"] = learnt.correlation[node]
        return Draws(curves, sigma, node, scalars)

    def _by_case(self, draws: Draws, rng: np.random.Generator) -> tuple[Floats, Floats]:
        data, learnt, (knot, _, weights) = self._data, self._learnt, self._data.cases
        log_likelihood, new = np.empty((2, len(draws.node), data.count))
        for part in slices(len(draws.node), 4 * CHUNK // data.count):
            sigma, sets = draws.sigma[part], draws.node[part]
            curves = (draws.curves[part].T - data.offset) / data.scale
            own = cases.log_likelihood(learnt, data, curves, sigma / data.scale, sets)
            log_likelihood[part] = own.T - math.log(data.scale)
            sd = np.exp(learnt.series.at(data.x[knot], learnt.process.shapes.log_sd[:, sets]))
            new[part] = (
                sd * sigma / np.sqrt(weights[:, None]) * learnt.noise.draw(sd.shape, rng)
            ).T
        return log_likelihood, new
