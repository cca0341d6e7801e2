"""Python expressions over columns, frozen so that a row's value depends on that row alone."""

import ast
import builtins
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues
from formulaic.transforms import TRANSFORMS

from bayesspline.additive.formula import names
from bayesspline.additive.frames import as_fitted, tidy
from bayesspline.basis import penalties, powers, splines
from bayesspline.data import arguments
from bayesspline.data.groups import read_labels


def _combined(*columns: Any) -> pd.Index:
    return pd.MultiIndex.from_arrays([read_labels(c, "groups") for c in columns]).to_flat_index()


def _factor(values: Any, *contrasts: Any, levels: Any = None, **options: Any) -> Any:
    """formulaic's C(), with the order of `levels` in the values, where every term can see it."""
    if levels is not None:
        codes = pd.Index(levels).get_indexer(read_labels(values, "C()"))
        if (codes < 0).any():
            raise ValueError(f"some values are not among levels={list(levels)}")
        values = pd.Series(pd.Categorical.from_codes(codes, list(levels), ordered=True))
    return TRANSFORMS["C"](values, *contrasts, **options)


def _exp10(x: Any) -> Any:
    return np.power(10.0, x)


def _kind(values: Any) -> str | None:
    return getattr(getattr(values, "dtype", None), "kind", None)


def arithmetic(name: str, a: Any, b: Any) -> Any:
    """An operator under which True is 1, and integers become floats before they can overflow."""
    a, b = (v.astype(int) if _kind(v) == "b" else v for v in (a, b))
    operate = getattr(operator, arguments.one_of("An operator", name, _OPERATORS.values()))
    result = operate(a, b)
    if _kind(result) in ("i", "u") and name in ("mul", "pow"):
        rough = operate(1.0 * a, b)
        return rough if np.abs(rough).max(axis=None) >= 2**63 else result
    return result


COMBINED = "_combined"
_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow"}
_BASES = (
    penalties.Difference,
    powers.Polynomial,
    powers.TruncatedPower,
    splines.BSpline,
    splines.NaturalSpline,
    splines.PeriodicSpline,
)
BUILT_IN = {
    **{
        name: getattr(builtins, name)
        for name in ["bool", "float", "int", "len", "max", "min", "range", "round", "str"]
    },
    **{
        name: getattr(np, name)
        for name in ["abs", "sqrt", "log1p", "sin", "cos", "tan", "floor", "pi"]
    },
    **TRANSFORMS,
    **{kind.__name__: kind for kind in _BASES},
    # formulaic's own raises x to the tenth power.
    "exp10": _exp10,
    "C": _factor,
    "factor": _factor,
    COMBINED: _combined,
}
_ROW_BY_ROW = _factor, TRANSFORMS["I"], _combined, arithmetic
_OWN_SCOPE = ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_CONTAINERS = ast.List, ast.Tuple, ast.Dict, ast.Slice, ast.Starred
_PROBED_ROWS, _PROBED_LEVELS = 64, 4


@dataclass(frozen=True)
class Scope:
    """The names that a formula can use: columns, and the caller's variables.

    `rows` is the length of the user's table.
    """

    columns: list[Any]
    variables: Mapping[str, Any]
    rows: int

    def value(self, name: str, called: bool) -> Any:
        """The variable or function that a name means, where it is no column."""
        if name in self.variables and name != "np":
            value = self.variables[name]
            # A variable that happens to share a missing column's name is no substitute for it.
            if callable(value) or not (called or _length(value) == self.rows):
                return value
        if name in BUILT_IN:
            return BUILT_IN[name]
        if hint := names.function_hint(name):
            raise ValueError(f"{name} is R's spelling. {hint}")
        if called:
            raise ValueError(f"{name}() is no function that the formula knows, nor one of yours.")
        raise missing_column(name, self.columns)


def missing_column(name: str, columns: list[Any]) -> ValueError:
    """The error for a name that is none of a table's columns."""
    return ValueError(
        f"{name!r} is not a column of the data. {arguments.suggest(name, columns)} A name with "
        "dots or spaces goes in backticks, and an expression such as t.dt.year inside I()."
    )


