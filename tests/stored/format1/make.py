"""The models behind the files of format 1, and the script that wrote those files.

Run it with bayesspline 0.1.0 only. Beside each file it stores, in expected.nc, what that version
read back. Later versions must read the same, so neither the files nor the models may change.
"""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import bayesspline as bsp
from bayesspline.pymc import MarginalSpline, Spline, precondition

FOLDER = Path(__file__).parent
# A formula stands in for random numbers, whose stream NumPy may change.
_K = np.arange(36)
X = (_K + 0.5 + 0.4 * np.cos(_K**2)) / 3.6
NOISE = 0.3 * np.sin(7 * _K**2)
Y = np.sin(0.6 * X) + X / 20 + NOISE
GRID = np.linspace(0.5, 9.5, 7)
LABELS = ["south", "east", "north"]
GROUPS = pd.Categorical(np.resize(["north", "south", "east"], 36), categories=LABELS)


def plain():
    x = pm.Data("x", X)
    f = Spline("f", x, prior_scale=1)
    mu = pm.Deterministic("mu", f(x))
    pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=Y, shape=x.shape)
    return f


def grouped():
    x = pm.Data("x", X)
    f = Spline("f", x, prior_scale=1, groups=GROUPS, pooling="partial")
    mu = pm.Deterministic("mu", f(x, GROUPS))
    pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=Y * (1 + GROUPS.codes), shape=x.shape)
    return f


def constrained():
    x = pm.Data("x", X)
    f = Spline("f", x, prior_scale=1, constraint="increasing", basis=bsp.BSpline(n_basis=12))
    mu = pm.Deterministic("mu", f(x))
    pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=np.tanh(X - 5) + NOISE, shape=x.shape)
    return f


def marginal():
    lam, sigma = pm.LogNormal("lam", 0, 2), pm.HalfNormal("sigma")
    return MarginalSpline("y", X, observed=Y, lam=lam, sigma=sigma)


MODELS = {"plain": plain, "grouped": grouped, "constrained": constrained, "marginal": marginal}
# The values for pm.set_data. The grouped model's labels fix its number of rows.
NEW_X = {"plain": GRID, "grouped": np.linspace(9.5, 0.5, 36), "constrained": GRID}


def contents(tree):
    """The sum of each numeric variable in a file, under its group and name."""
    return {
        f"{group}.{name}": float(values.sum())
        for group, node in tree.children.items()
        for name, values in node.data_vars.items()
        if values.dtype.kind in "biuf"
    }


def bands(component, trace):
    """The mean and the band's two limits on the grid, for each curve of a component."""
    if "f_group" in trace.posterior.dims:
        curves = [component.posterior(trace, label) for label in LABELS]
    else:
        curves = [component.posterior(trace)]
    found = [curve.band(GRID) for curve in curves]
    return np.array([[band.mean, band.lower, band.upper] for band in found])


def predicted(trace):
    """The draws of mu that the model in context predicts from a trace."""
    tree = pm.sample_posterior_predictive(
        trace,
        var_names=["mu"],
        predictions=True,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    return tree.predictions["mu"].to_numpy()


def write():
    bsp.fit(X, Y).to_arviz(20).to_netcdf(FOLDER / "fit.nc")
    table = pd.DataFrame({"x": X, "y": Y, "z": np.cos(9 * X), "g": GROUPS})
    export = bsp.gam("y ~ z + s(x) + re(g)", table, ess=100).to_arviz()
    export.isel(draw=slice(5), missing_dims="ignore").to_netcdf(FOLDER / "gam.nc")
    for name, build in MODELS.items():
        with pm.Model():
            build()
            precondition()
            trace = pm.sample(
                10, chains=2, cores=1, nuts_sampler="pymc", random_seed=0, progressbar=False
            )
        trace["sample_stats"] = trace.sample_stats.to_dataset()[["diverging", "lp"]]
        trace.to_netcdf(FOLDER / f"{name}.nc")


def read_back():
    expected = {}
    for name in ["fit", "gam", *MODELS]:
        tree = az.from_netcdf(FOLDER / f"{name}.nc")
        sums = contents(tree)
        values = {"sums": xr.DataArray(list(sums.values()), {"variable": list(sums)})}
        if name in MODELS:
            with pm.Model():
                values["bands"] = ("curve", "line", "point"), bands(MODELS[name](), tree)
                if name in NEW_X:
                    pm.set_data({"x": NEW_X[name]})
                    values["predicted"] = ("chain", "draw", "new"), predicted(tree)
        expected[name] = xr.Dataset(values)
    xr.DataTree.from_dict(expected).to_netcdf(FOLDER / "expected.nc")


if __name__ == "__main__":
    assert bsp.__version__ == "0.1.0"
    write()
    read_back()
