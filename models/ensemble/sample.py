"""A bounded sample of labelled rows, weighted to stand for all the recent ones.

This is priority sampling. A row's priority is its importance times its recency over a uniform
draw, and the highest stay. Frauds matter most, then honest rows that looked like fraud.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import kernel
from trueward.models.features import cells
from trueward.models.features.rows import Rows, number_key, starts_of
from trueward.models.features.runs import Places, gather
from trueward.models.strategic import Examples
from trueward.models.strategic.fields import mix_bits
from trueward.models.strategic.state import Floats

SIZE = 2**14
MEMORY_LABELS = 250_000.0
MEMORY_FRAUDS = 4_000.0
"""Recency falls by a factor of e over the longer of these two."""

TOTALS = np.dtype(
    [
        *((name, "<f8") for name in ("labels", "frauds", "clock")),
        ("bar", "<f8"),  # The highest priority that was turned away, as a logarithm.
        ("added", "<f8", 2),  # By label, since the trees were last fitted.
    ]
)
ENTRY = np.dtype(
    [
        ("priority", "<f8"),
        ("clock", "<f8"),
        ("position", "<f8"),
        ("added_at", "<f8"),
        ("seed", "<u8"),
        ("importance", "<f4"),
        ("cells", "<u2"),
        ("label", "i1"),
    ]
)
_CELL_BYTES = 4
_MARGIN = np.array([number_key("sample:margin")], np.uint32)
"""The key of a last cell that a row is kept with. The rows of format 1 lack it."""

Tags = Callable[[int], bytes]
"""Bytes to keep beside a row, by which its owner can find it again."""


class Weighted(NamedTuple):
    """In the order in which the labels came."""

    rows: Rows
    labels: NDArray[np.int8]
    weights: Floats
    added_at: Floats
    margins: Floats
    """The log-odds that each row was given, or NaN if that was before there were trees."""


class Snapshot(NamedTuple):
    """A copy of the sample that is quick to take, and that another thread can work on."""

    entries: NDArray[Any]
    bodies: list[bytes]
    bar: float

    def weighted(self) -> Weighted:
        slots = np.flatnonzero(self.entries["position"])
        slots = slots[np.argsort(self.entries["position"][slots])]
        entries, lengths = self.entries[slots], self.entries["cells"][slots].astype(np.int64)
        bodies = [self.bodies[slot] for slot in slots.tolist()]
        firsts = starts_of(np.fromiter(map(len, bodies), np.int64, len(bodies)))[:-1]
        joined, sizes = np.frombuffer(bytearray().join(bodies), np.uint8), _CELL_BYTES * lengths

        def cells_at(
            places: Places, counts: Places
        ) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
            keys, values = (
                gather(joined, p, _CELL_BYTES * counts) for p in (places, places + sizes)
            )
            return keys.view(np.uint32), values.view(np.float32)

        is_filled, margins = lengths > 0, np.full(len(slots), np.nan)
        last_keys, last_values = cells_at(firsts + sizes - _CELL_BYTES * is_filled, 1 * is_filled)
        has_margin = np.flatnonzero(is_filled)[last_keys == _MARGIN]
        margins[has_margin] = last_values[last_keys == _MARGIN]
        lengths[has_margin] -= 1
        rows = Rows(starts_of(lengths), *cells_at(firsts, lengths))
        log_weights = np.maximum(entries["clock"], self.bar - np.log(entries["importance"]))
        weights = np.exp(log_weights - log_weights.max())
        # The rarer class keeps weights near 1, so that the trees' penalties count its rows.
        weights /= min(weights[entries["label"] == label].mean() for label in (0, 1))
        return Weighted(rows, entries["label"], weights, entries["added_at"], margins)


class Sample:
    """Rows lie in numbered slots. An empty slot is all zeros, and no priority is below zero."""

    def __init__(self) -> None:
        self.totals = np.zeros(1, TOTALS)
        self.entries = np.zeros(SIZE, ENTRY)
        self._bodies = [b""] * SIZE
        self._changed: set[int] = set()

    @property
    def counts(self) -> NDArray[np.intp]:
        """Of honest and of fraud."""
        return np.bincount(self.entries["label"][self.entries["position"] > 0], minlength=2)

    def add(
        self, examples: Examples, scores: Floats, margins: Floats, now: float, tags: Tags
    ) -> None:
        """Offer labelled rows. A correction takes the place of the row with the other label."""
        totals = self.totals[0]
        self.take_back(examples.seeds, examples.previous)
        offered = np.zeros(len(scores), ENTRY)
        _prioritise(self.totals, examples.labels, examples.seeds, scores, offered)
        chosen = np.flatnonzero(offered["priority"] > totals["bar"])
        if not len(chosen):
            return
        priorities = np.concatenate([self.entries["priority"], offered["priority"][chosen]])
        lowest = np.flatnonzero(priorities == 0)[: len(chosen)]
        if len(lowest) < len(chosen):
            lowest = np.argpartition(priorities, len(chosen) - 1)[: len(chosen)]
        totals["bar"] = max(totals["bar"], priorities[lowest].max())
        slots = lowest[lowest < SIZE]
        chosen = np.delete(chosen, lowest[lowest >= SIZE] - SIZE)
        rows = cells.with_numbers(cells.take(examples.rows, chosen), _MARGIN, margins[chosen, None])
        offered["added_at"], offered["cells"][chosen] = now, rows.lengths
        self.entries[slots] = offered[chosen]
        totals["added"] += np.bincount(examples.labels[chosen], minlength=2)
        keys, values = rows.keys.tobytes(), rows.values.tobytes()
        bounds = pairwise((_CELL_BYTES * rows.starts).tolist())
        for slot, i, (start, end) in zip(slots.tolist(), chosen.tolist(), bounds, strict=True):
            self._bodies[slot] = keys[start:end] + values[start:end] + tags(i)
        self._changed.update(slots.tolist())

    def take_back(self, seeds: NDArray[np.uint64], labels: NDArray[np.int8]) -> None:
        """Drop a row with each seed and label, if there is one. A label of -1 is none."""
        for i in np.flatnonzero(labels >= 0).tolist():
            twins = np.flatnonzero(self.entries["seed"] == seeds[i])
            twins = twins[self.entries["position"][twins] > 0]
            self.drop(twins[self.entries["label"][twins] == labels[i]][:1])

    def drop(self, slots: NDArray[np.intp]) -> int:
        """Empty some slots. Returns how many of them held a row."""
        held = slots[self.entries["position"][slots] > 0].tolist()
        self.entries[held] = np.zeros(1, ENTRY)
        for slot in held:
            self._bodies[slot] = b""
        self._changed.update(held)
        return len(held)

    def tagged(self, tag: bytes) -> NDArray[np.intp]:
        starts = (2 * _CELL_BYTES * self.entries["cells"].astype(np.int64)).tolist()
        return np.flatnonzero([tag in b[n:] for b, n in zip(self._bodies, starts, strict=True)])

    def snapshot(self) -> Snapshot:
        return Snapshot(self.entries.copy(), self._bodies.copy(), float(self.totals[0]["bar"]))

    def changes(self) -> list[tuple[int, bytes | None]]:
        """The slots that have changed since the last call, as `load` takes them."""
        slots = sorted(self._changed)
        self._changed.clear()
        return self._packed(slots) if slots else []

    def rows(self) -> dict[int, bytes]:
        return {slot: row for slot, row in self._packed(list(range(SIZE))) if row}

    def _packed(self, slots: list[int]) -> list[tuple[int, bytes | None]]:
        headers = self.entries[slots].view(f"V{ENTRY.itemsize}").tolist()
        blank = bytes(ENTRY.itemsize)
        return [
            (slot, header + self._bodies[slot] if header != blank else None)
            for slot, header in zip(slots, headers, strict=True)
        ]

    def load(self, stored: Mapping[int, bytes], *, saved: bool = True) -> None:
        """Fill slots. Unless `saved`, they count as changes."""
        size = ENTRY.itemsize
        headers = b"".join([value[:size] for value in stored.values()])
        self.entries[list(stored)] = np.frombuffer(headers, ENTRY)
        for slot, value in stored.items():
            self._bodies[slot] = value[size:]
        if not saved:
            self._changed.update(stored)


@kernel
def _prioritise(
    all_totals: NDArray[np.void],
    labels: NDArray[np.int8],
    seeds: NDArray[np.uint64],
    scores: Floats,
    offered: NDArray[np.void],
) -> None:
    totals = all_totals[0]
    for i in range(len(labels)):
        totals["labels"] += 1
        totals["frauds"] += labels[i]
        rate = (totals["frauds"] + 1) / (totals["labels"] + 1)
        totals["clock"] += min(1 / MEMORY_LABELS, rate / MEMORY_FRAUDS)
        bits = mix_bits(mix_bits(np.uint64(totals["labels"])) + seeds[i])
        uniform = (float(bits >> np.uint64(11)) + 1) / 2**53
        entry = offered[i]
        entry["importance"] = importance = 1.0 if labels[i] else min(rate + scores[i], 1.0)
        # The constant keeps every priority above that of an empty slot.
        entry["clock"] = 100 + totals["clock"]
        entry["priority"] = entry["clock"] + np.log(importance / uniform)
        entry["position"], entry["seed"], entry["label"] = totals["labels"], seeds[i], labels[i]
