"""A cache of cells and hashes by value, for fields with too many values for a dict."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SLOTS = 2**19


class ValueCache:
    """A direct-mapped cache: a value's hash picks its slot, and evicts whatever was there.

    A large dict waits for memory several times for each value. This waits once, for many at a time.
    It keeps no value, only a 64-bit hash that Python keys afresh for each process.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype

    @cached_property
    def _slots(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        return np.zeros(_SLOTS, np.int64), np.zeros(_SLOTS, self._dtype)

    def results(
        self, field: str, values: list[Any], compute: Callable[[list[Any]], list[Any]]
    ) -> NDArray[Any]:
        """The result for each of a field's values. `compute` gets those that are not known."""
        known, results = self._slots
        # Python hashes 1, 1.0 and True alike, and some wide texts as it does narrow ones.
        is_plain = _are_ascii(values)
        texts = values if is_plain else map(ascii, values)
        hashes = np.fromiter(map(hash, texts), np.int64, len(values))
        hashes ^= hash((ascii(field), is_plain))  # Not a text's hash, which a value could cancel.
        found = results.take(slots := hashes & _SLOTS - 1)
        if len(new := np.flatnonzero(known[slots] != hashes)):
            found[new] = compute([values[i] for i in new.tolist()])
            known[slots[new]] = hashes[new]
            kept = new[known[slots[new]] == hashes[new]]  # Two may have wanted one slot.
            results[slots[kept]] = found[kept]
        return found


def _are_ascii(values: list[Any]) -> bool:
    try:
        return "".join(values).isascii()
    except TypeError:
        return False
