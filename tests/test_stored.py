"""Files that an earlier release wrote give the answers that it read from them."""

import json

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from bayesspline.pymc import precondition
from tests.stored.format1 import make
from tests.stored.format2 import make as second


def stored(name):
    return az.from_netcdf(make.FOLDER / f"{name}.nc")


@pytest.mark.parametrize("name", ["fit", "gam", *make.MODELS])
def test_arviz_opens_the_whole_file(name):
    tree, sums = stored(name).load(), stored("expected")[name]["sums"]
    assert make.contents(tree) == pytest.approx(sums.to_series().to_dict(), rel=1e-12, abs=1e-12)
    assert np.isfinite(az.summary(tree, kind="stats", round_to="none")["mean"]).all()


@pytest.mark.parametrize("name", ["fit", "gam"])
def test_arviz_opens_the_whole_file_of_format_2(name):
    tree = az.from_netcdf(second.FOLDER / f"{name}.nc").load()
    sums = json.loads((second.FOLDER / "sums.json").read_text())[name]
    assert tree.attrs["format_version"] == 2
    assert make.contents(tree) == pytest.approx(sums, rel=1e-12, abs=1e-12)
    assert np.isfinite(az.summary(tree, kind="stats", round_to="none")["mean"]).all()


@pytest.mark.filterwarnings("ignore:The basis of")  # So few draws cannot judge its size.
@pytest.mark.parametrize("name", make.MODELS)
def test_a_rebuilt_component_gives_the_stored_bands(name):
    with pm.Model():
        component = make.MODELS[name]()
    expected = stored("expected")[name]["bands"]
    assert_allclose(make.bands(component, stored(name)), expected, rtol=0, atol=1e-9)


# PyMC notes that format 1 has no correlation, which the stored coefficients do not need.
@pytest.mark.filterwarnings("ignore:The following trace variables were implicitly frozen")
@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("name", make.NEW_X)
def test_a_rebuilt_model_predicts_the_stored_curve(name, preconditioned):
    trace = stored(name)
    with pm.Model():
        make.MODELS[name]()
        if preconditioned:
            precondition()
        at_rows = make.predicted(trace)
        pm.set_data({"x": make.NEW_X[name]})
        at_new = make.predicted(trace)
    assert_allclose(at_rows, trace.posterior["mu"], rtol=0, atol=1e-9)
    assert_allclose(at_new, stored("expected")[name]["predicted"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["gaussian", "tweedie", "ordinal", "fit"])
def test_a_saved_model_of_format_2_gives_its_bands(name):
    model = bsp.load(second.FOLDER / f"saved_{name}.nc")
    expected = json.loads((second.FOLDER / "limits.json").read_text())[name]
    assert_allclose(second.limits(model), expected, rtol=1e-8)
    assert "rows" in repr(model)
