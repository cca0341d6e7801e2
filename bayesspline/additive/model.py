"""What `gam` was asked to fit: a family, its designs and the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.additive.design import Design
from bayesspline.additive.formula import names
from bayesspline.additive.formula.expressions import Expression, Scope
from bayesspline.additive.formula.parsing import Parsed
from bayesspline.additive.frames import all_names, complete_rows, quantile_rows, read_frame
from bayesspline.additive.learning import Frozen, find
from bayesspline.additive.response import Response, per_row
from bayesspline.arrays import Floats
from bayesspline.data import arguments
from bayesspline.families import Family
from bayesspline.families.base import Parameter
from bayesspline.families.links import Log
from bayesspline.smoothing.priors import AMPLITUDE_SCALE
from bayesspline.terms.base import Input, Setting, Values
from bayesspline.terms.priors import Hyperparameter

SIGMA = "sigma: "


@dataclass(frozen=True, eq=False)
class Specification:
    """An additive model with its data.

    Inference works in standardised units, in which the mean's predictor is
    `centre` + `unit` * (columns @ coefficients) + offset, and sigma is `sigma_unit` at 1.

    Attributes
    ----------
    designs
        The mean's, and then that of log sigma if it has a formula.
    data
        A copy of the columns that they read, with all the user's rows.
    trials
        The name of the column of trials, if they were given by name.
    n_missing
        The number of rows that lack a value.
    mean_weight
        That of the cases, if weights are precisions, and else 1.
    """

    formula: str
    family: Family
    designs: tuple[Design, ...]
    data: pd.DataFrame | None
    response: Response
    trials: str | None
    n_missing: int
    centre: float
    unit: float
    mean_weight: float

    @property
    def conjugate(self) -> bool:
        """Whether there is one normal sigma. Prior sds are then multiples of it, as in `fit`."""
        return self.family.conjugate and len(self.designs) == 1

    @property
    def sigma_unit(self) -> float:
        """The user's sigma when the standardised one is 1."""
        return float(self.unit * self.mean_weight**0.5)

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        """The rows of theta: each design's, and then those of the family's parameters."""
        own = [
            replace(one, name=design.prefix + one.name)
            for design in self.designs
            for one in design.hyperparameters
        ]
        return own + [parameter.hyperparameter for parameter in self.constant_parameters]

    @property
    def constant_parameters(self) -> tuple[Parameter, ...]:
        """Those of the family's parameters that theta holds."""
        return self.family.parameters[self.conjugate or len(self.designs) > 1 :]

    def parameter_values(self, hyperparameters: Sequence[Any]) -> list[Any]:
        """`constant_parameters`, from values of their hyperparameters: arrays or tensors."""
        pairs = zip(self.constant_parameters, hyperparameters, strict=True)
        dispersion = self.family.parameters[: self.family.has_dispersion]
        return [
            one.value(raw * self.sigma_unit if one in dispersion else raw) for one, raw in pairs
        ]

    def parameters_at(self, theta: Floats) -> list[Floats]:
        """`constant_parameters`, at columns of theta."""
        pairs = zip(self.constant_parameters, self.split(theta)[-1], strict=True)
        return self.parameter_values([one.hyperparameter.value(own) for one, own in pairs])

    def theta_of(self, parameters: Mapping[str, Floats], size: int) -> Floats:
        """The inverse of `parameters_at`: the last rows of theta, for `size` draws by name."""
        dispersion, rows = self.family.parameters[: self.family.has_dispersion], []
        for one in self.constant_parameters:
            scale = one.scale(parameters[one.name]) / (self.sigma_unit if one in dispersion else 1)
            rows.append(one.hyperparameter.theta(np.maximum(scale, 1e-12)))
        return np.reshape(rows, (len(rows), size))

    @property
    def origins(self) -> tuple[float, float]:
        """The values of the mean's predictor, and of any second, at a standardised 0."""
        return self.centre, float(np.log(self.sigma_unit))

    def split[T: (Floats, list[Any])](self, theta: T) -> list[T]:
        """Values of the hyperparameters, as those of each design and then the rest."""
        ends = [0, *accumulate(len(design.hyperparameters) for design in self.designs), len(theta)]
        return [theta[first:last] for first, last in pairwise(ends)]

    @property
    def table(self) -> pd.DataFrame:
        """`data`, unless it was left out of the file from which the model came."""
        if self.data is None:
            raise ValueError(
                "This model was saved without its rows, which this call needs. Pass it a table if "
                "it takes one, or save the model with rows=True."
            )
        return self.data

    @cached_property
    def quantiles(self) -> pd.DataFrame:
        """Some quantiles of each column of numbers or dates, and each other's commonest label."""
        return quantile_rows(self.cases())

    @property
    def typical(self) -> pd.DataFrame:
        """Their middle row."""
        return self.quantiles.iloc[[len(self.quantiles) // 2]].reset_index(drop=True)

    @cached_property
    def sizes(self) -> Floats:
        """Numbers that have the least, the greatest and the mean of the rows' sizes."""
        sizes = self.response.row_sizes
        low, high = sizes.min(), sizes.max()
        return np.array([low, high, low if low == high else 3 * sizes.mean() - low - high])

    def cases(self) -> pd.DataFrame:
        """The rows of `data` that stand for the cases."""
        keep = np.zeros(len(self.table), dtype=bool)
        keep[self.response.rows[self.response.first]] = True
        return complete_rows(self.table, self.table.columns, keep)[0]

    def with_designs(self, designs: Sequence[Design]) -> Specification:
        """The same model with other designs."""
        return replace(self, designs=tuple(designs))


def specify(
    formulas: Mapping[str, Any],
    data: Any,
    family: Family,
    weights: Any,
    trials: Any,
    priors: Mapping[str, float],
    select: bool,
    variables: Mapping[str, Any],
) -> tuple[Specification, list[list[Values]]]:
    """Read the arguments of `gam`. Also returns what each design's terms read from the cases.

    `formulas` has the arguments "formula" and, if it is given, "sigma".
    """
    if "sigma" in formulas and not family.has_dispersion:
        raise ValueError(
            f"The {family.name} family has no dispersion for sigma= to model. For counts, the "
            "negative_binomial family has one."
        )
    parsed = [Parsed.of(text, name) for name, text in formulas.items()]
    noises = [sum(call.kind.is_noise for call in one.calls) for one in parsed]
    if noises[0] > family.conjugate or any(noises[1:]):
        raise ValueError(
            "ar() can come once, in the formula for the mean of a gaussian model. In other "
            "families, a smooth of time with many functions can take up serial correlation."
        )
    used = [name for one in parsed for name in one.names]
    trials_name = trials if isinstance(trials, str) else None
    table = read_frame(data, [*used, *([trials_name] if trials_name else [])])
    weights = per_row(data, table, 1.0 if weights is None else weights, "weights")
    trials = None if trials is None else per_row(data, table, trials, "trials")
    usable = (weights > 0) & (trials is None or ~np.isnan(trials))
    frame, rows = complete_rows(table, [name for name in used if name in table], usable)
    if len(rows) < 2:
        raise ValueError(
            "There are no rows to fit: nearly all have a missing value or a weight of zero."
        )
    n_missing = len(table) - len(rows) - int(np.count_nonzero(weights == 0))

    scope, y = Scope(all_names(data), variables, len(table)), parsed[0].response
    assert y is not None
    expression = Expression.learn(y, names.shown(y), frame, scope, predicted=False)
    y_values = expression.evaluate(frame)
    family = family.for_response(y_values, expression.text)
    response = Response.read(Input(expression.text, y_values), rows, family, weights, trials)
    frozen = dict(zip(["", SIGMA], (Frozen.of(one, frame, scope) for one in parsed), strict=False))
    columns = list(dict.fromkeys(name for one in frozen.values() for name in one.columns))
    if family.conjugate:
        response = response.without_duplicates([frame[name] for name in columns])
    if response.case is not None:
        frame = frame.iloc[response.first].reset_index(drop=True)

    designs, covariates = _learn(frozen, frame, family, response, priors, select)
    lam_unit = float(response.size.mean()) if family.conjugate else 1.0
    start = family.start(response.y, response.size) - designs[0].offset(covariates[0])
    for name in set(table) - {*columns, trials_name}:
        del table[name]
    model = Specification(
        formulas["formula"],
        family,
        tuple(designs),
        table,
        response,
        trials_name,
        n_missing,
        float(start.mean()),
        family.link.unit(start),
        lam_unit,
    )
    return model, covariates


def _learn(
    frozen: Mapping[str, Frozen],
    frame: pd.DataFrame,
    family: Family,
    response: Response,
    priors: Mapping[str, float],
    select: bool,
) -> tuple[list[Design], list[list[Values]]]:
    """The design for each prefix, and its covariates."""
    if SIGMA in frozen and [] not in frozen[SIGMA].products:
        raise ValueError("The formula for sigma needs its intercept, which carries the units of y.")
    if family.needs_intercept and [] not in frozen[""].products:
        raise ValueError(
            f"The {family.name} family needs the intercept, which places its cutpoints."
        )
    known = {k: v for prefix, one in frozen.items() for k, v in one.spellings(prefix).items()}
    scales = {}
    for key, scale in priors.items():
        # One level of a term, as in "s(x, by=f)[a]", is checked when the levels are known.
        name, bracket, level = str(key).rpartition(")[")
        name, level = (name + ")", "[" + level) if bracket and key not in known else (key, "")
        scale = arguments.positive(f"priors[{key!r}]", scale)
        scales[find(name, known, "A key of priors") + level] = scale
    weights = response.size if family.conjugate else response.frequency
    lam_unit = float(weights.mean()) if family.conjugate else 1.0
    scale = AMPLITUDE_SCALE if family.conjugate and SIGMA not in frozen else family.link.prior_scale
    settings = {
        "": Setting("", {}, weights, scale, lam_unit=lam_unit, select=select),
        SIGMA: Setting("", {}, weights, Log.prior_scale, select=select),
    }
    designs, covariates = [], []
    for prefix, one in frozen.items():
        own = {k.removeprefix(prefix): v for k, v in scales.items() if k.startswith(prefix)}
        terms, sources, values = zip(*one.learn(frame, settings[prefix], own), strict=True)
        designs.append(Design.of(terms, sources, values, prefix, family.conjugate and not prefix))
        covariates.append(list(values))
        known |= {prefix + term.label: [] for term in terms}
    for name in scales:
        arguments.one_of("A key of priors", name, known)
    return designs, covariates
