"""What the summary of an additive model says."""

from collections.abc import Iterator

import numpy as np

from bayesspline.additive.drawn import Drawn
from bayesspline.curves.marginals import Sampled
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.single import adequacy
from bayesspline.single.report import counted, duplicates_note, missing_note

# A variance this many times the family's makes intervals a fifth too narrow.
_OVERDISPERSED = 1.5
# A numeric by= with from three up to this many whole values may be meant as a factor.
_MOST_LEVELS = 12


def summarise(drawn: Drawn, basis_notes: list[str], prob: float) -> Summary:
    """The summary of a model, after the notes that choosing its bases left."""
    model = drawn.model
    facts = {
        "family": model.family.name,
        "data": counted(model.response.n_rows, "row"),
        "route": drawn.draws.route,
        "precision": drawn.draws.precision,
    }
    notes = [*basis_notes, *_data_notes(drawn), *_by_notes(drawn), *_dispersion_notes(drawn)]
    draws = drawn.scalars | {f"{name} df": df for name, df in drawn.degrees.items()}
    marginals = {name: Sampled(values) for name, values in draws.items()}
    return tabulate(model.formula, facts, marginals, prob, notes)


def _data_notes(drawn: Drawn) -> Iterator[str]:
    response = drawn.model.response
    if response.n_missing:
        yield missing_note(response.n_missing)
    if len(response.y) < response.n_rows:
        yield duplicates_note(len(response.y))


def _by_notes(drawn: Drawn) -> Iterator[str]:
    for predictor in drawn.model.predictors:
        for term, (_, factor, *_) in predictor.rows.values.items():
            if factor is None or term.by is not None:
                continue
            if (factor % 1 == 0).all() and 2 < len(np.unique(factor)) <= _MOST_LEVELS:
                by = term.call.parts["by"]
                yield (
                    f"{by} holds numbers, so it multiplies one curve in {term.label}. For a curve "
                    f"at each of its values, write by=C({by})."
                )


def _dispersion_notes(drawn: Drawn) -> Iterator[str]:
    family, size = drawn.model.family, drawn.model.response.size
    if family.extra or (family.name == "binomial" and size.max() == 1):
        return
    df = len(drawn.model.predictors[0].ordinary.names) + sum(map(np.mean, drawn.degrees.values()))
    ratio, chance = drawn.approximation.dispersion(drawn.averages[0], df)
    if ratio > _OVERDISPERSED and chance < adequacy.LEVEL:
        poisson = family.name == "poisson"
        remedy = 'Use family="negative_binomial"' if poisson else "Add re() of a label for each row"
        yield (
            f"y has {ratio:.1f} times the variance that the {family.name} family allows, so the "
            f"intervals are too narrow. {remedy}."
        )
