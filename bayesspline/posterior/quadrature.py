"""Adaptive quadrature over rho = log lam.

The trapezoid rule on an even lattice converges geometrically for a smooth density that dies
away. A change of variable makes every density here do that: it stretches the two tails and maps
a bounded support to the whole line. A coarse scan of the whole range comes first. The lattice is
then refined wherever mass could hide, until two error estimates pass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import kernel

# Takes rho to a log density, and to one more quantity that is kept with it.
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
_CURVE_NODES = 512
# Rule this far below the highest log density are dropped.
DEPTH = 18.0
# Bounds on the error of a rule 2.2 times coarser. For an analytic density the rule's own error
# is at most that to the power 2.2.
ANALYTIC, ROUGH = 2e-3, 2e-6


@dataclass(frozen=True)
class Warp:
    """The map from the lattice's variable u to rho: the identity between `low` and `high`."""

    low: float
    high: float
    support: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def around(
        cls, span: tuple[float, float], support: tuple[float, float] = (-np.inf, np.inf)
    ) -> "Warp":
        """The map that is even over `span`, for a density that is zero outside `support`."""
        (low, high), (least, most) = span, support
        low = least if least > low else min(low, most)
        high = most if most < high else max(high, least)
        return cls(low - 4.0, high + 3.0, support)

    def lattice(self, tail: int) -> Ints:
        """The multiples of SCAN_STEP that cover the even part, and `tail` more on each side."""
        return np.arange(math.floor((self.low - self.high) / SCAN_STEP) - tail, tail + 1)

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """rho, and the log of its derivative. `high` is at u = 0."""
        up, down = np.exp(u / _STRETCH), np.exp((self.low - self.high - u) / _STRETCH)
        free, log_slope = self.high + u + _STRETCH * (up - down), np.log1p(up + down)
        least, most = self.support
        if least == -np.inf and most == np.inf:
            return free, log_slope
        below, above = np.logaddexp(0, least - free), np.logaddexp(0, free - most)
        log_slope += math.log(-math.expm1(least - most)) - below - above
        # The margin keeps rounding from stepping outside the support.
        return np.clip(free + below - above, least + 1e-12, most - 1e-12), log_slope


@kernel
def _coarse_error(index: Ints, log_density: Floats) -> float:
    """The error of a rule 2.2 times coarser at its worst offset: a Fourier coefficient."""
    best, total, real, imaginary = log_density.max(), 0.0, 0.0, 0.0
    for i in range(len(index)):
        weight, angle = math.exp(log_density[i] - best), 0.9 * math.pi * (index[i] % 20)
        total, real, imaginary = (
            total + weight,
            real + weight * math.cos(angle),
            imaginary + weight * math.sin(angle),
        )
    return math.hypot(real, imaginary) / total


