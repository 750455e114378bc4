"""Adds history features to transactions, and keeps the entities' history that they come from."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features import names
from trueward.agents.fraud.features.entity_table import EntityTable
from trueward.agents.fraud.features.gaps import Gaps
from trueward.agents.fraud.features.history_table import HistoryTable
from trueward.agents.fraud.features.names import REGISTERED, Definition
from trueward.agents.fraud.features.plan import Counts, Events, Fields, Plan
from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.features.windows import WindowTable
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import (
    DECISIONS,
    DECLINE,
    NO_LABEL,
    Headers,
    Records,
)
from trueward.models.features import cells, history, registry
from trueward.models.features.aggregates import Floats, Hashes, Places
from trueward.models.features.arena import NO_FRAUDS, Arena
from trueward.models.features.definitions import Inputs, Labels
from trueward.models.features.rows import Rows, folded, number_key
from trueward.models.features.slots import Distinct
from trueward.streams.runtime.reads import expect
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store

_MOST_EXPECTED = 2048
"""Beyond so many entities, to list them twice costs more than a round trip."""
_SINCE_LAST = "time_since_last"
_NO_ROWS = np.zeros(0, np.uint32), np.zeros(0, np.float32)


class Described(NamedTuple):
    inputs: Rows
    """What the model sees."""
    others: Rows | None
    """What only rules and look-ups do: coordinates, and the features that only rules name."""


Describe = Callable[[Counts], Described]
"""Gives a batch's rows, told which of its transactions are declined."""


def were_declined(headers: Headers) -> NDArray[np.bool_]:
    declined: NDArray[np.bool_] = headers["decision"] == DECISIONS.index(DECLINE)
    return declined


