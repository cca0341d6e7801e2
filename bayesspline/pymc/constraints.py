"""Monotone and convex curves."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.basis.spaces import SplineSpace
from bayesspline.basis.splines import BSpline
from bayesspline.data import arguments

# The derivative that each constraint bounds, and its sign.
CONSTRAINTS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def penalty_for(constraint: Any, basis: Any, penalty: Any, groups: Any) -> Any:
    """Check the argument `constraint`, and return the penalty that goes with it."""
    order = CONSTRAINTS[arguments.one_of("constraint", constraint, CONSTRAINTS)][0]
    if groups is not None:
        raise ValueError("constraint= is for a single curve, so it cannot go with groups=.")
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


def constrain(
    coef: Any, constraint: str, basis: Basis, flat: Floats, gram: Floats, scale: float
) -> Any:
    """Pass the B-spline coefficients of a derivative through a softplus.

    Where the derivative is clearly of the right sign, the curve keeps its shape. Its mean over
    the rows, and for convexity its trend, stay as they are. `flat` holds those polynomials,
    orthonormal under `gram`, and `scale` is the size of the curve's variation.
    """
    order, sign = CONSTRAINTS[constraint]
    space = basis.space
    assert isinstance(space, SplineSpace)
    derivative = (
        sign * space.derivative_coefficients(order) * (np.ptp(basis.breaks) / 2) ** order / scale
    )
    integral = np.linalg.pinv(derivative)
    integral -= flat[:, :order] @ flat[:, :order].T @ gram @ integral
    return coef + integral @ pt.softplus(-(derivative @ coef))
