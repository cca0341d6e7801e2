"""Gross outliers: cases that lie far from their neighbours, by a scale that they cannot move."""

import numpy as np
from scipy.special import ndtri

from bayesspline.arrays import Floats
from bayesspline.data.observations import Observations
from bayesspline.learning.stalls import hidden_variances
from bayesspline.smoothing.lam import Smoothing, default_smoothing

# Normal noise gives a gross outlier in about this share of data sets.
_LEVEL = 1e-3
# The numbers of cases that give a local centre and a local scale.
_CENTRE, _SCALE = 15, 61
_ROUNDS = 4
# y is discrete if this share of it lies in runs. A few equal values may be fill values.
_DISCRETE = 0.2


def excesses(data: Observations, residuals: Floats, window: int = _CENTRE) -> Floats:
    """How far each gross outlier's residual is from its neighbours', and 0 for the other cases.

    There is a residual for each case. They may be those of a curve that the outliers have pulled,
    and their sd may change along x. `window` cases give a local centre.
    """
    from scipy.ndimage import median_filter, percentile_filter

    knot, deviation, _ = data.cases
    count, order = len(knot), np.arange(len(knot))
    if knot[-1] + 1 < count:
        # Ties are shuffled by their values, so that the order of the rows does not matter.
        ranks = np.argsort(np.argsort(residuals))
        order = np.lexsort((ranks * (np.sqrt(5) - 1) / 2 % 1, knot))
    # Windows of odd length look the same from both ends.
    window, wide = (min(size, count - 1 | 1) for size in (window, _SCALE))
    apart = residuals[order] - median_filter(residuals[order], window, mode="mirror")
    scale = percentile_filter(np.abs(apart), 80, wide, mode="mirror") / ndtri(0.9)
    # A quiet stretch must not make outliers of ordinary noise.
    scale = np.maximum(scale, np.median(scale))
    bound = -ndtri(_LEVEL / count / 2) * (1 + 12 / wide)
    out = np.zeros(count)
    out[order] = apart * (np.abs(apart) > bound * scale)
    hidden = hidden_variances(data)
    if hidden is not None and np.mean(hidden > 0) > _DISCRETE:
        # Among runs of equal y, the next few values that y can take are no outliers.
        y = (data.y[knot] + deviation)[order]
        steps = np.abs(y - median_filter(y, window, mode="mirror"))
        out[order] *= steps > 4 * np.sqrt(12 * np.median(hidden[hidden > 0]))
    # A far larger outlier may have bent the curve away from an ordinary case.
    return out * (np.abs(out) > np.abs(out).max() / 30)


def without_outliers(textbook: Smoothing) -> Smoothing:
    """The default textbook fit, with gross outliers moved to their neighbours' level."""
    # A huge outlier pulls the curve so far that one move leaves it an outlier still.
    for _ in range(_ROUNDS):
        data, solver = textbook.model.observations, textbook.model.solver
        knot, deviation, weights = data.cases
        y, root = data.y[knot] + deviation, np.sqrt(weights)
        fitted = solver.mean(data.x, np.array([textbook.mean_rho]), np.ones(1), 0)[knot]
        excess = excesses(data, (y - fitted) * root) / root
        if not excess.any():
            break
        textbook = default_smoothing(data.with_y(y - excess), solver.null_size)
    return textbook
