"""The posterior of the state at chosen knots. Arrays end with the knots, and then the lanes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled
from bayesspline.progress import track
from bayesspline.solvers.base import CHUNK
from bayesspline.solvers.varying import filtering
from bayesspline.solvers.varying.gaps import left_state
from bayesspline.solvers.varying.series import Hyperparameters, Series, by_lane

_LEAST_KNOTS = 256


def product(a: Floats, b: Floats) -> Floats:
    """Matrix products over the first two axes."""
    return np.asarray(sum(a[:, k, None] * b[k] for k in range(len(b))))


@compiled
def run_back(gains: Floats, values: Floats) -> None:
    """For j from the last: values[:, j - 1] += gains[:, :, j] @ values[:, j], in every lane."""
    for j in range(values.shape[1] - 1, 0, -1):
        for row in range(len(values)):
            for k in range(len(values)):
                for lane in range(values.shape[2]):
                    values[row, j - 1, lane] += gains[row, k, j, lane] * values[k, j, lane]


@dataclass(frozen=True)
class Linear:
    """Quantities, along the first axis, that are linear in a gap's variables.

    Each is `constant` + `gain` @ the state at the gap's right end + `errors` @ standard normals
    that are independent of the states to the right.
    """

    constant: Floats
    gain: Floats
    errors: Floats


@dataclass
class Smoothed:
    """The filter's records at some knots, and the posterior that they give.

    Attributes
    ----------
    first
        How many of the knots, 0 or 1, belong to the chunk before.
    """

    series: Series
    knots: Ints
    records: Floats
    first: int
    mean: Floats
    covariance: Floats

    @property
    def diffusion(self) -> Floats:
        """That of each knot's gap."""
        return self.records[0]

    @property
    def correlation(self) -> Floats:
        """Of the noise, over each knot's gap."""
        return np.asarray(1 + self.records[2])

    @property
    def inverse_sds(self) -> tuple[Floats, Floats]:
        """Of the noise, at the left and the right end of each knot's gap."""
        return self.records[3], self.records[1] * np.sqrt(self.series.weights[self.knots, None])

    def matrix(self, number: int) -> Floats:
        """The shocks' rows for 0, and the link for 1, each (m, 2m + 1)."""
        m, first = self.series.penalty, filtering.SHOCK_ROWS
        size = m * (2 * m + 1)
        rows = self.records[first + number * size : first + (number + 1) * size]
        return rows.reshape(m, 2 * m + 1, *rows.shape[1:])

    def express(self, loadings: Floats, slots: Ints | slice = slice(None)) -> Linear:
        """Quantities with loadings (quantities, 2m, points, lanes or 1) in the gaps `slots`."""
        m, rows = self.series.penalty, self.matrix(0)[:, :, slots]
        vector = np.zeros((len(loadings), *rows.shape[1:]))
        vector[:, :-1] = loadings
        for k in range(m):
            vector[:, k + 1 :] -= vector[:, k, None] * rows[k, k + 1 :]
            vector[:, k] /= np.sqrt(rows[k, k])
        return Linear(-vector[:, -1], vector[:, m:-1], vector[:, :m])

    def moments(self, linear: Linear, slots: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """The means and variances of some quantities."""
        mean = linear.constant + (linear.gain * self.mean[:, slots]).sum(axis=1)
        carried = (product(linear.gain, self.covariance[:, :, slots]) * linear.gain).sum(axis=1)
        return mean, np.maximum(carried, 0.0) + (linear.errors**2).sum(axis=1)

    @cached_property
    def left(self) -> Linear:
        """The state at the left end of each knot's gap."""
        loadings = left_state(self.series.rows[0][self.knots], self.series.penalty)
        return self.express(loadings[..., None])

    @cached_property
    def previous(self) -> tuple[Linear, Floats]:
        """The state at the knot before among `knots`, and the covariance that rows between add."""
        m, link, left = self.series.penalty, self.matrix(1), self.left
        gain = link[:, m:-1]
        constant = link[:, -1] + product(gain, left.constant[:, None])[:, 0]
        return Linear(constant, product(gain, left.gain), product(gain, left.errors)), link[:, :m]

    def run_back(self, mean: Floats, covariance: Floats) -> None:
        """Fill in the posterior, from that at the last knot."""
        previous, between = self.previous
        gain, m = previous.gain, len(mean)
        own = between + product(previous.errors, previous.errors.swapaxes(0, 1))
        self.mean = np.concatenate([previous.constant[:, 1:], mean[:, None]], axis=1)
        self.covariance = np.concatenate([own[:, :, 1:], covariance[:, :, None]], axis=2)
        self.mean, self.covariance = map(np.ascontiguousarray, (self.mean, self.covariance))
        run_back(np.ascontiguousarray(gain), self.mean)
        both = np.ascontiguousarray(gain[:, None, :, None] * gain[None, :, None, :])
        shape = gain.shape[2:]
        run_back(both.reshape(m * m, m * m, *shape), self.covariance.reshape(m * m, *shape))


def smoothed(
    series: Series, sets: Hyperparameters, knots: Ints, whole: bool = False
) -> Iterator[Smoothed]:
    """Stream the posterior at sorted distinct knots, and at the last one, from right to left.

    With `whole` it comes in one chunk.
    """
    m, count, groups = series.penalty, len(series.x), sets.groups()
    knots = knots if len(knots) and knots[-1] == count - 1 else np.append(knots, count - 1)
    size = len(knots) if whole else max(CHUNK // max(sets.size, filtering.LANES), _LEAST_KNOTS)
    chunks = [knots[first : first + size + 1] for first in range(0, max(len(knots) - 1, 1), size)]
    memory, done, saved = filtering.start(m, len(groups)), 0, []
    for own in chunks:
        list(series.sweep(slice(done, own[0]), own[:0], groups, memory, links=False))
        done = own[0]
        saved.append(memory.copy())
    last = None
    for number in track(range(len(chunks) - 1, -1, -1), "Smoothing"):
        own, memory = chunks[number], saved.pop()
        records = list(series.sweep(slice(own[0], own[-1] + 1), own, groups, memory, links=True))
        if last is None:
            states = np.empty((len(groups), (m + m * m) * filtering.LANES))
            for one, out in zip(memory, states, strict=True):
                filtering.final_state(m, one, out)
            state = by_lane(states, sets.size)
            last = state[:m], state[m:].reshape(m, m, -1)
        chunk = Smoothed(series, own, by_lane(np.array(records), sets.size), min(number, 1), *last)
        chunk.run_back(*last)
        last = chunk.mean[:, 0], chunk.covariance[:, :, 0]
        yield chunk
