"""From a parsed formula and the fitted rows to terms."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesspline.additive.design import Source, refuse_many_coefficients
from bayesspline.additive.formula import names
from bayesspline.additive.formula.expressions import Expression, Scope, option
from bayesspline.additive.formula.parsing import Call, Parsed, Product, canonical
from bayesspline.data import arguments
from bayesspline.data.groups import is_factor, read_labels
from bayesspline.terms.base import Inputs, Setting, Term, Values
from bayesspline.terms.ordinary import INTERCEPT, LargeFactor, Ordinary
from bayesspline.terms.wrappers import ByLevel, ByNumber, Grouped, Learner, Selected, Shrunk


def find(name: object, known: Mapping[str, Sequence[str]], what: str) -> str:
    """The key of `known` that is `name`, or that has it as another spelling."""
    if isinstance(name, str) and name not in known:
        spelt = canonical(name)
        for key, others in known.items():
            if any(spelt == canonical(other) for other in (*others, key)):
                return key
        name = next((key for key in known if key == spelt.replace("`", "")), name)
    return arguments.one_of(what, name, known)


def _labels(calls: Sequence[Call]) -> list[str]:
    """The shortest names that tell some calls apart."""
    labels = [call.label() for call in calls]
    for quoted in False, True:
        counts = Counter(labels)
        labels = [
            call.label(options=True, quoted=quoted) if counts[label] > 1 else label
            for call, label in zip(calls, labels, strict=True)
        ]
    for label, count in Counter(labels).items():
        if count > 1:
            raise ValueError(f"{label} is in the formula twice, so the two are collinear.")
    return labels


def _factor_texts(products: Sequence[Product]) -> dict[str, str]:
    """A text for each factor's source. Backticks tell a column from what else it could be."""
    sources = dict.fromkeys(source for product in products for source in product)
    interactions = (":".join(product) for product in products if len(product) > 1)
    taken = Counter([INTERCEPT, "Intercept", *map(names.shown, [*sources, *interactions])])
    texts = {source: names.shown(source) for source in sources}
    for source, text in texts.items():
        if taken[text] > 1 or any(text.startswith(f"{other}[") for other in taken):
            texts[source] = f"`{text}`" if source.isidentifier() else names.shown(source, True)
    return texts


