"""Fitting a panel's curves: in batches where one solver serves them, and else one by one."""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.curves import student
from bayesspline.curves.distribution import Mixture, Nodes
from bayesspline.data.arguments import is_number
from bayesspline.data.observations import Observations
from bayesspline.data.reduction import Totals
from bayesspline.learning.choice import can_learn, suspect
from bayesspline.learning.sums import residual_sums
from bayesspline.many.panels import Panel, Plan
from bayesspline.progress import slices
from bayesspline.single.fitting import make_solver, smooth, state_order
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.distributions import is_distribution
from bayesspline.smoothing.lam import FEW, FixedSmoothing, MarginalLikelihood, Smoothing
from bayesspline.solvers.base import CHUNK, BatchSolver
from bayesspline.solvers.spectral.batch import Design, SharedBatch
from bayesspline.solvers.spectral.solver import Spectral
from bayesspline.solvers.statespace.batch import LONGEST, StateSpaceBatch

ALL = slice(None)
# Up to this many distinct x, a decomposition makes each curve faster than the filter does.
_DENSE = 1500
# Fewer curves than this are fitted as quickly one by one.
_LEAST_TOGETHER = 4
# Short fits one by one are mostly Python, and threads that fight for the GIL are slower than one.
_ONE_THREAD = threading.Lock()


def batchable(plan: Plan) -> bool:
    """Whether a `BatchSolver` can fit curves with these arguments."""
    if plan.request.insists or is_distribution(plan.lam) or is_distribution(plan.df):
        return False
    if is_number(plan.lam):
        return bool(plan.lam > 0) or plan.basis is not None
    return plan.lam is None or plan.lam.lower() != "loocv"


