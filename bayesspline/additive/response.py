"""The rows of a table that a model can use, and their y, weights and trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.arrays import Floats, Ints
from bayesspline.data import arguments
from bayesspline.data.columns import check_aligned, read_numbers, select
from bayesspline.data.observations import read_weights
from bayesspline.data.reduction import reduce
from bayesspline.families import Family
from bayesspline.terms.base import Input


def per_row(data: Any, frame: pd.DataFrame, value: Any, name: str) -> Floats:
    """Read `weights` or `trials`: one number, a column or its name. `frame` is `data`, as read."""
    if arguments.is_number(value):
        value = np.full(len(frame), value)
    values = select(data, value, name)[0]
    check_aligned({"data": frame, name: values})
    numbers = read_weights(values) if name == "weights" else read_numbers(values, name)
    if len(numbers) != len(frame):
        raise ValueError(f"The data have {len(frame)} rows, but {name} has length {len(numbers)}.")
    return numbers


def ties(columns: Sequence[Any]) -> Ints | None:
    """A number for each row, which rows that agree in all the columns share. None if none do."""
    if any(np.diff(np.sort(column)).all() for column in columns if column.dtype == float):
        return None
    tie = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        tie = pd.factorize(tie * len(tie) + pd.factorize(column)[0])[0]
    return tie


@dataclass(frozen=True)
class Response:
    """The cases of a model: its usable rows, or whole ties where ties are duplicates.

    Attributes
    ----------
    size, frequency
        As `Family.read_sizes` gives them.
    rows
        The position of each usable row in the user's table.
    case
        The case of each usable row, or None if each is one.
    facts
        What a summary should say of how y was read.
    """

    y: Floats
    size: Floats
    frequency: Floats
    rows: Ints
    case: Ints | None
    facts: dict[str, str]

    @classmethod
    def read(
        cls,
        given: Input,
        rows: Ints,
        family: Family,
        weights: Floats,
        trials: Floats | None,
    ) -> Response:
        """Read the y that is `given` at the usable `rows`."""
        size, frequency = family.read_sizes(weights[rows], None if trials is None else trials[rows])
        y, facts = family.read_response(given.values, given.text)
        if np.isnan(y).any():
            raise ValueError(f"{given.text} is undefined in some rows.")
        family.check(y, size, given.text)
        return cls(y, size, frequency, rows, None, facts)

    def without_duplicates(self, covariates: list[pd.Series]) -> Response:
        """If y varies within no tie of the covariates, make each tie one case, as `fit` does."""
        tie = ties(covariates) if covariates else None
        if tie is None:
            return self
        order = np.argsort(tie)
        counts = reduce(tie[order] * 1.0, self.y[order], self.size[order], np.empty_like(order))[0]
        n_rows, n_cases, _ = counts
        if n_cases == n_rows:
            return self
        merged = replace(self, case=tie, size=np.bincount(tie, self.size))
        return replace(merged, y=self.y[merged.first], frequency=self.frequency[merged.first])

    @property
    def first(self) -> Ints | slice:
        """The place of each case's first row among the usable rows."""
        return slice(None) if self.case is None else np.unique(self.case, return_index=True)[1]

    def by_row(self, values: Floats) -> Floats:
        """Take a value for each case to a value for each usable row."""
        return values if self.case is None else values[self.case]

    @property
    def row_sizes(self) -> Floats:
        """The sizes of the usable rows. A case's is shared evenly among its rows."""
        return self.size if self.case is None else self.by_row(self.size / np.bincount(self.case))
