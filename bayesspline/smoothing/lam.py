"""The posterior of the smoothing parameter and of sigma, with the curve integrated out."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.arrays import Floats, PerCurve, either, weigh
from bayesspline.curves.marginals import Fixed, Marginal, NoiseMixture
from bayesspline.data.arguments import is_number
from bayesspline.data.observations import Observations
from bayesspline.data.reduction import Totals
from bayesspline.smoothing.density import Density
from bayesspline.smoothing.noise import Noise
from bayesspline.smoothing.priors import DefaultPrior, Prior, log_mass
from bayesspline.smoothing.quadrature import DEPTH, Quadrature
from bayesspline.solvers.base import Degrees, Profile
from bayesspline.solvers.degrees import rho_at_df
from bayesspline.solvers.statespace.solver import StateSpace

# Below this many degrees of freedom, a 95% interval spans hundreds of standard errors.
LEAST_DOF = 0.5
# With this few penalised dimensions, variances draw on a longer tail of lam than probabilities do.
FEW = 8
_LEAST_LEVELS, _DRAW_WORK = 64, 10_000_000


def check_lam(lam: Any) -> None:
    """Check a value of lam."""
    if not (is_number(lam) and lam >= 0):
        raise ValueError(
            f"lam must be a number from 0 to inf, a criterion, a distribution or None, not {lam!r}."
        )


class MarginalLikelihood[Data: Totals, Solver: Profile]:
    """The likelihood of lam, from the data, their solver and the prior on sigma.

    With a `BatchSolver` it serves many curves at once, and so does its `Smoothing`.
    """

    def __init__(self, observations: Data, solver: Solver, sigma: object) -> None:
        self.observations, self.solver = observations, solver
        self.noise = Noise.read(
            sigma, observations.count - solver.null_size, observations.sigma_unit
        )
        # The user's lam is exp(rho + log_unit).
        self.log_unit = solver.log_unit + np.log(observations.weight_unit)

    def rho_at_lam(self, lam: Any) -> PerCurve:
        """Check the user's value of lam, and convert it."""
        check_lam(lam)
        return math.log(lam) - self.log_unit if lam else -math.inf

    def rho_at_df(self, df: Any) -> PerCurve:
        """Check the user's value of df, and convert it."""
        least, most = self.solver.null_size, np.min(self.solver.max_df)
        if not (is_number(df) and least - 1e-9 <= df <= most + 1e-9):
            raise ValueError(
                f"df must be a distribution or, for these data, a number from {least} to {most}, "
                f"not {df!r}."
            )
        return rho_at_df(self.solver, float(df))

    @cached_property
    def unpenalised(self) -> PerCurve:
        """Whether y lies, to rounding, on a curve that has no penalty."""
        data = self.observations
        rounding = 4 * (data.resolution + np.finfo(float).eps * data.count**0.5)
        return self.solver.null_squares + data.scatter <= data.count * rounding**2

    @cached_property
    def noiseless(self) -> PerCurve:
        """Whether the posterior of sigma is a point mass at zero."""
        if self.noise.known is not None or np.count_nonzero(self.noise.rate):
            return False
        return self.unpenalised

    def log_likelihood(self, rho: Floats) -> tuple[Floats, Floats]:
        """The log marginal likelihood up to `log_constant`, and the penalised sum of squares."""
        log_det, squares = self.solver.evidence(rho)
        squares += self.observations.scatter
        value = self.noise.log_likelihood(log_det, squares)
        if np.count_nonzero(self.noiseless):
            return np.where(self.noiseless, 0.0, value), np.where(self.noiseless, 0.0, squares)
        return value, squares

    def log_constant(self: MarginalLikelihood) -> float:
        """What makes `log_likelihood` the log density of orthonormal contrasts of the user's y."""
        if self.noiseless:
            return math.inf
        data, noise = self.observations, self.noise
        total = (
            noise.log_constant
            + (self.solver.null_log_det(data.case_counts) + data.log_weights) / 2
            - noise.contrasts * math.log(data.scale)
        )
        return float(
            total
            if noise.rate and noise.shape
            else total - 2 * noise.shape * math.log(data.sigma_unit)
        )


def sigma_undetermined(reason: str) -> ValueError:
    """The error for data that say nothing of sigma."""
    return ValueError(f"The data do not determine sigma: {reason}. Give the noise's sd as sigma=.")


