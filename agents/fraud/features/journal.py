"""A write-ahead log of changes to entities, so that a busy entity is stored once for many changes.

A large batch adds one compressed value to each shard's journal, in place of a value for each of its
entities. When an entry is dropped, the entities that it was first to change are written back.

Each change has a stamp, which is later than that of its entity's last change. A stored entity has
the stamp of the last change that it holds, so a reader knows which changes to add to it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from cramjam import lz4
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.slots import Hashes, Places
from trueward.streams.runtime.each_shard import in_each_shard
from trueward.streams.runtime.resharding import Resharding
from trueward.streams.runtime.state import State, Store, Table

Changes = NDArray[Any]
"""Rows with an `entity`, a `stamp` and the bytes of a `change`."""

_WIDTH_BYTES = 4


class Entry(NamedTuple):
    """One batch's changes."""

    places: list[tuple[int, bytes]]
    """The shard and key of each stored part."""
    added_at: float
    size: int
    slots: Places
    """Of the entities that had no earlier change in the journal."""


class Journal:
    """The entries that this process has yet to drop, oldest first.

    Attributes:
        size: How many changes they have.
    """

    def __init__(self, name: str, change_bytes: int) -> None:
        self.entries: deque[Entry] = deque()
        self.size = 0
        self._name, self._row, self._numbers = name, _row_type(change_bytes), count()

    def read(self, store: Store, shards: Iterable[int]) -> dict[tuple[int, bytes], Changes]:
        """The stored parts of some shards, by shard and key, oldest first."""
        tables = zip(shards := list(shards), in_each_shard(store, self._name, shards), strict=True)
        parts = sorted((int(key), s, key, part) for s, own in tables for key, part in own.items())
        return {(shard, key): _decode(part) for _, shard, key, part in parts}

    def joined(self, parts: Iterable[Changes]) -> Changes:
        return np.frombuffer(b"".join([part.data for part in parts]), self._row)

    def resume(self, place: tuple[int, bytes], part: Changes, slots: Places) -> None:
        """Take over a stored part. Parts must come oldest first."""
        self._numbers = count(int(place[1]) + 1)
        self._append(Entry([place], float(part["stamp"].min()), len(part), slots))

    def add(
        self,
        entities: Hashes,
        stamps: NDArray[np.float64],
        shards: NDArray[np.uint16],
        owners: Places,
        changes: NDArray[Any],
        slots: Places,
        state: State,
    ) -> None:
        """Store changes, each to the entity that `owners` gives the place of."""
        order, key = shards[owners].argsort(kind="stable"), b"%d" % next(self._numbers)
        rows, owners = np.empty(len(order), self._row), owners[order]
        rows["entity"], rows["stamp"] = entities[owners], stamps[owners]
        rows["change"] = changes.reshape(len(rows), -1).view(self._row["change"]).take(order)
        places = []
        for shard, part in _by_shard(rows, shards[owners]):
            state.put(Table(self._name, shard), [(key, _encode(part))])
            places.append((shard, key))
        self._append(Entry(places, state.now, len(rows), slots))

    def drop_oldest(self, state: State) -> Entry:
        entry = self.entries.popleft()
        self.size -= entry.size
        for shard, key in entry.places:
            state.delete(Table(self._name, shard), [key])
        return entry

    def _append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.size += entry.size


def reshard(job: Resharding, name: str) -> None:
    """Each change goes to its entity's new shard, and an entity's changes keep their order."""
    numbers = count()
    for table in job.tables(name):
        stored = job.old.get_all(table)
        for rows in (_decode(stored[key]) for key in sorted(stored, key=int)):
            shards = np.array(list(map(job.shards.of, rows_as_bytes(rows["entity"].copy()))))
            order, key = shards.argsort(kind="stable"), b"%d" % next(numbers)
            for shard, part in _by_shard(rows[order], shards[order]):
                job.state.put(Table(name, shard), [(key, _encode(part))])
        job.commit()


def _by_shard(rows: Changes, shards: NDArray[Any]) -> Iterator[tuple[int, Changes]]:
    """The rows must be sorted by shard."""
    starts = np.flatnonzero(shards[1:] != shards[:-1]) + 1
    for start, end in pairwise([0, *starts.tolist(), len(rows)]):
        yield int(shards[start]), rows[start:end]


def _row_type(change_bytes: int) -> np.dtype[Any]:
    return np.dtype([("entity", "<u8"), ("stamp", "<f8"), ("change", f"V{change_bytes}")])


def _encode(rows: Changes) -> bytes:
    width = rows.dtype["change"].itemsize.to_bytes(_WIDTH_BYTES, "little")
    return width + bytes(lz4.compress_block(rows.view(np.uint8).data))


def _decode(stored: bytes) -> Changes:
    width = int.from_bytes(stored[:_WIDTH_BYTES], "little")
    return np.frombuffer(bytes(lz4.decompress_block(stored[_WIDTH_BYTES:])), _row_type(width))
