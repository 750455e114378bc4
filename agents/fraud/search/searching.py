"""Finds stored transactions, the newest first, with a bounded amount of work.

Segments are opened in the order of the latest time that each may hold, and only until the page is
full. Each candidate is then checked against its record, so the index may be rough or out of date.
"""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.search import positions, segments
from trueward.agents.fraud.search.segments import Replaced, Segment
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import transaction_store
from trueward.agents.fraud.store.records import Records
from trueward.streams.errors import Refusal
from trueward.streams.runtime.reads import Reads
from trueward.streams.runtime.state import Store

MOST_OPENED, MOST_LOOKED_UP, MOST_CHECKED, MOST_UNINDEXED = 256, 2048, 5000, 40_000
"""For one request: segments whose columns are read, those in which an entity is looked up,
candidates' records, and records that no segment covers yet."""
_MOST_SECONDS = 2.0
_ATTEMPTS = 8
_READ_TOGETHER = 16

Range = tuple[float, float]
ANY: Range = -math.inf, math.inf


class Key(NamedTuple):
    """What results are ordered by."""

    time: float
    shard: int
    position: int

    def __str__(self) -> str:
        return "_".join(map(repr, self)).replace("+", "")

    @classmethod
    def read(cls, text: str) -> "Key":
        with suppress(ValueError):
            moment, shard, position = text.split("_")
            if math.isfinite(float(moment)) and 0 <= int(position) < 2**63:
                return cls(float(moment), int(shard), int(position))
        raise Refusal("after", "must be the `next` of an earlier page")


@dataclass(frozen=True)
class Query:
    """A search's filters. Each range includes both its ends, except that of `times`."""

    times: Range = ANY
    scores: Range = ANY
    amounts: Range = ANY
    decision: int | None = None
    rule: int | None = None
    label: int | None = None
    """The index has no labels, so this filter is checked on the records."""
    entities: Sequence[int] = ()
    """The hashes that one entity may be stored under."""

    @property
    def ranges(self) -> dict[str, Range]:
        """The ranges that are set, other than time, by column."""
        found = {"score": self.scores, "amount": self.amounts}
        exact = {"decision": self.decision, "rule": self.rule}
        found |= {name: (value, value) for name, value in exact.items() if value is not None}
        return {name: bounds for name, bounds in found.items() if bounds != ANY}

    def may_match(self, segment: Segment) -> bool:
        held, rounded = {"score": segment.scores, "amount": segment.amounts}, segments.as_stored
        return (
            all(
                rounded(name, low) <= held[name][1] and held[name][0] <= rounded(name, high)
                for name, (low, high) in self.ranges.items()
                if name in held
            )
            and (self.decision is None or self.decision in segment.decisions)
            and (self.rule is None or self.rule in segment.rules)
        )

    def matches(self, columns: segments.Rows | Mapping[str, NDArray[Any]], size: int) -> Any:
        met = np.ones(size, np.bool_)
        with np.errstate(over="ignore"):  # A bound is rounded as its column was.
            for name, (low, high) in self.ranges.items():
                met &= (columns[name] >= low) & (columns[name] <= high)
        return met

    def is_met_by(self, records: Records, amount: str) -> Any:
        met, times = (
            self.matches(segments.rows_of(records, amount), len(records.ids)),
            records.headers["time"],
        )
        met &= (self.times[0] <= times) & (times < self.times[1])
        if self.label is not None:
            met &= records.headers["label"] == self.label
        if self.entities:
            met &= np.isin(records.entities, np.array(self.entities, np.uint64)).any(axis=1)
        return met


class Found(NamedTuple):
    records: Records
    next: Key | None
    stopped_early: bool
    """Whether the search gave up before the page was full. Then `next` says how far it got."""
    is_indexing: bool
    """Whether the index is so far behind that transactions were left out."""


def search(
    settings: FraudSettings,
    store: Store,
    shard_count: int,
    query: Query,
    after: Key | None,
    limit: int,
) -> Found:
    for _ in range(_ATTEMPTS):
        with suppress(Replaced):
            return _Search(settings, store, shard_count, query, after).page(limit)
    raise Refusal(None, "the index changed while it was read; try again", conflict=True)


