"""`gam` against a long NUTS run on real data, and against the truth and mgcv on simulated data.

With the argument "nuts" it runs only the first.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from models import FOUR_SMOOTHS, gu_wahba, real
from timing import seconds, show

import bayesspline as bsp

REPEATS = 60
MGCV = """
suppressMessages(library(mgcv)); d <- read.csv('{path}')
fit <- function(part) predict(gam({formula}, data=part, family={family}, method='REML'))
cat(unlist(lapply(split(d, d$run), fit)))
"""


def against_nuts(name, options):
    """The largest gaps over the rows, in posterior sds, and the time that PyMC takes."""
    took, model = seconds(lambda: bsp.gam(**options)), bsp.gam(**options)
    start = time.perf_counter()
    pm.sample(
        250,
        chains=4,
        cores=1,
        model=model.to_pymc(),
        progressbar=False,
        compute_convergence_checks=False,
    )
    sampling = time.perf_counter() - start
    with pytensor.config.change_flags(numba__cache=True):
        slow = bsp.gam(**options, route="nuts", ess=4000)
    theirs, sd, gaps = slow.band(scale="link"), slow.draws(size=4000, scale="link").std(axis=0), []
    for ours in model.band(scale="link"), bsp.gam(**options, ess=16_000).band(scale="link"):
        gaps += [
            np.nanmax(abs(ours.mean - theirs.mean) / sd),
            np.nanmax(abs(np.array([ours.lower - theirs.lower, ours.upper - theirs.upper])) / sd),
        ]
    return name, model.route.split()[0], *gaps, took, sampling / took


def against_truth(family, n, rng):
    runs, covered, errors = [gu_wahba(n, family, rng) for _ in range(REPEATS)], [], []
    for frame, eta in runs:
        band = bsp.gam(FOUR_SMOOTHS.format(""), frame, family).band(scale="link")
        covered.append(np.mean((band.lower <= eta) & (eta <= band.upper)))
        errors.append(band.mean - eta)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.csv")
        pd.concat([frame.assign(run=k) for k, (frame, _) in enumerate(runs)]).to_csv(path)
        script = MGCV.format(
            path=path.as_posix(),
            formula=FOUR_SMOOTHS.format(", bs='cr', k=20"),
            family=family.replace("bernoulli", "binomial"),
        )
        output = subprocess.check_output(
            [os.environ.get("RSCRIPT", "Rscript"), "-"], input=script, text=True
        )
    theirs = np.array(output.split(), dtype=float).reshape(REPEATS, n) - [eta for _, eta in runs]
    ours, theirs = (
        np.sqrt(np.mean(np.square(values), axis=1)).mean() for values in (errors, theirs)
    )
    return family, f"{n:,}", np.mean(covered), f"{ours / theirs:.3f}"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    pytensor.config.numba__cache = False
    if "nuts" not in sys.argv:
        rng, families = np.random.default_rng(0), ("gaussian", "poisson", "bernoulli")
        rows = [against_truth(family, n, rng) for family in families for n in (200, 1000)]
        show(rows, ["family", "n", "coverage", "RMSE / mgcv's"])
    columns = [
        "data",
        "route",
        "mean",
        "limits",
        "mean, `ess=16000`",
        "limits, `ess=16000`",
        "seconds",
        "times faster than PyMC",
    ]
    show([against_nuts(name, options) for name, options in real().items()], columns)
