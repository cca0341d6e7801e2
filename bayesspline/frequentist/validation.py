"""Choosing a regression spline's size or degree by cross-validation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.basis.base import Basis, bind
from bayesspline.basis.splines import NaturalSpline
from bayesspline.data import arguments
from bayesspline.data.observations import Observations, Rows
from bayesspline.progress import track
from bayesspline.single.fitting import fit_observations
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing import selection
from bayesspline.smoothing.lam import MarginalLikelihood
from bayesspline.solvers.spectral.solver import Spectral
from bayesspline.solvers.spectral.spectrum import UndeterminedError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_LEAST_SQUARES = np.array([-np.inf])


class NoBasisError(ValueError):
    """No candidate can be cross-validated."""


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """The scores of some bases, and the fit in the best one. `cross_validate` makes it.

    Attributes
    ----------
    table
        A DataFrame with the columns basis, degree, n_basis and score. The score is the weighted
        mean squared error of prediction, and inf where the data do not determine some fold's fit.
    best
        The least-squares fit in the basis of lowest score.
    """

    table: "pd.DataFrame"
    best: Posterior

    def __repr__(self) -> str:
        return f"Best: {self.best.basis!r}\n{self.table.to_string(index=False, max_rows=20)}"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the scores against the number of functions, with the best one ringed.

        Parameters
        ----------
        ax
            The axes to draw on. The default is a new figure.
        """
        from bayesspline import plotting

        ax, table = plotting.new_axes(ax), self.table
        scores = table["score"][np.isfinite(table["score"])]
        family = table["basis"] + (", degree " + table["degree"].astype(str)).where(
            table["basis"] != "Polynomial", ""
        )
        for name, rows in table.sort_values("n_basis").groupby(family):
            ax.plot(rows["n_basis"], rows["score"], "o-", ms=3.5, label=name)
        ax.plot(self.best.basis.n_basis, scores.min(), "o", ms=11, mfc="none", color="0.2")
        ax.set(
            xlabel="number of functions",
            ylabel="cross-validated mean squared error",
            ylim=(0.95 * scores.min(), min(3 * scores.min(), 1.03 * scores.max()) or None),
        )
        ax.locator_params("x", integer=True)
        plotting.legend(ax)
        return ax


def _default_bases(distinct: int) -> list[Basis]:
    """Natural cubic splines of every size up to 30, and then of sizes 10% apart."""
    most = min(max(distinct // 2, 2), max(40, round(4 * distinct**0.25)))
    sizes = np.union1d(np.arange(2, 31), np.round(30 * 1.1 ** np.arange(40))).astype(int)
    return [NaturalSpline(n_basis=size) for size in sizes[sizes <= most]]


def _fold_score(data: Observations, basis: Basis, folds: int) -> float:
    knot, deviation, weights = data.cases
    x, y, total = data.x[knot], data.y[knot] + deviation, 0.0
    fold = np.empty(data.count, dtype=np.intp)
    fold[np.lexsort((y, knot))] = np.arange(data.count) % folds
    for held in (fold == k for k in range(folds)):
        solver = Spectral(x[~held], y[~held], weights[~held], basis.space, None)
        total += (
            weights[held] @ (y[held] - solver.mean(x[held], _LEAST_SQUARES, np.ones(1), 0)) ** 2
        )
    return total / data.count


def _score(data: Observations, basis: Basis, folds: int | None) -> float:
    try:
        if folds:
            return _fold_score(data, basis, folds)
        solver = Spectral(data.x, data.y, data.weights, basis.space, None)
    except UndeterminedError:
        return np.inf
    return float(selection.loocv(MarginalLikelihood(data, solver, None), _LEAST_SQUARES)[0])


def cross_validate_observations(
    data: Observations, bases: Iterable[Basis] | None, folds: int | None
) -> CrossValidation:
    """`cross_validate`, for rows that are already read."""
    import pandas as pd

    bases = _default_bases(len(data.x)) if bases is None else bases
    if not isinstance(bases, Iterable) or not (bases := list(bases)):
        raise TypeError(
            "bases must be several bases, such as [BSpline(n_basis=k) for k in range(4, 20)]."
        )
    folds = None if folds is None else arguments.whole("folds", folds, 2, data.count)
    bound = [bind(basis, data.x, data.rows.axis, None, least_squares=True) for basis in bases]
    scores = np.array([_score(data, basis, folds) for basis in track(bound, "Cross-validating")])
    if not np.isfinite(scores).any():
        raise NoBasisError(
            "With rows held out, the data determine none of the bases. Give smaller ones."
        )
    # Of scores that differ only by rounding, the first wins.
    best = int(np.argmax(scores <= scores.min() + 1e-24))
    rows = [(type(basis).__name__, basis.degree, basis.n_basis) for basis in bound]
    table = pd.DataFrame(rows, columns=["basis", "degree", "n_basis"]).assign(
        score=scores * data.scale**2
    )
    return CrossValidation(table, fit_observations(data, bound[best], None, 0))


def cross_validate(
    x: Any,
    y: Any,
    bases: Iterable[Basis] | None = None,
    *,
    data: Any = None,
    weights: Any = None,
    folds: int | None = None,
) -> CrossValidation:
    """Choose among least-squares fits by leave-one-out or K-fold cross-validation.

    Each basis has its knots placed once, from all the rows.

    Parameters
    ----------
    x, y, data, weights
        As for `fit`.
    bases
        The candidates. The default is natural cubic splines of increasing size.
    folds
        None leaves out one row at a time, in closed form. A number K deals the rows, in order of
        x, into K folds.

    Returns
    -------
    CrossValidation
    """
    return cross_validate_observations(Observations(Rows.read(x, y, weights, data)), bases, folds)
