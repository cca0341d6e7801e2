"""Curves in memory, cut into small panels for threads to work on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesspline.many.calls import Call
from bayesspline.many.fitted import FittedPanel, Pattern
from bayesspline.many.panels import Panel, Plan
from bayesspline.progress import run, slices

# Values of y in a small panel.
_VALUES = 200_000
# Curves in one, with a shared design and without: some milliseconds of compiled work.
_SHARED, _OWN = 1000, 250
# Fits are kept up to about this size. The rest are made again for each call.
_KEPT_BYTES = 2**28


class Workload:
    """Some panels, cut into small ones in a way that does not depend on `workers`.

    Parameters
    ----------
    panels, plan
        The curves, and how to fit them.
    workers
        The number of threads.
    once
        Whether only one call will be made, silently, so that no fit need be kept.
    """

    def __init__(self, panels: list[Panel], plan: Plan, workers: int, once: bool = False) -> None:
        self._workers, self._once = workers, once
        self._parts: list[slice] = []
        self._fits: list[Callable[[], FittedPanel]] = []
        sizes = []
        functions = 0 if plan.basis is None else plan.basis.n_basis
        for panel in panels:
            pattern, rows = Pattern.of(panel, plan), panel.y.shape[1]
            for part in slices(len(panel), min(_SHARED if pattern else _OWN, _VALUES // rows)):
                self._parts.append(part)
                self._fits.append(partial(FittedPanel, panel.take(part), plan, pattern))
                each = 4000 + 48 * rows + (0 if pattern else 32 * functions**2)
                sizes.append((part.stop - part.start) * each)
        kept = 0 if once else np.searchsorted(np.cumsum(sizes), _KEPT_BYTES)
        self._kept = run(self._fits[:kept], workers, "Fitting")

    def evaluate(self, call: Call, store: Callable[[Panel, slice, np.ndarray], None]) -> None:
        """Hand `store` each small panel, its place in the one it was cut from, and its results."""

        def job(number: int) -> None:
            fitted = self._kept[number] if number < len(self._kept) else self._fits[number]()
            store(fitted.panel, self._parts[number], call(fitted))

        jobs = [partial(job, number) for number in range(len(self._fits))]
        run(jobs, self._workers, None if self._once else "Curves")
