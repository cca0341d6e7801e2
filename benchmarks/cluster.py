"""Time and peak memory on large inputs: in one process, and on two Dask workers of 2 GB each."""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from many import curves
from timing import GRID, TEXTBOOK, problem, show

import bayesspline as bsp

POINTS, CHUNK, FILE = 50, 25_000, 1_000_000
X = curves(1, POINTS)[0]


def peak():
    """The most memory that this process has held, in GB."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def chunk(gaps, block_id):
    rng = np.random.default_rng(block_id)
    y = np.sin(rng.uniform(4, 12, (CHUNK, 1)) * X) + 0.3 * rng.normal(size=(CHUNK, POINTS))
    return np.where(rng.random(y.shape) < gaps, np.nan, y)


def lazy_curves(count, gaps):
    return da.map_blocks(chunk, gaps, chunks=((CHUNK,) * (count // CHUNK), (POINTS,)), dtype=float)


def in_memory(count, gaps):
    y = np.empty((count, POINTS))
    da.store(lazy_curves(count, gaps), y, scheduler="synchronous")
    start = time.perf_counter()
    bsp.fit_many(X, y, workers=2, **TEXTBOOK).mean()
    return time.perf_counter() - start, peak()


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(in_memory, *arguments).result()


def on_cluster(job):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with Client(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as client:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start, max(client.run(peak).values())


def write_rows(folder, rows):
    for part in range(rows // FILE):
        x, y = problem(FILE, part)
        order = np.random.default_rng(part).permutation(FILE)
        pd.DataFrame({"x": x[order], "y": y[order]}).to_parquet(Path(folder, f"{part}.parquet"))


def table():
    for count in 100_000, 1_000_000:
        for gaps in 0.0, 0.2:
            size = f"{count:,} curves" + ", own gaps" * bool(gaps)
            yield "`fit_many`, mean, in memory, 2 threads", size, *in_new_process(count, gaps)
            many = bsp.fit_many(X, lazy_curves(count, gaps), **TEXTBOOK)
            yield "`fit_many`, band, 2 workers", size, *on_cluster(many.band().upper.max().compute)
    for rows in 10**7, 10**8:
        with tempfile.TemporaryDirectory() as folder:
            write_rows(folder, rows)
            frame, basis = dd.read_parquet(folder), bsp.BSpline(n_basis=100)
            figures = on_cluster(
                lambda f=frame, b=basis: bsp.fit("x", "y", data=f, basis=b).band(GRID)
            )
        yield "`fit`, 100 functions, band, 2 workers", f"{rows:,} unsorted rows", *figures


if __name__ == "__main__":
    show(list(table()), ["job", "size", "seconds", "peak GB a process"])
