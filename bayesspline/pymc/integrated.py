"""Gaussian observations with the curve integrated out: with a knot at every x, or in a basis.

Both take the cases in order of x, and three parameters: each case's residual y - mu, each
one's precision, and the curve's prior variance sigma^2 / lam. The last two are one number, or one
per case.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.curves.distribution import CurveDistribution, Mixture, Nodes
from bayesspline.curves.sampled import SampledDistribution
from bayesspline.data import arguments
from bayesspline.progress import track
from bayesspline.pymc.ops import Deviance
from bayesspline.solvers.spectral.modes import Modes
from bayesspline.solvers.statespace.ensemble import Ensemble
from bayesspline.solvers.statespace.solver import StateSpace


class Parameters(NamedTuple):
    """The three parameters at each draw. Axes that do not vary have length 1."""

    residual: Floats
    precision: Floats
    variance: Floats

    @property
    def size(self) -> int:
        return max(map(len, self))

    def at(self, draw: int) -> tuple[Floats, Floats, Floats]:
        """One draw's parameters, for each case."""
        residual, precision, variance = np.broadcast_arrays(
            *(values[draw % len(values)] for values in self)
        )
        return residual, precision, variance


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
        self._x, self._penalty = x, penalty
        self._knots, self._starts, counts = np.unique(x, return_index=True, return_counts=True)
        arguments.check_span("x", x[0], x[-1])
        plain = StateSpace(self._knots, np.zeros(len(counts)), counts.astype(float), penalty)
        self._rate = math.exp(plain.log_unit)
        self.unit = plain.prior_trace * self._rate / len(x)
        self._design = plain.null_log_det(plain.weights)
        self.flat = np.linalg.qr(np.vander((x - x.mean()) / np.ptp(x), penalty))[0]

    def _diffusion(self, variance: Any, xp: Any) -> Any:
        """q for the tails and each gap: the geometric mean of its two ends."""
        root = xp.sqrt(variance * self._rate) * np.ones(len(self._x))
        return xp.concatenate([root[:1], root]) * xp.concatenate([root, root[-1:]])

    def deviance(self, residual: Any, precision: Any, variance: Any) -> Any:
        """log(|V| |X' V^-1 X| |W| / |X'X|) plus the penalised sum of squares."""
        precision = precision * np.ones(len(self._x))
        deviance: Any = Deviance(self._penalty)
        return deviance(self._x, residual, precision, self._diffusion(variance, pt)) - self._design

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
            * pt.sqrt(self._diffusion(variance, pt)[1:-1])
        )
        state: list[Any] = []
        for k in reversed(range(m)):
            drift = sum(
                higher[:-1] * gaps**j / math.factorial(j) for j, higher in enumerate(state, 1)
            )
            state.insert(0, pt.concatenate([np.zeros(1), pt.cumsum(shocks[k] + drift)]))
        return state[0]

    def _member(self, draws: Parameters, draw: int) -> StateSpace:
        residual, precision, variance = draws.at(draw)
        total = np.add.reduceat(precision, self._starts)
        diffusion = self._diffusion(variance, np)[np.append(self._starts, len(self._x))]
        return StateSpace(
            self._knots,
            np.add.reduceat(precision * residual, self._starts) / total,
            total,
            self._penalty,
            diffusion,
        )

    def distribution(self, draws: Parameters, rng: np.random.Generator) -> CurveDistribution:
        """The curve's posterior: a mixture of exact conditionals, one per draw."""
        size = draws.size
        weights = np.full(size, 1 / size)
        if len(draws.residual) > 1 or draws.precision.shape[1] > 1 or draws.variance.shape[1] > 1:
            # Members take the draws' precisions as they are, and then sigma^2 = 1 / precision.
            noise = np.broadcast_to(1 / draws.precision[:, 0], size)
            scaled = Parameters(
                draws.residual, draws.precision * noise[:, None], draws.variance / noise[:, None]
            )
            return Mixture(
                Ensemble(partial(self._member, scaled)),
                Nodes(np.arange(size, dtype=float), weights, (noise, np.inf)),
                0.0,
                1.0,
            )
        noise = np.broadcast_to(1 / draws.precision[:, 0], size)
        solver = self._member(Parameters(draws.residual, np.ones((1, 1)), np.ones((1, 1))), 0)
        return Mixture(
            solver, Nodes(np.log(noise / draws.variance[:, 0]), weights, (noise, np.inf)), 0.0, 1.0
        )

    def at_cases(
        self, draws: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw, the curve's conditional mean, variance and one draw, at the cases."""
        knot, zero = np.searchsorted(self._knots, self._x), np.zeros(1)
        for draw in track(range(draws.size), "Conditioning"):
            member = self._member(draws, draw)
            variance = np.concatenate([block.variance[:, 0] for block in member.residuals(zero)])
            _, mean, deviation = next(
                member.sample(member.x, zero, np.ones(1, dtype=np.intp), 0, rng)
            )
            yield mean[knot, 0], variance[knot], (mean + deviation)[knot, 0]


class InBasis:
    """The same in a basis, through a Cholesky factor of the size of the basis."""

    def __init__(self, x: Floats, basis: Basis) -> None:
        knots, counts = np.unique(x, return_counts=True)
        self._space = basis.space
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
        roots = (
            pt.log(pt.diag(factor)).sum()
            - pt.log(
                pt.diag(pt.linalg.cholesky(prior)) if variance.ndim else pt.sqrt(pt.diag(prior))
            ).sum()
        )
        return (
            2 * roots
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
            residual, precision, variance = (
                values[draw % len(values)].squeeze() for values in draws
            )
            root = np.linalg.inv(np.linalg.cholesky(self._posterior(precision, variance))).T
            mean = root @ (root.T @ (self._design.T @ (precision * residual)))
            yield mean, root, mean + root @ rng.standard_normal(len(mean))

    def distribution(self, draws: Parameters, rng: np.random.Generator) -> CurveDistribution:
        """The curve's posterior: one exact conditional draw for each draw."""
        coef = np.column_stack([coef for _, _, coef in self._conditionals(draws, rng)])
        sigma = np.broadcast_to(draws.precision[:, 0] ** -0.5, draws.size)
        return SampledDistribution(
            self._space.ppform, self._space.expand(self._modes @ coef), sigma
        )

    def at_cases(
        self, draws: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """As `AllKnots.at_cases`."""
        for mean, root, coef in self._conditionals(draws, rng):
            yield (
                self._design @ mean,
                np.sum((self._design @ root) ** 2, axis=1),
                self._design @ coef,
            )
