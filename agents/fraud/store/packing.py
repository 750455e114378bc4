"""Records as the bytes that are stored under their ids, and back.

`header_codec` and `cell_codec` say what those bytes are, and `layouts` what records share.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from trueward.agents.fraud.features.values import TEXT_END, as_shown
from trueward.agents.fraud.labels import ANALYST, CHARGEBACK
from trueward.agents.fraud.store import bits, cell_codec, header_codec
from trueward.agents.fraud.store.header_codec import ENTITY_BYTES, FIELDS, Parts
from trueward.agents.fraud.store.layouts import LAYOUTS
from trueward.agents.fraud.store.records import HEADER, Headers, Records, rows_as_bytes
from trueward.agents.fraud.store.shared_texts import NOT_SHARED
from trueward.models.features.cells import only
from trueward.models.features.rows import CATEGORY_CODES, Rows, starts_of
from trueward.models.features.runs import gather, scatter
from trueward.streams.runtime.state import State, Store

_SHORT_SOURCES = {ANALYST: "A", CHARGEBACK: "C"}
"""Any other source is in lower case."""
_LONG_SOURCES = {short.encode(): source for source, short in _SHORT_SOURCES.items()}


class _Opened(NamedTuple):
    stored: bits.Buffer
    parts: Parts
    headers: Headers
    sources: bits.Bytes


def pack(records: Records, data: bits.Bytes, parts: Parts) -> list[bytes]:
    """Whole records, given their hashes and cells as bytes."""
    headers, starts = records.headers, np.zeros(len(records.headers) + 1, np.int64)
    named = map(_SHORT_SOURCES.get, records.sources, records.sources)
    sources = bits.as_array(TEXT_END.join(map(str.encode, named)) if any(records.sources) else b"")
    size = int(parts.ends[-1]) if len(headers) else 0
    out = bits.zeros(size + len(sources) + header_codec.MOST_BYTES * len(headers))
    joined = bits.padded([headers.view(np.uint8)], headers.nbytes)
    header_codec.write(FIELDS, joined, sources, data, parts, out, starts)
    return bits.split(out.data, starts)


def repack(records: Records) -> list[bytes]:
    """The bytes of unpacked records, with their headers and sources as they now are."""
    stored, parts, _, _ = _open(records.packed)
    return pack(records, stored.data, parts)


def unpack(ids: Sequence[bytes], packed: Sequence[bytes], source: State | Store) -> Records:
    """Leaves out any record whose layout has expired a moment before it, or has yet to catch up.

    On a Cluster, another process may see a commit's records before what it adds to their layout.
    """
    stored, parts, headers, sources = opened = _open(packed)
    cells, whole = _read_cells(opened, source)
    if cells is None:
        return unpack(list(compress(ids, whole)), list(compress(packed, whole)), source)
    lengths = ENTITY_BYTES * headers["entity_count"].astype(np.int64)
    entities = np.zeros((len(headers), headers["entity_count"].max(initial=0)), np.uint64)
    places = np.arange(len(headers)) * entities.shape[1] * ENTITY_BYTES
    hashes = gather(stored.data, parts.entities, lengths)
    scatter(entities.reshape(-1).view(np.uint8), places, lengths, hashes)

    starts, keys, values = cells.rows
    rows = Rows(starts, keys[: starts[-1]], values[: starts[-1]])
    texts = bits.split(cells.texts, cells.text_starts)
    _fill_in_codes(rows.values, cells)
    stated = sources.tobytes().split(TEXT_END)[:-1]
    in_full = {name: _LONG_SOURCES.get(name) or name.decode() for name in set(stated)}
    names = list(map(in_full.__getitem__, stated))
    slopes = cells.slopes[: starts[-1]].view(np.float32)
    return Records(ids, headers, entities, rows, slopes, list(packed), texts, names)


def shared_texts_in(packed: Sequence[bytes], state: State) -> dict[bytes, list[int]]:
    """By layout, the number of a shared text for each time that these records use one."""
    cells, whole = _read_cells(opened := _open(packed), state)
    if cells is None:
        return shared_texts_in(list(compress(packed, whole)), state)
    used, starts = defaultdict[bytes, list[int]](list), cells.rows.starts
    for row, name in enumerate(rows_as_bytes(opened.headers["layout"].copy())):
        numbers = cells.shared[starts[row] : starts[row + 1]]
        used[name] += numbers[numbers != NOT_SHARED].tolist()
    return {name: numbers for name, numbers in used.items() if numbers}


def headers_of(packed: Sequence[bytes]) -> Headers:
    return _open(packed).headers


def entity_bytes(record: bytes) -> bytes:
    is_old = record[2] < header_codec.CODED_CELLS
    start = header_codec.FORMAT_1_BYTES if is_old else header_codec.FRONT_BYTES
    return record[start : start + ENTITY_BYTES * record[1]]


def texts_of(records: Records, row: int) -> list[str]:
    """Of its categories, in the order of their cells. A personal value's is its masked form."""
    return list(map(as_shown, _each(records.texts[row])))


