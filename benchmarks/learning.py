"""`noise="auto", adaptive="auto"` against the textbook model, where the truth is known."""

import numpy as np
from scipy.signal import lfilter
from timing import GRID, problem, seconds, show

import bayesspline as bsp

REPEATS = 10


def smooth(x):
    return np.sin(8 * x) + x


def doppler(x):
    return 3 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.15))


def peak(x):
    return x + 3 * np.exp(-2000 * (x - 0.4) ** 2)


def step(x):
    return 2 * np.tanh(150 * (x - 0.6))


def white(x, rng):
    return 0.3 * rng.normal(size=len(x))


def rising(x, rng):
    return 0.08 * 10**x * rng.normal(size=len(x))


def serial(correlation):
    def noise(x, rng):
        shocks = 0.3 * np.sqrt(1 - correlation**2) * rng.normal(size=len(x) + 100)
        return lfilter([1], [1, -correlation], shocks)[100:]

    return noise


AUTO = {"noise": "auto", "adaptive": "auto"}
CASES = {
    "Doppler": (doppler, white),
    "a sharp peak": (peak, white),
    "a step": (step, white),
    "sd rises 10-fold": (smooth, rising),
    "AR(1), 0.4": (smooth, serial(0.4)),
    "AR(1), 0.7": (smooth, serial(0.7)),
    "nothing to learn": (smooth, white),
}


def accuracy(curve, noise, n):
    rng, x = np.random.default_rng(n), np.linspace(0, 1, n)
    truth, covered, errors = curve(x), [], []
    for _ in range(REPEATS):
        y = truth + noise(x, rng)
        bands = bsp.fit(x, y).band(), bsp.fit(x, y, **AUTO).band()
        covered.append([(band.lower <= truth) & (truth <= band.upper) for band in bands])
        errors.append([np.sqrt(np.mean((band.mean - truth) ** 2)) for band in bands])
    fifths = np.mean(covered, axis=0).reshape(2, 5, -1).mean(axis=2)
    textbook, learnt = np.mean(errors, axis=0)
    return *fifths.mean(axis=1), *fifths.min(axis=1), learnt / textbook


if __name__ == "__main__":
    rows = [(name, n, *accuracy(*case, n)) for name, case in CASES.items() for n in (250, 2000)]
    columns = ["coverage, textbook", "coverage", "worst fifth, textbook", "worst fifth"]
    show(rows, ["truth", "n", *columns, "RMSE / textbook's"])
    rows = []
    for n in 250, 2000:
        x, y = problem(n)
        times = [seconds(lambda: bsp.fit(x, y, **kw).band(GRID)) for kw in ({}, AUTO)]  # noqa: B023
        rows.append((f"{n:,}", times[1], f"{times[1] / times[0]:.0f}"))
    show(rows, ["n", "seconds", "times the textbook model's"])
