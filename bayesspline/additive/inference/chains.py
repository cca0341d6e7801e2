"""Markov chains, for posteriors that are too far from the approximation for importance sampling.

The coefficients are the approximation's mean plus inv(L') z, with the exact factor for each
chain's hyperparameters. Those and z are then nearly independent, and z is nearly a standard normal,
so the two are moved in turn. Many chains run side by side, which makes every pass over the rows a
matrix product.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np
from scipy import fft

from bayesspline.additive.inference.approximation import Draws
from bayesspline.additive.inference.importance import ImportanceSampler, resample
from bayesspline.additive.inference.weighted import Weighed, Weighted
from bayesspline.arrays import Floats
from bayesspline.progress import track
from bayesspline.solvers.mixed.system import Factors

ROUTE = "Markov chains in the coordinates of a Gaussian approximation"
_CHAINS = 32
# The lengths of the rounds of warm-up. The coordinates are refitted between them.
_WARM_UP = 6, 8, 12, 16, 20, 24, 28, 32, 40, 48
# They end when no score has moved by so many of its sds.
_DRIFT = 0.4
# The degrees of freedom of the Student-t that the moves of the scores leave as it is.
_NU = 6
_MOST_LEAPS, _JUMPS = 24, 4
# The chains stop after this many moves in all for each effective draw that is wanted.
_PATIENCE = 80
# The slowest quantity must reach this share of the effective sample size.
_SLOWEST = 0.4
_WATCHED = 48


def effective_sizes(draws: Floats) -> Floats:
    """The effective sample size of each quantity in (moves, quantities, chains).

    It counts the differences between chains, as in Vehtari and others (2021).
    """
    length, _, chains = draws.shape
    means = draws.mean(axis=0)
    spectrum = fft.rfft(draws - means, 2 * length, axis=0)
    power = np.mean(spectrum.real**2 + spectrum.imag**2, axis=2)
    covariances = fft.irfft(power, axis=0)[: length // 2 * 2] / length
    variance = covariances[0] + means.var(axis=1, ddof=1)
    correlations = 1 - (covariances[0] - covariances) * length / (length - 1) / variance
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2]).clip(0)
    return np.nan_to_num(length * chains / np.maximum(2 * pairs.sum(axis=0) - 1, 0.5))


class _Chains:
    """Chains of the hyperparameters' scores alone, which is all that a conjugate model needs."""

    def __init__(self, sampler: ImportanceSampler) -> None:
        self.approximation, self.rng, self._maps = (
            sampler.approximation,
            sampler.rng,
            sampler.scores,
        )
        self._centre, self._root = sampler.centre, sampler.root
        self.scores = sampler.pilot.scores[:, resample(sampler.pilot.tempered, _CHAINS, self.rng)]
        self.theta, self._log_jacobian = self._maps(self.scores)
        # The share of a proposal's variance that is new.
        self._novelty = 0.5
        # The angle through which a move turns z, if the chains have one.
        self.path = 0.4 * math.pi
        # Earlier scores, if the chains are to jump.
        self.visited: Floats | None = None
        self._restart()

    @property
    def coefs(self) -> list[Floats]:
        """Each predictor's coefficients, if the chains have them."""
        return []

    def _restart(self) -> None:
        self._log_density = self.approximation.log_marginal(self.theta)

    def _try(self, theta: Floats, threshold: Floats) -> np.ndarray:
        """Move the chains whose log density at theta gains more than a threshold, and say which."""
        log_density = self.approximation.log_marginal(theta)
        accepted = log_density - self._log_density > threshold
        self._log_density = np.where(accepted, log_density, self._log_density)
        return accepted

    def _log_uniforms(self) -> Floats:
        return -self.rng.standard_exponential(_CHAINS)

    def _offer(self, scores: Floats, log_ratio: Floats | float) -> np.ndarray:
        """Accept or reject scores, given the log of the ratio of the proposal's densities."""
        theta, log_jacobian = self._maps(scores)
        threshold = self._log_uniforms() - log_ratio - log_jacobian + self._log_jacobian
        accepted = self._try(theta, threshold)
        self.scores, self.theta = np.where(accepted, [scores, theta], [self.scores, self.theta])
        self._log_jacobian = np.where(accepted, log_jacobian, self._log_jacobian)
        return accepted

    def _jump(self, visited: Floats) -> None:
        """Add the difference of two earlier states, which can cross from one mode to another.

        The move is that of ter Braak and Vrugt (2008). There are two modes where either of two
        terms can explain an effect.
        """
        for _ in range(_JUMPS):
            first, second = self.rng.integers(visited.shape[1], size=(2, _CHAINS))
            self._offer(self.scores + visited[:, first] - visited[:, second], 0.0)

    def move(self, tune: bool) -> None:
        """A Crank-Nicolson move that keeps a Student-t (Grumitt, Karamanis and Seljak, 2024)."""
        if not (size := len(self.scores)):
            return
        white = np.linalg.solve(self._root, self.scores - self._centre)
        before = _NU + np.sum(white**2, axis=0)
        variance = self._novelty * before / self.rng.chisquare(_NU + size, _CHAINS)
        white = math.sqrt(1 - self._novelty) * white + np.sqrt(variance) * self.rng.standard_normal(
            white.shape
        )
        log_ratio = (_NU + size) / 2 * np.log((_NU + np.sum(white**2, axis=0)) / before)
        accepted = self._offer(self._centre + self._root @ white, log_ratio)
        if self.visited is not None:
            self._jump(self.visited)
        if tune:
            self._novelty = min(self._novelty * math.exp(2 * (accepted.mean() - 0.33)), 1.0)

    def _tune(self, length: int) -> list[Floats]:
        """Make some moves, and return the scores, theta and coefficients of their second half."""
        states = []
        for _ in range(length):
            self.move(tune=True)
            states.append([self.scores, self.theta, *self.coefs])
        return list(map(np.hstack, zip(*states[length // 2 :], strict=True)))

    def warm_up(self) -> None:
        """Fit the scores' normal and the quadratics to the chains, until those stop drifting."""
        for number, length in enumerate(track(_WARM_UP, "Warming up")):
            scores, theta, *coefs = self._tune(length)
            before, self._centre = self._centre, scores.mean(axis=1, keepdims=True)
            covariance = (scores - self._centre) @ (scores - self._centre).T / scores.shape[1]
            self._root = np.linalg.cholesky(0.7 * covariance + 0.3 * self._root @ self._root.T)
            self.approximation.match(theta, coefs, np.full(theta.shape[1], 1 / theta.shape[1]))
            self._restart()
            drift = (self._centre - before)[:, 0] ** 2 / covariance.diagonal()
            if number >= 2 and not (drift > _DRIFT**2).any():
                break
        self._tune(8)


class _LatentChains(_Chains):
    """Chains of the scores and of z."""

    approximation: Weighted

    def __init__(self, sampler: ImportanceSampler) -> None:
        approximation = sampler.approximation
        assert isinstance(approximation, Weighted)
        sizes = [approximation.predictors[k].design.size for k in approximation.latent]
        self._z = [sampler.rng.standard_normal((size, _CHAINS)) for size in sizes]
        self._angle = math.pi / 4
        super().__init__(sampler)

    @property
    def coefs(self) -> list[Floats]:
        return self._state.coefs

    def _restart(self) -> None:
        self._factors = self._factors_at(self.theta)
        self._state = self.approximation.weigh(self.theta, self._factors, self._z, self.rng)
        # A chain that starts far up a wall of the likelihood could not leap off it.
        for _ in range(4):
            log_weights = self._state.log_weights
            quartile, middle = np.quantile(np.maximum(log_weights, -1e300), [0.75, 0.5])
            lost = ~(log_weights > middle - 6 * (quartile - middle) - 3)
            if not lost.any():
                break
            self._z = [np.where(lost, z / 2, z) for z in self._z]
            self._state = self.approximation.weigh(self.theta, self._factors, self._z, self.rng)

    def _factors_at(self, theta: Floats) -> list[Factors]:
        return [self.approximation.factors(k, theta) for k in self.approximation.latent]

    def _take(self, state: Weighed, accepted: np.ndarray) -> None:
        def mixed(new: list[Floats], old: list[Floats]) -> list[Floats]:
            return [np.where(accepted, *pair) for pair in zip(new, old, strict=True)]

        old = self._state
        log_weights = np.where(accepted, state.log_weights, old.log_weights)
        self._state = Weighed(
            mixed(state.coefs, old.coefs), log_weights, mixed(state.gradients, old.gradients)
        )

    def _try(self, theta: Floats, threshold: Floats) -> np.ndarray:
        factors = self._factors_at(theta)
        state = self.approximation.weigh(theta, factors, self._z, self.rng)
        accepted = state.log_weights - self._state.log_weights > threshold
        self._take(state, accepted)
        for ours, new in zip(self._factors, factors, strict=True):
            ours.take_from(new, accepted)
        return np.asarray(accepted)

    def move(self, tune: bool) -> None:
        """Move the scores, and then z by split Hamiltonian Monte Carlo (Shahbaba and others, 2014).

        The standard normal's part of the motion is an exact rotation, so the leaps can be long.
        """
        super().move(tune)
        leaps = min(math.ceil(self.path / self._angle), _MOST_LEAPS)
        # A few short leaps free a chain that is where the likelihood is stiff.
        angle = self._angle * np.minimum(
            self.rng.random(_CHAINS) * 4, self.rng.uniform(0.8, 1.2, _CHAINS)
        )
        cos, sin, kick = np.cos(angle), np.sin(angle), np.tan(angle / 2)
        z, state = list(self._z), self._state
        momenta = [self.rng.standard_normal(own.shape) for own in z]
        before = _energy(z, momenta) - state.log_weights
        for leap in range(leaps):
            for k, gradient in enumerate(state.gradients):
                momentum = momenta[k] + (2 * kick if leap else kick) * gradient
                z[k], momenta[k] = cos * z[k] + sin * momentum, cos * momentum - sin * z[k]
            last = leap == leaps - 1
            state = self.approximation.weigh(
                self.theta, self._factors, z, self.rng if last else None
            )
        momenta = [
            own + kick * gradient for own, gradient in zip(momenta, state.gradients, strict=True)
        ]
        accepted = before - _energy(z, momenta) + state.log_weights > self._log_uniforms()
        self._take(state, accepted)
        self._z = [np.where(accepted, *pair) for pair in zip(z, self._z, strict=True)]
        if tune:
            self._angle = min(self._angle * math.exp(accepted.mean() - 0.72), math.pi / 2)


def _energy(z: list[Floats], momenta: list[Floats]) -> Floats:
    return np.asarray(sum(np.einsum("ij,ij->j", own, own) for own in (*z, *momenta)) / 2)


def sample(sampler: ImportanceSampler, ess: int) -> Draws | str:
    """From 2 to 4 times `ess` draws or, if the chains do not mix, their figures."""
    approximation, rng = sampler.approximation, sampler.rng
    chains = (_LatentChains if isinstance(approximation, Weighted) else _Chains)(sampler)
    chains.warm_up()
    least = math.ceil(2 * ess / approximation.draws_each / _CHAINS)
    watched = [_watched(coef, rng) for coef in chains.coefs]
    kept: list[list[Floats]] = []
    traces, spacing, check = [], 1, max(least, 40)
    most = math.ceil(_PATIENCE * ess / _CHAINS) + 200
    for move in track(count(1), "Sampling"):
        chains.move(tune=False)
        some = (coef[rows] for coef, rows in zip(chains.coefs, watched, strict=True))
        traces.append(np.vstack([chains.scores, *some]))
        if move % spacing == 0:
            kept.append([chains.theta, *chains.coefs])
        if len(kept) == 2 * least:
            kept, spacing = kept[1::2], 2 * spacing
        if move == check:
            sizes = effective_sizes(np.array(traces))
            progress = min(sizes.min() / max(_SLOWEST * ess, 3 * _CHAINS), np.median(sizes) / ess)
            if progress >= 1 or move >= most or (move > most / 8 and progress < move / most / 2):
                break
            if sizes[len(chains.scores) :].min(initial=math.inf) < min(
                np.median(sizes) / 8, 2 * move
            ):
                # Some coefficient has a long tail, which short moves would cross by a random walk.
                chains.path = min(2 * chains.path, 2 * math.pi)
            if sizes[: len(chains.scores)].min(initial=math.inf) < 2 * move:
                chains.visited = np.hstack(traces)[: len(chains.scores)]
            check = math.ceil(move * min(max(1.05 / (progress + 1e-9), 1.1), 1.6))
    sizes = effective_sizes(np.array(traces))
    figures = (
        f"effective sample size {np.median(sizes):,.0f}, and at least {sizes.min():,.0f}, from "
        f"{_CHAINS} chains"
    )
    if sizes.min() < max(_SLOWEST * ess / 2, 2 * _CHAINS):
        return figures
    # Each chain's draws stay side by side.
    theta, *coefs = (np.stack(parts, axis=-1) for parts in zip(*kept, strict=True))
    theta, *coefs = (own.reshape(len(own), _CHAINS * len(kept)) for own in (theta, *coefs))
    return replace(approximation.draws(theta, coefs, rng), route=ROUTE, precision=figures)


def _watched(coef: Floats, rng: np.random.Generator) -> np.ndarray:
    """The coefficients whose mixing is checked: the first few, and a sample of the rest."""
    first = min(len(coef), _WATCHED // 4)
    return np.append(
        np.arange(first), first + rng.permutation(len(coef) - first)[: _WATCHED - first]
    )
