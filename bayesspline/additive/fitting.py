"""`gam`: from a formula to a checked posterior."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from formulaic.utils.context import capture_context

from bayesspline.additive import importance
from bayesspline.additive.approximation import Approximation
from bayesspline.additive.drawn import Drawn
from bayesspline.additive.families import FAMILIES
from bayesspline.additive.model import Draws, Specification
from bayesspline.additive.response import read_frame
from bayesspline.additive.result import AdditiveModel
from bayesspline.arrays import Floats
from bayesspline.curves.curve import Seed
from bayesspline.data import arguments
from bayesspline.single import adequacy

# A default basis doubles, up to this many times its first size.
_MOST_GROWTH = 16
# A smooth that uses more than this share of its columns as degrees of freedom is cramped.
_CRAMPED = 0.75


def gam(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    sigma: str | None = None,
    weights: Any = None,
    trials: Any = None,
    priors: Mapping[str, float] | None = None,
    ess: int = 1000,
    route: str = "auto",
    rng: Seed = 0,
) -> AdditiveModel:
    """Fit an additive or hierarchical model, and return its full posterior.

    Parameters
    ----------
    formula
        Such as ``"y ~ z + s(x) + re(g)"``. Beside formulaic's terms it takes ``re(g)`` for random
        intercepts, ``offset(expression)``, and ``s(x)`` with the options `n_basis`, `basis`,
        `penalty`, `period`, `lam`, and `by` or `groups`. Put awkward names in backticks.
    data
        A table. Rows with a missing value are left out.
    family
        "gaussian", "poisson", "negative_binomial", "binomial" or "bernoulli".
    sigma
        A formula for the log of the Gaussian noise's sd, such as ``"~ s(x)"``.
    weights
        A column or its name: relative precisions if Gaussian, and else frequencies.
    trials
        For the binomial family, the number of trials: a number, a column or its name.
    priors
        Scales by term: of the half-Cauchy prior of a smooth or of ``re``, or of the normal prior
        of an ordinary term's coefficients.
    ess
        The effective sample size to reach.
    route
        "auto" tries importance sampling, and uses NUTS if its check fails. "nuts" skips to it.
    rng
        A seed or a generator.

    Returns
    -------
    AdditiveModel
    """
    chosen = FAMILIES[arguments.one_of("family", family, FAMILIES)]
    ess = arguments.whole("ess", ess, 100, 100_000)
    fast = arguments.one_of("route", route, ["auto", "nuts"]) == "auto"
    rng = np.random.default_rng(rng)
    if not isinstance(priors, Mapping | None):
        raise TypeError('priors must map terms to scales, such as {"s(x)": 1.0}.')
    scales = {
        name: arguments.positive(f"priors[{name!r}]", scale)
        for name, scale in (priors or {}).items()
    }
    frame = read_frame(data)
    model = Specification(
        formula, frame, chosen, sigma, weights, trials, scales, capture_context(1) or {}
    )
    growth: dict[str, int] = {}
    with np.errstate(all="ignore"):
        while True:
            arguments.refuse_large_matrix(
                sum(p.size + p.count * p.own for p in model.predictors),
                2 * ess,
                "The draws (lower ess=)",
            )
            approximation = Approximation(model)
            margins, centre = importance.find_margins(approximation, rng)
            grow, notes = _too_small(approximation, centre, growth, rng)
            if not grow:
                break
            growth |= {name: 2 * growth.get(name, 1) for name in grow}
            model.build(growth)
        draws: Draws | str = ""
        if fast and not (approximation.varying and any(p.blocked for p in model.predictors)):
            draws = importance.sample(approximation, margins, ess, rng)
    if isinstance(draws, str):
        if fast:
            logging.getLogger("bayesspline").warning(
                "The fast route does not serve this model, so gam is running NUTS, which is slower."
            )
        from bayesspline.additive import nuts

        draws = nuts.sample(
            model, ess, rng, draws and f", since importance sampling failed its check ({draws})"
        )
        approximation.settle(draws)
    columns = [*dict.fromkeys([*model.columns, *filter(None, [model.trials])])]
    return AdditiveModel(Drawn(approximation, draws, frame[columns].copy(deep=False)), notes)


def _too_small(
    approximation: Approximation,
    centre: Floats,
    growth: Mapping[str, int],
    rng: np.random.Generator,
) -> tuple[list[str], list[str]]:
    """The default bases that must grow, and notes on those that are cramped and cannot."""
    grow, notes = [], []
    for number, predictor in enumerate(approximation.model.predictors):
        residuals = None
        for term, (df,) in zip(
            predictor.terms, approximation.degrees(number, centre[:, None]), strict=True
        ):
            if term.basis is None or term.basis.n_basis >= term.places:
                continue
            name, values = predictor.prefix + term.label, predictor.rows.values[term]
            cramped = df > (_CRAMPED if term.may_grow else 0.9) * predictor.places[term].size
            if term.may_grow and not cramped and term.levels is None and number == 0:
                residuals = (
                    approximation.residuals(0, approximation.mode(centre, rng))
                    if residuals is None
                    else residuals
                )
                factor = np.ones(len(values.x)) if values.factor is None else values.factor
                rows = np.flatnonzero(factor)
                weights = approximation.sites[0].weights[rows] * factor[rows] ** 2
                chance = adequacy.lack_of_fit(
                    term.basis.ppform,
                    df,
                    values.x[rows],
                    residuals[rows] / factor[rows],
                    weights,
                    # A run of equal counts has no scatter, but its family says what it might have.
                    1e-100 if approximation.gaussian else 1.0,
                )
                cramped = chance < adequacy.LEVEL
            if cramped and term.may_grow and growth.get(name, 1) < _MOST_GROWTH:
                grow.append(name)
            elif cramped:
                notes.append(
                    f"The basis of {name} may be too small. Give it a larger n_basis than "
                    f"{term.basis.n_basis}."
                )
    return grow, notes
