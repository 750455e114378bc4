"""The fenced claim and the atomic commit.

One Redis transaction, in the first hash tag, decides each commit. It checks the fences and writes
that tag's tables. For a shard in another tag it writes a redo record, which is then applied there.
If the writer dies in between, whoever next claims the shard applies it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

import redis
from msgspec import msgpack

from trueward.streams.errors import Fenced, OperatorError
from trueward.streams.redis.layout import Layout
from trueward.streams.redis.log import LOG, Log
from trueward.streams.redis.tables import APPLIED, FENCE, REDO, ByTag, RedisTables
from trueward.streams.redis.transactions import Plan, Transactions, Values
from trueward.streams.redis.wire import Command
from trueward.streams.runtime.reads import Read
from trueward.streams.runtime.shards import shard_of
from trueward.streams.runtime.state import Table, Writes

GROUPS = FIRST_GROUP, SECOND_GROUP = "", "crowd"
"""The groups of pipelines. Each owns the shards apart from the other, by fences of its own."""

StoreError = redis.RedisError
"""What any method raises if Redis fails or cannot be reached."""
Change = tuple[str, int, Sequence[bytes], Sequence[bytes | None]]
"""A table's name and shard, some keys, and their new values."""

_decode_redo = msgpack.Decoder(list[list[bytes]]).decode
_as_bytes = lru_cache(maxsize=1024)(bytes)  # A small commit changes few of its fences.
_threads = ThreadPoolExecutor(16, "redo")


class LostWrites(redis.RedisError):
    """A shard's tables and its fence disagree on how many commits there have been."""


class Fence(NamedTuple):
    """A shard's holder, its epoch, which rises with each claim, and its count of commits."""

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


