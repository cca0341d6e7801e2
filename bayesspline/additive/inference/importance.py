"""The fast route: adaptive importance sampling over the scales, with its own check."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.arrays import Floats, Ints
from bayesspline.progress import track

MOST_K = 0.7
_GRID = np.linspace(-1, 1, 32)
_BATCH, _ROUNDS = 512, 6
# After a failed check: the number of centres, and the least effective size to go on.
_CENTRES, _HOPELESS = 128, 20
# The most proposals in each try, as a multiple of the effective sample size wanted.
_PATIENCE = 12, 24, 64
# A share of the proposals is this much wider, which bounds the weights in the tails.
_WIDE, _WIDE_SHARE = 2.0, 0.125


class QuantileMap:
    """A map from a normal score to one log scale, fitted to a slice of the density."""

    def __init__(self, density: Callable[[Floats], Floats], centre: float, reach: float) -> None:
        for _ in range(12):
            grid = centre + reach * _GRID
            heights = np.maximum(density(grid), -1e300)
            live = np.flatnonzero(heights >= heights.max() - 9)
            low = grid[max(live[0] - 1, 0)]
            high = grid[min(live[-1] + 1, len(grid) - 1)]
            cut = live[0] == 0, live[-1] == len(grid) - 1
            if len(live) >= 10 and (not any(cut) or reach > 15):
                break
            low, high = low - cut[0] * reach, high + cut[1] * reach
            centre, reach = (low + high) / 2, (high - low) / 2
        self.reach = (high - low) / 2
        fine = np.linspace(low, high, 129)
        mass = softmax(
            np.interp((fine[1:] + fine[:-1]) / 2, grid, np.maximum(heights - heights.max(), -14))
        )
        scores = np.linspace(-3, 3, 25)
        values = (
            np.interp(scores, ndtri(np.cumsum(mass)[:-1]), fine[1:-1]) + 1e-3 * self.reach * scores
        )
        # Straight beyond three sds, and no steeper than the stretch just inside them.
        self._scores = np.concatenate([[-1e3], scores, [1e3]])
        self._values = np.concatenate(
            [
                [values[0] - 997 * (values[4] - values[0])],
                values,
                [values[-1] + 997 * (values[-1] - values[-5])],
            ]
        )
        self.median, self.middle = float(values[12]), (low + high) / 2

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """The values, and the log of the map's slope."""
        slopes = np.log(np.diff(self._values) / np.diff(self._scores))
        return np.interp(scores, self._scores, self._values), slopes[
            np.searchsorted(self._scores[1:-1], scores)
        ]


def find_maps(
    approximation: Approximation, rng: np.random.Generator
) -> tuple[list[QuantileMap], Floats]:
    """Sweep the scales one at a time, and the quadratics with them, until they settle."""
    centre = np.full(len(approximation.model.scales), -0.5)
    windows = [(0.0, 10.0)] * len(centre)
    maps: list[QuantileMap] = []
    approximation.improve(centre, rng)
    for _ in range(25):
        moved = 0.0
        for _ in range(8):
            moved = max(moved, step := approximation.improve(centre, rng))
            if step < 0.05:
                break
        widened = approximation.widen(centre, rng)
        maps, settled = [], moved < 0.05 and widened < 0.1
        for k in range(len(centre)):

            def density(values: Floats, k: int = k) -> Floats:
                return approximation.log_marginal(
                    np.where(np.arange(len(centre))[:, None] == k, values, centre[:, None])
                )

            maps.append(own := QuantileMap(density, *windows[k]))
            settled &= abs(own.median - centre[k]) < 0.06 * own.reach
            centre[k], windows[k] = own.median, (own.middle, 1.15 * own.reach)
        if settled:
            break
    return maps, centre


