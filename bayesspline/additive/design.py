"""A linear predictor: its terms, the places of their coefficients, and its matrices at any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesspline.additive.formula.expressions import Expression
from bayesspline.additive.matrix import Matrix
from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import MAX_SIZE
from bayesspline.solvers.mixed.products import Pattern
from bayesspline.solvers.mixed.system import Precision
from bayesspline.terms.base import Input, Term, Values
from bayesspline.terms.ordinary import INTERCEPT, Ordinary
from bayesspline.terms.priors import Hyperparameter, Scale, Triangle, cholesky, inverse
from bayesspline.terms.serial import Series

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
    ) -> Design:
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
        """The rows of theta: the scales, and then each term's others."""
        priors = (term.prior for term in self.terms)
        return *self.scales, *(one for own in priors for one in (*own.correlations, *own.others))

    @property
    def serial(self) -> int:
        """The place of the term that describes the noise, or 0 if none does."""
        return _noise_term(self.terms)

    def series(self, covariates: Covariates) -> Series:
        """The order of some rows in that term's time."""
        values = covariates[self.serial]
        assert values is not None
        return Series.of(values)

    def correlation(self, theta: Floats) -> Floats:
        """That term's correlation, for each column of theta."""
        (one,) = self.terms[self.serial].prior.others
        return one.value(theta[self.hyperparameters.index(one)])

    @cached_property
    def _correlated(self) -> dict[int, Ints]:
        """By term, the slots of its correlated coefficients, with a row for each group's."""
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

    def values_of(self, wanted: Sequence[Hyperparameter], values: Sequence[Any]) -> list[Any]:
        """Some of the hyperparameters' values, from those of all."""
        return [values[self.hyperparameters.index(one)] for one in wanted]

    def cholesky(self, k: int, theta: Floats, sds: Any) -> Triangle:
        """The factor of the covariance of term k's correlated coefficients, given their sds."""
        correlations = self.terms[k].prior.correlations
        pairs = zip(correlations, self.values_of(correlations, list(theta)), strict=True)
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
        if self.serial:  # A row then meets the columns of its neighbours too.
            dense, places = self.n_shared, places[:1]
        return Pattern.of(
            self.n_shared, self.n_own, dense, self.n_groups, groups, np.hstack(places)
        )

    def columns(self, kept: Sequence[bool] | None = None) -> list[str]:
        """The columns of a table that some terms read, or all."""
        sources = self.sources if kept is None else compress(self.sources, kept)
        return [name for one in sources for part in one.inputs.values() for name in part.columns]

    def read(self, frame: pd.DataFrame, kept: Sequence[bool] | None = None) -> Covariates:
        """Read complete rows, for some terms or all."""
        inputs: dict[str, dict[str, Input]] = {}
        covariates: list[Values | None] = []
        kept = kept or [True] * len(self.terms)
        for term, source, wanted in zip(self.terms, self.sources, kept, strict=True):
            with np.errstate(all="ignore"):
                if wanted and source.label not in inputs:
                    inputs[source.label] = source.evaluate(frame)
            covariates.append(term.read(inputs[source.label]) if wanted else None)
        return covariates

    def offset(self, covariates: Covariates) -> Floats:
        """The part of the predictor that has no coefficient, at each row."""
        read = [(term, own) for term, own in zip(self.terms, covariates, strict=True) if own]
        return np.zeros(len(read[0][1].x)) + sum(term.offset(own) for term, own in read)

    def matrix(self, covariates: Covariates, rows: slice | Ints) -> Matrix:
        """The design matrix at some of the rows."""
        dense, grouped = [], []
        count = len(next(values for values in covariates if values).x[rows])
        for term, values, places in zip(self.terms, covariates, self.places, strict=True):
            if values is None:
                dense += [np.zeros((count, term.width))] if term.levels is None else []
                continue
            values = values[rows]
            if values.codes is None:
                dense.append(term.columns(values))
            else:
                known = values.codes < len(places)
                first = np.where(known, places[values.codes * known, 0], -1)
                grouped.append((term.columns(values), first))
        return Matrix(np.hstack(dense), grouped)


def _noise_term(terms: Sequence[Term]) -> int:
    return next((k for k, term in enumerate(terms) if term.is_noise), 0)


def _lay_out(
    terms: Sequence[Term], covariates: Sequence[Values]
) -> tuple[tuple[Ints, ...], int, int, int]:
    """`Design.places`, and the three counts that follow it."""
    counts = [len(term.levels) if term.levels else 0 for term in terms]
    apart = [count > 0 for count in counts]
    if serial := _noise_term(terms):
        # Groups are independent only if no series runs through two of them.
        previous = Series.of(covariates[serial]).previous
        apart = [v.codes is not None and (v.codes == v.codes[previous]).all() for v in covariates]
    largest = max(range(len(terms)), key=lambda k: apart[k] * counts[k] * terms[k].width)
    own = [
        k
        for k, values in enumerate(covariates)
        if apart[k] and np.array_equal(values.codes, covariates[largest].codes)  # type: ignore[arg-type]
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
    return (
        tuple(places[k] for k in range(len(terms))),
        n_shared,
        n_own,
        counts[largest] if own else 0,
    )
