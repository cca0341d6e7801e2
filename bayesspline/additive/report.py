"""What the summary of an additive model says."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesspline.additive.checks import Checks
from bayesspline.additive.effects import Effect, tabulate_effects, term_effects
from bayesspline.additive.sampled import SampledModel
from bayesspline.curves.marginals import Sampled
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.single.report import counted, duplicates_note, missing_note


class Report(NamedTuple):
    """All that a summary takes from the rows."""

    facts: dict[str, str]
    effects: dict[str, Effect]
    notes: list[str]

    @classmethod
    def of(cls, model: SampledModel, notes: list[str]) -> Report:
        """That of a model, after the notes that fitting it left."""
        specification = model.specification
        response = specification.response
        facts = {"family": specification.family.name, **response.facts}
        terms = (term for design in specification.designs for term in design.terms)
        if references := dict(pair for term in terms for pair in term.references()):
            facts["reference"] = "; ".join(f"{k} is {level}" for k, level in references.items())
        with np.errstate(all="ignore"):
            checks, effects = Checks(model), term_effects(model)
            explained, notes = checks.deviance_explained(), list(notes)
            if explained < 1 - 1e-12:  # Else the residuals are rounding.
                notes += checks.notes(any("times the variance" in note for note in notes))
            facts["data"] = counted(len(response.rows), "row")
            facts["explained"] = f"{explained:.1%} of the deviance"
        facts |= {"route": model.route, "precision": model.precision}
        if specification.n_missing:
            notes.append(missing_note(specification.n_missing))
        if response.case is not None:
            notes.append(duplicates_note(len(response.y)))
        return cls(facts, effects, notes)

    def summary(self, model: SampledModel, prob: float) -> Summary:
        """With intervals of probability `prob`."""
        degrees = {f"{name} df": df for name, df in model.degrees.items()}
        marginals = {name: Sampled(values) for name, values in (model.scalars() | degrees).items()}
        summary = tabulate(model.specification.formula, self.facts, marginals, prob, self.notes)
        scales = [name for one in model.predictors for name in one.scalars()]
        hidden = [*degrees, *(name for name in scales if name.endswith(" amplitude"))]
        return replace(summary, terms=tabulate_effects(self.effects, prob), _hidden=hidden)
