"""A Redis with no room left, in memory or on disk.

At `maxmemory`, Redis refuses every command of a transaction, even those that delete. Only a script
that is flagged `allow-oom` can still make the changes that free its memory.
"""

import shutil
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import redis

from trueward.streams.redis.replication import NoReplica
from trueward.streams.redis.wire import Command

OUT_OF_MEMORY = "Redis is out of memory, until data expires or its maxmemory is raised"

Watched = Sequence[tuple[bytes, bytes | None]]
"""Keys, with the values that they must still have."""

_MOST_ARGUMENTS = 4000  # Lua unpacks fewer than 8,000. An even number keeps a key with its value.
_LOW_DISK_BYTES = 64 * 2**20  # Redis takes back a write that did not fit, so some room is left.

_SCRIPT = b"""#!lua flags=allow-oom
for i = 2, #KEYS do
    if (redis.call('GET', KEYS[i]) or '') ~= ARGV[i - 1] then return false end
end
local results, at = {}, #KEYS
while at <= #ARGV do
    local last = at + ARGV[at]
    results[#results + 1] = redis.pcall(unpack(ARGV, at + 1, last))
    at = last + 1
end
return results
"""


def past_limit(home: bytes, commands: Sequence[Command], watched: Watched) -> Command:
    """A transaction as one script, which a full Redis still runs.

    It answers as EXEC does: with nil if a watched key has another value. `home` is any key of the
    deployment, by which a Cluster knows the slot.
    """
    keys = [home, *(key for key, _ in watched)]
    parts = (part for command in commands for part in _in_parts(command))
    counted = chain.from_iterable((b"%d" % len(part), *part) for part in parts)
    return b"EVAL", _SCRIPT, b"%d" % len(keys), *keys, *(v or b"" for _, v in watched), *counted


def _in_parts(command: Command) -> Iterator[Command]:
    if command[0] in (b"HSET", b"HDEL"):
        for start in range(2, len(command), _MOST_ARGUMENTS):
            yield *command[:2], *command[start : start + _MOST_ARGUMENTS]
    else:
        yield command


def is_out_of_memory(error: BaseException) -> bool:
    """Whether Redis refused for lack of memory, whether a command or a transaction's EXEC."""
    aborted = isinstance(error, redis.exceptions.ExecAbortError) and "OOM " in str(error)
    return aborted or isinstance(error, redis.OutOfMemoryError)


def disk_trouble(folder: Path) -> str | None:
    """A message if a folder's disk is full. Redis then exits, and tells its clients nothing."""
    if (free := shutil.disk_usage(folder).free) < _LOW_DISK_BYTES:
        return f"the data folder's disk is full ({free / 2**20:.1f} MB free)"
    return None


def explain(error: redis.RedisError, socket: str | None) -> str:
    """An error's cause, in words. An embedded server's `socket` shows which disk to look at."""
    if is_out_of_memory(error):
        return OUT_OF_MEMORY
    if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
        return "Redis refuses this user"
    if isinstance(error, NoReplica):
        return str(error)
    if "MISCONF" in str(error) or "IO error" in str(error):  # From Redis, or from Kvrocks.
        is_full = "No space left" in str(error)
        return "Redis's disk is full" if is_full else "Redis cannot write to its disk; is it full?"
    if isinstance(error, redis.ReadOnlyError):
        return "Redis is a replica, and takes no writes"
    files = Path(socket).with_name("appendonlydir") if socket else None
    return (disk_trouble(files) if files and files.is_dir() else None) or "Redis is not answering"
