"""A formula's expressions in a file. They may call known functions, and those passed to `load`."""

import ast
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from bayesspline.additive.formula import names
from bayesspline.additive.formula.expressions import BUILT_IN, Expression, Transform, arithmetic
from bayesspline.storage.encoding import Form, Own

_NUMPY = ["clip", "digitize", "interp", "isin", "round", "sinc", "where"]
KNOWN: dict[str, Any] = {
    **{f"scipy.special.{k}": f for k, f in vars(scipy.special).items() if isinstance(f, np.ufunc)},
    **{f"numpy.{k}": f for k, f in vars(np).items() if isinstance(f, np.ufunc) or k in _NUMPY},
    **{f"pandas.{k}": getattr(pd, k) for k in ("cut", "to_datetime", "to_timedelta", "isna")},
    **{name: own for name, own in BUILT_IN.items() if not isinstance(own, ModuleType)},
    "arithmetic": arithmetic,
}
_METHODS = [
    "abs",
    "astype",
    "between",
    "cat",
    "clip",
    "codes",
    "contains",
    "date",
    "day",
    "day_name",
    "day_of_week",
    "day_of_year",
    "dayofweek",
    "dayofyear",
    "days",
    "dt",
    "endswith",
    "eq",
    "fillna",
    "floor",
    "hour",
    "isin",
    "isocalendar",
    "len",
    "lower",
    "map",
    "mask",
    "minute",
    "month",
    "month_name",
    "normalize",
    "quarter",
    "replace",
    "round",
    "second",
    "seconds",
    "startswith",
    "str",
    "strip",
    "to_numpy",
    "total_seconds",
    "upper",
    "values",
    "week",
    "weekday",
    "where",
    "year",
]
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Constant, ast.Attribute, ast.Call, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Dict),
)


def _check(expression: Expression) -> Expression:
    """Refuse an expression that could do more than compute with its columns."""
    allowed = {*expression.constants, *map(names.encoded, expression.columns)}
    for node in ast.walk(ast.parse(expression.source, mode="eval")):
        unknown_name = isinstance(node, ast.Name) and node.id not in allowed
        unknown_method = isinstance(node, ast.Attribute) and node.attr not in _METHODS
        if unknown_name or unknown_method or not isinstance(node, _SYNTAX):
            raise ValueError(
                f"{expression.text} is code that a file may not hold. Put it in a function, and "
                "pass that to load; or compute it as a column first."
            )
    return expression


def _parts(expression: Expression) -> tuple[Any, ...]:
    def storable(name: str, value: Any) -> Any:
        if isinstance(value, Transform):
            return Transform(storable(name, value.function), value.state)
        if not callable(value):
            return value
        origin = expression.origins.get(name, getattr(value, "__name__", name))
        return value if any(value is known for known in KNOWN.values()) else Own(origin)

    constants = {
        name: storable(name, value) for name, value in _check(expression).constants.items()
    }
    return tuple((vars(expression) | {"constants": constants}).values())


EXPRESSION = Form(Expression, _parts, lambda *parts: _check(Expression(*parts)))
