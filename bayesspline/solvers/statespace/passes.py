"""Passes of the filter over the data, cut into stretches that bound memory and let Ctrl-C in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.progress import track
from bayesspline.solvers.base import CHUNK, LOWEST_RHO
from bayesspline.solvers.statespace import filtering

# Steps times lanes in one compiled call: some tens of milliseconds.
_WORK = 2**25
# Up to this many messages from the right are kept. Beyond it they are made again from checkpoints.
_KEPT = 2**21
_NOWHERE = np.empty(0)


def rates(rho: Floats) -> Floats:
    """q = 1 / lam."""
    return np.exp(-np.maximum(rho, LOWEST_RHO))


@dataclass(frozen=True)
class Stretch:
    """A range of x: its data, the points asked for in it, and its first and last place."""

    data: filtering.Data
    points: Floats
    where: slice
    first: float
    last: float


class Passes:
    """Filters for several lam, over sorted distinct x.

    Parameters
    ----------
    data
        x, y, weights and the diffusion.
    penalty
        The order m.
    scale
        The factor that takes gaps in x to the units in which rho is log lam.
    rho
        One value per lane.
    """

    def __init__(self, data: filtering.Data, penalty: int, scale: float, rho: Floats) -> None:
        self.data, self.order, self.scale = data, (0,) * penalty, scale
        self.rates = rates(rho)
        self.count, self._entries = len(rho), penalty * (penalty + 3) // 2

    def totals(self) -> tuple[Floats, Floats]:
        """The log determinant and the penalised sum of squares of `Profile.evidence`."""
        states, here = filtering.start(self.rates), self.data[0][0]
        for stretch in track(self._stretches(_NOWHERE), "Weighing lam"):
            self._sweep(stretch, 1, here, False, states, _NOWHERE)
            here = stretch.last
        return filtering.totals(self.order, states, self.count)

    def messages(self, points: Floats, inclusive: bool) -> Iterator[tuple[slice, Floats, Floats]]:
        """Stream what the data on the left, and on the right, say about the state at points.

        An observation at a point itself is on its left if `inclusive`, and else on neither side.
        Each chunk is overwritten by the next.
        """
        stretches = self._stretches(points)
        width = self._entries * self.count
        keep = len(points) * self.count <= _KEPT
        # One allocation, which malloc can recycle whole: fresh pages cost more than the maths.
        longest = width * max(len(stretch.points) for stretch in stretches)
        memory = np.empty(longest + (width * len(points) if keep else longest))
        states = filtering.start(self.rates)
        here = stretches[-1].last
        checkpoints = []

        def buffers(stretch: Stretch) -> tuple[Floats, Floats]:
            size = width * len(stretch.points)
            at = longest + (width * stretch.where.start if keep else 0)
            return memory[:size], memory[at : at + size]

        for stretch in track(stretches[::-1], "Filtering"):
            if keep:
                self._sweep(stretch, -1, here, False, states, buffers(stretch)[1])
            else:
                checkpoints.append((here, states.copy()))
                # A point at the stretch's end is enough to bring the filters there.
                end_only = replace(stretch, points=np.array([stretch.first]))
                self._sweep(end_only, -1, here, False, states, memory)
            here = stretch.first
        states = filtering.start(self.rates)
        for stretch in track(stretches, "Smoothing"):
            left, right = buffers(stretch)
            self._sweep(stretch, 1, here, inclusive, states, left)
            here = stretch.last
            if not keep:
                start, saved = checkpoints.pop()
                self._sweep(stretch, -1, start, False, saved, right)
            if len(left):
                yield stretch.where, left, right

    def moments(self, left: Floats, right: Floats, deriv: int) -> tuple[Floats, Floats]:
        """The mean and variance of one entry of the state, each (points, lanes)."""
        mean, variance = filtering.combine(self.order, left, right, deriv)
        return mean.reshape(-1, self.count), variance.reshape(-1, self.count)

    def triangle(self, messages: Floats) -> tuple[Floats, Floats, Floats]:
        """Unpack messages into precisions (..., m), unit triangles (..., m, m) and values."""
        m = len(self.order)
        entries = np.moveaxis(messages.reshape(self._entries, -1, self.count), 0, -1)
        unit = np.tile(np.eye(m), (*entries.shape[:2], 1, 1))
        unit[..., *np.triu_indices(m, 1)] = entries[
            ..., list(filtering.OFF_DIAGONAL[: m * (m - 1) // 2])
        ]
        return (
            entries[..., list(filtering.PRECISIONS[:m])],
            unit,
            entries[..., list(filtering.VALUES[:m])],
        )

    def links(self, points: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Stream, point by point, the regression of the state on the state at the next point.

        Yields gains and the lower triangles of covariances, each (points, lanes, m, m). The last
        point has a gain of zero, and its posterior covariance.
        """
        stretches, states = self._stretches(points), filtering.start(self.rates)
        here, skip = stretches[0].first, 1
        for stretch in track(stretches, "Linking"):
            course, here = (1, here, self.scale), stretch.last
            gains, covariances = filtering.link(
                self.order, stretch.data, stretch.points, course, states, self.count
            )
            if len(gains):
                yield gains[skip:], covariances[skip:]
                skip = 0
        covariance = filtering.last_link(self.order, states, self.count)[None]
        yield np.zeros_like(covariance), covariance

    def _sweep(
        self, stretch: Stretch, way: int, here: float, inclusive: bool, states: Floats, out: Floats
    ) -> None:
        course = way, here, self.scale
        filtering.sweep(
            self.order, stretch.data, stretch.points, course, inclusive, states, self.count, out
        )

    def _stretches(self, points: Floats) -> list[Stretch]:
        x, y, w, diffusion = self.data
        knots_each = max(_WORK // max(self.count, 16), 1)
        points_each = max(CHUNK // self.count, 1)
        knot_cuts, point_cuts = [0, len(x)], [0, len(points)]
        if len(x) > knots_each or len(points) > points_each:
            cuts = np.union1d(x[::knots_each], points[::points_each])
            knot_cuts = [*np.searchsorted(x, cuts), len(x)]
            point_cuts = [*np.searchsorted(points, cuts), len(points)]
        stretches = []
        for k in range(len(knot_cuts) - 1):
            i, j = slice(*knot_cuts[k : k + 2]), slice(*point_cuts[k : k + 2])
            parts = [part for part in (x[i], points[j]) if len(part)]
            first = min(part[0] for part in parts)
            last = max(part[-1] for part in parts)
            stretches.append(
                Stretch(
                    (x[i], y[i], w[i], diffusion[i.start : i.stop + 1]), points[j], j, first, last
                )
            )
        return stretches
