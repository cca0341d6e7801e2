"""An additive model with its data: the response, the family and the predictors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.additive.families import LOG_SCALE, Binomial, Family, Gaussian
from bayesspline.additive.formula import Parsed, needed_columns
from bayesspline.additive.predictor import Predictor, Scale
from bayesspline.arrays import Floats, Ints
from bayesspline.inputs import arguments
from bayesspline.inputs.columns import check_aligned, column_names, read_numbers, select
from bayesspline.inputs.groups import Levels, read_labels
from bayesspline.inputs.observations import read_weights
from bayesspline.posterior.priors import AMPLITUDE_SCALE


def read_frame(data: Any) -> pd.DataFrame:
    """Any table, as a pandas one."""
    if isinstance(data, pd.DataFrame):
        return data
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


@dataclass
class Response:
    """The usable rows. `size` is the trials or Gaussian weights, and `power` the other weights."""

    label: str
    y: Floats
    size: Floats
    power: Floats
    used: Ints
    total: int
    missing: int


class Specification:
    """What `gam` was asked to fit.

    The mean's predictor is `centre` + `unit` * (columns @ coefficients) + offset. With one
    Gaussian sigma, the prior sds are multiples of it, as in `fit`.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        family: Family,
        sigma: str | None,
        weights: Any,
        trials: Any,
        priors: Mapping[str, float],
        context: Mapping[str, Any],
    ) -> None:
        self.formula, self.family, self._priors = formula, family, priors
        if sigma is not None and not isinstance(family, Gaussian):
            raise ValueError("sigma= is for the gaussian family.")
        if trials is not None and not isinstance(family, Binomial):
            raise ValueError("trials= is for the binomial family.")
        self._parsed = [
            Parsed.of(formula, "formula"),
            *([] if sigma is None else [Parsed.of(sigma, "sigma")]),
        ]
        frame = read_frame(data)
        names = list(dict.fromkeys(name for parsed in self._parsed for name in parsed.names))
        # A variable of the caller's that happens to share a missing column's name is no substitute.
        self.context = {
            name: context[name]
            for name in names
            if name in context
            and name not in frame
            and name != "np"
            and np.size(context[name]) != len(frame)
        }
        self.columns = needed_columns(names, frame, self.context)
        self.trials = trials if isinstance(trials, str) else None
        self._read_response(frame, weights, trials)
        self.conjugate = isinstance(family, Gaussian) and sigma is None
        self.build({})
        known = [
            p.prefix + name
            for p in self.predictors
            for name in dict.fromkeys([*p.owners, *(t.call.label for t in p.terms)])
        ]
        for name in priors:
            arguments.one_of("A key of priors", name, known)

    def _read_response(self, frame: pd.DataFrame, weights: Any, trials: Any) -> None:
        extras = {}
        for name, value in ("weights", weights), ("trials", trials):
            if value is None or arguments.is_number(value):
                value = np.full(len(frame), 1.0 if value is None else value)
            values = select(frame, value, name)[0]
            check_aligned({"data": frame, name: values})
            extras[name] = read_weights(values) if name == "weights" else read_numbers(values, name)
            if len(extras[name]) != len(frame):
                raise ValueError(
                    f"The data have {len(frame)} rows, but {name} has length {len(extras[name])}."
                )
        self.frame, used = complete_rows(
            frame, self.columns, (extras["weights"] > 0) & ~np.isnan(extras["trials"])
        )
        if len(used) < 2:
            raise ValueError(
                "There are no rows to fit: nearly all have a missing value or a weight of zero."
            )
        expression = self._parsed[0].response
        assert expression is not None
        y = expression.evaluate(self.frame, self.context)
        if isinstance(self.family, Binomial) and pd.Series(y).dtype.kind not in "biuf":
            levels = Levels.of(labels := read_labels(y, expression.text))
            if len(levels) != 2:
                raise ValueError(
                    f"{expression.text} has {len(levels)} levels, and a binary response needs two."
                )
            y = levels.codes(labels)
        y = read_numbers(y, expression.text)
        weights = extras["weights"][used]
        trials = extras["trials"][used]
        if np.isnan(y).any():
            raise ValueError(f"{expression.text} is undefined in some rows.")
        size, power = (weights, trials) if isinstance(self.family, Gaussian) else (trials, weights)
        self.family.check(y, size, expression.text)
        missing = len(frame) - len(used) - int(np.count_nonzero(extras["weights"] == 0))
        self.response = Response(expression.text, y, size, power, used, len(frame), missing)

    def build(self, growth: Mapping[str, int]) -> None:
        """Make the predictors, with the named terms' default bases so many times larger."""
        response = self.response
        gaussian = isinstance(self.family, Gaussian)
        weights = response.size if gaussian else response.power
        self.weight_unit = float(weights.mean()) if gaussian else 1.0
        shared = self.frame, self.context, weights, self._priors
        self.predictors = [
            Predictor(
                self._parsed[0],
                *shared,
                growth,
                AMPLITUDE_SCALE if self.conjugate else self.family.scale,
                gaussian,
                "",
                self.weight_unit,
            )
        ]
        for parsed in self._parsed[1:]:
            own = {
                name.removeprefix("sigma: "): factor
                for name, factor in growth.items()
                if name.startswith("sigma: ")
            }
            self.predictors.append(Predictor(parsed, *shared, own, LOG_SCALE, False, "sigma: "))
            if not self.predictors[1].ordinary.intercept:
                raise ValueError(
                    "The formula for sigma needs its intercept, which carries the units of y."
                )
        mean = self.predictors[0]
        start = self.family.start(response.y, response.size) - mean.rows.offset
        self.centre = float(start.mean()) * mean.ordinary.intercept
        self.unit = (float(start.std()) or 1.0) if gaussian else 1.0

    @property
    def sigma_unit(self) -> float:
        """The user's sigma when the standardised one is 1."""
        return float(self.unit * self.weight_unit**0.5)

    def new_size(self, frame: pd.DataFrame, rows: slice) -> Floats:
        """The trials, or the Gaussian weight, of new observations."""
        size = self.response.size
        if self.trials is not None:
            trials = read_numbers(frame[self.trials].iloc[rows], self.trials)
            Family.check(self.family, trials, trials, self.trials)
            return trials
        if isinstance(self.family, Binomial) and size.min() < size.max():
            raise ValueError("To predict counts, fit with trials= as the name of a column.")
        return np.array([size.mean()])

    @property
    def scales(self) -> list[Scale]:
        """The hyperparameters. A negative binomial's last one is 1 / sqrt(shape)."""
        scales = [scale for predictor in self.predictors for scale in predictor.scales]
        return scales + [Scale("dispersion", 1.0)] * (self.family.extra == "shape")

    def split(self, log_scales: Floats) -> list[Floats]:
        """The rows of each predictor's scales, and then the rest."""
        return np.split(
            log_scales, np.cumsum([len(predictor.scales) for predictor in self.predictors])
        )


@dataclass
class Draws:
    """Equally weighted posterior draws, along the last axis, in standardised units.

    `noise` is the one Gaussian sigma of a row of mean weight, and else ones.
    """

    log_scales: Floats
    coefs: list[Floats]
    noise: Floats
    route: str
    precision: str
