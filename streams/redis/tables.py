"""Where a deployment's data is in Redis, and how it is read."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from copy import copy
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import redis

from trueward.streams.errors import NoDeployment, OperatorError
from trueward.streams.redis import full
from trueward.streams.redis.durability import require_durability
from trueward.streams.redis.layout import FORMER_LAYOUT, NEXT_LAYOUT, Layout
from trueward.streams.redis.servers import Servers
from trueward.streams.redis.transactions import Transactions
from trueward.streams.redis.usage import usage
from trueward.streams.redis.wire import Command, exchange_with_each
from trueward.streams.runtime.reads import Read
from trueward.streams.runtime.shards import spread, whole
from trueward.streams.runtime.state import Table

FORMAT = 2
RESTORING_KEY = "restoring"
FENCE, REDO, APPLIED = NOT_TABLES = "fence", "redo", "applied"
"""Keys of a shard that its commits keep beside its tables."""

ByTag = Mapping[int, Sequence[Command]]


class RedisTables:
    """One deployment's data. A shard's table is the hash `{TAG}:v1:SHARD:TABLE`.

    The first tag also has all that belongs to no shard. After resharding, SHARD ends in the
    layout's generation, as in `3.1`.
    """

    def __init__(
        self,
        url: str,
        name: str,
        shards: int | None = None,
        hash_tags: int | None = None,
        *,
        create: bool | None = None,
    ) -> None:
        """Open the deployment. With `create`, which `shards` implies, make it if need be."""
        self.url = url
        self.name = name
        self._prefix = _prefix(name)
        self._metadata_key = f"{{{name}}}:deployment"
        self.journal = f"{self._prefix}journal".encode()
        self.servers = Servers(url, name)
        self.client: Any = self.servers.client()
        if (shards if create is None else create) and "shards" not in self.metadata():
            self._create(shards, hash_tags)
        metadata = self.metadata()
        if "shards" not in metadata:
            raise NoDeployment(f"This Redis holds no deployment named {name!r}.")
        require_known_format(metadata)
        self._lay_out(Layout.of(metadata, name))

    def _create(self, shards: int | None, hash_tags: int | None) -> None:
        chosen = Layout.choose(self.servers, self.name, shards, hash_tags).as_metadata()
        pairs, key = {"format": str(FORMAT), **chosen}.items(), self._metadata_key.encode()
        self.write_note(*((b"HSETNX", key, *map(str.encode, pair)) for pair in pairs))

    def _lay_out(self, layout: Layout) -> None:
        self.layout, self.shard_count, self.tags = layout, layout.shards, layout.tags
        self._generation = f".{layout.generation}" if layout.generation else ""
        self._clients = [self.client, *(Servers(self.url, tag).client() for tag in self.tags[1:])]

    def laid_out(self, layout: Layout) -> Self:
        """A copy of this store that uses another layout's tables and fences."""
        (other := copy(self))._lay_out(layout)  # noqa: SLF001
        return other

    def noted_layouts(self) -> dict[str, Layout]:
        """The layouts that an unfinished resharding has keys in, besides the one in use."""
        noted = self.metadata().items()
        return {k: Layout(*json.loads(v)) for k, v in noted if k in (NEXT_LAYOUT, FORMER_LAYOUT)}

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
        with closing(
            Transactions(self.client, self.journal, self.servers.durability)
        ) as transactions:
            return transactions.write(commands)

    def forget(self, *keys: str) -> None:
        self.client.hdel(self._metadata_key, *keys)

    def replace_metadata(self, metadata: Mapping[str, str], layout: Layout) -> None:
        key, pairs = (
            self._metadata_key.encode(),
            chain(*{**metadata, **layout.as_metadata()}.items()),
        )
        self.write_note((b"DEL", key), (b"HSET", key, *map(str.encode, pairs)))
        self._lay_out(layout)

    def metadata(self) -> dict[str, str]:
        stored = self.client.hgetall(self._metadata_key)
        return {key.decode(): value.decode() for key, value in stored.items()}

    def reconnect(self) -> None:
        """Drop the connections, since after a failure a primary may be another server."""
        for client in self._clients:
            client.connection_pool.disconnect(inuse_connections=False)
            client.connection_pool.reset()  # So that those in use are not used again.
        self.servers.reconnections += 1

    def is_full(self) -> bool:
        """Whether Redis is out of memory.

        It tries an empty write, since only Redis knows what counts.
        """
        probes = [[(b"SET", f"{_prefix(tag)}absent".encode(), b"", b"XX")] for tag in self.tags]
        try:
            self._exchange(dict(enumerate(probes)))
        except redis.OutOfMemoryError:
            return True
        return False

    def memory(self) -> dict[str, int]:
        """The memory figures of the primary that has the least room left."""
        found = map(usage, self._clients)
        return min(found, key=lambda memory: memory["limit_bytes"] - memory["used_bytes"])

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def explain(self, error: redis.RedisError) -> str:
        return full.explain(error, self.client.get_connection_kwargs().get("path"))

    def require_whole(self) -> None:
        if NEXT_LAYOUT in (metadata := self.metadata()):
            raise OperatorError("Resharding has not finished. Run `trueward reshard` again.")
        if "shards" in metadata and Layout.of(metadata, self.name) != self.layout:
            raise OperatorError("The shards have changed since this process began. Start it again.")
        if RESTORING_KEY in metadata:
            raise OperatorError(
                "A restore has not finished. Run `trueward restore --replace` again."
            )

    def require_durability(self) -> None:
        for client in self._clients:
            require_durability(client, self.servers.durability)

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        values: list[bytes | None] = self.read([Read(table, keys)])[0]
        return values

    def get_all(self, table: Table) -> dict[bytes, bytes]:
        return _pairs(self._ask(b"HGETALL", table))

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        found: tuple[int, dict[bytes, bytes]] = self.read([Read(table, None, (cursor, count))])[0]
        return found

    def read(self, reads: Sequence[Read]) -> list[Any]:
        """What `get`, `get_all` or `scan` gives for each, in one round trip."""
        return self._read(reads, self._exchange)

    def _read(self, reads: Sequence[Read], exchange: Callable[[ByTag], list[Any]]) -> list[Any]:
        commands: defaultdict[int, list[Command]] = defaultdict(list)
        numbers: defaultdict[int, list[int]] = defaultdict(list)
        for number, read in enumerate(reads):
            for shard, command in self._commands_for(*read):
                commands[tag := self._tag_of(shard)].append(command)
                numbers[tag].append(number)
        replies: list[list[tuple[Command, Any]]] = [[] for _ in reads]
        sent = zip(chain(*commands.values()), exchange(commands), strict=True)
        for number, answered in zip(chain(*numbers.values()), sent, strict=True):
            replies[number].append(answered)
        return list(map(_result, reads, replies))

    def _commands_for(
        self, table: Table, keys: Sequence[bytes] | None, step: tuple[int, int] | None
    ) -> list[tuple[int, Command]]:
        if keys is not None:
            is_spread = table.shard is None or not keys
            shares = (
                spread(keys, self.shard_count) if is_spread else [whole(table.shard or 0, keys)]
            )
            return [(n, (b"HMGET", self._key(table.name, n), *asked)) for n, asked, _ in shares]
        assert table.shard is not None
        key = self._key(table.name, table.shard)
        if step is None:
            return [(table.shard, (b"HGETALL", key))]
        return [(table.shard, (b"HSCAN", key, b"%d" % step[0], b"COUNT", b"%d" % step[1]))]

    def tables(self) -> list[Table]:
        found = set()
        for tag in range(len(self.tags)):
            for key in self._keys_in(tag):
                shard, name = key.decode().removeprefix(_prefix(self.tags[tag])).split(":", 1)
                if name.split("-")[0] not in NOT_TABLES:
                    found.add(Table(name, int(shard.partition(".")[0])))
        return sorted(found, key=lambda table: table[::-1])

    def delete_generation(self) -> None:
        for tag, client in enumerate(self._clients):
            for key in self._keys_in(tag):
                client.unlink(key)

    def _keys_in(self, tag: int) -> list[bytes]:
        client, prefix = self._clients[tag], _prefix(self.tags[tag])
        keys = set(client.scan_iter(f"{prefix}[0-9]*:*", count=1000))
        # A scan is silent about keys whose slot has begun to move elsewhere. This then fails.
        client.get(f"{prefix}absent")
        is_ours = re.compile(rb"\d+%s:" % re.escape(self._generation.encode())).match
        return [key for key in keys if is_ours(key, len(prefix.encode()))]

    def ledger_key(self, name: str, ledger: str = "ledger") -> str:
        """Whether Redis is out of memory. It tries an empty write, since only Redis knows."""
        return f"{self._prefix}{ledger}:{name}"

    def ledger_names(self) -> list[tuple[str, str]]:
        """The name and the ledger of each `ledger_key` that does not expire."""
        keys = sorted(set(self.client.scan_iter(f"{self._prefix}[a-z]*:*", count=1000)))
        lasting = (key.decode() for key in keys if self.client.ttl(key) == -1)
        parts = (key.removeprefix(self._prefix).partition(":") for key in lasting)
        return [(name, ledger) for ledger, _, name in parts]

    def clear(self) -> None:
        for table in self.tables():
            self.delete_table(table)

    def delete_table(self, table: Table) -> None:
        self._ask(b"UNLINK", table)

    def _ask(self, command: bytes, table: Table, *arguments: bytes) -> Any:
        assert table.shard is not None
        key, tag = self._key(table.name, table.shard), self._tag_of(table.shard)
        return self._exchange({tag: [(command, key, *arguments)]})[0]

    def _exchange(self, by_tag: ByTag) -> list[Any]:
        return exchange_with_each([(self._clients[tag], each) for tag, each in by_tag.items()])

    def _tag_of(self, shard: int) -> int:
        return shard % len(self.tags)

    def _key(self, table: str, shard: int, tag: int | None = None) -> bytes:
        tag = self._tag_of(shard) if tag is None else tag
        return _key(self.tags[tag], shard, self._generation, table)


def require_known_format(metadata: Mapping[str, str]) -> None:
    if int(metadata["format"]) > FORMAT:
        raise OperatorError(
            f"The stored data has format {metadata['format']}, and this release reads up to format "
            f"{FORMAT}. Upgrade Trueward."
        )


def _prefix(tag: str) -> str:
    return f"{{{tag}}}:v1:"


@lru_cache(maxsize=4096)
def _key(tag: str, shard: int, generation: str, table: str) -> bytes:
    return f"{_prefix(tag)}{shard}{generation}:{table}".encode()


def _result(read: Read, replies: list[tuple[Command, Any]]) -> object:
    if read.keys is None:
        [(_, reply)] = replies
        return (int(reply[0]), _pairs(reply[1])) if read.step else _pairs(reply)
    if len(replies) == 1:  # One shard has them all, in the order that they were asked for.
        return replies[0][1]
    found: dict[bytes, bytes | None] = {}
    for command, values in replies:
        if values.count(None) < len(values):  # New transactions find nothing.
            found.update(zip(command[2:], values, strict=True))
    return list(map(found.get, read.keys)) if found else [None] * len(read.keys)


def _pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
