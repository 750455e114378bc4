"""Commands sent to Redis in one write, past the work that its client does for each argument."""

from collections.abc import Sequence
from typing import Any

Command = Sequence[bytes]

_LONGEST_REMEMBERED = 4096


class _ArgumentHeaders(dict[int, bytes]):
    """By an argument's length. A look-up here takes half the time of one in an `lru_cache`."""

    def __missing__(self, length: int) -> bytes:
        header = b"\r\n$%d\r\n" % length
        return self.setdefault(length, header) if length <= _LONGEST_REMEMBERED else header


_argument_header = _ArgumentHeaders().__getitem__


def exchange(connection: Any, commands: Sequence[Command]) -> list[Any]:
    _send(connection, commands)
    return [connection.read_response() for _ in commands]


def exchange_with_each(asked: Sequence[tuple[Any, Sequence[Command]]]) -> list[Any]:
    """The replies of several clients' servers, in order. All are asked before any is waited for."""
    sent = []
    try:
        for client, commands in asked:
            sent.append((client.connection_pool, client.connection_pool.get_connection(), commands))
            _send(sent[-1][1], commands)
        return [connection.read_response() for _, connection, commands in sent for _ in commands]
    except BaseException:
        for _, connection, _ in sent:
            connection.disconnect()  # It may have replies unread, or lead to a former primary.
        raise
    finally:
        for pool, connection, _ in sent:
            pool.release(connection)


def _send(connection: Any, commands: Sequence[Command]) -> None:
    connection.send_packed_command([b"".join(map(packed, commands))])


def packed(command: Command) -> bytes:
    """A command in Redis's protocol. Hiredis takes three times as long, and redis-py far longer."""
    parts = [b"*%d" % len(command), *command, *command, b"\r\n"]
    parts[1:-1:2], parts[2::2] = map(_argument_header, map(len, command)), command
    return b"".join(parts)
