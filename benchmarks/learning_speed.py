"""The default `fit`, with a band at 200 points, beside R on one core."""

from learning import EVEN, SHARP, rising, samples, serial, white
from speed import SMOOTH_SPLINE
from timing import GRID, r_seconds, seconds, show

import bayesspline as bsp

BAND = "; predict(fit, data.frame(x = grid), se.fit = TRUE)"
PEERS = {
    "smooth.spline": SMOOTH_SPLINE,
    "gaulss": 'fit <- gam(list(y ~ s(x, bs = "ad", k = 40), ~ s(x)), family = gaulss())' + BAND,
    "gamm": "fit <- gamm(y ~ s(x, k = 20), correlation = corAR1())$gam" + BAND,
}
SINE = EVEN["sine and trend"]
JOBS = [
    ("nothing", SINE, white, "smooth.spline", (1000, 100_000, 1_000_000)),
    ("sd and lam, Doppler", SHARP["Doppler"], rising, "gaulss", (250, 2000)),
    ("sd and lam, a peak", SHARP["peak"], rising, "gaulss", (250, 2000)),
    ("correlation", SINE, serial(0.6), "gamm", (250, 2000)),
    ("sd", SINE, rising, "smooth.spline", (100_000, 1_000_000)),
    ("sd and lam, a peak", SHARP["peak"], rising, "smooth.spline", (100_000, 1_000_000)),
    ("correlation", SINE, serial(0.6), "smooth.spline", (100_000, 1_000_000)),
]


def timed(name, curve, noise, peer, n):
    (x,), _, (y,) = samples(curve, noise, n, 1)
    own, theirs = seconds(lambda: bsp.fit(x, y).band(GRID)), r_seconds(PEERS[peer], x=x, y=y)
    return name, f"{n:,}", 1e3 * own, peer, 1e3 * theirs, theirs / own


if __name__ == "__main__":
    rows = [timed(*job, n) for *job, sizes in JOBS for n in sizes]
    show(rows, ["to learn", "n", "ms", "peer", "its ms", "times faster"])
