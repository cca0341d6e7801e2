"""A linear predictor: its terms, the places of their coefficients, and its matrices at any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesspline.additive.formula.expressions import Expression
from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import MAX_SIZE
from bayesspline.compiling import compiled
from bayesspline.solvers.mixed.products import Pattern, Rows
from bayesspline.solvers.mixed.system import Precision
from bayesspline.terms.base import Input, Term, Values
from bayesspline.terms.ordinary import INTERCEPT, Ordinary
from bayesspline.terms.priors import Hyperparameter, Scale, Triangle, cholesky, inverse

# What each term has read from some rows, or None for a term that is left out.
type Covariates = Sequence[Values | None]


class Source(NamedTuple):
    """The part of a formula from which a term comes.

    `label` is the call's, which the terms of its levels share. `typed` is its whole text, and
    `inputs` are its arguments that have a value for each row.
    """

    label: str
    typed: str
    inputs: Mapping[str, Expression]

    def evaluate(self, frame: pd.DataFrame) -> dict[str, Input]:
        """The inputs at some rows."""
        inputs = {key: Input(one.text, one.evaluate(frame)) for key, one in self.inputs.items()}
        return inputs if self.label else inputs | {INTERCEPT: Input("", frame.index)}


def refuse_many_coefficients(count: int) -> None:
    """Refuse a model whose dense part would be too large."""
    if count > MAX_SIZE:
        raise ValueError(
            f"The model has {count:,} coefficients or more outside its largest grouping, and the "
            f"limit is {MAX_SIZE:,}. For many levels, use groups= in place of by=."
        )


@compiled
def _add_products(columns: Floats, first: Ints, coef: Floats, out: Floats) -> None:
    """out[i] += columns[i] @ coef[first[i]:], for the rows in which first[i] is not negative."""
    for i in range(len(first)):
        row = out[i]
        for j in range(columns.shape[1] if first[i] >= 0 else 0):
            value, draws = columns[i, j], coef[first[i] + j]
            for k in range(len(row)):
                row[k] += value * draws[k]


@compiled
def _add_transposed(columns: Floats, first: Ints, values: Floats, out: Floats) -> None:
    """out[first[i]:] += outer(columns[i], values[i])."""
    for i in range(len(first)):
        row = values[i]
        for j in range(columns.shape[1]):
            value, sums = columns[i, j], out[first[i] + j]
            for k in range(len(row)):
                sums[k] += value * row[k]


@dataclass(frozen=True)
class Matrix:
    """Some rows of a design matrix.

    `dense` has the columns of the terms with no groups, which come first. Each other term has the
    columns of a row's own group, and the place of that group's first coefficient: -1 if it is new.
    """

    dense: Floats
    grouped: list[tuple[Floats, Ints]]

    def __getitem__(self, rows: slice) -> "Matrix":
        return Matrix(self.dense[rows], [(own[rows], first[rows]) for own, first in self.grouped])

    def __matmul__(self, coef: Floats) -> Floats:
        out = self.dense @ coef[: self.dense.shape[1]]
        for columns, first in self.grouped:
            _add_products(columns, first, np.ascontiguousarray(coef), out)
        return np.asarray(out)

    def add_transposed(self, values: Floats, out: Floats) -> None:
        """Add its transpose times some values to `out`. No group may be new."""
        out[: self.dense.shape[1]] += self.dense.T @ values
        for columns, first in self.grouped:
            _add_transposed(columns, first, values, out)

    def astype(self, dtype: Any) -> "Matrix":
        """The same, in another precision."""
        grouped = [(np.ascontiguousarray(own, dtype), first) for own, first in self.grouped]
        return Matrix(self.dense.astype(dtype, copy=False), grouped)

    def sparse(self, pattern: Pattern) -> Rows:
        """The same, as a Gaussian system takes it. No group may be new."""
        none = np.empty((len(self.dense), 0))
        values, places, own = [none], [none.astype(np.intp)], [none]
        groups = np.zeros(len(none), np.intp)
        for columns, first in self.grouped:
            if first[0] >= pattern.shared:
                own.append(columns)
                groups = (first - pattern.shared) // pattern.own
            else:
                values.append(columns)
                places.append(first[:, None] + np.arange(columns.shape[1]))
        dense = np.ascontiguousarray(self.dense)
        return Rows(dense, np.hstack(values), np.hstack(places), np.hstack(own), groups)


@dataclass(frozen=True, eq=False)
class Design:
    """offset + the terms' columns @ coefficients, with normal priors on those.

    The coefficients are the `n_shared` ones, and then `n_own` for each of the `n_groups` groups of
    the grouping that has the most. Priors are given for the shared ones and for one such group.

    Attributes
    ----------
    terms
        The ordinary terms, as one, and then the others in the formula's order.
    prefix
        What comes before the names of its terms and coefficients.
    places
        Each term's coefficients, of shape (columns,) or (groups, columns).
    fixed, loadings, scales
        As in `Prior`.
    weak_sd
        The same where a weak prior is in force, and else inf.
    """

    terms: tuple[Term, ...]
    sources: tuple[Source, ...]
    prefix: str
    places: tuple[Ints, ...]
    n_shared: int
    n_own: int
    n_groups: int
    fixed: Floats
    weak_sd: Floats
    loadings: Floats
    scales: tuple[Scale, ...]

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        sources: Sequence[Source],
        covariates: Sequence[Values],
        prefix: str,
        flat: bool,
    ) -> "Design":
        """Lay out some terms. `flat` is whether unpenalised coefficients have a flat prior."""
        places, n_shared, n_own, n_groups = _lay_out(terms, covariates)
        scales = tuple(
            {scale.name: scale for term in terms for scale in term.prior.scales}.values()
        )
        fixed, weak_sd = np.zeros(n_shared + n_own), np.full(n_shared + n_own, np.inf)
        loadings = np.zeros((n_shared + n_own, len(scales)))
        for term, own in zip(terms, places, strict=True):
            prior, slots = term.prior, np.atleast_2d(own)
            slots = slots[:1] if slots.size and slots.flat[0] >= n_shared else slots
            fixed[slots] = prior.fixed
            weak_sd[slots] = np.where(prior.unpenalised & (not flat), prior.weak_sd, np.inf)
            for scale, column in zip(prior.scales, prior.loadings.T, strict=True):
                loadings[slots, scales.index(scale)] = column
        sizes = n_shared, n_own, n_groups
        return cls((*terms,), (*sources,), prefix, places, *sizes, fixed, weak_sd, loadings, scales)

    @property
    def ordinary(self) -> Ordinary:
        """The first term."""
        assert isinstance(self.terms[0], Ordinary)
        return self.terms[0]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.n_shared + self.n_groups * self.n_own

    @property
    def unpenalised(self) -> Ints:
        """The slots whose prior is flat or weak."""
        return np.flatnonzero((self.fixed == 0) & ~self.loadings.any(axis=1))

    def slots(self, k: int) -> Ints:
        """The places of the priors of term k: of every group, or of one that stands for all."""
        places = self.places[k].ravel()
        return places[places < self.n_shared + self.n_own]

    @property
    def n_unpenalised(self) -> int:
        """Their number, over all the groups."""
        return int(np.where(self.unpenalised < self.n_shared, 1, self.n_groups).sum())

    @cached_property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """The rows of theta: the scales, and then each term's correlations."""
        return *self.scales, *(one for term in self.terms for one in term.prior.correlations)

    @cached_property
    def _correlated(self) -> dict[int, Ints]:
        """By term, the slots of its correlated coefficients, with a row for each of `slots`' groups."""
        return {
            k: self.slots(k).reshape(-1, term.width)[:, term.prior.correlated]
            for k, term in enumerate(self.terms)
            if term.prior.correlations
        }

    @cached_property
    def members(self) -> dict[int, tuple[Ints, Ints]]:
        """The coefficients that each scale governs, and their slots, unless any are correlated."""
        own = np.tile(np.arange(self.n_own), self.n_groups)
        slots = np.append(np.arange(self.n_shared), self.n_shared + own)
        members = {
            k: np.flatnonzero(loadings[slots])
            for k, loadings in enumerate(self.loadings.T)
            if not any(loadings[own].any() for own in self._correlated.values())
        }
        return {k: (own, slots[own]) for k, own in members.items()}

    def marginal_precisions(self, theta: Floats, slots: Ints | slice = slice(None)) -> Floats:
        """One over each prior variance, with a column for each column of theta."""
        known = self.fixed + self.weak_sd**-2.0
        inverse_variances = np.exp(-2 * theta[: len(self.scales)].clip(-25, 25))
        return self.loadings[slots] @ inverse_variances + known[slots, None]

    def partials(self, k: int, values: Sequence[Any]) -> list[Any]:
        """Those among some values of the hyperparameters that are term k's correlations."""
        return [values[self.hyperparameters.index(one)] for one in self.terms[k].prior.correlations]

    def cholesky(self, k: int, theta: Floats, sds: Any) -> Triangle:
        """The factor of the covariance of term k's correlated coefficients, given their sds."""
        pairs = zip(self.terms[k].prior.correlations, self.partials(k, list(theta)), strict=True)
        return cholesky(sds, [one.value(values) for one, values in pairs])

    def precision(self, theta: Floats) -> Precision:
        """The prior of the coefficients, for each column of theta."""
        diagonal = self.marginal_precisions(theta)
        places, values = [np.arange(len(diagonal)).repeat(2).reshape(-1, 2)], [diagonal]
        logs = np.log(diagonal + (diagonal == 0))
        for k, slots in self._correlated.items():
            whitening = inverse(self.cholesky(k, theta, diagonal[slots[0]] ** -0.5))
            for i, row in enumerate(whitening):
                logs[slots[:, i]] = 2 * np.log(row[i])
                diagonal[slots[:, i]] = sum(below[i] ** 2 for below in whitening[i:])
                for j in range(i):
                    entry = sum(below[i] * below[j] for below in whitening[i:])
                    places.append(slots[:, [i, j]])
                    values.append(np.tile(entry, (len(slots), 1)))
        log_det = logs[: self.n_shared].sum(axis=0) + self.n_groups * logs[self.n_shared :].sum(
            axis=0
        )
        return Precision(np.vstack(places), np.vstack(values), log_det)

    def pattern(self, covariates: Sequence[Values]) -> Pattern:
        """Which shared coefficients each group of the largest grouping meets, in some rows."""
        groups, dense = np.zeros(len(covariates[0].x), np.intp), 0
        places = [np.empty((len(groups), 0), np.intp)]
        for values, own in zip(covariates, self.places, strict=True):
            if values.codes is None:
                dense += own.size
            elif own.flat[0] < self.n_shared:
                places.append(own[values.codes])
            else:
                groups = values.codes
        return Pattern.of(
            self.n_shared, self.n_own, dense, self.n_groups, groups, np.hstack(places)
        )

    def kept(self, groups: bool) -> list[bool]:
        """Whether each term is in a prediction, with or without those that have groups."""
        return [groups or not term.is_random for term in self.terms]

    def columns(self, groups: bool = True) -> list[str]:
        """The columns of a table that it reads."""
        sources = (one for one, kept in zip(self.sources, self.kept(groups), strict=True) if kept)
        return [name for one in sources for part in one.inputs.values() for name in part.columns]

    def read(self, frame: pd.DataFrame, groups: bool = True) -> Covariates:
        """Read complete rows."""
        inputs: dict[str, dict[str, Input]] = {}
        covariates: list[Values | None] = []
        for term, source, kept in zip(self.terms, self.sources, self.kept(groups), strict=True):
            with np.errstate(all="ignore"):
                if kept and source.label not in inputs:
                    inputs[source.label] = source.evaluate(frame)
            covariates.append(term.read(inputs[source.label]) if kept else None)
        return covariates

    def offset(self, covariates: Covariates) -> Floats:
        """The part of the predictor that has no coefficient, at each row."""
        read = [(term, own) for term, own in zip(self.terms, covariates, strict=True) if own]
        return np.zeros(len(read[0][1].x)) + sum(term.offset(own) for term, own in read)

    def matrix(self, covariates: Covariates, rows: slice | Ints) -> Matrix:
        """The design matrix at some of the rows."""
        dense, grouped = [], []
        for term, values, places in zip(self.terms, covariates, self.places, strict=True):
            if values is None:
                continue
            values = values[rows]
            if values.codes is None:
                dense.append(term.columns(values))
            else:
                known = values.codes < len(places)
                first = np.where(known, places[values.codes * known, 0], -1)
                grouped.append((term.columns(values), first))
        return Matrix(np.hstack(dense), grouped)


