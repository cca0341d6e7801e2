"""Simulation-based calibration of each of `gam`'s samplers (Talts and others, 2018).

Scales come from their priors. For a location or scale with a flat prior, any value serves.
"""

from contextlib import nullcontext
from unittest import mock

import numpy as np
from scipy import stats
from timing import show

import bayesspline as bsp
from bayesspline.families import FAMILIES

SETS, GROUPS, SCALE = 300, 40, 0.5
INFERENCE = "bayesspline.additive.inference"
NO_WEIGHTS = f"{INFERENCE}.importance.ImportanceSampler.sample", lambda *_: None
CASES = {
    "shared factors": ("gaussian", None, (f"{INFERENCE}.conjugate._COST_OF_A_PAIR", 1)),
    "importance sampling, counts": ("poisson", None, None),
    "chains, binary": ("bernoulli", None, NO_WEIGHTS),
    "`sigma=`": ("gaussian", "~ re(g)", None),
    "chains, `sigma=`": ("gaussian", "~ re(g)", NO_WEIGHTS),
}


def ranks(family, sigma, rng):
    """The share of draws below the truth, for the groups' sd, a slope and one group's effect."""
    g, z = np.arange(4 * GROUPS) // 4, np.resize([-1.0, 1.0], 4 * GROUPS)
    while True:
        sd, slope = abs(SCALE * rng.standard_cauchy()), rng.normal()
        effects = rng.normal(0, sd, GROUPS)
        eta, noise = (slope * z, np.exp(effects[g])) if sigma else (slope * z + effects[g], 1.0)
        y = FAMILIES[family].draw(rng, np.ones(len(g)), eta, noise)
        # A rule that looks only at the data leaves the ranks uniform.
        spreads = y.reshape(GROUPS, -1).std(axis=1)
        mild = spreads.max() < 1e3 * spreads.min() if sigma else np.mean(spreads > 0) > 0.2
        if mild and np.abs(y).max() < 1e4:
            break
    name = "sigma: re(g)" if sigma else "re(g)"
    priors = {name: SCALE} | ({} if family == "gaussian" else {"z": 1.0})
    formula = "y ~ z" if sigma else "y ~ 0 + z + re(g)"
    model = bsp.gam(formula, {"y": y, "z": z, "g": g}, family, sigma=sigma, priors=priors, ess=200)
    draws = model.to_arviz().posterior
    pairs = (draws[f"{name} sd"], sd), (draws["z"], slope), (draws[name][..., 0], effects[0])
    return [float((values < truth).mean()) for values, truth in pairs]


def measure(name, family, sigma, patch):
    rng = np.random.default_rng(2027)
    with mock.patch(*patch) if patch else nullcontext(), np.errstate(all="ignore"):
        found = np.array([ranks(family, sigma, rng) for _ in range(SETS)])
    return name, *(stats.kstest(column, "uniform").pvalue for column in found.T)


if __name__ == "__main__":
    rows = [measure(name, *case) for name, case in CASES.items()]
    show(rows, ["sampler", "p, the groups' sd", "p, a slope", "p, one group"])
