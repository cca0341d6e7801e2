"""The posterior of a curve that is known through draws of its coefficients."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.ppform import PPForm, shifted
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.basis.tails import Tails
from bayesspline.compiling import compiled, subroutine
from bayesspline.curves import student
from bayesspline.curves.distribution import Batch, NewRows
from bayesspline.curves.marginals import Marginal, Sampled
from bayesspline.curves.support import Support
from bayesspline.data.groups import spelling
from bayesspline.progress import slices, track
from bayesspline.solvers.base import CHUNK

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


@subroutine
def _select(values: Floats, count: int, k: int) -> None:
    """Move the k least of the first `count` values to the front, and the next one to place k.

    This is Hoare's (1961) FIND. Numba takes five seconds to compile np.partition.
    """
    first, last = 0, count - 1
    while first < last:
        pivot, i, j = values[k], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        first, last = i if j < k else first, j if k < i else last


@compiled
def _tails(draws: Floats, tail: float) -> Floats:
    """np.quantile at `tail` and 1 - `tail` of each row, several times faster.

    A few of the draws set a cut, and only those beyond it are put in order.
    """
    rows, size = draws.shape
    below, share = int(tail * (size - 1)), tail * (size - 1) % 1
    above = min(below + 1, size - 1)
    out, beyond = np.empty((2, rows)), np.empty(size + 1)
    for r in range(rows):
        few = draws[r, :: size // 64 + 1]
        centre, sd = few.mean(), few.std()
        for side in range(2):
            sign, count = 1.0 - 2 * side, 0
            for cut in sign * centre - 1.3 * sd, sign * centre, np.inf:
                count = 0
                for value in draws[r]:
                    beyond[count] = sign * value
                    count += not sign * value > cut
                if count > above:
                    break
            _select(beyond, count, above)
            _select(beyond, above, below)
            low, high = beyond[below], beyond[above]
            out[side, r] = sign * (low + share * (high - low) if low < high else low)
    return out


def sample_limits(draws: Floats, tail: float, noise: Floats | None = None) -> Floats:
    """Both limits for each row of draws, or for the draws plus normal noise of sd `noise`."""
    if noise is None:
        return _tails(np.ascontiguousarray(draws, dtype=float), tail)
    return student.limits(draws, noise, np.full(draws.shape[1], 1 / draws.shape[1]), np.inf, tail)


def prior_draws(seed: Sequence[int], count: int, sd: Floats) -> Floats:
    """`count` rows of normal draws with a mean of exactly zero, and an `sd` for each draw.

    A seed gives the same first rows whatever the count.
    """
    draws = np.random.default_rng(seed).standard_normal((count, sd.shape[-1])) * sd
    return np.asarray(draws - draws.mean(axis=1, keepdims=True))


def seed_of(*names: Any) -> tuple[int, ...]:
    """A seed for names or labels. A whole number gives one seed, as an integer or as a float."""
    return tuple(zlib.crc32(spelling(name).encode()) for name in names)


@dataclass(frozen=True)
class SampledSpline:
    """Draws of a spline: `coef` is (functions of `ppform`, draws).

    Beyond the knots, each draw adds its own path of `tails`, times its `tail_sd`: one, or a row
    for each side.
    """

    ppform: PPForm
    coef: Floats
    tails: Tails | None = None
    tail_sd: Any = 0.0
    seed: tuple[int, ...] = ()

    @classmethod
    def through(cls, points: Floats, values: Floats) -> SampledSpline:
        """Straight lines between values (points, draws), which stay level beyond the points."""
        breaks = np.concatenate(
            [[2 * points[0] - points[-1]], points, [2 * points[-1] - points[0]]]
        )
        values = np.pad(values, [(1, 1), (0, 0)], "edge")
        pieces = np.stack([values[1:] + values[:-1], values[1:] - values[:-1]], axis=1) / 2
        return cls(FunctionSpace.of_pieces(breaks, 1).ppform, pieces.reshape(-1, values.shape[1]))

    def __neg__(self) -> SampledSpline:
        return replace(self, coef=-self.coef, tail_sd=-self.tail_sd)

    def _wandering(self, points: Floats, deriv: int, draws: Ints | slice) -> Floats | float:
        if self.tails is None or not self.tails.beyond(points).any():
            return 0.0
        columns = self.tails.columns(points, deriv)
        sd = np.resize(self.tail_sd, (columns.shape[1], self.coef.shape[1]))
        return columns @ prior_draws(self.seed, columns.shape[1], sd)[:, draws]

    def at(self, points: Floats, deriv: int = 0, draws: Ints | slice = slice(None)) -> Floats:
        """Some draws' values, of shape (points, draws)."""
        values = self.ppform.sparse(*self.ppform.local(points, deriv)) @ self.coef[:, draws]
        values += self._wandering(points, deriv, draws)
        return np.asarray(values)

    def integral(self, a: float, b: float) -> Floats:
        """Each draw's integral from a to b > a."""
        ends = np.zeros((2, 1)) + self._wandering(np.array([a, b]), -1, slice(None))
        return np.asarray(self.ppform.integrals(a, b) @ self.coef + ends[1] - ends[0])


