"""Commands sent to Redis in one write, past the work that its client does for each argument."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

Command = Sequence[bytes]

_argument_header = lru_cache(maxsize=4096)(b"\r\n$%d\r\n".__mod__)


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


def hash_commands(hash_: bytes, keys: Sequence[bytes], values: Sequence[Any]) -> Iterator[Command]:
    """Set each key to its value, or delete it if that is None."""
    if not all(values) and None in values:
        yield b"HDEL", hash_, *compress(keys, (value is None for value in values))
        keys = list(compress(keys, (value is not None for value in values)))
        values = [value for value in values if value is not None]
    if keys:
        command = [b"HSET", hash_, *keys, *values]
        command[2::2], command[3::2] = keys, values
        yield command
