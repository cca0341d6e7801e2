"""The plots that check a model through its quantile residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv, ndtri

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis
from bayesspline.plotting import label_axes, legend, new_panels, places, scatter


def check(
    scores: Floats,
    along: Sequence[tuple[str, Axis, Floats]],
    frequencies: tuple[Floats, Floats, Floats] | None = None,
) -> Any:
    """A QQ plot, the residuals along some variables, and any rootogram. Returns the axes."""
    axes = new_panels(1 + len(along) + (frequencies is not None))
    _quantiles(axes[0], scores)
    for ax, (name, axis, x) in zip(axes[1:], along, strict=False):
        scatter(ax, axis, x, scores)
        ax.axhline(0, color="0.5", lw=0.8)
        _quartiles(ax, axis, x, scores)
        label_axes(ax, axis, name, "quantile residual")
    if frequencies is not None:
        _rootogram(axes[-1], *frequencies)
    return axes


def _quantiles(ax: Axes, scores: Floats) -> None:
    count = len(scores)
    ends = np.geomspace(1, (count + 1) / 2, 600).astype(np.intp)
    ranks = np.union1d(ends, count + 1 - ends)
    expected = ndtri((ranks - 0.5) / count)
    low, high = (ndtri(betaincinv(ranks, count + 1 - ranks, p)) for p in (0.025, 0.975))
    ax.fill_between(expected, low, high, color="0.9", lw=0, label="95% under the model")
    scatter(ax, Axis(), expected, np.sort(scores)[ranks - 1], "C0")
    ax.set(xlabel="normal quantile", ylabel="quantile residual")
    legend(ax)


def _quartiles(ax: Axes, axis: Axis, x: Floats, scores: Floats) -> None:
    """Lines through the quartiles of runs of rows, which should be level at 0 and 0.67."""
    order, count = np.argsort(x), int(np.clip(len(x) // 40, 2, 12))
    starts = np.unique(np.searchsorted(x[order], x[order][np.arange(count) * len(x) // count]))
    runs = np.split(order, starts[1:])
    middles = places(axis, np.array([np.median(x[run]) for run in runs]))
    quartiles = np.array([np.quantile(scores[run], [0.25, 0.5, 0.75]) for run in runs])
    for line, style in zip(quartiles.T, ["--", "-", "--"], strict=True):
        ax.plot(middles, line, style, color="C0", lw=1.3)


def _rootogram(ax: Axes, counts: Floats, observed: Floats, expected: Floats) -> None:
    """Bars that hang from the expected frequencies (Kleiber and Zeileis, 2016)."""
    width = 0.85 * (counts[1] - counts[0])
    bottom = np.sqrt(expected) - np.sqrt(observed)
    ax.bar(counts, np.sqrt(observed), width, bottom, color="0.75", label="observed")
    ax.plot(counts, np.sqrt(expected), "o-", ms=3, color="C0", label="expected")
    ax.axhline(0, color="0.3", lw=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.use_sticky_edges = False
    ax.set(xlabel="count", ylabel="root of the frequency")
    legend(ax)
