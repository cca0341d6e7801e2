"""Gaussian observations with the curve integrated out: with a knot at every x, or in a basis.

Both take the cases in order of x, and the three `Parameters`. As tensors, the precision and the
variance are each one number, or one per case.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.curves.distribution import CurveDistribution, Mixture, Nodes
from bayesspline.curves.sampled import SampledDistribution, SampledSpline
from bayesspline.data import arguments
from bayesspline.progress import track
from bayesspline.pymc.ops import Deviance
from bayesspline.solvers.spectral.modes import Modes
from bayesspline.solvers.statespace.varying import Parameters, VaryingStateSpace


class AllKnots:
    """The exact process, through the filter.

    Attributes
    ----------
    flat
        Orthonormal columns that span the unpenalised curves at the cases.
    unit
        amplitude^2 / (sigma^2 / lam).
    """

    def __init__(self, x: Floats, penalty: int) -> None:
        arguments.check_span("x", x[0], x[-1])
        self._x, self._penalty = x, penalty
        self._solvers = VaryingStateSpace(x, penalty)
        self.unit, self.at_cases = self._solvers.unit, self._solvers.at_cases
        self.flat = np.linalg.qr(np.vander((x - x.mean()) / np.ptp(x), penalty))[0]

    def _diffusion(self, variance: Any) -> Any:
        return self._solvers.diffusion(variance * self._solvers.rate, pt)

    def deviance(self, residual: Any, precision: Any, variance: Any) -> Any:
        """log(|V| |X' V^-1 X| |W| / |X'X|) plus the penalised sum of squares."""
        precision = precision * np.ones(len(self._x))
        deviance: Any = Deviance(self._penalty)
        total = deviance(self._x, residual, precision, self._diffusion(variance))
        return total - self._solvers.null_log_det

    def draw_curve(self, variance: Any) -> Any:
        """A draw from the prior, up to a polynomial."""
        m, gaps = self._penalty, np.diff(self._x) / np.ptp(self._x)
        powers = np.arange(m)[::-1]
        factor = np.linalg.cholesky(1 / (powers + powers[:, None] + 1)) / [
            [math.factorial(p)] for p in powers
        ]
        shocks = (
            gaps ** (powers[:, None] + 0.5)
            * (factor @ pm.Normal.dist(shape=(m, len(gaps))))
            * pt.sqrt(self._diffusion(variance)[1:-1])
        )
        state: list[Any] = []
        for k in reversed(range(m)):
            drift = sum(
                higher[:-1] * gaps**j / math.factorial(j) for j, higher in enumerate(state, 1)
            )
            state.insert(0, pt.concatenate([np.zeros(1), pt.cumsum(shocks[k] + drift)]))
        return state[0]

    def distribution(self, draws: Parameters, rng: np.random.Generator) -> CurveDistribution:
        """The curve's posterior: a mixture of exact conditionals, one per draw."""
        rho, noise_variance = self._solvers.scales(draws)
        nodes = Nodes(rho, np.full(draws.size, 1 / draws.size), (noise_variance, np.inf))
        return Mixture(self._solvers.process(draws), nodes, 0.0, 1.0)