def _lay_out(
    terms: Sequence[Term], covariates: Sequence[Values]
) -> tuple[tuple[Ints, ...], int, int, int]:
    """`Design.places`, and the three counts that follow it."""
    counts = [len(term.levels) if term.levels else 0 for term in terms]
    largest = max(range(len(terms)), key=lambda k: counts[k] * terms[k].width)
    own = [
        k
        for k, values in enumerate(covariates)
        if counts[k] and np.array_equal(values.codes, covariates[largest].codes)  # type: ignore[arg-type]
    ]
    places: dict[int, Ints] = {}
    n_shared = n_own = 0
    for k in sorted(set(range(len(terms))) - set(own), key=lambda k: (counts[k] > 0, k)):
        shape = (counts[k], terms[k].width) if counts[k] else (terms[k].width,)
        places[k] = n_shared + np.arange(np.prod(shape)).reshape(shape)
        n_shared += places[k].size
    refuse_many_coefficients(n_shared)
    stride = sum(terms[k].width for k in own)
    for k in own:
        first = n_shared + n_own + stride * np.arange(counts[k])
        places[k] = first[:, None] + np.arange(terms[k].width)
        n_own += terms[k].width
    if not n_shared + n_own:
        raise ValueError("The formula has no terms.")
    return tuple(places[k] for k in range(len(terms))), n_shared, n_own, counts[largest]
