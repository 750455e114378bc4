"""Refuses a server that may lose what it has acknowledged.

Hosted services leave fields out of INFO, and most refuse CONFIG, so any setting may be unknown.
"""

import logging
import re
from functools import cache
from typing import Any

import redis

from trueward.streams.errors import OperatorError

DURABILITIES = DISK, REPLICA, UNCHECKED = "disk", "replica", "unchecked"
"""What keeps a commit, as `?durability=` says: the disk, a replica, or the operator's word."""

_OTHERWISE = (
    " If it is a hosted service, add `?durability=replica` to its URL to rely on a replica, or "
    "`?durability=unchecked` if it keeps writes in another way."
)
_PARTIAL = "At that limit it would store only part of a commit"
_KVROCKS_SYNC = "rocksdb.write_options.sync"
_KVROCKS_NEEDS = {
    _KVROCKS_SYNC: ("yes", "It acknowledges writes before they are on disk"),
    "rocksdb.write_options.disable_wal": ("no", "It has no write-ahead log"),
    "max-db-size": ("0", _PARTIAL),
    "rocksdb.write_options.write_batch_max_bytes": ("0", _PARTIAL),
    "redis-cursor-compatible": ("yes", "Its cursors are not numbers"),
}

log = logging.getLogger(__name__)


def require_durability(client: Any, durability: str) -> None:
    info = client.info()
    if info.get("loading"):  # Until that is done, it says that it has no append-only file.
        raise redis.BusyLoadingError("it is loading its data")
    if "kvrocks_version" in info:
        _check_kvrocks(client, info, durability)
    else:
        _check_redis(client, info, durability)


def _check_redis(client: Any, info: dict[str, Any], durability: str) -> None:
    if _numbers(version := info.get("redis_version", 7)) < [7]:
        raise OperatorError(f"Redis {version} is too old. Use version 7 or later, or Valkey.")
    policy = info.get("maxmemory_policy") or _setting(client, "maxmemory-policy")
    if policy is None:
        _warn_unknown("maxmemory-policy", "noeviction")
    elif policy != "noeviction":
        raise OperatorError(
            f"This Redis may evict keys ({policy}). Set `maxmemory-policy noeviction`."
        )
    if durability != DISK:
        return
    if not info.get("aof_enabled"):
        raise OperatorError(
            "This Redis does not persist each write. Set `appendonly yes` and `appendfsync always`."
            + _OTHERWISE
        )
    if (fsync := _setting(client, "appendfsync")) is None:
        _warn_unknown("appendfsync", "always")
    elif fsync != "always":
        raise OperatorError(
            f"This Redis acknowledges writes before they are on disk ({fsync}). "
            "Set `appendfsync always`." + _OTHERWISE
        )


def _check_kvrocks(client: Any, info: dict[str, Any], durability: str) -> None:
    if _numbers(version := info["kvrocks_version"]) < [2, 14]:
        raise OperatorError(f"Kvrocks {version} is too old. Use version 2.14 or later.")
    for name, (wanted, harm) in _KVROCKS_NEEDS.items():
        found = _setting(client, name)
        if found is None and durability != UNCHECKED:  # Its default is not to wait for the disk.
            raise OperatorError(
                f"This Kvrocks does not tell its `{name}`. Log in with its `requirepass`, or "
                "check its settings yourself and add `?durability=unchecked` to its URL."
            )
        if found not in (None, wanted) and (name != _KVROCKS_SYNC or durability == DISK):
            raise OperatorError(
                f"This Kvrocks has `{name} {found}`. {harm}. Set `{name} {wanted}`."
            )


def _setting(client: Any, name: str) -> str | None:
    try:
        value: str | None = client.config_get(name).get(name)
    except redis.ResponseError:
        return None
    return value


def _numbers(version: object) -> list[int]:
    """A version as numbers. A build from source calls itself `unstable`, and counts as new."""
    return list(map(int, re.findall(r"\d+", str(version)))) or [999]


@cache
def _warn_unknown(name: str, wanted: str) -> None:
    log.warning("This Redis does not tell its `%s`. Make sure that it is `%s`.", name, wanted)
