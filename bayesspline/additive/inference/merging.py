"""Equal rows as one row with a frequency, which shortens every pass over the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesspline.additive.model import Specification
from bayesspline.additive.response import ties
from bayesspline.arrays import Floats, Ints
from bayesspline.terms.base import Values

# Fewer rows are not worth the search.
_MANY = 500


def equal_rows(covariates: Sequence[Values], *others: Floats) -> Ints | None:
    """`ties`, for all that some terms have read, and for other columns."""
    arrays = (one for values in covariates for one in (values.x, values.multiplier, values.codes))
    columns = [own for one in arrays if one is not None for own in one.reshape(len(one), -1).T]
    return ties([*reversed(columns), *others])


def subset(
    model: Specification, covariates: Sequence[Sequence[Values]], cases: Ints
) -> tuple[Specification, Sequence[Sequence[Values]]]:
    """The same model for some of its cases, as far as inference needs it."""
    response = model.response
    parts = {name: getattr(response, name)[cases] for name in ("y", "size", "frequency")}
    own = [[values[cases] for values in read] for read in covariates]
    return replace(model, response=replace(response, **parts)), own


def merged(
    model: Specification, covariates: Sequence[Sequence[Values]]
) -> tuple[Specification, Sequence[Sequence[Values]]]:
    """The same likelihood from fewer rows, in a family whose weights are frequencies."""
    response = model.response
    if model.family.conjugate or len(response.y) < _MANY:
        return model, covariates
    tie = equal_rows([values for read in covariates for values in read], response.y, response.size)
    if tie is None:
        return model, covariates
    first, frequency = np.unique(tie, return_index=True)[1], np.bincount(tie, response.frequency)
    model, covariates = subset(model, covariates, first)
    return replace(model, response=replace(model.response, frequency=frequency)), covariates
