"""Whether a model of the noise explains a fit's residuals, or they hold a cycle."""

import numpy as np
from scipy.special import chdtrc

from bayesspline.arrays import Floats
from bayesspline.solvers.varying.noise import innovations
from bayesspline.solvers.varying.process import VaryingProcess

# A pattern counts if it is significant, and its autocorrelation is at least `_CLEAR`.
_LEVEL, _CLEAR, _ERRORS = 1e-3, 0.3, 3.5


def autocorrelations(values: Floats, most: int) -> Floats:
    """Those at lags from 1 to `most`, or to a quarter of the length."""
    lags = range(1, int(np.clip(len(values) // 4, 2, most)) + 1)
    return np.array([values[lag:] @ values[:-lag] for lag in lags]) / (values @ values or 1.0)


def _trimmed(values: Floats) -> Floats:
    """The values with their extremes pulled in, so that two outliers cannot pass for a cycle."""
    values = values.clip(*np.quantile(values, [0.02, 0.98]))
    return np.asarray(values - values.mean())


def _are_white(shocks: Floats) -> bool:
    """The test of Ljung and Box (1978)."""
    n, correlations = len(shocks), autocorrelations(shocks, 24)
    pairs = np.maximum(n - np.arange(1, len(correlations) + 1), 1)
    statistic = n * (n + 2) * np.sum(correlations**2 / pairs)
    return bool(correlations.max() < _CLEAR or chdtrc(len(pairs) - 1, statistic) > _LEVEL)


def swings(residuals: Floats) -> bool:
    """Whether the autocorrelation falls and rises again, by more than Bartlett's errors allow.

    A slow cycle shows this clearly, though little of it is left in the innovations.
    """
    correlations = autocorrelations(residuals, 128)
    rebound = np.max(correlations - np.minimum.accumulate(correlations)) / 2
    first = min(correlations[0], 0.85) ** 2
    error = np.sqrt((1 + first) / (1 - first) / len(residuals))
    return bool(rebound > max(_CLEAR, _ERRORS * error))


def explains_residuals(process: VaryingProcess) -> bool:
    """Whether the residuals of a process with one set look like its noise."""
    series = process.series
    residuals = (series.y - process.fitted()[0]) * np.sqrt(series.weights)
    residuals /= process.noise_sd(series.x)[:, 0]
    shocks = innovations(residuals, series.lags(), process.shapes.decay[0])
    return _are_white(_trimmed(shocks[1:])) and not swings(_trimmed(residuals))