@kernel
def refine(
    index: Ints, log_density: Floats, step: float, depth: float, tolerance: float
) -> tuple[Ints, Ints, int]:
    """One round of refinement of the lattice whose nodes are at index * step.

    Returns the next lattice's indices, the place of each in the present one (-1 if it is new),
    and the factor by which the step shrinks. No new node means that the rule has converged.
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
    nodes, source = [index[0] * factor], [0]
    for i in range(n - 1):
        width, rise = index[i + 1] - index[i], height[i + 1] - height[i]
        # The density between two nodes may bulge twice as far as the curvature at them implies.
        bulge = max(bend[i], bend[i + 1]) * width**2
        if max(height[i], height[i + 1]) + bulge / 4 > -depth:
            for k in range(1, width * factor):
                t = k / (width * factor)
                if height[i] + t * rise + bulge * t * (1 - t) > -depth:
                    nodes.append(index[i] * factor + k)
                    source.append(-1)
        nodes.append(index[i + 1] * factor)
        source.append(i + 1)
    return np.array(nodes), np.array(source), factor


@dataclass(frozen=True)
class Rule:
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
    log_total
        The log of the integral.
    escapes
        Whether mass lies at the far ends of the lattice, beyond which floats cannot follow.
    """

    def __init__(
        self, integrand: Integrand, warp: Warp, tolerance: float = ANALYTIC, depth: float = DEPTH
    ) -> None:
        self._integrand, self._warp, self._step = integrand, warp, SCAN_STEP
        index = warp.lattice(_TAIL_NODES)
        table = self._evaluate(index * self._step)
        while len(index) < _MOST_NODES:
            finer, source, factor = refine(index, table[1], self._step, depth, tolerance)
            if factor == 1 and len(finer) == len(index):
                break
            new = source < 0
            index, table, self._step = finer, table[:, source], self._step / factor
            if new.any():
                table[:, new] = self._evaluate(index[new] * self._step)
            if self._step < 1e-12:
                break
        best = table[1].max()
        live = table[1] > best - depth
        self.escapes = bool(max(table[1, 0], table[1, -1]) > best - 10)
        self.error = _coarse_error(index, table[1])
        self._index, (rho, log_density, extra) = index[live], table[:, live]
        weights = np.exp(log_density - best)
        total = weights.sum()
        self.log_total = float(best + math.log(total * self._step))
        self._all_nodes = Rule(rho, weights / total, extra)
        self.nodes = self._all_nodes if len(rho) <= _CURVE_NODES else self._thinned()

    def _evaluate(self, u: Floats) -> Floats:
        """Rows of rho, the log density of u, and the extra."""
        rho, log_slope = self._warp(u)
        log_density, extra = self._integrand(rho)
        return np.array([rho, np.fmax(log_density + log_slope, -1e300), extra])

    def _thinned(self) -> Rule:
        """Replace runs of nodes by two-point Gauss rules. A prior with corners needs this."""
        full, index = self._all_nodes, self._index
        runs = index // math.ceil(2 * len(index) / _CURVE_NODES)
        _, run = np.unique(runs, return_inverse=True)
        mass = np.bincount(run, full.weights)
        centre = np.bincount(run, full.weights * full.rho) / mass
        second, third = (
            np.bincount(run, full.weights * (full.rho - centre[run]) ** k) / mass for k in (2, 3)
        )
        lean = third / (2 * np.maximum(second, 1e-30))
        half = np.sqrt(np.maximum(second, 1e-30) + lean**2)
        rho = np.column_stack([centre + lean - half, centre + lean + half]).ravel()
        weights = (mass / 2)[:, None] * (1 + np.outer(lean / half, [1, -1]))
        return Rule(rho, weights.ravel(), self._integrand(rho)[1])

    @cached_property
    def dense(self) -> Rule:
        """A far finer rule, for the quantiles of lam and sigma."""
        from scipy.interpolate import CubicSpline

        if len(self._index) > _CURVE_NODES:
            return self._all_nodes
        u = np.unique(4 * self._index[:, None] + np.arange(-4, 5)) * (self._step / 4)
        _, log_density, extra = self._evaluate(u)
        height = np.maximum(log_density - log_density.max(), -80.0)
        spline = CubicSpline(u, np.column_stack([height, np.log(np.maximum(extra, 1e-300))]))
        cells = u[:-1][np.diff(u) < self._step / 2]
        fine = (cells[:, None] + (np.arange(32) + 0.5) * (self._step / 128)).ravel()
        weights, extra = np.exp(spline(fine).T)
        return Rule(self._warp(fine)[0], weights / weights.sum(), extra)

    def modes(self, least_mass: float) -> list[tuple[float, float]]:
        """The place and mass of each mode of rho's density that holds at least `least_mass`."""
        rho, weights = self.dense.rho, self.dense.weights
        apart = np.append(np.diff(rho) > 1e-9, False)
        if apart.sum() < 3:
            return [(float(rho @ weights), 1.0)]
        rho, weights, width = rho[apart], weights[apart], np.diff(rho)[apart[:-1]]
        density = np.log(weights / width)
        from scipy.signal import find_peaks

        peaks = find_peaks(np.pad(density, 1, constant_values=-np.inf), prominence=0.1)[0] - 1
        cuts = [a + int(np.argmin(density[a:b])) for a, b in pairwise(peaks)]
        masses = np.add.reduceat(weights, [0, *cuts])
        return [
            (float(rho[peak]), float(mass))
            for peak, mass in zip(peaks, masses, strict=True)
            if mass >= least_mass
        ]
