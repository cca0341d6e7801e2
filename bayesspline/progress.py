"""Progress bars for work that turns out to be long."""

from collections.abc import Iterable, Sequence

_QUIET_SECONDS = 2.0


def track[T](steps: Sequence[T], label: str) -> Iterable[T]:
    """Iterate over `steps`, with a bar on stderr once they have taken two seconds."""
    if len(steps) < 3:
        return steps
    from tqdm import tqdm

    return tqdm(steps, desc=label, delay=_QUIET_SECONDS, leave=False)


def slices(length: int, size: int) -> list[slice]:
    """Cut range(length) into consecutive slices of at most `size`, and at least one, items."""
    size = max(size, 1)
    return [slice(at, min(at + size, length)) for at in range(0, length, size)]