class DrawnDistribution(ABC):
    """A `CurveDistribution` from equally weighted draws, which `at` evaluates."""

    sigma: Floats | None = None

    @property
    def support(self) -> Support:
        """The range that the curve is expected to keep to."""
        return Support()

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The highest derivative that the draws have."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of draws."""

    @property
    @abstractmethod
    def breaks(self) -> Floats:
        """The sorted points between which the draws are smooth."""

    @abstractmethod
    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        """Some draws' values, of shape (points, draws)."""

    @abstractmethod
    def integral(self, a: float, b: float, sign: float) -> Marginal:
        """As `CurveDistribution.integral`."""

    @abstractmethod
    def polynomial(self) -> "PPoly":
        """As `CurveDistribution.polynomial`."""

    def mean(self, points: Floats, deriv: int) -> Floats:
        return np.concatenate([values.mean(axis=1) for _, values in self._chunks(points, deriv)])

    def _chunks(self, points: Floats, deriv: int) -> Iterator[tuple[slice, Floats]]:
        for where in track(slices(len(points), 8 * CHUNK // self.size), "Evaluating"):
            yield where, self.at(points[where], deriv)

    def sd(self, points: Floats, deriv: int) -> Floats:
        return np.concatenate([values.std(axis=1) for _, values in self._chunks(points, deriv)])

    def limits(self, points: Floats, deriv: int, tail: float, new: NewRows | None) -> Floats:
        parts = []
        points = points if new is None else points[new.place]
        for where, values in self._chunks(points, deriv):
            noise = None
            if new is not None and self.sigma is not None:
                noise = np.outer(np.sqrt(new.variance[where]), self.sigma)
            ends = sample_limits(values, tail, noise)
            parts.append(np.vstack([values.mean(axis=1), ends]))
        return np.hstack(parts)

    def prob_positive(self, points: Floats, deriv: int) -> Floats:
        return np.concatenate(
            [(values > 0).mean(axis=1) for _, values in self._chunks(points, deriv)]
        )

    def sample(
        self, points: Floats, deriv: int, size: int, rng: np.random.Generator
    ) -> Iterator[Batch]:
        counts = np.bincount(choose_draws(self.size, size, rng), minlength=self.size)
        return self.sample_nodes(points, deriv, counts, rng)

    def sample_nodes(
        self, points: Floats, deriv: int, counts: Ints, rng: np.random.Generator
    ) -> Iterator[Batch]:
        chosen = np.repeat(np.arange(self.size), counts)
        for batch in slices(len(chosen), max(16 * CHUNK // len(points), 16)):
            node = chosen[batch]
            sigma = np.zeros(len(node)) if self.sigma is None else self.sigma[node]
            yield Batch(self.at(points, deriv, node), sigma, node)

    def difference(self, a: float, b: float, sign: float) -> Marginal:
        return Sampled(sign * np.diff(self.at(np.array([a, b]), 0), axis=0))


@dataclass(frozen=True)
class SampledDistribution(DrawnDistribution):
    """Draws of a sum of splines."""

    splines: tuple[SampledSpline, ...]
    sigma: Floats | None = None
    support: Support = Support()

    @property
    def smoothness(self) -> float:
        return max(spline.ppform.degree for spline in self.splines)

    @property
    def size(self) -> int:
        return int(self.splines[0].coef.shape[1])

    @property
    def breaks(self) -> Floats:
        return np.unique(np.concatenate([spline.ppform.breaks for spline in self.splines]))

    def at(self, points: Floats, deriv: int, draws: Ints | slice = slice(None)) -> Floats:
        return reduce(np.add, (spline.at(points, deriv, draws) for spline in self.splines))

    def mean(self, points: Floats, deriv: int) -> Floats:
        means = (
            spline.ppform.evaluate(points, spline.coef.mean(axis=1, keepdims=True), deriv)[:, 0]
            for spline in self.splines
        )
        return reduce(np.add, means)

    def integral(self, a: float, b: float, sign: float) -> Marginal:
        return Sampled(sign * reduce(np.add, (spline.integral(a, b) for spline in self.splines)))

    def polynomial(self) -> "PPoly":
        from scipy.interpolate import PPoly

        parts = [spline.ppform.polynomial(spline.coef.mean(axis=1)) for spline in self.splines]
        if len(parts) == 1:
            return parts[0]
        breaks = np.concatenate([part.x for part in parts])
        if period := self.splines[0].ppform.period:
            start = parts[0].x[0]
            breaks = np.append(self.splines[0].ppform.wrap(breaks), start + period)
        breaks = np.unique(breaks)
        # Each piece is read at its middle, where rounding cannot give its neighbour.
        half, powers = np.diff(breaks) / 2, range(int(self.smoothness) + 1)
        taylor = [self.mean(breaks[:-1] + half, k) / math.factorial(k) for k in powers]
        coefs = shifted(np.column_stack(taylor), -half).T[::-1]
        return PPoly(coefs, breaks, parts[0].extrapolate)


def choose_draws(held: int, size: int, rng: int | np.random.Generator | None) -> Ints:
    """Which of a model's draws to return. None repeats until every one has been used.

    With no seed the choice is always the same, so that the curves of one model are joint.
    """
    return np.resize(np.random.default_rng(0 if rng is None else rng).permutation(held), size)


def fingerprint(draws: Floats) -> int:
    """A number that tells one set of draws from another."""
    return zlib.crc32(np.ascontiguousarray(draws).tobytes())
