"""The terms of a model: each makes columns from a table, and says what prior they have."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning

from bayesspline.additive.formula import Expression
from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis, bind
from bayesspline.basis.splines import BSpline, PeriodicSpline
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column, read_numbers
from bayesspline.data.groups import Levels, read_labels
from bayesspline.solvers.spectral.modes import Modes

START_SIZE, START_GROUP_SIZE = 20, 10
_NOT_NUMBERS = "An ordinary term holds dates or other objects. Convert it to numbers, or use s()."
_ONLY = {"x": None, "by": None, "groups": None, "lam": None}


class Values(NamedTuple):
    """What a term reads from each row: x, a factor on its columns, and a group's code and label."""

    x: Floats
    factor: Floats | None = None
    codes: Ints | None = None
    labels: Any = None


class Ordinary:
    """formulaic's columns, centred where there is an intercept, and scaled."""

    def __init__(self, formula: Any, frame: pd.DataFrame, context: Mapping[str, Any]) -> None:
        spec = ModelSpec(formula=formula, output="numpy", na_action="ignore")
        try:
            matrix = spec.get_model_matrix(frame, context=context)
        except TypeError:
            raise TypeError(_NOT_NUMBERS) from None
        self._spec = matrix.model_spec
        read = {str(name) for name in self._spec.variables_by_source.get("data", ())}
        self._dtypes = {name: dtype for name, dtype in frame.dtypes.items() if name in read}
        if "Intercept" in read:
            raise ValueError("A covariate cannot be named Intercept. Rename the column.")
        self.names = list(self._spec.column_names)
        columns = np.asarray(matrix)
        if columns.dtype.kind not in "biuf":
            raise TypeError(_NOT_NUMBERS)
        self.owners = [
            str(term) for term, places in self._spec.term_indices.items() for _ in places
        ]
        self.intercept = "Intercept" in self.names
        columns = columns.astype(float)
        for name, column in zip(self.names, columns.T, strict=True):
            if not np.isfinite(column).all():
                raise ValueError(f"The term {name} is infinite or undefined in some rows.")
            low, high = column.min(), column.max()
            if low < high:
                arguments.check_span(name, low, high)
            elif name != "Intercept" and (self.intercept or not low):
                raise ValueError(
                    f"The term {name} is constant in these rows, so its effect cannot be estimated."
                )
        for term, places in self._spec.term_indices.items():
            if not places:
                raise ValueError(
                    f"The term {term} is constant in these rows, so its effect cannot be estimated."
                )
        self.centres = (
            columns.mean(axis=0) * self.intercept * np.not_equal(self.names, "Intercept")
            if self.names
            else np.empty(0)
        )
        self.scales = np.sqrt(np.mean((columns - self.centres) ** 2, axis=0))
        self.fitted = (columns - self.centres) / self.scales

    def columns(self, frame: pd.DataFrame, context: Mapping[str, Any]) -> Floats:
        """The columns for new rows."""
        # formulaic reads each column's kind afresh, and would take numbered levels for numbers.
        frame = frame.copy(deep=False)
        for name, dtype in self._dtypes.items():
            if dtype.kind in "biuf":
                numbers = read_numbers(frame[name], name)
                frame[name] = (
                    numbers.astype(bool)
                    if dtype.kind == "b"
                    else frame[name]
                    if frame[name].dtype.kind in "iu"
                    else numbers
                )
            elif dtype.kind == "O":
                frame[name] = frame[name].astype("category")
        for factor, (_, state) in self._spec.encoder_state.items():
            if (
                "categories" in state
                and factor in frame
                and len(new := set(frame[factor]) - set(state["categories"]))
            ):
                raise ValueError(
                    f"{factor} has the level {new.pop()!r}, which the fit never saw. It knows "
                    f"{list(state['categories'])[:20]}. Only re() and groups= predict new levels."
                )
        with warnings.catch_warnings(action="error", category=DataMismatchWarning):
            try:
                columns = np.asarray(
                    self._spec.get_model_matrix(frame, context=context), dtype=float
                )
            except DataMismatchWarning as warning:
                levels = re.search(r"\{.*\}", str(warning))
                raise ValueError(
                    f"A factor has a level that the fit never saw: {(levels or [warning])[0]}. "
                    "Only re() and groups= predict new levels."
                ) from None
        if not np.isfinite(columns).all():
            name = self.names[int(np.isfinite(columns).all(axis=0).argmin())]
            raise ValueError(f"The term {name} is infinite or undefined in some rows.")
        return (columns - self.centres) / self.scales

    def unscaled(self, coef: Floats) -> Floats:
        """Draws of the coefficients, (columns, draws), for the columns as the user wrote them."""
        out = coef / self.scales[:, None]
        if self.intercept:
            out[self.names.index("Intercept")] -= self.centres @ out
        return out


