"""Quick tests of the textbook model's assumptions, from its residuals at one lam.

Each gives every curve a margin. It is above 0 where the test rejects, which a true model does
about once in a thousand times.
"""

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.learning.sums import PLACES, Sums

# Widths of windows, in places, and the log of the odds against each, as narrow ones are many.
_WIDTHS = {16: 1.0, 8: 2.5, 4: 4.0, 2: 5.5}
# A share of the mean size that each case is given, so that a few tiny residuals prove nothing.
_FLOOR = 0.3


def _window(first: int, width: int) -> Floats:
    """Each place's share in a window. A place on an inner edge has half."""
    edges = [first or -1, first + width + (first + width == PLACES - 1)]
    places = np.arange(PLACES)
    return np.clip(np.minimum(places - edges[0], edges[1] - places) + 0.5, 0, 1)


def _pairs() -> tuple[Floats, Floats]:
    """Pairs of windows, as (2, places, pairs), and the log odds against each pair."""
    third = _window(0, PLACES // 3)
    pairs, odds = [(third, third[::-1])], [0.0]
    for width, against in _WIDTHS.items():
        for first in range(0, PLACES - width, width // 2):
            pairs.append((inside := _window(first, width), 1 - inside))
            odds.append(against)
    return np.ascontiguousarray(np.moveaxis(np.array(pairs), 0, -1)), np.array(odds)


_PAIRS, _ODDS = _pairs()
_EIGHTHS = np.array([_window(first, 4) for first in range(0, PLACES - 1, 4)])


def _log_ratio(dof: Floats, squares: Floats) -> Floats:
    """The log likelihood ratio for variances along the first axis to differ (Bartlett, 1937)."""
    dof, squares = np.maximum(dof, 1e-9), np.maximum(squares, 1e-150)
    pooled = squares.sum(axis=0) / dof.sum(axis=0)
    return np.asarray((dof * np.log(pooled * dof / squares)).sum(axis=0) / 2)


def uneven_noise(sums: Sums) -> Floats:
    """Whether the residuals' size changes along x.

    As in Koenker (1981), the sizes' own variance calibrates the test, so heavy tails do not pass.
    """
    count = sums.cases.sum(axis=1, keepdims=True)
    mean = sums.sizes.sum(axis=1, keepdims=True) / count
    variance = np.maximum(sums.size_squares[:, None] / count - mean**2, 1e-4)
    dof = 2 * ((1 + _FLOOR) * mean) ** 2 / variance
    sizes = sums.sizes + _FLOOR * mean * sums.cases
    ratios = _log_ratio(dof * sums.cases @ _PAIRS, sizes @ _PAIRS)
    return np.asarray((ratios - _ODDS).max(axis=1) - 6.0)


def uneven_roughness(sums: Sums) -> Floats:
    """Whether the penalty for each degree of freedom changes along x."""
    return _log_ratio(_EIGHTHS @ sums.df.T, _EIGHTHS @ sums.penalty.T) - 6.5


def serial_noise(sums: Sums) -> Floats:
    """Whether neighbouring residuals are correlated.

    A curve with many degrees of freedom may have absorbed the correlation, so it needs less.
    """
    absorbed = np.maximum(sums.df.sum(axis=1) / np.sqrt(sums.cases.sum(axis=1)) - 1, 0.0)
    return np.asarray(sums.serial + 0.9 * absorbed - 3.5)
