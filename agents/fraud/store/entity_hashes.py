"""The hash that a field's value would have had as an entity, from what a record kept of it."""

from collections.abc import Iterator

import numpy as np

from trueward.agents.fraud.features.hashing import Hasher, Hashes
from trueward.agents.fraud.features.values import KEPT_CHARACTERS, NO_HASH, Field, hash_in_text
from trueward.agents.fraud.settings import parts_of
from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import Records
from trueward.models.features import cells

EXACT_IN_A_CELL = 2**24


def all_hashes(records: Records, hasher: Hasher, order: EntityOrder) -> Hashes:
    """The records' hashes, with a column for each of this run's entities."""
    hashes = np.zeros((len(records.ids), len(order.fields)), np.uint64)
    for j, field in enumerate(order.fields):
        hashes[:, j] = entity_hashes(records, field, hasher, order)
    return hashes


def entity_hashes(records: Records, field: str, hasher: Hasher, order: EntityOrder) -> Hashes:
    """Each unpacked record's hash for a field, or 0 where it cannot be recovered.

    It can be for an entity, a personal value, text that was kept whole, a whole number below 2**24,
    and an entity `a+b` whose parts can be.
    """
    found = [NO_HASH] * len(records.ids)
    for key in order.keys_of(field):
        for row, hashed in _from_cells(records, key, hasher.fields[field]):
            found[row] = hashed
    hashes = np.frombuffer(bytearray().join(found), np.uint64)
    if field in order.known:
        held = order.by_field(records)[:, order.known.index(field)]
        hashes = np.where(held, held, hashes)
    if len(parts := parts_of(field)) > 1:
        of_parts = [entity_hashes(records, hasher.roles.spelled(p), hasher, order) for p in parts]
        return np.where(hashes, hashes, hasher.joined(field, of_parts))
    return hashes


def _from_cells(records: Records, key: int, field: Field) -> Iterator[tuple[int, bytes]]:
    of_value = field.hashes
    numbers = cells.column(records.rows, key)
    for row in np.flatnonzero((abs(numbers) < EXACT_IN_A_CELL) & (numbers % 1 == 0)).tolist():
        yield row, of_value[int(numbers[row])][:8]
    for row, text in packing.texts_under(records, key | 1):
        if hashed := hash_in_text(text):
            yield row, hashed
        elif len(text.decode()) < KEPT_CHARACTERS:
            yield row, of_value[text.decode()][:8]
