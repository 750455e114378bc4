"""Keys that need attention once they reach an age: to mature, or to be deleted."""

import math
import random
import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from trueward.streams.runtime.queue_pages import FULL, Page, decode, encode
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards, Share, spread
from trueward.streams.runtime.state import State, Store, Table

_BOUNDS = b"bounds"
_PAGES_PER_READ = 16
_PAGES_PER_TURN = 512
_KEYS_PER_TURN = 4096
_PAGES_COUNTED = 2048

_bounds = struct.Struct("<QQ")


class Queued(NamedTuple):
    """Some keys of one shard, and the page and place of the first."""

    share: Share
    page: int
    place: int


class TimerQueue:
    """A queue in each shard, of numbered pages of keys.

    Only the last page grows, and a key keeps its place: one that was taken is empty until its whole
    page has gone.
    """

    def __init__(self, name: str, store: Store, shards: Shards) -> None:
        self._queues = {shard: _Queue(Table(name, shard), store) for shard in sorted(shards.owned)}

    def add(self, state: State, keys: Sequence[bytes], at: float | None = None) -> list[Queued]:
        """Add keys, which count as added now, or `at` an earlier time."""
        added = state.now if at is None else at
        return [
            Queued(share, *self._queues[share.number].push(state, Page.of(share.keys, added)))
            for share in spread(keys, state.shards.count)
        ]

    def add_as_of(self, state: State, added: Sequence[float], keys: Sequence[bytes]) -> None:
        for shard, theirs, pick in spread(keys, state.shards.count):
            self._queues[shard].push(state, Page(list(theirs), array("d", pick(added)), array("d")))

    def pages(self, shard: int) -> range:
        """The numbers of the pages that a shard's queue holds, from memory."""
        return self._queues[shard].pages

    def end_pages(self) -> None:
        """Have the next keys start new pages."""
        for queue in self._queues.values():
            queue.growing = None

    def take(self, state: State, added_by: float) -> list[bytes]:
        """Remove and return a bounded share of the keys added no later than a time."""
        due = [queue for queue in self._queues.values() if queue.may_be_due(added_by)]
        expect(state.store, [queue.first_pages() for queue in due])
        return [key for queue in due for key in queue.pop(state, added_by)]

    def count(self, store: Store, added_by: float) -> int:
        """How many keys were added no later than a time. It is an estimate if there are many."""
        return sum(queue.count(store, added_by) for queue in self._queues.values())


def pages(source: State | Store, name: str, shard: int) -> range:
    """The numbers of the pages that a shard's queue holds. No number is used twice."""
    [stored] = source.get(Table(name, shard), [_BOUNDS])
    return range(*_bounds.unpack(stored)) if stored else range(0)


def read_pages(
    source: State | Store, name: str, shard: int, numbers: range
) -> Iterator[tuple[float, list[bytes]]]:
    """When each of some pages that the queue holds last grew, and its keys. They stay in it."""
    for start in range(0, len(numbers), _PAGES_PER_READ):
        some = numbers[start : start + _PAGES_PER_READ]
        yield from read_numbered(source, name, shard, some).values()


def read_keys(
    store: Store, name: str, shard: int, since: float = -math.inf
) -> Iterator[tuple[float, bytes]]:
    """When each key was added, and the key, in order. Pages that end before `since` are skipped."""

    def is_wanted(number: int) -> bool:
        return any(at >= since for at, _ in read_numbered(store, name, shard, [number]).values())

    numbers = pages(store, name, shard)
    if since > -math.inf:
        numbers = numbers[bisect_right(numbers, False, key=is_wanted) :]
    for start in range(0, len(numbers), _PAGES_PER_READ):
        some = numbers[start : start + _PAGES_PER_READ]
        for page in pages_by_number(store, Table(name, shard), some).values():
            yield from compress(zip(page.added, page.keys, strict=True), page.keys)


