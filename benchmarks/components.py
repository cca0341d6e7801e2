"""Simulation-based calibration of `Spline`, and the cost of `MarginalSpline` on 100,000 rows."""

import logging
import time

import numpy as np
import nutpie
import pymc as pm
from scipy import stats
from timing import problem, seconds, show

from bayesspline.pymc import MarginalSpline, Spline, precondition

REPEATS, X = 1500, np.linspace(0, 1, 40)


def poisson(y):
    f = Spline("f", X, amplitude=pm.HalfNormal("amplitude", 0.7), polynomial_scale=0.5)
    return pm.Poisson("y", 5 * pm.math.exp(pm.Deterministic("mu", f(X))), observed=y)


def grouped(y):
    groups = np.arange(40) % 4
    f = Spline(
        "f",
        X,
        amplitude=pm.HalfNormal("amplitude"),
        polynomial_scale=1,
        groups=groups,
        pooling="partial",
    )
    return pm.Normal(
        "y", pm.Deterministic("mu", f(X, groups)), pm.LogNormal("sigma", 0, 0.3), observed=y
    )


def calibrate(build):
    """The truth's rank among 99 posterior draws is uniform if the sampler is right.

    The coordinates are fitted once, to other data, which must not matter.
    """
    with pm.Model() as model:
        build(pm.Data("data", 3.0 + np.arange(40) % 5))
        precondition()
        prior = pm.sample_prior_predictive(REPEATS, random_seed=0)
    compiled, ranks = nutpie.compile_pymc_model(model), []
    for k in range(REPEATS):
        data = prior.prior_predictive["y"].values[0, k].astype(float)
        trace = nutpie.sample(
            compiled.with_data(data=data), chains=1, draws=990, seed=k, progress_bar=False
        )
        below = {
            name: (trace.posterior[name].values[0, ::10] < prior.prior[name].values[0, k]).sum(
                axis=0
            )
            for name in ("amplitude", "mu")
        }
        ranks.append([below["amplitude"], *below["mu"][[0, 20]]])
    return build.__name__, *(
        stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue
        for column in np.transpose(ranks)
    )


def large(n=100_000):
    x, y = problem(n)
    with pm.Model() as model:
        MarginalSpline(
            "y", x, amplitude=pm.HalfNormal("amplitude"), sigma=pm.HalfNormal("sigma"), observed=y
        )
        value = model.compile_logp()
        both = model.compile_fn([model.logp(), model.dlogp()])
        point = model.initial_point()
        costs = [1e3 * seconds(lambda f=f: f(point)) for f in (value, both)]
        start = time.perf_counter()
        trace = pm.sample(500, chains=2, random_seed=0, progressbar=False)
    return (
        *costs,
        costs[1] / costs[0],
        time.perf_counter() - start,
        int(trace.sample_stats["diverging"].sum()),
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    show(
        [calibrate(poisson), calibrate(grouped)],
        ["model", "p, amplitude", "p, curve's end", "p, curve's middle"],
    )
    show(
        [large()],
        ["value, ms", "with gradient, ms", "ratio", "2 chains of 500 draws, s", "divergences"],
    )
