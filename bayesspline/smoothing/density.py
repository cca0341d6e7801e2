"""A density of rho between the nodes of its quadrature: quantiles, finer rules and modes."""

import math
from itertools import pairwise

import numpy as np

from bayesspline.arrays import Floats, columns
from bayesspline.compiling import compiled
from bayesspline.smoothing.quadrature import CURVE_NODES, Quadrature, Rule

# The log density on a cell is the polynomial through this many nodes around it.
_ORDER = 8
_PLACES, _SHARES = np.polynomial.legendre.leggauss(3)
# Parts of a cell that resolve anything that is asked of the density.
FINEST = 64


@compiled
def _polynomial(index: Floats, values: Floats, cell: int, terms: Floats) -> int:
    """Newton's forward differences of the values near a cell. Returns its place among them."""
    first, last = cell, cell + 1
    for _ in range(_ORDER):
        if last - first + 1 < _ORDER and first and index[first] - index[first - 1] == 1:
            first -= 1
        if last - first + 1 < _ORDER and last + 1 < len(index):
            last += index[last + 1] - index[last] == 1
    for k in range(_ORDER):
        terms[k] = values[first + k] if first + k <= last else 0.0
    for done in range(1, last - first + 1):
        for k in range(last - first, done - 1, -1):
            terms[k] = (terms[k] - terms[k - 1]) * (1 / done)
    return cell - first


@compiled
def _value(terms: Floats, t: float) -> float:
    total = 0.0
    for k in range(_ORDER - 1, -1, -1):
        total = total * (t - k) + terms[k]
    return total


@compiled
def _mass(terms: Floats, start: float, width: float) -> float:
    total = 0.0
    for k in range(len(_PLACES)):
        total += _SHARES[k] * math.exp(_value(terms, start + width * (1 + _PLACES[k]) / 2))
    return total * width / 2


@compiled
def _quantiles(index: Floats, height: Floats, probs: Floats) -> Floats:
    """The index, with its fraction, at which each curve's density reaches each probability."""
    size, curves = index.shape
    out, below = np.empty((len(probs), curves)), np.zeros(size)
    terms, starts = np.empty((size, _ORDER)), np.empty(size)
    for c in range(curves):
        for cell in range(size - 1):
            below[cell + 1] = below[cell]
            if index[cell + 1, c] - index[cell, c] == 1:
                starts[cell] = _polynomial(index[:, c], height[:, c], cell, terms[cell])
                below[cell + 1] += _mass(terms[cell], starts[cell], 1.0)
        for j, prob in enumerate(probs):
            target, cell = max(prob, 1e-300) * below[-1], 0
            while below[cell + 1] < target:
                cell += 1
            rest = target - below[cell]
            t = rest / (below[cell + 1] - below[cell])
            for _ in range(4):
                excess = _mass(terms[cell], starts[cell], t) - rest
                t = min(max(t - excess / math.exp(_value(terms[cell], starts[cell] + t)), 0), 1)
            out[j, c] = index[cell, c] + t
    return out


@compiled
def _subdivide(index: Floats, height: Floats, log_extra: Floats, parts: int) -> Floats:
    """The same three arrays, at the midpoints of `parts` equal parts of each cell."""
    size, curves = index.shape
    out = np.empty((3, (size - 1) * parts, curves))
    terms = np.empty((2, _ORDER))
    for c in range(curves):
        used = 0
        for cell in range(size - 1):
            if index[cell + 1, c] - index[cell, c] == 1:
                start = _polynomial(index[:, c], height[:, c], cell, terms[0])
                _polynomial(index[:, c], log_extra[:, c], cell, terms[1])
                for part in range(parts):
                    t = (part + 0.5) / parts
                    out[0, used, c] = index[cell, c] + t
                    out[1, used, c] = _value(terms[0], start + t)
                    out[2, used, c] = _value(terms[1], start + t)
                    used += 1
        for k in range(used, out.shape[1]):
            out[0, k, c], out[1, k, c] = out[0, used - 1, c], -np.inf
            out[2, k, c] = out[2, used - 1, c]
    return out


class Density:
    """The density that a quadrature integrated, interpolated from a lattice twice as fine."""

    def __init__(self, quadrature: Quadrature) -> None:
        self._quadrature, index = quadrature, quadrature.index
        # A prior with corners has made the lattice fine enough already.
        self._parts = 2 if len(index) <= CURVE_NODES else 1
        halves = [self._parts * index + half for half in range(self._parts)]
        index = np.stack(halves, axis=1).reshape(-1, *index.shape[1:])
        _, log_density, extra = quadrature.evaluate(self._u(index))
        self._index = columns(index)
        self._height = columns(np.maximum(log_density - log_density.max(axis=0), -80.0))
        self._log_extra = columns(np.log(np.maximum(extra, 1e-300)))

    def _u(self, index: Floats) -> Floats:
        step = self._quadrature.step
        index = index.reshape(-1, *np.shape(step))
        return np.asarray(((index + 0.5) / self._parts - 0.5) * step)

    def quantiles(self, probs: Floats) -> Floats:
        """rho at given probabilities."""
        return self._quadrature.warp(self._u(_quantiles(self._index, self._height, probs)))[0]

    def rule(self, parts: int = FINEST) -> Rule:
        """The midpoint rule on `parts` parts of each cell."""
        parts = parts if self._parts > 1 else 1
        index, height, log_extra = _subdivide(self._index, self._height, self._log_extra, parts)
        u = self._u(index)
        weights = np.exp(height).reshape(u.shape)
        extra = np.exp(log_extra).reshape(u.shape)
        return Rule(self._quadrature.warp(u)[0], weights / weights.sum(axis=0), extra)

    def rule_resolving(self, width: Floats | float) -> Rule:
        """A rule for functions of the log of the extra that are no narrower than `width`."""
        adjacent = np.diff(self._index, axis=0) == 1
        jumps = np.abs(np.diff(self._log_extra, axis=0)) * (adjacent & (self._height[1:] > -16))
        return self.rule(int(np.clip(np.ceil(np.nanmax(jumps / width)), 1, FINEST)))

    def modes(self, least_mass: float) -> list[tuple[float, float]]:
        """The place and mass of each mode of one density that holds at least `least_mass`."""
        from scipy.signal import find_peaks

        rho, weights, _ = self.rule()
        apart = np.append(np.diff(rho) > 1e-9, False)
        if apart.sum() < 3:
            return [(float(rho @ weights), 1.0)]
        rho, weights, width = rho[apart], weights[apart], np.diff(rho)[apart[:-1]]
        density = np.log(weights / width)
        peaks = find_peaks(np.pad(density, 1, constant_values=-np.inf), prominence=0.1)[0] - 1
        cuts = [a + int(np.argmin(density[a:b])) for a, b in pairwise(peaks)]
        masses = np.add.reduceat(weights, [0, *cuts])
        return [
            (float(rho[peak]), float(mass))
            for peak, mass in zip(peaks, masses, strict=True)
            if mass >= least_mass
        ]
