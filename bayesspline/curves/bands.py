"""Pointwise and simultaneous bands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.distribution import CurveDistribution, NewRows
from bayesspline.curves.support import Support

if TYPE_CHECKING:
    import pandas as pd

# A simultaneous band's level then has a standard error of 0.002 at prob = 0.95.
_DRAWS = 10_000
_LEAST_OUTSIDE = 100
MAX_SIMULATED = 1_000_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Band:
    """A curve's mean and equal-tailed limits, in the order of the points asked for.

    Attributes
    ----------
    x
        The points, as numbers, dates or durations.
    mean, lower, upper
        One value per point.
    prob
        The probability between the limits.
    kind
        "credible", "predictive" or "confidence".
    simultaneous
        Whether `prob` holds at all the points at once, and not at each alone.
    """

    x: Any
    mean: Floats
    lower: Floats
    upper: Floats
    prob: float
    kind: str
    simultaneous: bool

    @property
    def label(self) -> str:
        """A description, such as "95% credible band"."""
        kind = f"simultaneous {self.kind}" if self.simultaneous else self.kind
        return f"{100 * self.prob:g}% {kind} band"

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with the columns x, mean, lower and upper."""
        import pandas as pd

        return pd.DataFrame(
            {"x": self.x, "mean": self.mean, "lower": self.lower, "upper": self.upper}
        )

    def __repr__(self) -> str:
        return f"{self.label}\n{self.to_frame().to_string(max_rows=10)}"


def simultaneous_size(prob: float, points: int) -> int:
    """The number of curves to simulate. Refuses a job that would take minutes."""
    size = max(_DRAWS, round(_LEAST_OUTSIDE / (1 - prob)))
    if size * points > MAX_SIMULATED:
        raise ValueError(
            f"A simultaneous band with prob={prob:g} simulates {size:,} curves, so it takes at "
            f"most {MAX_SIMULATED // size:,} points, not {points:,}. Pass a grid: "
            "band(grid, simultaneous=True)."
        )
    return size


def sample_rows(
    distribution: CurveDistribution,
    points: Floats,
    new: NewRows,
    size: int,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Stream joint draws of new rows with independent noise, each batch as (rows, draws)."""
    for curves, sigma, _ in distribution.sample(points, 0, size, rng):
        noise = rng.standard_normal((len(new.place), len(sigma)))
        yield curves[new.place] + np.outer(np.sqrt(new.variance), sigma) * noise


def widen(limits: Floats, draws: Iterable[Floats], prob: float) -> Floats:
    """Stretch pointwise `limits` about their middle until they hold whole draws with `prob`."""
    mean, lower, upper = limits
    bounded = np.isfinite(lower) & np.isfinite(upper)
    lower = np.where(bounded, lower, 0.0)
    upper = np.where(bounded, upper, 0.0)
    middle, half = (lower + upper) / 2, (upper - lower) / 2
    inverse = np.divide(1.0, half, out=np.zeros_like(half), where=half > 0)[:, None]
    if np.count_nonzero(inverse) < 2:
        return limits
    reaches = []
    for curves in draws:
        curves -= middle[:, None]
        curves *= inverse
        reaches.append(np.maximum(curves.max(axis=0), -curves.min(axis=0)))
    extra = max(float(np.quantile(np.concatenate(reaches), prob)) - 1, 0.0) * half
    return np.array([mean, limits[1] - extra, limits[2] + extra])


def widen_within(
    support: Support,
    extremes: tuple[float, float],
    limits: Floats,
    draws: Iterable[Floats],
    prob: float,
) -> Floats:
    """`widen` for a curve with a `support`. `extremes` are the least and greatest of its draws."""
    (low, high), (least, greatest) = support, extremes
    if least < low or high < greatest:
        # The support came from a function that is not monotone.
        return widen(limits, draws, prob)
    if least == low or greatest == high:
        return widen(limits, draws, prob).clip(low, high)
    widened = widen(support.to_line(limits), map(support.to_line, draws), prob)
    return np.vstack([limits[0], support.from_line(widened[1:])])
