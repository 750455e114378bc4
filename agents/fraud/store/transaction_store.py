"""Where records are kept, from scoring until they expire."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import compress, groupby, islice
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.layouts import Layouts
from trueward.agents.fraud.store.records import SCORED, Headers, Records
from trueward.models.features.cells import strongest_four
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.scanning import scan_table
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table
from trueward.streams.runtime.timers import Queued, TimerQueue, read_keys

RECORDS = Table("transactions")
RETAINED = "retained"

_ERASED = b"erased"
_SCANNED_PER_STEP = 2000


class TransactionStore(Protocol):
    def look_up(self, ids: Sequence[bytes], state: State) -> dict[bytes, bytes]:
        """For each id that is known, bytes that start with its kind."""

    def add(self, records: Records, effects: NDArray[np.float32], state: State) -> None:
        """The effects are what an operator needs to explain a decision."""

    def find(self, ids: list[bytes], state: State) -> Records:
        """Those that have been scored."""

    def save(self, records: Records, state: State) -> None:
        """Keep the changes to the headers and sources of records that were found."""

    def forget(self, state: State, scored_by: float) -> bool:
        """Delete some of the records made no later than a time. True if there were any."""


class PackedStore:
    """The service's transaction store, which packs each record into bytes under its id."""

    def __init__(self, store: Store, shards: Shards, retention: float = math.inf) -> None:
        self._retained = TimerQueue(RETAINED, store, shards)
        self.layouts = Layouts(store, shards, retention)
        self.end_pages, self.queued_pages = self._retained.end_pages, self._retained.pages
        self.last_queued: list[Queued] = []
        """Where the records that were added last stand in the queue for `retention`."""

    def look_up(self, ids: Sequence[bytes], state: State) -> dict[bytes, bytes]:
        stored = state.get(RECORDS, ids)
        pairs = zip(ids, stored, strict=True) if any(stored) else ()
        return {id_: record for id_, record in pairs if record}

    def add(self, records: Records, effects: NDArray[np.float32], state: State) -> None:
        reasons = strongest_four(records.rows.starts, effects)
        records.headers["reason_cells"], records.headers["reason_effects"] = reasons
        self._put(records, True, state)
        self.last_queued = self._retained.add(state, records.ids)

    def rewrite(self, records: Records, state: State) -> None:
        """Store records with their cells as they now are. They expire when they would have.

        That may be long before today's layout does, so they leave none of their texts in it.
        """
        self._release(records.packed, state)
        self._put(records, False, state)

    def find(self, ids: list[bytes], state: State) -> Records:
        return read(ids, state)

    def save(self, records: Records, state: State) -> None:
        state.put(RECORDS, zip(records.ids, packing.repack(records), strict=True))

    def forget(self, state: State, scored_by: float) -> bool:
        expired = due = self._retained.take(state, scored_by)
        # Until something has been erased, and perhaps sent again, no record need be read.
        notes = list(map(_notes, state.shards.owned)) if due else []
        expect(state.store, [Read(table, [_ERASED]) for table in notes])
        if any(state.get(table, [_ERASED])[0] for table in notes):
            ids, stored = stored_as(SCORED, due, state)
            expired = list(compress(ids, packing.headers_of(stored)["scored_at"] <= scored_by))
        state.delete(RECORDS, expired)
        return self.layouts.forget(state, scored_by) or bool(due)

    def erase(self, ids: list[bytes], state: State) -> tuple[list[bytes], Headers]:
        """Returns the ids and headers of the records that there were."""
        ids, stored = stored_as(SCORED, ids, state)
        self._release(stored, state)
        state.delete(RECORDS, ids)
        for shard in set(map(state.shards.of, ids)):
            state.put(_notes(shard), [(_ERASED, b"1")])
        return ids, packing.headers_of(stored)

    def _put(self, records: Records, may_share: bool, state: State) -> None:
        packed = packing.pack(records, *self.layouts.code(records, may_share, state))
        state.put(RECORDS, zip(records.ids, packed, strict=True))

    def _release(self, packed: list[bytes], state: State) -> None:
        for name, numbers in packing.shared_texts_in(packed, state).items():
            self.layouts.release(name, numbers, state)


def read(ids: list[bytes], source: State | Store) -> Records:
    """Those that have been scored."""
    return packing.unpack(*stored_as(SCORED, ids, source), source)


def stored_as(
    kind: int, ids: list[bytes], source: State | Store
) -> tuple[list[bytes], list[bytes]]:
    """The ids whose records are of a kind, and those records."""
    stored = zip(ids, source.get(RECORDS, ids), strict=True)
    found = {id_: record for id_, record in stored if record and record[0] == kind}
    return list(found), list(found.values())


def scan_in_order(store: Store, shard_count: int, since: float = -math.inf) -> Iterator[Records]:
    """The records scored since a time, in that order, some thousands at a time, each only once.

    Unlike a scan of a shard, it takes the same memory for any number of them.
    """
    queued = _queued_since(store, shard_count, since)
    while seconds := dict(islice(queued, _SCANNED_PER_STEP)):
        found = read(list(seconds), store)
        # An id that was erased and sent again is queued for a later second too.
        is_theirs = found.headers["scored_at"] <= [seconds[id_] for id_ in found.ids]
        if (found := found.take(np.flatnonzero(is_theirs))).ids:
            yield found


def _queued_since(store: Store, shard_count: int, since: float) -> Iterator[tuple[bytes, int]]:
    each = (read_keys(store, RETAINED, shard, since) for shard in range(shard_count))
    queued = heapq.merge(*each)
    for second, entries in groupby(queued, lambda entry: int(entry[0])):
        if second >= since:
            yield from {id_: second for _, id_ in entries}.items()


def scan_scored(store: Store, shard: int) -> Iterator[dict[bytes, bytes]]:
    """A shard's scored transactions by id, a step at a time, and each only once."""
    seen = set[bytes]()
    for found in scan_table(store, Table(RECORDS.name, shard)):
        new = {id_: r for id_, r in found.items() if r[0] == SCORED and id_ not in seen}
        seen.update(found)
        if new:
            yield new


def _notes(shard: int) -> Table:
    return Table("transaction-notes", shard)
