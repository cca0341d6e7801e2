"""The Cholesky factor of an arrow: groups of coefficients that meet only through shared ones.

Cost is linear in the groups. Every number here is one for each of `LANES` priors. A factor is one
array: the square of the P shared coefficients and y, and then a rectangle for each group, whose K
columns have a row for each of its own coefficients and each shared one that it meets. Diagonals
hold reciprocals.
"""

from typing import Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled, inlined, subroutine
from bayesspline.lanes import LANES, Lanes, load, log, repeated, sqrt, store

type Four = tuple[Any, ...]
# This many columns are finished together, so that their rows stay in the cache.
_PANEL = 24


@inlined
def _add_multiple(totals: Four, a: Lanes, b: Four) -> Four:
    return totals[0] + a * b[0], totals[1] + a * b[1], totals[2] + a * b[2], totals[3] + a * b[3]


@inlined
def _four_rows(first: int, count: int, stride: int) -> Four:
    """Where four rows start. If there are fewer, the last stands in for the rest."""
    last = count - 1
    return (
        first,
        first + min(1, last) * stride,
        first + min(2, last) * stride,
        first + min(3, last) * stride,
    )


@inlined
def _tile(left: Floats, i: Four, right: Floats, j: Four, start: int, stop: int) -> Four:
    """The sixteen dot products of four rows with four others, over some columns."""
    zero = repeated(0.0)
    t0 = t1 = t2 = t3 = (zero, zero, zero, zero)
    for k in range(start, stop):
        b = (
            load(right, j[0] + k),
            load(right, j[1] + k),
            load(right, j[2] + k),
            load(right, j[3] + k),
        )
        t0, t1 = (
            _add_multiple(t0, load(left, i[0] + k), b),
            _add_multiple(t1, load(left, i[1] + k), b),
        )
        t2, t3 = (
            _add_multiple(t2, load(left, i[2] + k), b),
            _add_multiple(t3, load(left, i[3] + k), b),
        )
    return t0, t1, t2, t3


@inlined
def _dot(left: Floats, i: int, right: Floats, j: int, start: int, stop: int) -> Lanes:
    total = repeated(0.0)
    for k in range(start, stop):
        total = total + load(left, i + k) * load(right, j + k)
    return total


@inlined
def _subtract(array: Floats, at: int, value: Lanes) -> None:
    store(array, at, load(array, at) - value)


@subroutine
def _divide(
    rows: Floats,
    first: int,
    height: int,
    lower: Floats,
    at: int,
    width: int,
    stride: int,
    own: bool,
) -> None:
    """Replace some rows X by X inv(L'), where L is the triangle at `at` in `lower`.

    If they are L's `own` rows, and any below them, that is the Cholesky factorisation. Else they
    are upper triangular.
    """
    for panel in range(0, width, _PANEL):
        for i in range(panel if own else 0, height, 4):
            left = _four_rows(first + i * stride, height - i, stride)
            end = min(panel + _PANEL, width)
            for j in range(panel if own else max(panel, i), min(end, i + 1) if own else end, 4):
                right = _four_rows(at + j * stride, width - j, stride)
                tile = _tile(rows, left, lower, right, 0 if own else i, j)
                for a in range(min(4, height - i)):
                    for b in range(min(4, width - j, i + a + 1 - j if own else 4)):
                        value = load(rows, left[a] + j + b) - tile[a][b]
                        value = value - _dot(rows, left[a], lower, right[b], j, j + b)
                        if own and j + b == i + a:
                            value = repeated(1.0) / sqrt(value)
                        else:
                            value = value * load(lower, right[b] + j + b)
                        store(rows, left[a] + j + b, value)


@subroutine
def _subtract_squares(
    out: Floats, size: int, places: Ints, rows: Floats, first: int, width: int, upper: bool
) -> None:
    """Take X X' from the lower triangle of a square, at `places`. X may be `upper` triangular."""
    count = len(places)
    for i in range(0, count, 4):
        left = _four_rows(first + i * width, count - i, width)
        for j in range(0, i + 1, 4):
            right = _four_rows(first + j * width, count - j, width)
            tile = _tile(rows, left, rows, right, i * upper, count if upper else width)
            for a in range(4):
                for b in range(4):
                    if j + b <= i + a < count:
                        _subtract(out, places[i + a] * size + places[j + b], tile[a][b])


