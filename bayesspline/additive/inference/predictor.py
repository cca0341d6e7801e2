"""A design at the fitted rows: the passes over them that inference makes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesspline.additive.design import Design, Matrix
from bayesspline.arrays import Floats
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed import gaussian_system
from bayesspline.solvers.mixed.arrow import group_products
from bayesspline.solvers.mixed.system import GaussianSystem
from bayesspline.terms.base import Values

_CHUNK = 2**18
# A design matrix of up to this many numbers is kept between passes.
_KEPT = 2**24


class Predictor:
    """A design and what its terms read from the cases."""

    def __init__(self, design: Design, covariates: Sequence[Values]) -> None:
        self.design, self.covariates = design, covariates
        self.offset = design.offset(covariates)
        self._kept: list[tuple[slice, Matrix]] = []

    def _matrices(self) -> Iterator[tuple[slice, Matrix]]:
        if self._kept:
            yield from self._kept
            return
        design, count, matrices = self.design, len(self.offset), []
        for rows in track(slices(count, max(_CHUNK // (design.n_shared + 1), 256)), "Reading rows"):
            matrix = design.matrix(self.covariates, rows)
            yield rows, matrix
            if count * sum(term.width for term in design.terms) <= _KEPT:
                matrices.append((rows, matrix))
        self._kept = matrices

    def system(self, weights: Floats, target: Floats) -> GaussianSystem:
        """The products of the columns and `target`. Weights may have a column for each prior."""
        size, n_own = self.design.n_shared, self.design.n_own
        shared = np.zeros((size + 1, size + 1, *weights.shape[1:]))
        groups = np.zeros((self.design.n_groups, n_own + size + 1, n_own))
        for rows, matrix in self._matrices():
            root = np.sqrt(weights[rows, None]) if weights.ndim == 1 else 1.0
            columns, own = np.zeros((len(matrix.dense), size + 1)), []
            np.multiply(matrix.dense, root, out=columns[:, : matrix.dense.shape[1]])
            np.multiply(target[rows, None], root, out=columns[:, -1:])
            for values, first in matrix.grouped:
                if first[0] >= size:
                    own.append(values * root)
                    codes = (first - size) // n_own
                else:
                    places = first[:, None] + np.arange(values.shape[1])
                    np.put_along_axis(columns, places, values * root, axis=1)
            if weights.ndim == 1:
                shared += columns.T @ columns
            else:
                for i, column in enumerate(columns.T):
                    shared[i, : i + 1] += (columns[:, : i + 1].T * column) @ weights[rows]
            if own:
                group_products(np.hstack(own), columns, codes, groups)
        return gaussian_system(shared, groups)

    def fitted(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Stream the predictor less the offset, for columns of coefficients."""
        coef = np.ascontiguousarray(coef)
        for rows, matrix in self._matrices():
            for part in slices(len(matrix.dense), _CHUNK // 4 // coef.shape[1]):
                yield slice(rows.start + part.start, rows.start + part.stop), matrix[part] @ coef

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
        design, free = self.design, self.design.unpenalised
        gram = system.shared[np.ix_(free, free)]
        lengths = np.sqrt(np.maximum(np.diag(gram), 1e-300))
        values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
        if not len(free) or values[0] >= 1e-11:
            return
        involved = free[np.abs(vectors[:, 0]) > 1e-4]
        names = dict.fromkeys(
            "the intercept" if owner == "1" else owner
            for term, places in zip(design.terms, design.places, strict=True)
            for owner, place in zip(term.owners, places.ravel(), strict=False)
            if place in involved
        )
        raise ValueError(
            "These terms are collinear, so their effects cannot be told apart: "
            f"{', '.join(names)}. Drop one. A smooth already holds the straight line in its x."
        )

    def widen(self, floor: Floats, mean: Floats, degrees: Floats) -> float:
        """Fit the weak priors' sds to the data, but no lower than `floor`. Returns the change.

        This is one step towards the most likely sds (MacKay, 1992), given the coefficients'
        posterior means and degrees of freedom.
        """
        weak = np.flatnonzero(np.isfinite(floor))
        sd = self.design.weak_sd.copy()
        sd[weak] = np.fmax(floor[weak], np.abs(mean[weak]) / np.sqrt(degrees[weak].clip(0.01)))
        change = np.abs(np.log(sd[weak] / self.design.weak_sd[weak])).max(initial=0.0)
        self.design = replace(self.design, weak_sd=sd)
        return float(change)