def read_numbered(
    source: State | Store, name: str, shard: int, numbers: Iterable[int]
) -> dict[int, tuple[float, list[bytes]]]:
    """By number, when each page last grew and its keys. Pages that have gone are left out."""
    found = pages_by_number(source, Table(name, shard), list(numbers))
    return {number: (max(page.added), page.keys) for number, page in found.items()}


def pages_by_number(source: State | Store, table: Table, numbers: Sequence[int]) -> dict[int, Page]:
    stored = source.get(table, [b"%d" % n for n in numbers]) if numbers else []
    return {number: decode(page) for number, page in zip(numbers, stored, strict=True) if page}


class _Queue:
    def __init__(self, table: Table, store: Store) -> None:
        self._table = table
        held = pages(store, table.name, table.shard or 0)
        self._first, self._end = held.start, held.stop
        self._oldest = -math.inf  # The first page is no older, which saves most reads.
        self.growing: Page | None = None

    @property
    def pages(self) -> range:
        return range(self._first, self._end)

    def push(self, state: State, page: Page) -> tuple[int, int]:
        """Add keys to the last page, or a new one. Returns the page and place of the first."""
        place = 0
        if self.growing:
            place, page = len(self.growing.keys), self.growing.joined(page)
        else:
            self._end += 1
            self._save_bounds(state)
        state.put(self._table, [(b"%d" % (self._end - 1), encode(page, may_grow=True))])
        self.growing = page if len(page.keys) < FULL else None
        return self._end - 1, place

    def may_be_due(self, added_by: float) -> bool:
        return self._first < self._end and self._oldest <= added_by

    def first_pages(self) -> Read:
        return Read(self._table, [b"%d" % n for n in self.pages[:_PAGES_PER_READ]])

    def pop(self, state: State, added_by: float) -> list[bytes]:
        taken: list[bytes] = []
        first, end = self._first, self._first + _PAGES_PER_TURN
        while self._first < end and self.may_be_due(added_by) and len(taken) < _KEYS_PER_TURN:
            for stored in state.get(self._table, self.first_pages().keys or ()):
                taken += self._take_from_first(decode(stored or b""), added_by, state)
                if self._oldest > added_by or len(taken) >= _KEYS_PER_TURN:
                    break
        if self._first > first:
            self._save_bounds(state)
        return taken

    def count(self, store: Store, added_by: float) -> int:
        def due_in(numbers: Sequence[int]) -> list[int | None]:
            pages = store.get(self._table, [b"%d" % n for n in numbers]) if numbers else []
            # Its owner may be running, and have taken some since.
            return [len(_due(decode(page), added_by)[0]) if page else None for page in pages]

        due = self.pages[: bisect_right(self.pages, False, key=lambda n: due_in([n]) == [0])]
        sample = due_in(random.sample(due, min(len(due), _PAGES_COUNTED)))
        return sum(filter(None, sample)) * len(due) // max(len(sample), 1)

    def _take_from_first(self, page: Page, added_by: float, state: State) -> list[bytes]:
        (keys, end), name = _due(page, added_by), b"%d" % self._first
        if end < len(page.keys):
            page.keys[:end], self._oldest = [b""] * end, page.added[end]
            if keys:
                state.put(self._table, [(name, encode(page))])
            if self.growing and self._first == self._end - 1:
                self.growing = page
        else:
            state.delete(self._table, [name])
            self._first += 1
            if self._first == self._end:
                self.growing = None
        return keys

    def _save_bounds(self, state: State) -> None:
        state.put(self._table, [(_BOUNDS, _bounds.pack(self._first, self._end))])


def _due(page: Page, added_by: float) -> tuple[list[bytes], int]:
    """The keys before the first that is not due, and that one's place."""
    if (is_waiting := np.asarray(page.added) > added_by).any():
        is_waiting &= np.fromiter(map(bool, page.keys), np.bool_)
    end = int(is_waiting.argmax()) if is_waiting.any() else len(page.keys)
    return list(filter(None, page.keys[:end])), end
