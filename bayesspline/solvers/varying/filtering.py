"""The compiled loops of the solver whose noise and roughness vary: an information filter.

As in `statespace.filtering`, the state is s = (f, f', f'')[:m], and it crosses a gap by Taylor's
formula plus m independent shocks. The noise is an Ornstein-Uhlenbeck process, so each row less its
regression on the row before is an independent observation of f at both ends of a gap.

A step writes what is known of (the gap's shocks, the state at its right end) as a *triangle* of
2m independent pseudo-observations. Row k has its precision on the diagonal, then its loadings on
the later variables, and last its value. The first m rows give the shocks from the state, and the
others are the message to the next gap.

Sets of hyperparameters are *lanes*: the innermost, vectorised loop. Each step works on numbers on
the stack, which the compiler keeps in registers once it knows m, the length of ``order``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled, inlined, stack_memory

type Order = tuple[int, ...]
# At sorted distinct x: the gap before each, y, weights and places among the nodes; then each tie's
# sum of squares and its degrees of freedom, or else nothing; then the least lag.
type Rows = tuple[Floats, Floats, Floats, Floats, Floats, Floats, float]


class Gap(NamedTuple):
    """A gap and the row that ends it.

    `lag` is its length for the noise, and huge before the first row. `place` and `middle` are
    among the nodes, `left` and `right` are y, and the last two are of the row's tie.
    """

    length: float
    lag: float
    place: float
    middle: float
    left: float
    right: float
    root_weight: float
    scatter: float
    dof: float


LANES = 16
# Between this many nodes, the logs of the noise's sd and of the diffusion are linear in x.
NODES = 65
# First rows of a lane's hyperparameters: those two logs, and the rate at which correlation decays.
LOG_SD, LOG_DIFFUSION, DECAY, PARAMETERS = 0, NODES, 2 * NODES, 2 * NODES + 1
# Rows of a filter's memory. From RECORD on is what a gap leaves behind: the diffusion, 1 / sd at
# its end, the correlation - 1 and 1 / sd of the row before; and then the triangle.
_INVERSE_SD, SQUARES, MANTISSA, EXPONENT, RECORD, _TRIANGLE, _LINK, MEMORY = (
    0,
    1,
    2,
    3,
    4,
    8,
    50,
    71,
)
SHOCK_ROWS = _TRIANGLE - RECORD
# The rows that one pending pseudo-observation takes, and the first row of the smoother's state.
_PENDING, _STATE = 8, 16
# Rows in which the smoother notes slopes: in log sd here and at the row before, in log diffusion
# and in the decay.
_BY_SD, _BY_LEFT_SD, _BY_DIFFUSION, _BY_DECAY = range(RECORD, RECORD + 4)
_VAGUE = 1e-280
_FRACTION_BITS, _ONE_BITS = (1 << 52) - 1, 1023 << 52
_FACTORIALS = 1.0, 1.0, 2.0, 6.0
# The variance of each shock over a gap of 1.
SHOCKS = 1.0, 1 / 12, 1 / 720
_ROUNDER, _LOG_2 = 1.5 * 2.0**52, math.log(2)


@inlined
def _exp(x: float) -> tuple[float, float]:
    """exp(x) and exp(x) - 1, in arithmetic that vectorises. A call to libm would not."""
    x = min(max(x, -300.0), 300.0)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2
    r2 = r * r
    r4 = r2 * r2
    low = 1 + r * (1 / 2) + r2 * (1 / 6 + r * (1 / 24))
    middle = 1 / 120 + r * (1 / 720) + r2 * (1 / 5040 + r * (1 / 40320))
    high = 1 / 362880 + r * (1 / 3628800) + r2 * (1 / 39916800 + r * (1 / 479001600))
    rest = r * (low + r4 * (middle + r4 * high))
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return power * rest + power, power * rest + (power - 1.0)


@inlined
def _power(h: float, k: int) -> float:
    return 1.0 if k == 0 else h if k == 1 else h * h


@inlined
def _left_loading(m: int, h: float, entry: int, variable: int) -> float:
    """What one variable of a gap adds to an entry of the state at its left end."""
    if variable >= m:
        k = variable - m - entry
        return _power(-h, k) / _FACTORIALS[k] if k >= 0 else 0.0
    k = m - variable - 1 - entry
    return -_power(-h, k) / _FACTORIALS[k + 1] if k >= 0 else 0.0


@inlined
def _shock_variance(h: float, k: int) -> float:
    return SHOCKS[k] * h * _power(h * h, k)


@inlined
def _pivot(m: int, memory: Floats, lane: int, row: Any, weight: float, k: int) -> float:
    """Gentleman's rotation of a row into row k of the triangle. Returns the weight that is left."""
    width, a = 2 * m + 1, row[k]
    at = lane + (_TRIANGLE + k * width) * LANES
    precision = memory[at + k * LANES]
    memory[at + k * LANES] = total = precision + weight * a * a
    inverse = 1.0 / total
    keep, gain = precision * inverse, weight * a * inverse
    for j in range(width):
        if j > k:
            old = memory[at + j * LANES]
            memory[at + j * LANES] = keep * old + gain * row[j]
            row[j] -= a * old
    return weight * keep


