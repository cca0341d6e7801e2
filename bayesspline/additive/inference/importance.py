"""Adaptive importance sampling, with its own check."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.additive.inference.scores import Scores
from bayesspline.arrays import Floats, Ints
from bayesspline.lanes import LANES
from bayesspline.progress import track

MOST_K = 0.7
_BATCH, _ROUNDS = 512, 8
# However many draws each value of the hyperparameters serves, there are about this many of those.
_LEAST_SCALES = 60
# The quadratics are matched to at most this many proposals.
_MATCHED = 128
# With more proposals than this for each effective one, Markov chains are quicker.
_PATIENCE = 20
# A share of the proposals is this much wider, which bounds the weights in the tails.
_WIDE, _WIDE_SHARE = 2.0, 0.125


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


class Proposals(NamedTuple):
    """Weighted proposals, with a column for each."""

    log_weights: Floats
    scores: Floats
    theta: Floats
    coefs: list[Floats]

    @property
    def efficiency(self) -> float:
        """The effective sample size over the number."""
        return _effective(self.log_weights) / len(self.log_weights)

    @property
    def tempered(self) -> Floats:
        """The log weights, flattened until enough of them count."""
        log_weights = np.maximum(np.nan_to_num(self.log_weights - self.log_weights.max()), -1e6)
        while _effective(log_weights) < 0.15 * len(log_weights):
            log_weights *= 0.8
        return log_weights


def resample(log_weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in a random order in which copies stay side by side.

    That is where a diagnostic of chains can see them.
    """
    order = rng.permutation(len(log_weights))
    ends = np.cumsum(softmax(log_weights[order]))[:-1]
    return np.asarray(order[np.searchsorted(ends, (np.arange(size) + rng.random()) / size)])


class ImportanceSampler:
    """It proposes scores from a narrow and a wide normal, with one `centre` and `root`.

    Attributes
    ----------
    pilot
        The last batch of its tuning.
    figures
        What its check found.
    """

    def __init__(
        self, approximation: Approximation, scores: Scores, ess: int, rng: np.random.Generator
    ) -> None:
        self.approximation, self.scores, self.rng = approximation, scores, rng
        count = len(scores.maps)
        approximation.draws_each = min(approximation.draws_each, 2 * max(ess // _LEAST_SCALES, 1))
        self.centre, self.root = np.zeros((count, 1)), 1.05 * scores.root
        self._sobol = qmc.Sobol(count + 1, rng=rng)
        least = max(min(ess, 2 * _BATCH) // max(approximation.draws_each, 2), 8 * count, 16)
        self._batch = min(2 ** math.ceil(math.log2(least)), _BATCH)
        approximation.check_quadratics(scores(self.root @ rng.standard_normal((count, 48)))[0], rng)
        self.pilot, self.figures = self._tuned(), "its weights overflow"

    def _draw(self, size: int) -> Proposals:
        uniforms = self._sobol.random(size).T.clip(1e-12, 1 - 1e-12)
        white = ndtri(uniforms[1:]) * np.where(uniforms[0] < _WIDE_SHARE, _WIDE, 1.0)
        squares = np.sum(white**2, axis=0)
        wide = math.log(_WIDE_SHARE / _WIDE ** len(white)) - squares / (2 * _WIDE**2)
        log_proposal = np.logaddexp(math.log1p(-_WIDE_SHARE) - squares / 2, wide)
        scores = self.centre + self.root @ white
        theta, log_jacobian = self.scores(scores)
        log_weights, coefs = self.approximation.propose(theta, self.rng)
        return Proposals(log_weights + log_jacobian - log_proposal, scores, theta, coefs)

    def _adapt(self, proposals: Proposals) -> None:
        """Move towards weighted proposals."""
        log_weights, (_, scores, theta, coefs) = proposals.tempered, proposals
        shares = softmax(log_weights)
        self.centre = scores @ shares[:, None]
        covariance = (scores - self.centre) * shares @ (scores - self.centre).T
        self.root = np.linalg.cholesky(covariance + 0.15 * self.root @ self.root.T)
        chosen, counts = np.unique(resample(log_weights, _MATCHED, self.rng), return_counts=True)
        self.approximation.match(
            theta[:, chosen], [coef[:, chosen] for coef in coefs], counts / _MATCHED
        )

    def _tuned(self) -> Proposals:
        """Adapt while that helps, and return the last batch."""
        batch, before = self._draw(self._batch), 0.0
        for number in range(_ROUNDS):
            efficiency = batch.efficiency
            stalled = number and self.approximation.least_efficiency < efficiency < 1.3 * before
            if stalled or not 0 < efficiency <= 0.5:
                break
            self._adapt(batch)
            batch, before = self._draw(self._batch), efficiency
        return batch

    def sample(self, ess: int) -> Draws | None:
        """2 * `ess` equally weighted draws, or None if the check fails."""
        each, batches, passed = self.approximation.draws_each, [self.pilot], False
        wanted = 2 * ess / max(each, 2)
        if not self.pilot.efficiency > 0:
            return None
        for _ in track(itertools.count(), "Sampling"):
            log_weights, k = pareto_smooth(np.concatenate([one.log_weights for one in batches]))
            effective, total = _effective(log_weights), len(log_weights)
            # Nearly even weights are sound whatever the shape of their short tail.
            sound = k <= MOST_K or softmax(log_weights).max() * total < 5
            # Where the weights have a long tail, limits are rougher than their effective size says.
            needed = wanted * (1 + 4 * np.clip(k - 0.45, 0, 0.25))
            passed = effective >= needed and sound
            if (
                passed
                or effective < total / _PATIENCE
                or effective > 1.25 * needed
                or (total > 4 * wanted and k > 1.2 * MOST_K)
            ):
                break
            # Where a whole batch is more than enough, a part will do.
            short = LANES * math.ceil(1.05 * total * (needed / effective - 1) / LANES + 1)
            batches.append(self._draw(short if 0 < short < self._batch and sound else self._batch))
        of_what = " for the scales" if each > 2 else ""
        self.figures = (
            f"effective sample size {effective:,.0f} of {total:,}{of_what}, Pareto k {k:.2f}"
        )
        if not passed:
            return None
        chosen = resample(log_weights, math.ceil(2 * ess / each), self.rng)
        arrays = zip(*([one.theta, *one.coefs] for one in batches), strict=True)
        theta, *coefs = (np.concatenate(parts, axis=1).take(chosen, axis=1) for parts in arrays)
        draws = self.approximation.draws(theta, coefs, self.rng)
        return replace(draws, route=self.approximation.route, precision=self.figures)
