"""A formula's text, sorted into its response, its ordinary terms and the calls that are ours.

formulaic expands the operators. It sees each factor as an opaque name, so that it rewrites none.
Every "source" here is Python, with the identifiers of `names`.
"""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bayesspline.additive.formula import names
from bayesspline.additive.formula.expressions import COMBINED, names_in
from bayesspline.data import arguments
from bayesspline.terms import OVERLOADS, TERMS
from bayesspline.terms.base import Flexible, Term

type Product = tuple[str, ...]

_WRAPPERS = "by", "groups"
_PYTHON = (
    "Expressions are Python: write ~b for !b and x.astype(float) for as.numeric(x), and put an "
    "awkward name in backticks."
)


@dataclass(frozen=True)
class Call:
    """A call that makes terms, such as ``s(x, by=f, n_basis=10)``.

    Attributes
    ----------
    source
        All of it, as it was written but for spaces.
    inputs
        Each argument that has a value per row, as a product of factors. Only labels have several.
    options
        The source of each other argument.
    """

    name: str
    kind: type[Term]
    source: str
    inputs: dict[str, Product]
    options: dict[str, str]

    def label(self, options: bool = False, quoted: bool = False) -> str:
        """Its name, such as "s(Time, groups=Chick)"."""
        positional = self.kind.positional
        parts = {key: ":".join(product) for key, product in self.inputs.items()}
        parts |= self.options if options else {}
        shown = (text if key in positional else f"{key}={text}" for key, text in parts.items())
        return names.shown(f"{self.name}({', '.join(shown)})", quoted)

    def departs_from(self, other: Call, earlier: bool) -> bool:
        """Whether the straight lines of its levels would add up to what another call holds.

        That is a main term in the same x, or an `earlier` one with another by=.
        """
        ours, theirs = ({k: v for k, v in c.inputs.items() if k != "by"} for c in (self, other))
        alike = (self.name, ours) == (other.name, theirs) and "period" not in other.options
        return alike and (earlier or "by" not in other.inputs)

    def input_source(self, key: str) -> str:
        """The source of an input, with a product's labels combined."""
        product = self.inputs[key]
        return product[0] if len(product) == 1 else f"{COMBINED}({', '.join(product)})"


@dataclass(frozen=True)
class Parsed:
    """A formula. The intercept is the empty product."""

    response: str | None
    ordinary: list[Product]
    calls: list[Call]

    @classmethod
    def of(cls, text: Any, name: str) -> Parsed:
        """Parse the argument `name`: "formula", with a response, or "sigma", with none."""
        example = '"y ~ z + s(x) + re(g)"' if name == "formula" else '"~ s(x)"'
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a string such as {example}, not {text!r}.")
        try:
            left, right = _sides(names.with_identifiers(text))
        except (FormulaicError, SyntaxError) as error:
            reason = str(error).splitlines()[0].split(" (<unknown>")[0].rstrip(".")
            advice = _PYTHON if "syntax" in reason else f"Write it like {example}."
            raise ValueError(f"{name} cannot be read: {reason}. {advice}") from None
        if [len(product) for product in left] != ([1] if name == "formula" else []):
            raise ValueError(f"{name} must look like {example}, not {text!r}.")
        ordinary: list[Product] = []
        calls: list[Call] = []
        for product in right:
            if not any(map(_is_call, product)):
                ordinary.append(product)
            elif len(product) == 1:
                calls += _calls(product[0])
            else:
                raise ValueError(
                    f"{names.shown(':'.join(product))} is an interaction with a smooth. Use "
                    "s(x, by=z) or s(x, groups=g)."
                )
        for source in (source for product in left + ordinary for source in product):
            _refuse_colons(source)
        return cls(left[0][0] if left else None, ordinary, calls)

    @property
    def names(self) -> list[str]:
        """The names in it that could be columns."""
        sources = [self.response or "0", *(source for one in self.ordinary for source in one)]
        for call in self.calls:
            sources += [*map(call.input_source, call.inputs), *call.options.values()]
        return [name for source in sources for name in names_in(source)]


def canonical(text: str) -> str:
    """A term's name, with one spelling for spaces, quotes and the order of factors."""
    prefix = "sigma: " if text.startswith("sigma:") else ""
    try:
        (product,) = _sides("0 + " + names.with_identifiers(text.removeprefix(prefix[:-1])))[1]
    except FormulaicError, SyntaxError, ValueError:
        return text
    return prefix + ":".join(sorted(names.shown(source, quoted=True) for source in product))


def _python(source: str) -> str:
    """Source in its one spelling."""
    try:
        tree = ast.parse(source.strip(), mode="eval")
    except SyntaxError:
        tree = ast.parse(names.colons_as_operators(source.strip()), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.BitXor):
            raise ValueError(f"In {names.shown(source)}, ^ is not a power. Write **.")
    return ast.unparse(_Unquote().visit(tree))


class _Unquote(ast.NodeTransformer):
    """Reads patsy's Q("a name") as that name."""

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return ast.Name(names.identifier(name))
        return self.generic_visit(node)


