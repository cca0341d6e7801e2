"""The rows as the filter reads them, and sets of its hyperparameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.progress import slices, track
from bayesspline.solvers.varying import filtering
from bayesspline.solvers.varying.filtering import LANES, NODES

# Rows in one compiled call: some tens of milliseconds, after which Ctrl-C gets in.
_SPAN = 2**17
_STEP = 1e-4
_NONE = np.empty(0)


class Hyperparameters(NamedTuple):
    """Sets of hyperparameters, along the last axis, for sigma = 1 and x on a range of 1.

    Attributes
    ----------
    log_sd, log_diffusion
        At the nodes: the logs of the noise's sd, and of the variance of the curve's white noise.
    decay
        The noise's correlation over a distance d is exp(-decay d). inf makes it independent.
    """

    log_sd: Floats
    log_diffusion: Floats
    decay: Floats

    @property
    def size(self) -> int:
        return len(self.decay)

    def take(self, sets: slice | Ints) -> Hyperparameters:
        """Some of the sets."""
        return Hyperparameters(*(values[..., sets] for values in self))

    def average(self) -> Hyperparameters:
        """The mean of the sets, as one set."""
        return Hyperparameters(*(values.mean(axis=-1, keepdims=True) for values in self))

    def groups(self) -> Floats:
        """A row for each group of lanes, as the filter reads it. The last set fills the last."""
        table = np.vstack([self.log_sd, self.log_diffusion, np.minimum(self.decay, 1e200)])
        lanes = np.minimum(np.arange(-(-self.size // LANES) * LANES), self.size - 1)
        return (
            table[:, lanes]
            .reshape(len(table), -1, LANES)
            .swapaxes(0, 1)
            .reshape(-1, len(table) * LANES)
        )


def by_lane(groups: Floats, size: int) -> Floats:
    """(groups, ..., rows * LANES), as the filter writes, restated as (rows, ..., `size` lanes)."""
    split = groups.reshape(*groups.shape[:-1], -1, LANES)[..., :size]
    moved = np.moveaxis(split, [-2, 0], [0, -2])
    return moved.reshape(*moved.shape[:-2], -1)[..., :size]


@dataclass(frozen=True, eq=False)
class Series:
    """Sorted distinct x, with y and weights. Where x is tied, the tie's mean is the row.

    Attributes
    ----------
    scatter, dof
        Each tie's weighted sum of squares and its degrees of freedom, or empty if there are none.
    nodes
        The x between which the hyperparameters' logs are linear. They span x.
    penalty
        The derivative that is white noise, m.
    median_gap
        That between neighbouring x, on a range of 1.
    """

    x: Floats
    y: Floats
    weights: Floats
    scatter: Floats
    dof: Floats
    nodes: Floats
    penalty: int
    median_gap: float

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats, penalty: int) -> Series:
        """Rows with no ties. The nodes are even in the mean of x's rank and its position."""
        some = np.linspace(0, len(x) - 1, min(len(x), 4097)).round().astype(np.intp)
        share = (some / some[-1] + (x[some] - x[0]) / (x[-1] - x[0])) / 2
        nodes = np.interp(np.linspace(0, 1, NODES), share, x[some])
        stride = 1 + len(x) // 2**17
        median_gap = float(np.median(x[1::stride] - x[:-1:stride]) / (x[-1] - x[0]))
        return cls(x, y, weights, _NONE, _NONE, nodes, penalty, median_gap)

    def with_cases(self, knot: Ints, y: Floats, weights: Floats) -> Series:
        """The same x with other cases, each at its place `knot`."""
        if len(knot) == len(self.x):
            return replace(self, y=y, weights=weights)
        total = np.bincount(knot, weights)
        mean = np.bincount(knot, weights * y) / total
        scatter = np.bincount(knot, weights * (y - mean[knot]) ** 2)
        return replace(self, y=mean, weights=total, scatter=scatter, dof=np.bincount(knot) - 1.0)

    def with_more_scatter(self, squares: Floats) -> Series:
        """The same cases, with something added to each tie's sum of squares."""
        if not len(self.dof):
            return replace(self, scatter=squares, dof=np.zeros(len(squares)))
        return replace(self, scatter=self.scatter + squares)

    def take(self, rows: Ints) -> Series:
        """Some of the rows, with the same nodes."""
        fields = "x", "y", "weights", *(("scatter", "dof") if len(self.dof) else ())
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    @property
    def reach(self) -> float:
        """The range of x, which the filter takes as 1."""
        return float(self.nodes[-1] - self.nodes[0])

    def places(self, x: Floats) -> Floats:
        """Where some x lie among the nodes. Beyond them it is at the end."""
        return np.interp(x, self.nodes, np.arange(NODES))

    def at(self, x: Floats, table: Floats) -> Floats:
        """Values at the nodes, in the columns of `table`, at some x."""
        place = self.places(x)
        node = np.minimum(place.astype(np.intp), NODES - 2)
        return np.asarray(table[node] + (place - node)[:, None] * (table[node + 1] - table[node]))

    @cached_property
    def rows(self) -> filtering.Rows:
        """What the filter reads."""
        gaps = np.diff(self.x, prepend=self.x[0])
        gaps /= self.reach
        return (
            gaps,
            self.y,
            self.weights,
            self.places(self.x),
            self.scatter,
            self.dof,
            self.least_lag,
        )

    @property
    def least_lag(self) -> float:
        """The noise takes no gap to be shorter than this, on a range of 1.

        Otherwise one near-tie whose rows differ would rule out all correlation.
        """
        return 0.75 * self.median_gap

    def lags(self, rows: slice = slice(None)) -> Floats:
        """The gap before each row, as the noise takes it."""
        return np.maximum(self.rows[0][rows], self.least_lag)

    @cached_property
    def counts(self) -> Floats:
        """The number of cases at each node, if each is shared between the two around it."""
        totals = np.zeros(NODES)
        for part in slices(len(self.x), 2**20):
            place, cases = self.rows[3][part], 1 + self.dof[part] if len(self.dof) else 1.0
            node = np.minimum(place.astype(np.intp), NODES - 2)
            totals += np.bincount(node, cases * (node + 1 - place), NODES)
            totals += np.bincount(node + 1, cases * (place - node), NODES)
        return totals

    @cached_property
    def cases(self) -> int:
        """The number of cases."""
        return len(self.x) + round(self.dof.sum())

    @property
    def contrasts(self) -> float:
        """The number of cases, less the dimension of the unpenalised part."""
        return float(self.cases - self.penalty)

    def sweep(
        self, span: slice, kept: Ints, groups: Floats, memory: Floats, links: bool
    ) -> Iterator[Floats]:
        """Run each group of filters over some rows, and yield its records at those `kept`."""
        m = self.penalty
        width = (filtering.SHOCK_ROWS + (2 if links else 1) * m * (2 * m + 1)) * LANES
        for parameters, own in zip(groups, memory, strict=True):
            records = np.empty((len(kept), width))
            for part in track(slices(span.stop - span.start, _SPAN), "Filtering"):
                rows = span.start + part.start, span.start + part.stop
                filtering.sweep((0,) * m, self.rows, rows, kept, parameters, own, records)
            yield records

    def evidence(self, sets: Hyperparameters) -> tuple[Floats, Floats]:
        """As `Profile.evidence`, with the ties' scatter in the sum of squares."""
        groups = sets.groups()
        memory = filtering.start(self.penalty, len(groups))
        list(self.sweep(slice(0, len(self.x)), np.empty(0, np.intp), groups, memory, links=False))
        state = by_lane(memory, sets.size)
        log_det = np.log(state[filtering.message_precisions(self.penalty)]).sum(axis=0)
        log_det += np.log(state[filtering.MANTISSA]) + math.log(2) * state[filtering.EXPONENT]
        return log_det + 2 * self.counts @ sets.log_sd, state[filtering.SQUARES]

    def df(self, sets: Hyperparameters) -> Floats:
        """The trace of the smoother, from the slope of the log determinant in log lam."""
        above, below = (
            self.evidence(sets._replace(log_diffusion=sets.log_diffusion + step))[0]
            for step in (_STEP, -_STEP)
        )
        return np.asarray(self.penalty + (above - below) / (2 * _STEP))

    def deviance_slopes(self, sets: Hyperparameters) -> Hyperparameters:
        """The slopes of minus twice the log likelihood, with sigma integrated out."""
        groups, m, everything = sets.groups(), self.penalty, np.arange(len(self.x))
        memory = filtering.start(m, len(groups))
        slopes = np.zeros_like(groups)
        sweeps = self.sweep(slice(0, len(self.x)), everything, groups, memory, links=False)
        for records, own, out in zip(sweeps, memory, slopes, strict=True):
            filtering.smooth((0,) * m, self.rows, self.contrasts, own, records, out)
        table = by_lane(slopes, sets.size)
        return Hyperparameters(table[:NODES], table[NODES:-1], table[-1])
