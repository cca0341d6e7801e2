"""After `precondition`, a curve's coordinates are near a standard normal, given all the rest."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.pymc import Spline, precondition
from bayesspline.pymc.tensors import initial_point
from tests.pymc.helpers import MODE
from tests.samples import base, truth

X, Y = base(200)
BASIS = bsp.BSpline(n_basis=8)


def geometry(model, **others):
    """The gradient in f's coordinates where they are 0, and the eigenvalues of their precision."""
    point = initial_point(model) | {name: np.asarray(value) for name, value in others.items()}
    slope, size = model.compile_dlogp([model["f_coef"]], mode=MODE), point["f_coef_z__"].size

    def gradient(z):
        return slope(point | {"f_coef_z__": z})

    precision = np.array([gradient(-step) - gradient(step) for step in 1e-4 * np.eye(size)]) / 2e-4
    return gradient(np.zeros(size)), np.linalg.eigvalsh(precision)


@pytest.mark.parametrize("likelihood", ["poisson", "binomial"])
def test_the_centre_is_found_far_from_the_starting_point(likelihood):
    rng, signal = np.random.default_rng(0), 4 + truth(X / 10)
    with pm.Model() as model:
        f = Spline("f", X, amplitude=1.0, polynomial_scale=10, basis=BASIS)
        if likelihood == "poisson":
            pm.Poisson("y", pm.math.exp(f(X)), observed=rng.poisson(np.exp(signal)))
        else:
            successes = rng.binomial(500, 1 / (1 + np.exp(-signal)))
            pm.Binomial("y", 500, logit_p=f(X), observed=successes)
        precondition()
    gradient, eigenvalues = geometry(model)
    assert_allclose(gradient, 0, atol=0.05)
    assert_allclose(eigenvalues, 1, rtol=0.02)


def test_the_coordinates_follow_sigma():
    with pm.Model() as model:
        f = Spline("f", X, amplitude=1.0, polynomial_scale=10, basis=BASIS)
        pm.Normal("y", f(X), pm.HalfNormal("sigma"), observed=Y)
        precondition()
    for sigma in 0.05, 0.2, 1.0:
        gradient, eigenvalues = geometry(model, sigma_log__=np.log(sigma))
        assert_allclose(gradient, 0, atol=0.05)
        assert_allclose(eigenvalues, 1, rtol=0.02)


def test_the_coordinates_follow_a_curve_that_sets_the_noise():
    """The noise's curve comes second in the model, so it must also be moved ahead of f."""
    with pm.Model() as model:
        f = Spline("f", X, amplitude=1.0, polynomial_scale=10, basis=BASIS)
        g = Spline("g", X, amplitude=0.3, polynomial_scale=3, basis=BASIS)
        pm.Normal("y", f(X), pm.math.exp(g(X)), observed=Y)
        precondition()
    for level in -6.0, 6.0:  # In posterior sds, which changes the noise's precision 1.8-fold.
        assert_allclose(geometry(model, g_coef_z__=level * np.eye(8)[6])[1], 1, rtol=0.15)
