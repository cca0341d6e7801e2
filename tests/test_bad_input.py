"""Nonsense is refused, and never from inside numba, LAPACK, PyTensor or formulaic."""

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
VALUES = {
    "None": None,
    "text": "a",
    "-1": -1,
    "0": 0,
    "nan": np.nan,
    "inf": np.inf,
    "1e300": 1e300,
    "date": np.datetime64("2020"),
    "dict": {"a": 1},
    "empty": [],
    "texts": ["a"] * 30,
    "nones": [None] * 30,
    "matrix": np.ones((30, 2)),
    "zeros": 0 * X,
    "huge": 1e300 * X,
    "tiny": 1e-310 * X,
    "short": X[:3],
}
INSIDE = re.compile(r"/(numba|linalg|pytensor|pymc|formulaic)/")


def gam_on(x=X, y=Y, z=TABLE.z):
    return bsp.gam("y ~ z + s(x)", {"x": x, "y": y, "z": z}, ess=100)


FIT = {"data": "dict", "y": "zeros", "weights": "huge tiny", "lam": "0 inf 1e300", "adaptive": "0"}
# Each call, with arguments that work, and the names of the VALUES that are valid for an argument.
# None is valid too where it is the default, and the argument is not among those that work.
CALLS = {
    "fit": (bsp.fit, {"x": X, "y": Y}, FIT | {"x": "huge"}),
    "fit in a basis": (bsp.fit, {"x": X, "y": Y, "basis": BASIS}, FIT | {"basis": "None"}),
    "fit_many": (
        bsp.fit_many,
        {"x": X, "y": [Y] * 5},
        # A curve with no rows is NaN in the result, and does not stop the others.
        {
            "x": "huge",
            "data": "dict",
            "weights": "nones zeros huge tiny",
            "lam": FIT["lam"],
            "adaptive": "0",
            "workers": "-1",
        },
    ),
    "gam": (
        bsp.gam,
        {"formula": "y ~ z + s(x) + re(g)", "data": TABLE, "ess": 100},
        {"weights": "1e300 huge tiny", "ess": "None", "select": "0"},
    ),
    "gam's columns": (gam_on, {}, {}),
    "solve": (
        bsp.solve,
        {"N": BASIS.design(X), "omega": BASIS.omega(), "y": Y, "lam": 1},
        {"y": "zeros", "lam": "0", "weights": "huge"},
    ),
    "compare": (
        bsp.compare,
        {"x": X, "y": Y},
        {"y": "zeros", "data": "dict", "weights": "huge tiny"},
    ),
    "sampling_error": (
        bsp.sampling_error,
        {"x": X, "truth": np.sin, "sigma": 1, "df": 4},
        {"x": "huge", "at": "-1 0 empty zeros tiny short"},
    ),
    "design_diagnostics": (bsp.design_diagnostics, {"x": X, "basis": BASIS}, {"x": "short"}),
    "Spline": (
        Spline,
        {"name": "f", "x": X, "prior_scale": 1},
        {
            "name": "text",
            "x": "short",
            "center": "0",
            "dims": "text empty",
            "groups": "texts zeros huge tiny",
        },
    ),
    "MarginalSpline": (
        MarginalSpline,
        {"name": "f", "x": X, "observed": Y, "sigma": 1, "lam": 1},
        {"name": "text", "observed": "zeros", "lam": "1e300 huge", "mu": "-1 0 zeros tiny"},
    ),
    "SplineCov": (
        SplineCov,
        {"polynomial_scale": 1},
        {"polynomial_scale": "0", "lam": "1e300", "origin": "-1 0 1e300", "active_dims": "0"},
    ),
}
ARGUMENTS = [
    (label, name)
    for label, (call, _, _) in CALLS.items()
    for name in inspect.signature(call).parameters
    if name != "rng"
]


@pytest.mark.parametrize(("label", "name"), ARGUMENTS)
def test_only_valid_values_are_accepted(label, name):
    call, given, listed = CALLS[label]
    valid = set(listed.get(name, "").split())
    if name not in given and inspect.signature(call).parameters[name].default is None:
        valid.add("None")
    accepted, leaks = set(), {}
    for kind, value in VALUES.items():
        try:
            with pm.Model(), warnings.catch_warnings(action="ignore"):
                call(**given | {name: value})
        except (TypeError, ValueError) as error:
            place = traceback.extract_tb(error.__traceback__)[-1].filename
            if INSIDE.search(place.replace("bayesspline/pymc", "")):
                leaks[kind] = error
        else:
            accepted.add(kind)
    assert not leaks
    assert accepted == valid


@pytest.mark.parametrize(("degree", "penalty", "digits"), [(3, 3, 50), (8, 2, 31), (8, 8, 16)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_basis_is_right_up_to_the_range_that_it_refuses(degree, penalty, digits, sign):
    options = {"basis": bsp.BSpline(degree=degree, n_basis=12), "penalty": penalty}
    x = (X - X.min()) / np.ptp(X)
    scaled = bsp.fit(x * 10.0 ** (sign * (digits - 0.1)), Y, **options)
    assert_allclose(scaled.band().upper, bsp.fit(x, Y, **options).band().upper, 1e-8)
    with pytest.raises(ValueError, match="Rescale"):
        bsp.fit(x * 10.0 ** (sign * (digits + 0.1)), Y, **options)
