"""Brings in the transactions that were stored before cohorts were counted, as in format 1."""

import numpy as np
from msgspec import msgpack

from trueward.agents.fraud.maturity.window import NOTES, Maturity
from trueward.agents.fraud.store.records import NO_LABEL, SCORED
from trueward.agents.fraud.store.transaction_store import RECORDS, TransactionStore
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

_PROGRESS = b"upgrade"
_SCANNED_PER_TURN = 2000


class Upgrade:
    """Counts old transactions into cohorts, or their frauds would be all that the model knew."""

    def __init__(
        self, maturity: Maturity, transactions: TransactionStore, store: Store, shards: Shards
    ) -> None:
        self._maturity, self._transactions = maturity, transactions
        stored = {shard: store.get(Table(NOTES, shard), [_PROGRESS])[0] for shard in shards.owned}
        self._unstarted = [shard for shard, progress in stored.items() if not progress]
        # When counting began, and the cursor of a scan, or None once that has ended.
        self._progress: dict[int, tuple[int, int | None]] = {
            shard: msgpack.decode(progress) for shard, progress in stored.items() if progress
        }

    def begin(self, state: State) -> None:
        """Note where the upgrade ends. Call it before any new transaction is counted."""
        while self._unstarted:
            self._save(self._unstarted.pop(), int(state.now), 0, state)

    def step(self, state: State) -> bool:
        """Count some more of the old transactions. True if there was anything left to do."""
        for shard, (began, cursor) in self._progress.items():
            if cursor is not None and self._maturity.is_on:
                table = Table(RECORDS.name, shard)
                cursor, stored = state.store.scan(table, cursor, _SCANNED_PER_TURN)
                self._count(
                    [i for i, record in stored.items() if record[0] == SCORED], began, state
                )
                self._save(shard, began, cursor or None, state)
                return True
        return False

    def _count(self, ids: list[bytes], began: int, state: State) -> None:
        found = self._transactions.find(ids, state)
        found = found.take(np.flatnonzero(found.headers["scored_at"] < began))
        if found.ids:
            headers = found.headers
            headers["maturing"] = headers["learned"] == NO_LABEL
            self._maturity.add(found.ids, headers, state)
            labelled = headers[headers["label"] != NO_LABEL]
            self._maturity.note_labels(labelled, np.full(len(labelled), NO_LABEL, np.int8), state)
            self._transactions.save(found, state)

    def _save(self, shard: int, began: int, cursor: int | None, state: State) -> None:
        self._progress[shard] = began, cursor
        state.put(Table(NOTES, shard), [(_PROGRESS, msgpack.encode((began, cursor)))])


def is_under_way(store: Store, shard_count: int) -> bool:
    stored = (store.get(Table(NOTES, shard), [_PROGRESS])[0] for shard in range(shard_count))
    cursors = {msgpack.decode(progress)[1] for progress in stored if progress}
    return not (cursors <= {None} or cursors == {0})