@dataclass(eq=False)
class Smooth:
    """A curve, one level's curve, a varying coefficient, curves by group, or random intercepts.

    Its columns are the unpenalised functions and then the penalised ones of `modes`.
    """

    label: str
    call: Expression
    axis: Axis
    basis: Basis | None = None
    modes: Modes | None = None
    levels: Levels | None = None
    # For a factor `by`: all its levels, and the place of this term's.
    by: tuple[Levels, int] | None = None
    # The root mean square of a numeric `by`.
    by_scale: float = 1.0
    lam: float | None = None
    # The number of distinct x, beyond which more functions are of no use.
    places: int = 0
    may_grow: bool = False

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of unpenalised and of penalised columns."""
        return (
            (1, 0)
            if self.modes is None
            else (self.modes.unpenalised.shape[1], self.modes.penalised.shape[1])
        )

    @property
    def functions(self) -> Floats:
        """The columns, as combinations of the functions in the basis's table."""
        assert self.basis is not None
        assert self.modes is not None
        return (
            self.basis.space.expand(np.hstack([self.modes.unpenalised, self.modes.penalised]))
            / self.by_scale
        )

    def read(self, given: Mapping[str, Any]) -> Values:
        """Read the evaluated arguments of the call."""
        given, factor = _ONLY | dict(given), None
        groups = None if self.levels is None else read_labels(given["groups"], "groups")
        codes = None if self.levels is None else self.levels.codes(groups)
        if self.basis is None:
            assert codes is not None
            return Values(np.zeros(len(codes)), None, codes, groups)
        if self.by is not None:
            labels = read_labels(given["by"], "by")
            places = self.by[0].codes(labels)
            if (places >= len(self.by[0])).any():
                raise ValueError(
                    f"{self.call.parts['by']} has the level {labels[places.argmax()]!r}, which "
                    "the fit never saw."
                )
            factor = 1.0 * (places == self.by[1])
        elif given["by"] is not None:
            factor = read_numbers(given["by"], self.call.parts["by"])
        return Values(
            _defined(self.axis.read(given["x"], self.call.parts["x"])[1], self.label),
            factor,
            codes,
            groups,
        )

    def columns(self, values: Values, rows: slice) -> Floats:
        """The columns for some rows. With groups, each row's own group's."""
        if self.basis is None:
            return np.ones((len(values.x[rows]), 1))
        columns = self.basis.ppform.evaluate(values.x[rows], self.functions)
        return columns if values.factor is None else columns * values.factor[rows, None]


def is_factor(values: Any) -> bool:
    """Whether an argument holds labels, and not numbers."""
    if values is None:
        return False
    marked = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
    return str(marked).endswith("CATEGORICAL") or pd.Series(values).dtype.kind not in "iuf"


def _defined(x: Floats, label: str) -> Floats:
    if np.isnan(x).any():
        raise ValueError(f"The x of {label} is undefined in some rows.")
    return x


def _default_basis(given: Mapping[str, Any], size: int) -> Any:
    if given["basis"] is not None:
        if given["n_basis"] is not None or given["period"] is not None:
            raise ValueError(
                "In s(), basis= fixes the size and the period. Give them to the basis."
            )
        return given["basis"]
    size = size if given["n_basis"] is None else given["n_basis"]
    return (
        BSpline(n_basis=size)
        if given["period"] is None
        else PeriodicSpline(given["period"], n_basis=size)
    )


def smooths(
    call: Expression,
    given: Mapping[str, Any],
    weights: Floats,
    center: bool,
    growth: Mapping[str, int],
) -> list[Smooth]:
    """The terms that a call to s() or re() stands for. `growth` multiplies default sizes."""
    given = _ONLY | dict(given)
    levels = None if given["groups"] is None else Levels.of(read_labels(given["groups"], "groups"))
    if levels is not None and len(levels) < 2:
        raise ValueError(f"{call.label} has only one group.")
    if call.kind == "re":
        return [Smooth(call.label, call, Axis(), levels=levels)]
    if levels is not None and (given["by"] is not None or given["lam"] is not None):
        raise ValueError(f"{call.label} cannot have by= or lam= together with groups=.")
    column = read_column(given["x"], call.parts["x"])
    axis = Axis.of(column)
    lam = None if given["lam"] is None else arguments.positive("lam", given["lam"])
    x = _defined(axis.numbers(column), call.label)
    terms = [(Smooth(call.label, call, axis, levels=levels, lam=lam), weights)]
    if given["by"] is not None and not is_factor(given["by"]):
        squares = weights * read_numbers(given["by"], call.parts["by"]) ** 2
        terms[0][0].by_scale = float(np.sqrt(squares.sum() / weights.sum()))
        center = False
        terms = [(terms[0][0], squares)]
    elif given["by"] is not None:
        factor = Levels.of(labels := read_labels(given["by"], "by"))
        codes = factor.codes(labels)
        terms = [
            (
                Smooth(f"{call.label}[{level}]", call, axis, by=(factor, k), lam=lam),
                weights * (codes == k),
            )
            for k, level in enumerate(factor.labels)
        ]
    order = np.argsort(x)
    x = x[order]
    starts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
    points = x[starts]
    for term, shares in terms:
        shares = np.add.reduceat(shares[order], starts) if len(points) < len(x) else shares[order]
        if (distinct := int(np.count_nonzero(shares))) < 3:
            what = "is constant" if distinct < 2 else "has only two values"
            raise ValueError(
                f"In {term.label}, {call.parts['x']} {what}. A smooth needs three or more."
            )
        size = (START_SIZE if levels is None else START_GROUP_SIZE) * growth.get(term.label, 1)
        term.basis = bind(
            _default_basis(given, min(size, len(points) + 2)), points, axis, given["penalty"]
        )
        term.modes = Modes.of(
            term.basis, points[shares > 0], shares[shares > 0], center and levels is None
        )
        term.places = term.basis.ppform.distinct(points[shares > 0])
        term.may_grow = given["basis"] is None and given["n_basis"] is None
    return [term for term, _ in terms]