def _sides(text: str) -> tuple[list[Product], list[Product]]:
    """The products of factors on each side of a formula."""
    tokens: list[str] = []
    stand_ins: dict[str, str] = {}
    for token in tokenize(text):
        kind, word = token.kind and token.kind.value, token.token
        if word == ".":
            raise SyntaxError("`.` is not supported")
        if kind == "operator" and "|" in word:
            raise ValueError(
                "For (1 | g) write re(g), for (1 | a/b) re(a/b), and for (x | g) re(g, slopes=x)."
            )
        if kind in ("name", "python"):
            source = _python(word) if kind == "python" else names.identifier(word)
            word = stand_ins.setdefault(source, f"f{len(stand_ins)}")
        tokens.append(f"%{word}%" if kind == "operator" and word.isalpha() else word)
    formula: Any = Formula(" ".join(tokens))
    sources = {word: source for source, word in stand_ins.items()}
    sides = getattr(formula, "lhs", SimpleFormula([])), getattr(formula, "rhs", formula)
    factors = {factor.expr for side in sides for term in side for factor in term.factors}
    if factors - sources.keys() - {"1"}:
        raise SyntaxError("a number is no term, so put arithmetic inside I()")
    left, right = (
        [tuple(sources[f.expr] for f in term.factors if f.expr != "1") for term in side]
        for side in sides
    )
    return left, right


def _is_call(source: str) -> bool:
    tree = ast.parse(source, mode="eval").body
    return isinstance(tree, ast.Call) and getattr(tree.func, "id", None) in TERMS


def _refuse_colons(source: str) -> None:
    if " @ " in source and any(isinstance(n, ast.MatMult) for n in ast.walk(ast.parse(source))):
        raise ValueError(
            f"{names.shown(source).replace(' @ ', ':')} cannot be read: inside a call, a:b is for "
            "by= and groups=. For a product of numbers, write a * b."
        )


def _calls(source: str) -> Iterator[Call]:
    """A call, or one for each grouping that it names."""
    tree: Any = ast.parse(source, mode="eval").body
    name, text = tree.func.id, names.shown(source).replace(" @ ", ":")
    kind = OVERLOADS.get((name, len(tree.args)), TERMS[name])
    positional, by_row = (
        kind.positional,
        [*dict.fromkeys([*kind.positional, *kind.optional, *_WRAPPERS])],
    )
    if len(tree.args) > len(positional):
        raise ValueError(
            f"{text} has too many columns. For curves by group write s(x, groups=g), for a random "
            "intercept and slope re(g, slopes=x), and for a surface in three columns te(x, z, w)."
        )
    given = dict(zip(positional, tree.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in tree.keywords}
    known = [*by_row, *list(inspect.signature(kind.learn).parameters)[1:]]
    known += ["select"] if issubclass(kind, Flexible) else []
    for key in given.keys() - known:
        hint = names.option_hint(key) or arguments.suggest(key, known)
        raise TypeError(f"{text} has the unexpected keyword argument {key!r}. {hint}")
    needed = [key for key in positional if key not in kind.optional]
    if needed - given.keys():
        what = "a column" if len(needed) == 1 else "more columns"
        raise TypeError(f"{text} needs {what}, as in {name}({', '.join(needed)}).")
    given = {key: node for key, node in given.items() if ast.unparse(node) != "None"}
    options = {key: ast.unparse(node) for key, node in given.items()}
    inputs: dict[str, Product] = {key: (options.pop(key),) for key in by_row if key in options}
    call = Call(name, kind, source.replace(" @ ", ":"), inputs, options)
    for key in inputs.keys() - _WRAPPERS:
        _refuse_colons(inputs[key][0])
        if isinstance(given[key], ast.List | ast.Tuple):
            raise ValueError(
                f"In {text}, {key} takes one column. For another slope, add re(g, by=z)."
            )
    if "by" in inputs:
        call.inputs["by"] = _by(given["by"], text)
    if "groups" not in inputs:
        yield call
        return
    for product in _groupings(given["groups"], text):
        yield replace(call, inputs=call.inputs | {"groups": product})


def _operators(node: ast.expr) -> list[type]:
    """The arithmetic operators that join an argument's parts, outside any call."""
    if isinstance(node, ast.BinOp):
        return [type(node.op), *_operators(node.left), *_operators(node.right)]
    return [ast.Constant] if isinstance(node, ast.Constant) else []


def _groupings(node: ast.expr, text: str) -> list[Product]:
    """The groupings in a:b, a/b, a*b or a + b, as in a formula."""
    source = ast.unparse(node)
    if not isinstance(node, ast.BinOp):
        _refuse_colons(source)
        return [(source,)]
    if set(_operators(node)) - {ast.MatMult, ast.Div, ast.Mult, ast.Add}:
        raise ValueError(
            f"In {text}, the operators on groups are a:b, a/b, a*b and a + b, as in a formula. For "
            f"arithmetic, write I({names.shown(source, quoted=True)})."
        )
    return _sides("0 + " + source.replace(" @ ", ":"))[1]


def _by(node: ast.expr, text: str) -> Product:
    """A column, or with a:b the combinations of labels."""
    source, operators = ast.unparse(node), set(_operators(node))
    if operators == {ast.MatMult}:
        return _groupings(node, text)[0]
    _refuse_colons(source)
    if operators and ast.Constant not in operators and len(set(names_in(source))) > 1:
        raise ValueError(
            f"In {text}, by= could mean numbers or labels. For each combination of labels write "
            f"by=a:b, and for arithmetic by=I({names.shown(source, quoted=True)})."
        )
    return (source,)
