"""An additive model's draws, as the DataTree that ArviZ reads."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesspline.additive.curves import Terms
from bayesspline.additive.drawn import Drawn
from bayesspline.arrays import Floats
from bayesspline.curves import export
from bayesspline.data import arguments
from bayesspline.data.columns import read_column
from bayesspline.data.groups import storable

if TYPE_CHECKING:
    import xarray as xr


def _safe(name: str) -> str:
    """A name that netCDF accepts."""
    return name.replace("/", " over ")


def _covariate(column: Any) -> np.ndarray:
    """A covariate as a file can hold it. Unlike labels, its dates stay dates, in UTC."""
    column = pd.Series(np.asarray(column)) if column.dtype == "category" else column
    return read_column(column, "column").values if column.dtype.kind in "mM" else storable(column)


def _at_fitted_rows(drawn: Drawn, rng: np.random.Generator) -> dict[str, dict[str, Floats]]:
    """The expected y, the log likelihood and replicates."""
    family, response = drawn.model.family, drawn.model.response
    arguments.refuse_large_matrix(
        len(response.y), 3 * drawn.size, "Unless to_arviz is given a frame, its draws"
    )
    tables = [predictor.rows for predictor in drawn.model.predictors]
    eta, extra = drawn.eta(0, tables[0], slice(None)), drawn.extra(tables, slice(None))
    y, size = response.y[:, None], response.size[:, None]
    density = family.kernel(y, size, eta, extra) + family.constant(y, size)
    return {
        "posterior": {"mean_of_y": family.mean(eta)},
        "log_likelihood": {"y": response.power[:, None] * density},
        "posterior_predictive": {"y": family.draw(size, eta, extra, rng)},
    }


def to_arviz(drawn: Drawn, terms: Terms, frame: Any, rng: np.random.Generator) -> "xr.DataTree":
    """Export the scalars, the terms, and the fitted rows or those of `frame`."""
    model, response = drawn.model, drawn.model.response
    constants: dict[str, dict[str, Any]] = {}
    if frame is None:
        groups, rows, used = _at_fitted_rows(drawn, rng), response.frame, response.used
        constants["observed_data"] = {"y": response.y}
    else:
        rows, used, _ = drawn.read(frame, "response", True)
        arguments.refuse_large_matrix(len(rows), drawn.size, "The draws at these rows")
        mean = drawn.take(rows, "response", True, np.arange(drawn.size))
        groups = {"posterior": {"mean_of_y": mean.T}}
    constants["constant_data"] = {
        _safe(name) + " (column)" * (name == "row"): _covariate(rows[name])
        for name in rows
        if name in model.covariates
    }
    dims: dict[str, str] = {}
    coords: dict[str, Any] = {"row": used}
    posterior = {_safe(name): values for name, values in drawn.scalars.items()}
    for name, one in (terms.smooths | terms.intercepts).items():
        term = one.term
        if term.basis is None and term.levels:
            values, along, labels = one.intercepts(), "group", storable(term.levels.labels)
        elif term.levels is None:
            values, along = one.at(one.grid, one.coef()), "x"
            labels = _covariate(term.axis.restore(one.grid))
        else:
            continue
        name = _safe(name)
        posterior[name], dims[name] = values, f"{name} {along}"
        coords[dims[name]] = labels
    groups["posterior"] = posterior | groups["posterior"]
    size = drawn.size // export.CHAINS * export.CHAINS
    draws = {
        group: {name: values.T[:size] for name, values in variables.items()}
        for group, variables in groups.items()
    }
    return export.data_tree(draws, constants, "row", coords, {"formula": model.formula}, dims)
