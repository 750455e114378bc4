"""The stored transactions of some days, with any history features that they were not given."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from trueward.agents.fraud.features.entities import EntityHistory, were_declined
from trueward.agents.fraud.features.names import Definition, model_features
from trueward.agents.fraud.features.transactions import CLOCK_SKEW_SECONDS, Transactions
from trueward.agents.fraud.policy.conditions import Flags
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import transaction_store
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import NO_LABEL, Records, is_loaded
from trueward.models.features import cells
from trueward.models.features.aggregates import Floats, Places
from trueward.models.features.rows import Rows, number_key
from trueward.streams.errors import Refusal
from trueward.streams.runtime import timers
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store

MAX_READ, MAX_REPLAYED = 1_000_000, 500_000

_BATCH = 2000
_TOO_MANY = (
    "a history feature would have to be worked out over more than {:,} transactions; "
    "try fewer days, a shorter window or a shadow"
)


class Batch(NamedTuple):
    records: Records
    """The records, with a column of hashes for each of today's entities."""
    features: Rows
    """A cell for each of the features that were asked for."""


class StoredTraffic:
    """Reads stored transactions, and replays their history if they lack a feature."""

    def __init__(self, settings: FraudSettings, store: Store, shard_count: int) -> None:
        self._settings, self._store, self._shard_count = settings, store, shard_count
        self._order = EntityOrder(settings.entities, store, Shards(shard_count, frozenset()))
        self._defaults = set(model_features(settings.model_copy(update={"features": ()})))

    def within_reach(self, since: float) -> float:
        """The time `since`, or a later one if over `MAX_READ` transactions were scored after it."""
        store, name, count = self._store, transaction_store.RETAINED, 0
        newest_first = (
            timers.read_pages(store, name, shard, timers.pages(store, name, shard)[::-1])
            for shard in range(self._shard_count)
        )
        for last_grew, ids in heapq.merge(*newest_first, reverse=True):
            if last_grew < since:
                break
            if (count := count + len(ids)) > MAX_READ:
                return last_grew
        return since

    def since(self, since: float, features: Sequence[Definition]) -> Iterator[Batch]:
        """The transactions scored since a time. A feature that a record has is left as it was."""
        names = [feature.cell for feature in features]
        lacking = (self._lacks(found, features) for found in self._scan(since))
        batches = (
            self._replay(since, features)
            if features and any(lacking)
            else ((found, found.rows) for found in self._scan(since))
        )
        for found, replayed in batches:
            kept = _columns(found.rows, names)
            values = np.where(np.isnan(kept), _columns(replayed, names), kept)
            if len(chosen := np.flatnonzero(found.headers["scored_at"] >= since)):
                yield Batch(found.take(chosen), Rows.of_numbers(names, values[chosen]))

    def _scan(self, since: float) -> Iterator[Records]:
        return map(
            self._aligned, transaction_store.scan_in_order(self._store, self._shard_count, since)
        )

    def _lacks(self, found: Records, features: Sequence[Definition]) -> bool:
        """Whether a record may have been scored before one of the features was worked out."""
        for feature in features:
            lacks = np.isnan(cells.column(found.rows, number_key(feature.cell)))
            if feature.entity in (entities := self._settings.entities):
                lacks &= found.entities[:, entities.index(feature.entity)] != 0
                if feature in self._defaults:  # These come together, and this one is never a gap.
                    age = number_key(f"{feature.entity}.time_since_first")
                    lacks &= np.isnan(cells.column(found.rows, age))
            if lacks.any():
                return True
        return False

    def _replay(self, since: float, wanted: Sequence[Definition]) -> Iterator[tuple[Records, Rows]]:
        """Work out features in order of time, with each label from when it came, so none leaks."""
        windows = [f.window or math.inf for f in wanted if f.entity in self._settings.entities]
        ids, known_from, is_fraud = self._index(since, since - max(windows, default=0))
        if not any("fraud" in feature.name for feature in wanted):
            known_from[:] = len(ids) + 1
        labelled = np.argsort(known_from, kind="stable")
        memory, due_at = MemoryStore(), known_from[labelled]
        history = EntityHistory(self._settings, memory, memory.shards)
        history.keep_in_memory()
        history.ask_for(feature.name for feature in wanted)
        cuts = {*range(0, len(ids), _BATCH), len(ids), *known_from[is_fraud].tolist()}
        for start, end in pairwise(sorted(cuts - {len(ids) + 1})):
            state = State(memory, memory.shards, 0.0)
            for found in self._find(ids[start:end]):
                describe = history.observe(_as_new(found, set(history.cells)), state)
                inputs, others = describe(were_declined(found.headers))
                history.note_decisions(found, state)
                yield found, cells.side_by_side(inputs, others) if others else inputs
            due = labelled[slice(*np.searchsorted(due_at, [start, end], "right"))]
            for found in self._find([ids[i] for i in due]):
                history.note_labels(found, np.full(len(found.ids), NO_LABEL, np.int8), state)
            memory.commit(state.writes)

    def _index(self, since: float, made_after: float) -> tuple[list[bytes], Places, Flags]:
        """In order of time: the ids, the first position to know each label, and the frauds."""
        ids: list[bytes] = []
        parts = [np.zeros((4, 0))]
        start = min(since, made_after - CLOCK_SKEW_SECONDS - 1)
        if self.within_reach(start) > start:
            raise Refusal("days", _TOO_MANY.format(MAX_REPLAYED))
        for stored, headers, *_ in self._scan(start):
            times, scored_at = headers["time"], headers["scored_at"]
            kept = (scored_at >= since) | (times > made_after)
            ids += compress(stored, kept)
            if len(ids) > MAX_REPLAYED:
                raise Refusal("days", _TOO_MANY.format(MAX_REPLAYED))
            arrived = np.where(is_loaded(headers), times, scored_at)
            parts.append(
                np.array([times, arrived, headers["labelled_at"], headers["label"]])[:, kept]
            )
        order = np.argsort((columns := np.hstack(parts))[0], kind="stable")
        _, arrived, labelled_at, labels = columns[:, order]
        known_from = np.searchsorted(np.maximum.accumulate(arrived), labelled_at)
        known_from = np.maximum(known_from, np.arange(len(ids)) + 1)
        known_from[labels == NO_LABEL] = len(ids) + 1
        return [ids[i] for i in order], known_from, labels == 1

    def _find(self, ids: list[bytes]) -> Iterator[Records]:
        for start in range(0, len(ids), _BATCH):
            if (found := transaction_store.read(ids[start : start + _BATCH], self._store)).ids:
                yield self._aligned(found)

    def _aligned(self, found: Records) -> Records:
        return found._replace(entities=self._order.aligned(found))


def _as_new(found: Records, names: set[str]) -> Transactions:
    """Records as new transactions, whose cells with these names are worked out anew."""
    times, fingerprints = found.headers["time"].copy(), found.headers["fingerprint"]
    hashes = found.entities, np.zeros_like(found.entities)
    return Transactions(list(found.ids), times, found.rows, *hashes, fingerprints, names, [], {})


def _columns(rows: Rows, names: list[str]) -> Floats:
    columns = [cells.column(rows, number_key(name)) for name in names]
    return np.array(columns).reshape(len(names), rows.size).T
