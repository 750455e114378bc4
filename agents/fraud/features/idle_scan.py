"""Scans a table of entities, a step at a time, for those that have not changed for long."""

import struct
from collections.abc import Callable

from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

_SCANNED_PER_STEP = 500
_TOLERATED_IDLE_SHARE = 0.1
_CURSOR = b"sweep-cursor"
_CHANGED_AT = struct.Struct("<d")


class IdleScan:
    def __init__(self, table: str, notes: str, store: Store, shards: Shards) -> None:
        """The table called `notes` keeps each shard's cursor."""
        self._table, self._notes = table, notes
        self._cursors = {
            shard: int(store.get(Table(notes, shard), [_CURSOR])[0] or 0) for shard in shards.owned
        }

    def step(self, state: State, idle_since: float, delete: Callable[[list[bytes]], int]) -> bool:
        """`delete` says how many it took. Returns True if many more seem to be idle."""
        behind, cursors = False, self._cursors.items()
        steps = (Read(Table(self._table, s), None, (c, _SCANNED_PER_STEP)) for s, c in cursors)
        expect(state.store, steps)
        for shard, cursor in cursors:
            table = Table(self._table, shard)
            self._cursors[shard], found = state.store.scan(table, cursor, _SCANNED_PER_STEP)
            idle = [k for k, v in found.items() if _CHANGED_AT.unpack_from(v)[0] <= idle_since]
            deleted = delete(idle) if idle else 0
            if self._cursors[shard] != cursor:
                state.put(Table(self._notes, shard), [(_CURSOR, b"%d" % self._cursors[shard])])
                behind |= deleted > _TOLERATED_IDLE_SHARE * len(found)
        return behind