@inlined
def _absorb(m: int, memory: Floats, pending: Floats, lane: int) -> None:
    """Add a pseudo-observation to the triangle. `pending` has its weight, and then its row."""
    width, row = 2 * m + 1, stack_memory()
    for j in range(width):
        row[j] = pending[lane + (1 + j) * LANES]
    weight = _pivot(m, memory, lane, row, _pivot(m, memory, lane, row, pending[lane], 0), 1)
    if m > 1:
        weight = _pivot(m, memory, lane, row, _pivot(m, memory, lane, row, weight, 2), 3)
    if m > 2:
        weight = _pivot(m, memory, lane, row, _pivot(m, memory, lane, row, weight, 4), 5)
    memory[lane + SQUARES * LANES] += weight * row[2 * m] ** 2


@inlined
def _restate(m: int, h: float, memory: Floats, pending: Floats, lane: int, k: int) -> None:
    """Write row k of the message, which is about the gap's left end, as pending."""
    width = 2 * m + 1
    source, at = lane + (_TRIANGLE + (m + k) * width + m) * LANES, lane + k * _PENDING * LANES
    for j in range(2 * m):
        value = _left_loading(m, h, k, j)
        for entry in range(m):
            if entry > k:
                value += memory[source + entry * LANES] * _left_loading(m, h, entry, j)
        pending[at + (1 + j) * LANES] = value
    pending[at], pending[at + width * LANES] = (
        memory[source + k * LANES],
        memory[source + m * LANES],
    )


@inlined
def _between(values: Floats, first: int, lane: int, place: float) -> float:
    """A lane's value at some place among the nodes."""
    node: Any = min(np.int64(place), NODES - 2)
    at = np.uintp((first + node) * LANES) + np.uintp(lane)
    return values[at] + (place - node) * (values[at + np.uintp(LANES)] - values[at])


@inlined
def _gap(rows: Rows, i: int) -> Gap:
    gaps, y, w, place, scatter, dof, least_lag = rows
    before, tied = max(i - 1, 0), len(dof) > 0
    return Gap(
        gaps[i],
        max(gaps[i], least_lag) if i else 1e100,
        place[i],
        (place[before] + place[i]) / 2,
        y[before],
        y[i],
        math.sqrt(w[i]),
        scatter[i] if tied else 0.0,
        dof[i] if tied else 0.0,
    )


@inlined
def _note_noise(gap: Gap, parameters: Floats, memory: Floats, lane: int) -> None:
    """Write the first rows of the record."""
    inverse = _exp(-_between(parameters, LOG_SD, lane, gap.place))[0]
    at = lane + RECORD * LANES
    memory[at] = _exp(_between(parameters, LOG_DIFFUSION, lane, gap.middle))[0]
    memory[at + LANES] = inverse
    memory[at + 2 * LANES] = _exp(-parameters[lane + DECAY * LANES] * gap.lag)[1]
    memory[at + 3 * LANES] = memory[lane + _INVERSE_SD * LANES]
    memory[lane + _INVERSE_SD * LANES] = inverse * gap.root_weight


