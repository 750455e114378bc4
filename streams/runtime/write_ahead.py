"""Stores a batch's large values before its commit, a little at a time.

Redis answers nobody while it writes a transaction to disk, which for megabytes takes too long for
a payment. Nothing refers to these values until the commit. A note in the shard's runtime table
lists them meanwhile, so that after a crash the next owner deletes them.
"""

from collections.abc import Iterator, Mapping

from msgspec import msgpack

from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.progress import runtime
from trueward.streams.runtime.state import State, Table, Writes

STEP_BYTES = 2**18

_NOTE = b"written-ahead"


def steps(state: State, store: RedisStore) -> Iterator[Writes]:
    """The writes to commit first, in order. They are taken out of the batch's own writes."""
    ahead = [(table, key) for table, key in dict.fromkeys(state.ahead) if state.writes[table][key]]
    if sum(len(state.writes[table][key] or b"") for table, key in ahead) <= STEP_BYTES:
        return
    for shard in {table.shard or 0 for table, _ in ahead}:
        theirs = [(table.name, key) for table, key in ahead if table.shard == shard]
        yield {runtime(store, shard): {_NOTE: msgpack.encode(theirs)}}
        state.delete(runtime(store, shard), [_NOTE])
    for table, key in ahead:
        yield {table: {key: state.writes[table].pop(key)}}


def undoing(store: RedisStore, runtime_tables: Mapping[int, Mapping[bytes, bytes]]) -> Writes:
    """The writes that delete what was written ahead of a commit that never came."""
    writes: dict[Table, dict[bytes, bytes | None]] = {}
    for shard, stored in runtime_tables.items():
        if _NOTE in stored:
            writes[runtime(store, shard)] = {_NOTE: None}
            for name, key in msgpack.decode(stored[_NOTE]):
                writes.setdefault(Table(name, shard), {})[key] = None
    return writes
