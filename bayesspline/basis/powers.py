"""Bases of powers of x. They are easy to read and badly conditioned, so fits use a stable twin."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.basis.ppform import PPForm
from bayesspline.basis.spaces import FunctionSpace, SplineSpace
from bayesspline.data import arguments


def power_derivative(x: Floats, powers: Any, deriv: int) -> Floats:
    """A derivative of x**powers."""
    factors = np.array([math.perm(power, deriv) for power in np.ravel(powers)], dtype=float)
    return factors * x ** np.maximum(np.subtract(powers, deriv), 0)


def truncated_powers(x: Floats, knots: Floats, degree: int, deriv: int) -> Floats:
    """A derivative of 1, x, ..., x^degree and (x - knot)_+^degree, with a row per x."""
    beyond = x[:, None] - knots
    whole = power_derivative(x[:, None], np.arange(degree + 1), deriv)
    return np.hstack([whole, (beyond >= 0) * power_derivative(beyond, degree, deriv)])


def truncated_coefficients(space: FunctionSpace, stable: Floats) -> Floats:
    """A spline's coefficients in `truncated_powers`, with a term for every knot but the last.

    The polynomial is the left tail, and the first term is the jump into the first interval.
    """
    taylor = space.ppform.taylor(space.expand(stable), np.zeros(len(space.ppform.origins)))
    return np.append(taylor[0], np.diff(taylor[:-1, -1]))


def everywhere(breaks: Floats, size: int) -> np.ndarray:
    """A pp-form's columns, where every function may be non-zero on every interval."""
    return np.tile(np.arange(size), (len(breaks) - 1, 1))


class TruncatedPower(Basis):
    """1, x, ..., x^r and (x - knot)_+^r for each interior knot, where r is the degree.

    Degree 0 is a level plus steps. The parameters are those of `Basis`.
    """

    _local = False

    def _count(self, intervals: int) -> int:
        return intervals + self.degree

    def _make_space(self) -> FunctionSpace:
        return SplineSpace.free(self.breaks, self.degree)

    @cached_property
    def _functions(self) -> FunctionSpace:
        return self._tabulate(self.breaks)

    def _tabulate(self, breaks: Floats) -> FunctionSpace:
        def derivative(x: Floats, k: int) -> Floats:
            return truncated_powers(x, breaks[1:-1], self.degree, k)

        return FunctionSpace(
            PPForm.of(breaks, everywhere(breaks, self.n_basis), derivative, self.degree)
        )

    def from_stable(self, stable: Floats) -> Floats:
        return np.delete(truncated_coefficients(self.space, stable), self.degree + 1)


class Polynomial(TruncatedPower):
    """1, x, ..., x^degree.

    Parameters
    ----------
    degree
        The highest power, up to 20. The default is 3.
    n_basis
        Instead of `degree`, one more than it.
    knots
        The two ends of the range over which the penalty is taken. The default is that of x.
    """

    def __init__(
        self, degree: int | None = None, *, n_basis: int | None = None, knots: Any = None
    ) -> None:
        if degree is None:
            degree = 3 if n_basis is None else arguments.whole("n_basis", n_basis, 1) - 1
        super().__init__(degree=degree, n_basis=n_basis if knots is None else None, knots=knots)
        if self._intervals > 1:
            raise ValueError(
                "A Polynomial's knots are just the two ends. For more, use TruncatedPower."
            )

    def _count(self, intervals: int) -> int:
        return self.degree + 1

    def _make_space(self) -> FunctionSpace:
        return FunctionSpace.of_pieces(self.breaks, self.degree)

    @cached_property
    def _functions(self) -> FunctionSpace:
        return self._tabulate(np.array([-1.0, 1.0]) if self._knots is None else self.breaks)


class PiecewisePolynomial(Basis):
    """On each interval [a, b), the functions 1, x - a, ..., (x - a)^degree, and zero elsewhere.

    Degree 0 with ``lam=0`` is the bin-mean estimator. The parameters are those of `Basis`, and
    `n_basis` is a multiple of degree + 1.
    """

    def _count(self, intervals: int) -> int:
        return intervals * (self.degree + 1)

    def _make_space(self) -> FunctionSpace:
        return FunctionSpace.of_pieces(self.breaks, self.degree)

    @cached_property
    def _functions(self) -> FunctionSpace:
        def derivative(x: Floats, k: int) -> Floats:
            return power_derivative((x - self.breaks[:-1])[:, None], np.arange(self.degree + 1), k)

        return FunctionSpace(
            PPForm.of(self.breaks, self.space.ppform.columns[1:-1], derivative, self.degree)
        )

    def from_stable(self, stable: Floats) -> Floats:
        return self.space.ppform.taylor(stable, np.append(self.breaks[0], self.breaks))[
            1:-1
        ].ravel()
