"""The fast route: adaptive importance sampling over the hyperparameters, with its own check."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from bayesspline.additive.approximation import Approximation
from bayesspline.additive.model import Draws
from bayesspline.arrays import Floats
from bayesspline.progress import track

MOST_K = 0.7
_GRID = np.linspace(-1, 1, 32)
_PILOT, _ROUNDS = 512, 6
# The most proposals, as a multiple of the effective sample size wanted.
_PATIENCE = 64
# A share of the proposals is this much wider, which bounds the weights in the tails.
_WIDE, _WIDE_SHARE = 2.0, 0.125


class Margin:
    """A map from a normal score to one hyperparameter, fitted to a slice of the density."""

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


def find_margins(
    approximation: Approximation, rng: np.random.Generator
) -> tuple[list[Margin], Floats]:
    """Sweep the hyperparameters one at a time, and the quadratics with them, until they settle."""
    centre = np.full(len(approximation.model.scales), -0.5)
    windows = [(0.0, 10.0)] * len(centre)
    margins: list[Margin] = []
    for _ in range(25):
        moved = 0.0
        for _ in range(0 if approximation.model.conjugate else 8):
            moved = max(moved, step := approximation.improve(centre, rng))
            if step < 0.05:
                break
        margins, settled = [], moved < 0.05
        for k in range(len(centre)):

            def density(values: Floats, k: int = k) -> Floats:
                return approximation.log_marginal(
                    np.where(np.arange(len(centre))[:, None] == k, values, centre[:, None])
                )

            margins.append(margin := Margin(density, *windows[k]))
            settled &= abs(margin.median - centre[k]) < 0.06 * margin.reach
            centre[k], windows[k] = margin.median, (margin.middle, 1.15 * margin.reach)
        if settled:
            break
    return margins, centre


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


class _Sampler:
    """A mixture of two normals over the margins' scores."""

    def __init__(
        self, approximation: Approximation, margins: list[Margin], rng: np.random.Generator
    ) -> None:
        self.approximation, self.margins, self.rng = approximation, margins, rng
        self.mean = np.zeros((len(margins), 1))
        self.root = 1.05 * np.eye(len(margins))
        self._sobol = qmc.Sobol(len(margins) + 1, rng=rng)

    def draw(self, size: int) -> tuple[Floats, Floats, Floats, list[Floats]]:
        """The log weights, scores, hyperparameters and coefficients of some proposals."""
        uniforms = self._sobol.random(size).T.clip(1e-12, 1 - 1e-12)
        count = len(self.margins)
        normals = ndtri(uniforms[1:]) * np.where(uniforms[0] < _WIDE_SHARE, _WIDE, 1.0)
        squares = np.sum(normals**2, axis=0)
        scores = self.mean + self.root @ normals
        wide = math.log(_WIDE_SHARE / _WIDE**count) - squares / (2 * _WIDE**2)
        log_proposal = np.logaddexp(math.log1p(-_WIDE_SHARE) - squares / 2, wide)
        log_scales = np.empty_like(scores)
        for k, margin in enumerate(self.margins):
            log_scales[k], log_slope = margin(scores[k])
            log_proposal -= log_slope
        if self.approximation.model.conjugate:
            return (
                self.approximation.log_marginal(log_scales) - log_proposal,
                scores,
                log_scales,
                [],
            )
        log_weights, coefs = self.approximation.draw(log_scales, self.rng)
        return log_weights - log_proposal, scores, log_scales, coefs

    def adapt(
        self, log_weights: Floats, scores: Floats, log_scales: Floats, coefs: list[Floats]
    ) -> None:
        """Move towards weighted draws, tempered until enough of them count."""
        log_weights = np.maximum(log_weights - log_weights.max(), -1e6)
        while _effective(log_weights) < 0.15 * len(log_weights):
            log_weights *= 0.8
        shares = softmax(log_weights)
        self.mean = scores @ shares[:, None]
        covariance = (scores - self.mean) * shares @ (scores - self.mean).T
        self.root = np.linalg.cholesky(covariance + 0.15 * self.root @ self.root.T)
        if coefs:
            live = shares > 1e-6
            self.approximation.match(
                log_scales[:, live],
                [coef[:, live] for coef in coefs],
                shares[live] / shares[live].sum(),
            )


def sample(
    approximation: Approximation, margins: list[Margin], ess: int, rng: np.random.Generator
) -> Draws | str:
    """2 * `ess` equally weighted draws or, if the check fails, the reason."""
    sampler = _Sampler(approximation, margins, rng)
    conjugate = approximation.model.conjugate
    batches, efficiency = [sampler.draw(_PILOT)], 0.0
    for _ in range(_ROUNDS):
        before = efficiency
        efficiency = _effective(batches[0][0]) / _PILOT
        if not efficiency > 0:
            return "its weights overflow"
        if efficiency > 0.6 or 0.15 < efficiency < 1.1 * before:
            break
        sampler.adapt(*batches[0])
        batches = [sampler.draw(_PILOT)]
    for count in track(range(1, _PATIENCE * ess // _PILOT + 4), "Sampling"):
        log_weights, k = pareto_smooth(np.concatenate([batch[0] for batch in batches]))
        effective = _effective(log_weights)
        # Nearly even weights are sound whatever the shape of their short tail.
        even = softmax(log_weights).max() * len(log_weights) < 5
        if effective >= ess and (k <= MOST_K or even):
            break
        if count >= 16 and effective < len(log_weights) / _PATIENCE / 2:
            break
        batches.append(sampler.draw(_PILOT))
    precision = f"effective sample size {effective:,.0f} of {len(log_weights):,}, Pareto k {k:.2f}"
    if effective < ess or not (k <= MOST_K or even):
        return precision
    size = ess if conjugate else 2 * ess
    chosen = rng.permutation(
        np.searchsorted(
            np.cumsum(softmax(log_weights))[:-1], (np.arange(size) + rng.random()) / size
        )
    )
    log_scales = np.hstack([batch[2] for batch in batches])[:, chosen]
    if conjugate:
        coef, noise = approximation.conjugate_draws(log_scales, rng)
        return Draws(
            np.tile(log_scales, 2),
            [coef],
            noise,
            "exact given the scales, with importance sampling over them",
            precision,
        )
    coefs = [
        np.hstack(parts)[:, chosen] for parts in zip(*(batch[3] for batch in batches), strict=True)
    ]
    return Draws(
        log_scales,
        coefs,
        np.ones(size),
        "importance sampling from a Gaussian approximation",
        precision,
    )
