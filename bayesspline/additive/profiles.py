"""A model's prediction along one column, as a curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayesspline.additive.prediction import Prediction
from bayesspline.additive.sampled import SampledModel
from bayesspline.additive.selection import Selection, read_names
from bayesspline.arrays import Floats
from bayesspline.curves.component import SampledCurve
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column


@dataclass(frozen=True)
class _Along:
    """From numbers on an axis to the draws of a prediction, at `fixed` values of other columns."""

    model: SampledModel
    name: str
    axis: Axis
    fixed: dict[str, Any]
    scale: str
    excluded: set[str]

    def prediction(self, x: Floats) -> Prediction:
        table = {key: one.repeat(len(x)).array for key, one in self.fixed.items()}
        table[self.name] = self.axis.restore(x)
        return Prediction(self.model, table, self.scale, True, self.excluded)

    def __call__(self, x: Floats) -> Floats:
        return self.prediction(x).values(slice(None))


def curve_along(
    model: SampledModel, name: Any, at: Mapping[str, Any], exclude: Any, scale: str
) -> SampledCurve:
    """As `AdditiveModel.curve`."""
    import pandas as pd

    specification = model.specification
    designs, typical = specification.designs, specification.typical
    known = list(dict.fromkeys(column for design in designs for column in design.columns()))
    name = arguments.one_of("The curve's column", name, known)
    fixed = {key: typical[key] for key in known if key != name}
    for key, value in at.items():
        if pd.api.types.is_list_like(value) or pd.isna(value):
            raise ValueError(f"at[{key!r}] must be one value, not {value!r}.")
        fixed[arguments.one_of("A key of at", key, fixed)] = pd.Series([value])
    excluded = read_names(designs, exclude) | {
        design.prefix + term.label
        for design in designs
        for term, source in zip(design.terms, design.sources, strict=True)
        if term.is_random and not set(source.inputs["groups"].columns) <= set(at)
    }
    if not any(name in Selection.of(one, excluded, True, False).columns for one in designs):
        raise ValueError(f"{name} is in no term of this curve, so that would be flat.")
    rows = specification.cases() if model.has_rows else specification.quantiles
    column = read_column(rows[name], name)
    axis = Axis.of(column)
    scale = arguments.one_of("scale", scale, ["response", "link", "sigma"])
    along, x = _Along(model, name, axis, fixed, scale, excluded), axis.numbers(column)
    first = along.prediction(x[:1])
    first.values(slice(None))  # A mistake shows now, and not at the first call.
    y = specification.formula.split("~")[0].strip()
    label = {"response": y, "link": f"{y}, on the link scale", "sigma": "sigma"}[scale]
    return SampledCurve.of_function(
        along, model.size, x, axis, (name, label), model.identity, first.support
    )
