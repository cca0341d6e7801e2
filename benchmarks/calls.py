"""Every public call beyond `fit`'s own, at a small, a usual and ten times the usual size."""

import logging
import tempfile
import timeit

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from many import curves
from scale import render
from timing import GRID, TEXTBOOK, problem, seconds, show

import bayesspline as bsp
from bayesspline.pymc import MarginalSpline, Spline, SplineCov, precondition

SIZES = (100, 3000, 30_000)
FORMULA = "y ~ s(x) + s(z) + s(x, groups=g)"
INTERPRETED = {"mode": "FAST_COMPILE"}
logging.getLogger("pymc").setLevel(logging.ERROR)


def one_curve(n):
    x, y = problem(n)
    post, basis = bsp.fit(x, y, **TEXTBOOK), bsp.BSpline(n_basis=40).with_knots(x)
    design, omega = basis.design(x), basis.omega()
    comparison = bsp.compare(x, y)
    return {
        "`fit` with a prior on df": lambda: bsp.fit(x, y, df=pm.Gamma.dist(5, 0.3)).mean(),
        '`fit`, `lam="loocv"`': lambda: bsp.fit(x, y, lam="loocv").mean(),
        "`residuals`, `leverages`": lambda: (post.residuals(), post.leverages()),
        "`sd`, `prob_rising`": lambda: (post.sd(), post.prob_rising()),
        "`equivalent_kernel(grid)`": lambda: post.equivalent_kernel(GRID),
        "`trough`": post.trough,
        "`difference`": lambda: post.difference(0.2, 0.7).interval(),
        "`lam_at`, `df_at`": lambda: post.df_at(post.lam_at(8)),
        "`plot_lam`, saved": lambda: render(post.plot_lam()),
        "`plot_residuals`, saved": lambda: render(post.plot_residuals()),
        "`to_arviz(1000)`": lambda: post.to_arviz(1000),
        "`design`, `omega`": lambda: (basis.design(x), basis.omega()),
        "`solve`": lambda: bsp.solve(design, omega, y, 1e-3).interval(),
        "`compare`": lambda: bsp.compare(x, y).table,
        "its `plot`, saved": lambda: render(comparison.plot()[0]),
        "`cross_validate`": lambda: bsp.cross_validate(x, y),
        "`cross_validate`, 10 folds": lambda: bsp.cross_validate(x, y, folds=10),
        "`sampling_error`": lambda: bsp.sampling_error(x, np.sin, 0.3, df=8),
        "`design_diagnostics`": lambda: bsp.design_diagnostics(x, basis, np.sin),
        "`reproducing_kernel(x, grid)`": lambda: bsp.reproducing_kernel(x, GRID),
    }


def reopened(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.nc")
        return bsp.load(f"{folder}/model.nc")


def additive(n):
    x, y = problem(n)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": x, "y": y, "z": rng.random(n), "g": rng.permutation(n) % max(n // 100, 5)}
    )
    table["count"] = rng.poisson(np.exp(y))
    model = bsp.gam(FORMULA, table)
    model.summary()  # The first one works out each term's df, which is timed with the fit below.
    counts = bsp.gam("count ~ s(x) + re(g)", table, "negative_binomial")
    return {
        "`gam`, a curve per 100 rows, `summary`": lambda: bsp.gam(FORMULA, table).summary(),
        "`gam`, counts": lambda: bsp.gam("count ~ s(x) + s(z)", table, "negative_binomial"),
        "its `mean`": model.mean,
        "its `mean`, counts": counts.mean,
        "its `band`": model.band,
        "its predictive `band`": lambda: model.band(kind="predictive"),
        "its `draws`": model.draws,
        "its `term(...).band(grid)`": lambda: model.term("s(x)").band(GRID, simultaneous=True),
        "its `intercepts`": lambda: counts.intercepts("re(g)"),
        "its `difference`": lambda: model.difference("s(x, groups=g)", 0, 1).band(GRID),
        "its `plot`, saved": lambda: render(model.plot()[0]),
        "its `curve(...).band(grid)`": lambda: counts.curve("x").band(GRID),
        "its `check`, saved": lambda: render(model.check()[0]),
        "its `save`, `load`": lambda: reopened(model),
        # A model remembers these two, so each call gets a new one.
        "the same, and `loo`": lambda: reopened(model).loo(),
        "the same, and `residuals`": lambda: reopened(model).residuals("quantile"),
        "its `to_arviz`": model.to_arviz,
        "its `to_arviz`, 100 new rows": lambda: model.to_arviz(table[:100]),
        "its `to_pymc`": counts.to_pymc,
    }


def components(n):
    x, y = problem(n)

    def build():
        with pm.Model():
            f = Spline("f", x, prior_scale=1)
            pm.Normal("y", f(x), pm.HalfNormal("sigma"), observed=y)
            precondition()
        return f

    def marginal():
        with pm.Model():
            return MarginalSpline("y", x, lam=pm.LogNormal("lam"), sigma=0.3, observed=y)

    with pm.Model():
        f = Spline("f", x, prior_scale=1)
        prior = pm.sample_prior_predictive(1000, compile_kwargs=INTERPRETED).prior
    lam = xr.DataArray(np.geomspace(1e-4, 1e-3, 1000)[None], dims=["chain", "draw"])
    trace = xr.DataTree.from_dict({"posterior": prior.to_dataset().assign(lam=lam)})
    g, cov = marginal(), SplineCov(polynomial_scale=1)
    return {
        "`Spline`, `precondition`": build,
        "its `posterior(...).band()`": lambda: f.posterior(trace).band(),
        "`MarginalSpline`": marginal,
        "its `posterior(...).band(grid)`": lambda: g.posterior(trace).band(GRID),
        "its `to_arviz(trace)`": lambda: g.to_arviz(trace),
        "`SplineCov(x, grid)`": lambda: cov(x[:, None], GRID[:, None]).eval(**INTERPRETED),
    }


def many_curves(n):
    many = bsp.fit_many(*curves(n, 50), **TEXTBOOK)
    return {
        "`fit_many`'s `sd`, `prob_rising`": lambda: (many.sd(), many.prob_rising()),
        "its `summary`": many.summary,
        "its `band().to_frame()`": lambda: many.band().to_frame(),
        "its `items`": lambda: sum(1 for _ in many.items()),
        "its `draws(size=20)`": lambda: many.draws(size=20),
    }


def timed(job, n):
    """At the largest size, where all is compiled by now, a slow call runs only once."""
    once = timeit.timeit(job, number=1) if n == SIZES[-1] else 0
    return once if once > 1 else seconds(job, 0.01)


if __name__ == "__main__":
    rows = []
    for group in one_curve, additive, components, many_curves:
        times = [{name: timed(job, n) for name, job in group(n).items()} for n in SIZES]
        rows += [
            (name, *(each[name] for each in times), times[2][name] / times[1][name])
            for name in times[0]
        ]
    show(rows, ["call, seconds", *(f"n = {n:,}" for n in SIZES), "growth"])
