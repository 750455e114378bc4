"""Short-lived notes for operators, which belong to no shard and are left out of backups."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec

from trueward.streams.redis.store import RedisStore

N = TypeVar("N")


class Notes(Generic[N]):
    """Notes of one type, by name. Each lasts so many seconds after it was last written."""

    def __init__(self, store: RedisStore, name: str, type_: type[N], seconds: float) -> None:
        self._store, self._seconds = store, seconds
        self._key = store.ledger_key(name, "notes").encode()
        self._decode = msgspec.json.Decoder(tuple[float, type_]).decode  # type: ignore[valid-type]

    def read(self, now: float) -> dict[str, N]:
        return {name.decode(): note for name, (end, note) in self._stored() if end > now}

    def write(self, name: str, note: N, now: float) -> None:
        """Store a note, even if Redis is full, and drop those that have expired."""
        over = [(b"HDEL", self._key, old) for old, (end, _) in self._stored() if end <= now]
        stored = msgspec.json.encode((now + self._seconds, note))
        self._store.write_note(
            *over,
            (b"HSET", self._key, name.encode(), stored),
            (b"EXPIRE", self._key, b"%d" % self._seconds),
        )

    def _stored(self) -> Iterable[tuple[bytes, tuple[float, N]]]:
        stored = self._store.client.hgetall(self._key)
        return ((name, self._decode(note)) for name, note in stored.items())