def texts_under(records: Records, key: int) -> Iterator[tuple[int, bytes]]:
    """The position and stored text of each record that has a category under a key."""
    starts, keys, _ = records.rows
    categories_before = starts_of(keys & 1)
    positions = np.flatnonzero(keys == key)
    rows = np.searchsorted(starts, positions, "right") - 1
    places = categories_before[positions] - categories_before[starts[rows]]
    for row, place in zip(rows.tolist(), places.tolist(), strict=True):
        yield row, _each(records.texts[row])[place]


def without(records: Records, gone: NDArray[np.bool_]) -> Records:
    """Unpacked records less some cells."""
    rows, headers, kept, texts = records.rows, records.headers.copy(), ~gone, []
    for own, start, end in zip(records.texts, rows.starts, rows.starts[1:], strict=False):
        stays = kept[start:end][rows.keys[start:end] & 1 == 1].tolist()
        texts.append(TEXT_END.join([*compress(_each(own), stays), b""]))
    reasons, places = rows.starts[:-1, None] + headers["reason_cells"], starts_of(kept.view("i1"))
    headers["reason_effects"] *= np.append(kept, False)[reasons]
    headers["reason_cells"] = places[reasons] - places[rows.starts[:-1, None]]
    headers["reason_cells"] *= headers["reason_effects"] != 0
    slopes = records.slopes[kept]
    return records._replace(headers=headers, rows=only(rows, kept), slopes=slopes, texts=texts)


def _open(packed: Sequence[bytes]) -> _Opened:
    stored, starts = bits.joined(packed)
    room = bits.zeros(HEADER.itemsize * len(packed))
    headers = np.frombuffer(room.data, HEADER, len(packed))
    parts = Parts(*np.empty((4, len(packed)), np.int64))
    sources = np.empty(2 * len(stored.data), np.uint8)
    end = header_codec.read(FIELDS, stored, starts, room, sources, parts)
    return _Opened(stored, parts, headers, sources[:end])


def _read_cells(
    opened: _Opened, source: State | Store
) -> tuple[cell_codec.Cells | None, list[bool]]:
    """The cells, or if any record lacks its layout, which of them have theirs."""
    names, of_records = np.unique(opened.headers["layout"], return_inverse=True)
    layouts = source.get(LAYOUTS, rows_as_bytes(names))
    if None in layouts:
        return None, [layouts[number] is not None for number in of_records]
    joined, bounds = bits.joined([layout or b"" for layout in layouts])
    spans, room = (bounds[of_records], bounds[of_records + 1]), len(opened.stored.data) // 2 + 256
    while True:
        starts, text_starts = np.zeros((2, len(of_records) + 1), np.int64)
        keys, values, slopes = np.empty((3, room), np.uint32)
        rows, texts = Rows(starts, keys, values.view(np.float32)), np.empty(8 * room, np.uint8)
        shared, is_whole = np.empty(room, np.int64), np.ones(len(of_records), np.bool_)
        counts, entries = np.zeros(2, np.int64), np.zeros(len(joined.data) // 4, np.int64)
        unhashed = cell_codec.Unhashed(
            counts, np.empty(room, "i8"), np.empty((room, 2), "i8"), entries
        )
        cells = cell_codec.Cells(rows, slopes, shared, texts, text_starts, unhashed, is_whole)
        if cell_codec.read(opened.stored, opened.parts, joined, *spans, cells):
            return (cells, []) if is_whole.all() else (None, is_whole.tolist())
        room *= 2


def _fill_in_codes(values: NDArray[np.float32], cells: cell_codec.Cells) -> None:
    """As `category_cell` makes them."""
    (cell_count, text_count), of_cells, spans, _ = cells.unhashed
    if cell_count:
        whole = cells.texts[: cells.text_starts[-1]].tobytes()
        texts = map(whole.__getitem__, map(slice, *spans[:text_count].T.tolist()))
        codes = (np.fromiter(map(xxh3_64_intdigest, texts), np.uint64) >> 11) % CATEGORY_CODES
        values[np.isnan(values)] = codes[of_cells[:cell_count] - 1]


def _each(texts: bytes) -> list[bytes]:
    return texts.split(TEXT_END)[:-1]
