"""`fit` with a knot at every x, beside R's smooth.spline and hpspline, on one core."""

import numpy as np
from hpspline import HPSpline
from timing import GRID, TEXTBOOK, problem, r_seconds, seconds, show

import bayesspline as bsp

SMOOTH_SPLINE = """
fit <- smooth.spline(x, y, all.knots=TRUE, keep.data=FALSE, control.spar=list(low=0, high=3))
predict(fit, grid)
"""


def against_r(n):
    x, y = problem(n)
    order = np.random.default_rng(0).permutation(n)
    shuffled = x[order], y[order]
    jobs = {
        "the default fit, band": lambda: bsp.fit(x, y).band(GRID),
        "textbook, mean": lambda: bsp.fit(x, y, **TEXTBOOK).mean(GRID),
        "textbook, band": lambda: bsp.fit(x, y, **TEXTBOOK).band(GRID),
        "textbook, mean, unsorted x": lambda: bsp.fit(*shuffled, **TEXTBOOK).mean(GRID),
        "textbook, mean, `penalty=1`": lambda: bsp.fit(x, y, penalty=1, **TEXTBOOK).mean(GRID),
        "textbook, mean, `penalty=3`": lambda: bsp.fit(x, y, penalty=3, **TEXTBOOK).mean(GRID),
        '`lam="gcv"`, mean': lambda: bsp.fit(x, y, lam="gcv").mean(GRID),
    }
    peer = r_seconds(SMOOTH_SPLINE, x=x, y=y)
    return [
        (name, f"{n:,}", 1e3 * ours, 1e3 * peer, peer / ours)
        for name, ours in zip(jobs, map(seconds, jobs.values()), strict=True)
    ]


def against_hpspline(n, lam=1e-3):
    x, y = problem(n)

    def ours():
        post = bsp.fit(x, y, lam=lam)
        return post.mean(), post.sd()

    def theirs():
        spline = HPSpline((lam * np.ptp(x) / n) ** 0.25).fit(x, y)
        return spline(x), spline.std(x)

    own, peer = seconds(ours), seconds(theirs)
    return "fixed lam, mean and sd at every row", f"{n:,}", 1e3 * own, 1e3 * peer, peer / own


if __name__ == "__main__":
    sizes = 1000, 100_000, 1_000_000
    show(
        [row for n in sizes for row in against_r(n)],
        ["job", "n", "ms", "smooth.spline, ms", "times faster"],
    )
    show([against_hpspline(n) for n in sizes], ["job", "n", "ms", "hpspline, ms", "times faster"])
