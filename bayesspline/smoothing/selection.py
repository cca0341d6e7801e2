"""Choosing one lam: the global optimum of GCV, LOOCV or REML."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesspline.arrays import Floats, PerCurve, columns, either
from bayesspline.compiling import compiled
from bayesspline.smoothing.lam import MarginalLikelihood
from bayesspline.smoothing.loo import cases
from bayesspline.smoothing.quadrature import SCAN_STEP, Warp

# On an interval, a criterion is replaced by its interpolant on these nodes.
_NODES = (1 + chebyshev.chebpts2(8)) / 2
_FINE = 512
_TO_FINE = np.ascontiguousarray(
    np.linalg.solve(
        chebyshev.chebvander(2 * _NODES - 1, 7).T,
        chebyshev.chebvander(np.linspace(-1, 1, _FINE + 1), 7).T,
    )
)
# The width of the interval on which the best point is polished.
_POLISH = 0.25
_TAIL_NODES = 2
# Scores this close are equal but for rounding.
_TIE = 1e-11


def gcv(model: MarginalLikelihood, rho: Floats) -> Floats:
    """n RSS / (n - df)^2, for standardised y."""
    data = model.observations
    _, unused_df, rss = model.solver.degrees(rho)
    return data.count * (rss + data.scatter) / (data.count - model.solver.max_df + unused_df) ** 2


def loocv(model: MarginalLikelihood, rho: Floats) -> Floats:
    """The weighted mean square of the errors in predicting each case from the others."""
    total = np.zeros(len(rho))
    for _, weight, residual, residual_share in cases(model, rho):
        with np.errstate(divide="ignore", invalid="ignore"):
            total += weight[:, 0] @ (residual / residual_share) ** 2
    return np.where(np.isnan(total), np.inf, total) / model.observations.count


# Each is to be minimised, on a scale where 1 is a large difference.
CRITERIA: dict[str, Callable[[MarginalLikelihood, Floats], Floats]] = {
    "gcv": lambda model, rho: np.log(gcv(model, rho)),
    "loocv": lambda model, rho: np.log(loocv(model, rho)),
    "reml": lambda model, rho: -model.log_likelihood(rho)[0] / model.observations.count,
}


@compiled
def _suspects(scan: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The cells of each curve's scan that may hold its lowest score, and figures on the scan.

    The cells are rows of their start and the scores at their two ends, padded with NaN. The
    figures are rows of the smoothest best place, the least score, and the last two scores.
    """
    size, curves = scan.shape
    cells = np.full((3, size, curves), np.nan)
    figures = np.empty((4, curves))
    most = 0
    for c in range(curves):
        s = scores[: np.searchsorted(scan[:, c], np.inf), c]
        least, best, used, before = s.min(), len(s) - 1, 0, 0.0
        while s[best] > least + _TIE:
            best -= 1
        for i in range(len(s) - 1):
            # As in the quadrature: a cell may dip further than the curvature at its ends implies.
            bend = 0.0
            if i + 2 < len(s):
                bend = (s[i] - 2 * s[i + 1] + s[i + 2]) * (
                    8 if s[i + 1] < min(s[i], s[i + 2]) else 1
                )
            if min(s[i], s[i + 1]) - max(before, bend, 0.0) / 4 < least - _TIE:
                cells[0, used, c], cells[1, used, c], cells[2, used, c] = scan[i, c], s[i], s[i + 1]
                used += 1
            before = bend
        figures[0, c], figures[1, c] = scan[best, c], least
        figures[2, c], figures[3, c] = s[-2], s[-1]
        most = max(most, used)
    return cells[:, :most], figures


@compiled
def _descend(starts: Floats, width: float, values: Floats, best: Floats, lowest: Floats) -> None:
    """Move `best` and `lowest` to the least of some interpolants, given at `_NODES` of cells."""
    fine = np.empty(_FINE + 1)
    for c in range(starts.shape[1]):
        for cell in range(len(starts)):
            if np.isnan(starts[cell, c]):
                break
            fine[:] = 0.0
            for node in range(len(_NODES)):
                for k in range(_FINE + 1):
                    fine[k] += values[cell, node, c] * _TO_FINE[node, k]
            at = fine.argmin()
            if cell == 0 or fine[at] < lowest[c]:
                place = float(at)
                if 0 < at < _FINE:
                    left, right = fine[at - 1] - fine[at], fine[at + 1] - fine[at]
                    place += (left - right) / (2 * (left + right))
                best[c], lowest[c] = starts[cell, c] + width * place / _FINE, fine[at]


def choose(model: MarginalLikelihood, criterion: str) -> PerCurve:
    """The rho that is best by a criterion. Where several are equal, the smoothest."""
    settled = model.unpenalised | (model.solver.max_df == model.solver.null_size)
    if np.all(settled):
        return math.inf
    warp, curves = Warp.around(model.solver.span), np.shape(settled)

    def score(u: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = CRITERIA[criterion](model, warp(u.reshape(-1, *curves))[0])
        return np.where(settled, 0.0, np.minimum(scores, 1e100)).reshape(u.shape)

    scan = columns(SCAN_STEP * warp.lattice(_TAIL_NODES))
    (starts, left, right), (best, lowest, before_last, last) = _suspects(scan, score(scan))
    if len(starts):
        inner = score(starts[:, None] + SCAN_STEP * _NODES[1:-1, None])
        values = np.concatenate([left[:, None], inner, right[:, None]], axis=1)
        place, value = best.copy(), lowest.copy()
        _descend(starts.copy(), SCAN_STEP, values, place, value)
        start = (place - _POLISH / 2 + 0 * starts[0])[None]
        _descend(start, _POLISH, score(start + _POLISH * _NODES[:, None])[None], place, value)
        # On the plateau of small lam, rounding must not pick the place.
        best, lowest = np.where(value < lowest - _TIE, (place, value), (best, lowest))
    # The interpolant's ripple on the plateau of large lam is not an optimum.
    on_plateau = (best > SCAN_STEP * (_TAIL_NODES - 1)) & (last <= before_last)
    flat = ((last <= lowest + _TIE) | on_plateau).reshape(curves)
    return either(flat, np.inf, warp(best.reshape(curves))[0])
