"""Ids that fall due by their events' own times, in whatever order they arrived."""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import msgspec
import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.streams.durations import DAY
from trueward.streams.runtime.queue_pages import FULL, Page, decode, encode
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards, spread
from trueward.streams.runtime.state import State, Store, Table

_PAGES, _INDEX = "immature", "immature-index"
_PAGES_PER_READ = 16
_PAGES_PER_TURN = 512
_IDS_PER_TURN = 4096
_MOST_GROWING = 4096

_Place = tuple[int, int]
"""A bucket's first second, and its shard."""


class _Bucket(msgspec.Struct, array_like=True):
    """A bucket's range of page numbers, and the earliest arrival and time on its first page."""

    first: int
    end: int
    added: float
    earliest: float


class EventTimeQueue:
    """A calendar queue: each stretch of time has a bucket, with pages of ids in order of arrival.

    An id is never taken early, and is late by at most its bucket's width.
    """

    def __init__(self, store: Store, shards: Shards) -> None:
        self._buckets = {
            (int(start), shard): msgpack.decode(bucket, type=_Bucket)
            for shard in shards.owned
            for start, bucket in store.get_all(Table(_INDEX, shard)).items()
        }
        self._growing: dict[_Place, Page] = {}  # The last pages of the buckets last added to.
        self._uncompressed: dict[int, _Place] = {}  # By shard, one of those.

    @property
    def first_added(self) -> float:
        return min((bucket.added for bucket in self._buckets.values()), default=math.inf)

    def add(
        self, state: State, ids: Sequence[bytes], times: NDArray[np.float64], width: int
    ) -> None:
        """Add ids by their times, to buckets `width` seconds wide, which must be a day at most."""
        stretches = _by_bucket(ids, times, width)
        for start, theirs, seconds in stretches:
            for shard, keys, pick in spread(theirs, state.shards.count):
                page = Page.of(keys, state.now, pick(seconds))
                self.push((start, shard), page, state, len(stretches) == 1)

    def take(self, state: State, until: float, added_by: float) -> list[bytes]:
        """Remove a bounded share of those with a time up to `until`, the oldest bucket first."""
        due = sorted(
            place
            for place, bucket in self._buckets.items()
            if bucket.earliest <= until and bucket.added <= added_by
        )
        expect(state.store, [Read(*self._next_pages(p)) for p in due[: state.shards.count]])
        taken: list[bytes] = []
        turns = _PAGES_PER_TURN
        for place in due:
            bucket = self._buckets[place]
            while bucket.first < bucket.end and turns > 0 and len(taken) < _IDS_PER_TURN:
                turns -= 1
                if not self._pop(place, bucket, until, added_by, taken, state):
                    break
            self._save(place, bucket, state)
            if turns <= 0 or len(taken) >= _IDS_PER_TURN:
                break
        return taken

    def drop(self, state: State, until: float) -> bool:
        """As `take` of any arrival, but with no need to read a bucket that is wholly due."""
        turns = _PAGES_PER_TURN
        for place in [place for place in self._buckets if place[0] + DAY <= until]:
            bucket = self._buckets[place]
            for number in range(bucket.first, bucket.end)[:turns]:
                _put(place, number, None, state)
                bucket.first, turns = number + 1, turns - 1
            self._growing.pop(place, None)
            self._save(place, bucket, state)
            if not turns:
                return True
        return bool(self.take(state, until, math.inf))

    def push(self, place: _Place, page: Page, state: State, may_grow: bool = False) -> None:
        """Add a page to a bucket. If it `may_grow`, it is left uncompressed for now."""
        bucket = self._buckets.get(place) or _Bucket(0, 0, min(page.added), math.inf)
        before = bucket.end, bucket.earliest
        if growing := self._growing.pop(place, None):
            page = growing.joined(page)
        else:
            bucket.end += 1
        if bucket.end == bucket.first + 1:
            bucket.earliest = min(page.times)
        if (last := self._uncompressed.pop(place[1], place)) in self._growing:
            _put(last, self._buckets[last].end - 1, self._growing[last], state)
        if may_grow:
            self._uncompressed[place[1]] = place
        _put(place, bucket.end - 1, page, state, may_grow)
        if (bucket.end, bucket.earliest) != before:
            self._save(place, bucket, state)
        if len(page.keys) < FULL:
            self._growing[place] = page
            if len(self._growing) > _MOST_GROWING:
                del self._growing[next(iter(self._growing))]

    def _next_pages(self, place: _Place) -> tuple[Table, list[bytes]]:
        bucket = self._buckets[place]
        numbers = range(bucket.first, min(bucket.end, bucket.first + _PAGES_PER_READ))
        return Table(_PAGES, place[1]), [_key(place, n) for n in numbers]

    def _pop(
        self,
        place: _Place,
        bucket: _Bucket,
        until: float,
        added_by: float,
        taken: list[bytes],
        state: State,
    ) -> bool:
        """Move what is due of some pages into `taken`. True if that was all of them."""
        for stored in state.get(*self._next_pages(place)):
            page = decode(stored or b"")
            due = (np.asarray(page.times) <= until) & (np.asarray(page.added) <= added_by)
            due &= due.cumsum() <= _IDS_PER_TURN - len(taken)
            taken += compress(page.keys, due.tolist())
            if due.any() and bucket.first == bucket.end - 1:
                self._growing.pop(place, None)
            if not due.all():
                left = (~due).tolist()
                added, times = (array("d", compress(column, left)) for column in page[1:])
                page = Page(list(compress(page.keys, left)), added, times)
                bucket.added, bucket.earliest = min(added), min(times)
                if due.any():
                    _put(place, bucket.first, page, state)
                return False
            _put(place, bucket.first, None, state)
            bucket.first += 1
        return True

    def _save(self, place: _Place, bucket: _Bucket, state: State) -> None:
        self._buckets[place] = bucket
        if is_empty := bucket.first == bucket.end:
            del self._buckets[place]
        entry = None if is_empty else msgpack.encode(bucket)
        state.put(Table(_INDEX, place[1]), [(b"%d" % place[0], entry)])