class Smoothing(ABC):
    """Weighted values of rho, each with the Student-t posterior that goes with it."""

    model: MarginalLikelihood
    rho: Floats
    weights: Floats
    description: str

    @property
    @abstractmethod
    def noise_variance(self) -> tuple[Floats, PerCurve]:
        """The estimate of standardised sigma^2 at each node, and its degrees of freedom."""

    @property
    @abstractmethod
    def lam(self) -> Marginal:
        """The posterior of lam."""

    @property
    @abstractmethod
    def df(self) -> Marginal:
        """The posterior of df."""

    @abstractmethod
    def log_total(self) -> float:
        """`MarginalLikelihood.log_likelihood`, averaged over the prior."""

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of rho in increasing order, and the estimate of sigma^2 at each."""

    @property
    def determines_sigma(self) -> bool:
        """Whether the fit leaves enough of a residual to estimate sigma."""
        return True

    @property
    def mean_rho(self) -> PerCurve:
        """The posterior mean of rho."""
        return (self.rho * self.weights).sum(axis=0)

    def typical_df(self) -> float:
        """df at the node of most weight."""
        return float(self.model.solver.degrees(self.rho[[self.weights.argmax()]]).df[0])

    def _fine_noise_variance(self) -> tuple[Floats, Floats]:
        """Estimates of sigma^2 and their weights, at enough nodes for the quantiles of sigma."""
        return self.noise_variance[0], self.weights

    @property
    def sigma(self) -> Marginal:
        """The posterior of sigma."""
        unit, dof = self.model.observations.sigma_unit, self.noise_variance[1]
        if self.model.noise.known is not None:
            return Fixed(self.model.noise.known * unit)
        if not self.noise_variance[0].any():
            return Fixed(0.0 * unit)
        variances, weights = self._fine_noise_variance()
        return NoiseMixture(variances * unit**2 * self.noise_variance[0].any(axis=0), weights, dof)


class FixedSmoothing(Smoothing):
    """One lam. Unless its prior is stated, sigma^2 centres on RSS / (n - df)."""

    def __init__(
        self, model: MarginalLikelihood, rho: PerCurve, description: str, lam: float | None = None
    ) -> None:
        self.model, self.description = model, description
        self.weights = np.ones((1, *np.shape(model.log_unit)))
        self.rho = rho * self.weights
        self._lam = np.exp(self.rho[0] + model.log_unit) if lam is None else lam * self.weights[0]

    @property
    def unbounded(self) -> bool:
        """Whether lam = 0 gives a penalised part of the curve an infinite prior variance."""
        solver = self.model.solver
        return bool(np.any((self.rho[0] == -np.inf) & (solver.max_df > solver.null_size)))

    @cached_property
    def _degrees(self) -> Degrees:
        return self.model.solver.degrees(self.rho)

    @property
    def _residual_dof(self) -> PerCurve:
        dof = self.model.observations.count - self.model.solver.max_df + self._degrees.unused_df[0]
        # Student's t has no variance at 2 degrees of freedom, and rounding must not give it one.
        return either(np.abs(dof - 2) < 1e-9, 2.0, dof)

    @property
    def conjugate(self) -> PerCurve:
        """Whether sigma has its conjugate posterior, and not that of least squares."""
        return self.model.noise.stated

    @cached_property
    def dof(self) -> PerCurve:
        """The degrees of freedom of sigma."""
        if self.model.noise.stated:
            return self.model.noise.dof
        return either(self.conjugate, self.model.noise.dof, self._residual_dof)

    @property
    def determines_sigma(self) -> bool:
        return bool(np.all(self.dof >= LEAST_DOF))

    @cached_property
    def noise_variance(self) -> tuple[Floats, PerCurve]:
        model, data = self.model, self.model.observations
        if not self.determines_sigma:
            raise sigma_undetermined("the fit passes, or nearly passes, through every point")
        if model.noise.known is not None:
            return model.noise.variance(self.weights), self.dof
        if model.noise.stated:
            return self._conjugate_variance(), self.dof
        rss = self._degrees.rss + data.scatter
        # Only a fit this close can be rounding alone, and the test for that costs a pass.
        if (rss < 1e4 * (data.count * np.maximum(data.resolution, 1e-16)) ** 2).any():
            rss = np.where(model.noiseless, 0.0, rss)
        if np.count_nonzero(self.conjugate):
            return np.where(self.conjugate, self._conjugate_variance(), rss / self.dof), self.dof
        return rss / self.dof, self.dof

    def _conjugate_variance(self) -> Floats:
        return self.model.noise.variance(self.model.log_likelihood(self.rho)[1])

    @property
    def lam(self) -> Marginal:
        return Fixed(self._lam)

    @property
    def df(self) -> Marginal:
        return Fixed(self._degrees.df[0])

    def log_total(self) -> float:
        return -math.inf if self.unbounded else float(self.model.log_likelihood(self.rho)[0][0])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return np.repeat(self.rho, size), np.repeat(self.noise_variance[0], size)


class ChosenSmoothing(FixedSmoothing):
    """The lam that a criterion picks.

    A choice near the interpolant leaves no residuals from which to estimate sigma. The
    conjugate estimate has a limit there, which gives bands between the points.
    """

    @property
    def conjugate(self) -> PerCurve:
        return self.model.noise.stated or (self._residual_dof < 1) & (self.model.noise.dof >= 1)


class IntegratedSmoothing(Smoothing):
    """A prior on lam, integrated by quadrature."""

    def __init__(self, model: MarginalLikelihood, prior: Prior) -> None:
        if np.count_nonzero(model.noise.dof < 1):
            raise sigma_undetermined(
                f"a curve with no penalty passes through all {model.observations.count} points"
            )
        self.model, self.prior, self.description = model, prior, prior.description
        few = model.solver.max_df - model.solver.null_size <= FEW
        depth = 2.5 * DEPTH if np.count_nonzero(few) else DEPTH
        self.quadrature = Quadrature(self.log_posterior, prior.warp, prior.tolerance, depth)
        if (self.quadrature.escapes | (self.quadrature.error > 0.01)).any():
            raise ValueError(
                "The posterior of lam cannot be integrated: its prior is too close to improper, or "
                "sigma= is far too small for these data. Use a narrower prior, or the default."
            )
        self.rho, self.weights = self.quadrature.nodes.rho, self.quadrature.nodes.weights

    def log_posterior(self, rho: Floats) -> tuple[Floats, Floats]:
        """The unnormalised log density of rho, and the penalised sum of squares."""
        log_likelihood, squares = self.model.log_likelihood(rho)
        return log_likelihood + self.prior.log_density(rho), squares

    @cached_property
    def noise_variance(self) -> tuple[Floats, PerCurve]:
        return self.model.noise.variance(self.quadrature.nodes.extra), self.model.noise.dof

    @cached_property
    def density(self) -> Density:
        """The posterior of rho between the nodes."""
        return Density(self.quadrature)

    def _fine_noise_variance(self) -> tuple[Floats, Floats]:
        # Given lam, this is the sd of log sigma^2, or less.
        rule = self.density.rule_resolving(np.sqrt(2 / self.model.noise.dof))
        return self.model.noise.variance(rule.extra), rule.weights

    @cached_property
    def lam(self) -> Marginal:
        return _Lam(self)

    @cached_property
    def df(self) -> Marginal:
        return _Df(self)

    def log_total(self) -> float:
        return float(self.quadrature.log_total) - log_mass(self.prior)

    def df_at(self, rho: Floats) -> Floats:
        """df at many sorted values of rho, interpolated to about six digits from a few."""
        from scipy.interpolate import make_interp_spline

        few = np.linspace(rho[0] - 1, rho[-1] + 1, max(16, math.ceil(2 * (rho[-1] - rho[0]))))
        return np.exp(make_interp_spline(few, np.log(self.model.solver.degrees(few).df), k=7)(rho))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        dense = self.density.rule()
        rho = self.density.quantiles(np.sort(rng.random(size)))
        # Each distinct rho costs a pass over the data, so large fits round them to a fine grid.
        levels = max(_LEAST_LEVELS, _DRAW_WORK // self.model.solver.max_df)
        if levels < size and rho[-1] > rho[0]:
            step = min((rho[-1] - rho[0]) / levels, 0.1)
            rho = rho[0] + step * np.round((rho - rho[0]) / step)
        return rho, self.model.noise.variance(np.interp(rho, dense.rho, dense.extra))


def default_smoothing(data: Observations, penalty: int) -> IntegratedSmoothing:
    """The textbook model with a knot at every x, under the default priors."""
    solver = StateSpace(data.x, data.y, data.weights, penalty)
    return IntegratedSmoothing(
        MarginalLikelihood(data, solver, None), DefaultPrior(solver, data.count)
    )


class _Lam(Marginal):
    def __init__(self, smoothing: IntegratedSmoothing) -> None:
        self._smoothing = smoothing

    def _moment(self, power: int) -> float:
        # The likelihood levels off at large lam, so the prior's tail decides if a moment exists.
        smoothing, prior = self._smoothing, self._smoothing.prior
        far = np.add.outer([100.0, 200.0], prior.warp.high)
        near_tail, far_tail = prior.log_density(far) + power * far
        if prior.warp.support[1] == np.inf and np.all(
            far_tail > np.maximum(near_tail - 1e-3, -1e300)
        ):
            return math.inf
        tilted = Quadrature(
            lambda rho: (smoothing.log_posterior(rho)[0] + power * rho, rho),
            prior.warp,
            prior.tolerance,
        )
        log_moment = (
            tilted.log_total - smoothing.quadrature.log_total + power * smoothing.model.log_unit
        )
        return math.inf if tilted.escapes or log_moment > 709 else math.exp(log_moment)

    def _moments(self) -> tuple[float, float]:
        mean = self._moment(1)
        return mean, math.sqrt(max(self._moment(2) - mean**2, 0)) if mean < math.inf else mean

    def _quantiles(self, probs: Floats) -> Floats:
        return np.exp(self._smoothing.density.quantiles(probs) + self._smoothing.model.log_unit)


class _Df(Marginal):
    def __init__(self, smoothing: IntegratedSmoothing) -> None:
        self._smoothing = smoothing

    def _moments(self) -> tuple[PerCurve, PerCurve]:
        smoothing = self._smoothing
        df = smoothing.model.solver.degrees(smoothing.rho).df
        mean = weigh(df, smoothing.weights)
        return mean, np.sqrt(weigh((df - mean) ** 2, smoothing.weights))

    def _quantiles(self, probs: Floats) -> Floats:
        return self._smoothing.model.solver.degrees(self._smoothing.density.quantiles(1 - probs)).df
