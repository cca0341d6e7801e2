"""The script that wrote the files of format 2, which may not change.

Beside exports, it has saved models.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import bayesspline as bsp
from tests.stored.format1.make import GROUPS, X, Y, contents

FOLDER = Path(__file__).parent
COUNTS = np.exp(1 + Y).round().astype(int)


def write():
    table = pd.DataFrame({"x": X, "count": COUNTS, "g": GROUPS})
    model = bsp.gam("count ~ s(x) + re(g)", table, family="poisson", ess=100)
    trees = {
        "fit": bsp.fit(X, Y).to_arviz(20),
        "gam": model.to_arviz().isel(draw=slice(5), missing_dims="ignore"),
    }
    for name, tree in trees.items():
        assert tree.attrs["format_version"] == 2
        tree.to_netcdf(FOLDER / f"{name}.nc")
    sums = {name: contents(tree) for name, tree in trees.items()}
    (FOLDER / "sums.json").write_text(json.dumps(sums, indent=2) + "\n")


def saved_models():
    """Between them, they have each kind of term, and the families that keep something."""
    table = pd.DataFrame({"x": X, "z": np.cos(9 * X), "y": Y, "count": COUNTS, "g": GROUPS})
    small = "n_basis=4"
    curves = f"C(g, Sum) + s(x, by=g, {small}) + ti(x, z, n_basis=4, select=True) + ar(x, groups=g)"
    formulas = {
        "gaussian": f"y ~ {curves}",
        "tweedie": f"count ~ s(x, z, {small}) + re(g, slopes=x) + offset(x / 9)",
        "ordinal": f"I(count.clip(2, 4)) ~ poly(z, 2) + s(x, period=7, {small})",
    }
    models = {name: bsp.gam(own, table, name, ess=100) for name, own in formulas.items()}
    return models | {"fit": bsp.fit(X, Y, basis=bsp.BSpline(n_basis=9))}


def limits(model):
    """Some bands at new rows."""
    new = pd.DataFrame({"x": [0.5, 3.3], "z": [0.1, -0.2], "g": GROUPS[:2]})
    rows = new if isinstance(model, bsp.AdditiveModel) else new.x
    return [*model.band(rows).upper, *model.band(rows, kind="predictive").mean]


def write_saved():
    expected = {}
    for name, model in saved_models().items():
        model.save(path := FOLDER / f"saved_{name}.nc")
        # Only ArviZ reads these draws, and two keep the file small.
        with xr.open_datatree(path) as tree:
            smaller = tree.load().isel(draw=slice(2), missing_dims="ignore")
        smaller.to_netcdf(path, engine="h5netcdf")
        expected[name] = limits(model)
    (FOLDER / "limits.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    write()
    write_saved()
