"""Start-up time, and how the time and memory of every call on a fit grow with n."""

import io
import os
import subprocess
import sys
import tempfile
import time

import matplotlib.pyplot as plt
from timing import GRID, ONE_THREAD, TEXTBOOK, problem, seconds, show

import bayesspline as bsp

FIRST_FIT = "import bayesspline as bsp; bsp.fit(range(12), [1, 3, 2, 5] * 3, {}).band()"
LARGE_FIT = """
import re, time, bayesspline as bsp
from timing import GRID, problem
x, y = problem({n}); bsp.fit(x[:99], y[:99], adaptive=True).band(); start = time.perf_counter()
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
    "`summary()`": lambda post: (vars(post).pop("_diagnosis", None), post.summary()),
    "`to_scipy()`": lambda post: post.to_scipy(),
    "`to_arviz(x=grid)`": lambda post: post.to_arviz(x=GRID),
    "`plot()`, saved": lambda post: render(post.plot()),
}

if __name__ == "__main__":
    rows = []
    for name, option in ("nothing to learn", ""), ("something to learn", "adaptive=True"):
        with tempfile.TemporaryDirectory() as cache:
            times = [run(FIRST_FIT.format(option), NUMBA_CACHE_DIR=cache)[0] for _ in range(4)]
        rows.append((name, times[0], min(times[1:])))
    show(rows, ["import, fit and band, seconds", "first ever", "later"])
    runs = {n: run(LARGE_FIT.format(n=n))[1] for n in (10**5, 10**6, 10**7)}
    show(
        [(f"{n:,}", float(took), float(peak) / 1e6) for n, (took, peak) in runs.items()],
        ["n", "fit and band, seconds", "peak memory, GB"],
    )
    sizes = 100, 10_000, 1_000_000
    fits = {f"n = {n:,}": bsp.fit(*problem(n), **TEXTBOOK) for n in sizes}
    fits |= {f"adaptive, {n:,}": bsp.fit(*problem(n), adaptive=True) for n in sizes}
    rows = [
        [name, *(seconds(lambda call=call, post=post: call(post), 0.05) for post in fits.values())]
        for name, call in CALLS.items()
    ]
    show(rows, ["call, seconds", *fits])
