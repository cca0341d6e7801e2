"""A linear predictor: the one description of a model that both routes read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesspline.additive.formula import Parsed
from bayesspline.additive.terms import Ordinary, Smooth, Values, is_factor, smooths
from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import MAX_SIZE
from bayesspline.data.columns import read_numbers
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed.arrow import Arrow, group_products

# The sds of the weak priors on a column of unit size: an ordinary one, the intercept, and a
# smooth's unpenalised trend.
_WEAK, _WEAK_INTERCEPT, _WEAK_TREND = 2.5, 5.0, 1.0
_CHUNK = 2**18
# A design up to this many numbers is kept between passes.
_KEPT = 2**24


class Scale(NamedTuple):
    """An unknown prior sd, with a half-Cauchy prior of scale `prior`."""

    name: str
    prior: float


@dataclass
class Covariates:
    """Rows, as a predictor reads them. A term that is left out has no values."""

    ordinary: Floats
    values: dict[Smooth, Values]
    offset: Floats

    def __len__(self) -> int:
        return len(self.offset)


class Predictor:
    """offset + ordinary columns + smooths, with independent normal priors on the coefficients.

    The coefficients are the `size` shared ones, and then `own` for each of `count` groups of the
    grouping that has the most. A prior precision is given for the shared ones and for one group:
    it is `fixed`, or where `governor` is not -1 it is that of one of `scales`.

    Parameters
    ----------
    default
        The scale of the half-Cauchy priors, unless `priors` has one for the term.
    flat
        Whether unpenalised columns have a flat prior, and not a weak one.
    prefix
        What comes before its terms' names.
    lam_unit
        The weight that the likelihood counts as 1.
    """

    def __init__(
        self,
        parsed: Parsed,
        frame: pd.DataFrame,
        context: Mapping[str, Any],
        weights: Floats,
        priors: Mapping[str, float],
        growth: Mapping[str, int],
        default: float,
        flat: bool,
        prefix: str = "",
        lam_unit: float = 1.0,
    ) -> None:
        self.parsed, self.context, self.prefix = parsed, context, prefix
        given = {call.text: call.evaluate(frame, context) for call in parsed.calls}
        # Each level's curve is centred, so its mean needs the factor as an ordinary term.
        for call in parsed.calls:
            if is_factor(given[call.text].get("by")):
                parsed.add_main_effect(call)
        self.ordinary = Ordinary(parsed.ordinary, frame, context)
        self.terms: list[Smooth] = []
        for call in parsed.calls:
            if call.kind != "offset":
                center = bool(self.ordinary.names or self.terms)
                self.terms += smooths(call, given[call.text], weights, center, growth)
        labels = [term.label for term in self.terms]
        if len(set(labels)) < len(labels):
            raise ValueError(
                f"{max(labels, key=labels.count)} is in the formula twice, so the two are "
                "collinear."
            )
        self.rows = self._table(self.ordinary.fitted, given, self.terms)
        self._lay_out()
        self._set_priors(priors, default, flat, lam_unit)
        self._kept: list[tuple[slice, Floats, Floats]] = []

    def _table(self, ordinary: Floats, given: Mapping[str, Any], terms: list[Smooth]) -> Covariates:
        offsets = [
            read_numbers(given[call.text]["x"], call.label)
            for call in self.parsed.calls
            if call.kind == "offset"
        ]
        offset = sum(offsets, np.zeros(len(ordinary)))
        if np.isnan(offset).any():
            raise ValueError("The offset is undefined in some rows.")
        return Covariates(
            ordinary, {term: term.read(given[term.call.text]) for term in terms}, offset
        )

    def read(self, frame: pd.DataFrame, groups: bool) -> Covariates:
        """Read new rows, with or without the terms that have groups."""
        given = {call.text: call.evaluate(frame, self.context) for call in self.calls(groups)}
        terms = [term for term in self.terms if term.call.text in given]
        return self._table(self.ordinary.columns(frame, self.context), given, terms)

    def calls(self, groups: bool) -> list[Any]:
        """The formula's calls, with or without those that have groups."""
        return [
            call
            for call in self.parsed.calls
            if groups or (call.kind != "re" and "groups" not in call.parts)
        ]

    def _lay_out(self) -> None:
        """Give each term the places of its coefficients: (columns,), or (groups, columns)."""
        grouped: dict[Smooth, Any] = {
            term: self.rows.values[term].codes for term in self.terms if term.levels
        }
        largest = max(
            grouped, key=lambda term: len(term.levels or ()) * sum(term.widths), default=None
        )
        self.blocked = [
            term
            for term, codes in grouped.items()
            if largest and np.array_equal(codes, grouped[largest])
        ]
        self.places: dict[Smooth, Ints] = {}
        self.size = len(self.ordinary.names)
        self.own = 0
        self.count = len(largest.levels or ()) if largest else 0
        for term in self.terms:
            if term not in self.blocked:
                shape = (len(term.levels), sum(term.widths)) if term.levels else (sum(term.widths),)
                self.places[term] = self.size + np.arange(math.prod(shape)).reshape(shape)
                self.size += math.prod(shape)
        if self.size > MAX_SIZE:
            raise ValueError(
                f"The model has {self.size:,} coefficients outside its largest grouping, and the "
                f"limit is {MAX_SIZE:,}."
            )
        if not self.size and not self.blocked:
            raise ValueError("The formula has no terms.")
        ends = np.cumsum([0, *(sum(term.widths) for term in self.blocked)])
        self.own = int(ends[-1])
        for term, first, last in zip(self.blocked, ends, ends[1:], strict=False):
            self.places[term] = (
                self.size + self.own * np.arange(self.count)[:, None] + np.arange(first, last)
            )

    def slots(self, term: Smooth) -> Ints:
        """The places of a term's prior precisions."""
        return self.places[term][:1] if term in self.blocked else self.places[term]

    def _set_priors(
        self, priors: Mapping[str, float], default: float, flat: bool, lam_unit: float
    ) -> None:
        self.scales: list[Scale] = []
        self.fixed = np.zeros(self.size + self.own)
        self.governor = np.full(self.size + self.own, -1)
        self.owners = np.array(
            [*self.ordinary.owners, *[""] * (len(self.fixed) - len(self.ordinary.names))],
            dtype=object,
        )
        self.unpenalised = np.arange(len(self.fixed)) < len(self.ordinary.names)
        for k, (owner, scale) in enumerate(
            zip(self.ordinary.owners, self.ordinary.scales, strict=True)
        ):
            if self.prefix + owner in priors:
                self.fixed[k] = (priors[self.prefix + owner] * scale) ** -2
            elif not flat:
                self.fixed[k] = (_WEAK_INTERCEPT if owner == "1" else _WEAK) ** -2
        for term in self.terms:
            slots = self.slots(term)
            free, penalised = term.widths
            name = self.prefix + term.label
            self.owners[slots] = term.label
            prior = priors.get(name, priors.get(self.prefix + term.call.label, default))
            if term.levels is None:
                self.fixed[slots[:free]] = 0.0 if flat else _WEAK_TREND**-2
                self.unpenalised[slots[:free]] = True
            for k in range(free if term.levels else 0):
                self.governor[slots[:, k]] = len(self.scales)
                self.scales.append(
                    Scale(
                        f"{name} {('level', 'slope')[k] if k < 2 else f'power {k}'} sd"
                        if penalised
                        else f"{name} sd",
                        prior,
                    )
                )
            if term.lam is not None and term.modes is not None:
                self.fixed[slots[free:]] = term.lam / (
                    term.modes.unit * term.by_scale**2 * lam_unit
                )
            elif penalised:
                self.governor[slots[..., free:]] = len(self.scales)
                self.scales.append(Scale(f"{name} amplitude", prior))

    def precisions(self, log_scales: Floats) -> Floats:
        """The prior precisions, with a column for each column of log scales."""
        padded = np.vstack(
            [np.exp(-2 * np.clip(log_scales, -25, 25)), np.zeros(log_scales.shape[1])]
        )
        return padded[self.governor] + self.fixed[:, None]

    def _chunks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Stream the shared columns, with a spare one for y, and those of each row's group."""
        if self._kept:
            yield from self._kept
            return
        chunks = []
        for rows in track(
            slices(len(self.rows), max(_CHUNK // (self.size + 1), 256)), "Reading rows"
        ):
            ordinary = self.rows.ordinary[rows]
            shared = np.zeros((len(ordinary), self.size + 1))
            own = [np.empty((len(ordinary), 0))]
            shared[:, : ordinary.shape[1]] = ordinary
            for term, values in self.rows.values.items():
                columns, places = term.columns(values, rows), self.places[term]
                if term in self.blocked:
                    own.append(columns)
                elif values.codes is None:
                    shared[:, places[0] : places[-1] + 1] = columns
                else:
                    np.put_along_axis(shared, places[values.codes[rows]], columns, axis=1)
            yield (chunk := (rows, shared, np.hstack(own)))
            if len(self.rows) * (self.size + self.own) <= _KEPT:
                chunks.append(chunk)
        self._kept = chunks

    def _codes(self, rows: slice) -> Ints:
        codes = self.rows.values[self.blocked[0]].codes
        assert codes is not None
        return codes[rows]

    def arrow(self, weights: Floats, target: Floats) -> Arrow:
        """The products of the columns and `target`. Weights may have a column per prior."""
        shared = np.zeros((self.size + 1, self.size + 1, *weights.shape[1:]))
        groups = np.zeros((self.count, self.own + self.size + 1, self.own))
        for rows, columns, own in self._chunks():
            columns[:, -1] = target[rows]
            if weights.ndim == 2:
                for i, column in enumerate(columns.T):
                    shared[i, : i + 1] += (columns[:, : i + 1].T * column) @ weights[rows]
                continue
            rooted = columns * np.sqrt(weights[rows, None])
            shared += rooted.T @ rooted
            if self.blocked:
                group_products(own, columns, weights[rows], self._codes(rows), groups)
        return Arrow(shared, groups)

    def fitted(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Stream the predictor at the fitted rows, less the offset, for columns of coefficients."""
        by_group = coef[self.size :].reshape(self.count, self.own, coef.shape[1])
        for rows, columns, own in self._chunks():
            for part in slices(len(columns), _CHUNK // 4 // coef.shape[1]):
                where = slice(rows.start + part.start, rows.start + part.stop)
                eta = columns[part, :-1] @ coef[: self.size]
                if self.blocked:
                    eta += (own[part, None] @ by_group[self._codes(where)])[:, 0]
                yield where, eta

    def at_rows(self, coef: Floats) -> Floats:
        """`fitted`, in one array."""
        return np.concatenate([eta for _, eta in self.fitted(coef)])

    def constant(self) -> Floats | None:
        """The flat-prior coefficients that make the predictor 1, if there are any."""
        ones = np.ones(len(self.rows))
        gram = self.arrow(ones, ones).shared
        free = np.flatnonzero(self.unpenalised & (self.fixed == 0))
        coef = np.zeros(self.size + self.count * self.own)
        coef[free] = np.linalg.lstsq(gram[np.ix_(free, free)], gram[free, -1])[0]
        return coef if np.abs(self.at_rows(coef[:, None]) - 1).max() < 1e-12 else None

    def check_rank(self, arrow: Arrow) -> None:
        """Refuse collinear unpenalised columns."""
        free = np.flatnonzero(self.unpenalised)
        gram = arrow.shared[np.ix_(free, free)]
        values, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))
        if len(free) and values[0] < 1e-11:
            names = dict.fromkeys(
                "the intercept" if owner == "1" else owner
                for owner in self.owners[free][np.abs(vectors[:, 0]) > 1e-4]
            )
            raise ValueError(
                "These terms are collinear, so their effects cannot be told apart: "
                f"{', '.join(names)}. Drop one. A smooth already holds the straight line in its x."
            )