def pareto_smooth(log_weights: Floats) -> tuple[Floats, float]:
    """Replace the largest log weights by a fitted Pareto tail's, and return its shape k too.

    The fit is that of Zhang and Stephens (2009). ArviZ has it, but importing ArviZ takes many
    times longer than a whole model does.
    """
    count = int(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    log_weights, order = log_weights - log_weights.max(), np.argsort(log_weights)[-count - 1 :]
    top = np.exp(log_weights[order])
    excess = top[1:] - top[0]
    quartile = excess[int(count / 4 + 0.5) - 1]
    size = 30 + int(math.sqrt(count))
    if not quartile > 1e-9:
        return log_weights, -math.inf if top[0] > 0.5 else math.inf
    rates = 1 / excess[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = rates @ softmax(count * (np.log(-rates / shapes) - shapes - 1))
    shape = np.log1p(-rate * excess).mean()
    k = float((count * shape + 5) / (count + 10))
    fitted = -shape / rate * np.expm1(-k * np.log1p(-(np.arange(count) + 0.5) / count)) / k
    log_weights[order[1:]] = np.log(np.minimum(top[0] + fitted, 1.0))
    return log_weights, k


def _effective(log_weights: Floats) -> float:
    return float(1 / np.sum(softmax(log_weights) ** 2))


class _Proposals(NamedTuple):
    """Weighted proposals, along the last axis."""

    log_weights: Floats
    scores: Floats
    log_scales: Floats
    coefs: list[Floats]

    @classmethod
    def joined(cls, batches: Sequence["_Proposals"]) -> "_Proposals":
        log_weights, scores, log_scales, coefs = zip(*batches, strict=True)
        own = [np.hstack(parts) for parts in zip(*coefs, strict=True)]
        return cls(np.concatenate(log_weights), np.hstack(scores), np.hstack(log_scales), own)


def _resample(log_weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in a random order in which copies stay side by side.

    That is where a diagnostic of chains can see them.
    """
    order = rng.permutation(len(log_weights))
    ends = np.cumsum(softmax(log_weights[order]))[:-1]
    return np.asarray(order[np.searchsorted(ends, (np.arange(size) + rng.random()) / size)])


class _Sampler:
    """Over the maps' scores, a narrow and a wide normal around each of some centres."""

    def __init__(
        self, approximation: Approximation, maps: list[QuantileMap], rng: np.random.Generator
    ) -> None:
        self.approximation, self.maps, self.rng = approximation, maps, rng
        self.centres = np.zeros((len(maps), 1))
        self.root = 1.05 * np.eye(len(maps))
        self._sobol = qmc.Sobol(len(maps) + 1, rng=rng)

    def draw(self, size: int = _BATCH) -> _Proposals:
        """A batch of proposals."""
        uniforms = self._sobol.random(size).T.clip(1e-12, 1 - 1e-12)
        count, which = len(self.maps), self.rng.integers(self.centres.shape[1], size=size)
        normals = ndtri(uniforms[1:]) * np.where(uniforms[0] < _WIDE_SHARE, _WIDE, 1.0)
        centres = np.linalg.solve(self.root, self.centres)
        white = centres[:, which] + normals
        squares = np.sum(white**2, axis=0) + np.sum(centres**2, axis=0)[:, None]
        squares -= 2 * centres.T @ white
        wide = math.log(_WIDE_SHARE / _WIDE**count) - squares / (2 * _WIDE**2)
        narrow = math.log1p(-_WIDE_SHARE) - squares / 2
        log_proposal = np.logaddexp.reduce(np.logaddexp(narrow, wide))
        scores = self.root @ white
        log_scales = np.empty_like(scores)
        for k, own in enumerate(self.maps):
            log_scales[k], log_slope = own(scores[k])
            log_proposal -= log_slope
        log_weights, coefs = self.approximation.propose(log_scales, self.rng)
        return _Proposals(log_weights - log_proposal, scores, log_scales, coefs)

    def adapt(self, proposals: _Proposals, n_centres: int = 1) -> None:
        """Move towards weighted proposals, tempered until enough of them count."""
        log_weights, scores, log_scales, coefs = proposals
        log_weights = np.maximum(log_weights - log_weights.max(), -1e6)
        while _effective(log_weights) < 0.15 * len(log_weights):
            log_weights *= 0.8
        shares = softmax(log_weights)
        self.centres = scores @ shares[:, None]
        covariance = (scores - self.centres) * shares @ (scores - self.centres).T
        if n_centres > 1:
            # Population Monte Carlo (Cappe and others, 2004), which can follow any shape.
            chosen = scores[:, _resample(log_weights, n_centres, self.rng)]
            self.centres = self.centres + 0.85 * (chosen - self.centres)
            covariance *= 0.4
        self.root = np.linalg.cholesky(covariance + 0.15 * self.root @ self.root.T)
        live = np.argsort(shares)[-2 * _BATCH :]
        live = live[shares[live] > 1e-6]
        own = [coef[:, live] for coef in coefs]
        self.approximation.match(log_scales[:, live], own, shares[live] / shares[live].sum())

    def tuned(self) -> _Proposals:
        """Adapt one centre while that helps, and return the last batch."""
        batch, efficiency = self.draw(), 0.0
        for _ in range(_ROUNDS):
            before, efficiency = efficiency, _effective(batch.log_weights) / _BATCH
            if not 0 < efficiency <= 0.6 or 0.15 < efficiency < 1.1 * before:
                break
            self.adapt(batch)
            batch = self.draw()
        return batch

    def run(self, first: _Proposals, ess: int, patience: int) -> tuple[_Proposals, str, bool]:
        """Draw until the check passes, or needs over `patience` proposals for each effective one.

        Also returns its figures, and whether it passed.
        """
        batches = [first]
        for count in track(range(1, patience * ess // _BATCH + 4), "Sampling"):
            log_weights, k = pareto_smooth(np.concatenate([one.log_weights for one in batches]))
            effective, total = _effective(log_weights), len(log_weights)
            # Nearly even weights are sound whatever the shape of their short tail.
            passed = effective >= ess and (k <= MOST_K or softmax(log_weights).max() * total < 5)
            if passed or (count >= 16 and effective < total / patience / 1.5):
                break
            # Where a whole batch is more than enough, a part will do.
            short = 1.1 * total * (ess / effective - 1)
            batches.append(self.draw(64 * math.ceil(short / 64) if 0 < short < _BATCH else _BATCH))
        figures = f"effective sample size {effective:,.0f} of {total:,}, Pareto k {k:.2f}"
        return _Proposals.joined(batches[:count])._replace(log_weights=log_weights), figures, passed


def sample(
    approximation: Approximation, maps: list[QuantileMap], ess: int, rng: np.random.Generator
) -> Draws | str:
    """2 * `ess` equally weighted draws or, if the check fails, the reason."""
    sampler = _Sampler(approximation, maps, rng)
    first = sampler.tuned()
    if not _effective(first.log_weights) > 0:
        return "its weights overflow"
    proposals, figures, passed = sampler.run(first, ess, _PATIENCE[0])
    for patience in _PATIENCE[1:]:
        if passed or _effective(proposals.log_weights) < _HOPELESS:
            break
        # Two terms that can stand in for each other bend the posterior of their scales.
        sampler.adapt(proposals, _CENTRES)
        sampler.adapt(_Proposals.joined([sampler.draw() for _ in range(4)]), _CENTRES)
        proposals, figures, passed = sampler.run(sampler.draw(), ess, patience)
    if not passed:
        return figures
    chosen = _resample(proposals.log_weights, 2 * ess // approximation.draws_each, rng)
    coefs = [coef[:, chosen] for coef in proposals.coefs]
    draws = approximation.draws(proposals.log_scales[:, chosen], coefs, rng)
    return replace(draws, route=approximation.route, precision=figures)
