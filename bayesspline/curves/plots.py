"""Matplotlib figures. Each draws numbers that the user can also get."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.special import chdtri

from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.data.columns import Axis
from bayesspline.plotting import label_axes, legend, new_axes, new_panels, places, scatter


def curve(
    ax: Axes | None,
    band: Band,
    points: tuple[Floats, Floats] | None,
    axis: Axis,
    labels: tuple[str, str],
    deriv: int,
    color: Any,
    label: str | None,
) -> Axes:
    """Draw a band, its mean and the data."""
    ax = new_axes(ax)
    if points is not None:
        scatter(ax, axis, *points, color)
    if deriv:
        ax.axhline(0, color="0.6", lw=0.8)
    numbers = axis.read(band.x, "x")[1]
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    x = places(axis, numbers[order])
    (line,) = ax.plot(
        x, band.mean[order], lw=1.8, color=color, label=label or "posterior mean", zorder=3
    )
    ax.fill_between(
        x,
        band.lower[order],
        band.upper[order],
        color=line.get_color(),
        alpha=0.25,
        lw=0,
        label=None if label or not np.isfinite(band.upper).mean() > 0.5 else band.label,
    )
    prefix = (
        ["", "slope of ", "second derivative of "][deriv]
        if deriv < 3
        else f"derivative {deriv} of "
    )
    per_day = ""
    if deriv and axis.kind != "numbers":
        per_day = " (per day)" if deriv == 1 else f" (per day^{deriv})"
    label_axes(ax, axis, labels[0], prefix + labels[1] + per_day)
    legend(ax)
    return ax


def residuals(
    ax: Axes | None, axis: Axis, x: Floats, values: Floats, labels: tuple[str, str]
) -> Axes:
    """Draw standardised residuals against sorted x. A new figure also gets two more panels."""
    if ax is None:
        ax, middle, right = new_panels(3)
        _spread(middle, axis, x, values, labels[0])
        _autocorrelation(right, x, values)
    scatter(new_axes(ax), axis, x, values)
    ax.axhline(0, color="C0", lw=1.2)
    label_axes(ax, axis, labels[0], f"standardised residual of {labels[1]}")
    return ax


def _reference(ax: Axes, x: Any, centre: float, low: Any, high: Any) -> None:
    """Show what a true model gives."""
    ax.axhline(centre, color="0.5", lw=0.8)
    ax.fill_between(x, low, high, color="0.9", lw=0, label="95% under the model")


def _spread(ax: Axes, axis: Axis, x: Floats, values: Floats, label: str) -> None:
    """The root mean square in runs of rows. A tie is never split."""
    cuts = np.linspace(0, len(x), int(np.clip(len(x) ** 0.5 / 1.5, 2, 40)), endpoint=False)
    firsts = np.unique(np.searchsorted(x, x[cuts.astype(int)]))
    counts = np.diff(firsts, append=len(x))
    middles = places(axis, x[firsts + counts // 2])
    _reference(ax, middles, 1.0, *np.sqrt(chdtri(counts, [[0.975], [0.025]]) / counts))
    ax.plot(middles, np.sqrt(np.add.reduceat(values**2, firsts) / counts), "o-", ms=4)
    ax.set_ylim(0, None)
    label_axes(ax, axis, label, "spread (root mean square)")
    legend(ax)


def _autocorrelation(ax: Axes, x: Floats, values: Floats) -> None:
    """That of the residuals in order of x, with each tie as one."""
    _, firsts, counts = np.unique(x, return_index=True, return_counts=True)
    values = np.add.reduceat(values, firsts) / np.sqrt(counts)
    lags, bound = np.arange(1, np.clip(len(values) // 4, 1, 30) + 1), 1.96 / len(values) ** 0.5
    correlations = np.array([values[lag:] @ values[:-lag] for lag in lags]) / (
        values @ values or 1.0
    )
    _reference(ax, [0.5, lags[-1] + 0.5], 0.0, -bound, bound)
    ax.vlines(lags, 0, correlations, lw=2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="lag, in distinct x", ylabel="autocorrelation")
    legend(ax)


def smoothing(ax: Axes | None, lam: Floats, posterior: Floats, prior: Floats, df: Floats) -> Axes:
    """Draw densities of log lam, with df along the top."""
    ax = new_axes(ax)
    (line,) = ax.plot(lam, posterior, lw=1.8, label="posterior")
    ax.fill_between(lam, posterior, color=line.get_color(), alpha=0.25, lw=0)
    ax.plot(lam, prior, color="0.4", ls="--", lw=1.2, label="prior")
    ax.set(
        xscale="log",
        xlim=(lam[0], lam[-1]),
        ylim=(0, None),
        xlabel="lam",
        ylabel="density of log lam",
    )
    ax.xaxis.set_minor_formatter(NullFormatter())
    if lam[-1] < 1000 * lam[0]:
        ax.xaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5)) if lam[-1] > 10 * lam[0] else MaxNLocator(5)
        )
        ax.xaxis.set_major_formatter("{x:g}")
    ticks: list[str] = []
    at: list[float] = []
    for value in MaxNLocator(24, steps=[1, 2, 5, 10]).tick_values(df[-1], df[0]):
        place = np.interp(-value, -df, np.log(lam))
        if df[-1] < value < df[0] and (not at or at[-1] - place > 0.07 * np.log(lam[-1] / lam[0])):
            ticks.append(f"{value:g}")
            at.append(place)
    top = ax.secondary_xaxis("top")
    top.set_xticks(np.exp(at), ticks)
    top.minorticks_off()
    top.set_xlabel("degrees of freedom")
    legend(ax)
    return ax
