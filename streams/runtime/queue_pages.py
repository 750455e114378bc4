"""A page of a queue: some keys, when each was added and, in some queues, a time of its own.

Batches add to a queue's last page until it is full, so a key costs the same in any size of batch.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from cramjam import zstd
from msgspec import msgpack
from numpy.typing import NDArray

FULL = 64
"""The keys on a full page: enough to spread the cost of a Redis entry, and quick to rewrite."""


class Page(NamedTuple):
    keys: list[bytes]
    added: NDArray[np.float64]
    times: NDArray[np.float64]
    """Empty unless the keys have times of their own."""

    @classmethod
    def of(cls, keys: Sequence[bytes], added: float, times: Sequence[float] = ()) -> "Page":
        return cls(
            list(keys), np.array([added], np.float64).repeat(len(keys)), np.array(times, np.float64)
        )

    def joined(self, later: "Page") -> "Page":
        added = np.concatenate([self.added, later.added])
        return Page(self.keys + later.keys, added, np.concatenate([self.times, later.times]))


def encode(page: Page, may_grow: bool = False) -> bytes:
    """A page as bytes, compressed by byte planes unless it `may_grow` and is soon rewritten."""
    if may_grow and len(page.keys) < FULL:
        return msgpack.encode((page.keys, page.added.data, page.times.data))
    steps = np.concatenate([page.added, page.times]).view(np.int64)
    steps[1:] -= steps[:-1]
    times = bytes(zstd.compress(_transposed(steps.tobytes(), len(steps)), 1))
    return msgpack.encode((len(page.keys), *_compressed(tuple(page.keys)), times))


@lru_cache(maxsize=16)  # A transaction joins two queues, whose pages mostly have the same ids.
def _compressed(keys: tuple[bytes, ...]) -> tuple[int | list[int], bytes]:
    """The keys' common length, or else each one's, and their compressed bytes."""
    joined, lengths = b"".join(keys), list(map(len, keys))
    if lengths.count(lengths[0]) < len(keys):
        return lengths, bytes(zstd.compress(joined, 1))
    return lengths[0], bytes(zstd.compress(_transposed(joined, len(keys)), 1))


def decode(stored: bytes) -> Page:
    fields = msgpack.decode(stored)
    if len(fields) == 2:  # Format 1: one batch's time and its keys.
        return Page.of(fields[1], fields[0])
    if len(fields) == 3:
        return Page(fields[0], *map(np.frombuffer, fields[1:]))
    count, lengths, *parts = fields
    keys, steps = (bytes(zstd.decompress(part)) for part in parts)
    if isinstance(lengths, int):
        keys, lengths = _transposed(keys, lengths), [lengths] * count
    ends = list(accumulate(lengths))
    times = np.frombuffer(_transposed(steps, 8), np.int64).cumsum().view(np.float64)
    split = list(map(keys.__getitem__, map(slice, [0, *ends], ends)))
    return Page(split, times[:count], times[count:])


def _transposed(data: bytes, rows: int) -> bytes:
    return np.frombuffer(data, np.uint8).reshape(rows, -1).T.tobytes()
