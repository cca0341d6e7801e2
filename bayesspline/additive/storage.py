"""A result of `gam` in a file: its terms and its draws."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from formulaic.transforms import contrasts

from bayesspline.additive.design import Design, Source
from bayesspline.additive.effects import Effect
from bayesspline.additive.formula.expressions import Transform
from bayesspline.additive.formula.storage import EXPRESSION, KNOWN
from bayesspline.additive.model import Specification
from bayesspline.additive.normal import NormalRows
from bayesspline.additive.report import Report
from bayesspline.additive.response import Response
from bayesspline.additive.result import AdditiveModel
from bayesspline.additive.sampled import SampledModel, SampledPredictor
from bayesspline.data.groups import Levels
from bayesspline.families.base import Family, Parameter
from bayesspline.single.storage import BASES
from bayesspline.solvers.spectral.modes import Modes
from bayesspline.storage import files
from bayesspline.storage.encoding import Vocabulary
from bayesspline.terms.base import Setting, Term
from bayesspline.terms.priors import Prior, Scale, Uniform


def _with_subclasses(*kinds: type) -> list[type]:
    """Some classes, and all that this package or formulaic derives from them."""
    derived = (own for kind in kinds for own in _with_subclasses(*kind.__subclasses__()))
    return [
        one for one in (*kinds, *derived) if one.__module__.startswith(("bayesspline", "formulaic"))
    ]


_CLASSES = (
    *BASES,
    *_with_subclasses(Term, Family, Parameter, Scale, contrasts.Contrasts),
    *(Design, Source, Specification, Response, SampledModel, SampledPredictor, NormalRows),
    *(Effect, Report, Levels, Modes, Prior, Setting, Transform, Uniform),
)
_VOCABULARY = Vocabulary(_CLASSES, KNOWN, {"expression": EXPRESSION})
# What a model takes from its rows, and keeps without them.
_DIGEST = "quantiles", "sizes"


def save(model: AdditiveModel, path: files.Where, rows: bool) -> None:
    """As `AdditiveModel.save`."""
    sampled, specification = model._model, model._model.specification
    state = {name: getattr(specification, name) for name in _DIGEST}
    if not rows:
        response = specification.response
        empty = {name: getattr(response, name)[:0] for name in ("y", "size", "frequency", "rows")}
        without = replace(specification, data=None, response=replace(response, case=None, **empty))
        sampled = replace(sampled, specification=without)
    tree = model.to_arviz(specification.typical)
    del tree["posterior"]["mean_of_y"], tree["posterior"]["row"], tree["constant_data"]
    files.write(path, tree, "gam", state | {"model": sampled, "report": model._report}, _VOCABULARY)


def restore(stored: files.Stored, own: Mapping[str, Any]) -> AdditiveModel:
    """The model that `save` stored."""
    state = stored.state(_VOCABULARY, own)
    vars(state["model"].specification).update({name: state[name] for name in _DIGEST})
    model = AdditiveModel(state["model"], [])
    model._report = state["report"]
    return model
