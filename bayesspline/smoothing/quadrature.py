"""Adaptive quadrature over rho = log lam.

The trapezoid rule on an even lattice converges geometrically for a smooth density that dies
away. A change of variable makes every density here do that: it stretches the two tails and maps
a bounded support to the whole line. A coarse scan of the whole range comes first. The lattice is
then refined wherever mass could hide, until two error estimates pass.

For many curves, each column holds a lattice of its own, padded with NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, PerCurve, columns
from bayesspline.compiling import compiled

# Takes rho to a log density and to an *extra*: one more quantity to keep at each node, such as the
# penalised sum of squares.
type Integrand = Callable[[Floats], tuple[Floats, Floats]]

# The likelihood is analytic within pi of the real axis, so it has no feature narrower than this
# that the curvature at the neighbouring nodes does not betray.
SCAN_STEP = 2.8
# The curve given lam is resolved at this step, however flat the density.
_WIDEST_STEP = 0.7
_STRETCH = 3.0
_TAIL_NODES = 5
_MOST_NODES = 2**14
# The most nodes at which curves are computed.
CURVE_NODES = 512
# Nodes this far below the highest log density are dropped.
DEPTH = 18.0
# Bounds on the error of a rule 2.2 times coarser. For an analytic density the rule's own error
# is at most that to the power 2.2.
ANALYTIC, ROUGH = 2e-3, 2e-6
_COSINES, _SINES = (wave(0.9 * np.pi * np.arange(20)) for wave in (np.cos, np.sin))


@dataclass(frozen=True)
class Warp:
    """The map from the lattice's variable u to rho: the identity between `low` and `high`."""

    low: PerCurve
    high: PerCurve
    support: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def around(
        cls, span: tuple[PerCurve, PerCurve], support: tuple[float, float] = (-np.inf, np.inf)
    ) -> Warp:
        """The map that is even over `span`, for a density that is zero outside `support`."""
        low, high = np.minimum(np.maximum(span, support[0]), support[1])
        return cls(low - 4.0, high + 3.0, support)

    def lattice(self, tail: int) -> Floats:
        """The multiples of SCAN_STEP that cover the even part, and `tail` more on each side."""
        first = np.floor((self.low - self.high) / SCAN_STEP) - tail
        index = np.add.outer(np.arange(tail + 1 - first.min()), first)
        index[index > tail] = np.nan
        return index

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """rho, and the log of its derivative. `high` is at u = 0."""
        up = np.exp(u / _STRETCH)
        down = np.exp((self.low - self.high - u) / _STRETCH)
        free = self.high + u + _STRETCH * (up - down)
        log_slope = np.log(1 + up + down)
        least, most = self.support
        if least == -np.inf and most == np.inf:
            return free, log_slope
        below = np.logaddexp(0, least - free)
        above = np.logaddexp(0, free - most)
        log_slope += math.log(-math.expm1(least - most)) - below - above
        # The margin keeps rounding from stepping outside the support.
        return np.clip(free + below - above, least + 1e-12, most - 1e-12), log_slope


@compiled
def _coarse_error(index: Floats, log_density: Floats) -> float:
    """The error of a rule 2.2 times coarser at its worst offset: a Fourier coefficient."""
    best, total, real, imaginary = log_density.max(), 0.0, 0.0, 0.0
    for i in range(len(index)):
        if log_density[i] > best - 40:
            weight = math.exp(log_density[i] - best)
            phase = int(index[i]) % 20
            total += weight
            real += weight * _COSINES[phase]
            imaginary += weight * _SINES[phase]
    return math.hypot(real, imaginary) / total


@compiled
def _length(index: Floats) -> int:
    """The number of nodes before the padding."""
    length = len(index)
    while np.isnan(index[length - 1]):
        length -= 1
    return length