class EntityHistory:
    """Exact windows, and a table for each registered group of features, such as decayed sums.

    Attributes:
        cells: The names of the cells that it adds.
    """

    def __init__(self, settings: FraudSettings, store: Store, shards: Shards) -> None:
        self._settings = settings
        self.order = EntityOrder(settings.entities, store, shards)
        self.gaps = Gaps(store, shards)
        self._groups = {
            name: HistoryTable(name, group, settings.entities, store, shards)
            for name, group in registry.ENTITY_FEATURES.items()
        }
        self._windows = WindowTable(settings.retention, store, shards)
        self.tables: list[EntityTable] = [*self._groups.values(), self._windows]
        self.by_kind = {kind: t for t in self.tables for kind in (t.seed_kind, t.changes_kind)}
        self._of_model = names.model_features(settings)
        self.ask_for(())

    @property
    def counts_declines(self) -> bool:
        """Whether a transaction's features can depend on the decisions just before it."""
        return self._plan.counts_declines

    def ask_for(self, wanted: Iterable[str]) -> None:
        """Work out these features too, for rules and look-ups. The model does not see them."""
        settings = self._settings
        extra = [names.find(name, settings) for name in sorted(wanted)]
        inputs = [d for d in self._of_model if d.aggregate != REGISTERED]
        known = {number_key(d.cell) for d in self._of_model}
        others = list(
            {k: d for d in extra if d and (k := number_key(d.cell)) not in known}.values()
        )
        # The decayed sums know only the latest transaction, which a late one does not follow.
        since_last = [Definition("", _SINCE_LAST, entity) for entity in settings.entities]
        self._plan = Plan([*inputs, *others, *since_last], settings)
        registered = [cell for table in self._groups.values() for cell in table.cells]
        self._since_last = [registered.index(f"{e}.{_SINCE_LAST}") for e in settings.entities]
        added = [*registered, *(d.cell for d in (*inputs, *others))]
        self.cells = [*added, *registry.TRANSACTION_FEATURES]
        self._folded_cells = set(map(folded, added))
        self._keys = np.array(list(map(number_key, added)), np.uint32)
        self._input_count = len(registered) + len(inputs)
        places = names.places_of(settings)
        self._coordinates = np.array([number_key(f) for f in (*places, *places.values())], "u4")

    def expect(self, entities: Hashes, state: State) -> None:
        """Have the batch's next read bring these entities' history too."""
        if 0 < entities.size <= _MOST_EXPECTED:
            expect(
                state.store, (read for t in self.tables for read in t.reads_for(entities, state))
            )

    def scratch_copy(self) -> Self:
        """One that may `observe`, and leaves this one as it is."""
        other: Self = copy(self)
        other.gaps = Gaps(MemoryStore(), Shards(1, frozenset()))
        other._groups = {name: table.scratch_copy() for name, table in self._groups.items()}
        other._windows = self._windows.scratch_copy()
        return other

    def observe(self, batch: Transactions, state: State) -> Describe:
        """Record transactions."""
        self.note_series(state)
        rows, plan = batch.rows, self._plan
        if not self._folded_cells.isdisjoint(map(folded, batch.names)):
            rows = cells.only(rows, ~np.isin(rows.keys, self._keys))  # No sender sets a feature.
        events = Events(batch.ids, batch.times, rows, batch.entities)
        if not self.cells:
            return lambda declined: self._describe(rows, np.zeros((rows.size, 0)))
        fields = plan.read(events)
        inputs = Inputs(events.times, cells.column(rows, number_key(self._settings.amount)), rows)
        rows = registry.with_transaction_features(inputs)
        if not self._settings.entities:
            features = plan.features(fields, np.zeros((rows.size, 0)))
            return lambda declined: self._describe(rows, features)

        groups = [table.observe(events.entities, inputs, state) for table in self._groups.values()]
        loaded, owners = self._load(events.entities, state)
        slots = loaded.slots
        frauds, arena = self._linked_frauds(fields, slots, owners, state), self._windows.arena
        before = arena.packed(slots) if plan.counts_declines else None
        changes = plan.changes(fields, 1, 0, 0)
        reading = plan.columns, plan.queries, frauds, self._settings.retention
        answers = arena.observe(slots, owners, changes, *reading)
        self._windows.save(loaded, owners, changes, state)

        def describe(declined: Counts) -> Described:
            found = answers
            if before and np.any(declined):
                trial, theirs = Arena(), plan.changes(fields, 1, 0, declined)
                trial.put(places := np.arange(len(before)), before)
                found = trial.observe(places, owners, theirs, *reading)
            features = np.hstack([*groups, plan.features(fields, found)])
            latest, exact = features[:, self._since_last], features[:, len(self._keys) :]
            features[:, self._since_last] = np.where(latest > 0, latest, np.log1p(exact))
            return self._describe(rows, features)

        return describe

    def note_decisions(self, made: Records, state: State) -> None:
        if made.entities.size and len(declined := np.flatnonzero(were_declined(made.headers))):
            self._change(made.take(declined), (0, 0, 1), state)

    def note_labels(self, found: Records, previous: Labels, state: State) -> None:
        """The records' headers have the new labels."""
        times, labels, entities = found.headers["time"], found.headers["label"], found.entities
        for table in self._groups.values():
            if of_labels := table.group.of_labels:
                changes = np.repeat(of_labels(times, labels, previous), entities.shape[1], axis=0)
                table.merge(entities.ravel(), changes, state)
        frauds = (labels == 1).astype(np.int8) - (previous == 1)
        if len(changed := np.flatnonzero(frauds)):
            self._change_stored(found.take(changed), 0, frauds[changed], 0, state)

    def take_back_labels(self, found: Records, state: State) -> None:
        """As if the labels in the records' headers had never come."""
        times, labels, entities = found.headers["time"], found.headers["label"], found.entities
        honest, none = np.zeros_like(labels), np.full_like(labels, NO_LABEL)
        for table in self._groups.values():
            if change := table.group.of_labels:
                # A correction to honest, less what a first such label adds to no change at all.
                first = change(times, honest, none) - change(times, honest, honest)
                changes = change(times, honest, labels) - first
                table.merge(entities.ravel(), np.repeat(changes, entities.shape[1], axis=0), state)
        if len(frauds := np.flatnonzero(labels == 1)):
            self._change_stored(found.take(frauds), 0, -1, 0, state)

    def feed(self, found: Records, count: int, state: State) -> None:
        """Add stored transactions to their entities' windows, or with a count of -1 take them out.

        The order does not matter. A transaction that a series still holds singly counts once.
        """
        frauds, declined = found.headers["label"] == 1, were_declined(found.headers)
        self._change_stored(found, count, count * frauds, count * declined, state)
        if count < 0:  # A journal would still have their times and amounts.
            self.write_back(state)

    def note_series(self, state: State) -> None:
        """Note which series are kept from now on, and so which of them need a backfill."""
        self.gaps.keep(self._plan.series, state)

    def backfill(
        self, found: Records, entities: Hashes, gained: Hashes, series: set[str], state: State
    ) -> None:
        """Add records to some series, and to the sums of the entities that they have `gained`."""
        times, labels = found.headers["time"], found.headers["label"]
        skipped = np.array([name not in series for name in self._plan.series])
        counts = 1, labels == 1, were_declined(found.headers)
        self._change(found._replace(entities=entities), counts, state, skipped)
        if not gained.any():
            return
        amounts = cells.column(found.rows, number_key(self._settings.amount))
        rows, hashes = np.nonzero(gained)[0], gained[gained != 0]
        labelled = rows[is_labelled := labels[rows] != NO_LABEL]
        for table in self._groups.values():
            changes = table.group.of_transactions(Inputs(times, amounts, found.rows))
            table.merge(hashes, changes[rows], state)
            if (of_labels := table.group.of_labels) and len(labelled):
                changes = of_labels(times, labels, np.full_like(labels, NO_LABEL))
                table.merge(hashes[is_labelled], changes[labelled], state)

    def erase(self, entity: bytes, state: State) -> int:
        """Delete an entity, if this process owns it. Returns 1 if it had any history."""
        return max([table.erase(entity, state) for table in self.tables])

    def keep_in_memory(self) -> None:
        """For a replay: from now on, store nothing that fits in memory until `write_back`."""
        for table in self.tables:
            table.is_durable = False

    def write_back(self, state: State) -> None:
        """Store every entity under its own key, and empty the journals."""
        for table in self.tables:
            table.write_back(state)

    def tend_journals(self, state: State) -> bool:
        """Write back some of what has waited for long. True if more is due."""
        return sum(table.tend_journal(state, self._settings.retention) for table in self.tables) > 0

    def sweep(self, state: State, idle_since: float) -> bool:
        """Delete some of the entities unchanged since a time. True if many more seem to be."""
        return sum(table.sweep(state, idle_since) for table in self.tables) > 0

    def _describe(self, rows: Rows, features: Floats) -> Described:
        count, others = self._input_count, None
        if len(self._coordinates):
            is_coordinate = (rows.keys[:, None] == self._coordinates).any(axis=1)
            rows, others = cells.only(rows, ~is_coordinate), cells.only(rows, is_coordinate)
        if len(self._keys) > count:
            others = others or Rows(np.zeros_like(rows.starts), *_NO_ROWS)
            others = cells.with_numbers(others, self._keys[count:], features[:, count:])
        if count:
            rows = cells.with_numbers(rows, self._keys[:count], features)
        return Described(rows, others)

    def _load(self, entities: Hashes, state: State) -> tuple[Distinct, Places]:
        """The distinct entities, and which one each of the plan's changes is to."""
        loaded = self._windows.load(entities, state)
        return loaded, loaded.owners.take(self._plan.columns["entity"], axis=1)

    def _change_stored(
        self, found: Records, seen: Counts, fraud: Counts, declined: Counts, state: State
    ) -> None:
        """A series that a backfill has yet to bring a record to will get it as it then is."""
        self.note_series(state)
        skipped = self.gaps.lacking(found, self._plan.series, state.shards)
        found = found._replace(entities=self.order.aligned(found))
        self._change(found, (seen, fraud, declined), state, skipped)

    def _change(
        self,
        found: Records,
        counts: tuple[Counts, Counts, Counts],
        state: State,
        skipped: NDArray[np.bool_] | bool = False,
    ) -> None:
        if found.entities.size:
            events = Events(found.ids, found.headers["time"], found.rows, found.entities)
            changes = self._plan.changes(self._plan.read(events), *counts)
            changes["count"] *= np.logical_not(skipped)
            loaded, owners = self._load(found.entities, state)
            owners, changes = owners.ravel(), changes.ravel()
            self._windows.arena.apply(loaded.slots, owners, changes, self._settings.retention)
            self._windows.save(loaded, owners, changes, state)

    def _linked_frauds(self, fields: Fields, slots: Places, owners: Places, state: State) -> Hashes:
        """Of the entities that the batch's own are linked to, those with known fraud."""
        columns, linked = self._plan.columns, []
        for j in np.flatnonzero(columns["links"]):
            theirs = slots[np.setdiff1d(owners[:, j], [-1])]
            linked.append(self._windows.arena.latest_values(theirs, columns["series"][j]))
            linked.append(fields.hashes[:, columns["field"][j]])
        if not linked:
            return NO_FRAUDS
        distinct = np.trim_zeros(np.unique(np.concatenate(linked)))
        decayed = self._groups[registry.DECAYED].histories(distinct, state)
        return distinct[history.has_fraud(decayed)]
