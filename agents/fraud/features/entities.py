"""The stored history of each entity."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features import history
from trueward.models.features.history import Floats
from trueward.models.features.rows import Rows
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

ENTITIES = Table("entities")
ENTITY_CHANGES = "entity-changes"

STORED = np.dtype([("changed_at", "<f8"), ("history", "<f8", history.WIDTH)])
IN_TRANSIT = np.dtype([("entity", "<u8"), ("history", "<f8", history.WIDTH)])

Hashes = NDArray[np.uint64]

_RECENT_SLOTS = 2**18
_BLANK = bytes(STORED.itemsize)
_PER_MESSAGE = 256
_SWEPT_PER_TURN = 500
_TOLERATED_IDLE_SHARE = 0.1
_TYPICAL_AMOUNT, _SWEEP_CURSOR = b"typical-amount", b"sweep-cursor"


class EntityHistory:
    """Reads any entity from the store. Changes to another owner's entities travel as messages."""

    def __init__(self, fields: Sequence[str], store: Store, shards: Shards) -> None:
        self.feature_names = [f"{field}.{name}" for field in fields for name in history.FEATURES]
        self._sweep_cursors = {
            shard: int(store.get(_notes(shard), [_SWEEP_CURSOR])[0] or 0) for shard in shards.owned
        }
        self._notes = _notes(min(shards.owned, default=0))
        [typical] = store.get(self._notes, [_TYPICAL_AMOUNT])
        self._typical_amount = np.frombuffer(typical).copy() if typical else np.zeros(2)
        self._recent = _Recent(_RECENT_SLOTS if fields else 1)

    def observe(self, entities: Hashes, times: Floats, amounts: Floats, state: State) -> Rows:
        """Record transactions, and return the features of their entities as each found them."""
        present = entities != 0
        changes = history.of_transactions(times, amounts)[np.nonzero(present)[0]]
        distinct, owners = np.unique(entities[present], return_inverse=True)
        histories = self._load(distinct, state)
        features = np.full((*entities.shape, len(history.FEATURES)), np.nan)
        features[present] = history.observe(histories, owners, changes, self._typical_amount)
        state.put(self._notes, [(_TYPICAL_AMOUNT, self._typical_amount.tobytes())])
        self._save(distinct, histories, owners, changes, state)
        return Rows.of_numbers(self.feature_names, features.reshape(len(entities), -1))

    def merge(self, entities: Hashes, changes: Floats, state: State) -> None:
        present = entities != 0
        distinct, owners = np.unique(entities[present], return_inverse=True)
        histories = self._load(distinct, state)
        history.merge(histories, owners, changes[present])
        self._save(distinct, histories, owners, changes[present], state)

    def receive(self, messages: Sequence[Event], state: State) -> None:
        sent = np.frombuffer(b"".join(message.body for message in messages), IN_TRANSIT)
        self.merge(sent["entity"], sent["history"], state)

    def seed(self, message: Event, state: State) -> None:
        """Keep the fuller of each history and its seed, so that seeding twice is harmless."""
        sent = np.frombuffer(message.body, IN_TRANSIT)
        entities = sent["entity"].copy()
        self._put(entities, history.fuller(self._load(entities, state), sent["history"]), state)

    def erase(self, entity: bytes, state: State) -> int:
        """Delete a history, if this process owns it. Returns how many there were."""
        found = not state.shards.foreign([entity]) and any(state.get(ENTITIES, [entity]))
        self._delete([entity] * found, state)
        return int(found)

    def sweep(self, state: State, idle_since: float) -> bool:
        """Delete some of the entities unchanged since a time. True if many more seem to be."""
        behind = False
        for shard, cursor in self._sweep_cursors.items():
            table = Table(ENTITIES.name, shard)
            self._sweep_cursors[shard], found = state.store.scan(table, cursor, _SWEPT_PER_TURN)
            changed_at = np.frombuffer(b"".join(found.values()), STORED)["changed_at"]
            idle = {key for key, at in zip(found, changed_at, strict=True) if at <= idle_since}
            self._delete(idle - state.writes[ENTITIES].keys(), state)
            if self._sweep_cursors[shard] != cursor:
                state.put(_notes(shard), [(_SWEEP_CURSOR, b"%d" % self._sweep_cursors[shard])])
                behind |= len(idle) > _TOLERATED_IDLE_SHARE * len(found)
        return behind

    def _load(self, entities: Hashes, state: State) -> Floats:
        histories, missing = self._recent.get(entities)
        stored = state.get(ENTITIES, rows_as_bytes(entities[missing]))
        found = np.frombuffer(b"".join([entry or _BLANK for entry in stored]), STORED)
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
            totals = history.empty(len(entities))
            history.merge(totals, owners, changes)
            positions, shards = np.array(list(foreign.items())).T
            for shard in set(foreign.values()):
                theirs = positions[shards == shard]
                for message in as_messages(ENTITY_CHANGES, entities[theirs], totals[theirs]):
                    state.send(shard, message)
            entities, histories = np.delete(entities, positions), np.delete(histories, positions, 0)
        self._put(entities, histories, state)

    def _put(self, entities: Hashes, histories: Floats, state: State) -> None:
        stored = np.empty(len(entities), STORED)
        stored["changed_at"], stored["history"] = state.now, histories
        state.put(ENTITIES, zip(rows_as_bytes(entities), rows_as_bytes(stored), strict=True))
        self._recent.put(entities, histories)

    def _delete(self, keys: Collection[bytes], state: State) -> None:
        state.delete(ENTITIES, keys)
        self._recent.drop(np.frombuffer(b"".join(keys), np.uint64))


class _Recent:
    """Copies of what this process wrote last. Each entity has one slot, which others may take."""

    def __init__(self, size: int) -> None:
        self._entities, self._histories = np.zeros(size, np.uint64), history.empty(size)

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


def as_messages(kind: str, entities: Hashes, histories: Floats) -> list[Event]:
    sent = np.empty(len(entities), IN_TRANSIT)
    sent["entity"], sent["history"] = entities, histories
    starts = range(0, len(sent), _PER_MESSAGE)
    return [Event(kind, sent[start : start + _PER_MESSAGE].tobytes(), 0.0) for start in starts]


def _notes(shard: int) -> Table:
    return Table("entity-notes", shard)
