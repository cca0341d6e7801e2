"""`Spline` with two inputs."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from bayesspline.pymc import Spline, precondition
from tests.additive.test_surfaces import bumps
from tests.pymc.helpers import MODE, evaluate, random_point

TABLE = bumps(200)


def build(x=TABLE.x):
    with pm.Model() as model:
        data = pm.Data("x", x.to_numpy())
        f = Spline("f", [data, TABLE.z], amplitude=[0.5, 0.3], polynomial_scale=3.0, center=True)
        pm.Normal("y", pm.Deterministic("mu", f(data, TABLE.z)), 0.2, observed=TABLE.y)
        precondition()
    return model, f


def test_at_given_amplitudes_the_posterior_is_the_dense_one():
    model, f = build()
    X, prior = f._term.at(TABLE[["x", "z"]].to_numpy()), f._term.prior
    precision = X.T @ X / 0.04 + np.diag(prior.loadings @ [4, 1 / 0.09] + prior.unpenalised / 9)
    mean = np.linalg.solve(precision, X.T @ TABLE.y / 0.04)
    heights = []
    for seed in range(3):
        point = random_point(model, seed)
        mu, plain = evaluate(model, [model["mu"], f([TABLE.x, TABLE.z])], point)
        assert_allclose(mu, plain)
        gap = np.linalg.lstsq(X, mu)[0] - mean
        heights.append(model.compile_logp(mode=MODE)(point) + gap @ precision @ gap / 2)
    assert_allclose(heights, heights[0], rtol=0, atol=1e-6)
    (centre,) = evaluate(model, [model["mu"]], {key: 0 * value for key, value in point.items()})
    assert_allclose(centre, X @ mean, rtol=0, atol=1e-3)


def test_draws_are_read_as_a_surface_and_refused_for_other_knots():
    model, f = build()
    trace = pm.sample_prior_predictive(
        20, model=model, random_seed=0, compile_kwargs={"mode": MODE}
    )
    assert_allclose(f.prior(trace).mean(), trace.prior["mu"].mean(["chain", "draw"]), atol=1e-9)
    assert np.isfinite(f.prior(trace).slice(z=0.5).band([0.2, 0.4]).upper).all()
    with pytest.raises(ValueError, match="other knots"):
        build(TABLE.x**2)[1].prior(trace)