@dataclass(frozen=True)
class Frozen:
    """A formula's right-hand side, whose expressions have learnt all that they need of the rows.

    `sources` has the ordinary factors, as one, and then each call.
    """

    products: list[list[str]]
    calls: list[Call]
    sources: list[Source]
    options: list[dict[str, Any]]

    @classmethod
    def of(cls, parsed: Parsed, frame: pd.DataFrame, scope: Scope) -> Frozen:
        """Freeze a formula on the usable rows."""

        def learn(source: str, text: str) -> Expression:
            return Expression.learn(source, text, frame, scope)

        def evaluate(source: str) -> Any:
            return learn(source, names.shown(source)).evaluate(frame)

        sources = []
        for call, label in zip(parsed.calls, _labels(parsed.calls), strict=True):
            inputs = {
                key: learn(call.input_source(key), names.shown(":".join(product)))
                for key, product in call.inputs.items()
            }
            sources.append(Source(label, names.shown(call.source, quoted=True), inputs))
        products = list(parsed.ordinary)
        for call, source in zip(parsed.calls, sources, strict=True):
            if "by" in source.inputs and is_factor(source.inputs["by"].evaluate(frame)):
                products += _main_effects(call, parsed.calls, products, evaluate)
        texts = _factor_texts(products)
        factors = Source("", "", {text: learn(source, text) for source, text in texts.items()})
        options = [
            {key: option(source, frame, scope) for key, source in call.options.items()}
            for call in parsed.calls
        ]
        products = sorted(products, key=len)
        named = [[texts[source] for source in product] for product in products]
        return cls(named, parsed.calls, [factors, *sources], options)

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [k for source in self.sources for one in source.inputs.values() for k in one.columns]

    def spellings(self, prefix: str) -> dict[str, list[str]]:
        """The names by which a user can give a prior, each with its other spellings."""
        out: dict[str, list[str]] = {
            prefix + (":".join(product) or INTERCEPT): [] for product in self.products
        }
        return out | {prefix + one.label: [prefix + one.typed] for one in self.sources[1:]}

    def learn(
        self, frame: pd.DataFrame, setting: Setting, priors: Mapping[str, float]
    ) -> Iterator[tuple[Term, Source, Values]]:
        """Make each term, and read the rows for it. `setting` has what the terms share."""
        factors = self.sources[0].evaluate(frame)
        large = list(LargeFactor.find(self.products, factors, priors))
        products = [one for one in self.products if one not in ([term.label] for term in large)]
        ordinary, values = Ordinary.of(products, factors)
        yield ordinary.with_sds(priors), self.sources[0], values
        for factor in large:
            text = factor.label
            source = Source(text, text, {"groups": self.sources[0].inputs[text]})
            yield factor, source, factor.read({"groups": factors[text]})
        shared = ordinary.width
        for call, source, options in zip(self.calls, self.sources[1:], self.options, strict=True):
            inputs = source.evaluate(frame)
            own = replace(setting, label=source.label, inputs=inputs, center=shared > 0)
            options = dict(options)
            select = arguments.flag("select", options.pop("select", setting.select))
            learn = _with_priors(partial(call.kind.learn, **options), priors)
            own = replace(own, prior_scale=priors.get(source.label, setting.prior_scale))
            if call.kind.is_noise:
                term = learn(own)
                yield term, source, term.read(inputs)
                continue
            if "groups" in inputs:
                learn = partial(_grouped, learn)
            elif select:
                learn = partial(_selected, learn)
            for term in self._wrapped(call, learn, own):
                shared += term.width if term.levels is None else 0
                refuse_many_coefficients(shared)
                yield term, source, term.read(inputs)

    def _wrapped(self, call: Call, learn: Learner, setting: Setting) -> Iterator[Term]:
        inputs: Inputs = setting.inputs
        if "by" not in inputs:
            yield learn(setting)
        elif not is_factor(inputs["by"].values):
            yield ByNumber.around(learn, setting)
        else:
            refuse_many_coefficients(read_labels(inputs["by"].values, "by").nunique())
            departs = any(
                call.departs_from(other, k < self.calls.index(call))
                for k, other in enumerate(self.calls)
            )
            for term in ByLevel.each(learn, replace(setting, center=True)):
                yield Shrunk.of(term, setting.label, setting.prior_scale) if departs else term


def _with_priors(learn: Learner, priors: Mapping[str, float]) -> Learner:
    """Let a prior for one level's term, such as "s(x, by=f)[a]", override that of its call."""

    def learner(setting: Setting) -> Term:
        return learn(replace(setting, prior_scale=priors.get(setting.label, setting.prior_scale)))

    return learner


def _grouped(learn: Learner, setting: Setting) -> Term:
    term = Grouped.around(learn, replace(setting, center=False))
    if len(term.levels) < 2:
        raise ValueError(f"{setting.label} has only one group.")
    return term


def _selected(learn: Learner, setting: Setting) -> Term:
    term = learn(setting)
    return Selected.of(term, term.label, setting.prior_scale) if term.flexible else term


def _main_effects(
    call: Call, calls: Sequence[Call], products: list[Product], evaluate: Callable[[str], Any]
) -> list[Product]:
    """What must be added for each level of a call's by= to have its own mean."""

    def partition(source: str) -> Any:
        """A factor's codes, in order of first appearance. Two numbers are as good as a factor."""
        values = evaluate(source)
        if isinstance(values, dict) or np.ndim(values) > 1:
            return None
        codes = read_labels(values, "by").factorize()[0]
        return codes if is_factor(values) or codes.max() < 2 else None

    levels = partition(call.input_source("by"))
    groupings = (
        one.input_source("groups")
        for one in calls
        if "by" not in one.inputs and "groups" in one.inputs and not one.kind.is_noise
    )
    if any(np.array_equal(partition(f"C({groups})"), levels) for groups in groupings):
        return []
    ordinary = {factor: partition(factor) for product in products for factor in product}
    factors = []
    for factor in call.inputs["by"]:
        plain = factor.isidentifier() and len(call.inputs["by"]) == 1
        marked = factor if plain or factor.startswith(("C(", "factor(")) else f"C({factor})"
        own = partition(marked)
        factors.append(
            next((k for k, codes in ordinary.items() if np.array_equal(codes, own)), marked)
        )
    return [] if set(factors) in map(set, products) else [tuple(factors)]
