"""An additive model with its data: the response, the family and the predictors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.additive.families import LOG_SCALE, Binomial, Family, Gaussian
from bayesspline.additive.formula import Parsed, needed_columns
from bayesspline.additive.predictor import Predictor, Scale
from bayesspline.additive.response import Response, read_frame
from bayesspline.arrays import Floats
from bayesspline.data import arguments
from bayesspline.data.columns import read_numbers
from bayesspline.smoothing.priors import AMPLITUDE_SCALE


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
        right = {name for parsed in self._parsed for name in parsed.covariates}
        self.covariates = [name for name in self.columns if name in right]
        self.trials = trials if isinstance(trials, str) else None
        expression = self._parsed[0].response
        assert expression is not None
        self.response = Response.read(
            expression, frame, self.columns, self.context, family, weights, trials
        )
        if isinstance(family, Gaussian):
            self.response = self.response.without_duplicates(self.covariates)
        self.conjugate = isinstance(family, Gaussian) and sigma is None
        self.build({})
        known = [
            p.prefix + name
            for p in self.predictors
            for name in dict.fromkeys([*p.owners, *(t.call.label for t in p.terms)])
        ]
        for name in priors:
            arguments.one_of("A key of priors", name, known)

    def build(self, growth: Mapping[str, int]) -> None:
        """Make the predictors, with the named terms' default bases so many times larger."""
        response = self.response
        gaussian = isinstance(self.family, Gaussian)
        weights = response.size if gaussian else response.power
        self.weight_unit = float(weights.mean()) if gaussian else 1.0
        shared = response.frame, self.context, weights, self._priors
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
        # Where no intercept can take the centre back, these coefficients do.
        self.level = mean.constant() if gaussian and not mean.ordinary.intercept else None
        self.centre = float(start.mean()) * (mean.ordinary.intercept or self.level is not None)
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
        return np.array([self.response.typical_size])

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

    def __post_init__(self) -> None:
        # Predictions read each coefficient's draws in one run.
        self.coefs = [np.ascontiguousarray(coef) for coef in self.coefs]
