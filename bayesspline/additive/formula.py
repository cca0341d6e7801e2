"""A formula's terms, sorted into ordinary ones for formulaic and the calls that are ours."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from bayesspline.basis import penalties, powers, splines
from bayesspline.data import arguments


def s(
    x: Any,
    *,
    n_basis: int | None = None,
    basis: Any = None,
    penalty: Any = None,
    period: Any = None,
    by: Any = None,
    groups: Any = None,
    lam: float | None = None,
) -> dict[str, Any]:
    """A smooth term's arguments."""
    return dict(locals())


def re(groups: Any, *others: Any) -> dict[str, Any]:
    """A random intercept's."""
    if others:
        raise ValueError(
            "re() takes one column of groups. For a random intercept and slope in x, use "
            "s(x, groups=g, basis=Polynomial(1))."
        )
    return {"groups": groups}


def offset(x: Any) -> dict[str, Any]:
    """An offset's."""
    return {"x": x}


_CALLS = {function.__name__: function for function in (s, re, offset)}
_BASES = (
    penalties.Difference,
    powers.Polynomial,
    powers.TruncatedPower,
    splines.BSpline,
    splines.NaturalSpline,
    splines.PeriodicSpline,
)
_BUILT_IN = {**TRANSFORMS, **_CALLS, **{kind.__name__: kind for kind in _BASES}}


@dataclass
class Expression:
    """One factor of a formula.

    Attributes
    ----------
    kind
        "s", "re", "offset", or None for an ordinary factor.
    names
        The columns and other names that it reads.
    parts
        The text of a call's x, by and groups.
    splits
        The source of its by or groups, and the names which that reads.
    """

    text: str
    kind: str | None
    names: list[str]
    parts: dict[str, str]
    lookup: bool = False
    splits: tuple[str, set[str]] | None = None
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, factor: Any) -> "Expression":
        """Read a formulaic factor."""
        if factor.eval_method.value != "python":
            return cls(
                factor.expr, None, [factor.expr] * (factor.eval_method.value == "lookup"), {}, True
            )
        aliases: dict[str, str] = {}
        tree = ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval").body
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        kind, given = getattr(getattr(tree, "func", None), "id", None), {}
        if isinstance(tree, ast.Call) and kind in _CALLS:
            given = {"x": tree.args[0]} if tree.args else {}
            given |= {
                item.arg: item.value for item in tree.keywords if item.arg in ("x", "by", "groups")
            }
        reads = {
            node: aliases.get(node.id, node.id)
            for node in nodes
            if node not in called or node.id not in _BUILT_IN
        }
        for node, name in reads.items():
            node.id = name if name.isidentifier() else f"`{name}`"
        parts = {key: ast.unparse(node).replace("`", "") for key, node in given.items()}
        factor_node = given.get("by") or given.get(
            "x" if kind == "re" and "x" in given else "groups"
        )
        splits = (
            None
            if factor_node is None
            else (
                ast.unparse(factor_node),
                {reads[node] for node in ast.walk(factor_node) if node in reads},
            )
        )
        names = list(reads.values())
        return cls(factor.expr, kind if kind in _CALLS else None, names, parts, splits=splits)

    @property
    def label(self) -> str:
        """A call's short name, such as "s(Time, groups=Chick)"."""
        shown = (text if key == "x" else f"{key}={text}" for key, text in self.parts.items())
        return f"{self.kind}({', '.join(shown)})"

    def evaluate(self, frame: pd.DataFrame, context: Mapping[str, Any]) -> Any:
        """Its value on a table."""
        if self.lookup:
            return frame[self.text]
        columns = {name: frame[name] for name in self.names if name in frame}
        # The call's own name wins over a column of that name.
        text = f"_call{self.text.removeprefix(self.kind)}" if self.kind else self.text
        env = LayeredMapping(columns, {"_call": _CALLS.get(self.kind or "")}, context, _BUILT_IN)
        return stateful_eval(text, env, None, self.state, None)


@dataclass
class Parsed:
    """A formula's response, its ordinary terms and its calls."""

    response: Expression | None
    ordinary: SimpleFormula
    factors: list[Expression]
    calls: list[Expression]

    @classmethod
    def of(cls, text: Any, name: str) -> "Parsed":
        """Parse the argument `name`: "formula", with a response, or "sigma", with none."""
        example = '"y ~ z + s(x) + re(g)"' if name == "formula" else '"~ s(x)"'
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a string such as {example}, not {text!r}.")
        try:
            formula: Any = Formula(text)
        except (FormulaicError, SyntaxError) as error:
            reason = "`.` is not supported." if "`.`" in str(error) else str(error).splitlines()[0]
            raise ValueError(f"{name} cannot be read: {reason} Write it like {example}.") from None
        left = getattr(formula, "lhs", [])
        right = getattr(formula, "rhs", formula)
        if not isinstance(right, SimpleFormula) or [len(term.factors) for term in left] != [1] * (
            name == "formula"
        ):
            raise ValueError(
                f"{name} must look like {example}, not {text!r}. A random intercept is re(g)."
            )
        ordinary, factors, calls = [], [], []
        for term in right:
            parts = [Expression.of(factor) for factor in term.factors]
            if not any(part.kind for part in parts):
                ordinary.append(term)
                factors += parts
            elif len(parts) > 1:
                raise ValueError(
                    f"{term} is an interaction with a smooth. Use s(x, by=z) or s(x, groups=g)."
                )
            else:
                calls += parts
        return cls(
            Expression.of(left[0].factors[0]) if left else None,
            SimpleFormula(ordinary),
            factors,
            calls,
        )

    def main_effects(self, call: Expression) -> list[str]:
        """The ordinary terms that depend on nothing but a call's by or groups."""
        alone = [term for term in self.ordinary if len(term.factors) == 1]
        return [
            str(term)
            for term in alone
            if call.splits
            and set(Expression.of(term.factors[0]).names) - (_BUILT_IN.keys() - call.splits[1])
            == call.splits[1]
        ]

    def add_main_effect(self, call: Expression) -> None:
        """Make a call's factor an ordinary term, unless it is one."""
        if call.splits and not self.main_effects(call):
            source = call.splits[0]
            marked = source.strip("`") in call.names or source.startswith("C(")
            (term,) = Formula(f"0 + {source}" if marked else f"0 + C({source})")
            self.ordinary = SimpleFormula([*self.ordinary, term])
            self.factors.append(Expression.of(term.factors[0]))

    @property
    def covariates(self) -> list[str]:
        """The names that its right-hand side reads."""
        return [name for part in [*self.factors, *self.calls] for name in part.names]

    @property
    def names(self) -> list[str]:
        """All the names that it reads."""
        return list(
            dict.fromkeys([*self.covariates, *(self.response.names if self.response else [])])
        )


def needed_columns(names: list[str], frame: pd.DataFrame, context: Mapping[str, Any]) -> list[str]:
    """Those of `names` that are columns. Any other must be in `context` or built in."""
    for name in names:
        if name not in frame and name not in context and name not in _BUILT_IN:
            raise ValueError(
                f"{name!r} is not a column of the data. {arguments.suggest(name, frame.columns)} "
                "A name with dots or spaces goes in backticks."
            )
    return [name for name in names if name in frame]
