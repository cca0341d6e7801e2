"""Work that turns out to be long: its slices, its threads and its progress bars."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import length_hint

_QUIET_SECONDS = 2.0


def track[T](steps: Iterable[T], label: str | None) -> Iterable[T]:
    """Iterate over `steps`, with a bar on stderr once they have taken two seconds."""
    if length_hint(steps, 3) < 3 or label is None:
        return steps
    from tqdm import tqdm

    return tqdm(steps, desc=label, delay=_QUIET_SECONDS, leave=False)


def run[T](jobs: Sequence[Callable[[], T]], workers: int, label: str | None) -> list[T]:
    """The results of some jobs, on up to `workers` threads."""
    if min(workers, len(jobs)) < 2:
        return [job() for job in track(jobs, label)]
    pool = ThreadPoolExecutor(workers)
    try:
        return [future.result() for future in track([pool.submit(job) for job in jobs], label)]
    finally:
        pool.shutdown(cancel_futures=True)


def slices(length: int, size: int) -> list[slice]:
    """Cut range(length) into consecutive slices of at most `size`, and at least one, items."""
    size = max(size, 1)
    return [slice(at, min(at + size, length)) for at in range(0, length, size)]
