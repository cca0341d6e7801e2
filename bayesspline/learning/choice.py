"""Which parts to add to the textbook model: those asked for, and those that the data call for.

The rule is that a part must add more log evidence than its cost. Quick tests of the textbook fit
say which models are worth the fitting.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, PerCurve
from bayesspline.learning import outliers, screen, sketch, whiteness
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.parts import Correlation, Kind, NoiseWalk, RoughnessWalk
from bayesspline.learning.request import Request
from bayesspline.learning.search import Search
from bayesspline.learning.sums import Sums, residual_sums
from bayesspline.learning.variational import UnsettledError
from bayesspline.smoothing.lam import MarginalLikelihood, Smoothing

LEAST_CASES = 10
# A curve that keeps this share of the textbook model's df has lost nothing to the noise.
_KEPT_DF = 0.8
# A test of the roughness that comes this near to rejecting hints at a sharp feature.
_HINT = 3.0


class _Terms(NamedTuple):
    """The terms on which a part is added.

    One fault can mask another. So once any test rejects, a part is on offer if its own test
    comes within `slack` of that.
    """

    cost: float
    test: Callable[[Sums], Floats]
    slack: float


_TERMS: dict[Kind, _Terms] = {
    NoiseWalk: _Terms(3.0, screen.uneven_noise, 3.0),
    RoughnessWalk: _Terms(3.0, screen.uneven_roughness, np.inf),
    # A short cycle can pass for correlated noise.
    Correlation: _Terms(5.0, screen.serial_noise, 1.0),
}


def can_learn(model: MarginalLikelihood) -> PerCurve:
    """Whether there are enough rows, with some noise, to learn from."""
    data = model.observations
    enough = (data.count >= LEAST_CASES) & (data.distinct > model.solver.null_size)
    return enough & np.logical_not(model.noiseless)


def suspect(sums: Sums, request: Request) -> np.ndarray:
    """For each curve, whether `choose` would look beyond the textbook model."""
    return np.any([_TERMS[kind].test(sums) > 0 for kind in request.optional], axis=0)


def _margins(textbook: Smoothing, kinds: Iterable[Kind]) -> dict[Kind, float]:
    """How far each part's test is beyond rejecting the textbook model."""
    data, solver = textbook.model.observations, textbook.model.solver
    knots = cases = data.x[None], data.y[None], data.weights[None]
    if data.replicated:
        knot, deviation, weights = data.cases
        cases = data.x[None, knot], data.y[None, knot] + deviation, weights[None]
    dissected = solver.dissect(np.array([textbook.mean_rho]))
    sums = residual_sums(knots, np.array([data.distinct]), cases, dissected)
    return {kind: _TERMS[kind].test(sums)[0] for kind in kinds}


def _without_outliers(textbook: Smoothing, margins: dict[Kind, float]) -> dict[Kind, float]:
    """The tests' margins, less what gross outliers alone have added to them."""
    if textbook.model.observations.count > sketch.SHORT:
        return margins
    cleaned = outliers.without_outliers(textbook)
    without = margins if cleaned is textbook else _margins(cleaned, margins)
    return {kind: min(margin, without[kind]) for kind, margin in margins.items()}


def _swallows(learnt: Learnt, textbook: Smoothing) -> bool:
    """Whether a freer noise has taken what belongs to the curve, such as a short cycle."""
    if whiteness.explains_residuals(learnt.typical(sketch.blocks(learnt.series))):
        return False
    typical = learnt.typical(learnt.series)
    return bool(learnt.series.df(typical.shapes)[0] < _KEPT_DF * textbook.typical_df())


def choose(textbook: Smoothing, request: Request) -> Learnt | None:
    """The model whose log evidence most exceeds its parts' costs. None is the textbook model.

    If a model that the tests call for cannot be fitted, this raises UnsettledError, since another
    could win by explaining what that one would have.
    """
    if not can_learn(textbook.model):
        if request.insists:
            raise nothing_to_learn(textbook.model)
        return None
    margins = _margins(textbook, request.optional) if request.optional else {}
    sharp = margins.get(RoughnessWalk, 0.0) > -_HINT
    if any(margin > 0 for margin in margins.values()):
        margins = _without_outliers(textbook, margins)
    if not (request.insists or any(margin > 0 for margin in margins.values())):
        return None
    return _best(Search(textbook, sharp), textbook, request, margins)


def _best(
    search: Search, textbook: Smoothing, request: Request, margins: dict[Kind, float]
) -> Learnt | None:
    """Fit the models that the tests' margins put on offer, and compare them."""
    rejected = {kind for kind, margin in margins.items() if margin > 0}
    offered = [kind for kind, margin in margins.items() if margin > -_TERMS[kind].slack]
    walks = [kind for kind in offered if kind is not Correlation]
    # Correlation competes with the curve for the same wiggles, so its two cases are fitted apart.
    trials = [walks] if request.insists or rejected - {Correlation} else []
    trials += [offered] if Correlation in offered else []
    best, most = None, -np.inf if request.insists else search.textbook_evidence()
    while trials:
        trial = trials.pop()
        costs = {kind: _TERMS[kind].cost - kind.favour(search.series) for kind in trial}
        try:
            learnt = search.best([*request.needed, *trial], costs)
        except UnsettledError:
            if RoughnessWalk in rejected or RoughnessWalk not in trial:
                raise
            trials.append([kind for kind in trial if kind is not RoughnessWalk])
            continue
        added = {kind for kind in trial if learnt.has(kind)}
        score = learnt.log_total - sum(costs[kind] for kind in added)
        if score <= most or not (added or request.insists):
            continue
        if added <= {RoughnessWalk} or not _swallows(learnt, textbook):
            best, most = learnt, score
        elif Correlation not in trial and (request.insists or RoughnessWalk in trial):
            trials.append([kind for kind in trial if kind is not NoiseWalk])
    return best and best.refined()


def choose_what_settles(textbook: Smoothing, request: Request) -> Learnt | None:
    """`choose`, with only the parts that are needed if it cannot compare the others."""
    with suppress(UnsettledError):
        return choose(textbook, request)
    try:
        return choose(textbook, request._replace(optional=()))
    except UnsettledError:
        raise ValueError(
            "The posterior of this model did not settle, as can happen where y has no noise over "
            "much of x. Ask for less in noise= and adaptive=."
        ) from None


def nothing_to_learn(model: MarginalLikelihood) -> ValueError:
    """The error for data that fail `can_learn`."""
    data = model.observations
    reason = (
        "y lies exactly on a curve with no penalty, so it has no noise or roughness to learn"
        if model.noiseless
        else f"noise= and adaptive= need {LEAST_CASES} rows and {model.solver.null_size + 1} "
        f"distinct x, but there are {data.count} and {data.distinct}"
    )
    return ValueError(f"{reason}. Fit without them.")
