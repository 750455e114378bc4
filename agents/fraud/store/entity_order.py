"""Which of a record's entity hashes belongs to which field, through changes to the settings.

A record holds the hashes without their fields' names. But it has decayed sums for just the entities
that it has, in their order. One that a backfill has rewritten has a marker cell for each, which
counts instead.
"""

from collections.abc import Iterable
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.store.records import Records, rows_as_bytes
from trueward.models.features.rows import number_key
from trueward.streams.nesting import path_key
from trueward.streams.runtime.each_shard import in_each_shard
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

_ORDERS = "entity-orders"
_SUM = "fraud_share_7d"
"""A decayed sum that an entity always has."""


class EntityOrder:
    """Stores the order of this run's entity fields, and reads hashes by field in any run's."""

    def __init__(self, fields: tuple[str, ...], store: Store, shards: Shards) -> None:
        self.fields, self._is_stored = fields, False
        self._store, self._shards = store, range(shards.count)

    @cached_property
    def _orders(self) -> list[tuple[str, ...]]:
        return [self.fields, *_orders(self._store, self._shards)]

    @cached_property
    def known(self) -> list[str]:
        """This run's fields, and then all that were entities in any other."""
        return list(dict.fromkeys(field for order in self._orders for field in order))

    @cached_property
    def markers(self) -> list[int]:
        return [number_key(marker_of(field)) for field in self.known]

    @cached_property
    def _stored_names(self) -> list[str]:
        return list(names_by_key(self._store, self._shards).values())

    def keys_of(self, *fields: str) -> set[int]:
        """The keys of some fields' cells in any stored spelling: `items.sku` was `items.0.sku`."""
        paths = set(map(path_key, fields))
        names = [name for name in self._stored_names if path_key(name) in paths]
        return set(map(number_key, [*fields, *names]))

    @cached_property
    def value_keys(self) -> set[int]:
        """The keys of the cells that give this run's entities away, such as a sum of one number."""
        return self.keys_of(*(field + end for field in self.fields for end in ("", ".sum", ".max")))

    def aligned(self, records: Records) -> NDArray[np.uint64]:
        """The hashes of records of any run, with a column for each of this run's fields."""
        return np.ascontiguousarray(self.by_field(records)[:, : len(self.fields)])

    def by_field(self, records: Records) -> NDArray[np.uint64]:
        """The records' hashes, with a column for each `known` field, and zeros for gaps."""
        hashes, known = records.entities, self.known
        found = np.zeros((len(hashes), len(known)), np.uint64)
        if all(list(order) == known[: len(order)] for order in self._orders):
            found[:, : hashes.shape[1]] = hashes[:, : len(known)]
            return found
        starts, keys, _ = records.rows
        signs = np.array([*self.markers, *(number_key(f"{f}.{_SUM}") for f in known)], np.uint32)
        positions = np.flatnonzero(np.isin(keys, signs))
        rows = np.searchsorted(starts, positions, "right") - 1
        is_sum, columns = np.divmod((keys[positions, None] == signs).argmax(axis=1), len(known))
        counts = (is_sum == 0) | ~np.isin(rows, rows[is_sum == 0])
        is_clear = np.bincount(rows[counts], minlength=len(hashes)) == (hashes != 0).sum(axis=1)
        counts &= is_clear[rows]
        found[rows[counts], columns[counts]] = hashes[(hashes != 0) & is_clear[:, None]]
        return found

    def save(self, state: State) -> None:
        """Store this run's order, if it is not yet. Call this in any batch that makes records."""
        if self.fields and not self._is_stored:
            state.put(
                Table(_ORDERS, min(state.shards.owned)), [(msgspec.json.encode(self.fields), b"1")]
            )
            self._is_stored = True

    def in_new(self, entities: NDArray[np.uint64]) -> dict[str, list[bytes]]:
        """Each field's hashes, from rows that have a column for each of this run's fields."""
        columns = zip(self.fields, entities.T, strict=True)
        return {field: rows_as_bytes(column[column != 0]) for field, column in columns}


def marker_of(field: str) -> str:
    return f"entity:{field}"


def _orders(store: Store, shards: Iterable[int]) -> list[tuple[str, ...]]:
    stored = sorted({order for table in in_each_shard(store, _ORDERS, shards) for order in table})
    return [tuple(msgspec.json.decode(order)) for order in stored]
