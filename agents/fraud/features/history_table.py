"""Stores a fixed number of floats for each entity, such as its decayed sums."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.entity_table import EntityTable, as_hashes
from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.models.features.definitions import EntityFeatures, Floats, Inputs
from trueward.models.features.registry import DECAYED
from trueward.models.features.slots import Distinct, Hashes, Places, with_room
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards, spread
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

_PER_MESSAGE = 256
_SHARED = b"typical-amount"


class HistoryTable(EntityTable):
    _histories: Floats

    def __init__(
        self, name: str, group: EntityFeatures, fields: Sequence[str], store: Store, shards: Shards
    ) -> None:
        self.group = group
        self._stored = np.dtype([("changed_at", "<f8"), ("history", "<f8", (group.width,))])
        suffix = "" if name == DECAYED else f"-{name}"  # As in format 1.
        super().__init__(suffix, 8 * group.width, store, shards)
        self._in_transit = np.dtype([("entity", "<u8"), ("history", "<f8", (group.width,))])
        self.cells = [f"{field}.{feature}" for field in fields for feature in group.names]
        self._own_notes = Table(self._notes, min(shards.owned, default=0))
        [shared] = store.get(self._own_notes, [_SHARED])
        self._shared = np.frombuffer(shared).copy() if shared else np.zeros(group.shared_width)

    def observe(self, entities: Hashes, inputs: Inputs, state: State) -> Floats:
        """Record transactions. Returns a column for each of `cells`."""
        found, present = self.load(entities, state), entities != 0
        slots = found.slots[owners := found.owners[present]]
        changes = self.group.of_transactions(inputs).take(present.nonzero()[0], axis=0)
        features = known = self.group.observe(self._histories, slots, changes, self._shared)
        if len(known) < entities.size:
            features = np.full((*entities.shape, len(self.group.names)), np.nan)
            features[present] = known
        if len(self._shared):
            state.put(self._own_notes, [(_SHARED, self._shared.tobytes())])
        self.save(found, owners, changes, state)
        return features.reshape(len(entities), -1)

    def merge(self, entities: Hashes, changes: Floats, state: State) -> None:
        found, present = self.load(entities, state), entities != 0
        owners, changes = found.owners[present], changes.compress(present, axis=0)
        self.group.merge(self._histories, found.slots[owners], changes)
        self.save(found, owners, changes, state)

    def histories(self, entities: Hashes, state: State) -> Floats:
        """A copy for each of some distinct entities."""
        slots = self.load(entities, state).slots
        return self._histories.take(slots, axis=0)

    def receive(self, messages: Sequence[Event], state: State) -> None:
        sent = np.frombuffer(b"".join(message.body for message in messages), self._in_transit)
        self.merge(sent["entity"], sent["history"], state)

    def copy(self, source: bytes, target: bytes, state: State) -> None:
        self.merge(as_hashes([target]), self.histories(as_hashes([source]), state), state)

    def as_seeds(self, replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
        stored = replayed.get_all(self._table)
        for _, keys, _ in spread(stored, shard_count):
            found = np.frombuffer(b"".join(map(stored.__getitem__, keys)), self._stored)
            yield from self._as_messages(self.seed_kind, as_hashes(keys), found["history"])

    def seed(self, message: Event, state: State) -> None:
        """Keep the fuller of each history and its seed."""
        sent = np.frombuffer(message.body, self._in_transit)
        slots = self.load(sent["entity"], state).slots
        self._histories[slots] = self.group.choose_seed(self._histories[slots], sent["history"])
        self._changed_at[slots] = np.maximum(self._changed_at[slots], state.now)
        self._write_whole(slots, state)

    def scratch_copy(self) -> Self:
        other = super().scratch_copy()
        other._shared = self._shared.copy()  # noqa: SLF001
        return other

    def _read(self, keys: list[bytes], slots: Places, state: State) -> None:
        blank, stored = bytes(self._stored.itemsize), state.get(self._table, keys)
        found = np.frombuffer(b"".join([entry or blank for entry in stored]), self._stored)
        self._histories = with_room(self._histories, self._slots.count)
        self._histories[slots], self._changed_at[slots] = found["history"], found["changed_at"]

    def _apply(self, slots: Places, owners: Places, changes: NDArray[np.void]) -> None:
        as_rows = changes.view(np.float64).reshape(-1, self.group.width)
        self.group.merge(self._histories, slots[owners], as_rows)

    def _copy_cached(self, original: Self, theirs: Places, slots: Places) -> None:
        self._histories = with_room(self._histories, self._slots.count)
        self._histories[slots] = original._histories[theirs]

    def _clear(self) -> None:
        super()._clear()
        self._histories = np.zeros((0, self.group.width))

    def _write_changes(
        self, found: Distinct, owners: Places, changes: Floats, state: State
    ) -> None:
        entities, slots, _ = found
        if not state.shards.owns_all and not (is_ours := self._is_cached[slots]).all():
            totals, shards = np.zeros((len(slots), self.group.width)), self._shards[slots]
            self.group.merge(totals, owners, changes)
            for shard in np.unique(shards[~is_ours]).tolist():
                theirs = entities[shards == shard], totals[shards == shard]
                for message in self._as_messages(self.changes_kind, *theirs):
                    state.send(shard, message)
            slots = slots[is_ours]
        self._write_whole(slots, state)

    def _write_whole(self, slots: Places, state: State) -> None:
        stored, keys = np.empty(len(slots), self._stored), rows_as_bytes(self._hashes[slots])
        stored["changed_at"] = self._changed_at[slots]
        stored["history"] = self._histories.take(slots, axis=0)
        state.put(self._table, zip(keys, rows_as_bytes(stored), strict=True))

    def _as_messages(self, kind: str, entities: Hashes, histories: Floats) -> list[Event]:
        sent = np.empty(len(entities), self._in_transit)
        sent["entity"], sent["history"] = entities, histories
        starts = range(0, len(sent), _PER_MESSAGE)
        return [Event(kind, sent[start : start + _PER_MESSAGE].tobytes(), 0.0) for start in starts]
