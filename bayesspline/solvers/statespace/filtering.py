"""The compiled loops of the state-space solver: a square-root-free information filter.

The state at a point is s = (f, f', f'')[:m]. What some of the data say about it is a *message*,
m independent pseudo-observations in a unit triangle::

    f + u01 f' + u02 f'' = z0     with precision p0
            f' + u12 f'' = z1     with precision p1
                     f'' = z2     with precision p2

Every step is a rotation or a rank-one update of that triangle. No precision is ever the
difference of two others, which keeps near-ties, wide gaps and extreme lam accurate.

Each loop takes ``order``, a tuple of length m, so that numba compiles it once per penalty with m
as a constant. Values of q = 1 / lam are *lanes*: the innermost, vectorised loop.
"""

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled, compiled_sums, inlined

type Message = tuple[float, float, float, float, float, float, float, float, float]
type Triple = tuple[float, float, float]
type Order = tuple[int, ...]
# Sorted x, y, weights, and the diffusion: empty, or a factor on q for each gap and the two tails.
type Data = tuple[Floats, Floats, Floats, Floats]
# The direction (1 or -1), the place where the filters stand, and the factor that scales gaps.
type Course = tuple[int, float, float]
# Many curves: their x, y and weights as (3, curves, rows), sizes, scales, and a row of q each.
type Curves = tuple[Floats, Ints, Floats, Floats]

# A filter's memory is a flat array of rows, LANES apart. The constant stride is what lets the
# compiler prove that the rows do not overlap.
LANES = 64
P0, Z0, P1, Z1, U01, P2, Z2, U02, U12 = range(9)
PRECISIONS, VALUES, OFF_DIAGONAL = (P0, P1, P2), (Z0, Z1, Z2), (U01, U02, U12)
RATE, SQUARES, MANTISSA, EXPONENT = range(9, 13)
# First rows of: the message before the latest observation; a link's gain; its covariance.
BEFORE, GAIN, COVARIANCE, ROWS = 13, 22, 31, 40
# The precision that stands for a flat prior.
VAGUE = 1e-280
_FRACTION_BITS, _ONE_BITS = (1 << 52) - 1, 1023 << 52


@inlined
def _load(m: int, a: Floats, at: int, stride: int) -> Message:
    """Read a message. Entries that order m lacks are constants, and compile away."""
    p1 = z1 = u01 = p2 = z2 = u02 = u12 = 0.0
    if m > 1:
        p1 = a[np.uintp(at + P1 * stride)]
        z1 = a[np.uintp(at + Z1 * stride)]
        u01 = a[np.uintp(at + U01 * stride)]
    if m > 2:
        p2 = a[np.uintp(at + P2 * stride)]
        z2 = a[np.uintp(at + Z2 * stride)]
        u02 = a[np.uintp(at + U02 * stride)]
        u12 = a[np.uintp(at + U12 * stride)]
    return a[np.uintp(at)], a[np.uintp(at + stride)], p1, z1, u01, p2, z2, u02, u12


@inlined
def _store(m: int, a: Floats, at: int, s: Message) -> None:
    a[at], a[at + LANES] = s[P0], s[Z0]
    if m > 1:
        a[at + P1 * LANES], a[at + Z1 * LANES], a[at + U01 * LANES] = s[P1], s[Z1], s[U01]
    if m > 2:
        a[at + P2 * LANES], a[at + Z2 * LANES] = s[P2], s[Z2]
        a[at + U02 * LANES], a[at + U12 * LANES] = s[U02], s[U12]


@inlined
def _rotate(p: float, w: float, a: float) -> tuple[float, float, float]:
    """Gentleman's rotation of a row of weight w and pivot a into one of precision p."""
    total = p + w * a * a
    inverse = 1.0 / total
    return total, p * inverse, w * a * inverse


