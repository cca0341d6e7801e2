"""Checks of scalar arguments and of the size of a request."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_ROWS = 100_000_000
# The most numbers that one call may return: 2 GB.
MAX_VALUES = 250_000_000


def is_number(value: Any) -> bool:
    """Whether `value` is a real scalar, and not a bool."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Check that an argument is a whole number in a range."""
    if not (is_number(value) and float(value).is_integer() and least <= value <= most):
        allowed = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")
    if value > 1e15:
        raise ValueError(f"{name}={value!r} is far too large.")
    return int(value)


def positive(name: str, value: Any) -> float:
    """Check that an argument is a positive, finite number."""
    if not (is_number(value) and 0 < value < math.inf):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def probability(value: Any) -> float:
    """Check the `prob` of an interval."""
    if not (is_number(value) and 0 < value < 1):
        raise ValueError(f"prob must lie strictly between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def probabilities(values: Any) -> list[float]:
    """Check one probability, or several."""
    return [probability(value) for value in np.ravel(values).tolist() or [values]]


def tail(prob: Any) -> float:
    """The probability on each side of an equal-tailed interval."""
    return (1 - probability(prob)) / 2


def check_span(name: str, low: float, high: float, power: int = 5) -> None:
    """Refuse a range that would overflow when raised to a power."""
    most = 10.0 ** (250 // max(power, 5))
    if not 1 / most < float(high) - float(low) < most:
        raise ValueError(
            f"{name} runs from {low:g} to {high:g}. Rescale it to a range from {1 / most:g} to "
            f"{most:g}."
        )


def one_of(name: str, value: Any, options: Iterable[str]) -> str:
    """Check that an argument is one of some strings."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} cannot be {value!r}. {suggest(value, options)}")
    return value


def suggest(wrong: Any, options: Iterable[Any]) -> str:
    """A sentence or two that offer the nearest of `options`, and list them."""
    options = list(options)
    near = difflib.get_close_matches(str(wrong), [str(option) for option in options], n=1)
    listed = ", ".join(map(repr, options[:20])) + (", ..." if len(options) > 20 else "")
    return (f"Did you mean {near[0]!r}? " if near else "") + f"The choices are {listed}."


def flag(name: str, value: Any) -> bool:
    """Check that an argument is True or False."""
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, not {value!r:.40}.")
    return bool(value)


def room_for(each: int) -> int:
    """How many things of `each` values one call may return."""
    return MAX_VALUES // max(each, 1)


def refuse_large(values: int, what: str, remedy: str) -> None:
    """Refuse to make so many values if they would not fit in memory."""
    if values > MAX_VALUES:
        raise ValueError(
            f"{what} would take {8e-9 * values:,.1f} GB, and the limit is "
            f"{8e-9 * MAX_VALUES:.0f} GB. {remedy}"
        )


def refuse_too_many(size: int, each: int, what: str) -> None:
    """Refuse `size` draws of `each` values if they would not fit in memory."""
    grid = f", or draw on a grid of at most {room_for(size):,} points" if room_for(size) else ""
    remedy = f"Ask for size={room_for(each)} or fewer{grid}."
    refuse_large(size * each, f"{size:,} draws of {what}", remedy)


def refuse_large_matrix(rows: int, columns: int, what: str) -> None:
    """Refuse a dense matrix that would not fit in memory."""
    remedy = f"That allows {room_for(columns):,} rows."
    refuse_large(rows * columns, f"{what}, {rows:,} by {columns:,},", remedy)
