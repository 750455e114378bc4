"""Arrays stored in pages, so that a commit writes only the parts that changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = 1024


class PagedArrays:
    """Tracks fixed-size arrays that start as zeros. A page is named `ARRAY/NUMBER`."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._live = {name: array.reshape(-1).view(np.uint8) for name, array in arrays.items()}
        self._saved = {name: np.zeros_like(live) for name, live in self._live.items()}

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
            self._saved = {name: live.copy() for name, live in self._live.items()}

    def changes(self) -> Iterator[tuple[bytes, bytes]]:
        """The pages that changed since the last call."""
        for name, live in self._live.items():
            saved = self._saved[name]
            for number in _differing_pages(live, saved):
                page = slice(number * PAGE_BYTES, (number + 1) * PAGE_BYTES)
                saved[page] = live[page]
                yield f"{name}/{number}".encode(), live[page].tobytes()


def _differing_pages(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> list[int]:
    whole = len(a) // PAGE_BYTES * PAGE_BYTES
    words = a[:whole].view(np.uint64) != b[:whole].view(np.uint64)
    pages: list[int] = np.flatnonzero(words.reshape(-1, PAGE_BYTES // 8).any(axis=1)).tolist()
    if a[whole:].tobytes() != b[whole:].tobytes():
        pages.append(whole // PAGE_BYTES)
    return pages
