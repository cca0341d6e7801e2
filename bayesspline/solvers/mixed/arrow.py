"""A Gaussian posterior of shared and per-group coefficients, for many priors at once.

The precision is an arrow: groups meet only through the shared coefficients. Factoring it is
linear in the number of groups, with the different priors as the innermost, vectorised loop.
"""

import math
from collections.abc import Iterator

import numpy as np

from bayesspline.arrays import Floats, Ints, columns
from bayesspline.compiling import compiled, inlined
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed.system import GaussianSystem, Solved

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
def _eliminate(
    gram: Floats,
    groups: Floats,
    prior: Floats,
    shared: Floats,
    factors: Floats,
    top: Floats,
    log_det: Floats,
) -> None:
    """Factor each group into `factors`, and then the shared coefficients into `top`.

    `gram` has one lane, or one for each prior. `shared` is room for a copy, whose last entry ends
    as the penalised sum of squares. If `factors` has room for one group, each overwrites the last.
    """
    size = len(shared) - 1
    count, height, own = groups.shape
    # The compiler vectorises a loop only if it cannot see its length, which is always _LANES.
    lanes = prior.shape[1]
    scratch, flat = np.ones(3 * _LANES), shared.reshape(-1)
    for i in range(size + 1):
        for j in range(i + 1):
            if gram.shape[2] > 1:
                shared[i, j] = gram[i, j]
                continue
            entry = gram[i, j, 0]
            for lane in range(lanes):
                shared[i, j, lane] = entry
    for g in range(count):
        factor = factors[g % len(factors)]
        for i in range(height):
            for j in range(own):
                entry = groups[g, i, j]
                for lane in range(lanes):
                    factor[i, j, lane] = entry + (i == j) * prior[size + j, lane]
        rows = factor.reshape(-1)
        _factor(rows, height, own, scratch, log_det)
        for i in range(size + 1):
            for j in range(i + 1):
                _subtract(
                    flat, i * (size + 1) + j, rows, (own + i) * own, (own + j) * own, own, lanes
                )
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            for lane in range(lanes):
                top[i, j, lane] = shared[i, j, lane] + (i == j) * prior[j, lane]
    _factor(top.reshape(-1), size + 1, size, scratch, log_det)
    _subtract(flat, (size + 1) ** 2 - 1, top.reshape(-1), size * size, size * size, size, lanes)


@compiled
def _substitute(factors: Floats, top: Floats, normals: Floats, out: Floats) -> None:
    """Fill `out` with the mean, and with the deviation from it that `normals` give."""
    size, own, lanes = top.shape[1], factors.shape[2], top.shape[2]
    for g in range(-1, len(factors)):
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


@inlined
def _unit(rows: Floats, at: int, width: int, one: int, lanes: int) -> None:
    """Write a vector that is zero, but for entry `one`."""
    for i in range(width):
        to = np.uintp((at + i) * _LANES)
        for lane in range(np.uintp(lanes)):
            rows[to + lane] = i == one


@inlined
def _forward(
    rows: Floats, width: int, at: int, first: int, scratch: Floats, squares: Floats
) -> None:
    """Solve L x = b, where b is zero before `first`, and add x'x to `squares`.

    `rows` has L, whose rows have `width` entries, and from entry `at` b, which becomes x.
    """
    lanes = len(squares)
    for i in range(first, width):
        to, pivot = np.uintp((at + i) * _LANES), np.uintp((i * width + i) * _LANES)
        for lane in range(np.uintp(lanes)):
            scratch[lane] = rows[to + lane]
        _subtract(scratch, 0, rows, i * width + first, at + first, i - first, lanes)
        for lane in range(np.uintp(lanes)):
            scratch[lane] /= rows[pivot + lane]
        for lane in range(np.uintp(lanes)):
            rows[to + lane] = scratch[lane]
            squares[lane] += scratch[lane] ** 2


@compiled
def _variances(factors: Floats, top: Floats, out: Floats) -> None:
    """Add to `out` the squared length of each column of the inverse of the whole factor.

    Each factor's last row, which was y's, serves as room.
    """
    size, own, lanes = top.shape[1], factors.shape[2], top.shape[2]
    shared, room = top.reshape(-1), (own + size) * own
    scratch = np.empty(lanes)
    for j in range(size):
        _unit(shared, size * size, size, j, lanes)
        _forward(shared, size, size * size, j, scratch, out[j])
    for g in range(len(factors)):
        rows = factors[g].reshape(-1)
        for j in range(own):
            _unit(rows, room, own, j, lanes)
            _unit(shared, size * size, size, -1, lanes)
            _forward(rows, own, room, j, scratch, out[size + j])
            for i in range(size):
                _subtract(
                    shared, size * size + i, rows, (own + i) * own + j, room + j, own - j, lanes
                )
            _forward(shared, size, size * size, 0, scratch, out[size + j])


@compiled
def group_products(own: Floats, shared: Floats, codes: Ints, out: Floats) -> None:
    """Add each row's products to its group's part of `GaussianSystem.groups`."""
    width = own.shape[1]
    for row in range(len(codes)):
        products = out[codes[row]]
        for i in range(products.shape[0]):
            value = own[row, i] if i < width else shared[row, i - width]
            for j in range(width):
                products[i, j] += value * own[row, j]


def _aligned(*shape: int) -> Floats:
    """Room for lanes that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(math.prod(shape) * _LANES + 8)
    start = -memory.ctypes.data // 8 % 8
    return memory[start : start + len(memory) - 8].reshape(*shape, _LANES)


class Arrow(GaussianSystem):
    """The system whose groups are eliminated one by one."""

    def _factored(
        self, prior: Floats, keep: bool
    ) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
        """Stream the factors, log determinants and sums of squares of `_LANES` priors at a time."""
        size, total = len(self.shared) - 1, prior.shape[1]
        count, height, own = self.groups.shape
        factors = _aligned(count if keep else min(count, 1), height, own)
        top, shared = _aligned(size + 1, size), _aligned(size + 1, size + 1)
        for part in track(slices(total, _LANES), "Weighing"):
            lanes, log_det = np.minimum(np.arange(_LANES) + part.start, total - 1), np.zeros(_LANES)
            gram = (
                self.shared.take(lanes, axis=2)
                if self.shared.ndim == 3
                else columns(self.shared, 2)
            )
            _eliminate(gram, self.groups, prior.take(lanes, axis=1), shared, factors, top, log_det)
            used = part.stop - part.start
            yield part, factors, top, log_det[:used], shared[size, size, :used]

    def _solve(self, prior: Floats, rng: np.random.Generator | None) -> Solved:
        length, total = 0 if rng is None else int(self._copies.sum()), prior.shape[1]
        log_det, squares = np.empty((2, total))
        draws, out = np.empty((length, 2, total)).swapaxes(0, 1), _aligned(2, length)
        for part, factors, top, *totals in self._factored(prior, keep=rng is not None):
            log_det[part], squares[part] = totals
            if rng is not None:
                _substitute(factors, top, rng.standard_normal((length, _LANES)), out)
                draws[..., part] = out[..., : part.stop - part.start]
        return Solved(log_det, squares, draws)

    def variances(self, prior: Floats) -> Floats:
        variances = np.empty(prior.shape)
        for part, factors, top, _, _ in self._factored(prior, keep=True):
            out = np.zeros((len(prior), _LANES))
            _variances(factors, top, out)
            variances[:, part] = out[:, : part.stop - part.start]
        return variances