@compiled
def _refine(
    index: Floats,
    log_density: Floats,
    step: float,
    depth: float,
    tolerance: float,
    fresh: list[float],
) -> int:
    """One round of refinement of the lattice whose nodes are at index * step.

    Returns the factor by which the step shrinks, and adds the new nodes' indices to `fresh`. A
    factor of 1 and no new node mean that the rule has converged.
    """
    n, best = len(index), log_density.max()
    height, bend, need = np.empty(n), np.zeros(n), step / _WIDEST_STEP
    for i in range(n):
        height[i] = max(log_density[i] - best, -1e9)
    for i in range(1, n - 1):
        left = (height[i] - height[i - 1]) / (index[i] - index[i - 1])
        right = (height[i + 1] - height[i]) / (index[i + 1] - index[i])
        bend[i] = max(2 * (left - right) / (index[i + 1] - index[i - 1]), 0.0)
        # A normal bump with this curvature is integrated to exp(-2 pi^2 / bend) of its mass.
        need = max(need, math.sqrt(bend[i] * max(27 + 2.5 * height[i], 0.0) / (2 * math.pi**2)))
        if step == SCAN_STEP and left > 0 > right:
            bend[i] *= 8  # The scan underrates the curvature of close modes, so look at each one.
    factor = min(math.ceil(need - 1e-9), 5)
    if factor == 1 and _coarse_error(index, log_density) > tolerance:
        factor = 2
    for i in range(n - 1):
        width, rise = index[i + 1] - index[i], height[i + 1] - height[i]
        # The density between two nodes may bulge twice as far as the curvature at them implies.
        bulge = max(bend[i], bend[i + 1]) * width**2
        if max(height[i], height[i + 1]) + bulge / 4 > -depth:
            for k in range(1, int(width) * factor):
                t = k / (width * factor)
                if height[i] + t * rise + bulge * t * (1 - t) > -depth:
                    fresh.append(index[i] * factor + k)
    return factor


@compiled
def _refine_each(
    index: Floats, table: Floats, step: Floats, active: np.ndarray, depth: float, tolerance: float
) -> Floats:
    """Refine the lattices that are `active`, and return their new nodes' indices.

    `table` holds the rows of `Quadrature.evaluate`. `index`, `step` and `active` are updated.
    """
    fresh, ends = [0.0][:0], np.zeros(len(step) + 1, np.intp)
    most = 0
    for c in range(len(step)):
        n = _length(index[:, c])
        while active[c] and len(fresh) == ends[c]:
            factor = _refine(index[:n, c], table[1, :n, c], step[c], depth, tolerance, fresh)
            for i in range(n):
                index[i, c] *= factor
            step[c] /= factor
            added = len(fresh) - ends[c]
            active[c] = (factor > 1 or added > 0) and n + added < _MOST_NODES and step[c] >= 1e-12
        ends[c + 1], most = len(fresh), max(most, len(fresh) - ends[c])
    out = np.full((most, len(step)), np.nan)
    for c in range(len(step)):
        for k in range(ends[c + 1] - ends[c]):
            out[k, c] = fresh[ends[c] + k]
    return out


