"""Many entities' series in one array, so that kernels can work on them in place."""

from collections.abc import Sequence

import numpy as np

from trueward.models.compiled import kernel
from trueward.models.features import aggregates, series
from trueward.models.features.aggregates import Floats, Hashes, Places
from trueward.models.features.series import ITEM, SPAN, Items
from trueward.models.features.slots import with_room

NO_FRAUDS = np.zeros(0, np.uint64)
_UNREAD, _NO_QUERIES = np.zeros(1, aggregates.COLUMN), np.zeros(0, aggregates.QUERY)
_ITEM_BYTES = ITEM.itemsize


class Arena:
    """Each entity has a numbered slot. One that outgrows its span moves to the end."""

    def __init__(self) -> None:
        self.items, self.spans = np.empty(0, ITEM), np.zeros(0, SPAN)
        self.used = 0

    def put(self, slots: Places, packed: Sequence[bytes]) -> None:
        """Give each slot a run of items, in place of any that it had."""
        items = np.frombuffer(bytearray().join(packed), ITEM)
        self.spans = with_room(self.spans, slots.max(initial=-1) + 1)
        self.items = with_room(self.items, self.used + len(items))
        sizes = np.fromiter(map(len, packed), np.int64, len(packed))
        self.used = _put(self.items, self.spans, slots, items, sizes, self.used)

    def compact(self, slots: Places) -> None:
        """Keep only these slots, and close the gaps between them."""
        slots = slots[self.spans["start"][slots].argsort()]
        wanted = self.spans["capacity"][slots]
        _move(self.items, self.spans, slots, wanted, 0)
        self.used = int(wanted.sum())

    def packed(self, slots: Places) -> list[bytes]:
        """What `put` takes."""
        items = np.empty(self.spans["size"][slots].sum(), ITEM)
        _pack(self.items, self.spans, slots, items, ends := np.empty_like(slots))
        return _split(items, ends)

    def apply(self, slots: Places, owners: Places, changes: Items, retention: float) -> None:
        """Make each change to the slot that `owners` gives the place of."""
        self.observe(
            slots, owners[:, None], changes[:, None], _UNREAD, _NO_QUERIES, NO_FRAUDS, retention
        )

    def observe(
        self,
        slots: Places,
        owners: Places,
        changes: Items,
        columns: Items,
        queries: Items,
        frauds: Hashes,
        retention: float,
    ) -> Floats:
        """As `aggregates.observe`, where `owners` has places in `slots`, or -1."""
        wanted = np.zeros_like(slots)
        extra = _measure(self.spans, slots, owners, changes, wanted)
        self.items = with_room(self.items, self.used + extra)
        _move(self.items, self.spans, slots, wanted, self.used)
        self.used += extra
        answers = np.full((len(changes), len(queries)), np.nan)
        theirs = np.append(slots, -1)[owners]
        aggregates.observe(
            self.items, self.spans, theirs, changes, columns, queries, frauds, retention, answers
        )
        return answers

    def latest_values(self, slots: Places, key: int) -> Hashes:
        found = np.zeros((len(slots), aggregates.LINKS), np.uint64)
        aggregates.latest_values(self.items, self.spans, slots, key, found)
        return found.ravel()


def by_owner(owners: Places, changes: Items, count: int) -> list[bytes]:
    """The bytes of each owner's changes, in order, without those that have a count of 0."""
    grouped, ends = np.empty(changes.size, ITEM), np.zeros(count, np.int64)
    _group(owners.ravel(), changes.ravel(), grouped, ends)
    return _split(grouped, ends)


def _split(items: Items, ends: Places) -> list[bytes]:
    bounds = [0, *(ends * ITEM.itemsize).tolist()]
    whole = items.view(np.uint8)[: bounds[-1]].tobytes()
    return list(map(whole.__getitem__, map(slice, bounds, bounds[1:])))


@kernel
def _put(items: Items, spans: Items, slots: Places, new: Items, sizes: Places, free: int) -> int:
    """`sizes` count bytes. Returns where the free items now start."""
    for i in range(len(new)):
        items[free + i] = new[i]
    for k in range(len(slots)):
        span, size = spans[slots[k]], sizes[k] // _ITEM_BYTES
        span["start"], span["size"], span["capacity"], span["shrunk"] = free, size, size, 0
        free += size
    return free


@kernel
def _measure(spans: Items, slots: Places, owners: Places, changes: Items, wanted: Places) -> int:
    """Note the new capacity of each slot that must move, and return their sum."""
    for i in range(owners.shape[0]):
        for j in range(owners.shape[1]):
            if owners[i, j] >= 0:
                wanted[owners[i, j]] += changes[i, j]["count"] > 0
    total = 0
    for k in range(len(slots)):
        span = spans[slots[k]]
        needed = series.room_for(span["size"], wanted[k])
        wanted[k] = needed + needed // 2 if wanted[k] and needed > span["capacity"] else 0
        total += wanted[k]
    return total


@kernel
def _move(items: Items, spans: Items, slots: Places, wanted: Places, free: int) -> None:
    for k in range(len(slots)):
        if wanted[k]:
            span = spans[slots[k]]
            for i in range(span["size"]):
                items[free + i] = items[span["start"] + i]
            span["start"], span["capacity"] = free, wanted[k]
            free += wanted[k]


@kernel
def _pack(items: Items, spans: Items, slots: Places, packed: Items, ends: Places) -> None:
    end = 0
    for k in range(len(slots)):
        span = spans[slots[k]]
        for i in range(span["start"], span["start"] + span["size"]):
            packed[end] = items[i]
            end += items[i]["time"] < np.inf
        ends[k] = end


@kernel
def _group(owners: Places, changes: Items, grouped: Items, ends: Places) -> None:
    """A counting sort."""
    for i in range(len(owners)):
        if owners[i] >= 0 and changes[i]["count"]:
            ends[owners[i]] += 1
    start = 0
    for k in range(len(ends)):
        ends[k], start = start, start + ends[k]
    for i in range(len(owners)):
        if owners[i] >= 0 and changes[i]["count"]:
            grouped[ends[owners[i]]] = changes[i]
            ends[owners[i]] += 1
