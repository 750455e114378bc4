"""Whether a connection leads to a primary, and whether its writes must wait for a replica.

A hosted service moves one address from server to server, and open connections stay behind. So any
server may turn into a replica. It is asked with INFO, since some services refuse ROLE.
"""

import re
from typing import Any

import redis

from trueward.streams.errors import OperatorError
from trueward.streams.redis.wire import Command, exchange

ASK = b"INFO", b"replication"
_WAIT_MS = b"2000"
# One that is still copying the data confirms nothing. Kvrocks gives no state.
_REPLICA = re.compile(rb"^slave\d+:(?!.*state=(?!online))", re.MULTILINE)


class NoReplica(redis.TimeoutError):
    def __init__(self) -> None:
        super().__init__("no replica of Redis is confirming writes")


def require_primary(info: bytes) -> None:
    """Raise if the server is a replica. `info` is its reply to `ASK`."""
    if b"role:slave" in info:
        raise redis.ReadOnlyError("it is a replica, and takes no writes")


def log_in(connection: Any) -> None:
    """Log in, and refuse a replica: just after a failover, a name may lead to the old primary."""
    connection.on_connect()
    require_primary(exchange(connection, [ASK])[0])


async def log_in_async(connection: Any) -> None:
    await connection.on_connect()
    await connection.send_command(*ASK)
    require_primary(await connection.read_response())


class Replicas:
    """What one connection knows of its server's replicas."""

    def __init__(self, *, required: bool) -> None:
        self._required = required
        self._is_there = False
        self._is_awaited: bool | None = None  # Unknown until there has been one.

    def waiting(self, *, has_written: bool) -> list[Command]:
        """The command that waits for a replica, if one is due.

        A replica that has gone may just have been promoted, so even a reader then waits, and fails.
        """
        is_due = self._is_awaited and (has_written or not self._is_there)
        return [(b"WAIT", b"1", _WAIT_MS)] if is_due else []

    def note(self, info: bytes, confirmations: list[int], connection: Any) -> None:
        """Take the replies to `ASK` and to `waiting`. The connection must have none unread."""
        require_primary(info)
        self._is_there = bool(_REPLICA.search(info))
        if not all(confirmations) or (self._required and not self._is_there):
            raise NoReplica
        if self._is_there and self._is_awaited is None:
            self._is_awaited = self._can_wait(connection)

    def _can_wait(self, connection: Any) -> bool:
        try:
            exchange(connection, [(b"WAIT", b"1", b"1")])
        except redis.ResponseError:
            require_primary(exchange(connection, [ASK])[0])
            if self._required:
                raise OperatorError(
                    "This Redis refuses WAIT, so `?durability=replica` cannot be kept to."
                ) from None
            return False
        return True
