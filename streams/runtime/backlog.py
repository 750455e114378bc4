"""Outboxes that are committed and not yet delivered."""

import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from trueward.streams.runtime.outbox import Outbox

_PREFIX = b"outbox"
_LOAD_BYTES = 128 * 1024  # Few enough to unpack between two payments.
_OVERHEAD_BYTES = 128  # What Redis spends on an entry besides its value.


def outbox_key(number: int) -> bytes:
    return b"%b:%d" % (_PREFIX, number)


@dataclass(slots=True)
class Entry:
    """One commit's outbox, under a key of its shard's `runtime` table."""

    shard: int
    key: bytes
    packed: bytes
    unpacked: Outbox | None = None

    @property
    def number(self) -> int:
        """The outbox's number: about when it was committed, in microseconds. Format 1's is 0."""
        return int(self.key.partition(b":")[2] or 0)

    @property
    def size(self) -> int:
        return len(self.packed) + _OVERHEAD_BYTES


class Backlog:
    """The waiting outboxes, oldest first. One thread may add while the event loop takes."""

    def __init__(self, tables: Mapping[int, Mapping[bytes, bytes]]) -> None:
        """`tables` is each owned shard's `runtime` table."""
        found = (
            Entry(shard, key, value)
            for shard, table in tables.items()
            for key, value in table.items()
            if key.startswith(_PREFIX)
        )
        self.waiting = deque(sorted(found, key=lambda entry: entry.number))
        self.delivered: deque[Entry] = deque()
        """The entries that Kafka has taken, which the next commit deletes."""
        self._added, self._removed = sum(entry.size for entry in self.waiting), 0

    @property
    def size(self) -> int:
        return self._added - self._removed

    @property
    def seconds(self) -> float:
        """How long the oldest has waited."""
        try:
            number = self.waiting[0].number
        except IndexError:
            return 0.0
        return max(0.0, time.time() - number / 1e6) if number else 0.0

    def add(self, entry: Entry) -> None:
        if len(self.waiting) > 1:
            entry.unpacked = None  # Ten times the size, and it may wait for long.
        self._added += entry.size
        self.waiting.append(entry)

    def next_load(self) -> list[Entry]:
        load, size = list[Entry](), 0
        while size < _LOAD_BYTES and len(load) < len(self.waiting):
            load.append(self.waiting[len(load)])
            size += load[-1].size
        return load

    def mark_delivered(self, count: int) -> None:
        for _ in range(count):
            self.delivered.append(entry := self.waiting.popleft())
            self._removed += entry.size


def joined(entries: Iterable[Entry]) -> Outbox:
    whole = Outbox()
    for entry in entries:
        for topic, records in (entry.unpacked or Outbox.unpack(entry.packed)).topics.items():
            whole.extend(topic, *records)
    return whole
