"""Transactions that happen only if some keys have not changed, in one round trip each."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import redis

from trueward.streams.errors import OperatorError
from trueward.streams.redis import full, replication
from trueward.streams.redis.durability import REPLICA
from trueward.streams.redis.wire import Command, exchange

Values = list[bytes | None]
Plan = Callable[[Values], Sequence[Command]]
"""A function from the watched keys' values to the commands to run. With none, nothing runs."""


class Transactions:
    """A connection to one primary. It watches its keys again as each transaction ends.

    While Redis has room these are watched transactions, since a script would double its work.
    """

    def __init__(self, client: Any, marker: bytes, durability: str) -> None:
        """`marker` is a key in the same slot as all the others. `is_marked` says if it exists."""
        self.is_marked = self.was_full = False
        self._marker, self._needs_replica = marker, durability == REPLICA
        # Not the pool's, which might connect it anew, and so end the watch without a word.
        # Nor from its `make_connection`, which counts each against the pool's limit for good.
        pool = client.connection_pool
        self._connection = pool.connection_class(**pool.connection_kwargs)
        self._lock = threading.Lock()
        self._keys: Sequence[bytes] = ()
        self._values: Values | None = None
        self._replicas = replication.Replicas(required=self._needs_replica)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, failure: type | None, *_: object) -> None:
        try:
            if failure:
                self._disconnect()  # It may have replies unread.
        finally:
            self._lock.release()

    def ask(self, commands: Sequence[Command]) -> list[Any]:
        """The replies to commands that only read. The watch goes on."""
        with self:
            return exchange(self._connected(), commands)

    def read(self, keys: Sequence[bytes]) -> Values:
        with self:
            return self._exchange([], keys)[1]

    def run(
        self, keys: Sequence[bytes], plan: Plan, expected: Values | None, *, past_limit: bool
    ) -> Values:
        """Plan and run until no key changes in between. Returns their values afterwards.

        If the keys are being watched, and had the `expected` values, they are not read first.
        """
        with self:
            if expected is None or (keys, expected) != (self._keys, self._values):
                expected = self._exchange([], keys)[1]
            while commands := plan(expected):
                results, expected = self._execute(commands, keys, expected, past_limit)
                if results is not None:
                    break
            return expected

    def write(self, commands: Sequence[Command]) -> list[Any]:
        """Run commands all at once, whatever has changed, and even if Redis is full."""
        with self:
            self._exchange([], ())
            return self._execute(commands, (), [], past_limit=True)[0] or []

    def close(self) -> None:
        """Disconnect. The next use connects again, perhaps to another primary."""
        with self._lock:
            self._disconnect()
            self._replicas = replication.Replicas(required=self._needs_replica)

    def _execute(
        self, commands: Sequence[Command], keys: Sequence[bytes], values: Values, past_limit: bool
    ) -> tuple[list[Any] | None, Values]:
        try:
            replies, values = self._exchange([(b"MULTI",), *commands, (b"EXEC",)], keys)
        except redis.ResponseError as error:
            if not (past_limit and full.is_out_of_memory(error)):
                raise
            self.was_full = True
            self._disconnect()  # The rest of the refusals are unread.
            script = full.past_limit(self._marker, commands, list(zip(keys, values, strict=True)))
            replies, values = self._exchange([script], keys)
        if errors := [result for result in replies[-1] or () if isinstance(result, Exception)]:
            if len(errors) == len(replies[-1]) and "WRONGTYPE" not in str(errors[0]):
                raise errors[0]  # This is how Kvrocks says that it could store none of it.
            raise OperatorError(f"Another program has changed this deployment's keys: {errors[0]}")
        return replies[-1], values

    def _exchange(
        self, commands: Sequence[Command], keys: Sequence[bytes]
    ) -> tuple[list[Any], Values]:
        """The replies to some commands, and the values of the keys, which are then watched."""
        reads: list[Command] = [(b"UNWATCH",)]
        if keys:
            reads += (b"WATCH", *keys), (b"EXISTS", self._marker), (b"MGET", *keys)
        waiting = self._replicas.waiting(has_written=bool(commands))
        *replies, info = exchange(self._connected(), [*commands, *waiting, *reads, replication.ASK])
        self._replicas.note(info, replies[len(commands) :][: len(waiting)], self._connection)
        self.is_marked, self._values = replies[-2:] if keys else (False, [])
        self._keys = keys
        return replies[: len(commands)], self._values

    def _connected(self) -> Any:
        if self._values is None:
            self._connection.connect()  # Only this asks a Sentinel or Cluster for the primary.
        return self._connection

    def _disconnect(self) -> None:
        self._connection.disconnect()
        self._values = None
