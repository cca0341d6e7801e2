"""Whatever is passed, no error comes from inside numba, LAPACK, PyTensor or formulaic."""

import inspect
import re
import traceback
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.pymc import MarginalSpline, Spline, SplineCov
from tests.samples import base

X, Y = base(30)
TABLE = pd.DataFrame({"x": X, "y": Y, "z": np.cos(9 * X), "g": np.arange(30) % 3})
BASIS = bsp.BSpline(n_basis=6).with_knots(X)
SCALARS = [None, "a", -1, 0, np.nan, np.inf, 1e300, np.datetime64("2020"), {"a": 1}]
COLUMNS = [[], ["a"] * 30, [None] * 30, np.ones((30, 2)), 0 * X, 1e300 * X, 1e-310 * X, X[:3]]
INSIDE = re.compile(r"/(numba|linalg|pytensor|pymc|formulaic)/")


def gam_on(x=X, y=Y, z=TABLE.z):
    return bsp.gam("y ~ z + s(x)", {"x": x, "y": y, "z": z}, ess=100)


CALLS = [
    (bsp.fit, {"x": X, "y": Y}),
    (bsp.fit, {"x": X, "y": Y, "basis": BASIS}),
    (bsp.fit_many, {"x": X, "y": [Y] * 5}),
    (bsp.gam, {"formula": "y ~ z + s(x) + re(g)", "data": TABLE, "ess": 100}),
    (gam_on, {}),
    (bsp.solve, {"N": BASIS.design(X), "omega": BASIS.omega(), "y": Y, "lam": 1}),
    (bsp.compare, {"x": X, "y": Y}),
    (bsp.sampling_error, {"x": X, "truth": np.sin, "sigma": 1, "df": 4}),
    (bsp.design_diagnostics, {"x": X, "basis": BASIS}),
    (Spline, {"name": "f", "x": X, "prior_scale": 1}),
    (MarginalSpline, {"name": "f", "x": X, "observed": Y, "sigma": 1, "lam": 1}),
    (SplineCov, {"polynomial_scale": 1}),
]


@pytest.mark.parametrize(("call", "given"), CALLS, ids=[call.__name__ for call, _ in CALLS])
def test_errors_are_the_packages_own(call, given):
    leaks = []
    for name in inspect.signature(call).parameters.keys() - {"rng"}:
        for value in SCALARS + COLUMNS:
            try:
                with pm.Model(), warnings.catch_warnings(action="ignore"):
                    call(**given | {name: value})
            except (TypeError, ValueError) as error:
                place = traceback.extract_tb(error.__traceback__)[-1].filename
                if INSIDE.search(place.replace("bayesspline/pymc", "")):
                    leaks.append((name, value, error))
    assert not leaks


@pytest.mark.parametrize(("degree", "penalty", "digits"), [(3, 3, 50), (8, 2, 31), (8, 8, 16)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_basis_is_right_up_to_the_range_that_it_refuses(degree, penalty, digits, sign):
    options = {"basis": bsp.BSpline(degree=degree, n_basis=12), "penalty": penalty}
    x = (X - X.min()) / np.ptp(X)
    scaled = bsp.fit(x * 10.0 ** (sign * (digits - 0.1)), Y, **options)
    assert_allclose(scaled.band().upper, bsp.fit(x, Y, **options).band().upper, 1e-8)
    with pytest.raises(ValueError, match="Rescale"):
        bsp.fit(x * 10.0 ** (sign * (digits + 0.1)), Y, **options)
