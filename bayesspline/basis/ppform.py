"""A set of piecewise polynomials in de Boor's pp-form, which NumPy and PyTensor both evaluate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled

if TYPE_CHECKING:
    from scipy.interpolate import PPoly
    from scipy.sparse import csr_array


_gauss = cache(np.polynomial.legendre.leggauss)


def centres(breaks: Floats) -> Floats:
    """A point near the middle of each interval [a, b), even if a and b are adjacent floats."""
    middle = breaks[:-1] + np.diff(breaks) / 2
    return np.where(middle < breaks[1:], middle, breaks[:-1])


def phases(x: Floats, period: float) -> Floats:
    """The distinct places of x in a cycle that starts at x[0], as shares of the period.

    Rounding keeps one phase in different cycles from counting as several.
    """
    return np.unique(np.round(np.round((x - x[0]) / period, 6) % 1, 6))


def shifted(coefs: Floats, by: Floats | float) -> Floats:
    """The coefficients of p(u + by), from those of p(u) along the last axis."""
    out = coefs.copy()
    for done in range(out.shape[-1] - 1):
        for k in range(out.shape[-1] - 2, done - 1, -1):
            out[..., k] += by * out[..., k + 1]
    return out


@compiled
def _combine(
    x: Floats,
    coef: Floats,
    edges: Floats,
    origins: Floats,
    widths: Floats,
    columns: Ints,
    coefs: Floats,
) -> Floats:
    out = np.zeros((len(x), coef.shape[1]))
    for i in range(len(x)):
        piece, span = 0, len(edges) + 1
        while span > 1:  # A binary search with no branch to mispredict.
            half = span // 2
            piece = piece + half * (edges[np.uintp(piece + half - 1)] <= x[i])
            span = span - half
        at = np.uintp(piece)
        u = (x[i] - origins[at]) / widths[at]
        for j in range(columns.shape[1]):
            value, column = 0.0, np.uintp(columns[at, j])
            for k in range(coefs.shape[2] - 1, -1, -1):
                value = value * u + coefs[at, j, np.uintp(k)]
            for k in range(coef.shape[1]):
                out[i, k] += value * coef[column, k]
    return out


@dataclass(frozen=True, eq=False)
class PPForm:
    """Functions that are polynomials on each piece, few of them non-zero on any one.

    The pieces are the left tail, the intervals between `breaks`, and the right tail. On piece i,
    function ``columns[i, j]`` is the sum over k of ``coefs[i, j, k] * u**k``, where
    u = (x - origins[i]) / widths[i]. With a `period`, x is first wrapped into the breaks.
    """

    breaks: Floats
    origins: Floats
    widths: Floats
    columns: Ints
    coefs: Floats
    size: int
    period: float | None = None

    @classmethod
    def of(
        cls,
        breaks: Floats,
        columns: Ints,
        derivative: Callable[[Floats, int], Floats],
        degree: int,
        tail: int | None = None,
        period: float | None = None,
    ) -> PPForm:
        """Tabulate functions from `derivative(points, k)`, their derivatives inside each interval.

        The tails continue the end pieces, cut to degree `tail` about the ends.
        """
        origins, widths = centres(breaks), np.diff(breaks) / 2
        terms = [
            derivative(origins, k) * (widths**k / math.factorial(k))[:, None]
            for k in range(degree + 1)
        ]
        pieces = np.arange(-1, len(breaks)).clip(0, len(breaks) - 2)
        coefs = np.stack(terms, axis=-1)[pieces]
        origins = origins[pieces]
        widths = widths[pieces]
        if tail is not None and tail < degree:
            ends = [0, -1]
            coefs[ends] = shifted(
                coefs[ends], ((breaks[ends] - origins[ends]) / widths[ends])[:, None]
            )
            coefs[ends, :, tail + 1 :], origins[ends] = 0.0, breaks[ends]
        return cls(breaks, origins, widths, columns[pieces], coefs, int(columns.max()) + 1, period)

    @property
    def degree(self) -> int:
        """The highest power."""
        return self.coefs.shape[-1] - 1

    @property
    def edges(self) -> Floats:
        """Where each piece but the first begins. The last interval is closed."""
        return np.append(self.breaks[:-1], np.nextafter(self.breaks[-1], np.inf))

    def wrap(self, x: Floats) -> Floats:
        """x, moved by whole periods to lie within the breaks."""
        if self.period is None:
            return x
        return np.minimum(self.breaks[0] + (x - self.breaks[0]) % self.period, self.breaks[-1])

    def distinct(self, x: Floats) -> int:
        """The number of different places among distinct x. One phase of a cycle counts once."""
        return len(x if self.period is None else phases(x, self.period))

    def derivative(self, deriv: int) -> Floats:
        """`coefs`, for a derivative in x."""
        if deriv == 0:
            return self.coefs
        if deriv > self.degree:
            return np.zeros_like(self.coefs[..., :1])
        factors = [float(math.perm(k, deriv)) for k in range(deriv, self.degree + 1)]
        return self.coefs[..., deriv:] * factors / self.widths[:, None, None] ** deriv

    def local(self, x: Floats, deriv: int = 0) -> tuple[Ints, Floats]:
        """The columns and values of the functions that can be non-zero at each x."""
        x = self.wrap(x)
        piece = np.searchsorted(self.edges, x, side="right")
        u = ((x - self.origins[piece]) / self.widths[piece])[:, None]
        coefs = self.derivative(deriv)
        values = coefs[piece, :, -1] + 0 * u
        for k in range(coefs.shape[-1] - 2, -1, -1):
            values *= u
            values += coefs[piece, :, k]
        return self.columns[piece], values

    def evaluate(self, x: Floats, coef: Floats, deriv: int = 0) -> Floats:
        """The values at x of the combinations of functions in the columns of `coef`."""
        pieces = self.edges, self.origins, self.widths, self.columns, self.derivative(deriv)
        return _combine(*map(np.ascontiguousarray, (self.wrap(x), coef, *pieces)))

    def dense(self, columns: Ints, values: Floats) -> Floats:
        """Rows in the form of `local`, as an array."""
        out = np.zeros((len(columns), self.size))
        out[np.arange(len(columns))[:, None], columns] = values
        return out

    def sparse(self, columns: Ints, values: Floats) -> "csr_array":
        """Rows in the form of `local`, as a sparse array."""
        from scipy.sparse import csr_array

        starts = np.arange(len(columns) + 1) * columns.shape[1]
        return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(columns), self.size))

    def roughness(self, order: int) -> tuple[Ints, Floats]:
        """Rows E, in the form of `local`, with E'E the exact integral of f^(order) squared."""
        coefs = self.derivative(order)[1:-1]
        count = max(self.degree - order + 1, 1)
        nodes, shares = _gauss(count)
        u = ((self.breaks[:-1] - self.origins[1:-1]) / self.widths[1:-1] + 1)[:, None] + nodes
        values = (
            (u[..., None] ** np.arange(count))
            @ coefs.mT
            * np.sqrt(np.outer(self.widths[1:-1], shares))[..., None]
        )
        return np.repeat(self.columns[1:-1], count, axis=0), values.reshape(
            -1, self.columns.shape[1]
        )

    def integrals(self, a: float, b: float) -> Floats:
        """The integral of each function from a to b."""
        if self.period is None:
            return self._integrals(a, b)
        start, end = self.wrap(np.array([a, b]))
        turns = round((b - a - (end - start)) / self.period)
        whole = self._integrals(self.breaks[0], self.breaks[-1])
        return turns * whole + np.sign(end - start) * self._integrals(
            min(start, end), max(start, end)
        )

    def _integrals(self, a: float, b: float) -> Floats:
        limits = np.concatenate([[a], self.breaks.clip(a, b), [b]])
        lower, upper = (
            ((ends - self.origins) / self.widths)[:, None] for ends in (limits[:-1], limits[1:])
        )
        powers = np.arange(1, self.degree + 2)
        areas = np.einsum(
            "ijk,ik,i->ij", self.coefs, (upper**powers - lower**powers) / powers, self.widths
        )
        return np.bincount(self.columns.ravel(), areas.ravel(), self.size)

    def taylor(self, coef: Floats, at: Floats) -> Floats:
        """The Taylor coefficients in x of a combination, on each piece i about at[i]."""
        local = np.einsum("ij,ijk->ik", coef[self.columns], self.coefs)
        return shifted(local, (at - self.origins) / self.widths) / self.widths[
            :, None
        ] ** np.arange(self.degree + 1)

    def polynomial(self, coef: Floats) -> "PPoly":
        """One combination of the functions."""
        from scipy.interpolate import PPoly

        reach = self.breaks[-1] - self.breaks[0]
        edges = np.concatenate([[self.breaks[0] - reach], self.edges, [self.breaks[-1] + reach]])
        powers = self.taylor(coef, edges[:-1]).T[::-1]
        if self.period is None:
            return PPoly(powers, edges)
        return PPoly(powers[:, 1:-1], self.breaks.copy(), extrapolate="periodic")
