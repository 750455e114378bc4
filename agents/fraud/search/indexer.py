"""Keeps the search index up to date, a step on each timer, so that scoring never waits for it."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.hashing import Hasher
from trueward.agents.fraud.search import positions, segments
from trueward.agents.fraud.search.segments import PLACES, ROW, Segment
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.entity_hashes import all_hashes
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import Headers, Records
from trueward.agents.fraud.store.transaction_store import PackedStore
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store

FULL_SEGMENT = 16_384
FEWEST_ROWS = 64
"""Searches read a shard's latest records themselves, until there are enough for a segment."""

_MOST_UNMERGED = 16
_READ_PER_STEP = 1024
_NOTED_PER_READ = 32
"""This many rows noted in memory take as long to index as one record that must be read."""
_MOST_NOTED_BYTES = 2**24
_CHECK_SECONDS = 60


class _Noted(NamedTuple):
    """The entries of a batch's transactions in one shard, and the position after theirs."""

    entries: bytes
    end: int


class Indexer:
    """Appends segments, merges the small ones, and makes outdated ones again from the records.

    A segment is outdated once it has a transaction that was erased or expired a while ago, or if it
    lacks an entity. It still serves searches while new segments take over its positions.
    """

    def __init__(
        self,
        settings: FraudSettings,
        transactions: PackedStore,
        hasher: Hasher,
        order: EntityOrder,
        store: Store,
        shards: Shards,
    ) -> None:
        self._settings, self._transactions = settings, transactions
        self._hasher, self._order = hasher, order
        self._segments = {s: segments.read_summaries(store, s) for s in sorted(shards.owned)}
        self._entry = np.dtype(
            [("row", ROW), ("scored_at", "<u4"), ("entities", "<u8", (len(settings.entities),))]
        )
        self._noted: dict[int, dict[int, _Noted]] = {shard: {} for shard in shards.owned}
        """The rows noted in memory, by shard and first position."""
        self._noted_bytes = 0
        self._due: list[int] = []
        self._scored, self._checked_at = 0, -math.inf
        self._slack = min(DAY, settings.retention / 10)

    def note(self, made: Records) -> None:
        """Count new records. A large batch's rows are kept, which saves reading them again."""
        self._scored += len(made.ids)
        if len(made.ids) < FEWEST_ROWS or self._noted_bytes > _MOST_NOTED_BYTES:
            return
        entries, rows = self._entries(made, made.entities), range(len(made.ids))
        for (shard, ids, pick), page, place in self._transactions.last_queued:
            theirs, first = entries.take(pick(rows)), page * PLACES + place
            theirs["row"]["position"] = np.arange(first, first + len(ids))
            end = positions.end_of(page, place + len(ids))
            self._noted[shard][first] = _Noted(theirs.tobytes(), end)
            self._noted_bytes += theirs.nbytes

    def erase(self, ids: Sequence[bytes], headers: Headers, state: State) -> None:
        shards = np.array(list(map(state.shards.of, ids)))
        for shard in set(shards.tolist()):
            self._drop_noted(shard, math.inf)
            times = headers["time"][shards == shard]
            for segment in self._segments[shard]:
                if any(((low <= times) & (times <= high)).any() for low, high in segment.times):
                    segment.has_erased = True
                    segments.save_summary(shard, segment, state)
        self._checked_at = -math.inf

    def step(self, state: State) -> bool:
        """Do a bounded amount of indexing. True if more is to be done."""
        is_behind = self._scored >= 2 * FEWEST_ROWS * len(self._segments)
        if not self._due and (is_behind or state.now >= self._checked_at + _CHECK_SECONDS):
            self._due, self._scored, self._checked_at = list(self._segments), 0, state.now
        budget = _READ_PER_STEP
        while self._due and budget > 0:
            shard = self._due.pop(0)
            if work := self._work_on(shard, state):
                self._due.append(shard)
                budget -= work
        return bool(self._due)

    def _work_on(self, shard: int, state: State) -> int:
        """Do a shard's most urgent indexing. Returns the work, counted in records read."""
        held = self._segments[shard]
        queued = positions.on_pages(self._transactions.queued_pages(shard))
        if held and held[0].end <= queued.start:
            segments.delete(shard, [held.pop(0)], state)
            return FEWEST_ROWS
        if run := self._mergeable(held, state.now):
            merged = segments.merge(shard, held[run], state)
            held[run] = [merged]
            return merged.size // _NOTED_PER_READ + 1
        span = range(max(held[-1].end if held else 0, queued.start), queued.stop)
        if appended := self._build(shard, span, FEWEST_ROWS, state):
            held.append(appended[0])
            return appended[1]
        for i, segment in enumerate(held):
            if self._is_outdated(segment, state.now):
                return self._renew(shard, i, max(segment.first, queued.start), state)
        return 0

    def _renew(self, shard: int, i: int, first: int, state: State) -> int:
        held = self._segments[shard]
        old = held.pop(i)
        built = self._build(shard, range(first, old.end), 1, state)
        if built and built[0].end < old.end:
            old.first = built[0].end
            segments.save_summary(shard, old, state)
            held.insert(i, old)
        elif not built or built[0].name != old.name:
            segments.delete(shard, [old], state)
        if built:
            held.insert(i, built[0])
        return built[1] if built else 1

    def _is_outdated(self, segment: Segment, now: float) -> bool:
        has_expired = segment.oldest < now - self._settings.retention - self._slack
        return segment.has_erased or has_expired or segment.entities != self._settings.entities

    def _mergeable(self, held: list[Segment], now: float) -> slice | None:
        """The next small segments to merge: once they are many, fill a segment, or cannot grow.

        They must be of about one age, or the merged one would be made again as each part expired.
        """
        start = size = 0
        for i, segment in enumerate(held):
            if abs(segment.oldest - held[start].oldest) > self._slack:
                if i - start > 1:
                    return slice(start, i)
                start, size = i, 0
            if segment.size >= FULL_SEGMENT or self._is_outdated(segment, now):
                if i - start > 1 and not self._is_outdated(segment, now):
                    return slice(start, i)
                start, size = i + 1, 0
            elif (size := size + segment.size) >= FULL_SEGMENT or i + 1 - start >= _MOST_UNMERGED:
                return slice(start, i + 1)
        return None

    def _build(
        self, shard: int, span: range, fewest: int, state: State
    ) -> tuple[Segment, int] | None:
        """A segment for the start of a span, and the work that it took."""
        noted, parts, end, work = self._noted[shard], [], span.start, 0
        ids: list[bytes] = []
        places: list[int] = []
        while end < span.stop and work < _READ_PER_STEP:
            if end in noted:
                entries, end = noted[end]
                parts.append(entries)
                work += math.ceil(len(entries) / self._entry.itemsize / _NOTED_PER_READ)
                continue
            stop = next((first for first in noted if end < first < span.stop), span.stop)
            for run in positions.runs(state, shard, range(end, stop), backwards=False):
                ids += (taken := run.ids[: _READ_PER_STEP - work])
                places += range(run.first, run.first + len(taken))
                end = run.end if len(taken) == len(run.ids) else run.first + len(taken)
                if (work := work + len(taken)) >= _READ_PER_STEP:
                    break
            else:
                if stop == span.stop:
                    break
                end = stop
        if len(ids) + sum(map(len, parts)) // self._entry.itemsize < fewest:
            return None
        self._drop_noted(shard, end)
        table = np.frombuffer(b"".join([*parts, self._read(ids, places, state)]), self._entry)
        is_kept = table["scored_at"] >= state.now - self._settings.retention - self._slack
        table = table.take(np.flatnonzero(is_kept)[table["row"]["position"][is_kept].argsort()])
        span = range(span.start, end)
        oldest = float(table["scored_at"].min()) if len(table) else state.now
        contents = table["row"], segments.postings_of(table["entities"])
        return segments.write(shard, span, oldest, self._settings.entities, *contents, state), work

    def _read(self, ids: list[bytes], places: list[int], state: State) -> bytes:
        """The entries of the ids at some positions, from those records that are still there."""
        if not ids:
            return b""
        found = self._transactions.find(list(filter(None, ids)), state)
        rows = {id_: row for row, id_ in enumerate(found.ids)}
        entries = self._entries(found, all_hashes(found, self._hasher, self._order))
        entries = entries.take([rows[id_] for id_ in ids if id_ in rows])
        entries["row"]["position"] = list(compress(places, map(rows.__contains__, ids)))
        return entries.tobytes()

    def _drop_noted(self, shard: int, end: float) -> None:
        for first in [first for first in self._noted[shard] if first < end]:
            self._noted_bytes -= len(self._noted[shard].pop(first).entries)

    def _entries(self, records: Records, entities: segments.Hashes) -> NDArray[Any]:
        entries = np.empty(len(records.ids), self._entry)
        entries["row"] = segments.rows_of(records, self._settings.amount)
        entries["scored_at"], entries["entities"] = records.headers["scored_at"], entities
        return entries
