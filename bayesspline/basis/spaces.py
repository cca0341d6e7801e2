"""Spaces of splines, each held in a well-conditioned basis: what the solvers work with."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.penalties import Difference, Penalty
from bayesspline.basis.ppform import PPForm, centres
from bayesspline.basis.tails import Tails

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class FunctionSpace:
    """Combinations of a pp-form's functions: the columns of `combination`, or each function alone.

    Here the functions are powers of each interval's own variable, with no continuity.
    """

    ppform: PPForm
    combination: "Floats | csr_array | None" = None

    @classmethod
    def of_pieces(cls, breaks: Floats, degree: int) -> FunctionSpace:
        """All the piecewise polynomials."""
        columns = np.arange((len(breaks) - 1) * (degree + 1)).reshape(-1, degree + 1)

        def derivative(_: Floats, k: int) -> Floats:
            return np.outer(
                math.factorial(k) * (np.diff(breaks) / 2) ** -k, np.arange(degree + 1) == k
            )

        return cls(PPForm.of(breaks, columns, derivative, degree))

    @property
    def size(self) -> int:
        """The dimension."""
        return self.ppform.size if self.combination is None else int(self.combination.shape[1])

    @property
    def constant(self) -> Floats:
        """The coefficients of the function 1."""
        return self.null(1).sum(axis=1)

    def sparse(self, columns: Ints, values: Floats) -> "csr_array":
        """Rows in the form of `PPForm.local`, as sparse rows over the space's functions."""
        from scipy.sparse import csr_array

        rows = self.ppform.sparse(columns, values)
        return rows if self.combination is None else rows @ csr_array(self.combination)

    def restrict(self, rows: Floats) -> Floats:
        """Restate dense rows over the pp-form's functions as rows over the space's."""
        return rows if self.combination is None else rows @ self.combination

    def expand(self, coef: Floats) -> Floats:
        """Restate coefficients in the space as coefficients of the pp-form's functions."""
        return coef if self.combination is None else self.combination @ coef

    def design(self, x: Floats, deriv: int = 0) -> Floats:
        """The dense design matrix."""
        return self.restrict(self.ppform.dense(*self.ppform.local(x, deriv)))

    def root(self, penalty: Penalty) -> Floats:
        """A dense E with E'E = Omega."""
        if not isinstance(penalty, Difference):
            return self.restrict(self.ppform.dense(*self.ppform.roughness(penalty)))
        identity = np.eye(self.size)
        if self.ppform.period is not None:
            identity = identity[np.arange(self.size + penalty.order) % self.size]
        return np.diff(identity, penalty.order, axis=0)

    def null(self, penalty: Penalty) -> Floats:
        """Columns that span the coefficients with no penalty."""
        assert not isinstance(penalty, Difference)
        return np.eye(self.size)[:, np.arange(self.size) % (self.ppform.degree + 1) < penalty]

    def tails(self, penalty: Penalty | None) -> Tails | None:
        """What the prior adds beyond the knots, unless the functions' formula holds there."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class SplineSpace(FunctionSpace):
    """Splines with the most continuity, in B-splines on the full `knot_vector`."""

    knot_vector: Floats
    # The dimension of the largest space of polynomials inside this one.
    polynomials: int
    # Whether the functions go on past the knots as polynomials of a lower degree.
    cut_tails: bool = False

    @classmethod
    def free(
        cls, breaks: Floats, degree: int, tail: int | None = None, extended: bool = False
    ) -> SplineSpace:
        """All splines. The end knots are repeated, or `extended` at an even spacing."""
        steps = np.arange(1, degree + 1) * (extended * (breaks[-1] - breaks[0]) / (len(breaks) - 1))
        knots = np.concatenate([breaks[0] - steps[::-1], breaks, breaks[-1] + steps])
        ppform = _b_splines(breaks, knots, degree, tail)
        return cls(ppform, knot_vector=knots, polynomials=degree + 1, cut_tails=tail is not None)

    @classmethod
    def natural(cls, breaks: Floats, degree: int) -> SplineSpace:
        """Splines whose tails have degree (degree - 1) / 2. The inner coefficients are free."""
        lost = (degree - 1) // 2
        free = cls.free(breaks, degree, lost)
        size, width = free.size, degree + 1
        near = np.unique(np.r_[:width, size - width : size])
        fixed = (near < lost) | (near >= size - lost)
        # The first and last `lost` B-spline coefficients of derivative lost + 1 must vanish.
        at_ends = np.zeros((2 * lost, len(near)))
        for side, first in enumerate((0, size - width)):
            rows = _differences(free.knot_vector[first : first + 2 * width], degree, lost + 1)
            columns = np.searchsorted(near, first + np.arange(width))
            at_ends[side * lost : (side + 1) * lost, columns] = (
                rows[:lost] if side == 0 else rows[len(rows) - lost :]
            )
        at_ends /= np.abs(at_ends).max(axis=1, keepdims=True)
        outer = -np.linalg.solve(at_ends[:, fixed], at_ends[:, ~fixed])
        i, j = np.nonzero(outer)
        inner = np.arange(size - 2 * lost)
        entries = np.append(outer[i, j], np.ones(len(inner)))
        places = np.append(near[fixed][i], inner + lost), np.append(near[~fixed][j] - lost, inner)
        combination = _matrix(entries, places, (size, len(inner)))
        return replace(free, combination=combination, polynomials=lost + 1)

    @classmethod
    def periodic(cls, breaks: Floats, degree: int) -> SplineSpace:
        """Splines that repeat, with the range of the breaks as their period."""
        count, period = len(breaks) - 1, float(breaks[-1] - breaks[0])
        turns, place = np.divmod(np.arange(-degree, count + degree + 1), count)
        knots = breaks[place] + turns * period
        knots[degree : degree + count + 1] = breaks
        rows = np.arange(count + degree)
        combination = _matrix(np.ones(len(rows)), (rows, rows % count), (len(rows), count))
        return cls(
            _b_splines(breaks, knots, degree, None, period),
            combination,
            knot_vector=knots,
            polynomials=1,
        )

    def derivative_coefficients(self, order: int) -> Floats:
        """The map from coefficients to the B-spline coefficients of a derivative."""
        return self.restrict(_differences(self.knot_vector, self.ppform.degree, order))

    def from_taylor(self, taylor: Floats, origins: Floats) -> Floats:
        """The coefficients of a spline, by blossoming.

        Row j of `taylor` holds, along its last axis, Taylor coefficients about origins[j] of a
        piece on which B-spline j is not zero.
        """
        degree, size = self.ppform.degree, self.ppform.size
        symmetric = np.zeros((size, degree + 1))
        symmetric[:, 0] = 1.0
        for k in range(1, degree + 1):
            symmetric[:, 1:] += (self.knot_vector[k : k + size] - origins)[:, None] * symmetric[
                :, :-1
            ]
        coef = (taylor * symmetric / [math.comb(degree, k) for k in range(degree + 1)]).sum(axis=-1)
        first = 0 if self.ppform.period else (size - self.size) // 2
        return coef[..., first : first + self.size]

    def null(self, penalty: Penalty) -> Floats:
        if isinstance(penalty, Difference):
            count = 1 if self.ppform.period else min(penalty.order, self.size)
            return np.vander(np.linspace(-1, 1, self.size), count, increasing=True)
        breaks = self.ppform.breaks
        powers = np.arange(min(penalty, self.polynomials))
        taylor = (
            np.eye(self.ppform.degree + 1)[powers, None]
            / (breaks[-1] - breaks[0]) ** powers[:, None, None]
        )
        return self.from_taylor(taylor, centres(breaks[[0, -1]])).T

    def tails(self, penalty: Penalty | None) -> Tails | None:
        if penalty is None or not self.cut_tails:
            return None
        ends, gaps = self.ppform.breaks[[0, -1]], np.diff(self.ppform.breaks)
        steps = np.minimum(gaps[[0, -1]], gaps.mean()) / 8
        if isinstance(penalty, Difference):
            # Squared differences of order k sum to gap^(2k - 1) times the integral of f^(k)^2.
            return Tails(ends, steps, gaps[[0, -1]] ** (0.5 - penalty.order), penalty.order)
        return Tails(ends, steps, np.ones(2), penalty)


def _matrix(
    entries: Floats, places: tuple[Ints, Ints], shape: tuple[int, int]
) -> "Floats | csr_array":
    """A matrix from its entries: dense while that is quicker."""
    if shape[0] > 200:
        from scipy.sparse import csr_array

        return csr_array((entries, places), shape=shape)
    out = np.zeros(shape)
    out[places] = entries
    return out


def _differences(knots: Floats, degree: int, order: int) -> Floats:
    """The map from a spline's B-spline coefficients to those of a derivative."""
    size = len(knots) - degree - 1
    rows = np.eye(size)
    for k in range(1, order + 1):
        spans = knots[degree + 1 : size + degree + 1 - k] - knots[k:size]
        rows = np.diff(rows, axis=0) * ((degree + 1 - k) / spans)[:, None]
    return rows


def _b_splines(
    breaks: Floats, knots: Floats, degree: int, tail: int | None, period: float | None = None
) -> PPForm:
    from scipy.interpolate import BSpline

    # B-splines degree + 1 apart never overlap, so that many sums of them hold every one.
    width, count = degree + 1, len(breaks) - 1
    combs = BSpline.construct_fast(knots, np.eye(width)[np.arange(count + degree) % width], degree)
    columns = np.arange(count)[:, None] + np.arange(width)
    comb = np.arange(count)[:, None] * width + columns % width
    return PPForm.of(breaks, columns, lambda x, k: combs(x, k).ravel()[comb], degree, tail, period)
