"""A full posterior in 40 functions, with a band, beside peers that choose lam by REML."""

from gamfit.reml import gaussian_reml_fit_positions
from timing import GRID, problem, r_seconds, seconds, show
from whittaker import BigGAM

import bayesspline as bsp

BAM = "predict(bam(y ~ s(x, bs='cr', k=40), data=d, discrete=TRUE), list(x=grid), se.fit=TRUE)"


def row(n):
    x, y = problem(n)
    ours = [
        seconds(lambda kind=kind: bsp.fit(x, y, basis=kind(n_basis=40)).band(GRID))
        for kind in (bsp.BSpline, bsp.NaturalSpline)
    ]
    peers = [
        seconds(
            lambda: (
                BigGAM("y ~ s(x, bs='cr', k=40)")
                .fit({"x": x, "y": y})
                .predict({"x": GRID}, se=True)
            )
        ),
        seconds(lambda: gaussian_reml_fit_positions(x, y, "bspline", 40)),
        r_seconds(BAM, x=x, y=y),
    ]
    return f"{n:,}", *(1e3 * time for time in ours + peers), min(peers) / max(ours)


if __name__ == "__main__":
    names = ["`BSpline`", "`NaturalSpline`", "whittaker", "gamfit (no band)", "mgcv `bam`"]
    show(
        [row(n) for n in (1000, 100_000, 1_000_000)],
        ["n", *(f"{name}, ms" for name in names), "times faster"],
    )