class InBasis:
    """The same in a basis, through a Cholesky factor of the size of the basis."""

    def __init__(self, x: Floats, basis: Basis) -> None:
        knots, counts = np.unique(x, return_counts=True)
        self._space, self._tails = basis.space, basis.tails
        modes = Modes.of(basis, knots, counts.astype(float))
        self._modes = np.hstack([modes.unpenalised, modes.penalised])
        self._free = modes.unpenalised.shape[1]
        self.unit = modes.unit
        self._design = self._space.ppform.evaluate(x, self._space.expand(self._modes))
        self._gram = self._design.T @ self._design
        self.flat = self._design[:, : self._free] / math.sqrt(len(x))
        assert basis.penalty is not None
        self._root = self._space.root(basis.penalty) @ modes.penalised
        # Where lam varies, each row of the root takes that of the case nearest its place.
        breaks = basis.breaks
        places = np.interp(
            (np.arange(len(self._root)) + 0.5) / len(self._root),
            np.linspace(0, 1, len(breaks)),
            breaks,
        )
        wrapped = self._space.ppform.wrap(x)
        order = np.argsort(wrapped)
        self._nearest = order[
            np.searchsorted((wrapped[order][1:] + wrapped[order][:-1]) / 2, places)
        ]

    def _prior(self, variance: Any) -> Any:
        """The precision of the penalised coefficients."""
        if variance.ndim == 0:
            return np.eye(self._root.shape[1]) / (self.unit * variance)
        return self._root.T / variance[self._nearest] @ self._root

    def _posterior(self, precision: Any, variance: Any) -> Any:
        """The precision of all the coefficients."""
        penalised = np.eye(len(self._gram))[self._free :]
        data = (
            self._gram * precision
            if precision.ndim == 0
            else self._design.T * precision @ self._design
        )
        return data + penalised.T @ self._prior(variance) @ penalised

    def deviance(self, residual: Any, precision: Any, variance: Any) -> Any:
        """As `AllKnots.deviance`."""
        factor = pt.linalg.cholesky(self._posterior(precision, variance))
        prior = self._prior(variance)
        # Without its polynomial, which changes nothing, the residual cancels less below.
        residual = residual - self.flat @ (self.flat.T @ residual)
        explained = pt.linalg.solve_triangular(
            factor, self._design.T @ (precision * residual), lower=True
        )
        prior_roots = (
            pt.diag(pt.linalg.cholesky(prior)) if variance.ndim else pt.sqrt(pt.diag(prior))
        )
        log_roots = pt.log(pt.diag(factor)).sum() - pt.log(prior_roots).sum()
        return (
            2 * log_roots
            - self._free * math.log(len(self._design))
            + (precision * residual**2).sum()
            - (explained**2).sum()
        )

    def draw_curve(self, variance: Any) -> Any:
        """As `AllKnots.draw_curve`."""
        factor = pt.linalg.cholesky(self._prior(variance))
        normals = pm.Normal.dist(shape=self._root.shape[1])
        return self._design[:, self._free :] @ pt.linalg.solve_triangular(
            factor.T, normals, lower=False
        )

    def _conditionals(
        self, draws: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw, the coefficients' mean, a root of their covariance, and one draw."""
        for draw in track(range(draws.size), "Conditioning"):
            residual, precision, variance = map(np.squeeze, draws.at(draw))
            root = np.linalg.inv(np.linalg.cholesky(self._posterior(precision, variance))).T
            mean = root @ (root.T @ (self._design.T @ (precision * residual)))
            yield mean, root, mean + root @ rng.standard_normal(len(mean))

    def distribution(self, draws: Parameters, rng: np.random.Generator) -> CurveDistribution:
        """The curve's posterior: one exact conditional draw for each draw."""
        coef = np.column_stack([coef for _, _, coef in self._conditionals(draws, rng)])
        sigma = np.broadcast_to(draws.precision[:, 0] ** -0.5, draws.size)
        # Each tail takes the prior variance at its own end.
        tail_sd = np.sqrt(np.broadcast_to(draws.variance[:, [0, -1]].T, (2, draws.size)))
        coef = self._space.expand(self._modes @ coef)
        spline = SampledSpline(
            self._space.ppform, coef, self._tails, tail_sd, (int(rng.integers(2**32)),)
        )
        return SampledDistribution((spline,), sigma)

    def at_cases(
        self, draws: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """As `VaryingStateSpace.at_cases`."""
        for mean, root, coef in self._conditionals(draws, rng):
            yield (
                self._design @ mean,
                np.sum((self._design @ root) ** 2, axis=1),
                self._design @ coef,
            )
