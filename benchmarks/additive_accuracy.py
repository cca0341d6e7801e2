"""`gam` against the truth and mgcv on simulated data, and against a long NUTS run on real data.

Usage: additive_accuracy.py [truth | nuts [data ...]]
"""

import logging
import sys
from functools import partial

import numpy as np
import pandas as pd
from models import FOUR_SMOOTHS, R_FAMILIES, autoregressive, gu_wahba, real, two_bumps
from timing import r_numbers, show

import bayesspline as bsp

REPEATS = 40
REML = "predict(gam({}, data=part, family={}, method='REML'))"


def against_nuts(name, options):
    """The largest gaps over the rows, in posterior sds."""
    model, slow = bsp.gam(**options), bsp.gam(**options, route="nuts", ess=4000)
    theirs, sd, gaps = slow.band(scale="link"), slow.draws(size=4000, scale="link").std(axis=0), []
    for ours in model.band(scale="link"), bsp.gam(**options, ess=8000).band(scale="link"):
        gaps += [
            np.nanmax(abs(ours.mean - theirs.mean) / sd),
            np.nanmax(abs(np.array([ours.lower - theirs.lower, ours.upper - theirs.upper])) / sd),
        ]
    return name, model.route.split()[0], *gaps


def against_truth(name, n, simulate, formula, family, call):
    rng = np.random.default_rng(0)
    runs, covered, errors = [simulate(n, rng=rng) for _ in range(REPEATS)], [], []
    # The level of an ordinal predictor depends on how its cutpoints are placed.
    centred = (lambda v: v - v.mean(axis=-1, keepdims=True)) if family == "ordinal" else np.asarray
    for frame, eta in runs:
        draws = centred(bsp.gam(formula, frame, family).draws(size=2000, scale="link")) - centred(
            eta
        )
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        covered.append(np.mean((lower <= 0) & (upper >= 0)))
        errors.append(draws.mean(axis=0))
    every = pd.concat([frame.assign(run=k) for k, (frame, _) in enumerate(runs)])
    fitted = r_numbers(f"cat(unlist(lapply(split(d, run), function(part) {call})))", **every)
    theirs = centred(fitted[-REPEATS * n :].reshape(REPEATS, n) - [eta for _, eta in runs])
    ours, theirs = (np.sqrt(np.mean(np.square(own), axis=1)).mean() for own in (errors, theirs))
    return name, f"{n:,}", np.mean(covered), f"{ours / theirs:.3f}"


def simulations():
    for family in [
        "gaussian",
        "poisson",
        "bernoulli",
        "gamma",
        "tweedie",
        "beta",
        "student_t",
        "ordinal",
    ]:
        call = REML.format(FOUR_SMOOTHS.format(", bs='cr', k=20"), R_FAMILIES.get(family, family))
        yield family, 500, partial(gu_wahba, family=family), FOUR_SMOOTHS.format(""), family, call
    for ours, theirs in [
        ("te(x, z)", "te(x, z, k=8)"),
        ("s(x, z)", "s(x, z, k=50)"),
        ("s(x) + s(z) + ti(x, z)", "s(x) + s(z) + ti(x, z, k=8)"),
    ]:
        call = REML.format(f"y ~ {theirs}", "gaussian")
        yield f"`{ours}`", 500, two_bumps, f"y ~ {ours}", "gaussian", call
    call = "predict(gamm(y ~ s(t, k=20), data=part, correlation=corAR1(), method='REML')$gam)"
    yield "`ar(t)` at 0.7", 250, autoregressive, "y ~ s(t) + ar(t)", "gaussian", call


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if "nuts" not in sys.argv:
        rows = [against_truth(*one) for one in simulations()]
        show(rows, ["model", "n", "coverage", "RMSE / mgcv's"])
    if "truth" not in sys.argv:
        models = {name: own for name, own in real().items() if name in (sys.argv[2:] or [name])}
        columns = ["data", "route", "mean", "limits", "mean, `ess=8000`", "limits, `ess=8000`"]
        show([against_nuts(*pair) for pair in models.items()], columns)