def _length(value: Any) -> int | None:
    if isinstance(value, dict) and value:
        return _length(next(iter(value.values())))
    sized = isinstance(value, list | tuple) or (
        isinstance(getattr(value, "shape", None), tuple) and value.shape != ()
    )
    return len(value) if sized else None


def _is_summary(value: Any, rows: int) -> bool:
    """Whether a value is a number or an array, and has no part that runs along the rows."""
    if isinstance(value, tuple):
        return all(_is_summary(part, rows) for part in value)
    if _length(value) is None:
        return bool(pd.api.types.is_scalar(value))
    return rows not in (_length(value), *getattr(value, "shape", ()))


def _free_names(tree: ast.AST) -> list[ast.Name]:
    nodes = list(ast.walk(tree))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return [node for node in nodes if isinstance(node, ast.Name) and node.id not in own]


def _called(tree: ast.AST) -> list[ast.expr]:
    return [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]


def names_in(source: str) -> list[str]:
    """The names in some source that could be columns."""
    tree = ast.parse(source, mode="eval")
    called = _called(tree)
    return [names.decoded(node.id) for node in _free_names(tree) if node not in called]


def _run(source: str, text: str, constants: Mapping[str, Any], columns: Mapping[str, Any]) -> Any:
    variables = {names.encoded(name): column for name, column in columns.items()}
    try:
        return eval(source, {**constants, **variables})
    except Exception as error:
        raise ValueError(f"{text} cannot be computed: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Transform:
    """A stateful transform with its state. formulaic's go by name, since some do not pickle."""

    function: Any
    state: dict[str, Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = BUILT_IN.get(self.function, self.function)
        return function(*args, _state=self.state, **kwargs)


class _Freezer(ast.NodeTransformer):
    """Replaces all that is not a value for each row by a constant, computed on the fitted rows."""

    def __init__(self, text: str, frame: pd.DataFrame, scope: Scope) -> None:
        self._text, self._frame, self._scope = text, frame, scope
        self.constants: dict[str, Any] = {}
        self.origins: dict[str, str] = {}
        self._columns: dict[str, pd.Series] = {}

    def freeze(self, source: str) -> ast.expr:
        tree = ast.parse(source, mode="eval")
        called = _called(tree)
        for node in _free_names(tree):
            name = names.decoded(node.id)
            if name in self._frame and node not in called:
                self._columns[name], node.id = self._frame[name], names.encoded(name)
                continue
            value = self._scope.value(name, node in called)
            if getattr(value, "__is_stateful_transform__", False):
                own = value is BUILT_IN.get(name)
                value = Transform(name if own else value, {})
            node.id = self._constant(value).id
            self.origins[node.id] = name
        self._called = called
        return self.visit(tree.body)

    def _constant(self, value: Any) -> ast.Name:
        name = f"_constant_{len(self.constants)}"
        self.constants[name] = value
        return ast.Name(name, ast.Load())

    def visit(self, node: Any) -> Any:
        if isinstance(node, (ast.Name, ast.Constant, *_OWN_SCOPE)):
            return node
        if not isinstance(node, ast.expr) or isinstance(node, _CONTAINERS):
            return self.generic_visit(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            operands = [ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right]
            node = ast.Call(self._constant(arithmetic), operands, [])
        reads_rows = any(name.id not in self.constants for name in _free_names(node))
        if reads_rows and node in self._called:
            return self.generic_visit(node)
        value = _run(ast.unparse(node), self._text, self.constants, self._columns)
        summary = _is_summary(_unwrapped(value), len(self._frame))
        return self._constant(value) if summary or not reads_rows else self.generic_visit(node)


def option(source: str, frame: pd.DataFrame, scope: Scope) -> Any:
    """The value of an option, such as n_basis."""
    text, scope = names.shown(source), Scope(scope.columns, scope.variables, -1)
    return Expression.learn(source, text, frame, scope, predicted=False).evaluate(frame)


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression that reads `columns`. All else in its `source` is one of `constants`.

    Unless it is a plain column, it reads them as the `dtypes` that were fitted. `origins` has
    the names that the user gave to constants.
    """

    text: str
    source: str
    columns: tuple[str, ...]
    constants: dict[str, Any]
    dtypes: dict[str, Any]
    origins: dict[str, str]

    @classmethod
    def learn(
        cls, source: str, text: str, frame: pd.DataFrame, scope: Scope, predicted: bool = True
    ) -> Expression:
        """Freeze what some source takes from the caller, and what it learns from these rows.

        Only one that is `predicted` is ever evaluated at other rows.
        """
        freezer = _Freezer(text, frame, scope)
        tree = freezer.freeze(source)
        used = dict.fromkeys(node.id for node in _free_names(tree))
        columns = tuple(names.decoded(name) for name in used if name not in freezer.constants)
        constants = {name: value for name, value in freezer.constants.items() if name in used}
        if predicted and constants:
            # A copy, which takes with it the variables that the caller's own functions read.
            constants = {
                name: value
                if isinstance(value, Transform)
                else cloudpickle.loads(cloudpickle.dumps(value))
                for name, value in constants.items()
            }
        dtypes = {} if isinstance(tree, ast.Name) else {k: frame[k].dtype for k in columns}
        expression = cls(text, ast.unparse(tree), columns, constants, dtypes, freezer.origins)
        if predicted and not columns:
            raise ValueError(f"{text} is constant: it reads no column, or only a summary of one.")
        if predicted and not expression._is_plainly_by_row(tree):
            expression._check_by_row(frame)
        return expression

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def evaluate(self, frame: pd.DataFrame) -> Any:
        """Its value at some rows."""
        columns = {name: as_fitted(frame[name], self.dtypes.get(name)) for name in self.columns}
        return _run(self.source, self.text, self.constants, columns)

    def _is_plainly_by_row(self, tree: ast.expr) -> bool:
        """Whether it has only arithmetic, numbers and functions that are known to go row by row."""
        others = ast.Attribute, ast.Subscript, ast.MatMult, ast.List, ast.Tuple, *_OWN_SCOPE
        return not any(isinstance(node, others) for node in ast.walk(tree)) and all(
            np.isscalar(value)
            or isinstance(value, np.ufunc)
            or any(value is f for f in _ROW_BY_ROW)
            for value in self.constants.values()
        )

    def _check_by_row(self, frame: pd.DataFrame) -> None:
        """Refuse it if some rows alone, or in another order, would get other values."""
        frame, count = frame[list(self.columns)], len(frame)
        whole = _as_array(self.evaluate(frame))
        alone = {0, count // 2, count - 1}
        for _, column in frame.select_dtypes(["number", "datetime"]).items():
            alone |= {column.argmin(), column.argmax()}
        for _, column in frame.select_dtypes(exclude=["number", "datetime"]).items():
            alone |= set(np.flatnonzero(~column.duplicated())[:_PROBED_LEVELS].tolist())
        probes = [
            np.arange(count)[:: -(count // _PROBED_ROWS + 1)],
            *(np.array([k]) for k in alone),
        ]
        for rows in probes:
            try:
                part = _as_array(self.evaluate(tidy(frame.iloc[rows])))
            except ValueError:
                part = None
            if part is None or len(whole) != count or not _agree(part, whole[rows]):
                raise ValueError(
                    f"In {self.text}, a row's value depends on the other rows, so new rows could "
                    "not be predicted. State what it takes from them, as in pd.cut(x, [0, 10, 20]) "
                    "or I(x - x.mean()), or compute it as a column of the data first."
                )


def _unwrapped(values: Any) -> Any:
    return values.__wrapped__ if isinstance(values, FactorValues) else values


def _as_array(values: Any) -> np.ndarray:
    values = _unwrapped(values)
    if isinstance(values, dict):
        values = np.column_stack(list(values.values()))
    return np.atleast_1d(np.asarray(values))


def _agree(part: np.ndarray, whole: np.ndarray) -> bool:
    if part.shape != whole.shape:
        return False
    if part.dtype.kind == whole.dtype.kind == "f":
        rounding = 1e-12 * np.nan_to_num(np.abs(whole), posinf=0).max()
        return bool(np.allclose(part, whole, 1e-9, rounding, equal_nan=True))
    return bool((pd.isna(part) & pd.isna(whole) | (part == whole)).all())
