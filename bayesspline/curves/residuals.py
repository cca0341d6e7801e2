"""Tests of residuals that are standard normal and independent if a model is right.

Each is strict enough that a true model fails it about once in a hundred fits, or less.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc, ndtri

from bayesspline.arrays import Floats, Ints

_LEVEL, _BINS = 0.003, 5
# Smaller departures are not worth a note, however clear they are.
_SPREAD_RATIO, _CORRELATION = 1.4, 0.15


def outliers(scores: Floats) -> Ints:
    """The places of those that are beyond chance, the farthest first."""
    beyond = np.flatnonzero(np.abs(scores) > -ndtri(_LEVEL / (2 * len(scores))))
    return beyond[np.argsort(-np.abs(scores[beyond]))]


def varying_spread(scores: Floats, along: Mapping[str, Floats]) -> tuple[str, float] | None:
    """The variable along which the spread varies most clearly, and the ratio of its extremes.

    The test is Levene's (1960), on fifths of the variable.
    """
    size, found = np.abs(scores), []
    for name, x in along.items():
        bins = np.searchsorted(np.sort(x)[np.arange(1, _BINS) * len(x) // _BINS - 1], x)
        counts = np.bincount(bins)
        means, counts = np.bincount(bins, size)[counts > 3] / counts[counts > 3], counts[counts > 3]
        if len(counts) > 1:
            p = chdtrc(len(counts) - 1, counts @ (means - size.mean()) ** 2 / size.var())
            found.append((p * len(along), name, means.max() / max(means.min(), 1e-9)))
    clear = [one for one in found if one[0] < _LEVEL and one[2] > _SPREAD_RATIO]
    return min(clear)[1:] if clear else None


def serial_correlation(
    scores: Floats, x: Floats, groups: Ints | None = None, df: float = 0.0, tests: int = 1
) -> float | None:
    """The correlation between neighbours in x within each group, if it is clearly positive.

    A curve in x with `df` degrees of freedom has taken some away, which is put back.
    """
    order = np.argsort(x) if groups is None else np.lexsort((x, groups))
    linked = np.diff(x[order]) > 0
    if groups is not None:
        linked &= np.diff(groups[order]) == 0
    products = (scores[order][1:] * scores[order][:-1])[linked]
    if len(products) < 10 or not df < 0.7 * len(x):
        return None
    variance = np.mean(scores**2)
    taken = df * np.sinc(df / len(products)) / (len(x) - df)
    correlation = products.mean() / variance + taken
    error = max(np.sqrt(np.mean(products**2)) / variance, 1.0) / np.sqrt(len(products))
    clear = correlation > max(-ndtri(_LEVEL / tests) * error, _CORRELATION)
    return float(min(correlation, 0.99)) if clear else None
