"""Moves a stopped deployment's tables to another number of shards, or to other hash tags.

Each table has a rule, by its name. Large tables are moved: a few entries are copied, and then
deleted, so little more memory is needed. The rest are built anew from tables that stay until the
end. Either way the work can be cut off and run again, and nothing else starts until it is done.
"""

import heapq
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

from msgspec import msgpack

from trueward.streams.errors import Fenced, OperatorError
from trueward.streams.redis.layout import FORMER_LAYOUT, NEXT_LAYOUT, Layout
from trueward.streams.redis.store import GROUPS, Fence, RedisStore
from trueward.streams.runtime import timers, write_ahead
from trueward.streams.runtime.backlog import Backlog, outbox_key
from trueward.streams.runtime.progress import PROGRESS, Progress, runtime, void
from trueward.streams.runtime.queue_pages import FULL
from trueward.streams.runtime.scanning import scan_table
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

HOLDER = "reshard"
_ENTRIES_PER_STEP = 1000


class Resharding:
    """What a rule works with. It reads `old`, and writes to `state`, which is over the new keys."""

    def __init__(self, old: RedisStore, new: RedisStore) -> None:
        self.old, self.new, self._tables = old, new, old.tables()
        self.shards = Shards(new.shard_count, frozenset(range(new.shard_count)))
        self.state = State(new, self.shards, time.time())
        self._old_fences, self._fences = _claim(old), _claim(new)

    def names(self) -> set[str]:
        return {table.name for table in self._tables}

    def tables(self, name: str) -> list[Table]:
        """The old tables of a name, in order of shard."""
        return [table for table in self._tables if table.name == name]

    def scan(self, table: Table, store: Store | None = None) -> Iterator[dict[bytes, bytes]]:
        return scan_table(store or self.old, table)

    def commit(self) -> None:
        self._fences = self.new.commit(self._fences, self.state.writes, past_limit=True)
        self.state.writes.clear()

    def commit_if_due(self) -> None:
        if sum(map(len, self.state.writes.values())) >= _ENTRIES_PER_STEP:
            self.commit()

    def delete_old(self, table: Table, entries: Mapping[bytes, bytes]) -> None:
        writes = {table: dict.fromkeys(entries)}
        self._old_fences = self.old.commit(self._old_fences, writes, past_limit=True)


Rule = Callable[[Resharding, str], None]
"""Carries over the tables of one name."""
Rules = Mapping[str, Rule]
"""Rules by a pattern for the table's name, such as `experts-*:*`. They run in this order."""


@dataclass(frozen=True)
class Move:
    """A rule that moves each entry to the shard of `home(table_name, key, value)`.

    With no `home` it stays in the shard of the same number.
    """

    home: Callable[[str, bytes, bytes], bytes] | None = None

    def __call__(self, job: Resharding, name: str) -> None:
        for table in job.tables(name):
            for entries in job.scan(table):
                for key, value in entries.items():
                    shard = job.shards.of(self.home(name, key, value)) if self.home else table.shard
                    job.state.writes[Table(name, shard)][key] = value
                job.commit()
                job.delete_old(table, entries)


BY_KEY, IN_PLACE = Move(lambda _, key, __: key), Move()


def merged(merge: Callable[[bytes, bytes], bytes] = lambda first, _: first) -> Rule:
    """A rule for a table that each worker keeps in its own shard. A shard that goes is merged."""

    def rule(job: Resharding, name: str) -> None:
        for table in job.tables(name):
            target = job.state.writes[Table(name, (table.shard or 0) % job.shards.count)]
            for key, value in job.old.get_all(table).items():
                target[key] = value if (there := target.get(key)) is None else merge(there, value)

    return rule


def dropped(job: Resharding, name: str) -> None:
    """The rule for a table that something else builds anew."""