@compiled
def _merge(index: Floats, table: Floats, fresh: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Interleave new nodes and their rows of the table with the old ones."""
    size, curves = len(index) + len(fresh), index.shape[1]
    nodes = np.full((size, curves), np.nan)
    rows = np.empty((3, size, curves))
    most = 0
    for c in range(curves):
        i = j = 0
        while True:
            old = index[i, c] if i < len(index) else np.nan
            new = fresh[j, c] if j < len(fresh) else np.nan
            if np.isnan(old):  # New nodes lie between old ones.
                break
            for row in range(3):
                rows[row, i + j, c] = values[row, j, c] if new < old else table[row, i, c]
            nodes[i + j, c] = new if new < old else old
            i, j = (i, j + 1) if new < old else (i + 1, j)
        most = max(most, i + j)
    return nodes[:most], rows


@compiled
def _finish(index: Floats, table: Floats, depth: float) -> tuple[Floats, Floats]:
    """The nodes that matter, as rows of index, rho, weight and extra, and three figures on each.

    Those are the log of the sum of the density, the fall to the lattice's ends, and the error.
    The padding repeats the last rho and extra, with no weight.
    """
    size, curves = index.shape
    rule = np.empty((4, size, curves))
    figures = np.empty((3, curves))
    most = 0
    for c in range(curves):
        log_density = table[1, : _length(index[:, c]), c]
        best, total, used = log_density.max(), 0.0, 0
        for i, value in enumerate(log_density):
            if value >= best - depth:
                rule[0, used, c], rule[1, used, c] = index[i, c], table[0, i, c]
                rule[2, used, c] = math.exp(value - best)
                rule[3, used, c] = table[2, i, c]
                total += rule[2, used, c]
                used += 1
        for k in range(used):
            rule[2, k, c] /= total
        for k in range(used, size):
            rule[0, k, c], rule[1, k, c] = np.nan, rule[1, used - 1, c]
            rule[2, k, c], rule[3, k, c] = 0.0, rule[3, used - 1, c]
        figures[0, c] = best + math.log(total)
        figures[1, c] = best - max(log_density[0], log_density[-1])
        figures[2, c] = _coarse_error(index[: len(log_density), c], log_density)
        most = max(most, used)
    return rule[:, :most].copy(), figures


class Rule(NamedTuple):
    """Values of rho in increasing order, weights that sum to one, and the integrand's extra."""

    rho: Floats
    weights: Floats
    extra: Floats


class Quadrature:
    """A converged rule for a density over rho.

    Attributes
    ----------
    nodes
        The rule.
    index, step
        Its lattice.
    log_total
        The log of the integral.
    escapes
        Whether mass lies at the far ends of the lattice, beyond which floats cannot follow.
    """

    def __init__(
        self, integrand: Integrand, warp: Warp, tolerance: float = ANALYTIC, depth: float = DEPTH
    ) -> None:
        self._integrand, self.warp = integrand, warp
        index = warp.lattice(_TAIL_NODES)
        curves = index.shape[1:]
        table = columns(self.evaluate(index * SCAN_STEP), 2)
        index = columns(index)
        step = np.full(index.shape[1], SCAN_STEP)
        active = np.ones(index.shape[1], dtype=bool)
        while len(fresh := _refine_each(index, table, step, active, depth, tolerance)):
            values = self.evaluate((fresh * step).reshape(-1, *curves))
            index, table = _merge(index, table, fresh, columns(values, 2))
        rule, figures = _finish(index, table, depth)
        log_sum, fall, self.error = figures.reshape(3, *curves)
        self.step = step.reshape(curves)
        self.log_total = log_sum + np.log(self.step)
        self.escapes = fall < 10
        self.index, *nodes = rule.reshape(4, -1, *curves)
        self.nodes = Rule(*nodes)
        if len(self.index) > CURVE_NODES and not curves:
            self.nodes = self._thinned()

    def evaluate(self, u: Floats) -> Floats:
        """Rows of rho, the log density of u, and the extra."""
        rho, log_slope = self.warp(u)
        log_density, extra = self._integrand(rho)
        return np.array([rho, np.fmax(log_density + log_slope, -1e300), extra])

    def _thinned(self) -> Rule:
        """Replace runs of nodes by two-point Gauss rules. A prior with corners needs this."""
        full, index = self.nodes, self.index
        runs = index // math.ceil(2 * len(index) / CURVE_NODES)
        _, run = np.unique(runs, return_inverse=True)
        mass = np.bincount(run, full.weights)
        centre = np.bincount(run, full.weights * full.rho) / mass
        second, third = (
            np.bincount(run, full.weights * (full.rho - centre[run]) ** k) / mass for k in (2, 3)
        )
        offset = third / (2 * np.maximum(second, 1e-30))
        half = np.sqrt(np.maximum(second, 1e-30) + offset**2)
        rho = np.column_stack([centre + offset - half, centre + offset + half]).ravel()
        weights = (mass / 2)[:, None] * (1 + np.outer(offset / half, [1, -1]))
        return Rule(rho, weights.ravel(), self._integrand(rho)[1])
