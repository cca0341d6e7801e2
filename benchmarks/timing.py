"""What the speed benchmarks share: one core, the test problem, timers and R."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

GRID = np.linspace(0, 1, 200)
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
os.environ.update(ONE_THREAD)
# There are this many rounds, or fewer once they have taken so many seconds.
ROUNDS, LONG = 3, 3
TEXTBOOK = {"noise": "constant", "adaptive": False}


def problem(n, seed=2027):
    """Sorted uniform x, and a sine with a bump plus noise."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(n))
    return x, np.sin(8 * x) + np.exp(-200 * (x - 0.5) ** 2) + 0.3 * rng.normal(size=n)


def seconds(job, least=0.3):
    """The mean time of a call, in the best of ROUNDS rounds of at least `least` seconds."""
    rounds = []
    with threadpool_limits(1):
        job()
        while len(rounds) < ROUNDS and sum(rounds) < LONG:
            start, calls = time.perf_counter(), 0
            while time.perf_counter() - start < least:
                job()
                calls += 1
            rounds.append((time.perf_counter() - start) / calls)
    return min(rounds)


def r_numbers(code, timeout=None, **columns):
    """The numbers that R code prints. It sees mgcv, and the columns as variables and in d."""
    with tempfile.TemporaryDirectory() as folder:
        lines = ["suppressMessages(library(mgcv))", "grid <- seq(0, 1, length.out = 200)"]
        for name, values in columns.items():
            path = Path(folder, name)
            np.asarray(values, dtype=float).tofile(path)
            lines.append(f"{name} <- readBin('{path.as_posix()}', 'double', {np.size(values)})")
        lines += [f"d <- data.frame({', '.join(columns)})", code]
        command = [os.environ.get("RSCRIPT", "Rscript"), "-"]
        output = subprocess.check_output(
            command, input="\n".join(lines), text=True, env=os.environ | ONE_THREAD, timeout=timeout
        )
    return np.array(output.split(), dtype=float)


def r_seconds(call, setup="", timeout=None, **columns):
    """`seconds` for a call in R."""
    lines = [
        f"invisible(capture.output({{ {setup} }}))",
        f"job <- function() {{ {call} }}",
        "now <- function() as.numeric(Sys.time())",
        "round <- function() {",
        "  start <- now(); calls <- 0",
        "  while (now() - start < 0.3) { job(); calls <- calls + 1 }",
        "  (now() - start) / calls",
        "}",
        "rounds <- c()",
        f"while (length(rounds) < {ROUNDS} && sum(rounds) < {LONG}) rounds <- c(rounds, round())",
        "cat('', min(rounds))",
    ]
    return float(r_numbers("\n".join(lines), timeout, **columns)[-1])


def show(rows, columns):
    """Print a Markdown table."""
    table = pd.DataFrame(rows, columns=columns)
    print(
        table.map(lambda v: f"{v:.3g}" if isinstance(v, float) else str(v)).to_markdown(
            index=False, disable_numparse=True
        )
    )
    print()
