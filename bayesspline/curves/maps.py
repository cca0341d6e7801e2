"""The plot of a surface."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis
from bayesspline.plotting import label_axes, new_axes, new_panels, places

_CELLS, _MARKED = 70, 3000
# A point is far from the data at this share of the ranges, or more where the rows are sparse.
_FAR = 0.08


class Grid(NamedTuple):
    """Even values of two margins, and whether each pair of them is near a row."""

    x: Floats
    z: Floats
    near: np.ndarray

    @classmethod
    def around(cls, rows: Floats) -> Grid:
        """The grid that spans some rows."""
        low, span, steps = rows.min(axis=0), np.ptp(rows, axis=0), np.linspace(0, 1, _CELLS)
        scaled = np.unique(((rows - low) / span).round(3), axis=0)
        # A designed grid is not blank between its lines.
        gaps = [np.median(np.diff(np.unique(column))) for column in scaled.T]
        far = max(_FAR, 0.55 * np.hypot(*gaps), len(scaled) ** -0.5)
        distances = KDTree(scaled).query(np.dstack(np.meshgrid(steps, steps)))[0]
        return cls(low[0] + span[0] * steps, low[1] + span[1] * steps, distances <= far)

    @property
    def points(self) -> Floats:
        """The pairs that are near a row."""
        return np.dstack(np.meshgrid(self.x, self.z))[self.near]

    def filled(self, values: Floats) -> Floats:
        """Values at those, with NaN elsewhere."""
        out = np.full(self.near.shape, np.nan)
        out[self.near] = values
        return out


def surface(
    axes: Any,
    grid: Grid,
    mean: Floats,
    sd: Floats,
    margins: Sequence[tuple[Axis, str]],
    title: str,
    rows: Floats | None,
) -> Any:
    """Draw the mean, and the sd on a second axes or else as contours."""
    axes = new_panels(2) if axes is None else axes
    panels: list[Axes] = list(map(new_axes, np.ravel(axes)))
    (x_axis, x_label), (z_axis, z_label) = margins
    x, z, reach = places(x_axis, grid.x), places(z_axis, grid.z), np.abs(mean).max()
    signed = (
        {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if mean.min() < 0 < mean.max() else {}
    )
    maps = (mean, title, signed), (sd, "its sd", {"cmap": "YlOrBr"})
    for ax, (values, name, colours) in zip(panels, maps, strict=False):
        drawn = ax.contourf(x, z, grid.filled(values), 14, **colours)
        ax.figure.colorbar(drawn, ax=ax)
        if rows is not None:
            some = rows[:: len(rows) // _MARKED + 1].T
            ax.plot(
                places(x_axis, some[0]), places(z_axis, some[1]), "k.", ms=1.5, alpha=0.3, mew=0
            )
        if x_axis.kind != "dates":
            ax.locator_params("x", nbins=6)
        label_axes(ax, x_axis, x_label, z_label)
        ax.set_title(name, fontsize="medium", parse_math=False, usetex=False)
    if len(panels) == 1:
        lines = panels[0].contour(x, z, grid.filled(sd), 3, colors="0.2", linewidths=0.6)
        panels[0].clabel(lines, fmt="sd %.2g", fontsize="x-small")
    return axes
