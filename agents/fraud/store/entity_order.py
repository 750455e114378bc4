"""Which of a record's entity hashes belongs to which field, through changes to the settings.

A record holds only their number. To mistake one field for another would leave a person's
contributions unbounded, so a place is trusted only if it was the same in every run.
"""

from collections.abc import Iterable, Sequence
from functools import cache, partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

_HASH_BYTES = 8


class EntityOrder:
    """Stores the order of this run's entity fields, and reads hashes by field in any run's."""

    def __init__(self, fields: tuple[str, ...], store: Store, shards: Shards) -> None:
        self._fields, self._is_stored = fields, False
        self._places = cache(
            partial(places_of, store=store, shards=range(shards.count), current=fields)
        )

    def save(self, state: State) -> None:
        """Call this in any batch that makes records."""
        if self._fields and not self._is_stored:
            state.put(_table(min(state.shards.owned)), [(msgspec.json.encode(self._fields), b"1")])
            self._is_stored = True

    def in_new(self, entities: NDArray[np.uint64]) -> dict[str, list[bytes]]:
        """Each field's hashes, from a row of hashes for each transaction of this run."""
        columns = zip(self._fields, entities.T, strict=True)
        return {field: rows_as_bytes(column[column != 0]) for field, column in columns}

    def in_stored(self, records: Sequence[bytes]) -> dict[str, list[bytes]]:
        """Each field's hashes, from packed records of any run."""
        return {
            field: [found for r in records if (found := hash_in(r, self._places(field)))]
            for field in self._fields
        }


def places_of(
    field: str, store: Store, shards: Iterable[int], current: tuple[str, ...] = ()
) -> dict[int, int | None]:
    """The field's place in records with so many entities, or None where it is not certain."""
    orders = [msgspec.json.decode(order) for s in shards for order in store.get_all(_table(s))]
    found: dict[int, set[int | None]] = {}
    for order in [*orders, current]:
        found.setdefault(len(order), set()).add(order.index(field) if field in order else None)
    return {n: p.pop() if len(p) == 1 else None for n, p in found.items() if p != {None}}


def hash_in(record: bytes, places: dict[int, int | None]) -> bytes | None:
    """None if the record lacks the field, or its place is not certain."""
    if (place := places.get(record[1])) is None:
        return None
    found = packing.entity_bytes(record)[_HASH_BYTES * place : _HASH_BYTES * (place + 1)]
    return found if any(found) else None


def _table(shard: int) -> Table:
    return Table("entity-orders", shard)
