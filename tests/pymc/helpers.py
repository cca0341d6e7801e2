"""Evaluating models without compiling them."""

import numpy as np
import pymc as pm
from numpy.testing import assert_allclose

from bayesspline.pymc.tensors import initial_point

MODE = "FAST_COMPILE"


def random_point(model, seed=0):
    rng = np.random.default_rng(seed)
    return {
        name: value + 0.3 * rng.normal(size=value.shape)
        for name, value in initial_point(model).items()
    }


def evaluate(model, outputs, point):
    outputs = model.replace_rvs_by_values(outputs)
    return model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode=MODE)(
        point
    )


def assert_gradient(model, mode=MODE):
    """The gradient along a random direction is the slope of the log density."""
    point, rng = random_point(model), np.random.default_rng(1)
    direction = {name: rng.normal(size=value.shape) for name, value in point.items()}
    density = model.compile_logp(mode=MODE)
    ahead, behind = (
        density({k: v + h * direction[k] for k, v in point.items()}) for h in (1e-5, -1e-5)
    )
    flat = np.concatenate([direction[value.name].ravel() for value in model.value_vars])
    assert_allclose(
        model.compile_dlogp(mode=mode)(point) @ flat, (ahead - behind) / 2e-5, rtol=1e-5
    )


def prior_trace(draws=2000, **options):
    """Prior draws, dressed as a posterior."""
    prior = pm.sample_prior_predictive(
        draws, random_seed=0, compile_kwargs={"mode": MODE}, **options
    )
    prior["posterior"] = prior.prior.to_dataset()
    return prior.drop_nodes(["prior", "prior_predictive"], errors="ignore")
