"""Joint draws of the curve at chosen points."""

import math

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled
from bayesspline.solvers.statespace.chain import cholesky
from bayesspline.solvers.varying.gaps import Places, left_state
from bayesspline.solvers.varying.smoother import Smoothed, product


def _last_axes(matrices: Floats) -> Floats:
    return np.moveaxis(matrices, [0, 1], [-2, -1])


def joint_chain(chunk: Smoothed) -> tuple[Floats, Floats]:
    """(state, shocks) at each knot, less its mean, as a Markov chain that runs right to left.

    Returns the gains on the next knot's, and the factors of the noise, each (knots, lanes, 2m, 2m).
    """
    m = chunk.series.penalty
    shocks, link = chunk.express(np.eye(m, 2 * m)[..., None, None]), chunk.matrix(1)
    left = np.roll(left_state(chunk.series.rows[0][chunk.knots], m), m, axis=1)[..., None]
    onto = np.roll(product(link[:, m:-1], left), -1, axis=2)
    between = np.roll(link[:, :m], -1, axis=2)
    onto[:, :, -1], between[:, :, -1] = 0.0, chunk.covariance[:, :, -1]
    onto, root = _last_axes(onto), cholesky(_last_axes(between))
    gain, errors = _last_axes(shocks.gain), _last_axes(shocks.errors)
    gains = np.concatenate([onto, gain @ onto], axis=-2)
    return gains, np.block([[root, np.zeros_like(root)], [gain @ root, errors]])


@compiled
def _simulate(gains: Floats, factors: Floats, lane: Ints, values: Floats) -> None:
    """Turn normals (steps, size, draws) into d[j] = gains[j] d[j + 1] + factors[j] normals[j].

    `lane` has the lane of each draw, in order.
    """
    steps, size, draws = values.shape
    new, first = np.empty((size, draws)), 0
    while first < draws:
        k, last = lane[first], np.searchsorted(lane, lane[first], side="right")
        for j in range(steps - 1, -1, -1):
            for row in range(size):
                out = new[row, first:last]
                out[:] = 0.0
                for column in range(size):
                    gain, factor = gains[j, k, row, column], factors[j, k, row, column]
                    own, after = (
                        values[j, column, first:],
                        values[min(j + 1, steps - 1), column, first:],
                    )
                    for draw in range(len(out)):
                        out[draw] += gain * after[draw] + factor * own[draw]
            for row in range(size):
                for draw in range(first, last):
                    values[j, row, draw] = new[row, draw]
        first = last


class Sampler:
    """Draws of a derivative at some places, whose knots are those of `chunk`.

    Inside a gap it adds a bridge: a free path that leaves the knot, less the part of that path
    which its own shocks explain.
    """

    def __init__(self, chunk: Smoothed, places: Places, deriv: int) -> None:
        m = self._m = chunk.series.penalty
        self._slots = np.searchsorted(chunk.knots, places.knot)
        loadings = places.loadings(m, deriv)
        linear = chunk.express(loadings[None, :, :, None], self._slots)
        self.mean = chunk.moments(linear, self._slots)[0][0]
        self._loadings, self._deriv = np.roll(loadings, m, axis=0), deriv
        self._chain = [np.ascontiguousarray(part) for part in joint_chain(chunk)]
        self._free = np.flatnonzero(places.back != 0)
        self._sd = np.sqrt(chunk.diffusion[self._slots[self._free]])
        self._plan_paths(places.take(self._free), loadings[:m, self._free])

    def _plan_paths(self, places: Places, on_shocks: Floats) -> None:
        """Lay out one chain that holds every path: its points, and the far end of its gap."""
        m, count = self._m, len(places.knot)
        path = 2 * places.knot + (places.back < 0)
        _, first, own = np.unique(path, return_index=True, return_inverse=True)
        path, back = np.append(path, path[first]), np.append(places.back, places.gap[first])
        order = np.lexsort((-np.abs(back), path))
        path, back, place = path[order], back[order], np.argsort(order)
        continues = np.append(path[1:] == path[:-1], False)[: len(path)]
        step = np.where(continues, np.roll(back, -1), 0.0) - back
        powers = np.arange(m) - np.arange(m)[:, None]
        factorials = np.array([math.factorial(k) for k in range(m)])
        taylor = step[:, None, None] ** powers.clip(0) / factorials[powers.clip(0)] * (powers >= 0)
        down = np.arange(m)[::-1]
        root = np.linalg.cholesky(1 / (down + down[:, None] + 1)) / factorials[down, None]
        sizes = np.sqrt(np.abs(step))[:, None] * step[:, None] ** down
        self._paths = [
            (taylor * continues[:, None, None])[:, None],
            (sizes[..., None] * root)[:, None],
        ]
        self._at, self._far = place[:count], place[count:][own]
        # On a gap of 1, the shocks that take a path from 0 at the right end to each left state.
        inverse = np.linalg.inv(left_state(np.ones(1), m)[:, :m, 0])
        gap = np.where(places.gap > 0, places.gap, 1.0)
        on_shocks = on_shocks * gap ** np.arange(m)[:, None]
        self._explained = (inverse.T @ on_shocks) * gap ** (np.arange(m)[:, None] + 1.0 - m)

    def deviations(self, lane: Ints, rng: np.random.Generator) -> Floats:
        """Draws less their means, (places, draws), from the sorted lanes `lane`."""
        states = rng.standard_normal((len(self._chain[0]), 2 * self._m, len(lane)))
        _simulate(self._chain[0], self._chain[1], lane, states)
        out = np.einsum("vp,pvd->pd", self._loadings, states[self._slots])
        if len(self._free):
            paths = rng.standard_normal((len(self._paths[0]), self._m, len(lane)))
            gains, factors = map(np.ascontiguousarray, self._paths)
            _simulate(gains, factors, 0 * lane, paths)
            explained = np.einsum("vp,pvd->pd", self._explained, paths[self._far])
            out[self._free] += self._sd[:, lane] * (paths[self._at, self._deriv] - explained)
        return np.asarray(out)
