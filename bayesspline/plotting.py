"""What all the plots share: axes, labels that stay text, and scatters of any size."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis

_MOST_MARKERS = 20_000
_CELLS = (300, 180)
_GREYS = LinearSegmentedColormap.from_list("density", ["0.88", "0.4"])


def new_axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        ax = new_panels(1)[0]
    elif not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be matplotlib Axes, not {type(ax).__name__}. To choose the points, pass x=."
        )
    return ax


def new_panels(count: int, widths: tuple[float, ...] | None = None) -> Any:
    """The axes of a new figure, up to three to a row."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    size = (6.4, 4.0) if count == 1 else (min(5.2 * columns, 12), 4.0 if rows == 1 else 3.3 * rows)
    _, grid = plt.subplots(
        rows, columns, figsize=size, layout="constrained", width_ratios=widths, squeeze=False
    )
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    for ax in grid.flat[count:]:
        ax.remove()
    return grid.ravel()[:count]


def places(axis: Axis, numbers: Floats) -> Any:
    """Numbers on an axis, as matplotlib should get them. Durations stay in days."""
    return axis.restore(numbers) if axis.kind == "dates" else numbers


def label_axes(ax: Axes, axis: Axis, x_label: str, y_label: str) -> None:
    """Label the axes with plain text, and give dates short ticks."""
    if axis.kind == "durations":
        x_label += " (days)"
    elif axis.kind == "numbers" and axis.origin is not None:
        x_label += f" - {axis.origin}"
    ax.set_xlabel(x_label, parse_math=False, usetex=False)
    ax.set_ylabel(y_label, parse_math=False, usetex=False)
    if axis.kind == "dates":
        ax.xaxis.set_major_locator(dates.AutoDateLocator(axis.zone, minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=axis.zone)
        )


def legend(ax: Axes) -> None:
    """Add a legend of plain text."""
    for text in ax.legend(frameon=False, fontsize="small", loc="best").get_texts():
        text.set(parse_math=False, usetex=False)


def rug(ax: Axes, axis: Axis, x: Floats, color: Any = None) -> None:
    """Mark along the foot of the axes where some of the rows are."""
    marks = np.unique(x)
    marks = places(axis, marks[:: len(marks) // 1000 + 1])
    style: dict[str, Any] = {
        "color": "0.3" if color is None else color,
        "ms": 9,
        "mew": 0.5,
        "alpha": 0.5,
    }
    ax.plot(marks, np.zeros(len(marks)), "|", transform=ax.get_xaxis_transform(), **style)


def scatter(ax: Axes, axis: Axis, x: Floats, y: Floats, color: Any = None) -> None:
    """Draw points, or their density where they are too many to tell apart."""
    if len(x) <= _MOST_MARKERS:
        size = np.clip(40 / len(x) ** 0.45, 1.5, 4.5)
        alpha = np.clip(8 / len(x) ** 0.45, 0.25, 0.7)
        ax.plot(
            places(axis, x),
            y,
            "o",
            ms=size,
            alpha=alpha,
            color="0.3" if color is None else color,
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
