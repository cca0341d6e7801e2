"""The ordinary terms of a formula, whose columns formulaic makes."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.materializers.types import FactorValues
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as Product
from formulaic.transforms.contrasts import TreatmentContrasts

from bayesspline.arrays import Floats
from bayesspline.basis.base import MAX_SIZE
from bayesspline.data import arguments
from bayesspline.data.columns import read_numbers
from bayesspline.data.groups import Levels, is_factor, read_labels
from bayesspline.terms.base import Inputs, Term, Values
from bayesspline.terms.priors import Prior

# The sds of the weak priors on a column of unit size, and on the intercept.
_WEAK_SD, _WEAK_INTERCEPT_SD = 2.5, 5.0
INTERCEPT = "1"
_FEW_LEVELS = 100


def _levels(values: Any, text: str) -> Levels | None:
    """A factor's levels, or None for numbers. True and False are numbers unless marked by C()."""
    if isinstance(values, dict) or np.ndim(values) > 1 or not is_factor(values):
        return None
    labels = read_labels(values, text)
    if isinstance(values, FactorValues):
        return Levels.of(labels)
    if labels.dtype.kind in "mM" or labels.inferred_type in ("date", "datetime", "period"):
        raise TypeError(
            f"The ordinary term {text} holds dates or durations. Convert it to numbers, or write "
            f"s({text}) for a curve or C({text}) for levels."
        )
    return None if labels.dtype.kind == "b" else Levels.of(labels)


def _as_fitted(values: Any, text: str, levels: Levels | None) -> Any:
    """A factor's values, of the kind that was fitted, whatever type they come in."""
    if levels is None:
        several = isinstance(values, dict) or np.ndim(values) > 1
        return values if several else read_numbers(values, text)
    codes = levels.known_codes(read_labels(values, text), text)
    column = pd.Series(pd.Categorical.from_codes(codes, levels.labels))
    marks = getattr(values, "__formulaic_metadata__", None)
    return column if marks is None else FactorValues(column, metadata=marks)


def _matrix(
    products: Sequence[Sequence[str]], inputs: Inputs, levels: Mapping[str, Levels | None]
) -> Any:
    factors = {text: _as_fitted(inputs[text].values, text, own) for text, own in levels.items()}
    one = [Factor(INTERCEPT, eval_method="literal")]
    formula = SimpleFormula(
        Product([Factor(text, eval_method="lookup") for text in texts] or one) for texts in products
    )
    spec = ModelSpec(formula=formula, output="numpy", na_action="ignore")
    rows = pd.DataFrame(index=range(len(inputs[INTERCEPT].values)))
    return spec.get_model_matrix(rows, context=factors)


def _references(spec: ModelSpec, levels: Mapping[str, Levels | None]) -> Iterator[tuple[str, Any]]:
    for text in (text for text, own in levels.items() if own is not None):
        coding = spec.encoder_state.get(text, (None, {}))[1].get("contrasts")
        reduced = any(f"{text}[T." in name for name in spec.column_names)
        if reduced and isinstance(coding.contrasts, TreatmentContrasts):
            yield text, coding.contrasts.get_drop_field(coding.levels, reduced_rank=False)


def _finite(matrix: Any, names: Sequence[str]) -> Floats:
    columns = np.asarray(matrix, dtype=float)
    finite = np.isfinite(columns).all(axis=0)
    if not finite.all():
        raise ValueError(
            f"The term {names[int(finite.argmin())]} is infinite or undefined in some rows."
        )
    return columns


def _constant(name: str) -> ValueError:
    return ValueError(
        f"The term {name} is constant in these rows, so its effect cannot be estimated."
    )


def _refuse_large(products: Sequence[Sequence[str]], levels: Mapping[str, Any], rows: int) -> None:
    widths = [math.prod(len(levels[text] or "..") - 1 for text in texts) for texts in products]
    if sum(widths) > MAX_SIZE:
        largest = ":".join(products[int(np.argmax(widths))])
        raise ValueError(
            f"The ordinary terms have at least {sum(widths):,} coefficients, and the limit is "
            f"{MAX_SIZE:,}. For so many combinations, write re({largest})."
        )
    arguments.refuse_large_matrix(rows, sum(widths), "The columns of the ordinary terms")


