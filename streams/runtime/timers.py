"""Keys that need attention once they reach an age: to mature, or to be deleted."""

import math
import random
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from msgspec import msgpack

from trueward.streams.runtime.shards import Shards, spread
from trueward.streams.runtime.state import State, Store, Table

_BOUNDS = b"bounds"
_PAGES_PER_READ = 16
_PAGES_PER_TURN = 512
_KEYS_PER_TURN = 4096
_PAGES_COUNTED = 2048

_bounds = struct.Struct("<QQ")
_decode_page = msgpack.Decoder(tuple[float, list[bytes]]).decode


class TimerQueue:
    """A queue in each shard, with a numbered page of keys for each batch that added some."""

    def __init__(self, name: str, store: Store, shards: Shards) -> None:
        self._queues = {shard: _Queue(Table(name, shard), store) for shard in sorted(shards.owned)}

    def add(self, state: State, keys: Sequence[bytes]) -> None:
        for share in spread(keys, state.shards.count):
            self._queues[share.number].push(state, share.keys)

    def take(self, state: State, added_by: float) -> list[bytes]:
        """Remove and return a bounded share of the keys added no later than a time."""
        return [key for queue in self._queues.values() for key in queue.pop(state, added_by)]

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
    """When each of some pages that the queue holds was added, and its keys. They stay in it."""
    for start in range(0, len(numbers), _PAGES_PER_READ):
        names = [b"%d" % n for n in numbers[start : start + _PAGES_PER_READ]]
        yield from map(_decode_page, filter(None, source.get(Table(name, shard), names)))


class _Queue:
    def __init__(self, table: Table, store: Store) -> None:
        self._table = table
        held = pages(store, table.name, table.shard or 0)
        self._first, self._end = held.start, held.stop
        self._oldest = -math.inf  # The first page is no older, which saves most reads.

    def push(self, state: State, keys: Sequence[bytes]) -> None:
        state.put(self._table, [(b"%d" % self._end, msgpack.encode((state.now, keys)))])
        self._end += 1
        self._save_bounds(state)

    def pop(self, state: State, added_by: float) -> list[bytes]:
        taken: list[bytes] = []
        end = min(self._end, self._first + _PAGES_PER_TURN)
        while self._first < end and self._oldest <= added_by and len(taken) < _KEYS_PER_TURN:
            names = [b"%d" % n for n in range(self._first, min(end, self._first + _PAGES_PER_READ))]
            for name, page in zip(names, state.get(self._table, names), strict=True):
                assert page is not None
                self._oldest, keys = _decode_page(page)
                if self._oldest > added_by or len(taken) >= _KEYS_PER_TURN:
                    break
                taken += keys
                self._first += 1
                state.delete(self._table, [name])
        if taken:
            self._save_bounds(state)
        return taken

    def count(self, store: Store, added_by: float) -> int:
        def read(numbers: Sequence[int]) -> list[tuple[float, list[bytes]]]:
            pages = store.get(self._table, [b"%d" % n for n in numbers]) if numbers else []
            # Its owner may be running, and have taken some since.
            return [_decode_page(page) if page else (-math.inf, []) for page in pages]

        pages = range(self._first, self._end)
        due = pages[: bisect_right(pages, added_by, key=lambda n: read([n])[0][0])]
        sample = read(random.sample(due, min(len(due), _PAGES_COUNTED)))
        return sum(len(keys) for _, keys in sample) * len(due) // max(len(sample), 1)

    def _save_bounds(self, state: State) -> None:
        state.put(self._table, [(_BOUNDS, _bounds.pack(self._first, self._end))])
