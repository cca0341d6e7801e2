"""What the summary of an additive model says."""

from bayesspline.additive.sampled import SampledModel
from bayesspline.curves.marginals import Sampled
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.single.report import counted, duplicates_note, missing_note


def summarise(model: SampledModel, notes: list[str], prob: float) -> Summary:
    """The summary of a model, after the notes that fitting it left."""
    specification = model.specification
    response = specification.response
    facts = {"family": specification.family.name, **response.facts}
    terms = (term for design in specification.designs for term in design.terms)
    references = dict(pair for term in terms for pair in term.references())
    if references:
        facts["reference"] = "; ".join(f"{name} is {level}" for name, level in references.items())
    facts["data"] = counted(len(response.rows), "row")
    facts |= {"route": model.route, "precision": model.precision}
    notes = list(notes)
    if specification.n_missing:
        notes.append(missing_note(specification.n_missing))
    if response.case is not None:
        notes.append(duplicates_note(len(response.y)))
    draws = model.scalars() | {f"{name} df": df for name, df in model.degrees.items()}
    marginals = {name: Sampled(values) for name, values in draws.items()}
    return tabulate(specification.formula, facts, marginals, prob, notes)
