"""Records as the bytes that are stored under their ids.

Those are a `HEADER`, its entities' hashes, its cells' values, its categories' texts, its label's
source if that has one and, once it has been learned from, the second at which its label was
counted, in digits. The cells' keys and slopes are its *layout*, which is stored once for all in a
batch that share it.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import add

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from trueward.agents.fraud.features.values import TEXT_END, as_shown
from trueward.agents.fraud.store.records import HEADER, NO_LABEL, Headers, Records, rows_as_bytes
from trueward.models.features.cells import of_rows, only, run_starts
from trueward.models.features.rows import Rows, starts_of
from trueward.models.features.runs import Places, gather, scatter
from trueward.streams.runtime.state import State, Store, Table

LAYOUTS = Table("layouts")

_LAYOUT_CELL = np.dtype([("key", "<u4"), ("slope", "<f4")])
_HEADER_BYTES = HEADER.itemsize
_ENTITY_BYTES = 8
_VALUE_BYTES = 4
_SOURCE_END, _FORCED = b"\xfe", b"\xfd"  # UTF-8 has neither.


def pack(records: Records, texts: list[bytes], state: State) -> tuple[list[bytes], list[bytes]]:
    """Store the layouts. Returns the records' bytes, and the keys of the layouts."""
    _, headers, entities, rows, _, _ = records
    layouts = _store_layouts(records, state)
    fronts = np.full(rows.size, _HEADER_BYTES + _ENTITY_BYTES * entities.shape[1])
    lengths = _VALUE_BYTES * rows.lengths
    starts = starts_of(fronts + lengths)
    data = np.empty(starts[-1], np.uint8)
    both = np.hstack([headers.view(np.uint8).reshape(rows.size, -1), entities.view(np.uint8)])
    scatter(data, starts[:-1], fronts, both)
    scatter(data, starts[:-1] + fronts, lengths, rows.values)
    packed = _split(data, starts)
    return list(map(add, packed, texts)) if texts else packed, layouts


def unpack(ids: Sequence[bytes], packed: Sequence[bytes], source: State | Store) -> Records:
    """Leaves out any record that is expiring, and whose layout has gone a moment before it."""
    data, starts = _joined(packed)
    headers = _headers(data, starts)
    names, of_records = np.unique(headers["layout"], return_inverse=True)
    layouts = source.get(LAYOUTS, rows_as_bytes(names))
    if None in layouts:
        whole = [layouts[number] is not None for number in of_records]
        return unpack(list(compress(ids, whole)), list(compress(packed, whole)), source)
    layout_data, layout_starts = _joined([layout or b"" for layout in layouts])
    cells, cell_starts = layout_data.view(_LAYOUT_CELL), layout_starts // _LAYOUT_CELL.itemsize
    sizes = np.diff(cell_starts)[of_records]

    firsts = starts[:-1] + _HEADER_BYTES
    lengths = _ENTITY_BYTES * headers["entity_count"].astype(np.int64)
    entities = np.zeros((len(headers), headers["entity_count"].max(initial=0)), np.uint64)
    places = np.arange(len(headers)) * entities.shape[1] * _ENTITY_BYTES
    scatter(entities.reshape(-1).view(np.uint8), places, lengths, gather(data, firsts, lengths))
    values = gather(data, firsts + lengths, _VALUE_BYTES * sizes).view(np.float32)
    rows = Rows(starts_of(sizes), of_rows(cells["key"], cell_starts, of_records), values)
    slopes = of_rows(cells["slope"], cell_starts, of_records)
    return Records(ids, headers, entities, rows, slopes, list(packed))


def repack(records: Records) -> list[bytes]:
    """The bytes of unpacked records, with their headers as they now are."""
    data, starts = _joined(records.packed)
    scatter(data, starts[:-1], np.full(len(records.headers), _HEADER_BYTES), records.headers)
    return _split(data, starts)


def headers_of(packed: Sequence[bytes]) -> Headers:
    return _headers(*_joined(packed))


def entity_bytes(record: bytes) -> bytes:
    return record[_HEADER_BYTES : _HEADER_BYTES + _ENTITY_BYTES * record[1]]


def texts_of(record: bytes, cell_count: int) -> list[str]:
    """Of its categories, in the order of their cells. A personal value's is its masked form."""
    return list(map(as_shown, stored_texts(record, cell_count)))


def stored_texts(record: bytes, cell_count: int) -> list[bytes]:
    return _tail(record, cell_count)[:-1]


def texts_under(records: Records, key: int) -> Iterator[tuple[int, bytes]]:
    """The position and stored text of each record that has a category under a key."""
    starts, keys, _ = records.rows
    categories_before = starts_of(keys & 1)
    positions = np.flatnonzero(keys == key)
    rows = np.searchsorted(starts, positions, "right") - 1
    for position, row in zip(positions.tolist(), rows.tolist(), strict=True):
        texts = stored_texts(records.packed[row], starts[row + 1] - starts[row])
        yield row, texts[categories_before[position] - categories_before[starts[row]]]


