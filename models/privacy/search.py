"""A root finder that errs on a known side, as a guarantee must."""

from collections.abc import Callable

_HALVINGS = 48


def least(holds: Callable[[float], bool]) -> float:
    """A positive number for which a rising condition holds, barely above the least such."""
    low, high = 0.0, 1.0
    while not holds(high):
        low, high = high, 2 * high
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
