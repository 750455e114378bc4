"""Stores each entity's series as a snapshot, and a short changelog of what has happened since.

Most batches rewrite only the changelog, so a busy entity's long past is seldom written. An entity
with a short past has no snapshot, and its series stand in the changelog's place.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Self

import numpy as np
from msgspec import msgpack

from trueward.agents.fraud.features.entity_table import EntityTable, as_hashes
from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.arena import Arena, by_owner
from trueward.models.features.series import ITEM, Items, older
from trueward.models.features.slots import Distinct, Places
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

SNAPSHOTS = Table("entity-snapshots")

_CACHED_ITEMS = 2**22
_ITEM_BYTES = ITEM.itemsize
_ITEM_AS_BYTES = np.dtype(f"V{_ITEM_BYTES}")  # Numpy copies these faster than records.
_SHORTEST_CHANGELOG_BYTES = 24 * _ITEM_BYTES
_MESSAGE_BYTES = 2**18
_SEEDS_AT_ONCE = 2**12
_HASH_BYTES = 8
# A changelog starts with the time of its last change. Both then have the snapshot's number, or 0.
_NUMBER = struct.Struct("<Q")
_NO_SNAPSHOT = _NUMBER.pack(0)
_TIME_BYTES, _FRONT_BYTES = 8, 8 + _NUMBER.size
_BLANK = bytes(_FRONT_BYTES)


class WindowTable(EntityTable):
    """Loaded entities have their series in `arena`."""

    def __init__(self, retention: float, store: Store, shards: Shards) -> None:
        self._retention = retention
        super().__init__("-changelogs", _ITEM_BYTES, store, shards)

    def save(self, found: Distinct, owners: Places, changes: Items, state: State) -> None:
        """Leaves out the changes that have no entity, or a count of 0."""
        made = np.flatnonzero((owners >= 0) & (changes["count"] != 0))
        super().save(found, owners.take(made), changes.view(_ITEM_AS_BYTES).take(made), state)

    def merge(self, changes: Iterable[tuple[bytes, bytes]], state: State) -> None:
        """Make changes, which are given as the bytes of each entity's items."""
        joined: defaultdict[bytes, bytes] = defaultdict(bytes)
        for key, part in changes:
            joined[key] += part
        found, (owners, items) = self.load(as_hashes(joined), state), _flat(list(joined.values()))
        self.arena.apply(found.slots, owners, items, self._retention)
        self.save(found, owners, items, state)

    def receive(self, messages: Sequence[Event], state: State) -> None:
        self.merge((change for message in messages for change in _changes_in(message)), state)

    def copy(self, source: bytes, target: bytes, state: State) -> None:
        [items] = self._packed([source], state)
        self.merge([(target, items)], state)

    def as_seeds(self, replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
        state, shards = State(replayed, replayed.shards, 0.0), Shards(shard_count, frozenset())
        entities = list(replayed.get_all(self._table))
        for keys in (
            entities[i : i + _SEEDS_AT_ONCE] for i in range(0, len(entities), _SEEDS_AT_ONCE)
        ):
            seeds = zip(keys, self._packed(keys, state), strict=True)
            parts = ((shards.of(key), key, items) for key, items in seeds)
            yield from (message for _, message in _as_messages(self.seed_kind, parts))

    def seed(self, message: Event, state: State) -> None:
        """Each series takes only what is older than all that it has, so nothing counts twice."""
        seeds = dict(_changes_in(message))
        stored = self._packed(seeds, state)
        self.merge(zip(seeds, map(older, seeds.values(), stored), strict=True), state)

    def _packed(self, keys: Iterable[bytes], state: State) -> list[bytes]:
        slots = self.load(as_hashes(keys), state).slots
        return self.arena.packed(slots)

    @property
    def _tables(self) -> list[Table]:
        return [self._table, SNAPSHOTS]

    def _read(self, keys: list[bytes], slots: Places, state: State) -> None:
        stored = [value or _BLANK for value in state.get(self._table, keys)]
        self._changed_at[slots] = np.frombuffer(b"".join([each[:_TIME_BYTES] for each in stored]))
        items = [value[_FRONT_BYTES:] for value in stored]
        older = [
            i for i, value in enumerate(stored) if value[_TIME_BYTES:_FRONT_BYTES] != _NO_SNAPSHOT
        ]
        logs = {}
        for i, snapshot in zip(older, state.get(SNAPSHOTS, [keys[i] for i in older]), strict=True):
            snapshot, log = snapshot or _NO_SNAPSHOT, stored[i][_TIME_BYTES:]
            items[i], number = snapshot[_NUMBER.size :], snapshot[: _NUMBER.size]
            if not log.startswith(number):
                # Its owner wrote between the two reads, so the snapshot has every change that we
                # have read, in the changelog or in a journal.
                log, self._changed_at[slots[i]] = number, math.inf
            logs[int(slots[i])] = log
        self.arena.put(slots, items)
        for slot in self._changelogs.keys() & slots.tolist():
            del self._changelogs[slot]
        if logs:
            self._changelogs |= logs
            changes = _flat([log[_NUMBER.size :] for log in logs.values()])
            self.arena.apply(slots[older], *changes, math.inf)  # None expired since the snapshot.

    def _apply(self, slots: Places, owners: Places, changes: Items) -> None:
        self.arena.apply(slots, owners, changes.view(ITEM), self._retention)

    def _copy_cached(self, original: Self, theirs: Places, slots: Places) -> None:
        self.arena.put(slots, original.arena.packed(theirs))

    def _make_room(self, state: State) -> None:
        super()._make_room(state)
        if self.arena.used > _CACHED_ITEMS:
            self.arena.compact(self._is_cached.nonzero()[0])
            if 4 * self.arena.used > 3 * _CACHED_ITEMS:
                self.write_back(state)
                self._clear()

    def _clear(self) -> None:
        super()._clear()
        self.arena = Arena()
        self._changelogs: dict[int, bytes] = {}
        """By slot, of those that have a snapshot."""

    def _write_changes(self, found: Distinct, owners: Places, changes: Items, state: State) -> None:
        keys, slots = rows_as_bytes(found.hashes), found.slots.tolist()
        news = by_owner(owners, changes.view(ITEM), len(slots))
        if foreign := state.shards.foreign(keys):
            theirs = ((shard, keys[i], news[i]) for i, shard in foreign.items() if news[i])
            for shard, message in _as_messages(self.changes_kind, theirs):
                state.send(shard, message)
            for i in foreign:
                news[i] = b""
                self._changelogs.pop(slots[i], None)

        changelogs, written, whole = self._changelogs, state.writes[self._table], []
        spans, times = self.arena.spans.take(found.slots), self._changed_at[found.slots]
        each = zip(keys, slots, news, rows_as_bytes(times), spans.tolist(), strict=True)
        for key, slot, new, time, (_, size, _, has_shrunk) in compress(each, news):
            if slot in changelogs and not has_shrunk:  # What has gone must not stay in the store.
                changelogs[slot] = log = changelogs[slot] + new
                # Up to this length, changelogs come to fewer bytes than snapshots.
                if len(log) <= max(_SHORTEST_CHANGELOG_BYTES, _ITEM_BYTES * math.sqrt(8 * size)):
                    written[key] = time + log
                    continue
            whole.append(slot)
        if whole:
            self._write_whole(np.array(whole), state)

    def _write_whole(self, slots: Places, state: State) -> None:
        self.arena.spans["shrunk"][slots] = 0
        changelogs, written = self._changelogs, state.writes[self._table]
        keys, times = rows_as_bytes(self._hashes[slots]), rows_as_bytes(self._changed_at[slots])
        each = zip(keys, slots.tolist(), times, self.arena.packed(slots), strict=True)
        for key, slot, time, items in each:
            if not items:
                self._delete([key], state)
            elif len(items) <= _SHORTEST_CHANGELOG_BYTES and slot not in changelogs:
                written[key] = time + _NO_SNAPSHOT + items
            else:
                [last] = _NUMBER.unpack_from(changelogs.get(slot, _NO_SNAPSHOT))
                changelogs[slot] = number = _NUMBER.pack(last + 1)
                state.writes[SNAPSHOTS][key], written[key] = number + items, time + number


def _flat(parts: list[bytes]) -> tuple[Places, Items]:
    """For each item, which part it is from; and the items."""
    sizes = np.fromiter(map(len, parts), np.int64, len(parts)) // ITEM.itemsize
    return np.arange(len(parts)).repeat(sizes), np.frombuffer(bytearray().join(parts), ITEM)


def _as_messages(
    kind: str, changes: Iterable[tuple[int, bytes, bytes]]
) -> Iterator[tuple[int, Event]]:
    """From the shard, hash and items of each entity. A very busy one's go in several parts."""
    bodies: defaultdict[int, list[bytes]] = defaultdict(list)
    sizes: defaultdict[int, int] = defaultdict(int)

    def message(shard: int) -> tuple[int, Event]:
        parts, sizes[shard] = bodies.pop(shard), 0
        return shard, Event(kind, parts[0][:_HASH_BYTES] + msgpack.encode(parts), 0.0)

    for shard, key, items in changes:
        for start in range(0, len(items), _MESSAGE_BYTES):
            bodies[shard].append(part := key + items[start : start + _MESSAGE_BYTES])
            sizes[shard] += len(part)
            if sizes[shard] >= _MESSAGE_BYTES:
                yield message(shard)
    yield from map(message, list(bodies))


def _changes_in(message: Event) -> list[tuple[bytes, bytes]]:
    parts = msgpack.decode(message.body[_HASH_BYTES:], type=list[bytes])
    return [(part[:_HASH_BYTES], part[_HASH_BYTES:]) for part in parts]
