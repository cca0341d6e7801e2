"""Choosing the size of each default basis, and noting those that are too small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayesspline.additive.design import Design
from bayesspline.additive.inference.approximation import Approximation
from bayesspline.additive.inference.centre import Centre, find_centre
from bayesspline.additive.inference.collapsed import Collapsed
from bayesspline.additive.inference.conjugate import Conjugate
from bayesspline.additive.inference.dispersed import Dispersed
from bayesspline.additive.inference.location_scale import LocationScale
from bayesspline.additive.inference.matched import Matched
from bayesspline.additive.inference.serial import SerialCollapsed, SerialConjugate
from bayesspline.additive.model import Specification
from bayesspline.arrays import Floats
from bayesspline.basis.base import MAX_SIZE
from bayesspline.data import arguments
from bayesspline.terms.base import Term, Values

# A default basis grows to at most this many times its first size.
_MOST_GROWTH = 16
# Shares of a basis's columns that a curve uses as degrees of freedom: few enough to go back to it,
# and enough to say so where it cannot be enlarged. Both count in the share at which it should grow.
_ROOMY, _FULL = 2 / 3, 1.2
# Residuals that run together by this many sds are more than chance.
_CLEAR = 3.5
# A variance this many times the family's makes intervals a fifth too narrow.
_OVERDISPERSED = 1.5
_LEVEL = 5e-4
# Residuals this small beside y are rounding, which no basis should follow.
_ROUNDING = 1e-6
# Longer runs of x are pooled until there are about this many.
_POOLED = 2**14

# A predictor's number, and a term's place in it.
type Place = tuple[int, int]


def runs(term: Term, values: Values, scores: Floats) -> tuple[float, float]:
    """How clearly a smooth's residuals run together, in sds, and how many functions would follow.

    The statistic is that of Zheng (1996): a sum of products of the scores of neighbouring x, here
    within each group, over its own estimate of its sd. No score meets itself or one at the same x,
    so neither overdispersion nor an outlier can make it large.
    """
    assert term.flexible is not None
    if values.multiplier is not None:
        used = np.flatnonzero(values.multiplier)
        scores, values = (scores * values.multiplier)[used], values[used]
    x = term.flexible.positions(values)
    order = np.argsort(x) if values.codes is None else np.lexsort((x, values.codes))
    group = np.zeros(len(x), np.int8) if values.codes is None else values.codes[order]
    starts = np.flatnonzero(np.append(True, (np.diff(x[order]) != 0) | (np.diff(group) != 0)))
    if values.codes is None:
        starts = starts[:: len(starts) // _POOLED + 1]
    pooled, group = np.add.reduceat(scores[order], starts), group[starts]
    ends, places = np.searchsorted(group, group, side="right"), np.arange(1, len(pooled) + 1)
    sums, squares = (np.append(0.0, np.cumsum(pooled**power)) for power in (1, 2))
    each = float(np.bincount(group)[group].mean())
    best, window = (0.0, 0.0), 1
    while window * term.flexible.n_functions < each:
        last = np.minimum(places + window, ends)
        variance = pooled**2 @ (squares[last] - squares[1:])
        z = pooled @ (sums[last] - sums[1:]) / np.sqrt(max(variance, 1e-300))
        best, window = max(best, (float(z), each / window)), 2 * window
    return best


def approximate(
    model: Specification, covariates: Sequence[Sequence[Values]], collapsed: bool = False
) -> Approximation:
    """The approximation that suits a model. It can be `collapsed` whatever that costs."""
    if not model.family.conjugate:
        return (Matched if len(model.designs) == 1 else Dispersed)(model, covariates)
    if model.designs[0].serial:
        return (SerialConjugate if model.conjugate else SerialCollapsed)(model, covariates)
    if model.conjugate:
        return Conjugate(model, covariates)
    collapsed = collapsed or Collapsed.is_affordable(model, covariates)
    return (Collapsed if collapsed else LocationScale)(model, covariates)


class _Check(NamedTuple):
    """How a smooth fares in its basis. Its `df` is for one group, and `strict` if trustworthy."""

    term: Term
    df: float
    strict: bool
    z: float
    functions: float

    def uses(self, share: float) -> bool:
        """Whether the curve itself, and not the noise, takes up more than a share of the basis."""
        return self.df > share * _room(self.term) and (self.strict or self.z > _CLEAR)


@dataclass
class Candidate:
    """A model with one choice of sizes, near its mode.

    Attributes
    ----------
    checks
        Of each smooth that may grow, or that is full.
    df
        That of each term, or of one of its groups.
    dispersion
        That of the mean's residuals, and its degrees of freedom.
    """

    approximation: Approximation
    centre: Centre
    checks: dict[Place, _Check] = field(default_factory=dict)
    df: dict[Place, float] = field(default_factory=dict)
    dispersion: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def of(
        cls,
        model: Specification,
        covariates: Sequence[Sequence[Values]],
        start: Floats | None = None,
    ) -> Candidate:
        """Find the mode, and check the smooths there."""
        approximation = approximate(model, covariates)
        centre = find_centre(approximation, start)
        self = cls(approximation, centre)
        for number, predictor in enumerate(approximation.predictors):
            design, sites = predictor.design, approximation.sites[number]
            degrees = centre.degrees[number]
            smooths = {}
            for k, term in enumerate(design.terms):
                self.df[number, k] = df = degrees[design.slots(k)].sum() / len(term.levels or [0])
                full = df > _FULL * _room(term) and not term.prior.unpenalised.all()
                if term.flexible and not term.flexible.is_saturated and (full or _may_grow(term)):
                    smooths[k] = term
            scores = None
            dispersion = 1.0, 1.0
            if not model.conjugate or any(map(_may_grow, smooths.values())):
                mode = centre.modes[number]
                residuals = sites.target - predictor.at_rows(mode[:, None])[:, 0]
                dispersion = approximation.dispersion(number, residuals, degrees.sum())
                scores = approximation.scores(number, residuals)
                if model.conjugate and residuals.std() < _ROUNDING * sites.target.std():
                    smooths = {}
            self.dispersion = self.dispersion if number else dispersion
            for k, term in smooths.items():
                strict, evidence = dispersion[0] < _OVERDISPERSED, (0.0, 0.0)
                if scores is not None and (_may_grow(term) or not strict):
                    evidence = runs(term, covariates[number][k], scores)
                self.checks[number, k] = _Check(term, self.df[number, k], strict, *evidence)
        return self

    def factors(self) -> dict[Place, int]:
        """By how much to enlarge each default basis that is too small.

        One smooth's misfit shows more faintly along the others, and in sigma's residuals. So only
        the clearest grow, and the mean's before sigma's.
        """
        for number in range(len(self.approximation.predictors)):
            checks = {
                place: check
                for place, check in self.checks.items()
                if place[0] == number and _may_grow(check.term)
            }
            least = max([2 * _CLEAR, *(check.z for check in checks.values())]) / 2
            factors = {place: 2 for place, check in checks.items() if check.uses(1)}
            for place, check in checks.items():
                if check.z > least:
                    factors[place] = 4 if check.functions > 4 * check.term.width else 2
            if factors:
                return factors
        return {}

    def notes(self) -> Iterator[str]:
        """What a summary should say of the sizes, and of the dispersion."""
        model = self.approximation.model
        for (number, _), check in self.checks.items():
            smooth = check.term.flexible
            assert smooth is not None
            if check.uses(_FULL):
                name = model.designs[number].prefix + check.term.label
                yield (
                    f"The basis of {name} may be too small. Give it a larger n_basis than "
                    f"{smooth.n_basis}."
                )
        (ratio, dof), family = self.dispersion, model.family
        remedy = family.overdispersion_remedy(model.response.size)
        if remedy and ratio > _OVERDISPERSED and chdtrc(dof, ratio * dof) < _LEVEL:
            yield (
                f"y has {ratio:.1f} times the variance that the {family.name} family allows, so "
                f"the intervals are too narrow. {remedy}."
            )


def _room(term: Term) -> float:
    """The degrees of freedom beyond which a basis is too small."""
    return term.width * (term.flexible.cramped if term.flexible else np.inf)


def _may_grow(term: Term) -> bool:
    smooth = term.flexible
    return smooth is not None and smooth.has_default_size and smooth.growth < _MOST_GROWTH


def _with_terms(
    model: Specification, covariates: Sequence[Sequence[Values]], terms: dict[Place, Term]
) -> Specification:
    designs = []
    for number, design in enumerate(model.designs):
        own = [terms.get((number, k), term) for k, term in enumerate(design.terms)]
        flat = model.family.conjugate and not number
        designs.append(Design.of(own, design.sources, covariates[number], design.prefix, flat))
    return model.with_designs(designs)


def _has_room(model: Specification, terms: dict[Place, Term], n_draws: int) -> bool:
    """Whether the model stays within its limits when some terms are replaced."""
    total = sum(design.size for design in model.designs)
    shared = [design.n_shared for design in model.designs]
    for (number, k), term in terms.items():
        design = model.designs[number]
        more = term.width * len(term.levels or [0]) - design.places[k].size
        total += more
        shared[number] += more if design.places[k].flat[0] < design.n_shared else 0
    return max(shared) <= MAX_SIZE and total <= arguments.room_for(n_draws)


def choose_sizes(
    model: Specification,
    covariates: Sequence[Sequence[Values]],
    n_draws: int,
) -> Candidate:
    """Enlarge default bases while they are too small, and undo that where it was of no use."""
    weights = model.response.size if model.family.conjugate else model.response.frequency
    first = candidate = Candidate.of(model, covariates)
    tried: dict[Place, list[Term]] = {place: [check.term] for place, check in first.checks.items()}
    terms: dict[Place, Term] = {}
    while True:
        larger = dict(terms)
        for (number, k), factor in candidate.factors().items():
            term = tried[number, k][-1]
            assert term.flexible is not None
            factor = min(factor, _MOST_GROWTH // term.flexible.growth)
            refined = term.refined(covariates[number][k], weights, factor)
            if refined and _has_room(model, larger | {(number, k): refined}, n_draws):
                larger[number, k] = refined
                tried[number, k].append(refined)
        if larger == terms:
            break
        terms = larger
        candidate = Candidate.of(
            _with_terms(model, covariates, terms), covariates, candidate.centre.theta
        )
    needed = {}
    for place, term in terms.items():
        df = candidate.df[place]
        needed[place] = next((one for one in tried[place] if df < _ROOMY * _room(one)), term)
    if needed == terms:
        return candidate
    if all(term is tried[place][0] for place, term in needed.items()):
        return first
    return Candidate.of(_with_terms(model, covariates, needed), covariates, candidate.centre.theta)