def among(settings: FraudSettings, store: Store, query: Query, ids: list[bytes]) -> Found:
    records = transaction_store.read(ids, store)
    chosen = np.flatnonzero(query.is_met_by(records, settings.amount))
    return Found(records.take(chosen), None, False, False)


class _Source(NamedTuple):
    bound: Key
    """A bound on the keys of the segment's rows that this search can return."""
    shard: int
    segment: Segment


class _Search:
    def __init__(
        self,
        settings: FraudSettings,
        store: Store,
        shard_count: int,
        query: Query,
        after: Key | None,
    ) -> None:
        if read_together := getattr(store, "read", None):
            store = Reads(read_together, {})
        self._amount, self._store, self._query = settings.amount, store, query
        until = Key(query.times[1], -1, 0)
        self._before = min(until, after or until)
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._is_indexing = False
        self._stopped_at: Key | None = None
        self._heap: list[tuple[float, int, int, int, Iterator[Key]]] = []
        self._entity_rows: dict[tuple[int, bytes], NDArray[np.uint64]] = {}
        sources = []
        segments.expect_summaries(store, shard_count)
        for shard in range(shard_count):
            held = segments.read_summaries(store, shard)
            self._is_indexing |= any(not {*settings.entities} <= {*s.entities} for s in held)
            self._add_unindexed(shard, held[-1].end if held else 0, MOST_UNINDEXED // shard_count)
            sources += [
                s for each in held if query.may_match(each) for s in self._bound(shard, each)
            ]
        self._sources = sorted(sources, key=lambda source: source.bound, reverse=True)

    def page(self, limit: int) -> Found:
        keys, checked = self._keys(), 0
        found: dict[bytes, Key] = {}
        while len(found) <= limit and (
            some := list(islice(keys, limit + 1 - len(found) + checked))
        ):
            ids = self._ids(some)
            records = self._read(list(dict.fromkeys(id_ for id_, _ in ids.values())))
            matching = np.flatnonzero(self._query.is_met_by(records, self._amount)).tolist()
            times = records.headers[["time", "scored_at"]].tolist()
            scored_at = {(records.ids[i], times[i][0]): times[i][1] for i in matching}
            for key, (id_, queued) in ids.items():
                # An id that was erased and sent again also has a position from before.
                if scored_at.get((id_, key.time), math.inf) <= queued:
                    found.setdefault(id_, key)
            if (checked := checked + len(some)) >= MOST_CHECKED:
                self._stopped_at = some[-1]
                break
        chosen = list(found)[:limit]
        if is_full := len(found) > limit:
            self._stopped_at = found[chosen[-1]]
        stopped_early = not is_full and self._stopped_at is not None
        return Found(self._read(chosen), self._stopped_at, stopped_early, self._is_indexing)

    def _keys(self) -> Iterator[Key]:
        """The keys of the candidates, in the order of the results."""
        opened = 0
        for number, (bound, shard, segment) in enumerate(self._sources):
            yield from self._pop(bound)
            is_spent = opened >= MOST_OPENED or time.monotonic() > self._deadline
            # It cannot stop among segments that reach past where it started, and go on later.
            if (is_spent or number >= MOST_LOOKED_UP) and number and bound < self._before:
                self._stopped_at = bound
                return
            if self._query.entities and not number % MOST_LOOKED_UP:
                self._look_up(self._sources[number : number + MOST_LOOKED_UP])
            if not self._query.entities and not number % _READ_TOGETHER:
                for _, other, ahead in self._sources[number : number + _READ_TOGETHER]:
                    segments.expect_parts(
                        self._store, other, ((ahead, n) for n in self._query.ranges)
                    )
            opened += self._open(shard, segment)
        yield from self._pop(Key(-math.inf, 0, 0))

    def _bound(self, shard: int, segment: Segment) -> list[_Source]:
        """The segment as a source of candidates, or nothing if none of its times is wanted."""
        latest = [
            _Source(min(Key(high, shard, segment.end), self._before), shard, segment)
            for low, high in segment.times
            if high >= self._query.times[0] and (low, shard, segment.first) < self._before
        ]
        return latest[-1:]

    def _look_up(self, sources: list[_Source]) -> None:
        entities, by_shard = self._query.entities, defaultdict(list)
        for _, shard, segment in sources:
            by_shard[shard].append(segment)
        wanted = {
            shard: [(s, s.bucket_of(entity)) for s in theirs for entity in entities]
            for shard, theirs in by_shard.items()
        }
        for shard, parts in wanted.items():
            segments.expect_parts(self._store, shard, parts)
        for shard, theirs in by_shard.items():
            buckets = iter(segments.read_parts(self._store, shard, wanted[shard]))
            for segment in theirs:
                rows = [segments.rows_with(entity, next(buckets)) for entity in entities]
                self._entity_rows[shard, segment.name] = np.concatenate(rows)

    def _open(self, shard: int, segment: Segment) -> bool:
        """Add a segment's candidates to the heap. False if no column had to be read."""

        def read(*names: str) -> list[NDArray[Any]]:
            return segments.read_parts(self._store, shard, [(segment, name) for name in names])

        rows = self._entity_rows.get((shard, segment.name))
        if rows is not None and not len(rows):
            return False
        names = list(self._query.ranges)
        columns = dict(zip(names, read(*names) if names else (), strict=True))
        met = self._query.matches(columns, segment.size)
        if len(chosen := np.flatnonzero(met) if rows is None else rows[met[rows]]):
            times, places = (column[chosen] for column in read("time", "position"))
            is_its_own = places >= segment.first  # A new segment may have taken over its start.
            self._push(self._in_order(shard, times[is_its_own], places[is_its_own]))
        return True

    def _add_unindexed(self, shard: int, first: int, most: int) -> None:
        queued, latest = positions.held(self._store, shard), list[tuple[bytes, int]]()
        span = range(max(first, queued.start), queued.stop)
        for run in positions.runs(self._store, shard, span, backwards=True):
            latest += zip(run.ids[::-1][: most + 1], count(run.first + len(run.ids) - 1, -1))
            if len(latest) > most:
                self._is_indexing = True
                break
        places = dict(reversed(latest))
        if (records := self._read(list(places))).ids:
            met, held = (
                self._query.is_met_by(records, self._amount),
                np.array([places[id_] for id_ in records.ids]),
            )
            self._push(self._in_order(shard, records.headers["time"][met], held[met]))

    def _in_order(self, shard: int, times: NDArray[Any], places: NDArray[Any]) -> Iterator[Key]:
        before = self._before
        is_tied = places < before.position if shard == before.shard else shard < before.shard
        is_before = (times < before.time) | ((times == before.time) & is_tied)
        wanted = np.flatnonzero(is_before & (times >= self._query.times[0]))
        for i in wanted[np.lexsort((places[wanted], times[wanted]))][::-1]:
            yield Key(float(times[i]), shard, int(places[i]))

    def _push(self, keys: Iterator[Key]) -> None:
        for key in islice(keys, 1):
            heapq.heappush(self._heap, (-key.time, -key.shard, -key.position, id(keys), keys))

    def _pop(self, down_to: Key) -> Iterator[Key]:
        while self._heap:
            moment, shard, position, _, keys = self._heap[0]
            if (key := Key(-moment, -shard, -position)) < down_to:
                return
            heapq.heappop(self._heap)
            self._push(keys)
            yield key

    def _ids(self, keys: list[Key]) -> dict[Key, tuple[bytes, float]]:
        ids = {
            shard: positions.ids_at(
                self._store, shard, [k.position for k in keys if k.shard == shard]
            )
            for shard in {key.shard for key in keys}
        }
        return {key: held for key in keys if (held := ids[key.shard].get(key.position))}

    def _read(self, ids: list[bytes]) -> Records:
        return transaction_store.read(ids, self._store)
