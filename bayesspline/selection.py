"""Choosing one lam: the global optimum of GCV, LOOCV or REML."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesspline.arrays import Floats
from bayesspline.posterior.loo import cases
from bayesspline.posterior.quadrature import SCAN_STEP, Warp
from bayesspline.posterior.smoothing import Model

# Within a cell of the scan, a criterion is its interpolant on these nodes to about eight digits.
_NODES = (1 + chebyshev.chebpts2(12)) / 2
_FINE = np.linspace(0, 1, 1025)
_TO_FINE = chebyshev.chebvander(2 * _FINE - 1, 11) @ np.linalg.inv(
    chebyshev.chebvander(2 * _NODES - 1, 11)
)
_TAIL_NODES = 2
# Scores this close are equal but for rounding.
_TIE = 1e-11


def gcv(model: Model, rho: Floats) -> Floats:
    """n RSS / (n - df)^2, for standardised y."""
    data, (_, spare, rss) = model.observations, model.solver.degrees(rho)
    return data.count * (rss + data.scatter) / (data.count - model.solver.max_df + spare) ** 2


def loocv(model: Model, rho: Floats) -> Floats:
    """The weighted mean square of the errors in predicting each case from the others."""
    total = np.zeros(len(rho))
    for _, weight, residual, slack in cases(model, rho):
        with np.errstate(divide="ignore", invalid="ignore"):
            total += weight[:, 0] @ (residual / slack) ** 2
    return np.where(np.isnan(total), np.inf, total) / model.observations.count


# Each is to be minimised, on a scale where 1 is a large difference.
CRITERIA: dict[str, Callable[[Model, Floats], Floats]] = {
    "gcv": lambda model, rho: np.log(gcv(model, rho)),
    "loocv": lambda model, rho: np.log(loocv(model, rho)),
    "reml": lambda model, rho: -model.log_likelihood(rho)[0] / model.observations.count,
}


def choose(model: Model, criterion: str) -> float:
    """The rho that is best by a criterion. Where several are equal, the smoothest."""
    if model.unpenalised or model.solver.max_df == model.solver.null_size:
        return math.inf
    warp = Warp.around(model.solver.span)

    def score(u: Floats) -> Floats:
        return np.minimum(CRITERIA[criterion](model, warp(u)[0]), 1e100)

    scan = SCAN_STEP * warp.lattice(_TAIL_NODES)
    scores = score(scan)
    # As in the quadrature: a cell may dip further than the curvature at its ends implies.
    bend = np.zeros(len(scan))
    bend[1:-1] = scores[:-2] - 2 * scores[1:-1] + scores[2:]
    bend[1:-1] *= np.where(scores[1:-1] < np.minimum(scores[:-2], scores[2:]), 8, 1)
    dip = np.maximum(np.maximum(bend[:-1], bend[1:]), 0) / 4
    cells = np.flatnonzero(np.minimum(scores[:-1], scores[1:]) - dip < scores.min() - _TIE)
    best, lowest = scan[scores.argmin()], scores.min()
    if len(cells):
        inner = score((scan[cells, None] + SCAN_STEP * _NODES[1:-1]).ravel()).reshape(
            len(cells), -1
        )
        fine = np.column_stack([scores[cells], inner, scores[cells + 1]]) @ _TO_FINE.T
        cell, at = divmod(int(fine.argmin()), len(_FINE))
        middle = min(max(at, 1), len(_FINE) - 2)
        left, centre, right = fine[cell, middle - 1 : middle + 2]
        vertex = (
            (left - right) / (2 * (left - 2 * centre + right))
            if left + right > 2 * centre
            else at - middle
        )
        best, lowest = (
            scan[cells[cell]] + SCAN_STEP * _FINE[1] * (middle + min(max(vertex, -2), 2)),
            fine[cell, at],
        )
    # The interpolant's ripple on the plateau of large lam is not an optimum.
    if scores[-1] <= lowest + _TIE or (best > scan[-2] and scores[-1] <= scores[-2]):
        return math.inf
    return float(warp(np.array([best]))[0][0])
