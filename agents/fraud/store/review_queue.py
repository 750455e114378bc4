"""Ids in order of arrival, from which any may be removed: the review and let-through queues.

Each id takes the next ticket of its shard. A bitmap for each run of tickets shows which are still
there, so a page costs the same however many have come and gone.
"""

import heapq
import math
import struct
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from trueward.streams.errors import Refusal
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

REVIEWS, LET_THROUGH = "reviews", "let-through"

RUN = 1024
_SHORT_TICKETS = 2**32
_END = b"end"
_time = struct.Struct("<d")


class ReviewQueue:
    """One named queue, over all the shards that this process owns."""

    def __init__(self, name: str, store: Store, shards: Shards) -> None:
        self.by_shard = {shard: ShardQueue(name, shard, store) for shard in shards.owned}

    def add(self, ids: Sequence[bytes], state: State) -> list[int]:
        """Add ids to the end of the queue. Returns their tickets, shortened to fit a record."""
        now, tickets, runs = _time.pack(state.now), [], set()
        for id_ in ids:
            queue = self.by_shard[state.shards.of(id_)]
            ticket, queue.end = queue.end, queue.end + 1
            queue.runs[ticket // RUN] = queue.runs.get(ticket // RUN, 0) | 1 << ticket % RUN
            state.writes[queue.entries][b"%d" % ticket] = now + id_
            tickets.append(ticket % _SHORT_TICKETS)
            runs.add((queue, ticket // RUN))
        for queue, run in runs:
            queue.save(run, state)
        return tickets

    def remove(self, ids: Sequence[bytes], tickets: Sequence[int], state: State) -> None:
        by_queue: dict[ShardQueue, list[int]] = {}
        for id_, short in zip(ids, tickets, strict=True):
            queue = self.by_shard[state.shards.of(id_)]
            by_queue.setdefault(queue, []).append(queue.in_full(short))
        for queue, theirs in by_queue.items():
            queue.remove(theirs, state)

    def restore(self, id_: bytes, ticket: int, added: float, state: State) -> None:
        """Put an id that was removed back in its place."""
        queue = self.by_shard[state.shards.of(id_)]
        queue.restore(id_, queue.in_full(ticket), added, state)

    def expire(self, state: State, added_by: float) -> bool:
        """Remove some of the ids added no later than a time. True if there were any."""
        return sum(queue.expire(state, added_by) for queue in self.by_shard.values()) > 0


class ShardQueue:
    """One shard's part of a queue."""

    def __init__(self, name: str, shard: int, store: Store) -> None:
        self.entries, self._index = Table(name, shard), Table(f"{name}-index", shard)
        stored = dict(store.get_all(self._index))
        self.end = int(stored.pop(_END, 0))
        runs = {int(run): int.from_bytes(bits, "little") for run, bits in stored.items()}
        self.runs = dict(sorted(runs.items()))
        self._oldest = -math.inf  # No entry is older, which saves most reads.

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self.runs.values())

    def start_at(self, ticket: int, state: State) -> None:
        """Give an empty queue its next ticket."""
        self.end = ticket
        state.put(self._index, [(_END, b"%d" % ticket)])

    def in_full(self, short: int) -> int:
        """The whole ticket, from the shortened one that a record holds."""
        return self.end - (self.end - short) % _SHORT_TICKETS

    def tickets_in(self, run: int) -> NDArray[np.int64]:
        bits = np.frombuffer(self.runs[run].to_bytes(RUN // 8, "little"), np.uint8)
        return np.flatnonzero(np.unpackbits(bits, bitorder="little")) + run * RUN

    def tickets(self, first: int = 0) -> Iterator[int]:
        for run, bits in self.runs.items():
            skipped = max(first - run * RUN, 0)
            bits = bits >> skipped << skipped if skipped < RUN else 0
            while bits:
                yield run * RUN + (bits & -bits).bit_length() - 1
                bits &= bits - 1

    def read(self, source: State | Store, first: int, count: int) -> list[tuple[float, int, bytes]]:
        found = self.entries_of(source, list(islice(self.tickets(first), count)))
        return [(added, ticket, id_) for ticket, (added, id_) in found.items()]

    def entries_of(
        self, source: State | Store, tickets: list[int]
    ) -> dict[int, tuple[float, bytes]]:
        """By ticket, when each entry was added and its id."""
        stored = source.get(self.entries, [b"%d" % t for t in tickets]) if tickets else []
        found = zip(tickets, stored, strict=True)
        return {ticket: (_time.unpack_from(e)[0], e[_time.size :]) for ticket, e in found if e}

    def restore(self, id_: bytes, ticket: int, added: float, state: State) -> None:
        run = ticket // RUN
        self.runs[run] = self.runs.get(run, 0) | 1 << ticket % RUN
        self.runs, self._oldest = dict(sorted(self.runs.items())), -math.inf
        state.put(self.entries, [(b"%d" % ticket, _time.pack(added) + id_)])
        self.save(run, state)

    def remove(self, tickets: list[int], state: State) -> None:
        present = [ticket for ticket in tickets if ticket // RUN in self.runs]
        for ticket in present:
            self.runs[ticket // RUN] &= ~(1 << ticket % RUN)
        state.delete(self.entries, [b"%d" % ticket for ticket in present])
        for run in {ticket // RUN for ticket in present}:
            self.save(run, state)

    def expire(self, state: State, added_by: float) -> bool:
        if not self.runs or self._oldest > added_by:
            return False
        entries = self.read(state, 0, RUN)
        due = [ticket for added, ticket, _ in entries if added <= added_by]
        self._oldest = entries[min(len(due), len(entries) - 1)][0]
        self.remove(due, state)
        return bool(due)

    def save(self, run: int, state: State) -> None:
        bits = self.runs[run].to_bytes(RUN // 8, "little") if self.runs[run] else None
        if not bits:
            del self.runs[run]
        state.put(self._index, [(b"%d" % run, bits), (_END, b"%d" % self.end)])


def size(store: Store, shard_count: int, name: str) -> int:
    expect(store, [Read(Table(f"{name}-index", shard)) for shard in range(shard_count)])
    return sum(len(ShardQueue(name, shard, store)) for shard in range(shard_count))


def page(
    store: Store, shard_count: int, name: str, after: str, limit: int
) -> tuple[list[tuple[float, bytes]], str | None, int]:
    """The oldest times and ids after a cursor, the next cursor if there are more, and the total."""
    parts = after.split(".") if after else ["0"] * shard_count
    if len(parts) != shard_count or not all(p.isdecimal() and len(p) < 20 for p in parts):
        raise Refusal("after", "must be the `next` of an earlier page")
    firsts, queues = (
        list(map(int, parts)),
        [ShardQueue(name, s, store) for s in range(shard_count)],
    )
    oldest = [
        [(added, ticket, shard, id_) for added, ticket, id_ in queue.read(store, first, limit)]
        for shard, (queue, first) in enumerate(zip(queues, firsts, strict=True))
    ]
    chosen = list(islice(heapq.merge(*oldest), limit))
    for _, ticket, shard, _ in chosen:
        firsts[shard] = ticket + 1
    left = (next(queue.tickets(first), None) for queue, first in zip(queues, firsts, strict=True))
    cursor = ".".join(map(str, firsts)) if any(ticket is not None for ticket in left) else None
    return [(added, id_) for added, _, _, id_ in chosen], cursor, sum(map(len, queues))
