"""The hash that a field's value would have had as an entity, from what a record kept of it."""

from collections.abc import Callable, Iterator

import numpy as np

from trueward.agents.fraud.features.hashing import Hasher, Hashes
from trueward.agents.fraud.features.values import KEPT_CHARACTERS, NO_HASH, hash_in_text
from trueward.agents.fraud.settings import parts_of
from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.entity_order import hash_in
from trueward.agents.fraud.store.records import Records
from trueward.models.features import cells
from trueward.models.features.rows import category_key, number_key

_EXACT_IN_A_CELL = 2**24


def entity_hashes(
    records: Records, field: str, hasher: Hasher, places: Callable[[str], dict[int, int | None]]
) -> Hashes:
    """One for each unpacked record, or 0 where it cannot be recovered. `places` is `places_of`.

    It can be for an entity, a personal value, text that was kept whole, a whole number below
    2**24, and an entity `a+b` whose parts can be.
    """
    found = [hash_in(record, places(field)) or NO_HASH for record in records.packed]
    for row, hashed in _from_cells(records, field, hasher):
        found[row] = hashed
    hashes = np.frombuffer(bytearray().join(found), np.uint64)
    if len(parts := parts_of(field)) > 1:
        of_parts = [entity_hashes(records, part, hasher, places) for part in parts]
        return np.where(hashes, hashes, hasher.joined(field, of_parts))
    return hashes


def _from_cells(records: Records, field: str, hasher: Hasher) -> Iterator[tuple[int, bytes]]:
    starts, keys, _ = records.rows
    of_value = hasher.fields[field].hashes
    numbers = cells.column(records.rows, number_key(field))
    for row in np.flatnonzero((abs(numbers) < _EXACT_IN_A_CELL) & (numbers % 1 == 0)).tolist():
        yield row, of_value[int(numbers[row])][:8]
    categories_before = np.append(0, np.cumsum(keys & 1, dtype=np.intp))
    for position in np.flatnonzero(keys == category_key(field)).tolist():
        row = int(np.searchsorted(starts, position, "right")) - 1
        texts = packing.stored_texts(records.packed[row], starts[row + 1] - starts[row])
        text = texts[categories_before[position] - categories_before[starts[row]]]
        if hashed := hash_in_text(text):
            yield row, hashed
        elif len(text.decode()) < KEPT_CHARACTERS:
            yield row, of_value[text.decode()][:8]
