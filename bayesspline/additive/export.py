"""An additive model's draws, as the DataTree that ArviZ reads."""

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesspline.additive import curves
from bayesspline.additive.prediction import Prediction
from bayesspline.additive.sampled import RESERVED, SampledModel
from bayesspline.arrays import Floats
from bayesspline.curves import export
from bayesspline.data import arguments
from bayesspline.data.columns import read_column
from bayesspline.data.groups import storable
from bayesspline.terms.surface import Surface

if TYPE_CHECKING:
    import xarray as xr

# netCDF allows 256 bytes, which leaves room for a suffix.
_LONGEST_NAME = 200
# The points along each margin of a surface, by the number of margins.
_SURFACE_POINTS = {2: 25, 3: 9}


class _Names:
    """Hands out distinct names that both netCDF engines accept."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def new(self, wanted: str, suffix: str = "") -> str:
        """`wanted`, or as near as is allowed. `suffix` marks it if that is taken."""
        name = unicodedata.normalize("NFC", wanted).replace("/", " over ")
        name = re.sub(r"[\x00-\x1f\x7f]", " ", name)
        name = name.encode()[:_LONGEST_NAME].decode(errors="ignore").rstrip()
        base = name = name if re.match(r"\w", name) else f"_{name}"
        count = 1
        while name in self._taken:
            name, count = f"{base} ({suffix if suffix and count == 1 else count + 1})", count + 1
        self._taken.add(name)
        return name


def _covariate(column: Any) -> np.ndarray:
    """A covariate as a file can hold it. Unlike labels, its dates stay dates, in UTC."""
    column = pd.Series(np.asarray(column)) if column.dtype == "category" else column
    return read_column(column, "column").values if column.dtype.kind in "mM" else storable(column)


def _at_cases(
    model: SampledModel, left_out: Callable[[], Floats], rng: np.random.Generator
) -> dict[str, dict[str, Floats]]:
    """The expected y, the log likelihood and replicates, with a row for each case."""
    family, response = model.specification.family, model.specification.response
    arguments.refuse_large_matrix(
        len(response.y), 3 * model.size, "Unless to_arviz is given a frame, its draws"
    )
    y, size, eta, *parameters = model.at_cases(slice(None))
    density = response.frequency[:, None] * family.log_likelihood(y, size, eta, *parameters)
    return {
        "posterior": {"mean_of_y": model.link.inverse(eta)},
        "log_likelihood": {"y": export.leading_to(density.T, left_out()).T},
        "posterior_predictive": {"y": family.draw(rng, size, eta, *parameters)},
    }


def to_arviz(
    model: SampledModel, frame: Any, left_out: Callable[[], Floats], rng: np.random.Generator
) -> "xr.DataTree":
    """Export the scalars, the terms, and the fitted rows or those of `frame`.

    `left_out` gives each case's log density given the rest.
    """
    specification = model.specification
    response = specification.response
    constants: dict[str, dict[str, Any]] = {}
    if frame is None:
        rows, groups = specification.cases(), _at_cases(model, left_out, rng)
        used = response.rows[response.first]
        constants["observed_data"] = {"y": response.y.astype(specification.family.dtype)}
    else:
        prediction = Prediction(model, frame, "response", groups=True)
        rows, used = prediction.rows, prediction.used
        arguments.refuse_large_matrix(len(rows), model.size, "The draws at these rows")
        groups = {"posterior": {"mean_of_y": prediction.draws(np.arange(model.size), rng).T}}
    names = _Names("row")
    constants["constant_data"] = {
        names.new(k, "column"): _covariate(rows[k])
        for k in rows
        if any(k in design.columns() for design in specification.designs)
    }

    names = _Names(*RESERVED)
    dims: dict[str, list[str]] = {}
    coords: dict[str, Any] = {"row": used}
    vectors = [
        (
            one.name,
            one.predictor.spline(one.k).at(one.grid),
            "x",
            _covariate(one.smooth.basis.axis.restore(one.grid)),
        )
        for one in curves.smooths(model)
        if one.term.levels is None
    ]
    vectors += [
        (f"{one.name} {kind}".removesuffix(" intercept"), values, "group", storable(levels.labels))
        for one in curves.random_effects(model)
        for kind, values in one.effects().items()
        if (levels := one.term.levels)
    ]
    posterior = {}
    for name, values, along, labels in vectors:
        name = names.new(name)
        posterior[name], dims[name] = values, [names.new(f"{name} {along}")]
        coords[dims[name][0]] = labels
    for one in curves.sampled_terms(model):
        if isinstance(surface := one.term.flexible, Surface) and one.term.levels is None:
            name, count = names.new(one.name), _SURFACE_POINTS[len(surface.axes)]
            grids, points = surface.grid(count)
            values = surface.at(points) @ one.predictor.term_coef(one.k) / one.term.multiplier_unit
            posterior[name] = values.reshape(*[count] * len(grids), -1)
            dims[name] = [names.new(f"{name} {label}") for label in surface.x_labels]
            for dim, axis, grid in zip(dims[name], surface.axes, grids, strict=True):
                coords[dim] = _covariate(axis.restore(grid))
    scalars = {names.new(name): values for name, values in model.scalars().items()}
    groups["posterior"] = scalars | posterior | groups["posterior"]
    size = model.size // export.CHAINS * export.CHAINS
    draws = {
        group: {name: np.moveaxis(values, -1, 0)[:size] for name, values in variables.items()}
        for group, variables in groups.items()
    }
    attrs = {"formula": specification.formula}
    return export.data_tree(draws, constants, "row", coords, attrs, dims)
