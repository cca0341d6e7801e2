"""How often bands cover the truth: for fixed curves, and for curves drawn from the prior."""

import numpy as np
from scipy import stats
from timing import show

import bayesspline as bsp

CURVES = {
    "line": lambda x: x,
    "parabola": lambda x: (x - 0.4) ** 2,
    "sine": lambda x: np.sin(2 * np.pi * x),
    "two periods": lambda x: np.sin(4 * np.pi * x),
    "exponential": lambda x: np.exp(3 * x),
    "logistic": lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))),
    "sine with a bump": lambda x: np.sin(8 * x) + np.exp(-200 * (x - 0.5) ** 2),
    "two humps": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "square root": np.sqrt,
}
NOISE = 0.2, 0.6  # As shares of the curve's sd.
REPEATS = 200


def one_case(curve, noise, n, rng):
    """Coverage and RMSE of the posterior, then of the REML plug-in with normal quantiles."""
    scale, results = curve(np.linspace(0, 1, 1000)).std(), []
    for _ in range(REPEATS):
        x = rng.random(n)
        truth = curve(x) / scale
        y = truth + noise * rng.normal(size=n)
        band, reml = bsp.fit(x, y).band(), bsp.fit(x, y, lam="reml")
        error, leverage = reml.mean() - truth, reml.leverages()
        variance = np.sum(reml.residuals() ** 2) / max(n - leverage.sum(), 1e-12)
        covered = (
            (band.lower <= truth) & (truth <= band.upper),
            error**2 <= 1.96**2 * variance * leverage,
        )
        results.append(np.mean([*covered, (band.mean - truth) ** 2, error**2], axis=1))
    ours, plug_in, our_mse, plug_in_mse = np.mean(results, axis=0)
    return ours, plug_in, np.sqrt(our_mse / plug_in_mse)


def fixed_curves(n, rng):
    cases = np.array(
        [one_case(curve, noise, n, rng) for curve in CURVES.values() for noise in NOISE]
    )
    ours, plug_in, ratio = cases.mean(axis=0)
    return n, ours, cases[:, 0].min(), plug_in, ratio


def from_the_prior(penalty, rng, n=25, repeats=4000):
    """Draw lam, sigma and the curve from proper priors, the curve by summing white noise."""
    lam, covered = stats.lognorm(1.5, scale=10.0 ** (1 - 2 * penalty)), []
    fine = np.linspace(0, 1, 4001)
    for _ in range(repeats):
        sigma = np.sqrt(stats.invgamma(3, scale=2).rvs(random_state=rng))
        curve = (
            np.cumsum(rng.normal(size=len(fine)))
            * sigma
            * np.sqrt(fine[1] / lam.rvs(random_state=rng))
        )
        for _ in range(penalty - 1):
            curve = (np.cumsum(curve) - curve / 2) * fine[1]
        rows, at = rng.choice(len(fine), n), slice(None, None, 200)
        y, new = (
            curve[where] + sigma * rng.normal(size=curve[where].shape) for where in (rows, at)
        )
        post = bsp.fit(
            fine[rows], y, penalty=penalty, lam=lam, sigma=bsp.InverseGammaVariance(3, 2)
        )
        inside = [
            (band.lower <= values) & (values <= band.upper)
            for band, values in [
                (post.band(fine[at]), curve[at]),
                (post.band(fine[at], simultaneous=True, rng=rng), curve[at]),
                (post.band(fine[at], kind="predictive"), new),
            ]
        ]
        covered.append([inside[0].mean(), inside[1].all(), inside[2].mean()])
    return penalty, *np.mean(covered, axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    columns = ["n", "coverage", "in the worst case", "REML plug-in", "RMSE / REML's"]
    show([fixed_curves(n, rng) for n in (15, 30, 100)], columns)
    show(
        [from_the_prior(penalty, rng) for penalty in (1, 2, 3)],
        ["penalty", "pointwise", "simultaneous", "predictive"],
    )
