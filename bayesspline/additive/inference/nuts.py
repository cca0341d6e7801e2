"""The same model in PyMC, and the route that samples it with NUTS."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.additive.design import Design
from bayesspline.additive.inference.approximation import Draws
from bayesspline.additive.inference.predictor import Predictor
from bayesspline.additive.model import Specification
from bayesspline.arrays import Ints
from bayesspline.pymc.coordinates import add_coefficients
from bayesspline.pymc.preconditioning import precondition
from bayesspline.pymc.prior import Block, CoefficientPrior, Correlated
from bayesspline.pymc.tensors import draws_of
from bayesspline.terms.base import Values

# PyMC has no flat block. On standardised columns this sd is flat to eight digits.
_FLAT = 1e4
_COEFS = "coef", "sigma_coef"


def _slug(label: str, number: int) -> str:
    """A distinct name with no punctuation. nutpie misreads a comma in one."""
    return re.sub(r"\W+", "_", f"{label} {number}")


def _names(model: Specification) -> list[str]:
    return [_slug(f"{one.name} relative", k) for k, one in enumerate(model.hyperparameters)]


def _prior_sd(design: Design, slots: Ints, scales: list[Any], noise: Any) -> Any:
    """The prior sds of some coefficients, as one value if they are all alike."""
    known, loadings = (design.fixed + design.weak_sd**-2.0)[slots], design.loadings[slots]
    if not loadings.any():
        sd = np.where(known > 0, known, _FLAT**-2) ** -0.5
        return sd * pt.where(known > 0, noise, 1.0) if known.any() else sd
    if (loadings == loadings[0]).all() and (known == known[0]).all():
        known, loadings = known[0], loadings[0]
    used = np.flatnonzero(np.atleast_2d(loadings).any(axis=0))
    if loadings.ndim == len(used) == 1 and not known:
        return noise * scales[used[0]] * loadings[used[0]] ** -0.5
    return noise * (known + sum(loadings[..., k] * scales[k] ** -2 for k in used)) ** -0.5


def _add_predictor(predictor: Predictor, scales: list[Any], noise: Any, name: str) -> Any:
    """Add a predictor's coefficients to the model, and return its value less the offset."""
    design = predictor.design
    pieces: list[tuple[Ints, Any]] = []

    def add(label: str, blocks: list[Ints], partials: Sequence[Any] = ()) -> Any:
        """A variable for the coefficients at some blocks of places. The last may be correlated."""
        sds = [_prior_sd(design, np.atleast_2d(places)[0], scales, noise) for places in blocks]
        kinds = [Block(own.shape[-1]) for own in blocks]
        if partials:
            kinds[-1], sds[-1] = (
                Correlated(kinds[-1].width),
                pt.concatenate([sds[-1], pt.stack(partials)]),
            )
        prior = CoefficientPrior(tuple(kinds), blocks[0].shape[:-1])
        coef = add_coefficients(_slug(f"{design.prefix}{label}", len(pieces)), prior, sds)
        pieces.append((np.concatenate(blocks, axis=-1), coef))
        return coef

    eta: Any = 0.0
    free_columns, free_places = [], []
    for k, (term, values) in enumerate(zip(design.terms, predictor.covariates, strict=True)):
        columns, prior, places = term.columns(values), term.prior, design.places[k]
        scaled, correlated = (
            prior.loadings.any(axis=1),
            np.isin(range(term.width), prior.correlated),
        )
        # A spline's penalised coefficients go first. Groups need blocks of their own for the rest.
        last = scaled & ~correlated & (prior.loadings == prior.loadings[-1:]).all(axis=1)
        rest = (scaled | bool(term.levels)) & ~last & ~correlated
        if parts := [part for part in (last, rest, correlated) if part.any()]:
            coef = add(
                term.label,
                [places[..., part] for part in parts],
                design.values_of(prior.correlations, scales),
            )
            own = np.hstack([columns[:, part] for part in parts])
            eta += own @ coef if values.codes is None else (own * coef[values.codes]).sum(axis=1)
        if not term.levels:
            free_columns.append(columns[:, ~scaled])
            free_places.append(places[~scaled])
    if len(free := np.concatenate(free_places)):
        eta += np.hstack(free_columns) @ add("unpenalised", [free])
    order = np.argsort(np.concatenate([places.ravel() for places, _ in pieces]))
    pm.Deterministic(name, pt.concatenate([coef.ravel() for _, coef in pieces])[order])
    return eta


def build(model: Specification, covariates: Sequence[Sequence[Values]]) -> pm.Model:
    """The model, preconditioned."""
    response, family = model.response, model.family
    mean, *others = (Predictor(*pair) for pair in zip(model.designs, covariates, strict=True))
    with pm.Model() as result:
        pairs = zip(_names(model), model.hyperparameters, strict=True)
        scales = model.split([one.pymc(pm, name) for name, one in pairs])
        noise = pm.math.exp(pm.Flat("log_noise")) if model.conjugate else 1.0
        eta = model.unit * _add_predictor(mean, scales[0], noise, _COEFS[0])
        eta += model.centre + mean.offset
        named = zip(model.constant_parameters, model.parameter_values(scales[-1]), strict=True)
        parameters = [pm.Deterministic(one.name, value) for one, value in named]
        if others:
            log_scale = _add_predictor(others[0], scales[1], 1.0, _COEFS[1]) + others[0].offset
            parameters.insert(0, family.parameters[0].value(model.sigma_unit * pt.exp(log_scale)))
        elif model.conjugate:
            parameters = [pm.Deterministic("sigma", model.sigma_unit * noise)]
        if k := mean.design.serial:
            # Each row's density is that given the row before it.
            series, (sigma,) = mean.design.series(mean.covariates), parameters
            (correlation,) = mean.design.values_of(mean.design.terms[k].prior.others, scales[0])
            carried = correlation**series.finite_gaps * np.isfinite(series.gaps)
            sd = family.normal_sd(response.size, sigma)
            eta += carried * sd * ((response.y - eta) / sd)[series.previous]
            parameters = [sigma * pt.sqrt(1 - carried**2)]
        distribution, given = family.pymc(pm, response.size, eta, *parameters)
        y: Any = family.observed(response.y)
        distribution("y", **given, observed=y)
        if (response.frequency != 1).any():
            densities = pm.logp(distribution.dist(**given), y)
            pm.Potential("weights", ((response.frequency - 1) * densities).sum())
        precondition()
    return result


def sample(
    model: Specification, covariates: Sequence[Sequence[Values]], ess: int, rng: np.random.Generator
) -> Draws:
    """Sample with NUTS, more carefully each time, until the diagnostics pass.

    The last run is kept unless it is far from passing.
    """
    import arviz as az

    built, names = build(model, covariates), _names(model)
    coefs = list(_COEFS[: len(model.designs)])
    for accept, length in (0.9, ess), (0.99, 2 * ess):
        trace = pm.sample(
            length,
            tune=1000,
            chains=4,
            # More processes would need a __main__ guard, and a worker may not start any.
            cores=1,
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
    pairs = zip(names, model.hyperparameters, strict=True)
    theta = np.reshape([one.theta(draws_of(trace, name)) for name, one in pairs], (-1, size))
    noise = np.exp(draws_of(trace, "log_noise")) if model.conjugate else np.ones(size)
    return Draws(theta, [draws_of(trace, name).T for name in coefs], noise, "NUTS", precision)
