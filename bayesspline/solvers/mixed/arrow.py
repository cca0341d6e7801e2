"""A Gaussian posterior of shared and per-group coefficients, for many priors at once.

The precision is an arrow: groups meet only through the shared coefficients. Factoring it is
linear in the number of groups, with the different priors as the innermost, vectorised loop.
"""

from dataclasses import dataclass

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled, inlined
from bayesspline.progress import slices, track

_LANES = 32


@inlined
def _subtract(out: Floats, at: int, rows: Floats, i: int, j: int, count: int, lanes: int) -> None:
    """out[at] -= the dot product of `count` entries of `rows` from i and from j, in every lane."""
    to, step = np.uintp(at * _LANES), np.uintp(_LANES)
    for k in range(0, count - 3, 4):
        for lane in range(np.uintp(lanes)):
            a = np.uintp((i + k) * _LANES) + lane
            b = np.uintp((j + k) * _LANES) + lane
            total = 0.0
            for _ in range(4):
                total, a, b = total + rows[a] * rows[b], a + step, b + step
            out[to + lane] -= total
    for k in range(count - count % 4, count):
        a, b = np.uintp((i + k) * _LANES), np.uintp((j + k) * _LANES)
        for lane in range(np.uintp(lanes)):
            out[to + lane] -= rows[a + lane] * rows[b + lane]


@inlined
def _factor(rows: Floats, height: int, width: int, scratch: Floats, log_det: Floats) -> None:
    """Cholesky in place, of a (height, width, lanes) array whose top square is symmetric."""
    lanes = len(log_det)
    for j in range(width):
        for i in range(j, height):
            at = np.uintp((i * width + j) * _LANES)
            for lane in range(np.uintp(lanes)):
                scratch[lane] = rows[at + lane]
            _subtract(scratch, 0, rows, i * width, j * width, j, lanes)
            if i == j:
                for lane in range(lanes):
                    scratch[_LANES + lane] = 1.0 / np.sqrt(scratch[lane])
                    scratch[2 * _LANES + lane] *= scratch[lane]
            for lane in range(np.uintp(lanes)):
                rows[at + lane] = scratch[lane] * scratch[np.uintp(_LANES) + lane]
        if j % 8 == 7 or j == width - 1:
            for lane in range(lanes):
                log_det[lane] += np.log(scratch[2 * _LANES + lane])
                scratch[2 * _LANES + lane] = 1.0


@compiled
def _back(factor: Floats, values: Floats) -> None:
    """Solve L' x = values in place, for both of the two sets in `values`."""
    lanes = values.shape[2]
    for j in range(factor.shape[1] - 1, -1, -1):
        for side in range(2):
            for i in range(j + 1, factor.shape[1]):
                for lane in range(lanes):
                    values[side, j, lane] -= factor[i, j, lane] * values[side, i, lane]
            for lane in range(lanes):
                values[side, j, lane] /= factor[j, j, lane]


@compiled
def _solve(
    shared: Floats, groups: Floats, prior: Floats, own_prior: Floats, normals: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log determinant, the residual sum of squares, and, given normals, a mean and a deviation.

    `shared` is (P + 1, P + 1, lanes), the Gram matrix of the shared columns and y, and is
    overwritten. `groups` is (G, K + P + 1, K): each group's own columns against themselves,
    the shared ones and y.
    """
    size = len(prior)
    count, height, own = groups.shape
    # The compiler vectorises a loop only if it cannot see its length, which is always _LANES.
    lanes = prior.shape[1]
    log_det, scratch = np.zeros(lanes), np.ones(3 * _LANES)
    factors = np.empty((count if len(normals) else 1, height, own, _LANES))
    flat = shared.reshape(-1)
    for g in range(count):
        factor = factors[g if len(normals) else 0]
        for i in range(height):
            for j in range(own):
                entry = groups[g, i, j]
                for lane in range(lanes):
                    factor[i, j, lane] = entry + (i == j) * own_prior[j, lane]
        rows = factor.reshape(-1)
        _factor(rows, height, own, scratch, log_det)
        for i in range(size + 1):
            for j in range(i + 1):
                _subtract(
                    flat, i * (size + 1) + j, rows, (own + i) * own, (own + j) * own, own, lanes
                )
    top = np.empty((size + 1, size, _LANES))
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            for lane in range(lanes):
                top[i, j, lane] = shared[i, j, lane] + (i == j) * prior[j, lane]
    _factor(top.reshape(-1), size + 1, size, scratch, log_det)
    _subtract(flat, (size + 1) ** 2 - 1, top.reshape(-1), size * size, size * size, size, lanes)
    out = np.empty((2, len(normals), _LANES))
    for g in range(-1, count if len(normals) else -1):
        factor, first = (top, 0) if g < 0 else (factors[g], size + g * own)
        width = factor.shape[1]
        values = np.empty((2, width, lanes))
        for j in range(width):
            for lane in range(lanes):
                values[0, j, lane] = factor[len(factor) - 1, j, lane]
                values[1, j, lane] = normals[first + j, lane]
            for i in range(len(factor) - 1 - width):
                for side in range(2):
                    for lane in range(lanes):
                        values[side, j, lane] -= factor[width + i, j, lane] * out[side, i, lane]
        _back(factor, values)
        for j in range(2 * width):
            for lane in range(lanes):
                out[j % 2, first + j // 2, lane] = values[j % 2, j // 2, lane]
    return log_det, shared[size, size].copy(), out


@compiled
def group_products(own: Floats, shared: Floats, weights: Floats, codes: Ints, out: Floats) -> None:
    """Add each row's weighted products to its group's block of `Arrow.groups`."""
    width = own.shape[1]
    for row in range(len(codes)):
        block = out[codes[row]]
        for i in range(block.shape[0]):
            value = weights[row] * (own[row, i] if i < width else shared[row, i - width])
            for j in range(width):
                block[i, j] += value * own[row, j]


@dataclass(frozen=True)
class Arrow:
    """Weighted sums of products of P shared columns, y, and K columns for each of G groups.

    Attributes
    ----------
    shared
        (P + 1, P + 1), with y last. A third axis gives each prior its own.
    groups
        (G, K + P + 1, K).
    """

    shared: Floats
    groups: Floats

    def solve(
        self, prior: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Factor the posterior for each column of prior precisions, (P + K, priors).

        Returns log |posterior precision| - log |prior precision|, leaving flat priors out; the
        penalised sum of squares; and, given `rng`, the mean and one deviation from it, together
        (2, P + G K, priors).
        """
        size = len(self.shared) - 1
        count, _, own = self.groups.shape
        total = prior.shape[1]
        length = (size + count * own) * (rng is not None)
        log_det = np.empty(total)
        squares = np.empty(total)
        draws = np.empty((length, 2, total)).swapaxes(0, 1)
        for part in track(slices(total, _LANES), "Weighing"):
            lanes = np.minimum(np.arange(_LANES) + part.start, total - 1)
            used = part.stop - part.start
            shared = (
                self.shared.take(lanes, axis=2)
                if self.shared.ndim == 3
                else np.repeat(self.shared[..., None], _LANES, axis=2)
            )
            normals = (
                np.empty((0, _LANES)) if rng is None else rng.standard_normal((length, _LANES))
            )
            precisions = prior.take(lanes, axis=1)
            results = _solve(shared, self.groups, precisions[:size], precisions[size:], normals)
            log_det[part], squares[part], draws[..., part] = (
                result[..., :used] for result in results
            )
        logs = np.log(np.where(prior > 0, prior, 1.0))
        return log_det - logs[:size].sum(axis=0) - count * logs[size:].sum(axis=0), squares, draws