@dataclass(frozen=True, eq=False)
class Pattern:
    """The columns of y that most curves of a panel have, and the design that they then share."""

    missing: np.ndarray
    observations: Observations
    design: Design

    @classmethod
    def of(cls, panel: Panel, plan: Plan) -> Pattern | None:
        """Find the pattern, if enough curves have it to repay a decomposition."""
        if len(panel.x) > 1 or len(panel.weights) > 1 or not batchable(plan):
            return None
        sample = np.isnan(panel.y[:: -(-len(panel) // 499)])
        missing = sample.mean(axis=0) > 0.5
        curves = len(panel) * (sample == missing).all(axis=1).mean()
        rows = np.sum(~missing)
        if curves < (_LEAST_TOGETHER if plan.basis is not None else rows):
            return None
        rough = np.where(missing, np.nan, np.cos(np.arange(len(missing)) ** 2.0))
        try:
            observations = plan.observe(panel.x[0], rough, panel.weights[0])
            solver, _ = make_solver(observations, plan.basis, plan.penalty, plan.lam)
        except ValueError:
            return None  # Each curve then gives its own reason.
        if isinstance(solver, Spectral):
            return cls(missing, observations, Design.in_basis(solver))
        design = Design.at_knots(solver) if solver.null_size < solver.max_df <= _DENSE else None
        return None if design is None else cls(missing, observations, design)


@dataclass(frozen=True, eq=False)
class Batch:
    """Curves of a panel that one `BatchSolver` fitted together, and their `Panel.numbers`."""

    curves: Ints
    numbers: Ints
    smoothing: Smoothing

    def distribution(self, curves: slice = ALL) -> Mixture:
        """The posterior of some of these curves, or of all."""
        smoothing, model = self.smoothing, self.smoothing.model
        if curves == ALL:
            return Mixture(
                model.solver, smoothing, model.observations.offset, model.observations.scale
            )
        variances, dof = smoothing.noise_variance
        data = model.observations
        own = slice(np.count_nonzero(smoothing.weights[:, curves].any(axis=1))), curves
        noise_variance = variances[own], dof[curves] if np.ndim(dof) else dof
        nodes = Nodes(smoothing.rho[own], smoothing.weights[own], noise_variance)
        return Mixture(model.solver.take(curves), nodes, data.offset[curves], data.scale[curves])

    def draws(
        self, curves: slice, points: Floats, deriv: int, size: int, seeds: list[list[int]]
    ) -> Floats:
        """Draws of some curves with a knot at every x, as (size, points, curves).

        Each curve spends its stream of random numbers just as `Curve.draws` would.
        """
        mixture = self.distribution(curves)
        solver, (rho, weights, (variances, dof)) = mixture.process, cast(Nodes, mixture.components)
        assert isinstance(solver, StateSpaceBatch)
        order, nodes = np.empty((2, len(seeds), size), np.intp)
        normals = np.empty((len(points), *nodes.shape, solver.null_size))
        factors, lengths = np.empty(nodes.shape), np.count_nonzero(weights, axis=0)
        for c, own_dof in enumerate(np.broadcast_to(dof, len(seeds))):
            rng = np.random.default_rng(seeds[c])
            order[c] = rng.permutation(size)
            nodes[c] = np.arange(lengths[c]).repeat(rng.multinomial(size, weights[: lengths[c], c]))
            normals[:, c] = rng.standard_normal(normals[:, c].shape)
            factors[c] = student.draw_scales(own_dof, size, rng)
        curve = np.arange(len(seeds))[:, None]
        mean, deviation = solver.paths(points, rho, nodes, normals, deriv)
        out = np.empty((size, len(points), len(seeds)))
        draws = mean + deviation * (factors * np.sqrt(variances[nodes, curve]))
        out[order, :, curve] = np.moveaxis(draws, 0, -1)
        return mixture.restore(out, deriv)

    def parts(self, points: int) -> list[slice]:
        """Runs of curves whose moments at so many points stay in cache."""
        return slices(len(self.curves), 4 * CHUNK // (points * len(self.smoothing.rho)))


class FittedPanel:
    """The fits of a panel's curves.

    Attributes
    ----------
    batches
        The curves that were fitted together.
    alone
        The posterior of each other curve that has one, by its place in the panel. It also
        overrides the batch for a curve that may need more than the textbook model.
    reasons
        For each curve, None or what is wrong with it.
    """

    def __init__(self, panel: Panel, plan: Plan, pattern: Pattern | None) -> None:
        self.panel, self.plan = panel, plan
        self.batches: list[Batch] = []
        self.alone: dict[int, Posterior] = {}
        self.reasons = np.full(len(panel), None, dtype=object)
        totals, data, moved = panel.reduce()
        self.n_rows = totals.n_rows
        left = totals.distinct > 1
        for distinct in 0, 1:
            # An image can have a million empty pixels, all with one reason.
            if len(same := np.flatnonzero(totals.distinct == distinct)):
                self._fit_alone(same[0])
                self.reasons[same] = self.reasons[same[0]]
        for members, design in self._candidates(totals, moved, pattern):
            self._fit_together(np.flatnonzero(members), totals, data, design)
        for batch in self.batches:
            left[batch.curves] = self._suspect(batch, data) if plan.request.optional else False
        if left.any():
            with _ONE_THREAD if panel.y.shape[1] <= LONGEST else nullcontext():
                for curve in np.flatnonzero(left).tolist():
                    self._fit_alone(curve)

    def _candidates(
        self, totals: Totals, moved: np.ndarray, pattern: Pattern | None
    ) -> Iterator[tuple[np.ndarray, Design | None]]:
        """Masks of curves that can be fitted together, each with their design if they share one."""
        free = totals.in_range & batchable(self.plan)
        if pattern is not None:
            shared = free & ~moved & (totals.count == pattern.observations.count)
            shared &= (np.isnan(self.panel.y) == pattern.missing).all(axis=1)
            yield shared, pattern.design
            free &= ~shared
        if self.plan.basis is None:
            room = totals.distinct - state_order(self.plan.penalty)
            free &= (room > 0) & (totals.distinct <= LONGEST)
            yield free & (room > FEW), None
            yield free & (room <= FEW), None

    def _fit_together(
        self, curves: Ints, totals: Totals, data: Floats, design: Design | None
    ) -> None:
        """Fit curves at once. If one spoils that, halve them until it is left over."""
        if len(curves) < _LEAST_TOGETHER:
            return
        plan, own = self.plan, totals.take(curves)
        rows = data if len(curves) == len(self.panel) else data.take(curves, axis=1)
        solver: BatchSolver = (
            StateSpaceBatch(rows, own.distinct, state_order(plan.penalty))
            if design is None
            else SharedBatch(design, rows)
        )
        try:
            smoothing = smooth(MarginalLikelihood(own, solver, plan.sigma), plan.lam, plan.df)
            sound = smoothing.determines_sigma and not (
                isinstance(smoothing, FixedSmoothing) and smoothing.unbounded
            )
        except ValueError:
            sound = False
        if sound:
            self.batches.append(Batch(curves, self.panel.numbers[curves], smoothing))
            return
        for half in np.array_split(curves[np.argsort(own.distinct, kind="stable")], 2):
            self._fit_together(np.sort(half), totals, data, design)

    def _suspect(self, batch: Batch, data: Floats) -> np.ndarray:
        """Whether `fit` would look beyond the textbook model, for each curve of a batch."""
        model = batch.smoothing.model
        totals, rows = model.observations, data.take(batch.curves, axis=1)
        solver = StateSpaceBatch(rows, totals.distinct, model.solver.null_size)
        rho = batch.smoothing.mean_rho + model.solver.log_unit - solver.log_unit
        cases = self.panel.take(batch.curves).cases(totals, rows)
        sums = residual_sums(tuple(rows), totals.distinct, tuple(cases), solver.dissect(rho[None]))
        return np.asarray(can_learn(model) & suspect(sums, self.plan.request))

    def _fit_alone(self, curve: int) -> None:
        try:
            self.alone[curve] = post = self.posterior(curve)
            post._smoothing.noise_variance  # noqa: B018 (a curve can have a mean, yet no band)
        except ValueError as error:
            self.reasons[curve] = str(error)

    def posterior(self, curve: int) -> Posterior:
        """One curve's posterior, as `fit` gives it."""
        if curve in self.alone:
            return self.alone[curve]
        one = self.panel.take(slice(curve, curve + 1))
        return self.plan.fit(self.plan.observe(one.x[0], one.y[0], one.weights[0]))
