"""Start-up time, and how the time and memory of every call on a fit grow with n."""

import io
import os
import subprocess
import sys
import tempfile
import time

import matplotlib.pyplot as plt
from timing import GRID, ONE_THREAD, problem, seconds, show

import bayesspline as bsp

FIRST_FIT = "import bayesspline as bsp; bsp.fit(range(8), [1, 3, 2, 5, 4, 4, 7, 9]).band()"
LARGE_FIT = """
import re, time, bayesspline as bsp
from timing import GRID, problem
x, y = problem({n}); bsp.fit(x[:9], y[:9]).band(); start = time.perf_counter()
bsp.fit(x, y).band(GRID)
print(time.perf_counter() - start)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run(code, **env):
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | ONE_THREAD | env, cwd=sys.path[0]
    )
    return time.perf_counter() - start, output.split()


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    plt.close(ax.figure)


CALLS = {
    "`band()` at every row": lambda post: post.band(),
    "`band(grid, simultaneous=True)`": lambda post: post.band(GRID, simultaneous=True),
    "`draws(grid)`": lambda post: post.draws(GRID),
    "`peak()`": lambda post: post.peak(),
    "`integral()`": lambda post: post.integral().interval(),
    "`loo()`": lambda post: post.loo(),
    "`summary()`": lambda post: post.summary(),
    "`to_scipy()`": lambda post: post.to_scipy(),
    "`to_arviz(x=grid)`": lambda post: post.to_arviz(x=GRID),
    "`plot()`, saved": lambda post: render(post.plot()),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        times = [run(FIRST_FIT, NUMBA_CACHE_DIR=cache)[0] for _ in range(4)]
    show([("first ever", times[0]), ("later", min(times[1:]))], ["import, fit and band", "seconds"])
    runs = {n: run(LARGE_FIT.format(n=n))[1] for n in (10**5, 10**6, 10**7)}
    show(
        [(f"{n:,}", float(took), float(peak) / 1e6) for n, (took, peak) in runs.items()],
        ["n", "fit and band, seconds", "peak memory, GB"],
    )
    fits = {n: bsp.fit(*problem(n)) for n in (100, 10_000, 1_000_000)}
    rows = [
        [name, *(seconds(lambda call=call, post=post: call(post), 0.05) for post in fits.values())]
        for name, call in CALLS.items()
    ]
    show(rows, ["call, seconds", *(f"n = {n:,}" for n in fits)])
