"""Ctrl-C raises KeyboardInterrupt, wherever it lands."""

import _thread
import threading
import time

import numba
import numpy as np
import pytest

import bayesspline as bsp
from bayesspline.compiling import compiled


@compiled
def roots(count):
    total = np.zeros(1)
    for i in range(count):
        total[0] += np.sqrt(i)
    return total, (total.copy(), total.copy())


def interrupt(call, after):
    """Repeat a call until an interrupt, sent after so many seconds, comes out of it."""
    timer, deadline = threading.Timer(after, _thread.interrupt_main), time.monotonic() + 60

    def repeat():
        timer.start()
        while time.monotonic() < deadline:
            call()

    try:
        with pytest.raises(KeyboardInterrupt):
            repeat()
    finally:
        timer.cancel()


def test_in_a_loop_that_returns_a_tuple_of_arrays():
    roots(1)
    interrupt(lambda: roots(10**8), 0.05)
    assert roots(2)[0] == 1


def test_compiled_code_can_call_such_a_loop():
    assert numba.njit(lambda count: roots(count)[1][0])(3) == 1 + np.sqrt(2)


@pytest.mark.parametrize(
    ("shape", "options"), [((300_000,), {}), ((4000, 100), {}), ((4000, 100), {"workers": 2})]
)
def test_in_a_long_fit(shape, options):
    rng = np.random.default_rng(0)
    x = rng.random(shape)
    y = rng.normal(np.sin(6 * x))
    fit = bsp.fit if len(shape) == 1 else bsp.fit_many
    before = fit(x, y, **options).band([0.5]).upper
    for after in 0.02, 0.05, 0.1, 0.2, 0.4:
        interrupt(lambda: fit(x, y, **options).band([0.5]), after)
    np.testing.assert_array_equal(fit(x, y, **options).band([0.5]).upper, before)
