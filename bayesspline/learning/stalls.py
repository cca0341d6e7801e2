"""Runs of equal y, as counts, 0/1 data and rounding give.

They do not show that the noise has vanished, but only that it is smaller than a step in y.
"""

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.observations import Observations


def hidden_variances(data: Observations) -> Floats | None:
    """At each distinct x in a run, that of rounding to the run's nearest step. None if no run."""
    repeats, flat = data.y[1:] == data.y[:-1], np.zeros(len(data.y), dtype=bool)
    flat[1:] |= repeats
    flat[:-1] |= repeats
    if data.replicated:
        knot, deviation, _ = data.cases
        flat = (flat | (data.case_counts > 1)) & (np.bincount(knot, np.abs(deviation)) == 0)
    if not flat.any() or repeats.all():
        return None
    run = np.append(0, np.cumsum(~repeats))
    steps = np.abs(np.diff(data.y))[~repeats]
    nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    # One step can be small by chance, as after a dry spell in rainfall.
    typical = np.median(nearest[np.unique(run[flat])])
    return np.asarray(flat * np.maximum(nearest[run], typical) ** 2 / 12)
