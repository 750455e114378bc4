"""Arrays stored in pages, so that a commit writes only the parts that changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 1024
_RUN_BYTES = 32 * PAGE_BYTES


class PagedArrays:
    """Tracks fixed-size arrays that start as zeros. A page is named `ARRAY/NUMBER`."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._live = {name: array.reshape(-1).view(np.uint8) for name, array in arrays.items()}
        self._saved = {name: bytearray(len(live)) for name, live in self._live.items()}

    def load(self, pages: Mapping[bytes, bytes], *, saved: bool = True) -> None:
        """Overwrite the arrays. Unless `saved`, what differs counts as a change."""
        for live in self._live.values():
            live[:] = 0
        for key, page in pages.items():
            name, _, number = key.decode().rpartition("/")
            if name:
                start = int(number) * PAGE_BYTES
                self._live[name][start : start + PAGE_BYTES] = np.frombuffer(page, np.uint8)
        if saved:
            self._saved = {name: bytearray(live.data) for name, live in self._live.items()}

    def changes(self) -> Iterator[tuple[bytes, bytes]]:
        """The pages that changed since the last call."""
        for name, array in self._live.items():
            live, saved = array.data, self._saved[name]
            for run in _differing(live, saved, 0, len(live), _RUN_BYTES):
                for at in _differing(live, saved, run, run + _RUN_BYTES, PAGE_BYTES):
                    saved[at : at + PAGE_BYTES] = page = live[at : at + PAGE_BYTES].tobytes()
                    yield f"{name}/{at // PAGE_BYTES}".encode(), page


def _differing(live: memoryview, saved: bytearray, start: int, end: int, step: int) -> list[int]:
    """The starts of the steps in which two buffers differ. `startswith` compares in place."""
    starts = range(start, min(end, len(live)), step)
    return [at for at in starts if not saved.startswith(live[at : at + step], at)]
