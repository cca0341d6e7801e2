"""`fit_many` beside a loop over R's smooth.spline, on one core and on two."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from timing import TEXTBOOK, r_seconds, seconds, show

import bayesspline as bsp

LOOP = """
for (i in seq_len(ncol(Y))) {{
  ok <- !is.na(Y[, i])
  smooth.spline(X[ok, i], Y[ok, i], nknots = {knots}, keep.data = FALSE)$y
}}
"""


def curves(count, points, own_x=False, height=1, seed=2027):
    """Sines with a bump, each with its own frequency, phase and noise, at sorted uniform x."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random((count, points) if own_x else points))
    rate, phase, noise = rng.uniform([4, 0, 0.1], [12, 6, 0.5], (count, 3)).T[..., None]
    bump = height * np.exp(-200 * (x - 0.5) ** 2)
    return x, np.sin(rate * x + phase) + bump + noise * rng.normal(size=(count, points))


def loop_seconds(x, y):
    points = y.shape[1]
    setup = f"X <- matrix(x, {points}); Y <- matrix(y, {points})"
    call = LOOP.format(knots=min(38, points // 2))
    return r_seconds(call, setup, x=np.broadcast_to(x, y.shape), y=y)


def rows(count, points, all_jobs):
    x, y = curves(count, points)
    gaps = np.where(np.random.default_rng(1).random(y.shape) < 0.2, np.nan, y)
    own_x, own_y = curves(count, points, own_x=True)
    table = pd.DataFrame(
        {"x": own_x.ravel(), "y": own_y.ravel(), "id": np.repeat(np.arange(count), points)}
    )
    array = xr.DataArray(y, {"x": x}, ["id", "x"])
    shared, gapped, own = loop_seconds(x, y), loop_seconds(x, gaps), loop_seconds(own_x, own_y)
    basis = bsp.BSpline(n_basis=min(40, points // 2))
    jobs = {
        "posterior, mean": (shared, lambda **k: bsp.fit_many(x, y, **k).mean()),
        "posterior, band": (shared, lambda **k: bsp.fit_many(x, y, **k).band()),
        "own gaps, mean": (gapped, lambda **k: bsp.fit_many(x, gaps, **k).mean()),
        "own x in a table, mean": (
            own,
            lambda **k: bsp.fit_many("x", "y", data=table, by="id", **k).mean(),
        ),
    }
    if all_jobs:
        jobs |= {
            "own gaps, band": (gapped, lambda **k: bsp.fit_many(x, gaps, **k).band()),
            "a DataArray, mean": (shared, lambda **k: bsp.fit_many("x", array, **k).mean()),
            "posterior, summary": (shared, lambda **k: bsp.fit_many(x, y, **k).summary()),
            '`lam="gcv"`, mean': (shared, lambda **k: bsp.fit_many(x, y, lam="gcv", **k).mean()),
            '`lam="gcv"`, own gaps, mean': (
                gapped,
                lambda **k: bsp.fit_many(x, gaps, lam="gcv", **k).mean(),
            ),
            "40 B-splines, mean": (shared, lambda **k: bsp.fit_many(x, y, basis=basis, **k).mean()),
            "40 B-splines, own gaps, mean": (
                gapped,
                lambda **k: bsp.fit_many(x, gaps, basis=basis, **k).mean(),
            ),
        }
    jobs = {name: (peer, partial(job, **TEXTBOOK)) for name, (peer, job) in jobs.items()}
    sines = curves(count, points, height=0)[1]
    jobs["the default, no bump, mean"] = shared, lambda **k: bsp.fit_many(x, sines, **k).mean()
    jobs["the default, mean"] = shared, lambda **k: bsp.fit_many(x, y, **k).mean()
    for name, (peer, job) in jobs.items():
        one, two = seconds(job), seconds(lambda job=job: job(workers=2))
        yield name, f"{count:,} of {points:,}", 1e3 * one, 1e3 * peer, peer / one, one / two


if __name__ == "__main__":
    show(
        [*rows(2000, 200, True), *rows(20_000, 50, False), *rows(400, 2000, False)],
        ["job", "curves, points", "ms", "smooth.spline, ms", "times faster", "gain from 2 workers"],
    )
