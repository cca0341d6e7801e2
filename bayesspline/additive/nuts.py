"""The same model in PyMC, and the route that samples it with NUTS."""

import re
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.additive.families import Gaussian
from bayesspline.additive.model import Draws, Specification
from bayesspline.additive.predictor import Predictor
from bayesspline.pymc.blocks import Block, registry
from bayesspline.pymc.preconditioning import precondition
from bayesspline.pymc.tensors import draws_of

# PyMC has no flat block. On standardised columns this sd is flat to eight digits.
_FLAT = 1e4


def _slug(label: str, number: int) -> str:
    """A distinct name with no punctuation. nutpie misreads a comma in one."""
    return re.sub(r"\W+", "_", f"{label} {number}")


def _scale_names(model: Specification) -> list[str]:
    return [_slug(f"{scale.name} relative", k) for k, scale in enumerate(model.scales)]


def _predictor(predictor: Predictor, scales: list[Any], noise: Any, name: str) -> Any:
    """Add a predictor's coefficients to the model, and return its value at the rows."""
    sds = np.where(predictor.fixed > 0, predictor.fixed, _FLAT**-2) ** -0.5
    pieces: list[tuple[Any, Any]] = []

    def block(label: str, slots: Any, places: Any) -> Block:
        slots = np.atleast_2d(slots)[0]
        governors, fixed = predictor.governor[slots], predictor.fixed[slots] > 0
        if governors[0] < 0:
            sd = sds[slots] * (pt.where(fixed, noise, 1.0) if fixed.any() else 1.0)
        else:
            sd = noise * (
                scales[governors[0]]
                if np.ptp(governors) == 0
                else pt.stack([scales[k] for k in governors])
            )
        made = Block(_slug(f"{predictor.prefix}{label} z", len(pieces)), sd, places.shape)
        pieces.append((places, made.coef))
        return made

    eta: Any = 0.0
    free = np.flatnonzero(predictor.unpenalised)
    for term, values in predictor.rows.values.items():
        width = term.widths[0]
        columns = term.columns(values, slice(None))
        blocks = []
        for label, part in (
            (term.label, slice(width, None)),
            (f"{term.label} polynomial", slice(width if term.levels else 0)),
        ):
            if (places := predictor.places[term][..., part]).size:
                blocks.append(made := block(label, predictor.slots(term)[..., part], places))
                eta += (
                    columns[:, part] @ made.coef
                    if values.codes is None
                    else (columns[:, part] * made.coef[values.codes]).sum(axis=1)
                )
        if blocks:
            registry(pm.modelcontext(None)).append(blocks)
    if len(free):
        made = block("unpenalised", free, free)
        registry(pm.modelcontext(None)).append([made])
        eta += (
            predictor.at_rows(
                np.eye(predictor.size + predictor.count * predictor.own, predictor.size)[:, free]
            )
            @ made.coef
        )
    order = np.argsort(np.concatenate([places.ravel() for places, _ in pieces]))
    pm.Deterministic(name, pt.concatenate([coef.ravel() for _, coef in pieces])[order])
    return eta


def build(model: Specification) -> pm.Model:
    """The model, preconditioned."""
    response, family = model.response, model.family
    with pm.Model() as result:
        scales = [
            pm.HalfCauchy(name, scale.prior)
            for name, scale in zip(_scale_names(model), model.scales, strict=True)
        ]
        noise = pm.math.exp(pm.Flat("log_noise")) if model.conjugate else 1.0
        mean, *others = model.predictors
        eta = model.centre + model.unit * _predictor(mean, scales, noise, "coef") + mean.rows.offset
        extra = (
            pm.Deterministic("shape", scales[-1] ** -2)
            if family.extra == "shape"
            else model.sigma_unit * noise
        )
        if model.conjugate:
            extra = pm.Deterministic("sigma", extra)
        for predictor in others:
            extra = extra * pt.exp(
                _predictor(predictor, scales[len(mean.scales) :], 1.0, "sigma_coef")
                + predictor.rows.offset
            )
        distribution, parameters = family.pymc(response.size, eta, extra)
        y = response.y if isinstance(family, Gaussian) else response.y.astype(np.int64)
        distribution("y", **parameters, observed=y)
        if (response.power != 1).any():
            pm.Potential(
                "weights",
                ((response.power - 1) * pm.logp(distribution.dist(**parameters), y)).sum(),
            )
        precondition()
    return result


def sample(model: Specification, ess: int, rng: np.random.Generator, why: str) -> Draws:
    """Sample with NUTS, more carefully each time, until the diagnostics pass.

    The last run is kept unless it is far from passing.
    """
    import arviz as az

    built, names = build(model), _scale_names(model)
    coefs = ["coef", "sigma_coef"][: len(model.predictors)]
    for accept, length in (0.9, ess), (0.99, 2 * ess):
        trace = pm.sample(
            length,
            tune=1000,
            chains=4,
            target_accept=accept,
            model=built,
            random_seed=rng,
            compute_convergence_checks=False,
        )
        effective = min(
            float(values.min()) for values in az.ess(trace, var_names=names + coefs).values()
        )
        r_hat = max(
            float(values.max()) for values in az.rhat(trace, var_names=names + coefs).values()
        )
        divergences = int(trace.sample_stats["diverging"].sum())
        precision = (
            f"effective sample size {effective:,.0f}, R-hat {r_hat:.3f}, divergences {divergences}"
        )
        if effective > 0.4 * ess and r_hat <= 1.01 and divergences <= length / 250:
            break
    if effective < min(100, 0.4 * ess) or r_hat > 1.05 or divergences > length / 25:
        raise RuntimeError(
            f"NUTS did not converge ({precision}), so there is no fit to trust. Set tighter "
            "priors=, or simplify the model."
        )
    size = 4 * length
    log_scales = np.log([draws_of(trace, name) for name in names]).reshape(len(names), size)
    noise = np.exp(draws_of(trace, "log_noise")) if model.conjugate else np.ones(size)
    return Draws(
        log_scales, [draws_of(trace, name).T for name in coefs], noise, f"NUTS{why}", precision
    )
