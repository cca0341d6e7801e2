"""Matplotlib figures. Each draws numbers that the user can also get."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayesspline.arrays import Floats
from bayesspline.inputs.columns import Axis
from bayesspline.posterior.bands import Band

_MOST_MARKERS = 20_000
_CELLS = (300, 180)
_GREYS = LinearSegmentedColormap.from_list("density", ["0.88", "0.4"])


def new_axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6.4, 4.0), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be matplotlib Axes, not {type(ax).__name__}. To choose the points, pass x=."
        )
    return ax


def places(axis: Axis, numbers: Floats) -> Any:
    """Numbers on an axis, as matplotlib should get them. Durations stay in days."""
    return axis.restore(numbers) if axis.kind == "dates" else numbers


def label_axes(ax: Axes, axis: Axis, x_label: str, y_label: str) -> None:
    """Label the axes with plain text, and give dates short ticks."""
    ax.set_xlabel(x_label + " (days)" * (axis.kind == "durations"), parse_math=False, usetex=False)
    ax.set_ylabel(y_label, parse_math=False, usetex=False)
    if axis.kind == "dates":
        ax.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=axis.zone)
        )


def legend(ax: Axes) -> None:
    """Add a legend of plain text."""
    for text in ax.legend(frameon=False, fontsize="small", loc="best").get_texts():
        text.set(parse_math=False, usetex=False)


def scatter(ax: Axes, axis: Axis, x: Floats, y: Floats) -> None:
    """Draw points, or their density where they are too many to tell apart."""
    if len(x) <= _MOST_MARKERS:
        size, alpha = np.clip(40 / len(x) ** 0.45, 1.5, 4.5), np.clip(8 / len(x) ** 0.45, 0.25, 0.7)
        ax.plot(
            places(axis, x),
            y,
            "o",
            ms=size,
            alpha=alpha,
            color="0.3",
            mew=0,
            zorder=1.5,
            rasterized=len(x) > 2000,
        )
        return
    cell, edges = np.zeros(len(x), dtype=np.intp), []
    for values, count in zip((x, y), _CELLS, strict=True):
        low, width = values.min(), np.ptp(values) or 1.0
        cell = cell * count + np.minimum(
            ((values - low) * (count / width)).astype(np.intp), count - 1
        )
        edges.append(np.linspace(low, low + width, count + 1))
    counts = np.ma.masked_equal(np.bincount(cell, minlength=np.prod(_CELLS)).reshape(_CELLS).T, 0)
    mesh = ax.pcolormesh(
        places(axis, edges[0]),
        edges[1],
        counts,
        cmap=_GREYS,
        norm=PowerNorm(0.6),
        rasterized=True,
        zorder=0,
    )
    mesh.sticky_edges.y.clear()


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
        label=None if label else band.label,
    )
    prefix = (
        ["", "slope of ", "second derivative of "][deriv]
        if deriv < 3
        else f"derivative {deriv} of "
    )
    label_axes(ax, axis, labels[0], prefix + labels[1])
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
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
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
