"""Curves from curves of one model, against the same arithmetic on their draws."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.pymc import Spline
from tests.pymc.helpers import prior_trace
from tests.samples import GRID, base

X, Y = base(90)
TABLE = pd.DataFrame({"x": X, "z": np.cos(9 * X), "y": Y + np.sin(np.pi * X) / 2})


@pytest.fixture(scope="module")
def model():
    return bsp.gam("y ~ s(x) + s(x, period=2) + s(z)", TABLE, ess=200)


@pytest.fixture(scope="module", params=["gam", "pymc"])
def pair(request, model):
    if request.param == "gam":
        return model.term("s(x)"), model.term("s(x, period=2)")
    with pm.Model():
        f = Spline("f", X, amplitude=0.3, polynomial_scale=0.3)
        g = Spline(
            "g", X, amplitude=0.3, polynomial_scale=0.3, basis=bsp.PeriodicSpline(2.0, n_basis=6)
        )
        trace = prior_trace(200)
    return f.prior(trace.assign(prior=trace["posterior"])), g.posterior(trace)


def test_arithmetic_is_draw_by_draw(pair):
    a, b = pair
    for deriv in 0, 1, 2:
        first, second = (curve.draws(GRID, 50, deriv) for curve in pair)
        combined = 1 - (np.float64(2) * a - b / 4) + a
        assert_allclose(
            combined.draws(GRID, 50, deriv), (deriv == 0) - first + second / 4, atol=1e-10
        )
    total = pickle.loads(pickle.dumps(a + b))
    assert_allclose(
        total.integral(1, 7.3).mean(),
        a.integral(1, 7.3).mean() + b.integral(1, 7.3).mean(),
        atol=1e-8,
    )
    assert_allclose(total.to_scipy()(GRID), a.mean(GRID) + b.mean(GRID), atol=1e-4)
    assert np.ptp((b + a).plot().lines[-1].get_xdata()) == pytest.approx(np.ptp(X))
    assert "made from others" in str(total.summary())


def test_a_ratio_against_a_reference(pair):
    a, _ = pair
    ratio, draws = a.relative_to(5.0).map(np.exp), a.draws(np.append(GRID, 5.0), 50)
    expected = np.exp(draws[:, :-1] - draws[:, -1:])
    assert_allclose(ratio.draws(GRID, 50), expected)
    assert_allclose(ratio.draws(GRID, 50, deriv=1), expected * a.draws(GRID, 50, deriv=1), 1e-6)
    band = ratio.band([5.0, 8.0], simultaneous=True)
    assert_allclose([band.lower[0], band.upper[0]], 1)
    assert_allclose(a.map(np.exp).peak().place.interval(), a.peak().place.interval(), atol=0.01)
    with pytest.raises(ValueError, match="no derivative 2"):
        ratio.band(GRID, deriv=2)


def test_curves_of_other_models_or_columns_are_refused(model):
    other = bsp.gam("y ~ s(x)", TABLE, ess=200)
    for curve in other.term("s(x)"), model.term("s(z)"):
        with pytest.raises(ValueError, match="one fit or trace"):
            model.term("s(x)") + curve
    with pytest.raises(TypeError):
        model.term("s(x)") * model.term("s(x)")
