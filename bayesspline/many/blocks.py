"""Curves in memory, cut into blocks that threads fit and question."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesspline.many.fitted import Fitted, Pattern
from bayesspline.many.panels import Panel, Plan
from bayesspline.many.questions import Question
from bayesspline.progress import run, slices

# Values of y in a block.
_VALUES = 200_000
# Curves in a block, with a shared design and without: some milliseconds of compiled work.
_SHARED, _OWN = 1000, 250
# Fitted blocks are kept up to about this size. The rest are fitted again for each question.
_KEPT_BYTES = 2**28


class Blocks:
    """The blocks of some panels. How they are cut does not depend on `workers`.

    Parameters
    ----------
    panels, plan
        The curves, and how to fit them.
    workers
        The number of threads.
    once
        Whether only one question will be asked, silently, so that no fit need be kept.
    """

    def __init__(self, panels: list[Panel], plan: Plan, workers: int, once: bool = False) -> None:
        self._workers, self._once = workers, once
        self._parts: list[slice] = []
        self._fits: list[Callable[[], Fitted]] = []
        sizes = []
        functions = 0 if plan.basis is None else plan.basis.n_basis
        for panel in panels:
            pattern, rows = Pattern.of(panel, plan), panel.y.shape[1]
            for part in slices(len(panel), min(_SHARED if pattern else _OWN, _VALUES // rows)):
                self._parts.append(part)
                self._fits.append(partial(Fitted, panel.take(part), plan, pattern))
                each = 4000 + 48 * rows + (0 if pattern else 32 * functions**2)
                sizes.append((part.stop - part.start) * each)
        kept = 0 if once else np.searchsorted(np.cumsum(sizes), _KEPT_BYTES)
        self._kept = run(self._fits[:kept], workers, "Fitting")

    def ask(self, question: Question, store: Callable[[Panel, slice, np.ndarray], None]) -> None:
        """Hand `store` each block's curves, their place in their panel, and their answers."""

        def answer(number: int) -> None:
            block = self._kept[number] if number < len(self._kept) else self._fits[number]()
            store(block.panel, self._parts[number], question.answer(block))

        jobs = [partial(answer, number) for number in range(len(self._fits))]
        run(jobs, self._workers, None if self._once else "Curves")
