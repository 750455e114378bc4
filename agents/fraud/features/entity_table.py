"""What all tables of entities have in common: a cache, erasing, and sweeping out the idle."""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.slots import Distinct, Hashes, Places, Slots, with_room
from trueward.streams.events import Event
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

_CACHED_ENTITIES = 2**19
_SWEPT_PER_TURN, _MOST_DELETED = 500, 8192
_TOLERATED_IDLE_SHARE = 0.1
_SWEEP_CURSOR = b"sweep-cursor"
_CHANGED_AT = struct.Struct("<d")


class EntityTable:
    """A value for each entity's hash, which starts with the time that it was last changed.

    Any process reads it from the store. Changes to another owner's entities travel as messages,
    each of which starts with the hash of one of them. The entities that this process owns stay in
    memory between batches, until that is full.
    """

    _is_cached: NDArray[np.bool_]
    _changed_at: NDArray[np.float64]
    """By slot, when this process last stored it, or 0."""

    def __init__(self, suffix: str, store: Store, shards: Shards) -> None:
        self._suffix = suffix
        self.changes_kind, self.seed_kind = f"entity-changes{suffix}", f"seed-entities{suffix}"
        self._table = Table(f"entities{suffix}")
        self._tables = [self._table]
        self._original: Self | None = None
        self._clear()
        self._sweep_cursors = {
            s: int(store.get(self._notes(s), [_SWEEP_CURSOR])[0] or 0) for s in shards.owned
        }

    def receive(self, messages: Sequence[Event], state: State) -> None:
        raise NotImplementedError

    def as_seeds(self, replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
        """Messages for `seed`, each with entities of one shard."""
        raise NotImplementedError

    def seed(self, message: Event, state: State) -> None:
        """Take over history from a replay. To do so twice is harmless."""
        raise NotImplementedError

    def copy(self, source: bytes, target: bytes, state: State) -> None:
        """Add one entity's history to another's."""
        raise NotImplementedError

    def load(self, entities: Hashes, state: State) -> Distinct:
        """Have entities in memory. Their slots last until the next call."""
        self._make_room()
        found, lacking = self._assign(entities)
        if len(lacking) and (original := self._original):
            theirs = original._slots.find(found.hashes[lacking])  # noqa: SLF001
            is_there = original._is_cached[theirs.slots]  # noqa: SLF001
            copied = lacking[theirs.owners >= 0][is_there]
            self._copy_cached(original, theirs.slots[is_there], found.slots[copied])
            self._is_cached[found.slots[copied]] = True
            lacking = lacking[~self._is_cached[found.slots[lacking]]]
        if len(lacking):
            keys, slots = rows_as_bytes(found.hashes[lacking]), found.slots[lacking]
            self._read(keys, slots, state)
            self._is_cached[slots] = True
            if foreign := state.shards.foreign(keys):
                self._is_cached[slots[list(foreign)]] = False
        return found

    def reads_for(self, entities: Hashes) -> list[Read]:
        """What it takes to load them."""
        self._make_room()
        found, lacking = self._assign(entities)
        keys = rows_as_bytes(found.hashes[lacking])
        return [Read(table, keys) for table in self._tables]

    def scratch_copy(self) -> Self:
        """One that can be changed freely. It loads from this one's memory before the store."""
        other: Self = copy(self)
        other._original = self
        other._clear()
        return other

    def held(self, entities: list[bytes], state: State) -> list[bytes]:
        """Those that have any history."""
        return list(compress(entities, state.get(self._table, entities)))

    def erase(self, entity: bytes, state: State) -> int:
        found = not state.shards.foreign([entity]) and any(state.get(self._table, [entity]))
        self._delete([entity] * found, state)
        return int(found)

    def sweep(self, state: State, idle_since: float) -> bool:
        """Delete some of those unchanged since a time. True if many more seem to be.

        A scan reads many entities for each that it finds idle, so memory is searched first.
        """
        changed_at, name = self._changed_at, self._table.name
        if len(slots := np.flatnonzero((changed_at > 0) & (changed_at <= idle_since))):
            self._delete(rows_as_bytes(self._slots.hashes()[slots[:_MOST_DELETED]]), state)
        if len(slots) > _MOST_DELETED:
            return True
        behind, cursors = False, self._sweep_cursors.items()
        expect(state.store, [Read(Table(name, s), None, (c, _SWEPT_PER_TURN)) for s, c in cursors])
        for shard, cursor in cursors:
            table = Table(name, shard)
            self._sweep_cursors[shard], found = state.store.scan(table, cursor, _SWEPT_PER_TURN)
            idle = {k for k, v in found.items() if _CHANGED_AT.unpack_from(v)[0] <= idle_since}
            self._delete(idle := idle - state.writes[self._table].keys(), state)
            if self._sweep_cursors[shard] != cursor:
                state.put(self._notes(shard), [(_SWEEP_CURSOR, b"%d" % self._sweep_cursors[shard])])
                behind |= len(idle) > _TOLERATED_IDLE_SHARE * len(found)
        return behind

    def _read(self, keys: list[bytes], slots: Places, state: State) -> None:
        """Fill slots from the store."""
        raise NotImplementedError

    def _copy_cached(self, original: Self, theirs: Places, slots: Places) -> None:
        raise NotImplementedError

    def _assign(self, entities: Hashes) -> tuple[Distinct, Places]:
        """Also gives the places of those that are not in memory."""
        found = self._slots.assign(entities)
        self._is_cached = with_room(self._is_cached, self._slots.count)
        self._changed_at = with_room(self._changed_at, self._slots.count)
        return found, (~self._is_cached[found.slots]).nonzero()[0]

    def _make_room(self) -> None:
        if self._slots.count > _CACHED_ENTITIES:
            self._clear()

    def _clear(self) -> None:
        self._slots, self._is_cached = Slots(), np.zeros(0, np.bool_)
        self._changed_at = np.zeros(0)

    def _delete(self, keys: Collection[bytes], state: State) -> None:
        if keys:
            slots = self._slots.find(as_hashes(keys)).slots
            self._is_cached[slots], self._changed_at[slots] = False, 0
            for table in self._tables:
                state.delete(table, keys)

    def _notes(self, shard: int) -> Table:
        return Table(f"entity-notes{self._suffix}", shard)


def as_hashes(keys: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(keys), np.uint64)