def without(records: Records, gone: NDArray[np.bool_]) -> tuple[Records, list[bytes]]:
    """Unpacked records less some cells, and for `pack`, their other texts and their notes."""
    rows, headers, kept, tails = records.rows, records.headers.copy(), ~gone, []
    for record, start, end in zip(records.packed, rows.starts, rows.starts[1:], strict=False):
        stays = kept[start:end][rows.keys[start:end] & 1 == 1].tolist()
        tails.append(TEXT_END.join(compress(_tail(record, end - start), [*stays, True])))
    reasons, places = rows.starts[:-1, None] + headers["reason_cells"], starts_of(kept.view("i1"))
    headers["reason_effects"] *= np.append(kept, False)[reasons]
    headers["reason_cells"] = places[reasons] - places[rows.starts[:-1, None]]
    headers["reason_cells"] *= headers["reason_effects"] != 0
    left = records._replace(headers=headers, rows=only(rows, kept), slopes=records.slopes[kept])
    return left, tails


def note_counted(records: Records, chosen: Places, now: float) -> None:
    """Note in the bytes of some records, not yet saved, that their labels are counted now.

    Call it before their `learned` changes, since only those that were learned have a time to drop.
    """
    packed, lengths, digits = records.packed, records.rows.lengths, b"%d" % now
    for i in chosen[records.headers["learned"][chosen] != NO_LABEL].tolist():
        packed[i] = packed[i].removesuffix(_label_notes(packed[i], lengths[i])[2])
    for i in chosen.tolist():
        packed[i] += digits


def counted_at(records: Records, chosen: Places) -> NDArray[np.float64]:
    """NaN where no time was noted, as in format 1."""
    lengths = records.rows.lengths
    notes = (_label_notes(records.packed[i], lengths[i]) for i in chosen)
    return np.array([float(digits or "nan") for _, _, digits in notes])


def source_of(record: bytes, cell_count: int) -> tuple[str, bool]:
    """Of its label, and whether that was forced."""
    source = _label_notes(record, cell_count)[0]
    return source.removeprefix(_FORCED).decode(), source.startswith(_FORCED)


def note_source(records: Records, row: int, source: str, forced: bool) -> None:
    """Note it in the bytes of a record that is not yet saved."""
    record, starts = records.packed[row], records.rows.starts
    notes = _label_notes(record, starts[row + 1] - starts[row])
    new = _FORCED * forced + source.encode() + _SOURCE_END * bool(source or forced)
    records.packed[row] = record.removesuffix(b"".join(notes)) + new + notes[2]


def _label_notes(record: bytes, cell_count: int) -> tuple[bytes, bytes, bytes]:
    return _tail(record, cell_count)[-1].rpartition(_SOURCE_END)


def _tail(record: bytes, cell_count: int) -> list[bytes]:
    start = _HEADER_BYTES + _ENTITY_BYTES * record[1] + _VALUE_BYTES * cell_count
    return record[start:].split(TEXT_END)


def _store_layouts(records: Records, state: State) -> list[bytes]:
    starts, keys, _ = records.rows
    # Neighbours mostly share a layout, so only the first of each run is looked at.
    firsts = run_starts(starts, keys, records.slopes)
    bounds = starts_of(starts[firsts + 1] - starts[firsts])
    cells = np.empty(bounds[-1], _LAYOUT_CELL)
    cells["key"], cells["slope"] = (of_rows(a, starts, firsts) for a in (keys, records.slopes))
    layouts = _split(cells.view(np.uint8), bounds * _LAYOUT_CELL.itemsize)
    names = {layout: _layout_name(layout, state) for layout in dict.fromkeys(layouts)}
    of_runs = np.frombuffer(b"".join(map(names.__getitem__, layouts)), np.uint64)
    records.headers["layout"] = np.repeat(of_runs, np.diff(firsts, append=records.rows.size))
    state.put(LAYOUTS, zip(names.values(), names, strict=True))
    return list(names.values())


def _layout_name(layout: bytes, state: State) -> bytes:
    """A name of this batch's own, so that it expires with it, in a shard that may be written."""
    content = layout + state.now.hex().encode()
    names = (xxh3_64_digest(content, seed) for seed in count())
    return next(n for n in names if state.shards.of(n) in state.shards.owned)


def _headers(data: NDArray[np.uint8], starts: Places) -> Headers:
    return gather(data, starts[:-1], np.full(len(starts) - 1, _HEADER_BYTES)).view(HEADER)


def _joined(parts: Sequence[bytes]) -> tuple[NDArray[np.uint8], Places]:
    lengths = np.fromiter(map(len, parts), np.int64, len(parts))
    return np.frombuffer(bytearray().join(parts), np.uint8), starts_of(lengths)


def _split(data: NDArray[np.uint8], starts: Places) -> list[bytes]:
    lengths = starts[1:] - starts[:-1]
    if len(data) and (lengths == lengths[0]).all():
        return rows_as_bytes(data.reshape(len(lengths), -1))
    whole, bounds = data.tobytes(), starts.tolist()
    return list(map(whole.__getitem__, map(slice, bounds, bounds[1:])))
