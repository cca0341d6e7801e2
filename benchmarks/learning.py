"""The default `fit` against the textbook model, where the truth is known.

With R, it is also set against mgcv's adaptive smooth.
"""

import numpy as np
from scipy.signal import lfilter
from timing import TEXTBOOK, r_numbers, show

import bayesspline as bsp

REPEATS = 20
EVEN = {
    "line": lambda x: 2 * x,
    "parabola": lambda x: 8 * (x - 0.4) ** 2,
    "cubic": lambda x: 20 * x * (x - 0.5) * (x - 0.9),
    "growth": lambda x: np.exp(2 * x) / 3,
    "logistic": lambda x: 2 / (1 + np.exp(5 - 10 * x)),
    "one period": lambda x: np.sin(2 * np.pi * x),
    "sine and trend": lambda x: np.sin(8 * x) + x,
    "five periods": lambda x: np.sin(10 * np.pi * x),
}
SHARP = {
    "Doppler": lambda x: 3 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.15)),
    "peak": lambda x: x + 3 * np.exp(-2000 * (x - 0.4) ** 2),
    "two peaks": lambda x: 3 / (1 + (80 * (x - 0.25)) ** 2) + 2 / (1 + (50 * (x - 0.7)) ** 2),
    "steep step": lambda x: 2 * np.tanh(150 * (x - 0.6)),
    "jump": lambda x: np.sin(4 * x) + 3 * (x > 0.35),
}
ADAPTIVE = """
y <- matrix(y, ncol = {repeats}); x <- matrix(x, ncol = {repeats})
for (k in 1:{repeats}) {{
  d <- data.frame(x = x[, k], y = y[, k])
  cat(fitted(gam(y ~ s(x, bs = "ad", k = 40), data = d, method = "REML")), "\\n")
}}
"""


def white(n, rng):
    x = np.sort(rng.random(n))
    return x, 0.3 * rng.normal(size=n)


def rising(n, rng):
    x, noise = white(n, rng)
    return x, noise * 10**x / 4


def serial(correlation, kept=1.0):
    def sample(n, rng):
        size = round(n / kept)
        shocks = 0.3 * np.sqrt(1 - correlation**2) * rng.normal(size=size + 100)
        rows = np.sort(rng.choice(size, n, replace=False))
        return rows / (size - 1), lfilter([1], [1, -correlation], shocks)[100 + rows]

    return sample


def samples(curve, noise, n, repeats=REPEATS):
    """x, the truth and y, each with a row for each repeat."""
    rng = np.random.default_rng([n, int(1e6 * abs(curve(0.3)))])
    x, errors = np.swapaxes([noise(n, rng) for _ in range(repeats)], 0, 1)
    return x, curve(x), curve(x) + errors


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2, axis=1)).mean()


def judge(x, truth, y, **options):
    """The RMSE, and the coverage of the 95% band in each fifth of x."""
    bands = [bsp.fit(*rows, **options).band() for rows in zip(x, y, strict=True)]
    mean, lower, upper = np.swapaxes([(b.mean, b.lower, b.upper) for b in bands], 0, 1)
    hits, fifth = (lower <= truth) & (truth <= upper), np.minimum(5 * x, 4).astype(int)
    return rmse(mean, truth), np.array([hits[fifth == k].mean() for k in range(5)])


def over_even_curves(name, noise, n, repeats=REPEATS):
    ratios, ours, theirs = [], [], []
    for curve in EVEN.values():
        data = samples(curve, noise, n, repeats)
        (own, covered), (textbook, before) = judge(*data), judge(*data, **TEXTBOOK)
        ratios.append(own / textbook)
        ours.append(covered)
        theirs.append(before)
    ours, theirs = np.array(ours), np.array(theirs)
    coverage = ours.mean(), ours.mean(axis=1).min(), ours.mean(axis=0).min()
    return name, n, *coverage, theirs.mean(), theirs.mean(axis=0).min(), max(ratios)


def sharp(name, n):
    x, truth, y = data = samples(SHARP[name], white, n)
    (own, covered), (textbook, _) = judge(*data), judge(*data, **TEXTBOOK)
    peer = r_numbers(ADAPTIVE.format(repeats=REPEATS), x=x, y=y).reshape(x.shape)
    return name, n, covered.mean(), own / textbook, own / rmse(peer, truth)


def outliers(n):
    """5% of rows are moved by 10 to 30 sds, mostly upwards."""
    rng, results = np.random.default_rng(0), []
    for curve in EVEN.values():
        x, truth, y = samples(curve, white, n)
        moves = 0.3 * rng.uniform(10, 30, y.shape) * rng.choice([-1, 1, 1, 1], y.shape)
        spoilt = y + moves * (rng.permuted(x.argsort(), axis=1) < 0.05 * n)
        (own, covered), clean = judge(x, truth, spoilt, noise="student_t"), judge(x, truth, y)[0]
        results.append((covered.mean(), own / clean, judge(x, truth, spoilt)[0] / clean))
    coverage, ratios, plain = np.transpose(results)
    return n, coverage.mean(), ratios.mean(), ratios.max(), plain.mean()


if __name__ == "__main__":
    rows = [
        over_even_curves("constant", white, n, 100 if n < 100 else 20) for n in (15, 60, 250, 2000)
    ]
    rows += [over_even_curves("sd rises 10-fold", rising, n) for n in (60, 250, 2000)]
    rows += [
        over_even_curves(f"AR(1), {correlation}{gaps}", serial(correlation, kept), n)
        for correlation in (0.4, 0.7)
        for gaps, kept in (("", 1.0), (", 30% gaps", 0.7))
        for n in (250, 2000)
    ]
    ours = ["coverage", "worst curve", "worst fifth"]
    show(rows, ["noise", "n", *ours, "textbook", "its worst fifth", "RMSE / textbook's, at most"])
    rows = [sharp(name, n) for name in SHARP for n in (250, 2000)]
    show(rows, ["curve", "n", "coverage", "RMSE / textbook's", "RMSE / mgcv's"])
    rows = [outliers(n) for n in (60, 250, 2000)]
    show(rows, ["n", "coverage", "RMSE / clean data's", "worst curve", "the default's"])
