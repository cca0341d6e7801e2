"""The rows of a table that a model can use, and their y, weights and trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.additive.families import Binomial, Family, Gaussian
from bayesspline.additive.formula import Expression
from bayesspline.arrays import Floats, Ints
from bayesspline.data import arguments
from bayesspline.data.columns import (
    check_aligned,
    column_names,
    index_names,
    read_numbers,
    select,
)
from bayesspline.data.groups import Levels, read_labels
from bayesspline.data.observations import read_weights
from bayesspline.data.reduction import standardisation


def read_frame(data: Any) -> pd.DataFrame:
    """Any table, as a pandas one."""
    if isinstance(data, pd.DataFrame):
        names = [name for name in index_names(data) if name is not None and name not in data]
        levels = {name: data.index.get_level_values(name) for name in names}
        return pd.concat([data, pd.DataFrame(levels, data.index)], axis=1) if names else data
    if hasattr(data, "to_pandas"):
        return pd.DataFrame(data.to_pandas())
    columns = {name: data[name] for name in column_names(data)}
    return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])


def complete_rows(
    frame: pd.DataFrame, columns: list[str], keep: Any = True
) -> tuple[pd.DataFrame, Ints]:
    """The rows with no missing value in `columns`, and their positions."""
    frame = frame[columns]
    if frame.columns.has_duplicates:
        raise ValueError(
            f"The data have two columns named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    used = np.flatnonzero(frame.notna().all(axis=1).to_numpy() & keep)
    frame = (frame if len(used) == len(frame) else frame.iloc[used]).reset_index(drop=True)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            frame[name] = frame[name].cat.remove_unused_categories()
        elif pd.api.types.is_string_dtype(dtype) and dtype != "str":
            frame[name] = (
                frame[name].infer_objects()
                if pd.api.types.is_object_dtype(dtype)
                else frame[name].astype(object)
            )
    return frame, used


def _per_row(frame: pd.DataFrame, value: Any, name: str) -> Floats:
    """Read `weights` or `trials`: nothing, one number, a column or its name."""
    if value is None or arguments.is_number(value):
        value = np.full(len(frame), 1.0 if value is None else value)
    values = select(frame, value, name)[0]
    check_aligned({"data": frame, name: values})
    numbers = read_weights(values) if name == "weights" else read_numbers(values, name)
    if len(numbers) != len(frame):
        raise ValueError(f"The data have {len(frame)} rows, but {name} has length {len(numbers)}.")
    return numbers


def _read_y(values: Any, label: str, family: Family) -> Floats:
    if isinstance(family, Binomial) and pd.Series(values).dtype.kind not in "biuf":
        levels = Levels.of(labels := read_labels(values, label))
        if len(levels) != 2:
            raise ValueError(f"{label} has {len(levels)} levels, and a binary response needs two.")
        values = levels.codes(labels)
    y = read_numbers(values, label)
    if np.isnan(y).any():
        raise ValueError(f"{label} is undefined in some rows.")
    return y


@dataclass(frozen=True)
class Response:
    """The cases of a model: its usable rows, or whole ties where ties are duplicates.

    Attributes
    ----------
    frame, used
        Their columns, and their positions in the user's table.
    size, power
        The trials or the Gaussian weights, and the other families' weights.
    rows, case
        The positions of all the usable rows, and the case of each.
    n_missing
        The number of rows that lack a value.
    """

    frame: pd.DataFrame
    used: Ints
    y: Floats
    size: Floats
    power: Floats
    rows: Ints
    case: Ints | slice
    n_missing: int

    @classmethod
    def read(
        cls,
        expression: Expression,
        data: pd.DataFrame,
        columns: list[str],
        context: Mapping[str, Any],
        family: Family,
        weights: Any,
        trials: Any,
    ) -> "Response":
        """Read y from the rows of `data` that have all of `columns`."""
        weights = _per_row(data, weights, "weights")
        trials = _per_row(data, trials, "trials")
        frame, used = complete_rows(data, columns, (weights > 0) & ~np.isnan(trials))
        if len(used) < 2:
            raise ValueError(
                "There are no rows to fit: nearly all have a missing value or a weight of zero."
            )
        y = _read_y(expression.evaluate(frame, context), expression.text, family)
        size, power = (weights, trials) if isinstance(family, Gaussian) else (trials, weights)
        family.check(y, size[used], expression.text)
        missing = len(data) - len(used) - int(np.count_nonzero(weights == 0))
        return cls(frame, used, y, size[used], power[used], used, slice(None), missing)

    def without_duplicates(self, covariates: list[str]) -> "Response":
        """If Gaussian y varies within no tie of the covariates, make each tie one case."""
        _, scale, _, same_y = standardisation(self.y.min(), self.y.max())
        numeric = (
            self.frame[name].to_numpy() for name in covariates if self.frame[name].dtype == float
        )
        if not covariates or any(np.diff(np.sort(values)).all() for values in numeric):
            return self
        tie = self.frame.groupby(covariates, sort=False, observed=True).ngroup().to_numpy()
        first = np.flatnonzero(np.diff(np.maximum.accumulate(tie), prepend=-1))
        if len(first) == len(tie) or np.abs(self.y - self.y[first][tie]).max() > same_y * scale:
            return self
        return replace(
            self,
            frame=self.frame.iloc[first].reset_index(drop=True),
            used=self.used[first],
            y=self.y[first],
            size=np.bincount(tie, self.size),
            power=self.power[first],
            case=tie,
        )

    @property
    def n_rows(self) -> int:
        """The number of usable rows."""
        return len(self.rows)

    @property
    def typical_size(self) -> float:
        """The mean of `size` over the rows."""
        return float(self.size.sum() / self.n_rows)
