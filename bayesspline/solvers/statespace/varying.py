"""The spline with a knot at every x, where each case may have its own sigma and its own lam."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.progress import track
from bayesspline.solvers.base import Process
from bayesspline.solvers.statespace.ensemble import Ensemble
from bayesspline.solvers.statespace.solver import StateSpace


class Parameters(NamedTuple):
    """Draws of what the curve is conditioned on, each of shape (draws, cases).

    They are y less the rest of its mean, the noise's precision, and the curve's prior variance
    sigma^2 / lam. An axis along which one does not vary has length 1, but for the cases of y.
    """

    residual: Floats
    precision: Floats
    variance: Floats

    @property
    def size(self) -> int:
        return max(map(len, self))

    def at(self, draw: int) -> tuple[Floats, Floats, Floats]:
        """One draw of each."""
        residual, precision, variance = (values[draw % len(values)] for values in self)
        return residual, precision, variance


class VaryingStateSpace:
    """State-space solvers for cases at sorted x, which may be tied.

    Attributes
    ----------
    rate
        The factor that takes sigma^2 / lam to the filter's q, for x scaled to a range of 1.
    unit
        amplitude^2 / (sigma^2 / lam).
    null_log_det
        log |X'X| for the unpenalised columns X.
    """

    def __init__(self, x: Floats, penalty: int) -> None:
        self.x, self.penalty = x, penalty
        self._knots, self._starts, counts = np.unique(x, return_index=True, return_counts=True)
        self._counts = counts.astype(float)
        plain = StateSpace(self._knots, np.zeros(len(counts)), self._counts, penalty)
        self.rate = math.exp(plain.log_unit)
        self.unit = plain.prior_trace * self.rate / len(x)
        self.null_log_det = plain.null_log_det(self._counts)

    def diffusion(self, variance: Any, xp: Any = np) -> Any:
        """The cases' variances, on the tails and on each gap: the geometric mean of its two ends.

        `xp` is the module of array functions that suits `variance`.
        """
        root = xp.sqrt(variance) * np.ones(len(self.x))
        return xp.concatenate([root[:1], root]) * xp.concatenate([root, root[-1:]])

    def _solver(self, residual: Floats, precision: Floats, variance: Floats) -> StateSpace:
        """The solver of one draw, with precisions and variances relative to their means."""
        weights, diffusion = self._counts, None
        if len(precision) > 1:
            relative = precision / precision.mean()
            weights, residual = np.add.reduceat(relative, self._starts), relative * residual
        if np.ptp(variance) > 0:
            gaps = np.append(self._starts, len(self.x))
            diffusion = self.diffusion(variance / variance.mean())[gaps]
        y = np.add.reduceat(residual, self._starts) / weights
        return StateSpace(self._knots, y, weights, self.penalty, diffusion)

    def scales(self, draws: Parameters) -> tuple[Floats, Floats]:
        """The rho and the sigma^2 of each draw: those of its mean precision and mean variance."""
        noise_variance = np.broadcast_to(1 / draws.precision.mean(axis=1), draws.size)
        with np.errstate(divide="ignore"):
            rho = np.log(noise_variance / (self.rate * draws.variance.mean(axis=1)))
        return rho, noise_variance

    def process(self, draws: Parameters) -> Process:
        """The curve given each draw, to be taken at `scales`."""
        if len(draws.residual) == draws.precision.shape[1] == draws.variance.shape[1] == 1:
            return self._solver(*draws.at(0))  # Only rho and sigma differ.
        return Ensemble([self._solver(*draws.at(draw)) for draw in range(draws.size)])

    def at_cases(
        self, draws: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw, the curve's conditional mean, variance and one draw, at the cases."""
        knot, once = np.searchsorted(self._knots, self.x), np.ones(1, dtype=np.intp)
        rho, noise_variance = self.scales(draws)
        for draw in track(range(draws.size), "Conditioning"):
            solver, own = self._solver(*draws.at(draw)), rho[draw : draw + 1]
            variance = np.concatenate([chunk.variance[:, 0] for chunk in solver.residuals(own)])
            _, mean, deviation = next(solver.sample(solver.x, own, once, 0, rng))
            curve = mean + math.sqrt(noise_variance[draw]) * deviation
            yield mean[knot, 0], noise_variance[draw] * variance[knot], curve[knot, 0]
