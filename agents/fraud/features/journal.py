"""A write-ahead log of changes to entities, so that a busy entity is stored once for many changes.

A large batch adds one compressed value to each shard's journal, in place of a value for each of its
entities. When an entry is dropped, the entities that it was first to change are written back.

Each change has a stamp, which is later than that of its entity's last change. A stored entity has
the stamp of the last change that it holds, so a reader knows which changes to add to it.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from cramjam import lz4
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.slots import Hashes, Places, Slots
from trueward.streams.durations import DAY
from trueward.streams.runtime.each_shard import in_each_shard
from trueward.streams.runtime.resharding import Resharding
from trueward.streams.runtime.state import State, Store, Table

Changes = NDArray[Any]
"""Rows with an `entity`, a `stamp` and the bytes of a `change`."""

FEWEST_ENTITIES = 128
"""A batch with fewer is not worth a journal."""
MOST_CHANGES, _MOST_ENTRIES = 2**19, 4096
"""A restart has to apply them all."""
_LIVES_PER_RETENTION = 100
_QUIET_TIMERS = 120
"""A journal is emptied once so many timers have passed with no large batch."""
_DROPPED_PER_TIMER = 4096
_WIDTH_BYTES = 4


class _Entry(NamedTuple):
    """One batch's changes, which are stored under one key in each of some shards."""

    key: bytes
    shards: list[int]
    added_at: float
    size: int
    dirtied: Hashes
    """The entities that had no earlier change to write back."""