@inlined
def _observe(
    m: int, s: Message, first: int, a: Triple, y: float, w: float
) -> tuple[Message, float]:
    """Add the observation a . s = y of precision w, where a is zero before `first`.

    Also returns the growth in the penalised sum of squares.
    """
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = s
    a0, a1, a2 = a
    if first < 1:
        p0, keep, gain = _rotate(p0, w, a0)
        u01, a1 = keep * u01 + gain * a1, a1 - a0 * u01
        u02, a2 = keep * u02 + gain * a2, a2 - a0 * u02
        z0, y, w = keep * z0 + gain * y, y - a0 * z0, w * keep
    if first < 2 and m > 1:
        p1, keep, gain = _rotate(p1, w, a1)
        u12, a2 = keep * u12 + gain * a2, a2 - a1 * u12
        z1, y, w = keep * z1 + gain * y, y - a1 * z1, w * keep
    if m > 2:
        p2, keep, gain = _rotate(p2, w, a2)
        z2, y, w = keep * z2 + gain * y, y - a2 * z2, w * keep
    return (p0, z0, p1, z1, u01, p2, z2, u02, u12), w * y * y


@inlined
def _shift(s: Message, h: float) -> Message:
    """Restate a message in the state at distance h, by Taylor's formula."""
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = s
    return p0, z0, p1, z1, u01 - h, p2, z2, u02 + h * (0.5 * h - u01), u12 - h


@inlined
def _shock(size: int, h: float, index: int) -> tuple[Triple, float]:
    """One of the m independent shocks over a gap h: its direction and its variance at q = 1.

    They are the Legendre components of the white noise f^(m). Number `index` moves only the
    first `size` = m - index entries of the state.
    """
    variance = h
    if index == 1:
        variance = h * h * h * (1 / 12)
    if index == 2:
        variance = h * h * h * h * h * (1 / 720)
    if size == 3:
        return (h * h * (1 / 6), 0.5 * h, 1.0), variance
    if size == 2:
        return (0.5 * h, 1.0, 0.0), variance
    return (1.0, 0.0, 0.0), variance


@inlined
def _blur(size: int, s: Message, v: Triple, variance: float) -> tuple[Message, Triple, Triple]:
    """Add a shock along v, whose last non-zero entry, number size - 1, is one.

    Also returns, for each row of the triangle, the shock's effect on it, and the factor by which
    the determinant of the covariance of the rows from there down grows.
    """
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = s
    t0, t1, t2, g1, g2 = 1.0, 0.0, 0.0, 1.0, 1.0
    if size == 2:
        t0, t1 = v[0] + u01, 1.0
        r1 = variance * p1
        g1 = 1.0 + r1
        inverse = 1.0 / g1
        pull = t0 * inverse * r1
        p1, u01, u02, z0 = p1 * inverse, u01 - pull, u02 - pull * u12, z0 - pull * z1
    if size == 3:
        t0, t1, t2 = v[0] + u01 * v[1] + u02, v[1] + u12, 1.0
        r1, r2 = variance * t1 * p1, variance * p2
        g2 = 1.0 + r2
        g1 = g2 + r1 * t1
        inverse = 1.0 / g1
        pull = t0 * inverse
        p1, u01 = p1 * g2 * inverse, u01 - pull * r1
        u02, z0 = u02 - pull * (r2 + r1 * u12), z0 - pull * (r2 * z2 + r1 * z1)
        inverse = 1.0 / g2
        pull = t1 * inverse * r2
        p2, u12, z1 = p2 * inverse, u12 - pull, z1 - pull * z2
    g0 = g1 + variance * t0 * t0 * p0
    return (p0 * g1 / g0, z0, p1, z1, u01, p2, z2, u02, u12), (t0, t1, t2), (g0, g1, g2)


@inlined
def _advance(m: int, s: Message, h: float, q: float) -> tuple[Message, float]:
    """Carry a message over a gap h. Also returns det(I + JQ), the growth in the determinant."""
    v, variance = _shock(m, h, 0)
    s, _, factors = _blur(m, _shift(s, h), v, q * variance)
    growth = factors[0]
    if m > 1:
        v, variance = _shock(m - 1, h, 1)
        s, _, factors = _blur(m - 1, s, v, q * variance)
        growth *= factors[0]
    if m > 2:
        v, variance = _shock(1, h, 2)
        s, _, factors = _blur(1, s, v, q * variance)
        growth *= factors[0]
    return s, growth


