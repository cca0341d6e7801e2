"""A basis restated so that the roughness prior is a standard normal times one amplitude."""

import math
from dataclasses import dataclass

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.solvers.spectral.solver import Spectral


@dataclass(frozen=True, eq=False)
class Modes:
    """Columns of coefficients in a basis's stable space, orthogonal over the rows.

    Attributes
    ----------
    unpenalised
        The unpenalised functions, each with a mean square of 1 over the rows.
    penalised
        The penalised ones. With independent N(0, amplitude^2) coefficients, their sum has
        precision ``unit / amplitude^2`` times Omega, and a mean square of amplitude^2.
    shares
        The mean square of each of `penalised`. They sum to 1.
    unit
        That factor.
    """

    unpenalised: Floats
    penalised: Floats
    shares: Floats
    unit: float

    @classmethod
    def of(cls, basis: Basis, x: Floats, weights: Floats, center: bool = False) -> Modes:
        """Decompose a bound basis over sorted distinct x. `center` drops the constant."""
        space, weights = basis.space, weights / weights.sum()
        solver = Spectral(x, np.ones(len(x)), weights, space, basis.penalty)
        spectrum, free = solver.spectrum, solver.null_size
        # Turn the unpenalised functions so that the constant, which is what was fitted, is first.
        others = np.delete(np.eye(free), np.abs(spectrum.z[:free]).argmax(), axis=1)
        turn, top = np.linalg.qr(np.column_stack([spectrum.z[:free], others]))
        flat = spectrum.modes[:, :free] @ (turn * np.sign(np.diag(top)))
        if space.ppform.period is None:
            # Each rises towards the last x, which gives a slope its usual sign.
            flat = flat * np.where(space.design(x[-1:]) @ flat < 0, -1, 1)
        penalised = spectrum.modes[:, free:] / math.sqrt(solver.prior_trace)
        return cls(
            flat[:, center:],
            penalised,
            spectrum.strength[free:] / solver.prior_trace,
            solver.prior_trace * math.exp(solver.log_unit),
        )
