"""What many records share: their cells' keys, the usual slope of each, and common texts.

A process has one open layout, which only grows, and which serves any number of batches. It counts
the records that use each text, so that erasing the last of them erases the text too.

A stored layout is its numbers of cells and texts, the cells, an entry for each text, and the texts.
One of format 1 is only the cells of one batch.
"""

import struct
from itertools import count

import numpy as np
from msgspec import msgpack
from xxhash import xxh32_digest

from trueward.agents.fraud.store import bits, cell_codec, shared_texts
from trueward.agents.fraud.store.cell_codec import Words
from trueward.agents.fraud.store.header_codec import CODED_CELLS, Parts
from trueward.agents.fraud.store.records import Records, as_kept
from trueward.agents.fraud.store.shared_texts import ENTRY
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table
from trueward.streams.runtime.timers import TimerQueue

LAYOUTS = Table("layouts")
RELEASE = "release-texts"

_OPEN = Table("open-layouts")
"""The open layouts: when each was last used, and its texts' uses, which join it at closing."""
_MOST_RECORDS, _MOST_KEYS = 2**14, 1024
_LIVES_PER_RETENTION = 100
_SLOPE_BITS_PER_BYTE = 64
"""Once slopes that differ have taken eight times a layout's size, a new one is worth its cost."""

_counts, _time = struct.Struct("<II"), struct.Struct("<d")


class _Layout:
    def __init__(self, name: bytes, opened: float, before: "_Layout | None") -> None:
        self.name, self.opened = name, opened
        self.texts: shared_texts.SharedTexts = shared_texts.empty(before.texts if before else None)
        self.keys, self._slopes = np.zeros((2, 0), np.uint32)
        self._order = np.zeros(0, np.int64)
        self._records = self._slope_bits = 0

    @property
    def size(self) -> int:
        texts = int(self.texts.counts[0])
        return 8 + 8 * len(self.keys) + ENTRY.itemsize * texts + int(self.texts.starts[texts])

    @property
    def is_spent(self) -> bool:
        is_full = self._records >= _MOST_RECORDS or len(self.keys) > _MOST_KEYS
        return is_full or self._slope_bits > _SLOPE_BITS_PER_BYTE * (self.size + 1000)

    def code(self, records: Records, may_share: bool) -> tuple[bits.Bytes, Parts]:
        rows, slopes = records.rows, as_kept(records.slopes).view(np.uint32)
        places = self._places_of(rows.keys, slopes)
        entities = np.ascontiguousarray(records.entities).view(np.uint8)
        texts = bits.as_array(b"".join(records.texts))
        out = bits.zeros(
            entities.size + len(texts) + cell_codec.MOST_BYTES * (len(places) + rows.size)
        )
        parts = Parts(*np.full((4, rows.size), CODED_CELLS))
        self._slope_bits += cell_codec.write(
            entities, rows, slopes, texts, places, self._slopes, self.texts, may_share, out, parts
        )
        self._records += rows.size
        return out.data, parts

    def _places_of(self, keys: Words, slopes: Words) -> Words:
        """Each key's place in the layout. A new key is added, with the slope of its first cell."""
        places, at = np.empty_like(keys), 0
        while (at := cell_codec.find_places(self.keys, self._order, keys, places, at)) < len(keys):
            some = keys[at : at + _MOST_KEYS + len(self.keys)]
            distinct, firsts = np.unique(some, return_index=True)
            new = at + np.sort(firsts[~np.isin(distinct, self.keys)])
            self.keys = np.append(self.keys, keys[new])
            self._slopes, self._order = np.append(self._slopes, slopes[new]), self.keys.argsort()
        return places

    def as_bytes(self) -> bytes:
        entries = np.zeros(self.texts.counts[0], ENTRY)
        entries["end"] = self.texts.starts[1 : len(entries) + 1]
        texts = self.texts.data[: self.texts.starts[len(entries)]]
        arrays = np.column_stack([self.keys, self._slopes]), entries, texts
        return _counts.pack(len(self.keys), len(entries)) + b"".join(a.tobytes() for a in arrays)