@inlined
def _step(m: int, state: Floats, lane: int, h: float, diffusion: float, y: float, w: float) -> None:
    """Move one lane over a gap and take in the observation there."""
    s, growth = _advance(m, _load(m, state, lane, LANES), h, diffusion * state[lane + RATE * LANES])
    _store(m, state, lane + BEFORE * LANES, s)
    s, square = _observe(m, s, 0, (1.0, 0.0, 0.0), y, w)
    _store(m, state, lane, s)
    state[lane + SQUARES * LANES] += square
    # The running product of determinants, as mantissa and exponent: a log would cost ten steps.
    bits = np.float64(state[lane + MANTISSA * LANES] * growth).view(np.int64)
    state[lane + MANTISSA * LANES] = np.int64(bits & _FRACTION_BITS | _ONE_BITS).view(np.float64)
    state[lane + EXPONENT * LANES] += np.int32((bits >> 52) - 1023)


@inlined
def _next_event(x: Floats, i: int, points: Floats, j: int, way: int) -> tuple[float, bool, bool]:
    """The nearer of x[i] and points[j] going that way, and whether each of the two is there."""
    knot = way * x[np.uintp(i)] if 0 <= i < len(x) else np.inf
    point = way * points[np.uintp(j)] if 0 <= j < len(points) else np.inf
    return min(knot, point), knot <= point, point <= knot


@inlined
def _padded(lanes: int) -> int:
    """Round up to whole vectors, which cost less than a scalar remainder."""
    return lanes if lanes < 3 else (lanes + 7) & ~7


