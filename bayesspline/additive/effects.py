"""How large each term's effect is, and how clear."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bayesspline.additive.curves import SampledTerm, sampled_terms
from bayesspline.additive.matrix import Matrix
from bayesspline.additive.sampled import SampledModel
from bayesspline.arrays import Floats, Ints
from bayesspline.data import arguments

# About so many rows and draws give the size of an effect.
_ROWS, _DRAWS = 2000, 400
# About the most values that are copied for one term.
_HELD = 2**23
# More coefficients than this are tested as if they were independent.
_JOINT = 48
# Degrees of freedom at which an F test is a chi-squared one.
_KNOWN_SIGMA = 1e7


class Effect(NamedTuple):
    """A term's draws of its size and of its df, and the p-value of no effect."""

    size: Floats
    df: Floats
    p: float


def _p_value(coef: Floats, df: float, dof: float, contrasts: bool) -> float:
    """A Wald test with the posterior covariance, on the effective degrees of freedom.

    With no effect, each coefficient's squared mean over its variance averages its share of those.
    `dof` is the residuals'. Many coefficients are taken as independent, after those that are
    `contrasts` with one level have been made deviations from the mean of all.
    """
    count, effective = len(coef), coef.shape[1] / 2
    if count <= min(effective / 4, np.inf if contrasts else _JOINT):
        scores = coef.mean(axis=1) / coef.std(axis=1)
        correlation = np.atleast_2d(np.corrcoef(coef)) + 1e-9 * np.eye(count)
        # The inverse of an estimated covariance is too large.
        statistic = scores @ np.linalg.solve(correlation, scores) * (1 - (count + 1) / effective)
    else:
        if contrasts:
            coef = np.vstack([0 * coef[0], coef])
            precisions = 1 / (coef - coef.mean(axis=0)).var(axis=1)
            coef = coef - precisions @ coef / precisions.sum()
        statistic = np.sum(coef.mean(axis=1) ** 2 / coef.var(axis=1)) * (
            df / len(coef) if contrasts else 1
        )
    # So much comes from the Monte Carlo error of the means.
    statistic, df = max(statistic - (count - df) / effective, 0.0), max(df, 1.0)
    return float(fdtrc(df, dof, statistic / df / (1 - 2 / dof)))


def _size(one: SampledTerm, columns: Ints | slice, coef: Floats) -> Floats:
    """Draws of the root mean square of the effect, over the rows that it acts on."""
    values = one.values
    rows = np.arange(len(values.x)) if not one.by_level else np.flatnonzero(values.multiplier)  # type: ignore[arg-type]
    if len(rows) > _ROWS and one.k:
        rows = np.random.default_rng(0).choice(rows, _ROWS, replace=False)
    values, coef = values[rows], np.ascontiguousarray(coef[:, :: coef.shape[1] // _DRAWS or 1])
    basis = one.term.columns(values)[:, columns]
    centre = values.multiplier is None
    if values.codes is None:
        basis = basis - centre * basis.mean(axis=0)
        return np.sqrt(np.abs(np.sum(coef * (basis.T @ basis @ coef), axis=0)) / len(basis))
    effects = Matrix(basis[:, :0], [(basis, values.codes * one.term.width)]) @ coef
    return np.sqrt(np.mean((effects - centre * effects.mean(axis=0)) ** 2, axis=0))


def _effects(one: SampledTerm, dof: float) -> Iterator[tuple[str, Effect]]:
    predictor, term = one.predictor, one.term
    places = predictor.design.places[one.k].ravel()
    # Among very many coefficients, the errors of fewer draws average out.
    step = min(len(places) * predictor.coef.shape[1] // _HELD + 1, predictor.coef.shape[1] // 100)
    coef = predictor.coef[places, :: max(step, 1)]
    if one.k:
        df, fixed = predictor.df[one.k], bool(term.levels) and not term.is_random
        tested = coef
        if term.is_random:
            # What all the groups share, other terms could hold as well.
            groups = coef.reshape(-1, term.width, coef.shape[1])
            tested = (groups - groups.mean(axis=0))[len(groups) * term.width <= _JOINT :]
        p = _p_value(tested.reshape(-1, coef.shape[1]), df.mean(), dof, contrasts=fixed)
        yield one.name, Effect(_size(one, slice(None), coef), df, p)
        return
    owners = np.array(term.owners)
    for owner in dict.fromkeys(name for name in term.owners if name != "1"):
        own = np.flatnonzero(owners == owner)
        p = _p_value(coef[own], len(own), dof, contrasts=True)
        effect = Effect(_size(one, own, coef[own]), np.array([1.0 * len(own)]), p)
        yield predictor.design.prefix + owner, effect


def term_effects(model: SampledModel) -> dict[str, Effect]:
    """The effect of each term but the intercept, by its name."""
    terms = (one for one in sampled_terms(model) if one.term.width)
    dof, specification = _KNOWN_SIGMA, model.specification
    if specification.conjugate:
        dof = max(
            len(specification.response.y) - sum(df.mean() for df in model.predictors[0].df), 3
        )
    return dict(pair for one in terms for pair in _effects(one, dof))


def tabulate_effects(effects: dict[str, Effect], prob: float) -> pd.DataFrame:
    """A row for each: the median and interval of its size, its median df and its p-value."""
    tail = arguments.tail(prob)
    rows = [
        [*np.quantile(size, [0.5, tail, 1 - tail]), np.median(df), p]
        for size, df, p in effects.values()
    ]
    return pd.DataFrame(rows, list(effects), ["size", "lower", "upper", "df", "p"], float)
