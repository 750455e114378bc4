"""Ids that fall due by their events' own times, in whatever order they arrived."""

import math
from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.streams.runtime.shards import Shards, spread
from trueward.streams.runtime.state import State, Store, Table

_PAGES, _INDEX = "immature", "immature-index"
_PAGES_PER_READ = 16
_PAGES_PER_TURN = 512
_IDS_PER_TURN = 4096

_Place = tuple[int, int]
"""A bucket's first second, and its shard."""


class _Page(msgspec.Struct, array_like=True):
    added: float
    ids: list[bytes]
    times: list[float]


class _Bucket(msgspec.Struct, array_like=True):
    """Its pages' numbers, and of the first page, when it was added and its earliest time."""

    first: int
    end: int
    added: float
    earliest: float


class EventTimeQueue:
    """A calendar queue: each stretch of `width` seconds has pages of ids in order of arrival.

    An id is never taken early, and is late by at most that width.
    """

    def __init__(self, width: float, store: Store, shards: Shards) -> None:
        self._width = math.ceil(width)
        self._buckets = {
            (int(start), shard): msgpack.decode(bucket, type=_Bucket)
            for shard in shards.owned
            for start, bucket in store.get_all(Table(_INDEX, shard)).items()
        }

    @property
    def first_added(self) -> float:
        return min((bucket.added for bucket in self._buckets.values()), default=math.inf)

    def add(self, state: State, ids: Sequence[bytes], times: NDArray[np.float64]) -> None:
        seconds = times.tolist()
        for shard, keys, pick in spread(ids, state.shards.count):
            for start, page in self._paged(list(keys), list(pick(seconds)), state.now).items():
                place = start, shard
                bucket = self._buckets.get(place) or _Bucket(0, 0, state.now, min(page.times))
                _put(place, bucket.end, page, state)
                bucket.end += 1
                self._save(place, bucket, state)

    def take(self, state: State, until: float, added_by: float) -> list[bytes]:
        """Remove a bounded share of those with a time up to `until`, the oldest bucket first."""
        due = sorted(
            place
            for place, bucket in self._buckets.items()
            if bucket.earliest <= until and bucket.added <= added_by
        )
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
        numbers = range(bucket.first, min(bucket.end, bucket.first + _PAGES_PER_READ))
        for stored in state.get(Table(_PAGES, place[1]), [_key(place, n) for n in numbers]):
            page = msgpack.decode(stored or b"", type=_Page)
            due = (np.array(page.times) <= until) & (page.added <= added_by)
            due &= due.cumsum() <= _IDS_PER_TURN - len(taken)
            taken += compress(page.ids, due.tolist())
            if not due.all():
                page.ids = list(compress(page.ids, ~due))
                page.times = list(compress(page.times, ~due))
                bucket.added, bucket.earliest = page.added, min(page.times)
                _put(place, bucket.first, page, state)
                return False
            _put(place, bucket.first, None, state)
            bucket.first += 1
        return True

    def _paged(self, ids: list[bytes], times: list[float], now: float) -> dict[int, _Page]:
        width = self._width
        if (number := min(times) // width) == max(times) // width:
            return {int(number) * width: _Page(now, ids, times)}
        pages: dict[int, _Page] = {}
        for id_, time in zip(ids, times, strict=True):
            if (page := pages.get(start := int(time // width) * width)) is None:
                page = pages[start] = _Page(now, [], [])
            page.ids.append(id_)
            page.times.append(time)
        return pages

    def _save(self, place: _Place, bucket: _Bucket, state: State) -> None:
        self._buckets[place] = bucket
        if is_empty := bucket.first == bucket.end:
            del self._buckets[place]
        entry = None if is_empty else msgpack.encode(bucket)
        state.put(Table(_INDEX, place[1]), [(b"%d" % place[0], entry)])


def _key(place: _Place, number: int) -> bytes:
    return b"%d/%d" % (place[0], number)


def _put(place: _Place, number: int, page: _Page | None, state: State) -> None:
    stored = msgpack.encode(page) if page else None
    state.put(Table(_PAGES, place[1]), [(_key(place, number), stored)])
