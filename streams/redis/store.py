"""Tables in Redis, with the fenced claim and the atomic commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, cast

import redis
from msgspec import msgpack

from trueward.streams.errors import Fenced, NoDeployment, OperatorError
from trueward.streams.redis import full
from trueward.streams.redis.full import Watched
from trueward.streams.redis.servers import Servers
from trueward.streams.redis.wire import Command, connection_of, exchange, hash_commands
from trueward.streams.runtime.shards import Share, spread, whole
from trueward.streams.runtime.state import Table, Writes

FORMAT = 1
RESTORING_KEY = "restoring"
_FENCE = "fence"
_REPLICA_MS = b"2000"

StoreError = redis.RedisError
"""What any method raises if Redis fails or cannot be reached."""
Change = tuple[str, int, Sequence[bytes], Sequence[bytes | None]]
"""A table's name and shard, some keys, and their new values."""
_Plan = Callable[[list[bytes | None], bool], list[Command]]


class Fence(NamedTuple):
    """A shard's epoch rises with each claim, and its count of commits with each write."""

    holder: str
    epoch: int
    commits: int

    @classmethod
    def parse(cls, stored: bytes | None) -> "Fence":
        holder, epoch, commits = (stored or b"nobody 0 0").split()
        return cls(holder.decode(), int(epoch), int(commits))

    def raised(self) -> "Fence":
        return Fence(self.holder, self.epoch, self.commits + 1)

    def __bytes__(self) -> bytes:
        return f"{self.holder} {self.epoch} {self.commits}".encode()


