"""Reads all of a large table, a step at a time."""

from collections.abc import Iterator

from trueward.streams.runtime.state import Store, Table

_FIRST_ENTRIES = 16
_MOST_ENTRIES, _MOST_BYTES = 1000, 2**21  # Redis answers nobody while it copies out a step.


def scan_table(store: Store, table: Table) -> Iterator[dict[bytes, bytes]]:
    """Yield one shard's entries in steps. A step may be empty, and an entry may come twice."""
    cursor, count, largest = None, _FIRST_ENTRIES, 1
    while cursor != 0:
        cursor, entries = store.scan(table, cursor or 0, count)
        largest = max([largest, *map(len, entries.values())])
        count = max(1, min(4 * count, _MOST_ENTRIES, _MOST_BYTES // largest))
        yield entries
