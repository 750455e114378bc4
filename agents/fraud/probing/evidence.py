"""The whole deployment's counts of retries, and the fields that have been seen to be gamed."""

import math
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec import msgpack

from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.models.ensemble import Ensemble
from trueward.models.retries import (
    SHAPE,
    THRESHOLD,
    THRESHOLD_IF_KNOWN,
    Bucket,
    Observation,
    RetryCounts,
)
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import State, Store, Table

QUIET_SECONDS = 30 * DAY
"""After so long with no new evidence, probing has ended."""
KEPT_SECONDS = 90 * DAY

_TABLE = Table("retries", LEARNER_SHARD)
_NOTES = b"notes"
_TESTS_AT_ONCE = 6  # Each holds up payments for about half a millisecond.
_StoredBucket = tuple[float, float, float, float, float, float, dict[str, bytes]]


class Seen(msgspec.Struct):
    since: float
    latest: float


class _Notes(msgspec.Struct):
    probed: dict[str, Seen] = {}
    faded: dict[int, Seen] = {}
    moved: dict[int, Seen] = {}


class Evidence:
    """Only the owner of `LEARNER_SHARD` may change it.

    Attributes:
        probed: The fields that retries have shown to be probed, since a payment's own time.
        faded: The keys of the cells whose evidence has faded, since that was noticed.
        moved: Likewise, of those with an ease. That has no start, and so raises no alarm.
    """

    def __init__(self, store: Store) -> None:
        stored = dict(store.get_all(_TABLE))
        packed = stored.pop(_NOTES, None)
        notes = msgpack.decode(packed, type=_Notes) if packed else _Notes()
        self.probed, self.faded, self.moved = notes.probed, notes.faded, notes.moved
        self.counts = RetryCounts(map(_unpack, stored.values()))
        self._untested: dict[str, None] = {}

    @property
    def has_gaming(self) -> bool:
        return bool(self.probed or self.faded)

    def add(self, observations: Iterable[Observation], state: State) -> None:
        for seen in observations:
            self.counts.add(seen, state.now)
            self._untested |= {name: None for name, change in seen.changes.items() if change.helped}
        self.counts.compact({seen.since for seen in self.probed.values()})
        self._save_buckets(state)

    def test_some(self, state: State) -> None:
        """Test some of the fields that have helped since their last tests, in turn."""
        for field in list(self._untested)[: _TESTS_AT_ONCE * bool(self.counts.buckets)]:
            del self._untested[field]
            is_further = self.probed and field not in self.probed
            threshold = THRESHOLD_IF_KNOWN if is_further else THRESHOLD
            if (since := self.counts.start_of_probing(field, threshold)) is not None:
                self._renew(self.probed.setdefault(field, Seen(since, -math.inf)), state)

    def note_model(self, model: Ensemble, state: State) -> None:
        moved = [response.key for response in model.linear.responses()]
        for notes, keys in ((self.faded, model.floor.gamed["key"].tolist()), (self.moved, moved)):
            for key in keys:
                self._renew(notes.setdefault(key, Seen(state.now, -math.inf)), state)

    def expire(self, state: State) -> None:
        self.counts.expire(state.now - KEPT_SECONDS)
        self._save_buckets(state)
        every: list[dict[Any, Seen]] = [self.probed, self.faded, self.moved]
        for notes in every:
            for name in [n for n, seen in notes.items() if seen.latest < state.now - QUIET_SECONDS]:
                del notes[name]
                self._save_notes(state)

    def _renew(self, seen: Seen, state: State) -> None:
        if state.now >= seen.latest + DAY:
            seen.latest = state.now
            self._save_notes(state)

    def _save_notes(self, state: State) -> None:
        packed = msgpack.encode(_Notes(self.probed, self.faded, self.moved))
        state.put(_TABLE, [(_NOTES, packed if self.has_gaming or self.moved else None)])

    def _save_buckets(self, state: State) -> None:
        if touched := self.counts.touched:
            packed = {b.start: _pack(b) for b in self.counts.buckets if b.start in touched}
            state.put(_TABLE, [(repr(start).encode(), packed.get(start)) for start in touched])
            touched.clear()


def _pack(bucket: Bucket) -> bytes:
    times = bucket.start, bucket.end, bucket.counted_at
    fields = {name: counts.tobytes() for name, counts in bucket.fields.items()}
    stored: _StoredBucket = *times, bucket.stops, bucket.retried, bucket.passed, fields
    return zlib.compress(msgpack.encode(stored), 1)


def _unpack(packed: bytes) -> Bucket:
    stored = msgpack.decode(zlib.decompress(packed), type=_StoredBucket)
    fields = {name: np.frombuffer(b).reshape(SHAPE).copy() for name, b in stored[-1].items()}
    return Bucket(*stored[:-1], fields)
