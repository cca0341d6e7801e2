"""Cross-validation of an additive model, with as few refits as will do."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayesspline.additive.inference import left_out, sampling
from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.additive.inference.centre import find_centre
from bayesspline.additive.inference.importance import pareto_smooth
from bayesspline.additive.inference.merging import subset
from bayesspline.additive.inference.refinement import approximate
from bayesspline.additive.sampled import SampledModel, chunks
from bayesspline.arrays import Floats, Ints
from bayesspline.curves.export import STEADY_VARIANCE
from bayesspline.data import arguments
from bayesspline.progress import track

# Fewer draws are used where all would take more multiplications than this.
_BUDGET, _LEAST_DRAWS = 2e9, 64
# A block is refitted if its weights have a greater Pareto k, or their logs a greater variance.
_MOST_K, _MOST_VARIANCE = 0.6, 2.0
_REFIT_ESS = 250


def _harmonic_mean(log_densities: Floats) -> Floats:
    return np.asarray(np.log(log_densities.shape[-1]) - logsumexp(-log_densities, axis=-1))


def _thinned(size: int, cost: float) -> slice:
    count = int(np.clip(_BUDGET / cost, _LEAST_DRAWS, 1000))
    # An odd step takes both halves of antithetic pairs.
    return slice(None, None, max(size // count, 1) | 1)


class Validation:
    """Log densities of cases, or of blocks of them, given the rest.

    Each comes from the first of three methods that is sound: importance sampling with the model's
    draws; the same with the mean's coefficients integrated out; or a refit.
    """

    def __init__(self, model: SampledModel) -> None:
        self._model, self._specification = model, model.specification
        self._count = len(model.specification.cases())

    def of_cases(self) -> Floats:
        """Leave each out alone."""
        family, frequency = self._specification.family, self._specification.response.frequency
        out = np.full(self._count, np.nan)
        some = _thinned(self._model.size, 50.0 * self._count)
        for rows in chunks(
            0 if self._is_serial else self._count, len(range(self._model.size)[some])
        ):
            logs = frequency[rows, None] * family.log_likelihood(*self._model.at_cases(rows, some))
            out[rows] = np.where(logs.var(axis=1) < STEADY_VARIANCE, _harmonic_mean(logs), np.nan)
        if len(left := np.flatnonzero(np.isnan(out))):
            out[left] = self._of_blocks(left[:, None])
        return out

    def of_groups(self, codes: Ints) -> Floats:
        """Leave out together the cases that share a code."""
        counts, order = np.bincount(codes), np.argsort(codes, kind="stable")
        out, starts = np.empty(len(counts)), np.cumsum(counts) - counts
        for length in np.unique(counts):
            own = np.flatnonzero(counts == length)
            out[own] = self._of_blocks(order[starts[own, None] + np.arange(length)])
        return out

    @property
    def _is_serial(self) -> bool:
        return bool(self._specification.designs[0].serial)

    @cached_property
    def _fitted(self) -> tuple[Approximation, Draws]:
        """The model's approximation, and its draws in standardised units."""
        model, specification = self._model, self._specification
        approximation = approximate(specification, model.covariates, collapsed=True)
        parts = zip(model.predictors, approximation.constants, specification.origins, strict=False)
        coefs = [one.coef - origin * constant[:, None] for one, constant, origin in parts]
        coefs[0] /= specification.unit
        theta = [one.theta for one in model.predictors]
        theta.append(specification.theta_of(model.parameters, model.size))
        draws = Draws(np.vstack(theta), coefs, model.predictors[0].unit / specification.unit)
        approximation.settle(draws)
        return approximation, draws

    def _integrated(self, draws: Draws, blocks: Ints) -> Floats:
        approximation, length = self._fitted[0], blocks.shape[1]
        width = approximation.mean.pattern.shared + approximation.mean.pattern.own
        each = self._count * (width**2 if len(draws.coefs) > 1 else 100) + 4 * approximation.cost
        if left_out.is_long(approximation, length):
            cost = each + len(blocks) * (each + 400.0 * length)
        else:
            arguments.refuse_large_matrix(length, 64 * length, "Leaving out so long a series")
            cost = each + 4.0 * blocks.size * (width + 4 * length + 20) ** 2
        some = draws[_thinned(len(draws.noise), cost)]
        return left_out.log_densities(approximation, some, blocks)

    def _of_blocks(self, blocks: Ints) -> Floats:
        logs = self._integrated(self._fitted[1], blocks)
        out, failed = _harmonic_mean(logs), []
        for k in np.flatnonzero(logs.var(axis=1) > STEADY_VARIANCE).tolist():
            log_weights, shape = pareto_smooth(-logs[k])
            out[k] = logsumexp(log_weights + logs[k]) - logsumexp(log_weights)
            failed += [k] if shape > _MOST_K or logs[k].var() > _MOST_VARIANCE else []
        for k in track(failed, "Refitting"):
            out[k] = self._refitted(blocks[k])
        return out

    def _refitted(self, block: Ints) -> float:
        fitted, model = self._fitted[1], self._specification
        rest = np.setdiff1d(np.arange(self._count), block)
        try:
            approximation = approximate(*subset(model, self._model.covariates, rest))
        except ValueError:  # The rest leave some coefficient undetermined.
            return np.nan
        centre = find_centre(approximation, np.median(fitted.theta, axis=1))
        draws = sampling.sample(approximation, centre, _REFIT_ESS, np.random.default_rng(0))
        logs = self._integrated(draws, block[None])[0]
        return float(logsumexp(logs) - np.log(len(logs)))
