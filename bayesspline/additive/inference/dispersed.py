"""Any family with a dispersion, and a second predictor for the log of its scale."""

from collections.abc import Sequence

import numpy as np

from bayesspline.additive.inference.matched import Matched
from bayesspline.arrays import Floats, Ints

# The step of the differences that give the slopes in the second predictor.
_STEP = 1e-3


class Dispersed(Matched):
    """Those slopes are numerical, so that a family needs no more code for ``sigma=``."""

    latent = (0, 1)
    _REACH = 3.0, 0.7

    def _arguments(
        self, rows: slice | Ints, etas: Sequence[Floats], parameters: list[Floats]
    ) -> tuple[Floats, ...]:
        log_scale = (etas[1] + self.predictors[1].offset[rows, None]).clip(-25, 25)
        scale = np.exp(log_scale, dtype=etas[1].dtype) * self._model.sigma_unit
        dispersion = self._model.family.parameters[0].value(scale)
        return super()._arguments(rows, etas, [dispersion, *parameters])

    def _heights(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], steps: Sequence[float]
    ) -> list[Floats]:
        """Each row's log likelihood, at some steps along the second predictor."""
        mean, log_scale = (eta.astype(float, copy=False) for eta in etas)
        moved = (self._arguments(rows, [mean, log_scale + step], parameters) for step in steps)
        return [self._model.family.log_likelihood(*arguments) for arguments in moved]

    def _row_terms(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], slopes: bool
    ) -> list[Floats]:
        frequency = self._frequency[rows]
        if not slopes:
            return [frequency @ self._heights(rows, etas, parameters, [0.0])[0]]
        below, above = self._heights(rows, etas, parameters, [-_STEP, _STEP])
        slope = (above - below) * frequency[:, None] / (2 * _STEP)
        return [*super()._row_terms(rows, etas, parameters, True), slope.astype(etas[0].dtype)]

    def _log_constant(self, parameters: list[Floats]) -> float:
        return 0.0

    def _quadratics(
        self, rows: slice, etas: Sequence[Floats], parameters: list[Floats], shares: Floats
    ) -> list[tuple[Floats, Floats]]:
        below, here, above = self._heights(rows, etas, parameters, [-_STEP, 0.0, _STEP])
        slope = (above - below) / (2 * _STEP)
        observed = np.maximum((2 * here - above - below) @ shares / _STEP**2, 0)
        expected = np.clip(np.mean(slope**2 @ shares), 1e-3, 2)
        second = slope @ shares, 0.45 * (observed + expected)
        return [*super()._quadratics(rows, etas, parameters, shares), second]

    def _curvature(self, theta: Floats) -> float:
        return 1.0