class RedisStore(RedisTables):
    """A deployment's data, as one group of pipelines writes it. Any table can be read."""

    group = FIRST_GROUP

    def in_group(self, group: str) -> Self:
        """A store of the same data, for another group's writer."""
        other = copy(self)
        other.group = group
        other._forget_cached()  # noqa: SLF001
        return other

    def _lay_out(self, layout: Layout) -> None:
        super()._lay_out(layout)
        self._forget_cached()

    def _forget_cached(self) -> None:
        for name in ("_primaries", "_fence_key"):
            vars(self).pop(name, None)

    def named(self, name: str) -> str:
        """This group's own name for a table, a key or a consumer group."""
        return f"{name}-{self.group}" if self.group else name

    @property
    def was_full(self) -> bool:
        """Whether a commit has gone past the limit, since `is_full` last found room."""
        return any(primary.was_full for primary in self._primaries)

    def is_full(self) -> bool:
        is_full = super().is_full()
        for primary in self._primaries:
            primary.was_full = is_full
        return is_full

    def reconnect(self) -> None:
        super().reconnect()
        for primary in self._primaries:
            primary.close()

    def close(self) -> None:
        super().close()
        for primary in self._primaries:
            primary.close()

    def log(self, records: Sequence[bytes]) -> None:
        """Add to the deployment's log, outside any commit."""
        self.transact((), lambda _: Log(self).adding(records))

    def transact(self, keys: Sequence[bytes], plan: Plan) -> None:
        """Change what belongs to no shard, as lastingly as a commit, and even if Redis is full."""
        with closing(Transactions(self.client, self.journal, self.servers.durability)) as first:
            first.run(keys, plan, None, past_limit=True)

    def read_as_writer(self, reads: Sequence[Read]) -> list[Any]:
        """`read` for the thread that commits. Its own connection costs less than the pool's."""
        return self._read(reads, self._exchange_as_writer)

    def _exchange_as_writer(self, by_tag: ByTag) -> list[Any]:
        is_first_only = len(by_tag) == 1 and 0 in by_tag
        return self._primaries[0].ask(by_tag[0]) if is_first_only else self._exchange(by_tag)

    def fences(self) -> list[Fence]:
        return list(map(Fence.parse, self.client.mget(self._fence_keys(range(self.shard_count)))))

    def holders(self) -> list[str]:
        """The process that last claimed each shard."""
        return [fence.holder for fence in self.fences()]

    def channel(self, process: str) -> str:
        """The pub/sub channel on which a process listens, for as long as it runs."""
        return f"{self.name}:relay:{process}"

    def is_served(self) -> bool:
        """Whether a running process holds any of this group's shards."""
        counts = self.client.pubsub_numsub(*map(self.channel, set(self.holders())))
        return any(count for _, count in counts)

    def require_stopped(self) -> None:
        if any(self.in_group(group).is_served() for group in GROUPS):
            raise OperatorError(f"{self.name!r} is running. Stop every process of it first.")

    def claim(
        self, shards: Sequence[int], holder: str, *, again: bool, accept_loss: bool = False
    ) -> dict[int, Fence]:
        """Become the owner of some shards, fencing off every earlier writer.

        With `again`, it raises `Fenced` if anyone else has claimed them since this holder did.
        """
        ours: dict[int, Fence] = {}

        def take_over(stored: Values) -> list[Command]:
            for shard, fence in zip(shards, map(Fence.parse, stored), strict=True):
                if again and fence.epoch and fence.holder != holder:
                    raise Fenced
                ours[shard] = Fence(holder, fence.epoch + 1, fence.commits)
            return [self._set_fences(ours)]

        if shards:
            self._primaries[0].run(self._fence_keys(shards), take_over, None, past_limit=True)
        for shard, applied in self._apply(ours, self._stored_redo).items():
            if applied != (commits := ours[shard].commits):
                self.commit(ours, {})  # If we are fenced off, the next owner may be ahead.
                if not accept_loss:
                    raise LostWrites(f"Redis has lost writes to shard {shard}, on one primary")
                setting = b"SET", self._key(self.named(APPLIED), shard), b"%d" % commits
                self._primaries[self._tag_of(shard)].write([setting])
        return ours

    def commit(
        self, fences: Mapping[int, Fence], writes: Writes, *, past_limit: bool = False
    ) -> dict[int, Fence]:
        """Apply all the writes if every fence still stands, and return the new fences.

        With `past_limit`, a full Redis takes them too, and `was_full` is set.
        """
        by_shard: defaultdict[int, list[Command]] = defaultdict(list)
        logging = Log(self).adding(writes[LOG]) if LOG in writes else []
        tables = [(t, self._commands(t, new)) for t, new in writes.items() if new and t != LOG]
        for _, theirs in tables:
            for shard, command in theirs:
                by_shard[shard].append(command)
        first, expected = self._primaries[0], _stored(fences)
        if not by_shard and not logging:
            # A process with no shard reads a fence too, and so learns of a failover.
            _check(expected, first.read(self._fence_keys(fences or [0]))[: len(fences)])
            return dict(fences)
        raised = {shard: fences[shard].raised() for shard in by_shard}

        def write(stored: Values) -> list[Command]:
            _check(expected, stored)
            commands = [*logging, self._set_fences(raised)] if raised else [*logging]
            for shard, theirs in by_shard.items():
                if self._tag_of(shard):
                    commands.append((b"SET", self._redo_key(shard), msgpack.encode(theirs)))
                else:
                    commands += theirs
            # A backup that has only just begun gets an empty entry, and knows that it missed this.
            changes = (_as_change(table, *each) for table, theirs in tables for each in theirs)
            entry = msgpack.encode(list(changes)) if first.is_marked else b""
            return [*commands, (b"RPUSHX", self.journal, entry)]

        first.run(self._fence_keys(fences), write, expected, past_limit=past_limit)
        after = {**fences, **raised}
        if len(self.tags) > 1 and any(map(self._tag_of, by_shard)):
            for shard, applied in self._apply(after, by_shard.get, before=fences).items():
                if applied < after[shard].commits:
                    raise LostWrites(f"shard {shard} lacks an earlier commit")
        return after

    def catch_up(self) -> None:
        """Make the tables show every commit so far. Any process may."""
        if len(self.tags) > 1:
            self._apply(dict(enumerate(self.fences())), self._stored_redo)

    def _apply(
        self,
        fences: Mapping[int, Fence],
        redo: Callable[[int], Sequence[Command] | None],
        before: Mapping[int, Fence] | None = None,
    ) -> dict[int, int]:
        """Apply the last commit to each shard that lacks just that. Returns how many each has."""

        def in_tag(tag: int) -> dict[int, int]:
            shards = [shard for shard in fences if self._tag_of(shard) == tag]
            keys = [self._key(self.named(APPLIED), shard) for shard in shards]

            def write(stored: Values) -> list[Command]:
                commands: list[Command] = []
                for shard, key, applied in zip(shards, keys, stored, strict=True):
                    commits = fences[shard].commits
                    if int(applied or 0) == commits - 1 and (theirs := redo(shard)):
                        commands += *theirs, (b"SET", key, b"%d" % commits)
                return commands

            expected = before and [_count(before[shard].commits) for shard in shards]
            found = self._primaries[tag].run(keys, write, expected or None, past_limit=True)
            return {shard: int(n or 0) for shard, n in zip(shards, found, strict=True)}

        changed = (s for s, fence in fences.items() if not before or fence != before[s])
        running = [_threads.submit(in_tag, tag) for tag in set(map(self._tag_of, changed)) - {0}]
        return {shard: n for each in running for shard, n in each.result().items()}

    @cached_property
    def _primaries(self) -> list[Transactions]:
        """A connection for each tag's primary. The first one's marker is a backup's journal."""
        markers = [self.journal, *(self._key(FENCE, 0, n) for n in range(1, len(self.tags)))]
        return [
            Transactions(client, marker, self.servers.durability)
            for client, marker in zip(self._clients, markers, strict=True)
        ]

    def _commands(
        self, table: Table, changed: Mapping[bytes, bytes | None]
    ) -> list[tuple[int, Command]]:
        """The commands that set and delete a table's keys, each with its shard.

        It visits each key only once, since a large batch's keys do not fit the CPU's cache.
        """
        (name, only), count = table, self.shard_count
        sets: dict[int, list[bytes]] = {}
        deletions: dict[int, list[bytes]] = {}
        for key, value in changed.items():
            shard = shard_of(key, count) if only is None else only
            commands, arguments = (deletions, (key,)) if value is None else (sets, (key, value))
            if shard not in commands:
                commands[shard] = [b"HDEL" if value is None else b"HSET", self._key(name, shard)]
            commands[shard] += arguments
        return [*deletions.items(), *sets.items()]

    def _stored_redo(self, shard: int) -> Sequence[Command] | None:
        stored = self.client.get(self._redo_key(shard))
        return _decode_redo(stored) if stored else None

    def _set_fences(self, fences: Mapping[int, Fence]) -> Command:
        pairs = zip(self._fence_keys(fences), _stored(fences), strict=True)
        return b"MSET", *chain.from_iterable(pairs)

    def _fence_keys(self, shards: Iterable[int]) -> list[bytes]:
        return list(map(self._fence_key, shards))

    @cached_property
    def _fence_key(self) -> Callable[[int], bytes]:
        return cache(lambda shard: self._key(self.named(FENCE), shard, 0))

    def _redo_key(self, shard: int) -> bytes:
        return self._key(self.named(REDO), shard, 0)


def _as_change(table: Table, shard: int, command: Command) -> Change:
    verb, _, *arguments = command
    if verb == b"HDEL":
        return table.name, shard, arguments, [None] * len(arguments)
    return table.name, shard, arguments[::2], arguments[1::2]


def _count(commits: int) -> bytes | None:
    return b"%d" % commits if commits else None


def _stored(fences: Mapping[int, Fence]) -> list[Any]:
    return list(map(_as_bytes, fences.values()))


def _check(expected: Values, stored: Values) -> None:
    if stored != expected:
        raise Fenced
