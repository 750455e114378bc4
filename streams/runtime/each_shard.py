"""Reads a small table of every shard in one round trip."""

from collections.abc import Iterable

from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.state import Store, Table


def in_each_shard(store: Store, name: str, shards: Iterable[int]) -> list[dict[bytes, bytes]]:
    reads = [Read(Table(name, shard)) for shard in shards]
    if read_together := getattr(store, "read", None):  # It is Redis itself, and no batch's view.
        return list(read_together(reads))
    expect(store, reads)
    return [store.get_all(read.table) for read in reads]