class Journal:
    """The entries that this process has yet to drop.

    The methods that drop entries return their entities, which must be written in the same commit.

    Attributes:
        size: How many changes the entries have.
        foreign: What a former owner of every shard left in those that others now own.
    """

    def __init__(self, name: str, change_bytes: int) -> None:
        self.name, self._row = name, _row_type(change_bytes)
        self._entries: deque[_Entry] = deque()
        self.size = self._next_number = self._quiet_timers = 0
        self.foreign = self._joined(())

    def emptied(self) -> "Journal":
        return Journal(self.name, self._row["change"].itemsize)

    def recover(self, state: State) -> Changes:
        """Take over what an earlier owner left. Returns the changes in our own shards."""
        self._read_foreign(state)
        seen, ours = Slots(), []
        for number, parts in self._read(state.store, state.shards.owned):
            ours.append(rows := self._joined(parts.values()))
            known, found = seen.count, seen.assign(rows["entity"])
            dirtied, added_at = found.hashes[found.slots >= known], float(rows["stamp"].min())
            self._append(_Entry(b"%d" % number, list(parts), added_at, len(rows), dirtied))
        return self._joined(ours)

    def add(
        self,
        entities: Hashes,
        stamps: NDArray[np.float64],
        shards: NDArray[np.uint16],
        owners: Places,
        changes: NDArray[Any],
        dirtied: Hashes,
        state: State,
    ) -> None:
        """Store changes, each to the entity that `owners` gives the place of."""
        if len(entities) >= FEWEST_ENTITIES:
            self._quiet_timers = 0
        order, key = shards[owners].argsort(kind="stable"), b"%d" % self._next_number
        rows, owners = np.empty(len(order), self._row), owners[order]
        rows["entity"], rows["stamp"] = entities[owners], stamps[owners]
        rows["change"] = changes.reshape(len(rows), -1).view(self._row["change"]).take(order)
        written = _put(self.name, key, rows, shards[owners], state)
        self._append(_Entry(key, written, state.now, len(rows), dirtied))

    def shorten(self, most: int, state: State) -> list[Hashes]:
        """Drop the oldest entries, until at most so many changes are left."""
        dirtied = []
        while self.size > most or len(self._entries) > _MOST_ENTRIES:
            entry = self._entries.popleft()
            self.size -= entry.size
            dirtied.append(entry.dirtied)
            for shard in entry.shards:
                state.delete(Table(self.name, shard), [entry.key])
        return dirtied

    def on_timer(self, state: State, retention: float) -> list[Hashes]:
        """Drop some entries, if any is old or large batches have stopped."""
        if not state.shards.owned:  # It scores nothing, and another may go on owning them all.
            self.foreign = self._joined(())
        elif len(self.foreign):  # Their owners are about to drop them.
            self._read_foreign(state)
        self._quiet_timers += 1
        is_due = self._quiet_timers > _QUIET_TIMERS or self.has_old(state.now, retention)
        return self.shorten(max(self.size - _DROPPED_PER_TIMER, 0), state) if is_due else []

    def has_old(self, now: float, retention: float) -> bool:
        """While it has, no entity may expire, or a restart would bring it back from the journal.

        The first entry need not be the oldest, after resharding or if the clock was set back.
        """
        added_by = now - min(DAY, retention / _LIVES_PER_RETENTION)
        return any(entry.added_at <= added_by for entry in self._entries)

    def _append(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self.size += entry.size
        self._next_number = int(entry.key) + 1

    def _read_foreign(self, state: State) -> None:
        stored = self._read(state.store, set(range(state.shards.count)) - state.shards.owned)
        self.foreign = self._joined(part for _, parts in stored for part in parts.values())

    def _read(self, store: Store, shards: Iterable[int]) -> list[tuple[int, dict[int, Changes]]]:
        """Each stored entry's number, and its changes by shard, oldest first."""
        entries, shards = defaultdict[int, dict[int, Changes]](dict), list(shards)
        for shard, table in zip(shards, in_each_shard(store, self.name, shards), strict=True):
            for key, part in table.items():
                entries[int(key)][shard] = _decode(part)
        return sorted(entries.items())

    def _joined(self, parts: Iterable[Changes]) -> Changes:
        return np.frombuffer(b"".join([part.data for part in parts]), self._row)


def later_than(
    stamps: NDArray[np.float64], entities: Hashes, changes: Changes
) -> tuple[Places, Changes]:
    """The changes that some distinct entities lack, given their stamps, and whose each one is."""
    (places := Slots()).assign(entities)
    _, theirs, among = places.find(changes["entity"])
    owners = np.append(theirs, -1)[among]
    is_later = changes["stamp"] > np.append(stamps, np.inf)[owners]
    return owners[is_later], changes.compress(is_later)


def reshard(job: Resharding, name: str) -> None:
    """Each change goes to its entity's new shard, and an entity's changes keep their order."""
    numbers = count()
    for table in job.tables(name):
        stored = job.old.get_all(table)
        for rows in (_decode(stored[key]) for key in sorted(stored, key=int)):
            shards = np.array(list(map(job.shards.of, rows_as_bytes(rows["entity"].copy()))))
            order, key = shards.argsort(kind="stable"), b"%d" % next(numbers)
            _put(name, key, rows[order], shards[order], job.state)
        job.commit()


def _put(name: str, key: bytes, rows: Changes, shards: NDArray[Any], state: State) -> list[int]:
    """Store each shard's rows, which must be sorted by shard. Returns the shards that have any."""
    starts = [0, *(np.flatnonzero(shards[1:] != shards[:-1]) + 1).tolist()]
    written: list[int] = shards[starts].tolist()
    for shard, (start, end) in zip(written, pairwise([*starts, len(rows)]), strict=True):
        state.put(Table(name, shard), [(key, _encode(rows[start:end]))])
    return written


def _row_type(change_bytes: int) -> np.dtype[Any]:
    return np.dtype([("entity", "<u8"), ("stamp", "<f8"), ("change", f"V{change_bytes}")])


def _encode(rows: Changes) -> bytes:
    width = rows.dtype["change"].itemsize.to_bytes(_WIDTH_BYTES, "little")
    return width + bytes(lz4.compress_block(rows.view(np.uint8).data))


def _decode(stored: bytes) -> Changes:
    width = int.from_bytes(stored[:_WIDTH_BYTES], "little")
    return np.frombuffer(bytes(lz4.decompress_block(stored[_WIDTH_BYTES:])), _row_type(width))
