"""Monotone and convex curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.basis.spaces import SplineSpace
from bayesspline.basis.splines import BSpline
from bayesspline.data import arguments
from bayesspline.solvers.spectral.modes import Modes

# The derivative that each constraint bounds, and its sign.
CONSTRAINTS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def penalty_for(constraint: Any, basis: Any, penalty: Any) -> Any:
    """Check the argument `constraint`, and return the penalty that goes with it."""
    order = CONSTRAINTS[arguments.one_of("constraint", constraint, CONSTRAINTS)][0]
    return order + 1 if penalty is None and getattr(basis, "degree", 3) > order else penalty


def check(constraint: str, basis: Basis) -> None:
    """Refuse a bound basis in which the constraint could fail, inside the knots or beyond them."""
    order = CONSTRAINTS[constraint][0]
    if not (
        isinstance(basis, BSpline)
        and basis.degree >= order
        and basis.penalty in range(order, order + 2)
    ):
        raise ValueError(
            f"constraint={constraint!r} needs a BSpline of degree {order} or more, with "
            f"penalty={order} or {order + 1}."
        )


@dataclass(frozen=True)
class Unconstrained:
    """The absence of a `Constraint`."""

    def apply(self, coef: Any) -> Any:
        return coef

    def undo(self, coef: Any) -> Any:
        return coef

    def log_jacobian(self, coef: Any) -> Any:
        return 0.0


@dataclass(frozen=True, eq=False)
class Constraint:
    """A softplus on the B-spline coefficients of a derivative. Coefficients are on the last axis.

    Where the derivative is clearly of the right sign, the curve keeps its shape. Its mean over
    the rows, and for convexity its trend, stay as they are.
    """

    derivative: Floats
    integral: Floats

    @classmethod
    def of(
        cls, constraint: str, basis: Basis, points: Floats, counts: Floats, scale: float
    ) -> Constraint:
        """That for `counts` rows at some points, and a curve that varies by about `scale`."""
        (order, sign), space = CONSTRAINTS[constraint], basis.space
        assert isinstance(space, SplineSpace)
        unit = sign * (np.ptp(basis.breaks) / 2) ** order / scale
        derivative, design = unit * space.derivative_coefficients(order), space.design(points)
        # The polynomials that are kept, which are orthonormal over the rows.
        flat = Modes.of(basis, points, counts).unpenalised[:, :order]
        integral = np.linalg.pinv(derivative)
        integral -= flat @ flat.T @ (design.T * (counts / counts.sum()) @ design) @ integral
        return cls(derivative, integral)

    def apply(self, coef: Any) -> Any:
        """The constrained coefficients, of a tensor or an array."""
        negated = -(coef @ self.derivative.T)
        lift = np.logaddexp(0, negated) if isinstance(negated, np.ndarray) else pt.softplus(negated)
        return coef + lift @ self.integral.T

    def _log_slopes(self, coef: Any) -> Any:
        """The logs of the softplus's slopes where it gives these coefficients."""
        return pt.log1mexp(-pt.maximum(coef @ self.derivative.T, 1e-300))

    def undo(self, coef: Any) -> Any:
        """The inverse of `apply`."""
        return coef + self._log_slopes(coef) @ self.integral.T

    def log_jacobian(self, coef: Any) -> Any:
        """That of `apply` where it gives these coefficients, and inf if it gives none such."""
        broken = pt.any(coef @ self.derivative.T < -1e-9)
        return pt.switch(broken, np.inf, self._log_slopes(coef).sum())
