"""Gives each entity a slot: its row in the arrays that hold entities' history in memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import kernel

Hashes = NDArray[np.uint64]
Places = NDArray[np.int64]

_ENTRY = np.dtype([("hash", "<u8"), ("slot", "<i4"), ("place", "<i4")], align=True)
"""`place` is among the distinct entities of the last call that had it."""


class Distinct(NamedTuple):
    """A batch's entities, each once, in the order that they first came."""

    hashes: Hashes
    slots: Places
    owners: Places
    """For each hash as it was given, its place among these, or -1."""


class Slots:
    """A hash table with linear probing. Slots count up from 0, and a hash of 0 is no entity."""

    def __init__(self) -> None:
        self.count, self._table = 0, np.zeros(16, _ENTRY)

    def assign(self, entities: Hashes) -> Distinct:
        if (needed := 2 * (self.count + entities.size)) > len(self._table):
            known = self.hashes()
            self.count, self._table = 0, np.zeros(1 << needed.bit_length(), _ENTRY)
            self._look_up(known, True)
        return self._look_up(entities, True)

    def find(self, entities: Hashes) -> Distinct:
        """Only those that have a slot."""
        return self._look_up(entities, False)

    def hashes(self) -> Hashes:
        """By slot."""
        used = self._table.compress(self._table["hash"] != 0)
        hashes = np.empty(self.count, np.uint64)
        hashes[used["slot"]] = used["hash"]
        return hashes

    def _look_up(self, entities: Hashes, assigns: bool) -> Distinct:
        size = entities.size
        room = Distinct(np.empty(size, "u8"), np.empty(size, np.int64), np.empty(size, np.int64))
        found, self.count = _look_up(self._table, self.count, assigns, entities.flatten(), *room)
        return Distinct(
            room.hashes[:found], room.slots[:found], room.owners.reshape(entities.shape)
        )


def with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array if it has so many rows, or else a longer copy that ends in zeros."""
    if size <= len(array):
        return array
    larger = np.zeros((2 * size, *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return larger


@kernel
def _look_up(
    table: NDArray[Any],
    count: int,
    assigns: bool,
    entities: Hashes,
    hashes: Hashes,
    slots: Places,
    owners: Places,
) -> tuple[int, int]:
    """Fill the last three. Returns how many are distinct, and how many slots there now are."""
    found, mask = 0, len(table) - 1
    for i in range(len(entities)):
        entity, at = entities[i], np.int64(entities[i]) & mask
        while table[at]["hash"] and table[at]["hash"] != entity:
            at = at + 1 & mask
        entry = table[at]
        if assigns and entity and not entry["hash"]:
            entry["hash"], entry["slot"] = entity, count
            count += 1
        if entry["hash"] and (entry["place"] >= found or hashes[entry["place"]] != entity):
            entry["place"], hashes[found], slots[found] = found, entity, entry["slot"]
            found += 1
        owners[i] = entry["place"] if entry["hash"] else -1
    return found, count