def timer_queue(job: Resharding, name: str) -> None:
    """The rule for a timer queue, whose keys are dealt out again in order of age."""
    queue = timers.TimerQueue(name, job.new, job.shards)
    every = (timers.read_keys(job.old, name, shard) for shard in range(job.old.shard_count))
    oldest_first = heapq.merge(*every)
    while some := list(islice(oldest_first, FULL * job.shards.count)):
        queue.add_as_of(job.state, *zip(*some, strict=True))
        job.commit_if_due()


def runtime_tables(job: Resharding, name: str) -> None:
    """Offsets follow their partitions, and undelivered outputs go to the first shard.

    Every message that has been sent must have been received. They are void from now on.
    """
    old = {table.shard: job.old.get_all(table) for table in job.tables(name)}
    before = {shard: Progress.load(table.get(PROGRESS)) for shard, table in old.items()}
    end = max(progress.next_sequence(job.state.now) for progress in before.values())
    void(job.old.in_group(name.partition("-")[2]), [0], end)
    has_gap = any(progress.gap_accepted for progress in before.values())
    after = [Progress(sent=end, gap_accepted=has_gap) for _ in job.shards.owned]
    for shard, progress in before.items():
        for (topic, partition), offset in progress.offsets.items():
            if partition % job.old.shard_count == shard:
                after[partition % len(after)].offsets[topic, partition] = offset
    for entry in Backlog({shard or 0: table for shard, table in old.items()}).waiting:
        number = after[0].last_outbox = max(after[0].last_outbox + 1, entry.number)
        job.state.put(Table(name, 0), [(outbox_key(number), entry.packed)])
    for shard, progress in enumerate(after):
        job.state.put(Table(name, shard), [(PROGRESS, msgpack.encode(progress))])


def begin(store: RedisStore, layout: Layout, rules: Rules, prepare: Callable[[], None]) -> None:
    """Lock every other process out. `prepare` runs first, and may still refuse."""
    store.require_whole()
    _plan({table.name for table in store.tables()}, rules)
    _claim_groups(store, again=False)
    prepare()
    store.record(NEXT_LAYOUT, json.dumps(layout))
    try:
        _claim_groups(store, again=True)
    except Fenced:
        store.forget(NEXT_LAYOUT)
        raise OperatorError("A process of this deployment has just started. Stop it.") from None


def reshard(store: RedisStore, layout: Layout, rules: Rules) -> None:
    """Carry out what has been begun."""
    if layout.shards == store.shard_count:
        rules = {"*": IN_PLACE}
    job = Resharding(store, new := store.laid_out(layout))
    for table in new.tables():  # An earlier attempt built these in part.
        if not isinstance(_plan({table.name}, rules)[table.name], Move):
            new.delete_table(table)
    for name, rule in _plan(job.names(), rules).items():
        rule(job, name)
        job.commit()
    metadata = store.metadata() | {FORMER_LAYOUT: json.dumps(store.layout)}
    del metadata[NEXT_LAYOUT]
    store.replace_metadata(metadata, layout)
    delete_former_layout(store)


def delete_former_layout(store: RedisStore) -> None:
    if former := store.noted_layouts().get(FORMER_LAYOUT):
        store.laid_out(former).delete_generation()
        store.forget(FORMER_LAYOUT)


def _plan(names: set[str], rules: Rules) -> dict[str, Rule]:
    plan: dict[str, Rule] = {}
    for pattern, rule in rules.items():
        plan |= {name: rule for name in sorted(names - plan.keys()) if fnmatchcase(name, pattern)}
    for name in sorted(names - plan.keys()):
        raise OperatorError(f"This release does not know how to move the table {name!r}.")
    return plan


def _claim_groups(store: RedisStore, *, again: bool) -> None:
    for writer in map(store.in_group, GROUPS):
        fences = writer.claim(range(store.shard_count), HOLDER, again=again)
        tables = {shard: store.get_all(runtime(writer, shard)) for shard in fences}
        writer.commit(fences, write_ahead.undoing(writer, tables), past_limit=True)


def _claim(store: RedisStore) -> dict[int, Fence]:
    return store.claim(range(store.shard_count), HOLDER, again=False)
