"""Which of a record's entity hashes belongs to which field, through changes to the settings.

A record holds only their number. To mistake one field for another would leave a person's
contributions unbounded, so a place is trusted only if it was the same in every run.
"""

from collections.abc import Iterable

import msgspec

from trueward.agents.fraud.store import packing
from trueward.streams.runtime.state import State, Store, Table

_HASH_BYTES = 8


def note_order(entities: tuple[str, ...], state: State) -> None:
    if entities and state.shards.owned:
        state.put(_table(min(state.shards.owned)), [(msgspec.json.encode(entities), b"1")])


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
