"""The plot of an additive model."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesspline import plotting
from bayesspline.additive.curves import SampledTerm

_SHOWN_GROUPS = 60


def plot_smooths(smooths: Collection[SampledTerm], axes: Any, prob: float, data: bool) -> Any:
    """Draw each smooth on its own axes, and return them."""
    if not smooths:
        raise ValueError("The model has no smooth to plot.")
    axes = plotting.new_panels(len(smooths)) if axes is None else np.ravel(axes)
    if len(axes) < len(smooths):
        raise ValueError(f"The model has {len(smooths)} smooths, so it needs as many axes.")
    for ax, smooth in zip(map(plotting.new_axes, axes), smooths, strict=False):
        if smooth.term.levels is None:
            smooth.curve().plot(ax, prob=prob, data=data)
            ax.legend([]).remove()
        else:
            _plot_groups(ax, smooth, smooth.term.levels.labels[:_SHOWN_GROUPS])
    return axes


def _plot_groups(ax: Axes, smooth: SampledTerm, labels: Any) -> None:
    grid, curve = smooth.grid, smooth.smooth
    means = np.column_stack([smooth.predictor.term_coef(smooth.k, k).mean(axis=1) for k in labels])
    x, values = (
        plotting.places(curve.basis.axis, grid),
        curve.basis.ppform.evaluate(grid, curve.functions @ means),
    )
    ax.plot(x, values, color="C0", lw=0.7, alpha=0.6)
    plotting.label_axes(ax, curve.basis.axis, curve.x_label, smooth.name)
