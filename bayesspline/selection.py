"""Choosing one lam: the global optimum of GCV, LOOCV or REML."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesspline.arrays import Floats
from bayesspline.posterior.loo import cases
from bayesspline.posterior.quadrature import SCAN_STEP, Warp
from bayesspline.posterior.smoothing import Model

# On an interval, a criterion is replaced by its interpolant on these nodes.
_NODES = (1 + chebyshev.chebpts2(8)) / 2
_FINE = np.linspace(0, 1, 513)
_TO_FINE = chebyshev.chebvander(2 * _FINE - 1, 7) @ np.linalg.inv(
    chebyshev.chebvander(2 * _NODES - 1, 7)
)
# The width of the interval on which the best point is polished.
_POLISH = 0.25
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


def _lowest(starts: Floats, width: float, values: Floats) -> tuple[float, float]:
    """The place and value of the least of some interpolants, each a row of values at `_NODES`."""
    fine = values @ _TO_FINE.T
    row, at = divmod(int(fine.argmin()), len(_FINE))
    place = float(at)
    if 0 < at < len(_FINE) - 1:
        left, centre, right = fine[row, at - 1 : at + 2]
        place += (left - right) / (2 * ((left - centre) + (right - centre)))
    return starts[row] + width * _FINE[1] * place, fine[row, at]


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
        values = np.column_stack([scores[cells], inner, scores[cells + 1]])
        best, lowest = _lowest(scan[cells], SCAN_STEP, values)
        start = np.array([best - _POLISH / 2])
        best, lowest = _lowest(start, _POLISH, score(start + _POLISH * _NODES)[None])
    # The interpolant's ripple on the plateau of large lam is not an optimum.
    if scores[-1] <= lowest + _TIE or (best > scan[-2] and scores[-1] <= scores[-2]):
        return math.inf
    return float(warp(np.array([best]))[0][0])
