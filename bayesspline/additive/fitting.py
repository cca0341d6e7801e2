"""`gam`: from a formula to a checked posterior."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from formulaic.utils.context import capture_context

from bayesspline import families
from bayesspline.additive.design import Covariates
from bayesspline.additive.inference import sampling
from bayesspline.additive.inference.approximation import Approximation, Draws
from bayesspline.additive.inference.merging import merged
from bayesspline.additive.inference.refinement import choose_sizes
from bayesspline.additive.model import specify
from bayesspline.additive.normal import NormalRows
from bayesspline.additive.response import Response
from bayesspline.additive.result import AdditiveModel
from bayesspline.additive.sampled import SampledModel, SampledPredictor
from bayesspline.curves.curve import Seed
from bayesspline.data import arguments
from bayesspline.lanes import LANES

_LEAST_ESS, _ESS = 100, 1000
# df costs an inverse for each draw. So for every 2,000 it takes this many, or fewer if their
# factors would take over this many multiplications.
_DF_DRAWS, _DF_COST = 192, 6e8


def gam(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    sigma: str | None = None,
    weights: Any = None,
    trials: Any = None,
    priors: Mapping[str, float] | None = None,
    select: bool = False,
    ess: int | None = None,
    route: str = "auto",
    rng: Seed = 0,
) -> AdditiveModel:
    """Fit an additive or hierarchical model, and return its full posterior.

    Parameters
    ----------
    formula
        Such as ``"y ~ z + s(x) + re(g)"``. Beside formulaic's terms it takes curves ``s(x)``,
        surfaces ``s(x, z)``, ``te(x, z)`` and ``ti(x, z)``, random effects ``re(g, slopes=x)``,
        serial noise ``ar(t)`` and ``offset(expression)``. Put awkward names in backticks.
    data
        A table. Rows with a missing value are left out.
    family
        "gaussian", "student_t", "poisson", "negative_binomial", "binomial", "bernoulli", "gamma",
        "tweedie", "beta" or "ordinal".
    sigma
        A formula for the log of the noise's sd or the family's dispersion, such as ``"~ s(x)"``.
    weights
        A column or its name: relative precisions if Gaussian, and else frequencies.
    trials
        For the binomial family, the number of trials: a number, a column or its name.
    priors
        Scales by term: of the half-Cauchy prior of a smooth or of ``re``, or of the normal prior
        of an ordinary term's coefficients.
    select
        Whether every smooth can shrink to zero, straight line and all.
    ess
        The effective sample size to reach. The default is 1,000, or as many as 2 GB of draws allow.
    route
        "auto" tries importance sampling and then Markov chains, and only if both fail their checks
        PyMC's NUTS. "nuts" skips to that.
    rng
        A seed or a generator.

    Returns
    -------
    AdditiveModel
    """
    chosen = families.find(family)
    ess = None if ess is None else arguments.whole("ess", ess, _LEAST_ESS, 100_000)
    fast = arguments.one_of("route", route, ["auto", "nuts"]) == "auto"
    rng = np.random.default_rng(rng)
    if not isinstance(priors, Mapping | None):
        raise TypeError('priors must map terms to scales, such as {"s(x)": 1.0}.')
    formulas = {"formula": formula} | ({} if sigma is None else {"sigma": sigma})
    variables = capture_context(1) or {}
    with np.errstate(all="ignore"):
        model, covariates = specify(
            formulas,
            data,
            chosen,
            weights,
            trials,
            priors or {},
            arguments.flag("select", select),
            variables,
        )
        size = sum(design.size for design in model.designs)
        ess = ess or int(np.clip(arguments.room_for(size) // 2, _LEAST_ESS, _ESS))
        arguments.refuse_large_matrix(size, 2 * ess, "The draws (lower ess=)")
        candidate = choose_sizes(*merged(model, covariates), 2 * ess)
    approximation = candidate.approximation
    if fast:
        draws = sampling.sample(approximation, candidate.centre, ess, rng)
    else:
        draws = sampling.sample_with_pymc(approximation, ess, rng)
    notes = [*candidate.notes(), *_term_notes(approximation)]
    sampled = _in_users_units(approximation, draws, model.response, covariates)
    vars(sampled)["covariates"] = covariates  # The summary need not read them again.
    return AdditiveModel(sampled, notes, copy.copy(data) if isinstance(data, dict) else data)


def _term_notes(approximation: Approximation) -> Iterator[str]:
    for predictor in approximation.predictors:
        for term, values in zip(predictor.design.terms, predictor.covariates, strict=True):
            yield from term.notes(values)


def _in_users_units(
    approximation: Approximation, draws: Draws, response: Response, covariates: Sequence[Covariates]
) -> SampledModel:
    """Keep the model and its draws, and nothing of how they were made."""
    model, predictors = replace(approximation.model, response=response), []
    theta = model.split(draws.theta)
    size = len(draws.noise)
    count = int(np.clip(_DF_COST / (approximation.cost + 1), LANES, _DF_DRAWS)) // LANES * LANES
    some = np.linspace(0, size - 1, count * max(size // (10 * _DF_DRAWS), 1)).astype(np.intp)
    for number, design in enumerate(model.designs):
        coef, unit = np.ascontiguousarray(draws.coefs[number]), 1.0 if number else model.unit
        origin, constant = model.origins[number], approximation.constants[number]
        coef *= unit
        coef[constant != 0] += origin * constant[constant != 0, None]
        degrees = approximation.degrees(number, draws.theta[:, some])
        df = [degrees[design.slots(k)].sum(axis=0) for k in range(len(design.terms))]
        fixed_link = model.family.link_given(*model.parameters_at(draws.theta)) is model.family.link
        normal = NormalRows.of(design, covariates[number], coef) if fixed_link else None
        predictors.append(
            SampledPredictor(design, coef, theta[number], unit * draws.noise, df, normal)
        )
    names = (parameter.name for parameter in model.constant_parameters)
    parameters = dict(zip(names, model.parameters_at(draws.theta), strict=True))
    if model.conjugate:
        parameters = {"sigma": draws.noise * model.sigma_unit}
    return SampledModel(model, predictors, parameters, draws.route, draws.precision)
