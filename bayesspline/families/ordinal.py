"""Categories in order, with the proportional odds of McCullagh (1980)."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy.special import logit

from bayesspline.arrays import Floats, Ints
from bayesspline.curves.sampled import sample_limits
from bayesspline.data.groups import Levels, is_factor, read_labels
from bayesspline.families.base import Family, Parameter
from bayesspline.families.links import Link, Logit, expit

_MOST_CATEGORIES = 30
# A cutpoint that stands for infinity.
_BEYOND = 1e4


@dataclass(frozen=True, eq=False)
class _ExpectedScore(Link):
    """From eta to the expected score, given draws of the cutpoints."""

    scores: Floats
    cutpoints: list[Floats]

    def inverse(self, eta: Floats) -> Floats:
        pairs = zip(np.diff(self.scores), self.cutpoints, strict=True)
        return np.asarray(self.scores[0] + sum(rise * expit(eta - cut) for rise, cut in pairs))

    def central(self, eta: Floats, unseen: Floats | None) -> Floats:
        return super().central(eta if unseen is None else eta + unseen, None)

    def limits(self, eta: Floats, tail: float) -> Floats:
        return sample_limits(self.inverse(eta), tail)


class Ordinal(Family):
    """P(y <= k) is expit(cutpoint k - eta). The parameters are the gaps between the cutpoints.

    Those are centred so that they say little about the intercept.

    Parameters
    ----------
    levels
        The categories. y holds their `scores`: the labels if they are numbers, or else 1, 2, ...
    shares
        The share of the rows in each.
    declared
        All the categories, if some may have no row. The scores then count those too.
    """

    name = "ordinal"
    link = Logit()
    needs_intercept = True

    def __init__(
        self, levels: Levels | None = None, shares: Floats | None = None, declared: Any = None
    ) -> None:
        if levels is None or shares is None:
            return
        labels, below = levels.labels, np.cumsum(shares)[:-1]
        numbers = labels.dtype.kind in "iuf" and labels.is_monotonic_increasing
        self.levels, self._marginal = levels, logit(below)
        self.scores = (
            labels.to_numpy(float)
            if numbers
            else 1.0 + (labels if declared is None else declared).get_indexer(labels)
        )
        self.dtype = int if (self.scores == self.scores.round()).all() else float
        information = below * (1 - below) * (shares[:-1] + shares[1:])
        self._weights = (information / information.sum()).tolist()
        pairs = zip(labels[1:-1], np.log(np.diff(self._marginal)).tolist(), strict=True)
        self.parameters = tuple(Parameter(f"width of {k}", start=gap) for k, gap in pairs)

    def for_response(self, values: Any, label: str) -> Self:
        labels = read_labels(values, label)
        if is_factor(values) and labels.dtype.kind != "b" and not getattr(labels, "ordered", False):
            raise ValueError(
                f"The labels in {label} have no order. Write C({label}, levels=[...]) from the "
                "lowest up, or make the column an ordered categorical."
            )
        levels = Levels.of(labels)
        if not 2 <= len(levels) <= _MOST_CATEGORIES:
            raise ValueError(
                f"{label} has {len(levels):,} values, and the ordinal family takes from 2 to "
                f'{_MOST_CATEGORIES}. For more, use family="gaussian".'
            )
        return type(self)(
            levels,
            np.bincount(levels.codes(labels)) / len(labels),
            getattr(labels, "categories", None),
        )

    def read_response(self, values: Any, label: str) -> tuple[Floats, dict[str, str]]:
        codes = self.levels.known_codes(read_labels(values, label), label)
        return self.scores[codes], {"order": " < ".join(map(str, self.levels.labels))}

    def check(self, y: Floats, size: Floats, label: str) -> None:
        """Every value is a category."""

    def observed(self, y: Floats) -> Ints:
        return np.searchsorted((self.scores[:-1] + self.scores[1:]) / 2, y)

    def _cutpoints(self, gaps: tuple[Any, ...]) -> list[Any]:
        cuts = list(accumulate(gaps, initial=0.0))
        centre = sum(weight * cut for weight, cut in zip(self._weights, cuts, strict=True))
        return [cut - centre for cut in cuts]

    def _ends(self, y: Floats, gaps: tuple[Any, ...]) -> tuple[Floats, Floats]:
        """The cutpoints below and above each y."""
        cuts = np.array(np.broadcast_arrays(-_BEYOND, *self._cutpoints(gaps), _BEYOND), y.dtype)
        cuts, codes = cuts.reshape(len(cuts), -1), self.observed(y[:, 0])
        return cuts[codes], cuts[codes + 1]

    def start(self, y: Floats, size: Floats) -> Floats:
        cuts = self._marginal - self._marginal @ self._weights
        middles = np.concatenate([cuts[:1] - 1, (cuts[:-1] + cuts[1:]) / 2, cuts[-1:] + 1])
        return np.asarray(middles[self.observed(y)])

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.asarray(np.mean(self._ends(y, parameters), axis=0))

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        low, high = self._ends(y, parameters)
        below, above = low - eta, eta - high
        # Two softplus functions, with one logarithm.
        both = (1 + np.exp(-np.abs(below))) * (1 + np.exp(-np.abs(above)))
        return np.asarray(-np.maximum(below, 0) - np.maximum(above, 0) - np.log(both))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        low, high = self._ends(y, parameters)
        return np.log(-np.expm1(low - high))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        low, high = self._ends(y, parameters)
        below, above = expit(low - eta), expit(eta - high)
        return below - above, below * (1 - below) + above * (1 - above)

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return expit(self._ends(y, parameters)[1] - eta)

    def mass(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.exp(self.log_likelihood(y, size, eta, *parameters))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        latent = rng.logistic(eta)
        codes = sum(latent > cut for cut in self._cutpoints(parameters))
        return np.asarray(self.scores[codes], self.dtype)

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        below = [0 * eta, *(pm.math.sigmoid(cut - eta) for cut in self._cutpoints(parameters))]
        shares = [high - low for low, high in pairwise([*below, 1.0])]
        return pm.Categorical, {"p": pm.math.stack(shares, axis=-1)}

    def link_given(self, *parameters: Floats) -> Link:
        return _ExpectedScore(self.scores, self._cutpoints(parameters))

    def reported(self, parameters: dict[str, Floats]) -> dict[str, Floats]:
        names = (f"cutpoint {low}|{high}" for low, high in pairwise(self.levels.labels))
        cuts = self._cutpoints((*parameters.values(),))
        return dict(zip(names, cuts, strict=True)) if parameters else {}
