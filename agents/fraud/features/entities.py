"""Stores each entity's history, in a table for each registered group of entity features."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features import cells
from trueward.models.features.definitions import EntityFeatures, Floats, Inputs, Labels
from trueward.models.features.registry import ENTITY_FEATURES
from trueward.models.features.rows import Rows
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards, spread
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

ENTITIES = Table("entities")

Hashes = NDArray[np.uint64]

_RECENT_SLOTS = 2**18
_PER_MESSAGE = 256
_SWEPT_PER_TURN = 500
_TOLERATED_IDLE_SHARE = 0.1
_SHARED, _SWEEP_CURSOR = b"typical-amount", b"sweep-cursor"


class EntityHistory:
    """All the tables together."""

    def __init__(self, fields: Sequence[str], store: Store, shards: Shards) -> None:
        self.tables = [
            HistoryTable(name, group, fields, store, shards)
            for name, group in ENTITY_FEATURES.items()
        ]
        self.by_kind = {kind: t for t in self.tables for kind in (t.seed_kind, t.changes_kind)}

    def observe(self, rows: Rows, entities: Hashes, inputs: Inputs, state: State) -> Rows:
        """Record transactions. Returns the rows, with the features of their entities added."""
        for table in self.tables:
            rows = cells.side_by_side(rows, table.observe(entities, inputs, state))
        return rows

    def note_labels(
        self, entities: Hashes, times: Floats, labels: Labels, previous: Labels, state: State
    ) -> None:
        for table in self.tables:
            if of_labels := table.group.of_labels:
                changes = np.repeat(of_labels(times, labels, previous), entities.shape[1], axis=0)
                table.merge(entities.ravel(), changes, state)

    def erase(self, entity: bytes, state: State) -> int:
        """Delete an entity, if this process owns it. Returns 1 if it had any history."""
        return max(table.erase(entity, state) for table in self.tables)

    def sweep(self, state: State, idle_since: float) -> bool:
        """Delete some of the entities unchanged since a time. True if many more seem to be."""
        return sum(table.sweep(state, idle_since) for table in self.tables) > 0


class HistoryTable:
    """Reads any entity from the store. Changes to another owner's entities travel as messages."""

    def __init__(
        self, name: str, group: EntityFeatures, fields: Sequence[str], store: Store, shards: Shards
    ) -> None:
        self.group = group
        self._suffix = suffix = "" if name == "decayed" else f"-{name}"  # As in format 1.
        self.changes_kind, self.seed_kind = f"entity-changes{suffix}", f"seed-entities{suffix}"
        self._table = Table(ENTITIES.name + suffix)
        self._stored = np.dtype([("changed_at", "<f8"), ("history", "<f8", (group.width,))])
        self._in_transit = np.dtype([("entity", "<u8"), ("history", "<f8", (group.width,))])
        self._names = [f"{field}.{feature}" for field in fields for feature in group.names]
        self._sweep_cursors = {
            s: int(store.get(self._notes(s), [_SWEEP_CURSOR])[0] or 0) for s in shards.owned
        }
        self._own_notes = self._notes(min(shards.owned, default=0))
        [shared] = store.get(self._own_notes, [_SHARED])
        self._shared = np.frombuffer(shared).copy() if shared else np.zeros(group.shared_width)
        self._recent = _Recent(_RECENT_SLOTS if fields else 1, group.width)

    def observe(self, entities: Hashes, inputs: Inputs, state: State) -> Rows:
        present = entities != 0
        changes = self.group.of_transactions(inputs)[np.nonzero(present)[0]]
        distinct, owners = np.unique(entities[present], return_inverse=True)
        histories = self._load(distinct, state)
        features = np.full((*entities.shape, len(self.group.names)), np.nan)
        features[present] = self.group.observe(histories, owners, changes, self._shared)
        if len(self._shared):
            state.put(self._own_notes, [(_SHARED, self._shared.tobytes())])
        self._save(distinct, histories, owners, changes, state)
        return Rows.of_numbers(self._names, features.reshape(len(entities), -1))

    def merge(self, entities: Hashes, changes: Floats, state: State) -> None:
        present = entities != 0
        distinct, owners = np.unique(entities[present], return_inverse=True)
        histories = self._load(distinct, state)
        self.group.merge(histories, owners, changes[present])
        self._save(distinct, histories, owners, changes[present], state)

    def receive(self, messages: Sequence[Event], state: State) -> None:
        sent = np.frombuffer(b"".join(message.body for message in messages), self._in_transit)
        self.merge(sent["entity"], sent["history"], state)

    def as_seeds(self, replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
        """Messages for `seed`, each with entities of one shard."""
        stored = replayed.get_all(self._table)
        for _, keys, _ in spread(stored, shard_count):
            found = np.frombuffer(b"".join(map(stored.__getitem__, keys)), self._stored)
            hashes = np.frombuffer(b"".join(keys), np.uint64)
            yield from self._as_messages(self.seed_kind, hashes, found["history"])

    def seed(self, message: Event, state: State) -> None:
        """Keep the fuller of each history and its seed, so that seeding twice is harmless."""
        sent = np.frombuffer(message.body, self._in_transit)
        entities = sent["entity"].copy()
        self._put(
            entities, self.group.choose_seed(self._load(entities, state), sent["history"]), state
        )

    def erase(self, entity: bytes, state: State) -> int:
        found = not state.shards.foreign([entity]) and any(state.get(self._table, [entity]))
        self._delete([entity] * found, state)
        return int(found)

    def sweep(self, state: State, idle_since: float) -> bool:
        behind = False
        for shard, cursor in self._sweep_cursors.items():
            table = Table(self._table.name, shard)
            self._sweep_cursors[shard], found = state.store.scan(table, cursor, _SWEPT_PER_TURN)
            changed_at = np.frombuffer(b"".join(found.values()), self._stored)["changed_at"]
            idle = {key for key, at in zip(found, changed_at, strict=True) if at <= idle_since}
            self._delete(idle - state.writes[self._table].keys(), state)
            if self._sweep_cursors[shard] != cursor:
                state.put(self._notes(shard), [(_SWEEP_CURSOR, b"%d" % self._sweep_cursors[shard])])
                behind |= len(idle) > _TOLERATED_IDLE_SHARE * len(found)
        return behind

    def _load(self, entities: Hashes, state: State) -> Floats:
        histories, missing = self._recent.get(entities)
        stored = state.get(self._table, rows_as_bytes(entities[missing]))
        blank = bytes(self._stored.itemsize)
        found = np.frombuffer(b"".join([entry or blank for entry in stored]), self._stored)
        histories[missing] = found["history"]
        return histories

    def _save(
        self,
        entities: Hashes,
        histories: Floats,
        owners: NDArray[np.intp],
        changes: Floats,
        state: State,
    ) -> None:
        if not state.shards.owns_all and (foreign := state.shards.foreign(rows_as_bytes(entities))):
            totals = np.zeros_like(histories)
            self.group.merge(totals, owners, changes)
            positions, shards = np.array(list(foreign.items())).T
            for shard in set(foreign.values()):
                theirs = positions[shards == shard]
                for message in self._as_messages(
                    self.changes_kind, entities[theirs], totals[theirs]
                ):
                    state.send(shard, message)
            entities, histories = np.delete(entities, positions), np.delete(histories, positions, 0)
        self._put(entities, histories, state)

    def _put(self, entities: Hashes, histories: Floats, state: State) -> None:
        stored = np.empty(len(entities), self._stored)
        stored["changed_at"], stored["history"] = state.now, histories
        state.put(self._table, zip(rows_as_bytes(entities), rows_as_bytes(stored), strict=True))
        self._recent.put(entities, histories)

    def _delete(self, keys: Collection[bytes], state: State) -> None:
        state.delete(self._table, keys)
        self._recent.drop(np.frombuffer(b"".join(keys), np.uint64))

    def _as_messages(self, kind: str, entities: Hashes, histories: Floats) -> list[Event]:
        sent = np.empty(len(entities), self._in_transit)
        sent["entity"], sent["history"] = entities, histories
        starts = range(0, len(sent), _PER_MESSAGE)
        return [Event(kind, sent[start : start + _PER_MESSAGE].tobytes(), 0.0) for start in starts]

    def _notes(self, shard: int) -> Table:
        return Table(f"entity-notes{self._suffix}", shard)


class _Recent:
    """Copies of what this process wrote last. Each entity has one slot, which others may take."""

    def __init__(self, size: int, width: int) -> None:
        self._entities, self._histories = np.zeros(size, np.uint64), np.zeros((size, width))

    def get(self, entities: Hashes) -> tuple[Floats, NDArray[np.bool_]]:
        """A history for each, and which of them are not theirs."""
        slots = self._slots(entities)
        return self._histories.take(slots, axis=0), self._entities[slots] != entities

    def put(self, entities: Hashes, histories: Floats) -> None:
        self._entities[slots := self._slots(entities)] = entities
        won = self._entities[slots] == entities
        self._histories[slots[won]] = histories[won]

    def drop(self, entities: Hashes) -> None:
        slots = self._slots(entities)
        self._entities[slots], self._histories[slots] = 0, 0

    def _slots(self, entities: Hashes) -> NDArray[np.intp]:
        return (entities % len(self._entities)).astype(np.intp)
