"""A page of a queue: some keys, when each was added and, in some queues, a time of its own.

Batches add to a queue's last page until it is full, so a key costs the same in any size of batch.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple

import numpy as np
from cramjam import zstd
from msgspec import msgpack

FULL = 64
"""The keys on a full page: enough to spread the cost of a Redis entry, and quick to rewrite."""


class Page(NamedTuple):
    """Its times are not in numpy's arrays, which take far longer to join when they are short."""

    keys: list[bytes]
    added: "array[float]"
    times: "array[float]"
    """Empty unless the keys have times of their own."""

    @classmethod
    def of(cls, keys: Sequence[bytes], added: float, times: Sequence[float] = ()) -> "Page":
        return cls(list(keys), array("d", [added]) * len(keys), array("d", times))

    def joined(self, later: "Page") -> "Page":
        return Page(self.keys + later.keys, self.added + later.added, self.times + later.times)


def encode(page: Page, may_grow: bool = False) -> bytes:
    """A page as bytes, compressed by byte planes unless it `may_grow` and is soon rewritten."""
    if may_grow and len(page.keys) < FULL:
        return msgpack.encode((page.keys, page.added.tobytes(), page.times.tobytes()))
    steps = np.frombuffer(page.added + page.times, np.int64)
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
        return Page(fields[0], array("d", fields[1]), array("d", fields[2]))
    count, lengths, *parts = fields
    keys, steps = (bytes(zstd.decompress(part)) for part in parts)
    if isinstance(lengths, int):
        keys, lengths = _transposed(keys, lengths), [lengths] * count
    times = array("d", np.frombuffer(_transposed(steps, 8), np.int64).cumsum().tobytes())
    split = list(map(BytesIO(keys).read, lengths))
    return Page(split, times[:count], times[count:])


def _transposed(data: bytes, rows: int) -> bytes:
    return np.frombuffer(data, np.uint8).reshape(rows, -1).T.tobytes()
