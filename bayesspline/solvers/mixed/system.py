"""The posterior of a linear mixed model's coefficients, for many priors at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.lanes import LANES
from bayesspline.progress import slices, track
from bayesspline.solvers.mixed import arrow
from bayesspline.solvers.mixed.products import Pattern, Rows

# The factors that are held at a time have about this many numbers, and one call of a compiled
# loop makes about this many multiplications.
_HELD, _AT_A_TIME = 2**19, 2**28


class Precision(NamedTuple):
    """Prior precisions, along the last axis, of P shared coefficients and the K of any group.

    Attributes
    ----------
    places, values
        The row and column of each entry of the lower triangle, and those. The diagonal is first.
    log_det
        For all the groups together, leaving flat priors out.
    """

    places: Ints
    values: Floats
    log_det: Floats

    def some(self, columns: slice | Ints) -> Precision:
        """Some of the priors."""
        return Precision(self.places, self.values[:, columns], self.log_det[columns])

    def times(self, coef: Floats, pattern: Pattern) -> Floats:
        """Its product with columns of all the coefficients, or of the shared ones alone."""
        (places, values, _), out = self, np.empty(coef.shape)
        shared, slots = pattern.shared, pattern.shared + pattern.own
        shape = pattern.count if len(coef) > shared else 0, pattern.own, coef.shape[1]
        own, own_out = coef[shared:].reshape(shape), out[shared:].reshape(shape)
        np.multiply(values[:shared], coef[:shared], out=out[:shared])
        np.multiply(values[shared:slots], own, out=own_out)
        for (i, j), value in zip(places[slots:], values[slots:], strict=True):
            given, to, first = (coef, out, 0) if i < shared else (own, own_out, shared)
            to[..., i - first, :] += value * given[..., j - first, :]
            to[..., j - first, :] += value * given[..., i - first, :]
        return out


def _padded(values: Floats) -> Floats:
    """A new array whose last axis fills whole lanes, by repeating its end."""
    count = values.shape[-1]
    if count % LANES == 0:
        return np.array(values, dtype=float, order="C")
    return values.take(np.minimum(np.arange(count + -count % LANES), count - 1), axis=-1)


def _room(batches: int, length: int) -> Floats:
    """Space for lanes that starts on a cache line, so that none straddles two."""
    memory = np.empty(batches * length * LANES + 8)
    start = -memory.ctypes.data // 8 % 8
    return memory[start : start + len(memory) - 8].reshape(batches, length, LANES)


@dataclass
class Factors:
    """The Cholesky factors L of the posterior precisions, for some priors.

    Attributes
    ----------
    log_det
        log |posterior precision| - log |prior precision|.
    squares
        The penalised sum of squares.
    """

    pattern: Pattern
    prior: Precision
    log_det: Floats
    squares: Floats
    _factors: Floats
    _origin: Floats | None

    def coefficients(self, z: Floats) -> Floats:
        """The mean plus inv(L') z, where z has the shape (coefficients, ..., priors)."""
        out = _padded(z)
        arrow.substitute(
            self._factors, *self.pattern.arguments, out.reshape(len(z), -1, out.shape[-1])
        )
        if self._origin is not None:
            out[: len(self._origin)].T[...] += self._origin
        return out[..., : z.shape[-1]]

    def mean(self) -> Floats:
        """The posterior mean."""
        return self.coefficients(np.zeros((self.pattern.size, len(self.squares))))

    def whiten(self, gradient: Floats) -> Floats:
        """A gradient in the coefficients, as one in z."""
        out = _padded(gradient)
        arrow.whiten(self._factors, *self.pattern.arguments, out)
        return out[:, : gradient.shape[1]]

    def whiten_rows(self, rows: Rows) -> Floats:
        """Rows with no sparse part, as (rows, P + K, priors), whose products are covariances.

        The last K entries count only between rows of one group.
        """
        parts = np.ascontiguousarray(rows.dense), np.ascontiguousarray(rows.own), rows.groups
        return arrow.whiten_rows(self._factors, *self.pattern.arguments, *parts)[
            ..., : len(self.squares)
        ]

    def penalty_slope(self, coef: Floats) -> Floats:
        """The prior precision times some coefficients."""
        return self.prior.times(coef, self.pattern)

    def variances_and_degrees(self) -> tuple[Floats, Floats]:
        """Each coefficient's variance, and the P + K degrees of freedom, summed over the groups."""
        pattern, (places, values, _), count = self.pattern, self.prior, len(self.squares)
        is_own, slots = places[:, 0] >= pattern.shared, pattern.shared + pattern.own
        wanted = places[~is_own], places[is_own] - pattern.shared
        room = _room(2, (pattern.shared + 1) ** 2)
        shared, own = arrow.covariances(self._factors, *pattern.arguments, wanted, room)
        used = np.empty(values.shape)
        used[~is_own], used[is_own] = shared[:, :count], own.sum(axis=0)[:, :count]
        used *= values
        degrees = np.where(is_own[:slots, None], pattern.count, 1) - used[:slots]
        for side in places[slots:].T:
            np.subtract.at(degrees, side, used[slots:])
        diagonal = own[:, : pattern.own, :count].reshape(-1, count)
        return np.vstack([shared[: pattern.shared, :count], diagonal]), degrees

    def take_from(self, other: Factors, chosen: np.ndarray) -> None:
        """Replace the `chosen` priors by those of other factors. They must fill whole lanes."""
        np.copyto(self._factors, other._factors, where=chosen.reshape(-1, 1, LANES))
        ours = self.log_det, self.squares, *self.prior[1:]
        for to, given in zip(ours, (other.log_det, other.squares, *other.prior[1:]), strict=True):
            np.copyto(to, given, where=chosen)


@dataclass(frozen=True, eq=False)
class GaussianSystem:
    """Sums of products in a pattern: one column of them, or one for each prior.

    Its methods' `weights` multiply them, with one for each prior. If there is an `origin`, y is
    less the fit of those shared coefficients, which keeps the digits of a tiny sum of squares.
    If there is `mixing`, each prior's sums are `products` times its column of that.
    """

    pattern: Pattern
    products: Floats
    origin: Floats | None = None
    mixing: Floats | None = None

    @property
    def shared(self) -> Floats:
        """The symmetric square of the shared columns and y, for the first prior."""
        stride = self.pattern.shared + 1
        lower = np.tril(self.products[: stride**2, 0].reshape(stride, stride))
        return lower + np.tril(lower, -1).T

    def given_own(self, column: int, dense: Ints) -> Floats:
        """The square of some dense columns, less their fit by one of each group's own columns."""
        own, starts = self.pattern.own, self.pattern.starts[:-1]
        at = (self.pattern.shared + 1) ** 2 + (np.arange(len(starts)) * own + starts) * own + column
        cross = self.products[at[:, None] + (own + dense) * own, 0]
        explained = cross.T @ (cross / self.products[at + column * own])
        return np.asarray(self.shared[np.ix_(dense, dense)] - explained)

    @property
    def y_squares(self) -> float:
        """The sum of the squares of y, for the first prior."""
        return float(self.products[(self.pattern.shared + 1) ** 2 - 1, 0])

    def _factorise(
        self, prior: Precision, weights: Floats | float, part: slice, room: Floats, keep: bool
    ) -> Floats:
        pattern, (places, values, log_det) = self.pattern, prior.some(part)
        is_own, values = places[:, 0] >= pattern.shared, _padded(values)
        shared = places[~is_own], values[~is_own]
        if self.origin is not None:
            origin = self.origin[:, None].repeat(len(log_det), axis=1)
            slope, last = prior.some(part).times(origin, pattern), pattern.shared
            row = np.column_stack([np.full(last + 1, last), np.arange(last + 1)])
            penalty = _padded(np.vstack([-slope, self.origin @ slope]))
            shared = np.vstack([shared[0], row]), np.vstack([shared[1], penalty])
        entries = *shared, places[is_own] - pattern.shared, values[is_own]
        if self.mixing is not None:
            products = self.products @ _padded(self.mixing[:, part])
        else:
            shared_by_all = self.products.shape[1] == 1
            products = self.products if shared_by_all else _padded(self.products[:, part])
        weights = _padded((weights * np.ones(len(prior.log_det)))[part])
        out = arrow.factorise(products, *pattern.arguments, weights, entries, room, keep)
        out = out[:, : len(log_det)]
        out[0] -= log_det
        return out

    def totals(self, prior: Precision, weights: Floats | float = 1.0) -> Floats:
        """The rows `Factors.log_det` and `Factors.squares`, without keeping the factors."""
        pattern = self.pattern
        stride = pattern.shared + 1
        room = _room(1, stride**2 + (stride + pattern.own) * pattern.own)
        size = _AT_A_TIME / (pattern.cost + 1) if self.mixing is None else _HELD / pattern.length
        parts = slices(len(prior.log_det), LANES * math.ceil(size / LANES))
        return np.hstack(
            [
                self._factorise(prior, weights, part, room, False)
                for part in track(parts, "Weighing")
            ]
        )

    def factors(self, prior: Precision, weights: Floats | float = 1.0) -> Factors:
        """Those of all the priors."""
        return next(self.in_parts(prior, weights, len(prior.log_det)))[1]

    def in_parts(
        self, prior: Precision, weights: Floats | float = 1.0, size: int = 0
    ) -> Iterator[tuple[slice, Factors]]:
        """The factors of a few priors at a time. Each part overwrites the one before."""
        pattern, count = self.pattern, len(prior.log_det)
        batches = math.ceil(min(size or _HELD / pattern.length, count) / LANES)
        room = _room(batches, pattern.length)
        for part in track(slices(count, batches * LANES), "Factoring"):
            log_det, squares = self._factorise(prior, weights, part, room, True)
            used = room[: math.ceil(len(squares) / LANES)]
            yield part, Factors(pattern, prior.some(part), log_det, squares, used, self.origin)
