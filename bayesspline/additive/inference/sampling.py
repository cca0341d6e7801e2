"""From a model near its mode to draws, by the quickest sampler that passes its check."""

import logging

import numpy as np

from bayesspline.additive.inference import chains
from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.additive.inference.centre import Centre
from bayesspline.additive.inference.importance import ImportanceSampler
from bayesspline.additive.inference.scores import Scores


def sample(
    approximation: Approximation, centre: Centre, ess: int, rng: np.random.Generator
) -> Draws:
    """Draws by importance sampling, or else from chains, or else by NUTS."""
    with np.errstate(all="ignore"):
        sampler = ImportanceSampler(approximation, Scores.of(approximation, centre), ess, rng)
        found = sampler.sample(ess) or chains.sample(sampler, ess)
    if isinstance(found, Draws):
        return found
    logging.getLogger("bayesspline").warning(
        "The quick samplers do not serve this model, so gam is running NUTS, which is slower."
    )
    draws = sample_with_pymc(approximation, ess, rng)
    draws.route += f", since the quicker chains failed their check ({found})"
    return draws


def sample_with_pymc(approximation: Approximation, ess: int, rng: np.random.Generator) -> Draws:
    """Draws by NUTS."""
    from bayesspline.additive.inference import nuts

    covariates = [predictor.covariates for predictor in approximation.predictors]
    draws = nuts.sample(approximation.model, covariates, ess, rng)
    approximation.settle(draws)
    return draws