@inlined
def _begin(m: int, gap: Gap, memory: Floats, pending: Floats, lane: int) -> None:
    """Make the message and the row pending, and start a triangle with the shocks' priors."""
    width, h, at = 2 * m + 1, gap.length, lane + RECORD * LANES
    diffusion, shortfall = memory[at], memory[at + 2 * LANES]
    inverse_sd, growth = memory[lane + _INVERSE_SD * LANES], -shortfall * (2 + shortfall)
    memory[lane + SQUARES * LANES] += gap.scatter * memory[at + LANES] ** 2
    slope = (1 + shortfall) * memory[at + 3 * LANES] / inverse_sd
    _restate(m, h, memory, pending, lane, 0)
    if m > 1:
        _restate(m, h, memory, pending, lane, 1)
    if m > 2:
        _restate(m, h, memory, pending, lane, 2)
    at = lane + m * _PENDING * LANES
    pending[at], pending[at + width * LANES] = inverse_sd**2 / growth, gap.right - slope * gap.left
    for j in range(2 * m):
        pending[at + (1 + j) * LANES] = (j == m) - slope * _left_loading(m, h, 0, j)
    for k in range(2 * m):
        for j in range(width):
            memory[lane + (_TRIANGLE + k * width + j) * LANES] = 0.0
    for k in range(m):
        variance = diffusion * _shock_variance(h, k) + 1e-200
        memory[lane + (_TRIANGLE + k * (width + 1)) * LANES] = 1 / variance
        memory[lane + (_TRIANGLE + (m + k) * (width + 1)) * LANES] = _VAGUE


@inlined
def _tally(m: int, h: float, memory: Floats, lane: int) -> None:
    """Keep the running product of determinants, as mantissa and exponent."""
    diffusion, shortfall = memory[lane + RECORD * LANES], memory[lane + (RECORD + 2) * LANES]
    growth = -shortfall * (2 + shortfall)
    for k in range(m):
        precision = memory[lane + (_TRIANGLE + k * (2 * m + 2)) * LANES]
        growth *= precision * (diffusion * _shock_variance(h, k) + 1e-200)
    bits = np.float64(memory[lane + MANTISSA * LANES] * growth).view(np.int64)
    memory[lane + MANTISSA * LANES] = np.int64(bits & _FRACTION_BITS | _ONE_BITS).view(np.float64)
    memory[lane + EXPONENT * LANES] += np.int32((bits >> 52) - 1023)


@inlined
def _express(m: int, triangle: Any, vector: Any, at: int) -> None:
    """Restate loadings on (shocks, state) as loadings on (the shocks' rows' errors, state).

    The entry after them becomes the constant. No variance is then ever a difference.
    """
    width = 2 * m + 1
    vector[at + 2 * m] = 0.0
    for k in range(m):
        for j in range(width):
            if j > k:
                sign = 1.0 if j == 2 * m else -1.0
                vector[at + j] += sign * vector[at + k] * triangle[k * width + j]


@inlined
def _left_state(m: int, triangle: Any, h: float, out: Any) -> None:
    """`_express` for each entry of the state at the left end of the gap."""
    width = 2 * m + 1
    for entry in range(m):
        for j in range(2 * m):
            out[entry * width + j] = _left_loading(m, h, entry, j)
    _express(m, triangle, out, 0)
    if m > 1:
        _express(m, triangle, out, width)
    if m > 2:
        _express(m, triangle, out, 2 * width)


@inlined
def _lengthen_row(m: int, left: Any, link: Any, out: Any, i: int) -> None:
    width = 2 * m + 1
    for j in range(width):
        out[i * width + j] = link[i * width + j] if j == 2 * m else 0.0
        for k in range(m):
            out[i * width + j] += link[i * width + m + k] * left[k * width + j]


@inlined
def _lengthen(m: int, h: float, memory: Floats, lane: int) -> None:
    """Carry the link over the latest gap. Its rows hold a covariance, a gain and a constant."""
    width, size = 2 * m + 1, m * (2 * m + 1)
    triangle, link, left, new = stack_memory(), stack_memory(), stack_memory(), stack_memory()
    at = lane + _LINK * LANES
    for k in range(size):
        triangle[k], link[k] = memory[lane + (_TRIANGLE + k) * LANES], memory[at + k * LANES]
    _left_state(m, triangle, h, left)
    _lengthen_row(m, left, link, new, 0)
    if m > 1:
        _lengthen_row(m, left, link, new, 1)
    if m > 2:
        _lengthen_row(m, left, link, new, 2)
    for k in range(m):
        variance = 1 / triangle[k * width + k]
        for pair in range(m * m):
            i, j = pair // m * width, pair % m * width
            link[i + pair % m] += new[i + k] * new[j + k] * variance
    for k in range(size):
        memory[at + k * LANES] = link[k] if k % width < m else new[k]


def message_precisions(m: int) -> Ints:
    """The rows of the memory that hold the precisions of the message."""
    return _TRIANGLE + (2 * m + 2) * np.arange(m, 2 * m)


