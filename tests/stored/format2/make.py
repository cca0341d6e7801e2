"""The script that wrote the files of format 2, which may not change.

The format differs from the first in its exports only, so there are no PyMC traces here.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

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


if __name__ == "__main__":
    write()
