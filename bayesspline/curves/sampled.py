"""The posterior of a curve that is known through draws of its coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.ppform import PPForm
from bayesspline.compiling import compiled
from bayesspline.curves import student
from bayesspline.curves.distribution import Batch, NewRows
from bayesspline.curves.marginals import Marginal, Sampled
from bayesspline.progress import slices, track
from bayesspline.solvers.base import CHUNK

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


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
            least = np.partition(beyond[:count], above)
            low, high = least[: below + 1].max(), least[above]
            out[side, r] = sign * (low + share * (high - low) if low < high else low)
    return out


def sample_limits(draws: Floats, tail: float, noise: Floats | None = None) -> Floats:
    """Both limits for each row of draws, or for the draws plus normal noise of sd `noise`."""
    if noise is None:
        return _tails(np.ascontiguousarray(draws, dtype=float), tail)
    return student.limits(draws, noise, np.full(draws.shape[1], 1 / draws.shape[1]), np.inf, tail)


@dataclass(frozen=True)
class SampledDistribution:
    """A `CurveDistribution` from equally weighted draws: `coef` is (table's functions, draws)."""

    ppform: PPForm
    coef: Floats
    sigma: Floats | None = None

    @property
    def smoothness(self) -> float:
        return self.ppform.degree

    def _chunks(self, points: Floats, deriv: int) -> Iterator[tuple[slice, Floats]]:
        for where in track(slices(len(points), 8 * CHUNK // self.coef.shape[1]), "Evaluating"):
            yield where, self.ppform.sparse(*self.ppform.local(points[where], deriv)) @ self.coef

    def mean(self, points: Floats, deriv: int) -> Floats:
        return self.ppform.evaluate(points, self.coef.mean(axis=1, keepdims=True), deriv)[:, 0]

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
        # No draw repeats until every one has been used.
        chosen = np.resize(rng.permutation(self.coef.shape[1]), size)
        design = self.ppform.sparse(*self.ppform.local(points, deriv))
        for batch in slices(size, 4 * CHUNK // len(points)):
            node = chosen[batch]
            yield Batch(
                design @ self.coef[:, node],
                np.zeros(len(node)) if self.sigma is None else self.sigma[node],
                node,
            )

    def integral(self, a: float, b: float, sign: float) -> Marginal:
        return Sampled(sign * self.ppform.integrals(a, b) @ self.coef)

    def difference(self, a: float, b: float, sign: float) -> Marginal:
        return Sampled(sign * np.diff(self.ppform.evaluate(np.array([a, b]), self.coef), axis=0))

    def polynomial(self) -> "PPoly":
        return self.ppform.polynomial(self.coef.mean(axis=1))
