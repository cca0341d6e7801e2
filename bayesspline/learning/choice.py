"""Which parts to add to the textbook model: those asked for, and those that the data call for."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayesspline.data import arguments
from bayesspline.learning.parts import Correlation, NoiseWalk, RoughnessWalk
from bayesspline.learning.structure import Kind, Learnt, learn
from bayesspline.learning.variational import UnsettledError
from bayesspline.smoothing.lam import Smoothing

_NOISES: dict[str, Kind] = {"varying": NoiseWalk, "correlated": Correlation}
# The log evidence that a part must add. A short cycle can pass for correlated noise.
_COSTS: dict[Kind, float] = {NoiseWalk: 3.0, RoughnessWalk: 3.0, Correlation: 5.0}
# Innovations are not white if they fail a test at this level, with an autocorrelation above this.
_LEVEL, _CLEAR = 1e-3, 0.3
LEAST_ROWS, MOST_ROWS = 8, 100_000


class Request(NamedTuple):
    """The parts that a model must have, and those that it may."""

    needed: tuple[Kind, ...]
    optional: tuple[Kind, ...]

    @classmethod
    def read(cls, noise: Any, adaptive: Any) -> "Request":
        """Interpret the arguments `noise` and `adaptive`."""
        given = list(noise) if isinstance(noise, list | tuple | set) and noise else [noise]
        names = {arguments.one_of("noise", name, ["auto", "constant", *_NOISES]) for name in given}
        if len(names) > 1 and not names <= set(_NOISES):
            raise ValueError('In noise=, "auto" and "constant" each go alone.')
        needed = [kind for name, kind in _NOISES.items() if name in names]
        optional = list(_NOISES.values()) if "auto" in names else []
        if isinstance(adaptive, str):
            arguments.one_of("adaptive", adaptive, ["auto"])
            optional.append(RoughnessWalk)
        elif arguments.flag("adaptive", adaptive):
            needed.append(RoughnessWalk)
        return cls(tuple(needed), tuple(optional))


def innovations_are_white(learnt: Learnt) -> bool:
    """Whether the noise's model explains the residuals, by the test of Ljung and Box (1978)."""
    process, series = learnt.process, learnt.process.series
    typical = process.shapes.average()
    residuals = series.y - process.mean(series.x, learnt.rho, learnt.weights, 0)
    residuals *= np.sqrt(series.weights) / np.exp(series.at(series.x, typical.log_sd)[:, 0])
    exponent = -typical.decay * series.rows[0][1:]
    shocks = (residuals[1:] - np.exp(exponent) * residuals[:-1]) / np.sqrt(-np.expm1(2 * exponent))
    n, lags = len(shocks), np.arange(1, np.clip(len(shocks) // 4, 2, 24) + 1)
    correlations = np.array([shocks[lag:] @ shocks[:-lag] for lag in lags]) / (shocks @ shocks)
    statistic = n * (n + 2) * np.sum(correlations**2 / (n - lags))
    return bool(chdtrc(len(lags) - 1, statistic) > _LEVEL or correlations.max() < _CLEAR)


def _obstacle(textbook: Smoothing) -> str | None:
    """Why nothing can be learnt from these data, if that is so."""
    distinct = len(textbook.model.observations.x)
    if distinct < LEAST_ROWS:
        return f"noise= and adaptive= need {LEAST_ROWS} distinct x, but there are {distinct}"
    if textbook.model.noiseless:
        return "y lies exactly on a curve with no penalty, so it has no noise or roughness to learn"
    return None


def check_size(distinct: int) -> None:
    """Refuse data that would take many minutes."""
    if distinct > MOST_ROWS:
        raise ValueError(
            f"noise= and adaptive= take up to {MOST_ROWS:,} distinct x, but there are "
            f"{distinct:,}. Round x, or fit without them."
        )


def _best(textbook: Smoothing, request: Request) -> Learnt | None:
    best, most = None, -np.inf if request.needed else textbook.log_total()
    for count in range(not request.needed, len(request.optional) + 1):
        for added in combinations(request.optional, count):
            learnt = learn(textbook, request.needed + added)
            score = learnt.log_total - sum(_COSTS[kind] for kind in added)
            # A freer noise must not swallow what belongs to the curve.
            frees_noise = not set(added).isdisjoint(_NOISES.values())
            if score > most and (not frees_noise or innovations_are_white(learnt)):
                best, most = learnt, score
    return best


def choose(textbook: Smoothing, request: Request) -> Learnt | None:
    """The model whose log evidence most exceeds its parts' costs. None is the textbook model."""
    if obstacle := _obstacle(textbook):
        if request.needed:
            raise ValueError(f"{obstacle}. Fit without them.")
        return None
    try:
        return _best(textbook, request)
    except UnsettledError:
        # With one model missing, another could win by explaining what that one would have.
        if request.optional:
            return choose(textbook, request._replace(optional=()))
        raise ValueError(
            "The posterior of this model did not settle, as can happen where y has no noise over "
            "much of x. Ask for less in noise= and adaptive=."
        ) from None