@dataclass(frozen=True, eq=False)
class Ordinary(Term):
    """All the ordinary terms. Their columns are centred where there is an intercept, and scaled.

    Its inputs are the factors by their text, and under `INTERCEPT` anything as long as the rows.

    Attributes
    ----------
    formula, products
        The factors of each term, and of each column.
    means
        Those of the columns as they are made, which are zero if they are centred.
    """

    formula: Sequence[Sequence[str]]
    products: list[list[str]]
    names: list[str]
    reference_levels: dict[str, Any]
    factors: Mapping[str, Levels | None]
    centres: Floats
    units: Floats
    means: Floats

    @classmethod
    def of(cls, products: Sequence[Sequence[str]], inputs: Inputs) -> tuple[Ordinary, Values]:
        """Learn products of factors, and read their rows. An empty product is the intercept."""
        rows = len(inputs[INTERCEPT].values)
        levels = {text: _levels(inputs[text].values, text) for texts in products for text in texts}
        _refuse_large(products, levels, rows)
        matrix = _matrix(products, inputs, levels)
        spec = matrix.model_spec
        columns, intercept = _finite(matrix, spec.column_names), () in map(tuple, products)
        for name, column in zip(spec.column_names, columns.T, strict=True):
            low, high = column.min(), column.max()
            if low < high:
                arguments.check_span(name, low, high)
            elif name != "Intercept" and (intercept or not low):
                raise _constant(name)
        for structure in spec.structure:
            if not structure.columns:
                raise _constant(str(structure.term))
        is_intercept = np.array([name == "Intercept" for name in spec.column_names], dtype=bool)
        centres = np.where(intercept & ~is_intercept, columns.mean(axis=0), 0.0)
        columns = columns - centres
        units = np.sqrt(np.mean(columns**2, axis=0))
        columns = columns / units
        means = columns.mean(axis=0)
        prior = Prior.weak(np.where(is_intercept, _WEAK_INTERCEPT_SD, _WEAK_SD))
        by_column = [
            [factor.expr for factor in structure.term.factors if factor.expr != INTERCEPT]
            for structure in spec.structure
            for _ in structure.columns
        ]
        layout = products, by_column, list(spec.column_names), dict(_references(spec, levels))
        return cls("", prior, *layout, levels, centres, units, means), Values(columns)

    def with_sds(self, sds: Mapping[str, float]) -> Ordinary:
        """Give the coefficients of some terms normal priors, with sds per unit of their columns."""
        sd = np.array([sds.get(owner, np.inf) for owner in self.owners])
        return replace(self, prior=replace(self.prior, fixed=(sd * self.units) ** -2.0))

    def read(self, inputs: Inputs) -> Values:
        rows = len(inputs[INTERCEPT].values)
        if not self.factors:
            return Values(np.ones((rows, self.width)))
        matrix = _matrix(self.formula, inputs, self.factors)
        return Values((_finite(matrix, self.column_names) - self.centres) / self.units)

    def columns(self, values: Values) -> Floats:
        return values.x

    @property
    def column_names(self) -> Sequence[str]:
        return self.names

    @property
    def owners(self) -> Sequence[str]:
        return [":".join(product) or INTERCEPT for product in self.products]

    def coefficients(self, coef: Floats) -> dict[str, Floats]:
        coef = coef / self.units[:, None]
        out = dict(zip(self.column_names, coef, strict=True))
        if "Intercept" in out:
            out["Intercept"] = out["Intercept"] - self.centres @ coef
        return out

    def references(self) -> Iterator[tuple[str, Any]]:
        yield from self.reference_levels.items()


@dataclass(frozen=True, eq=False)
class LargeFactor(Term):
    """The main effect of a factor with many levels, at a cost that is linear in their number.

    Its groups are the levels after the first, whose rows have a column of zeros. `shares` has
    the share of the rows in each.
    """

    factor: Levels
    shares: Floats

    @classmethod
    def find(
        cls, products: Sequence[Sequence[str]], inputs: Inputs, sds: Mapping[str, float]
    ) -> Iterator[LargeFactor]:
        """The large factors that have the default coding, and are in no interaction."""
        uses = Counter(text for texts in products for text in texts)
        for text in (texts[0] for texts in products if len(texts) == 1 and [] in products):
            if uses[text] == 1 and "," not in text:
                levels = _levels(inputs[text].values, text)
                if levels is not None and len(levels) > _FEW_LEVELS:
                    precision = sds.get(text, np.inf) ** -2.0 * len(levels)
                    prior = replace(Prior.weak([_WEAK_SD]), fixed=np.array([precision]))
                    codes = levels.codes(read_labels(inputs[text].values, text))
                    yield cls(text, prior, levels, np.bincount(codes)[1:] / len(codes))

    @property
    def levels(self) -> Levels:
        return Levels(self.factor.labels[1:])

    @property
    def is_random(self) -> bool:
        return False

    def read(self, inputs: Inputs) -> Values:
        text, given = inputs["groups"]
        codes = self.factor.known_codes(read_labels(given, text), text)
        return Values((codes > 0) * len(self.factor) ** 0.5, codes=np.maximum(codes - 1, 0))

    def columns(self, values: Values) -> Floats:
        return values.x[:, None]

    def average(self, coef: Floats) -> Floats:
        return np.asarray(self.shares @ coef[:, 0] * len(self.factor) ** 0.5)

    def coefficients(self, coef: Floats) -> dict[str, Floats]:
        names = (f"{self.label}[T.{level}]" for level in self.levels.labels)
        return dict(zip(names, coef[:, 0] * len(self.factor) ** 0.5, strict=True))

    def references(self) -> Iterator[tuple[str, Any]]:
        yield self.label, self.factor.labels[0]
