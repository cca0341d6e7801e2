"""Matplotlib figures. Each draws numbers that the user can also get."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.data.columns import Axis
from bayesspline.plotting import label_axes, legend, new_axes, places, scatter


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
        scatter(ax, axis, *points)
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
    """Draw residuals against x."""
    ax = new_axes(ax)
    scatter(ax, axis, x, values)
    ax.axhline(0, color="C0", lw=1.2)
    label_axes(ax, axis, *labels)
    return ax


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