def start(m: int, groups: int) -> Floats:
    """The memory of filters that have seen nothing, with a row for each group of lanes."""
    memory = np.zeros((groups, MEMORY, LANES))
    memory[:, MANTISSA] = 1.0
    memory[:, message_precisions(m)] = _VAGUE
    return memory.reshape(groups, -1)


@compiled
def sweep(
    order: Order,
    rows: Rows,
    span: tuple[int, int],
    kept: Ints,
    parameters: Floats,
    memory: Floats,
    records: Floats,
) -> None:
    """Run a group of filters over a span of the rows, and copy a record at each that is `kept`.

    A record's link, if there is room for it, gives the state at the kept row before from that at
    the gap's left end. Cost: O(rows).
    """
    # The compiler vectorises a loop only if it cannot see its length, which is always LANES.
    m, lanes, j = len(order), len(parameters) // PARAMETERS, np.searchsorted(kept, span[0])
    width, pending = 2 * m + 1, np.empty((m + 1) * _PENDING * LANES)
    own = (SHOCK_ROWS + m * width) * LANES
    for i in range(span[0], span[1]):
        gap = _gap(rows, i)
        # Short loops, each with one call, are what the compiler and the processor overlap best.
        for lane in range(lanes):
            _note_noise(gap, parameters, memory, lane)
        for lane in range(lanes):
            _begin(m, gap, memory, pending, lane)
        for k in range(m + 1):
            row = pending[k * _PENDING * LANES :]
            for lane in range(lanes):
                _absorb(m, memory, row, lane)
        for lane in range(lanes):
            _tally(m, gap.length, memory, lane)
        if j < len(kept) and kept[j] == i:
            record, j = records[j], j + 1
            for k in range(own):
                record[k] = memory[RECORD * LANES + k]
            for k in range(len(record) - own):
                row_number, column = divmod(k // LANES, width)
                record[own + k] = memory[_LINK * LANES + k]
                memory[_LINK * LANES + k] = column == m + row_number
        elif 0 < j < len(kept):
            for lane in range(lanes):
                _lengthen(m, gap.length, memory, lane)


@inlined
def _covariance(m: int, state: Any, vectors: Any, a: int, b: int) -> float:
    """The covariance of two of the `vectors`, which are as `_express` leaves them."""
    width, total = 2 * m + 1, 0.0
    for k in range(m):
        total += vectors[a * width + k] * vectors[b * width + k] * state[m + m * m + k]
        for j in range(m):
            total += vectors[a * width + m + k] * state[m + k * m + j] * vectors[b * width + m + j]
    return total


@inlined
def _mean(m: int, state: Any, vectors: Any, a: int) -> float:
    total = vectors[a * (2 * m + 1) + 2 * m]
    for k in range(m):
        total += vectors[a * (2 * m + 1) + m + k] * state[k]
    return total


@inlined
def _shock_score(m: int, triangle: Any, state: Any, k: int, variance: float) -> tuple[float, float]:
    """A shock's degrees of freedom, and its squared mean over its prior variance."""
    vector = stack_memory()
    for j in range(2 * m):
        vector[j] = j == k
    _express(m, triangle, vector, 0)
    precision = 1 / (variance + 1e-200)
    df = 1 - _covariance(m, state, vector, 0, 0) * precision
    return df, _mean(m, state, vector, 0) ** 2 * precision


@inlined
def _step_back(m: int, gap: Gap, record: Floats, memory: Floats, lane: int) -> None:
    """Take one lane's posterior back over a gap, and note the deviance's slopes there."""
    size, h = m * (2 * m + 1), gap.length
    triangle, state, left = stack_memory(), stack_memory(), stack_memory()
    for k in range(size):
        triangle[k] = record[lane + (SHOCK_ROWS + k) * LANES]
    diffusion, inverse = record[lane], record[lane + LANES]
    shortfall, inverse_left = record[lane + 2 * LANES], record[lane + 3 * LANES]
    for k in range(m + m * m):
        state[k] = memory[lane + (_STATE + k) * LANES]
    for k in range(m):
        state[m + m * m + k] = 1 / triangle[k * (2 * m + 2)]
    df, squares = _shock_score(m, triangle, state, 0, diffusion * _shock_variance(h, 0))
    if m > 1:
        more = _shock_score(m, triangle, state, 1, diffusion * _shock_variance(h, 1))
        df, squares = df + more[0], squares + more[1]
    if m > 2:
        more = _shock_score(m, triangle, state, 2, diffusion * _shock_variance(h, 2))
        df, squares = df + more[0], squares + more[1]
    _left_state(m, triangle, h, left)
    for k in range(m):
        memory[lane + (_STATE + k) * LANES] = _mean(m, state, left, k)
    for k in range(m * m):
        value = _covariance(m, state, left, k // m, k % m)
        memory[lane + (_STATE + m + k) * LANES] = value
    cross = 0.0
    for k in range(m):
        cross += left[m + k] * state[m + k]
    # The second moments of the standardised noise at the two ends, with sigma integrated out.
    precision, inverse_right = memory[lane + SQUARES * LANES], inverse * gap.root_weight
    at_right, at_left = gap.right - state[0], gap.left - memory[lane + _STATE * LANES]
    right = (precision * at_right**2 + state[m]) * inverse_right**2
    both = (precision * at_right * at_left + cross) * inverse_right * inverse_left
    own = precision * at_left**2 + memory[lane + (_STATE + m) * LANES]
    correlation, weight = 1 + shortfall, -1 / (shortfall * (2 + shortfall))
    ahead, behind = right - correlation * both, both - correlation * own * inverse_left**2
    tie = gap.dof - precision * gap.scatter * inverse**2
    by_sd = memory[lane + _BY_LEFT_SD * LANES] + 2 * (1 - weight * ahead + tie)
    memory[lane + _BY_SD * LANES] = by_sd
    memory[lane + _BY_LEFT_SD * LANES] = 2 * weight * correlation * behind
    memory[lane + _BY_DIFFUSION * LANES] = df - precision * squares
    by_correlation = correlation * (weight * (ahead - correlation * behind) - 1) - behind
    memory[lane + _BY_DECAY * LANES] -= 2 * weight * by_correlation * correlation * gap.lag


@inlined
def _share(slopes: Floats, first: int, place: float, memory: Floats, row: int, lanes: int) -> None:
    """Add a row of the memory to the slopes at the two nodes around a place."""
    node: Any = min(np.int64(place), NODES - 2)
    at = np.uintp((first + node) * LANES)
    for lane in range(np.uintp(lanes)):
        value = memory[np.uintp(row * LANES) + lane]
        slopes[at + lane] += (node + 1 - place) * value
        slopes[at + np.uintp(LANES) + lane] += (place - node) * value


@compiled
def smooth(
    order: Order, rows: Rows, dof: float, memory: Floats, records: Floats, slopes: Floats
) -> None:
    """After a sweep that kept every row, add to `slopes` those of the deviance in the parameters.

    The deviance is log(|V| |X' V^-1 X|) + `dof` log(the penalised sum of squares).
    """
    m, lanes, back = len(order), len(memory) // MEMORY, np.zeros(len(memory))
    for lane in range(lanes):
        back[lane + SQUARES * LANES] = dof / memory[lane + SQUARES * LANES]
    final_state(m, memory, back[_STATE * LANES :])
    for i in range(len(records) - 1, -1, -1):
        gap, record = _gap(rows, i), records[i]
        for lane in range(lanes):
            _step_back(m, gap, record, back, lane)
        _share(slopes, LOG_SD, gap.place, back, _BY_SD, lanes)
        _share(slopes, LOG_DIFFUSION, gap.middle, back, _BY_DIFFUSION, lanes)
    for lane in range(lanes):
        slopes[lane + DECAY * LANES] = back[lane + _BY_DECAY * LANES]


@compiled
def final_state(m: int, memory: Floats, out: Floats) -> None:
    """Write the mean and covariance that a filter's message stands for, by back-substitution."""
    for lane in range(LANES):
        for k in range(m - 1, -1, -1):
            row = lane + (_TRIANGLE + (m + k) * (2 * m + 1) + m) * LANES
            mean = memory[row + m * LANES]
            for j in range(k + 1, m):
                mean -= memory[row + j * LANES] * out[lane + j * LANES]
            out[lane + k * LANES] = mean
            for i in range(m - 1, k - 1, -1):
                total = 1 / memory[row + k * LANES] if i == k else 0.0
                for j in range(k + 1, m):
                    total -= memory[row + j * LANES] * out[lane + (m + j * m + i) * LANES]
                out[lane + (m + k * m + i) * LANES] = out[lane + (m + i * m + k) * LANES] = total