class Layouts:
    """One process's layouts: it codes records by the open one, and closes and expires them."""

    def __init__(self, store: Store, shards: Shards, retention: float) -> None:
        self._closed = TimerQueue("retained-layouts", store, shards)
        # A text can outlast its own transaction by this long.
        self._life = min(DAY, retention / _LIVES_PER_RETENTION)
        self._current: _Layout | None = None
        self._open: dict[bytes, bytes] = {}
        for shard in sorted(shards.owned):
            self._open |= store.get_all(Table(_OPEN.name, shard))

    def code(self, records: Records, may_share: bool, state: State) -> tuple[bits.Bytes, Parts]:
        """The records' hashes and cells as bytes. Their headers get the name of the layout."""
        layout = self._current
        if not layout or not self._is_usable(layout, state.now):
            self._close(state)
            layout = self._current = _Layout(_unused_name(state), state.now, layout)
        size = layout.size if self._open else 0
        coded = layout.code(records, may_share)
        if layout.size > size:
            state.put(LAYOUTS, [(layout.name, layout.as_bytes())])
        uses = layout.texts.uses[: layout.texts.counts[0]]
        self._open[layout.name] = _time.pack(state.now) + uses.tobytes()
        state.put(_OPEN, self._open.items())
        records.headers["layout"] = int.from_bytes(layout.name, "little")
        return coded

    def release(self, name: bytes, numbers: list[int], state: State) -> None:
        """Take back uses of a layout's texts, and blank each text that has none left."""
        if (shard := state.shards.of(name)) not in state.shards.owned:
            state.send(shard, Event(RELEASE, msgpack.encode((name, numbers)), state.now))
            return
        if name in self._open:
            self._close(state)
        if stored := state.get(LAYOUTS, [name])[0]:
            entries, texts = _texts_in(layout := bytearray(stored))
            np.subtract.at(entries["uses"], numbers, 1)
            texts[np.repeat(entries["uses"] == 0, np.diff(entries["end"], prepend=0))] = 0
            state.put(LAYOUTS, [(name, bytes(layout))])

    def receive(self, event: Event, state: State) -> None:
        self.release(*msgpack.decode(event.body, type=tuple[bytes, list[int]]), state)

    def forget(self, state: State, used_by: float) -> bool:
        """Delete some of the layouts last used no later than a time. True if there were any."""
        if any(_time.unpack_from(entry)[0] <= used_by for entry in self._open.values()):
            self._close(state)
        state.delete(LAYOUTS, due := self._closed.take(state, used_by))
        return bool(due)

    def _is_usable(self, layout: _Layout, now: float) -> bool:
        return (
            layout.name in self._open and not layout.is_spent and now < layout.opened + self._life
        )

    def _close(self, state: State) -> None:
        """Close this process's layout, or those that earlier owners of its shards left open."""
        names = list(self._open)
        for name, stored in zip(names, state.get(LAYOUTS, names), strict=True):
            entry, layout = self._open.pop(name), bytearray(stored or b"")
            _texts_in(layout)[0]["uses"] = np.frombuffer(entry, "<u2", offset=_time.size)
            state.put(LAYOUTS, [(name, bytes(layout))])
            self._closed.add(state, [name], _time.unpack_from(entry)[0])
        state.delete(_OPEN, names)


def _texts_in(layout: bytearray) -> tuple[np.ndarray, bits.Bytes]:
    """Views of a stored layout's entries and texts."""
    cells, texts = _counts.unpack_from(layout)
    rest = np.frombuffer(layout, np.uint8)[_counts.size + 8 * cells :]
    return rest[: ENTRY.itemsize * texts].view(ENTRY), rest[ENTRY.itemsize * texts :]


def _unused_name(state: State) -> bytes:
    """A new layout's name, in an owned shard. Every record holds it, so half its bytes are zero."""
    names = (xxh32_digest(_time.pack(state.now), seed) + bytes(4) for seed in count())
    ours = (name for name in names if state.shards.of(name) in state.shards.owned)
    return next(name for name in ours if not state.get(LAYOUTS, [name])[0])
