"""What all tables of entities have in common: a cache, a journal, erasing and expiry."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features import journal
from trueward.agents.fraud.features.idle_scan import IdleScan
from trueward.agents.fraud.features.journal import Changes, Journal
from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.slots import Distinct, Hashes, Places, Slots, with_room
from trueward.streams.events import Event
from trueward.streams.runtime.reads import Read
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

_CACHED_ENTITIES = 2**19
_MOST_DELETED = 8192


class EntityTable:
    """A value for each entity's hash, which starts with the time that it was last changed.

    A subclass knows what the values hold. For each batch it calls `load`, which gives each entity
    a slot in memory, changes those slots, and calls `save`, which does one of three things:

    - As a rule, it stores this process's own entities, and sends other owners their changes, in
      messages that each start with the hash of one of their entities.
    - If this process owns every shard, a large batch's changes go to a `Journal`, and its entities
      are *dirty* until they are written back. Several workers keep no journal, since each reads
      the others' entities for every batch.
    - Unless the table `is_durable`, as in a replay, its entities are only marked dirty.

    A process's own entities stay in memory until that is full. Others' are read at each `load`.
    """

    # These have an item for each slot.
    _hashes: Hashes
    _shards: NDArray[np.uint16]
    _changed_at: NDArray[np.float64]
    _is_cached: NDArray[np.bool_]
    _is_dirty: NDArray[np.bool_]
    """Whether it has changes that its own value in the store lacks."""

    def __init__(self, suffix: str, change_bytes: int, store: Store, shards: Shards) -> None:
        self.changes_kind, self.seed_kind = f"entity-changes{suffix}", f"seed-entities{suffix}"
        self._table = Table(f"entities{suffix}")
        self.is_durable = True
        self._original: Self | None = None
        self._journal = Journal(f"entity-journal{suffix}", change_bytes)
        self._notes = f"entity-notes{suffix}"
        self._idle_scan = IdleScan(self._table.name, self._notes, store, shards)
        self._clear()
        self._recover(State(store, shards, 0.0))

    def receive(self, messages: Sequence[Event], state: State) -> None:
        raise NotImplementedError

    def as_seeds(self, replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
        """Messages for `seed`, each with entities of one shard. The journal must be empty."""
        raise NotImplementedError

    def seed(self, message: Event, state: State) -> None:
        """Take over history from a replay. To do so twice is harmless."""
        raise NotImplementedError

    def copy(self, source: bytes, target: bytes, state: State) -> None:
        """Add one entity's history to another's."""
        raise NotImplementedError

    def load(self, entities: Hashes, state: State) -> Distinct:
        """Have entities in memory. Their slots last until the next call."""
        self._make_room(state)
        found, lacking = self._assign(entities)
        if len(lacking) and (original := self._original):
            theirs = original._slots.find(found.hashes[lacking])  # noqa: SLF001
            is_there = original._is_cached[theirs.slots]  # noqa: SLF001
            copied = lacking[theirs.owners >= 0][is_there]
            self._copy_cached(original, theirs.slots[is_there], found.slots[copied])
            self._is_cached[found.slots[copied]] = True
            lacking = lacking[~self._is_cached[found.slots[lacking]]]
        if len(lacking):
            self._fill(found.hashes[lacking], found.slots[lacking], self._journal.foreign, state)
        return found

    def reads_for(self, entities: Hashes, state: State) -> list[Read]:
        """The reads that `load` will make."""
        self._make_room(state)
        found, lacking = self._assign(entities)
        keys = rows_as_bytes(found.hashes[lacking])
        return [Read(table, keys) for table in self._tables]

    def save(self, found: Distinct, owners: Places, changes: NDArray[Any], state: State) -> None:
        """Store changes that have been made in memory, or send them to their entities' owners.

        Each is to the loaded entity that `owners` gives the place of.
        """
        changed = found.slots[np.bincount(owners, minlength=len(found.slots)) > 0]
        stamps = self._changed_at[changed]
        self._changed_at[changed] = np.maximum(stamps, state.now)
        if not self.is_durable:
            self._is_dirty[changed] = True
        elif state.shards.owns_all and self._needs_journal(changed):
            self._changed_at[changed] = np.maximum(np.nextafter(stamps, np.inf), state.now)
            dirtied = self._hashes[changed[~self._is_dirty[changed]]]
            self._is_dirty[changed] = True
            entities = found.hashes, self._changed_at[found.slots], self._shards[found.slots]
            self._journal.add(*entities, owners, changes, dirtied, state)
        elif len(changed):
            self._write_changes(found, owners, changes, state)

    def write_back(self, state: State) -> None:
        """Write every dirty entity, and empty the journal."""
        dropped = self._journal.shorten(0, state)
        self._write_dirty(dropped if self.is_durable else [self._hashes[self._is_dirty]], state)

    def tend_journal(self, state: State, retention: float) -> bool:
        """Write back some of what has waited for long. True if more is due."""
        self._make_room(state)
        self._write_dirty(self._journal.on_timer(state, retention), state)
        return self._journal.has_old(state.now, retention)

    def scratch_copy(self) -> Self:
        """A copy that may be changed freely. It loads from this one's memory before the store."""
        other: Self = copy(self)
        other._original, other._journal = self, self._journal.emptied()
        other._clear()
        return other

    def held(self, entities: list[bytes], state: State) -> list[bytes]:
        """Those of some entities that have any history."""
        slots = self.load(as_hashes(entities), state).slots
        return list(compress(entities, self._changed_at[slots]))

    def erase(self, entity: bytes, state: State) -> int:
        self.write_back(state)
        found = not state.shards.foreign([entity]) and any(state.get(self._table, [entity]))
        self._delete([entity] * found, state)
        return int(found)

    def sweep(self, state: State, idle_since: float) -> bool:
        """Delete some of those unchanged since a time. True if many more seem to be.

        A scan reads many entities for each that it finds idle, so memory is searched first.
        """
        changed_at = self._changed_at
        is_idle = (changed_at > 0) & (changed_at <= idle_since) & self._is_cached & ~self._is_dirty
        if len(slots := np.flatnonzero(is_idle)):
            self._delete(rows_as_bytes(self._hashes[slots[:_MOST_DELETED]]), state)
        delete = partial(self._delete_unless_changed, state)
        return len(slots) > _MOST_DELETED or self._idle_scan.step(state, idle_since, delete)

    @property
    def _tables(self) -> list[Table]:
        return [self._table]

    def _read(self, keys: list[bytes], slots: Places, state: State) -> None:
        """Fill slots, and their `_changed_at`, from the store."""
        raise NotImplementedError

    def _apply(self, slots: Places, owners: Places, changes: NDArray[np.void]) -> None:
        """Make changes that come from a journal."""
        raise NotImplementedError

    def _write_changes(
        self, found: Distinct, owners: Places, changes: NDArray[Any], state: State
    ) -> None:
        """As `save`, with no journal."""
        raise NotImplementedError

    def _write_whole(self, slots: Places, state: State) -> None:
        raise NotImplementedError

    def _copy_cached(self, original: Self, theirs: Places, slots: Places) -> None:
        raise NotImplementedError

    def _recover(self, state: State) -> None:
        """Load our own entities in the journal that an earlier owner left."""
        if len(changes := self._journal.recover(state)):
            hashes, slots, _ = self._assign(changes["entity"])[0]
            self._fill(hashes, slots, changes, state)
            self._is_dirty[slots] = True

    def _fill(self, hashes: Hashes, slots: Places, journalled: Changes, state: State) -> None:
        """Read entities from the store, and make the changes to them that only a journal has."""
        keys = rows_as_bytes(hashes)
        self._read(keys, slots, state)
        shards = list(map(state.shards.of, keys))
        self._hashes[slots], self._shards[slots] = hashes, shards
        self._is_cached[slots] = state.shards.owns_all or [s in state.shards.owned for s in shards]
        if len(journalled):
            owners, changes = journal.later_than(self._changed_at[slots], hashes, journalled)
            self._apply(slots, owners, changes["change"].copy())
            np.maximum.at(self._changed_at, slots[owners], changes["stamp"])

    def _needs_journal(self, changed: Places) -> bool:
        """A dirty entity's stored value is behind, so nothing can be added to that."""
        is_large = len(changed) >= journal.FEWEST_ENTITIES
        return is_large or bool(self._journal.size and self._is_dirty[changed].any())

    def _write_dirty(self, entities: list[Hashes], state: State) -> None:
        if entities:
            slots = self._slots.find(np.concatenate(entities)).slots
            self._is_dirty[slots] = False
            self._write_whole(slots, state)

    def _delete_unless_changed(self, state: State, keys: list[bytes]) -> int:
        """This batch or the journal may have changed an entity that is stored as idle."""
        hashes, slots, _ = self._slots.find(as_hashes(keys))
        dirty = set(rows_as_bytes(hashes[self._is_dirty[slots]]))
        written = state.writes[self._table]
        self._delete(idle := [k for k in keys if k not in dirty and k not in written], state)
        return len(idle)

    def _assign(self, entities: Hashes) -> tuple[Distinct, Places]:
        """Give entities slots. Also returns the places of those that are not in memory."""
        found = self._slots.assign(entities)
        if (count := self._slots.count) > len(self._hashes):
            for name in "_hashes", "_shards", "_changed_at", "_is_cached", "_is_dirty":
                setattr(self, name, with_room(getattr(self, name), count))
        return found, (~self._is_cached[found.slots]).nonzero()[0]

    def _make_room(self, state: State) -> None:
        # The journal shrinks as the cache fills, so that little is left to write when it is full.
        room = _CACHED_ENTITIES - self._slots.count
        if self._journal.size:
            most = min(journal.MOST_CHANGES, 4 * max(room, 0)) if state.shards.owns_all else 0
            self._write_dirty(self._journal.shorten(most, state), state)
        if room < 0:
            self.write_back(state)
            self._clear()

    def _clear(self) -> None:
        """Empty the cache. No entity may be dirty."""
        self._slots = Slots()
        self._hashes, self._shards = np.zeros(0, np.uint64), np.zeros(0, np.uint16)
        self._changed_at = np.zeros(0)
        self._is_cached, self._is_dirty = np.zeros((2, 0), np.bool_)

    def _delete(self, keys: Collection[bytes], state: State) -> None:
        if keys:
            slots = self._slots.find(as_hashes(keys)).slots
            self._is_cached[slots], self._changed_at[slots] = False, 0
            for table in self._tables:
                state.delete(table, keys)


def as_hashes(keys: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(keys), np.uint64)
