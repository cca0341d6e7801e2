"""Draws of an exact posterior, as the DataTree that ArviZ reads."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.curves.distribution import Mixture, Nodes, gather
from bayesspline.curves.export import CHAINS, data_tree
from bayesspline.data.arguments import refuse_large, room_for
from bayesspline.data.observations import Observations
from bayesspline.smoothing.lam import IntegratedSmoothing, Smoothing

if TYPE_CHECKING:
    import xarray as xr


def _refuse_large(size: int, rows: int) -> None:
    """Refuse an export whose three arrays of draws by rows would not fit in memory."""
    most = room_for(3 * rows) // CHAINS * CHAINS
    smaller = f"to_arviz(size={most}), or " if most else ""
    remedy = f"Use {smaller}to_arviz(x=grid) for the curve on a grid alone. loo() needs no draws."
    refuse_large(3 * size * rows, f"{size:,} draws for {rows:,} rows", remedy)


def _sample(
    smoothing: Smoothing, points: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, dict[str, Floats]]:
    """The curve at points, (size, points), and the draws of the scalars that are not fixed."""
    model, data = smoothing.model, smoothing.model.observations
    drawn, variances = smoothing.draw(size, rng)
    rho, first, counts = np.unique(drawn, return_index=True, return_counts=True)
    distribution = Mixture(
        model.solver,
        Nodes(rho, counts / size, (variances[first], smoothing.noise_variance[1])),
        data.offset,
        data.scale,
    )
    order = rng.permutation(size)
    curves, sigma, node = gather(
        distribution.sample_nodes(points, 0, counts, rng), order, len(points)
    )
    scalars = {"sigma": sigma * math.sqrt(data.weight_unit)}
    if isinstance(smoothing, IntegratedSmoothing):
        scalars |= {"log_lam": rho[node] + model.log_unit, "df": smoothing.df_at(rho)[node]}
    return curves, scalars


def _attrs(data: Observations) -> dict[str, str]:
    return {"x_label": data.labels[0], "y_label": data.labels[1]}


def posterior_alone(
    data: Observations,
    sample: Callable[[Floats], tuple[Floats, dict[str, Floats]]],
    grid: tuple[Any, Floats] | None,
    size: int,
) -> "xr.DataTree":
    """Export what `sample` draws, on a grid or else at the usable rows."""
    along, coords = "point", {}
    if grid is None:
        row = np.sort(data.case_rows)
        _refuse_large(size, len(row))
        along, coords = "row", {"row": row}
        grid = data.rows.column.take(row).values, data.rows.x[row]
    points, index = np.unique(grid[1], return_inverse=True)
    curves, scalars = sample(points)
    posterior = {"posterior": {**scalars, "f": curves[:, index]}}
    return data_tree(posterior, {"constant_data": {"x": grid[0]}}, along, coords, _attrs(data))


def to_arviz(
    smoothing: Smoothing, grid: tuple[Any, Floats] | None, size: int, rng: np.random.Generator
) -> "xr.DataTree":
    """Export the fit at its cases, or the curve alone on a grid, given as values and numbers."""
    data, known = smoothing.model.observations, smoothing.model.noise.known

    def sample(points: Floats) -> tuple[Floats, dict[str, Floats]]:
        curves, scalars = _sample(smoothing, points, size, rng)
        if known:
            del scalars["sigma"]
        return curves, scalars

    if grid is not None:
        return posterior_alone(data, sample, grid, size)
    rows = data.rows
    _refuse_large(size, data.count)
    knot, _, weights = data.cases
    row = data.case_rows
    order = np.argsort(row)
    row, knot, weights = row[order], knot[order], weights[order] * data.weight_unit
    curves, scalars = _sample(smoothing, data.x, size, rng)
    curves = curves[:, knot]
    scale = np.outer(scalars.pop("sigma") if known else scalars["sigma"], weights**-0.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_likelihood = student.log_density(
            ((rows.y[row] - curves) / scale) ** 2, math.inf
        ) - np.log(scale)
    scale *= rng.standard_normal(scale.shape)
    scale += curves
    draws = {
        "posterior": {**scalars, "f": curves},
        "log_likelihood": {"y": log_likelihood},
        "posterior_predictive": {"y": scale},
    }
    constants = {"x": rows.column.take(row).values}
    if rows.weights is not None:
        constants["weights"] = weights
    groups = {"observed_data": {"y": rows.y[row]}, "constant_data": constants}
    return data_tree(draws, groups, "row", {"row": row}, _attrs(data))
