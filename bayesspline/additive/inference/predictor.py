"""A design at the fitted rows: the passes over them that inference makes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesspline.additive.design import Design
from bayesspline.additive.matrix import Matrix
from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed.products import Pattern
from bayesspline.solvers.mixed.system import GaussianSystem
from bayesspline.terms.base import Values

# The rows that are read at a time, and the values of the predictor that are made at a time.
_ROWS, _VALUES = 2**13, 2**15
# A design matrix of up to this many numbers is kept between passes.
_KEPT = 2**26


class Predictor:
    """A design and what its terms read from the cases."""

    def __init__(self, design: Design, covariates: Sequence[Values]) -> None:
        self.design, self.covariates = design, covariates
        self.offset, self.pattern = design.offset(covariates), design.pattern(covariates)
        self._kept: dict[Any, list[tuple[slice, Matrix]]] = {}

    def _matrices(self, dtype: Any = np.float64) -> Iterator[tuple[slice, Matrix]]:
        if dtype in self._kept:
            yield from self._kept[dtype]
            return
        design, count, matrices = self.design, len(self.offset), []
        for k, rows in enumerate(track(slices(count, _ROWS), "Reading rows")):
            double = self._kept.get(np.float64)
            matrix = (double[k][1] if double else design.matrix(self.covariates, rows)).astype(
                dtype
            )
            yield rows, matrix
            if count * sum(term.width for term in design.terms) <= _KEPT:
                matrices.append((rows, matrix))
        if matrices:
            self._kept[dtype] = matrices

    def system(self, weights: Floats, target: Floats) -> GaussianSystem:
        """The products of the columns and `target`. Weights may have a column for each prior."""
        pattern: Pattern = self.pattern
        weights = np.ascontiguousarray(weights.reshape(len(target), -1))
        products = np.zeros((pattern.length, weights.shape[1]))
        for rows, matrix in self._matrices():
            pattern.add(products, matrix.sparse(pattern), target[rows], weights[rows])
        return GaussianSystem(pattern, products)

    def pieces(self, draws: int, dtype: Any = np.float64) -> Iterator[tuple[slice, Matrix]]:
        """Runs of rows with their matrix, short enough that so many draws at them stay cached."""
        for rows, matrix in self._matrices(dtype):
            for part in slices(len(matrix.dense), max(_VALUES // draws, 32)):
                yield slice(rows.start + part.start, rows.start + part.stop), matrix[part]

    def fitted(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Stream the predictor less the offset, for columns of coefficients."""
        coef = np.ascontiguousarray(coef)
        return ((rows, matrix @ coef) for rows, matrix in self.pieces(coef.shape[1]))

    def at_rows(self, coef: Floats) -> Floats:
        """`fitted`, in one array."""
        return np.concatenate([eta for _, eta in self.fitted(coef)])

    def constant(self) -> Floats:
        """The unpenalised coefficients that make the predictor 1, or zeros if none do."""
        coef, names = np.zeros(self.design.size), self.design.ordinary.column_names
        if "Intercept" in names:
            coef[names.index("Intercept")] = 1.0
            return coef
        ones, free = np.ones(len(self.offset)), self.design.unpenalised
        gram = self.system(ones, ones).shared
        coef[free] = np.linalg.lstsq(gram[np.ix_(free, free)], gram[free, -1])[0]
        return coef if np.abs(self.at_rows(coef[:, None]) - 1).max() < 1e-12 else 0 * coef

    def check_rank(self, system: GaussianSystem) -> None:
        """Refuse collinear unpenalised columns."""
        design = self.design
        free, own = np.split(design.unpenalised, [np.sum(design.unpenalised < design.n_shared)])
        gram = system.shared[np.ix_(free, free)]
        self._refuse_singular(gram, gram.diagonal(), free, own[:0])
        dense = free < sum(term.width for term in design.terms if term.levels is None)
        for slot in own:
            within = system.given_own(slot - design.n_shared, free[dense])
            self._refuse_singular(within, gram.diagonal()[dense], free[dense], own)

    def _refuse_singular(self, gram: Floats, squares: Floats, free: Ints, others: Ints) -> None:
        """`gram` is of the `free` columns, after `others` have been fitted to them."""
        design, lengths = self.design, np.sqrt(np.maximum(squares, 1e-300))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        if not len(free) or values[0] >= 1e-11:
            return
        involved = np.append(free[np.abs(vectors[:, 0]) > 1e-4], others)
        names = dict.fromkeys(
            "the intercept" if owner == "1" else owner
            for term, places in zip(design.terms, design.places, strict=True)
            for owner, place in zip(term.owners, places.ravel(), strict=False)
            if place in involved
        )
        raise ValueError(
            "These terms are collinear, so their effects cannot be told apart: "
            f"{', '.join(names)}. Drop one. A smooth already holds the straight line in its x, "
            "and te() holds the curves in its margins, which ti() leaves out."
        )

    def widen(self, floor: Floats, mean: Floats, degrees: Floats) -> float:
        """Fit the weak priors' sds to the data, but no lower than `floor`. Returns the change.

        This is one step towards the most likely sds (MacKay, 1992), given the coefficients'
        posterior means and degrees of freedom.
        """
        weak = np.flatnonzero(np.isfinite(floor[: self.design.n_shared]))
        sd = self.design.weak_sd.copy()
        sd[weak] = np.fmax(floor[weak], np.abs(mean[weak]) / np.sqrt(degrees[weak].clip(0.01)))
        change = np.abs(np.log(sd[weak] / self.design.weak_sd[weak])).max(initial=0.0)
        self.design = replace(self.design, weak_sd=sd)
        return float(change)

    def hold_df(self, degrees: Floats) -> float:
        """Move each fixed precision towards the df that its smooth asks for. Returns the change."""
        design, largest = self.design, 0.0
        for k, term in enumerate(design.terms):
            if term.flexible and (df := term.flexible.options.get("df")):
                slots, logs = design.slots(k), np.linspace(-6, 6, 241)
                penalised = design.fixed[slots] > 0
                own = degrees[slots[penalised], None].clip(1e-12, 1 - 1e-12)
                totals = np.sum(own / (own + np.exp(logs) * (1 - own)), axis=0)
                change = np.interp(degrees[slots[~penalised]].sum() - df, -totals, logs)
                fixed = self.design.fixed.copy()
                fixed[slots] *= np.exp(change)
                self.design, largest = replace(self.design, fixed=fixed), max(largest, abs(change))
        return float(largest)