class RedisStore:
    """One deployment's data. A shard's table is the hash `{NAME}:v1:SHARD:TABLE`.

    The braces put every key in one slot of a Cluster, since one transaction spans many shards.
    """

    def __init__(self, url: str, name: str, shards: int | None) -> None:
        """Open the deployment, creating it if need be. With no `shards`, it must exist."""
        self.url = url
        self.name = name
        self._prefix = f"{{{name}}}:v{FORMAT}:"
        self._metadata_key = f"{{{name}}}:deployment"
        self.journal = f"{self._prefix}journal".encode()
        self.servers = Servers(url, self._metadata_key)
        self.client: Any = self.servers.client()
        self.reconnections = 0
        self.was_full = False
        self._replicated = False
        if shards:
            self.settle("format", str(FORMAT))
            self.settle("shards", str(shards))
        metadata = self.metadata()
        if "shards" not in metadata:
            raise NoDeployment(f"This Redis holds no deployment named {name!r}.")
        if metadata["format"] != str(FORMAT):
            raise OperatorError(
                f"The stored data has format {metadata['format']}, and this release reads format "
                f"{FORMAT}. Upgrade Trueward."
            )
        self.shard_count = int(metadata["shards"])

    def settle(self, key: str, value: str) -> str:
        """Set a key of the deployment's metadata, unless it is set already. Returns what stands."""
        if key not in self.metadata():
            self.write_note((b"HSETNX", self._metadata_key.encode(), key.encode(), value.encode()))
        return self.metadata()[key]

    def record(self, key: str, value: str) -> None:
        """Set a key of the deployment's metadata, whose value may change."""
        self.write_note((b"HSET", self._metadata_key.encode(), key.encode(), value.encode()))

    def write_note(self, *commands: Command) -> list[Any]:
        """Make small writes, all at once, that a full Redis must not hold up."""
        with connection_of(self.client) as connection:
            return self._execute(connection, commands, [], past_limit=True) or []

    def forget(self, *keys: str) -> None:
        self.client.hdel(self._metadata_key, *keys)

    def replace_metadata(self, metadata: Mapping[str, str]) -> None:
        self.client.pipeline().delete(self._metadata_key).hset(
            self._metadata_key, mapping=metadata
        ).execute()
        self.shard_count = int(metadata["shards"])

    def metadata(self) -> dict[str, str]:
        stored = self.client.hgetall(self._metadata_key)
        return {key.decode(): value.decode() for key, value in stored.items()}

    def reconnect(self) -> None:
        """After a failure, the primary may be another server, with other replicas."""
        if self.servers.can_fail_over:
            self.client.connection_pool.disconnect(inuse_connections=False)
            self.reconnections += 1
            self._replicated = False

    def is_full(self) -> bool:
        """Asked with a write that changes nothing, since only Redis knows what memory it counts."""
        try:
            self.client.set(f"{self._prefix}absent", "", xx=True)
            self.was_full = False
        except redis.OutOfMemoryError:
            self.was_full = True
        return self.was_full

    def memory(self) -> dict[str, int]:
        info = self.client.info("memory")
        limit = info["maxmemory"] or info.get("total_system_memory", 0)
        return {"used_bytes": info["used_memory"], "limit_bytes": limit}

    def close(self) -> None:
        self.client.close()

    def explain(self, error: redis.RedisError) -> str:
        return full.explain(error, self.client.get_connection_kwargs().get("path"))

    def require_whole(self) -> None:
        if RESTORING_KEY in self.metadata():
            raise OperatorError(
                "A restore has not finished. Run `trueward restore --replace` again."
            )

    def require_durability(self) -> None:
        info = self.client.info()  # Unlike CONFIG, hosted services allow INFO.
        if info["loading"]:  # Until that is done, it says that it has no append-only file.
            raise redis.BusyLoadingError("it is loading its data")
        version = info["redis_version"]
        if int(str(version).partition(".")[0]) < 7:
            raise OperatorError(f"Redis {version} is too old. Use version 7 or later, or Valkey.")
        if info["maxmemory_policy"] != "noeviction":
            raise OperatorError(
                f"This Redis may evict keys ({info['maxmemory_policy']}). "
                "Set `maxmemory-policy noeviction`."
            )
        if not info["aof_enabled"]:
            raise OperatorError(
                "This Redis does not persist each write. "
                "Set `appendonly yes` and `appendfsync always`."
            )

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        shares = self._shares(table, keys)
        with connection_of(self.client) as connection:
            commands = [(b"HMGET", self._key(table.name, s.number), *s.keys) for s in shares]
            replies = exchange(connection, commands)
        found: dict[bytes, bytes | None] = {}
        for (_, asked, _), values in zip(shares, replies, strict=True):
            if values.count(None) < len(values):  # New transactions find nothing.
                found.update(zip(asked, values, strict=True))
        return list(map(found.get, keys)) if found else [None] * len(keys)

    def get_all(self, table: Table) -> dict[bytes, bytes]:
        entries: dict[bytes, bytes] = self.client.hgetall(self._key(*table))
        return entries

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        cursor, entries = self.client.hscan(self._key(*table), cursor, count=count)
        return cursor, entries

    def tables(self) -> list[Table]:
        keys = set(self.client.scan_iter(f"{self._prefix}[0-9]*:*", count=1000))
        places = (key.decode().removeprefix(self._prefix).split(":", 1) for key in sorted(keys))
        return [Table(name, int(shard)) for shard, name in places if name != _FENCE]

    def ledger_key(self, name: str, ledger: str = "ledger") -> str:
        """For a text or a growing list that belongs to no shard, and that no restore sets back."""
        return f"{self._prefix}{ledger}:{name}"

    def ledger_names(self) -> list[tuple[str, str]]:
        """What `ledger_key` was given, for each key that does not expire."""
        keys = sorted(set(self.client.scan_iter(f"{self._prefix}[a-z]*:*", count=1000)))
        lasting = (key.decode() for key in keys if self.client.ttl(key) == -1)
        parts = (key.removeprefix(self._prefix).partition(":") for key in lasting)
        return [(name, ledger) for ledger, _, name in parts]

    def clear(self) -> None:
        for table in self.tables():
            self.client.unlink(self._key(*table))

    def fences(self) -> list[Fence]:
        return list(map(Fence.parse, self.client.mget(self._fence_keys(range(self.shard_count)))))

    def holders(self) -> list[str]:
        """The process that last claimed each shard."""
        return [fence.holder for fence in self.fences()]

    def claim(self, shards: Sequence[int], holder: str, *, again: bool) -> dict[int, Fence]:
        """Fence off every earlier writer. With `again`, only if nobody else has claimed since."""
        ours: dict[int, Fence] = {}

        def take_over(stored: list[bytes | None], _: bool) -> list[Command]:
            for shard, fence in zip(shards, map(Fence.parse, stored), strict=True):
                if again and fence.epoch and fence.holder != holder:
                    raise Fenced
                ours[shard] = Fence(holder, fence.epoch + 1, fence.commits)
            return [self._set_fences(ours)]

        while shards and not self._transact(shards, take_over, past_limit=True):
            pass
        return ours

    def commit(
        self, fences: Mapping[int, Fence], writes: Writes, *, past_limit: bool = False
    ) -> dict[int, Fence]:
        """Apply all the writes if every fence still stands, and return the new fences.

        With `past_limit`, a full Redis takes them too, and `was_full` is set.
        """
        changes: list[Change] = []
        for table, changed in writes.items():
            values = list(changed.values())
            shares = self._shares(table, changed)
            changes += [(table.name, shard, keys, pick(values)) for shard, keys, pick in shares]
        if not changes:
            # A process with no shard reads a fence too, and so learns of a failover.
            _check(fences, self.client.mget(self._fence_keys(fences or [0]))[: len(fences)])
            return dict(fences)
        raised = {s: fences[s].raised() for s in sorted({shard for _, shard, _, _ in changes})}

        def write(stored: list[bytes | None], backing_up: bool) -> list[Command]:
            _check(fences, stored)
            each = (hash_commands(self._key(*change[:2]), *change[2:]) for change in changes)
            # A backup that begins just now gets an empty entry, and knows that it missed this.
            journal = b"RPUSHX", self.journal, msgpack.encode(changes) if backing_up else b""
            return [*chain.from_iterable(each), self._set_fences(raised), journal]

        if not self._transact(fences, write, past_limit=past_limit):
            raise Fenced
        return {**fences, **raised}

    def _transact(self, shards: Iterable[int], plan: _Plan, *, past_limit: bool) -> bool:
        """Run the commands that `plan` makes of the fences, unless a fence changes meanwhile.

        While Redis has room this is a watched transaction, since a script would double its work.
        """
        keys = self._fence_keys(shards)
        reads: list[Command] = [(b"WATCH", *keys), (b"MGET", *keys), (b"EXISTS", self.journal)]
        reads += [(b"ROLE",)] * self.servers.can_fail_over
        with connection_of(self.client) as connection:
            _, stored, backing_up, *role = exchange(connection, reads)
            # A replica that has gone may just have been promoted, so it is waited for all the same.
            self._replicated |= bool(role and role[0][2])
            watched = list(zip(keys, stored, strict=True))
            results = self._execute(connection, plan(stored, backing_up), watched, past_limit)
            if self._replicated and not exchange(connection, [(b"WAIT", b"1", _REPLICA_MS)])[0]:
                raise redis.TimeoutError("no replica has confirmed the commit")
        return results is not None

    def _execute(
        self, connection: Any, commands: Sequence[Command], watched: Watched, past_limit: bool
    ) -> list[Any] | None:
        try:
            results = exchange(connection, [(b"MULTI",), *commands, (b"EXEC",)])[-1]
        except redis.ResponseError as error:
            if not (past_limit and full.is_out_of_memory(error)):
                raise
            self.was_full = True
            connection.disconnect()  # The rest of the refusals are unread.
            [results] = exchange(connection, [full.past_limit(self.journal, commands, watched)])
        for result in filter(lambda result: isinstance(result, Exception), results or ()):
            raise OperatorError(f"Another program has changed this deployment's keys: {result}")
        return cast(list[Any] | None, results)

    def _set_fences(self, fences: Mapping[int, Fence]) -> Command:
        pairs = zip(self._fence_keys(fences), map(bytes, fences.values()), strict=True)
        return b"MSET", *chain.from_iterable(pairs)

    def _key(self, table: str, shard: int | None) -> bytes:
        return f"{self._prefix}{shard}:{table}".encode()

    def _fence_keys(self, shards: Iterable[int]) -> list[bytes]:
        return [self._key(_FENCE, shard) for shard in shards]

    def _shares(self, table: Table, keys: Iterable[bytes]) -> list[Share]:
        if table.shard is None:
            return spread(keys, self.shard_count)
        return [whole(table.shard, listed)] if (listed := list(keys)) else []


def _check(fences: Mapping[int, Fence], stored: list[bytes | None]) -> None:
    if stored != list(map(bytes, fences.values())):
        raise Fenced