@inlined
def _product(products: Floats, at: int, batch: int, weight: Lanes) -> Lanes:
    """A sum of products, which all priors share or of which each has its own."""
    if products.shape[1] == 1:
        return repeated(products[at, 0]) * weight
    return load(products, at * (products.shape[1] // LANES) + batch) * weight


@subroutine
def _add_prior(
    rows: Floats, at: int, stride: int, places: Ints, values: Floats, batch: int
) -> None:
    for k in range(len(places)):
        entry = at + places[k, 0] * stride + places[k, 1]
        store(rows, entry, load(rows, entry) + load(values, k * (values.shape[1] // LANES) + batch))


@inlined
def _log_diagonal(
    rows: Floats, at: int, width: int, stride: int, state: tuple[Lanes, Lanes, int]
) -> tuple[Lanes, Lanes, int]:
    """Add to a sum of logs, which is kept as logs, a product, and the number of factors."""
    logs, product, count = state
    for j in range(width):
        product, count = product * load(rows, at + j * (stride + 1)), count + 1
        if count % 16 == 0:
            logs, product = logs + log(product), repeated(1.0)
    return logs, product, count


@compiled
def factorise(
    products: Floats,
    shape: tuple[int, int],
    starts: Ints,
    met: Ints,
    weights: Floats,
    prior: tuple[Ints, Floats, Ints, Floats],
    factors: Floats,
    keep: bool,
) -> Floats:
    """Factor weights * products + prior, and return its log determinant and the squares left in y.

    `prior` has the places and values of the shared coefficients' entries, and of a group's.
    Unless the factors are to be kept, each group, and each batch of priors, overwrites the last.
    """
    (size, own), out = shape, np.empty((2, len(weights)))
    stride = size + 1
    for batch in range(len(weights) // LANES):
        rows, weight = factors[batch * keep], load(weights, batch)
        for i in range(stride):
            for at in range(i * stride, i * stride + i + 1):
                store(rows, at, _product(products, at, batch, weight))
        state = repeated(0.0), repeated(1.0), 0
        for g in range(len(starts) - 1):
            source, height = (
                stride**2 + (g * own + starts[g]) * own,
                own + starts[g + 1] - starts[g],
            )
            at = source if keep else stride**2
            for k in range(height * own):
                store(rows, at + k, _product(products, source + k, batch, weight))
            _add_prior(rows, at, own, prior[2], prior[3], batch)
            _divide(rows, at, height, rows, at, own, own, True)
            state = _log_diagonal(rows, at, own, own, state)
            places = met[starts[g] : starts[g + 1]]
            _subtract_squares(rows, stride, places, rows, at + own**2, own, False)
        _add_prior(rows, 0, stride, prior[0], prior[1], batch)
        _divide(rows, 0, stride, rows, 0, size, stride, True)
        logs, product, _ = _log_diagonal(rows, 0, size, stride, state)
        store(out[0], batch, repeated(-2.0) * (logs + log(product)))
        last = size * stride
        store(out[1], batch, load(rows, last + size) - _dot(rows, last, rows, last, 0, size))
    return out


@subroutine
def _back(rows: Floats, at: int, width: int, stride: int, x: Floats, first: int) -> None:
    """Solve L' x = b in place, for the entries from `first` of each row of x."""
    for i in range(width - 1, -1, -1):
        row = at + i * stride
        for side in range(len(x)):
            start = side * x.shape[1] + first
            value = load(x, start + i) * load(rows, row + i)
            store(x, start + i, value)
            for j in range(i):
                _subtract(x, start + j, value * load(rows, row + j))


@compiled
def substitute(factors: Floats, shape: tuple[int, int], starts: Ints, met: Ints, z: Floats) -> None:
    """Replace z, of shape (coefficients, draws, priors), by the mean plus inv(L') z."""
    (size, own), (_, sides, total) = shape, z.shape
    stride, batches = size + 1, total // LANES
    # The shared coefficients, then -1 for y, and then one group's.
    x = np.full((sides, stride + own, LANES), -1.0)
    for batch in range(batches):
        rows = factors[batch]
        for side in range(sides):
            for j in range(size):
                value = load(z, (j * sides + side) * batches + batch) + load(
                    rows, size * stride + j
                )
                store(x[side], j, value)
        _back(rows, 0, size, stride, x, 0)
        for side in range(sides):
            for j in range(size):
                store(z, (j * sides + side) * batches + batch, load(x[side], j))
        for g in range(len(starts) - 1):
            at, first = stride**2 + (g * own + starts[g]) * own, size + g * own
            for side in range(sides):
                start = side * (stride + own)
                for j in range(own):
                    value = load(z, ((first + j) * sides + side) * batches + batch)
                    for k in range(starts[g + 1] - starts[g]):
                        entry = load(rows, at + (own + k) * own + j)
                        value = value - entry * load(x, start + met[starts[g] + k])
                    store(x, start + stride + j, value)
            _back(rows, at, own, own, x, stride)
            for side in range(sides):
                for j in range(own):
                    value = load(x, side * (stride + own) + stride + j)
                    store(z, ((first + j) * sides + side) * batches + batch, value)


@inlined
def _forward(rows: Floats, at: int, width: int, stride: int, x: Floats) -> None:
    """Solve L x = b in place."""
    for i in range(width):
        row = at + i * stride
        store(x, i, (load(x, i) - _dot(rows, row, x, 0, 0, i)) * load(rows, row + i))


@compiled
def whiten(factors: Floats, shape: tuple[int, int], starts: Ints, met: Ints, b: Floats) -> None:
    """Replace b, of shape (coefficients, priors), by inv(L) b."""
    (size, own), batches = shape, b.shape[1] // LANES
    shared, x = np.zeros((size + 1, LANES)), np.empty((own, LANES))
    for batch in range(batches):
        rows = factors[batch]
        for j in range(size):
            store(shared, j, load(b, j * batches + batch))
        for g in range(len(starts) - 1):
            at, first = (size + 1) ** 2 + (g * own + starts[g]) * own, size + g * own
            for j in range(own):
                store(x, j, load(b, (first + j) * batches + batch))
            _forward(rows, at, own, own, x)
            for j in range(own):
                store(b, (first + j) * batches + batch, load(x, j))
            for k in range(starts[g + 1] - starts[g]):
                _subtract(
                    shared, met[starts[g] + k], _dot(rows, at + (own + k) * own, x, 0, 0, own)
                )
        _forward(rows, 0, size, size + 1, shared)
        for j in range(size):
            store(b, j * batches + batch, load(shared, j))


@subroutine
def _invert(rows: Floats, at: int, width: int, stride: int, out: Floats) -> None:
    """Write inv(L') to `out`, with the same stride."""
    for i in range(width):
        for j in range(i - i % 4, width):
            store(out, i * stride + j, repeated(1.0 if i == j else 0.0))
    _divide(out, 0, width, rows, at, width, stride, False)


@compiled
def covariances(
    factors: Floats,
    shape: tuple[int, int],
    starts: Ints,
    met: Ints,
    places: tuple[Ints, Ints],
    room: Floats,
) -> tuple[Floats, Floats]:
    """The inverse's entries at some places of the shared coefficients, and of each group's.

    `room` has space for two squares of the shared coefficients and y.
    """
    (size, own), batches, count = shape, len(factors), len(starts) - 1
    stride, root, negated = size + 1, room[0], room[1]
    shared = np.empty((len(places[0]), batches * LANES))
    groups = np.empty((count, len(places[1]), batches * LANES))
    small = np.empty((own * own, LANES))
    # Each own coefficient's slopes on the shared ones, and those times minus their covariance.
    slopes, spread = np.empty((2, own * stride, LANES))
    for batch in range(batches):
        rows = factors[batch]
        _invert(rows, 0, size, stride, root)
        for k, (i, j) in enumerate(places[0]):
            store(shared, k * batches + batch, _dot(root, i * stride, root, j * stride, i, size))
        if count:
            negated[:] = 0.0
            _subtract_squares(negated, stride, np.arange(size), root, 0, stride, True)
        for g in range(count):
            at = stride**2 + (g * own + starts[g]) * own
            others = met[starts[g] : starts[g + 1] - 1]
            _invert(rows, at, own, own, small)
            for j in range(own):
                row = j * stride
                for a in range(len(others)):
                    slope = _dot(small, j * own, rows, at + (own + a) * own, j, own)
                    total = slope * load(negated, others[a] * (stride + 1))
                    for b in range(a):
                        entry = load(negated, others[a] * stride + others[b])
                        total = total + entry * load(slopes, row + b)
                        store(spread, row + b, load(spread, row + b) + entry * slope)
                    store(slopes, row + a, slope)
                    store(spread, row + a, total)
            for k, (i, j) in enumerate(places[1]):
                value = _dot(small, i * own, small, j * own, i, own)
                value = value - _dot(slopes, i * stride, spread, j * stride, 0, len(others))
                store(groups[g], k * batches + batch, value)
    return shared, groups


@compiled
def whiten_rows(
    factors: Floats,
    shape: tuple[int, int],
    starts: Ints,
    met: Ints,
    shared: Floats,
    own: Floats,
    groups: Ints,
) -> Floats:
    """inv(L) times each row of a design: the shared entries, and then those of the row's group."""
    size, width = shape
    out = np.empty((len(groups), size + width, len(factors) * LANES))
    x, z = np.zeros((size + 1, LANES)), np.empty((width, LANES))
    for batch in range(len(factors)):
        rows = factors[batch]
        for r, g in enumerate(groups):
            for j in range(size):
                store(x, j, repeated(shared[r, j]))
            if width:
                at = (size + 1) ** 2 + (g * width + starts[g]) * width
                for j in range(width):
                    store(z, j, repeated(own[r, j]))
                _forward(rows, at, width, width, z)
                for k in range(starts[g + 1] - starts[g]):
                    _subtract(
                        x, met[starts[g] + k], _dot(rows, at + (width + k) * width, z, 0, 0, width)
                    )
            _forward(rows, 0, size, size + 1, x)
            for j in range(size + width):
                store(
                    out[r], j * len(factors) + batch, load(x, j) if j < size else load(z, j - size)
                )
    return out
