"""Checks on a `Spline`'s trace: that it is this spline's, and that the basis was large enough."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.curves.sampled import fingerprint
from bayesspline.data.groups import Levels, storable
from bayesspline.solvers.spectral.modes import Modes

_CRAMPED = 0.8
_OTHER_BASIS = CheckAndRaise(
    ValueError,
    "The trace is of a spline with other knots. Build the model on the x that was sampled, and "
    "predict at new x with pm.set_data.",
)


def signature(basis: Basis) -> Floats:
    """Two rows that a trace carries to identify its basis: the knots, and a fixed curve by them."""
    space, knots = basis.space, basis.breaks
    curve = space.design(knots + np.diff(knots).min() / 3) @ np.cos(np.arange(space.size))
    return np.array([knots + basis.axis.epoch_offset, curve])


def check(idata: Any, coef: Any, mark: Any, levels: Levels | None) -> None:
    """Refuse a trace whose `coef` is for other functions or groups. `mark` holds the signature."""
    draws, ours = idata.posterior[coef.name].transpose("chain", "draw", ...), mark.get_value()
    theirs = np.asarray(getattr(idata, "constant_data", {}).get(mark.name, ours))
    tolerance = 1e-7 * np.array([[np.ptp(ours[0])], [1.0]])
    # A point, such as the MAP, has no labels.
    labels = None if draws.dims[2].endswith("_dim_0") else draws[draws.dims[2]]
    if draws.shape[2:] != tuple(coef.type.shape):
        fault = f"has the shape {draws.shape[2:]}"
    elif theirs.shape != ours.shape or (np.abs(theirs - ours) > tolerance).any():
        fault = "has other knots or functions"
    elif levels and labels is not None and (labels.values != storable(levels.labels)).any():
        fault = "has other groups"
    else:
        return
    raise ValueError(
        f"The trace's {coef.name} {fault}, so it is from another model. Build the spline with the "
        "x and the arguments that were sampled."
    )


def guarded(coef: Any, name: str, mark: Floats) -> Any:
    """The coefficients, behind a check that those read from a trace are for the signature `mark`.

    The trace gets a sum of them whose weights depend on the knots. Predictive sampling reads that
    back with the coefficients, and compares it with the sum that this basis gives.
    """
    knots, curve = mark
    places = np.linspace(0, len(knots) - 1, coef.type.shape[-1])
    weights = np.cos(np.interp(places, np.arange(len(knots)), 20 * knots / np.ptp(knots) + curve))
    weights *= 2 + math.sin(math.log(np.ptp(knots)))
    own = (coef * weights).sum()
    stored = pm.Deterministic(name, own)
    # Where both are computed, the compiler sees that they are equal, and drops the check.
    return _OTHER_BASIS(coef, pt.eq(stored, own) | (abs(stored - own) < 1e-5 * abs(coef).sum()))


def identity(idata: Any) -> int:
    """A number that tells this trace from others."""
    return fingerprint(idata.posterior[min(idata.posterior.data_vars)].to_numpy())


def is_cramped(modes: Modes, coef: Floats, amplitude: Floats) -> bool:
    """Whether the data determine nearly all of the penalised modes."""
    if not modes.penalised.size:
        return False
    weights = np.linalg.pinv(np.hstack([modes.penalised, modes.unpenalised]))[
        : modes.penalised.shape[1]
    ]
    # A mode's df is the share of its prior variance that the data remove.
    left = np.minimum((coef @ weights.T).var(axis=0) / np.mean(amplitude**2), 1)
    return bool(np.mean(1 - left) > _CRAMPED)