@compiled
def start(rates: Floats) -> Floats:
    """The memory of filters that have seen nothing: one row per group of LANES values of q."""
    states = np.zeros(((len(rates) + LANES - 1) // LANES, ROWS * LANES))
    for k in range(len(states) * LANES):
        state, lane = states[k // LANES], k % LANES
        state[lane + P0 * LANES] = state[lane + P1 * LANES] = state[lane + P2 * LANES] = VAGUE
        state[lane + MANTISSA * LANES] = 1.0
        state[lane + RATE * LANES] = rates[min(k, len(rates) - 1)]
    return states


@compiled
def sweep(
    order: Order,
    data: Data,
    points: Floats,
    course: Course,
    inclusive: bool,
    states: Floats,
    count: int,
    messages: Floats,
) -> None:
    """Run `count` filters over sorted data, and write their `messages` at sorted `points`.

    Going left, odd derivatives change sign. A message holds an observation at its own point
    only if `inclusive`. `messages` is a flattened (message entries, points, count) array.
    Cost: O((data + points) * count).
    """
    m = len(order)
    x, y, w, diffusion = data
    way, origin, scale = course
    entries = m * (m + 3) // 2
    source = 0 if inclusive else BEFORE * LANES
    for group in range(len(states)):
        state = states[group]
        lanes = min(LANES, count - group * LANES)
        here = way * origin
        i, j = (0, 0) if way > 0 else (len(x) - 1, len(points) - 1)
        while True:
            there, at_knot, at_point = _next_event(x, i, points, j, way)
            if there == np.inf:
                break
            h, here, value, weight = (there - here) * scale, there, 0.0, 0.0
            factor = diffusion[np.uintp(i + (way < 0))] if len(diffusion) else 1.0
            if at_knot:
                value, weight, i = y[np.uintp(i)], w[np.uintp(i)], i + way
            for lane in range(_padded(lanes)):
                _step(m, state, lane, h, factor, value, weight)
            if at_point:
                column = j * count + group * LANES
                for row in range(entries):
                    to, at = row * len(points) * count + column, source + row * LANES
                    if lanes == 1:
                        messages[np.uintp(to)] = state[np.uintp(at)]
                        continue
                    for lane in range(lanes):
                        messages[np.uintp(to + lane)] = state[np.uintp(at + lane)]
                j += way


@compiled
def totals(order: Order, states: Floats, count: int) -> tuple[Floats, Floats]:
    """After all the data: log(|V| |X' V^-1 X| |W|) and the penalised sum of squares."""
    log_det, squares = np.empty(count), np.empty(count)
    for k in range(count):
        state, lane = states[k // LANES], k % LANES
        total = (
            np.log(state[lane + MANTISSA * LANES]) + np.log(2.0) * state[lane + EXPONENT * LANES]
        )
        for entry in range(len(order)):
            total += np.log(state[lane + PRECISIONS[entry] * LANES])
        log_det[k], squares[k] = total, state[lane + SQUARES * LANES]
    return log_det, squares


@inlined
def _functional(m: int, s: Message, a: Triple) -> tuple[float, float]:
    """The mean and variance of a . state, by back-substitution."""
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = s
    c0, c1 = a[0], a[1] - a[0] * u01
    c2 = a[2] - c0 * u02 - c1 * u12
    mean, variance = c0 * z0, c0 * c0 / p0
    if m > 1:
        mean, variance = mean + c1 * z1, variance + c1 * c1 / p1
    if m > 2:
        mean, variance = mean + c2 * z2, variance + c2 * c2 / p2
    return mean, variance


@inlined
def _merge(m: int, left: Message, right: Message) -> Message:
    """Join the messages from both sides of a point. The one from the right is mirrored."""
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = right
    s, _ = _observe(m, left, 0, (1.0, -u01, u02), z0, p0)
    if m > 1:
        s, _ = _observe(m, s, 1, (0.0, -1.0, u12), z1, p1)
    if m > 2:
        s, _ = _observe(m, s, 2, (0.0, 0.0, 1.0), z2, p2)
    return s


@compiled
def combine(order: Order, left: Floats, right: Floats, deriv: int) -> tuple[Floats, Floats]:
    """The mean and variance of f^(deriv), given the messages from both sides of each point."""
    m = len(order)
    size = len(left) // (m * (m + 3) // 2)
    mean, variance = np.empty(size), np.empty(size)
    for k in range(size):
        s = _merge(m, _load(m, left, k, size), _load(m, right, k, size))
        mean[k], variance[k] = _functional(
            m, s, (1.0 * (deriv == 0), 1.0 * (deriv == 1), 1.0 * (deriv == 2))
        )
    return mean, variance


@compiled
def condition(y: Floats, w: Floats, mean: Floats, variance: Floats) -> Floats:
    """Add each knot's own observation to what the others say about f there, in place.

    `mean` (knots, lanes) becomes the residual, and `variance` the posterior's. Returns
    1 - leverage, with no subtraction.
    """
    residual_share = np.empty_like(mean)
    for i in range(len(y)):
        for lane in range(mean.shape[1]):
            residual_share[i, lane] = share = 1.0 / (1.0 + w[i] * variance[i, lane])
            mean[i, lane] = (y[i] - mean[i, lane]) * share
            variance[i, lane] *= share
    return residual_share


@compiled
def tally(w: Floats, residual: Floats, variance: Floats, residual_share: Floats) -> Floats:
    """Rows of what some knots add to trace(S), to the rest of n, and to the sum of squares."""
    sums = np.zeros((3, residual.shape[1]))
    for i in range(len(w)):
        for lane in range(residual.shape[1]):
            sums[0, lane] += w[i] * variance[i, lane]
            sums[1, lane] += residual_share[i, lane]
            sums[2, lane] += w[i] * residual[i, lane] ** 2
    return sums


@compiled
def _curve(curves: Curves, c: int) -> tuple[Data, float, Floats]:
    """One curve's data, scale and q, without the NaN or the repeats that pad its q."""
    data, sizes, scales, rates = curves
    n, count = sizes[c], rates.shape[1]
    while count and (
        np.isnan(rates[c, count - 1]) or (count > 1 and rates[c, count - 1] == rates[c, count - 2])
    ):
        count -= 1
    return (
        (data[0, c, :n], data[1, c, :n], data[2, c, :n], data[0, c, :0]),
        scales[c],
        rates[c, :count],
    )


@compiled
def _put(out: Floats, c: int, values: Floats) -> None:
    """Write one curve's lanes, and repeat the last."""
    for k in range(len(out)):
        out[k, c] = values[min(k, len(values) - 1)]


@compiled
def _smooth(
    order: Order,
    data: Data,
    scale: float,
    rates: Floats,
    points: Floats,
    inclusive: bool,
    deriv: int,
    memory: Floats,
) -> tuple[Floats, Floats]:
    """`combine` at sorted distinct points, each (points, lanes), for a curve that is short."""
    m, x, count = len(order), data[0], len(rates)
    size = m * (m + 3) // 2 * len(points) * count
    left, right = memory[:size], memory[size : 2 * size]
    sweep(
        order, data, points, (1, min(x[0], points[0]), scale), inclusive, start(rates), count, left
    )
    sweep(
        order, data, points, (-1, max(x[-1], points[-1]), scale), False, start(rates), count, right
    )
    mean, variance = combine(order, left, right, deriv)
    return mean.reshape((len(points), count)), variance.reshape((len(points), count))


@compiled_sums
def _dot(values: Floats, weights: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * weights[k]
    return total


@compiled
def totals_each(order: Order, curves: Curves) -> Floats:
    """`totals` for each curve, as (2, lanes, curves)."""
    out = np.ones((2, curves[3].shape[1], len(curves[3])))
    nowhere = np.empty(0)
    for c in range(len(curves[3])):
        data, scale, rates = _curve(curves, c)
        if len(rates):
            states = start(rates)
            sweep(order, data, nowhere, (1, data[0][0], scale), False, states, len(rates), nowhere)
            for row, values in enumerate(totals(order, states, len(rates))):
                _put(out[row], c, values)
    return out


@compiled
def degrees_each(order: Order, curves: Curves) -> Floats:
    """`tally` over each curve, as (3, lanes, curves)."""
    out = np.ones((3, curves[3].shape[1], len(curves[3])))
    memory = np.empty(18 * curves[0].shape[2] * out.shape[1])
    for c in range(len(curves[3])):
        data, scale, rates = _curve(curves, c)
        if len(rates):
            residual, variance = _smooth(order, data, scale, rates, data[0], False, 0, memory)
            sums = tally(
                data[2], residual, variance, condition(data[1], data[2], residual, variance)
            )
            for row in range(3):
                _put(out[row], c, sums[row])
    return out


@compiled
def smooth_each(
    order: Order, curves: Curves, points: Floats, weights: Floats, deriv: int
) -> Floats:
    """The mean and variance of f^(deriv) for each curve, as (2, points, lanes, curves).

    `points` has a row for each curve, or one for all. They are sorted, but may be tied and end
    in NaN. Given `weights` (curves, lanes), returns the average mean, as (1, points, 1, curves).
    """
    count, lanes = curves[3].shape
    size = points.shape[1]
    out = np.empty((1, size, 1, count) if len(weights) else (2, size, lanes, count))
    memory = np.empty(18 * size * lanes)
    distinct = np.empty(size)
    place = np.empty(size, np.intp)
    for c in range(count):
        data, scale, rates = _curve(curves, c)
        known = last = 0
        for point in points[c % len(points)]:
            if not np.isnan(point):
                last += known and point > distinct[last]
                distinct[last], place[known] = point, last
                known += 1
        out[:, known:, :, c] = np.nan
        if not known:
            continue
        mean, variance = _smooth(
            order, data, scale, rates, distinct[: last + 1], True, deriv, memory
        )
        factor = scale**deriv
        for i in range(known):
            if len(weights):
                out[0, i, 0, c] = factor * _dot(mean[place[i]], weights[c])
                continue
            for k in range(lanes):
                lane = np.uintp(min(k, len(rates) - 1))
                out[0, i, k, c] = factor * mean[place[i], lane]
                out[1, i, k, c] = factor * factor * variance[place[i], lane]
    return out


@inlined
def _gain_row(m: int, state: Floats, lane: int, row: int) -> Triple:
    at = lane + (GAIN + 3 * row) * LANES
    return state[at], state[at + LANES] if m > 1 else 0.0, state[at + 2 * LANES] if m > 2 else 0.0


@inlined
def _set_gain_row(m: int, state: Floats, lane: int, row: int, values: Triple) -> None:
    at = lane + (GAIN + 3 * row) * LANES
    state[at] = values[0]
    if m > 1:
        state[at + LANES] = values[1]
    if m > 2:
        state[at + 2 * LANES] = values[2]


@inlined
def _undo_shock(
    m: int, state: Floats, lane: int, row: int, t: Triple, kept: Triple, r: Triple
) -> float:
    """Restate a row of the gain for the triangle after a shock. Returns the shock's effect."""
    g = _gain_row(m, state, lane, row)
    below1 = g[2] * t[2]
    below0 = g[1] * t[1] + below1
    _set_gain_row(
        m,
        state,
        lane,
        row,
        (g[0] * kept[0] - r[0] * below0, g[1] * kept[1] - r[1] * below1, g[2] * kept[2]),
    )
    return g[0] * t[0] + below0


@inlined
def _link_shock(m: int, state: Floats, lane: int, h: float, diffusion: float, index: int) -> None:
    """Apply one shock to a lane's message, and take it back out of the lane's link."""
    v, variance = _shock(m - index, h, index)
    variance *= diffusion * state[lane + RATE * LANES]
    before = _load(m, state, lane, LANES)
    s, t, (g0, g1, g2) = _blur(m - index, before, v, variance)
    _store(m, state, lane, s)
    left, kept = variance / g0, (g1 / g0, g2 / g1, 1.0 / g2)
    r = left * before[P0] * t[0], variance / g1 * before[P1] * t[1], 0.0
    e0 = _undo_shock(m, state, lane, 0, t, kept, r)
    state[lane + COVARIANCE * LANES] += left * e0 * e0
    if m > 1:
        e1 = _undo_shock(m, state, lane, 1, t, kept, r)
        state[lane + (COVARIANCE + 3) * LANES] += left * e1 * e0
        state[lane + (COVARIANCE + 4) * LANES] += left * e1 * e1
        if m > 2:
            e2 = _undo_shock(m, state, lane, 2, t, kept, r)
            state[lane + (COVARIANCE + 6) * LANES] += left * e2 * e0
            state[lane + (COVARIANCE + 7) * LANES] += left * e2 * e1
            state[lane + (COVARIANCE + 8) * LANES] += left * e2 * e2


@inlined
def _link_observation(m: int, state: Floats, lane: int, y: float, w: float) -> None:
    """Add an observation to a lane's message, and restate the gain for the new triangle."""
    before = _load(m, state, lane, LANES)
    _store(m, state, lane, _observe(m, before, 0, (1.0, 0.0, 0.0), y, w)[0])
    p0, _, p1, _, u01, _, _, u02, u12 = before
    _, keep0, gain0 = _rotate(p0, w, 1.0)
    _, keep1, gain1 = _rotate(p1, w * keep0, u01)
    rest = u02 - u01 * u12
    for row in range(m):
        g = _gain_row(m, state, lane, row)
        moved = g[0], g[1] + g[0] * gain0 * u01, g[2] + rest * (g[0] * gain0 * keep1 - g[1] * gain1)
        _set_gain_row(m, state, lane, row, moved)


@compiled
def link(
    order: Order, data: Data, points: Floats, course: Course, states: Floats, count: int
) -> tuple[Floats, Floats]:
    """Run filters to the right, and reduce the posterior to a Markov chain on `points`.

    With d the state less its posterior mean, d[j - 1] = gain[j] d[j] + noise[j]. Returns the
    gains, and the lower triangles of the noises' covariances, each (points, count, m, m).

    On the way, the gain acts on the rows of the triangle and not on the state. Its updates are
    then products, where Taylor's formula over a wide gap would cancel.
    """
    m = len(order)
    x, y, w, diffusion = data
    _, origin, scale = course
    gains = np.zeros((len(points), count, m, m))
    covariances = np.zeros((len(points), count, m, m))
    for group in range(len(states)):
        state = states[group]
        lanes = min(LANES, count - group * LANES)
        here = origin
        i = j = 0
        while True:
            there, at_knot, at_point = _next_event(x, i, points, j, 1)
            if there == np.inf:
                break
            h, here, value, weight = (there - here) * scale, there, 0.0, 0.0
            factor = diffusion[i] if len(diffusion) else 1.0
            if at_knot:
                value, weight, i = y[i], w[i], i + 1
            for lane in range(_padded(lanes)):
                _store(m, state, lane, _shift(_load(m, state, lane, LANES), h))
                _link_shock(m, state, lane, h, factor, 0)
                if m > 1:
                    _link_shock(m, state, lane, h, factor, 1)
                if m > 2:
                    _link_shock(m, state, lane, h, factor, 2)
                _link_observation(m, state, lane, value, weight)
            if at_point:
                for lane in range(lanes):
                    _, _, _, _, u01, _, _, u02, u12 = _load(m, state, lane, LANES)
                    inverse = (1.0, -u01, u01 * u12 - u02), (0.0, 1.0, -u12), (0.0, 0.0, 1.0)
                    for row in range(m):
                        g = _gain_row(m, state, lane, row)
                        on_state = g[0], g[0] * u01 + g[1], g[0] * u02 + g[1] * u12 + g[2]
                        _set_gain_row(m, state, lane, row, inverse[row])
                        for col in range(m):
                            at = lane + (COVARIANCE + 3 * row + col) * LANES
                            gains[j, group * LANES + lane, row, col] = on_state[col]
                            covariances[j, group * LANES + lane, row, col], state[at] = (
                                state[at],
                                0.0,
                            )
                j += 1
    return gains, covariances


@compiled
def last_link(order: Order, states: Floats, count: int) -> Floats:
    """Once `link` has seen all the data: the last point's posterior covariance, as its link."""
    m = len(order)
    covariance = np.zeros((count, m, m))
    for k in range(count):
        state, lane = states[k // LANES], k % LANES
        # The rows of the triangle, on which the gain acts, are independent.
        p0, _, p1, _, _, p2, _, _, _ = _load(m, state, lane, LANES)
        for row in range(m):
            for col in range(row + 1):
                a, b = _gain_row(m, state, lane, row), _gain_row(m, state, lane, col)
                total = state[lane + (COVARIANCE + 3 * row + col) * LANES]
                for i in range(m):
                    total += a[i] * b[i] / (p0, p1, p2)[i]
                covariance[k, row, col] = total
    return covariance


@compiled
def link_each(order: Order, curves: Curves, points: Floats) -> tuple[Floats, Floats]:
    """`Passes.links` for each curve, as gains and covariances of (points, curves, lanes, m, m)."""
    m = len(order)
    gains = np.zeros((len(points), *curves[3].shape, m, m))
    covariances = np.zeros(gains.shape)
    for c in range(len(curves[3])):
        data, scale, rates = _curve(curves, c)
        states, count = start(rates), len(rates)
        course = 1, min(data[0][0], points[0]), scale
        gain, covariance = link(order, data, points, course, states, count)
        # Each point's link is found at the next.
        covariance[0] = last_link(order, states, count)
        for j in range(len(points)):
            for k in range(gains.shape[2]):
                own = min(k, count - 1)
                for i in range(m * m):
                    gains[j - 1, c, k, i // m, i % m] = gain[j, own, i // m, i % m] * (j > 0)
                    covariances[j - 1, c, k, i // m, i % m] = covariance[j, own, i // m, i % m]
    return gains, covariances


@inlined
def _shock_moments(
    m: int, before: Message, posterior: Message, h: float, index: int
) -> tuple[float, float]:
    """A shock's degrees of freedom, and its squared mean over its prior variance, both over q."""
    v, variance = _shock(m - index, h, index)
    p0, z0, p1, z1, u01, p2, z2, u02, u12 = before
    t0, t1, t2 = v[0] + u01 * v[1] + u02 * v[2], v[1] + u12 * v[2], v[2]
    b0, b1, b2 = p0 * t0, p1 * t1, p2 * t2
    mean, variance_after = _functional(m, posterior, (b0, b0 * u01 + b1, b0 * u02 + b1 * u12 + b2))
    pull = mean - (b0 * z0 + b1 * z1 + b2 * z2)
    return variance * (b0 * t0 + b1 * t1 + b2 * t2 - variance_after), variance * pull * pull


@compiled
def dissect(
    order: Order,
    left: Floats,
    right: Floats,
    rows: tuple[Floats, Floats, Floats],
    q: float,
    out: Floats,
) -> None:
    """What one filter's messages, without the knots' own rows, say of each knot and its gap.

    `rows` has the scaled gap before each knot, y and the weight. Each row of `out` gets y less
    its prediction from the other knots, that prediction's variance, the degrees of freedom that
    the gap takes, and its part of the penalty.
    """
    m, (gaps, y, w) = len(order), rows
    for i in range(len(y)):
        before = _load(m, left, i, len(y))
        others = _merge(m, before, _load(m, right, i, len(y)))
        mean, variance = _functional(m, others, (1.0, 0.0, 0.0))
        posterior, _ = _observe(m, others, 0, (1.0, 0.0, 0.0), y[i], w[i])
        df = penalty = 0.0
        for index in range(m):
            own = _shock_moments(m, before, posterior, gaps[i], index)
            df, penalty = df + own[0], penalty + own[1]
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = y[i] - mean, variance, q * df, q * penalty


@compiled
def dissect_each(order: Order, curves: Curves) -> Floats:
    """`dissect` for each curve at its one q, as (curves, rows, 4)."""
    m, (_, count, width) = len(order), curves[0].shape
    out, gaps, memory = np.empty((count, width, 4)), np.zeros(width), np.empty(18 * width)
    for c in range(count):
        data, scale, rates = _curve(curves, c)
        x, y, w, _ = data
        size = m * (m + 3) // 2 * len(x)
        left, right = memory[:size], memory[size : 2 * size]
        sweep(order, data, x, (1, x[0], scale), False, start(rates), 1, left)
        sweep(order, data, x, (-1, x[-1], scale), False, start(rates), 1, right)
        for i in range(1, len(x)):
            gaps[i] = (x[i] - x[i - 1]) * scale
        dissect(order, left, right, (gaps, y, w), rates[0], out[c])
    return out


@compiled
def deviance(order: Order, data: Data, scale: float) -> float:
    """The sum of `totals` where the diffusion is q and weights are precisions. x may be tied."""
    states, nowhere = start(np.ones(1)), np.empty(0)
    sweep(order, data, nowhere, (1, data[0][0], scale), False, states, 1, nowhere)
    log_det, squares = totals(order, states, 1)
    return log_det[0] + squares[0]


@compiled
def deviance_gradient(order: Order, data: Data, scale: float) -> tuple[Floats, Floats, Floats]:
    """The slopes of `deviance` in y, in the weights and in the diffusion."""
    m, (x, y, w, _) = len(order), data
    n = len(x)
    left = np.empty(n * m * (m + 3) // 2)
    right = np.empty(n * m * (m + 3) // 2)
    sweep(order, data, x, (1, x[0], scale), False, start(np.ones(1)), 1, left)
    sweep(order, data, x, (-1, x[-1], scale), True, start(np.ones(1)), 1, right)
    by_y = np.empty(n)
    by_weight = np.empty(n)
    by_diffusion = np.zeros(n + 1)
    for i in range(n):
        before = _load(m, left, i, n)
        posterior = _merge(m, before, _load(m, right, i, n))
        mean, variance = _functional(m, posterior, (1.0, 0.0, 0.0))
        by_y[i], by_weight[i] = 2 * w[i] * (y[i] - mean), (y[i] - mean) ** 2 + variance
        h = (x[i] - x[max(i - 1, 0)]) * scale
        for index in range(m):
            df, penalty = _shock_moments(m, before, posterior, h, index)
            by_diffusion[i] += df - penalty
    return by_y, by_weight, by_diffusion