def waiting_in(store: Store, shard_count: int) -> Iterator[tuple[int, Page]]:
    """Every page, with the first second of its bucket."""
    for shard in range(shard_count):
        for start, stored in store.get_all(Table(_INDEX, shard)).items():
            bucket, place = msgpack.decode(stored, type=_Bucket), (int(start), shard)
            for first in range(bucket.first, bucket.end, _PAGES_PER_TURN):
                keys = [_key(place, n) for n in range(first, bucket.end)[:_PAGES_PER_TURN]]
                for page in store.get(Table(_PAGES, shard), keys):
                    yield place[0], decode(page or b"")


def _by_bucket(
    ids: Sequence[bytes], times: NDArray[np.float64], width: int
) -> list[tuple[int, Sequence[bytes], list[float]]]:
    """Each bucket's first second, ids and times."""
    seconds = times.tolist()
    if not seconds or min(seconds) // width == max(seconds) // width:
        return [(int(first // width) * width, ids, seconds) for first in seconds[:1]]
    order = (times // width).argsort(kind="stable")
    numbers, seconds = times[order] // width, times[order].tolist()
    ids = list(map(ids.__getitem__, order.tolist()))
    bounds = pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(ids)])
    return [(int(numbers[a]) * width, ids[a:b], seconds[a:b]) for a, b in bounds]


def _key(place: _Place, number: int) -> bytes:
    return b"%d/%d" % (place[0], number)


def _put(
    place: _Place, number: int, page: Page | None, state: State, may_grow: bool = False
) -> None:
    stored = encode(page, may_grow) if page else None
    state.put(Table(_PAGES, place[1]), [(_key(place, number), stored)])
