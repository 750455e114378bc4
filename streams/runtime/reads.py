"""The store as one batch reads it, in as few round trips as it can."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from trueward.streams.runtime.state import Store, Table, Writes


class Read(NamedTuple):
    """Some keys of a table, or a step of a scan (its cursor and count), or else all of it."""

    table: Table
    keys: Sequence[bytes] | None = None
    step: tuple[int, int] | None = None


class Reads:
    """A store that batches reads: the expected ones go with the first that cannot wait.

    Attributes:
        made: The reads that have been asked for.
        kept: Whole tables that are read from memory. They outlast the batch.
    """

    def __init__(
        self, fetch: Callable[[list[Read]], list[Any]], kept: dict[Table, dict[bytes, bytes]]
    ) -> None:
        self.made: list[Read] = []
        self.expected: list[Read] = []
        self.kept = kept
        self._fetch = fetch
        self._values: dict[Table, dict[bytes, bytes | None]] = {}
        self._results: dict[Read, Any] = {}

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        if table in self.kept:
            return list(map(self.kept[table].get, keys))
        self.made.append(read := Read(table, keys))
        if any(each.table == table for each in self.expected):
            self._fetch_expected()
        if (values := self._values.get(table)) and all(map(values.__contains__, keys)):
            return list(map(values.__getitem__, keys))
        found: list[bytes | None] = self._fetch_expected(read)[0]
        return found

    def get_all(self, table: Table) -> dict[bytes, bytes]:
        return dict(self.kept[table]) if table in self.kept else self._once(Read(table))

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        found: tuple[int, dict[bytes, bytes]] = self._once(Read(table, None, (cursor, count)))
        return found

    def _once(self, read: Read) -> Any:
        self.made.append(read)
        if read in self.expected:
            self._fetch_expected()
        return self._results.pop(read) if read in self._results else self._fetch_expected(read)[0]

    def _fetch_expected(self, *also: Read) -> list[Any]:
        """Make the expected reads and `also` in one round trip. Returns the results of `also`."""
        expected, self.expected = self.expected, []
        results = self._fetch([*expected, *also])
        for read, result in zip(expected, results, strict=False):
            if read.keys is None:
                self._results[read] = result
            else:
                self._values.setdefault(read.table, {}).update(zip(read.keys, result, strict=True))
        return results[len(expected) :]


def expect(store: Store, reads: Iterable[Read]) -> None:
    """Say what a batch is about to read, so that one round trip can bring it all."""
    if isinstance(store, Reads):
        store.expected += [read for read in reads if read.keys is None or read.keys]


def keep(store: Store, table: Table) -> None:
    """From now on, read a small table of a shard that this process owns from memory."""
    if isinstance(store, Reads) and table not in store.kept:
        store.kept[table] = store.get_all(table)


def update_kept(kept: dict[Table, dict[bytes, bytes]], writes: Writes) -> None:
    for table, entries in kept.items():
        for key, value in writes.get(table, {}).items():
            if value is None:
                entries.pop(key, None)
            else:
                entries[key] = value
