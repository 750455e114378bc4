"""A deployment's log: records that belong to no shard, in the order of their bytes.

It is a sorted set, so adding a record twice changes nothing, and two copies can be merged.
"""

from collections.abc import Iterable, Iterator

from trueward.streams.redis.tables import RedisTables
from trueward.streams.redis.wire import Command
from trueward.streams.runtime.state import Table

LOG = Table("log", -1)
"""The keys that a batch puts in this table join the log, in the batch's own commit."""

_RECORDS_A_READ = 250


class Log:
    """Reads and changes the log's sorted set."""

    def __init__(self, store: RedisTables) -> None:
        self._store, self._key = store, f"{{{store.name}}}:v1:log".encode()

    def adding(self, records: Iterable[bytes]) -> list[Command]:
        return [(b"ZADD", self._key, b"0", record) for record in records]

    def replace(self, old: bytes, new: bytes) -> None:
        self._store.write_note((b"ZREM", self._key, old), *self.adding([new]))

    def count_below(self, bound: bytes) -> int:
        return int(self._store.client.zlexcount(self._key, b"-", b"(" + bound))

    def delete_below(self, bound: bytes) -> None:
        self._store.client.zremrangebylex(self._key, b"-", b"(" + bound)

    def backwards(self, below: bytes = b"\xff", down_to: bytes = b"\0") -> Iterator[list[bytes]]:
        """The records between two bounds, some at a time, the last first."""
        read = self._store.client.zrevrangebylex
        while records := read(self._key, b"(" + below, b"[" + down_to, 0, _RECORDS_A_READ):
            yield records
            below = records[-1]
