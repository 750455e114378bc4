"""Gives a new entity or series the history that the stored transactions hold, a step at a time."""

import numpy as np

from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.features.hashing import Hasher, Hashes
from trueward.agents.fraud.store import member_log_odds, packing
from trueward.agents.fraud.store.entity_hashes import all_hashes
from trueward.agents.fraud.store.entity_order import marker_of
from trueward.agents.fraud.store.records import Records
from trueward.agents.fraud.store.transaction_store import PackedStore
from trueward.models.features.rows import Rows
from trueward.streams.runtime.state import State


class Backfill:
    """Reads stored transactions into the series that lack them, a step on each timer."""

    def __init__(self, history: EntityHistory, transactions: PackedStore, hasher: Hasher) -> None:
        self._history, self._transactions, self._hasher = history, transactions, hasher
        self._order = history.order
        history.gaps.end_pages = transactions.end_pages

    def step(self, state: State) -> bool:
        """Backfill some transactions. True if more is to be done."""
        gaps = self._history.gaps
        if gaps.are_due:
            queued, series = gaps.take(state)
            found = self._transactions.find(list(queued), state)
            # An id that was erased and sent again is on a later page too.
            is_theirs = found.headers["scored_at"] <= [queued[id_] for id_ in found.ids]
            if (found := found.take(np.flatnonzero(is_theirs))).ids:
                entities = all_hashes(found, self._hasher, self._order)
                gained = np.where(self._order.aligned(found), np.uint64(0), entities)
                self._history.backfill(found, entities, gained, series, state)
                self._rewrite(found, entities, gained, state)
        return gaps.are_due

    def _rewrite(self, found: Records, entities: Hashes, gained: Hashes, state: State) -> None:
        """Make records keep each entity as a hash, and not as the value that it was then."""
        fields, values = self._order.fields, list(self._order.value_keys)
        is_value = np.isin(found.rows.keys & ~np.uint32(1), values)
        has_value = np.diff(np.append(0, is_value.cumsum())[found.rows.starts]) > 0
        if not len(chosen := np.flatnonzero(has_value | gained.any(axis=1))):
            return
        found = found._replace(entities=entities).take(chosen)
        gone = [*values, *self._order.markers]
        found = packing.without(found, np.isin(found.rows.keys & ~np.uint32(1), gone))
        markers = Rows.of_numbers(list(map(marker_of, fields)), np.where(found.entities, 0, np.nan))
        found, _ = member_log_odds.with_unseen(found, found.slopes, markers)
        found.headers["entity_count"] = len(fields)
        self._transactions.rewrite(found, state)
        self._order.save(state)
