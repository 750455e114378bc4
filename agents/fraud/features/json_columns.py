"""A batch of JSON objects as columns, with no Python object for a number or a repeated value.

A kernel follows the objects' punctuation to find where each value lies, and reads short decimals.
Every other value, and every key, is left to the JSON library, which reads a column in one call.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.streams.columnar import Coded, NestedColumns
from trueward.streams.events import MAX_EVENT_BYTES, parse_json, read_object
from trueward.streams.nesting import as_columns

FEWEST_BODIES = 32
"""Fewer are read sooner one by one."""

Bytes = NDArray[np.uint8]
Structs = NDArray[np.void]

_PATH = np.dtype([(name, "i8") for name in ("parent", "start", "end", "kinds")])
"""Its key lies from `start` to `end`. `kinds` has a bit for each. Path 0 is the whole event."""
_VALUE = np.dtype([("start", "i4"), ("end", "i4"), ("earlier", "i4"), ("number", "f8")])
"""`earlier` is a row that has the same value, or -1 for a null."""
_SEEN = np.dtype([("hashed", "i4"), ("row", "i4")])
_DECIMAL, _OBJECT, _OTHER = 1, 2, 4
_IRREGULAR, _NO_ROOM = -1, -2
_ROOM_FOR_PATHS, _MOST_BYTES = (48, 160, 640), 2**30

_NULL = b"null"
"""The data starts with this, which stands for every absent value."""
_PADDING = bytes(8)
"""A zero, which no JSON has, stops the reading at each body's end. A word may reach past it."""
_NULL_BYTES, _PADDING_BYTES = len(_NULL), len(_PADDING)
_STOP, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _POINT, _ZERO = b'\0 "\\,:-.0'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r"))
_IN_WORD = np.array([bytes([byte]).isalnum() or byte in b"+-." for byte in range(256)])
_POWERS = np.array([float(10**n) for n in range(19)])
_ODD = 0x1E3779B97F4A7C15


def read_columns(bodies: Sequence[bytes]) -> NestedColumns:
    """What `as_columns` gives, level by level. A refusal does not say which body is at fault."""
    sizes = list(map(len, bodies))
    fits = max(sizes) <= MAX_EVENT_BYTES and sum(sizes) < _MOST_BYTES
    return (fits and _scanned(bodies)) or as_columns(list(map(read_object, bodies)))


def _scanned(bodies: Sequence[bytes]) -> NestedColumns | None:
    """None if a body is unsound or repeats a key, or if they have too many paths between them."""
    text = bytearray([_STOP]).join([_NULL, *bodies, _PADDING])
    data = np.frombuffer(text, np.uint8)
    latest = np.zeros(4 << len(bodies).bit_length(), _SEEN)
    for room in _ROOM_FOR_PATHS:
        paths, table = np.zeros(room, _PATH), np.empty((room, len(bodies)), _VALUE)
        if (count := _scan(data, paths, table, latest)) != _NO_ROOM:
            break
    if count < 0:
        return None
    parents, starts, ends, kinds = zip(*paths[:count].tolist(), strict=True)
    keys = b",".join(map(text.__getitem__, map(slice, starts[1:], ends[1:])))
    names = ["", *parse_json(b"[%b]" % keys)]
    in_first = np.count_nonzero(table["start"][:count, 0])
    members: list[dict[str, Any]] = [{} for _ in range(count)]
    listed = np.empty(len(data) + (_NULL_BYTES + 1) * len(bodies), np.uint8)
    for path in (*range(1, in_first), *sorted(range(in_first, count), key=names.__getitem__)):
        if names[path] in (siblings := members[parents[path]]):
            return None
        if kinds[path] == _OBJECT:
            siblings[names[path]] = members[path]
        elif kinds[path] == _DECIMAL:
            siblings[names[path]] = table["number"][path].copy()
        else:
            codes = np.empty(len(bodies), np.intp)
            size = _list_values(data, table[path], codes, listed)
            siblings[names[path]] = Coded(parse_json(b"[%b]" % listed[1:size].tobytes()), codes)
    return members[0]


@kernel
def _scan(data: Bytes, paths: Structs, table: Structs, latest: Structs) -> int:
    """Fill a row of the table for each path, and return how many there are."""
    count, at = 0, _NULL_BYTES
    for row in range(table.shape[1]):
        inside, path, at = -1, -1, at + 1
        while True:
            # Keys mostly come in the same order, so the search starts after the last one.
            for _ in range(count):
                path = path + 1 if path + 1 < count else 0
                known = paths[path]
                if known.parent == inside and _same(data, at, known.start, known.end):
                    break
            else:
                if count == len(paths):
                    return _NO_ROOM
                path, count = count, count + 1
                known = paths[path]
                known.parent, known.start = inside, at
                known.end = _after_text(data, at) if path else at
                for each in table[path]:
                    each.start, each.end, each.earlier, each.number = 0, _NULL_BYTES, -1, np.nan
            if path:
                at = _after_spaces(data, at + paths[path].end - paths[path].start) + 1
                if _byte(data, at - 1) != _COLON:
                    return _IRREGULAR

            value, at = table[path, row], _after_spaces(data, at)
            if value.start:
                return _IRREGULAR
            value.start = at
            if _byte(data, at) == _OPEN_OBJECT:
                inside, kind, at = path, _OBJECT, at + 1
            else:
                kind, value.number, at = _read_value(data, at)
                if not path or at == value.start:
                    return _IRREGULAR
                value.end = at
            paths[path].kinds |= kind
            if kind:
                value.earlier = _earlier(data, table, path, row, latest) if kind == _OTHER else row

            needs_comma, at = kind != _OBJECT, _after_spaces(data, at)
            while inside >= 0 and _byte(data, at) == _CLOSE_OBJECT:
                table[inside, row].end, inside = at + 1, paths[inside].parent
                needs_comma, at = True, _after_spaces(data, at + 1)
            if inside < 0:
                break
            if needs_comma and _byte(data, at) != _COMMA:
                return _IRREGULAR
            at = _after_spaces(data, at + needs_comma)
            if _byte(data, at) != _QUOTE:
                return _IRREGULAR
        if _byte(data, at) != _STOP:
            return _IRREGULAR
    return count if at + 1 + _PADDING_BYTES == len(data) else _IRREGULAR


@kernel
def _list_values(data: Bytes, column: Structs, codes: NDArray[np.intp], listed: Bytes) -> int:
    """List the values that are no repeats, each after a comma, and return their size."""
    count, size, first_null = 0, 0, len(column)
    for row in range(len(column)):
        start, end, earlier = column[row].start, column[row].end, column[row].earlier
        if earlier < 0:
            earlier = first_null = min(first_null, row)
        if earlier < row:
            codes[row] = codes[earlier]
            continue
        codes[row], listed[size] = count, _COMMA
        for i in range(end - start):
            listed[np.uint64(size + 1 + i)] = _byte(data, start + i)
        count, size = count + 1, size + 1 + end - start
    return size


@helper
def _earlier(data: Bytes, table: Structs, path: int, row: int, latest: Structs) -> int:
    """A row with the same value, or else this one.

    `latest` has a row for each hash. It is only a guess, so no choice of values can slow this.
    """
    start, end, hashed = table[path, row].start, table[path, row].end, path
    for at in range(start, end, 8):
        hashed ^= _word(data, at, end - at)
        hashed = (hashed ^ hashed >> 32) * _ODD
    seen = latest[hashed >> 40 & len(latest) - 1]
    if seen.hashed == np.int32(hashed >> 16) and seen.row < row:
        other = table[path, seen.row]
        if other.end - other.start == end - start and _same(data, other.start, start, end):
            return int(seen.row)
    seen.hashed, seen.row = hashed >> 16, row
    return row


@helper
def _read_value(data: Bytes, start: int) -> tuple[int, float, int]:
    """The kind, number and end of a value that is no object. A null is of no kind."""
    if _byte(data, start) == _QUOTE or _byte(data, start) == _OPEN_LIST:
        at, depth = start, 0
        while _byte(data, at) != _STOP and (depth or at == start):
            byte = _byte(data, at)
            depth += (byte == _OPEN_LIST) - (byte == _CLOSE_LIST)
            at = _after_text(data, at) if byte == _QUOTE else at + 1
        return _OTHER, np.nan, at
    first = at = start + (_byte(data, start) == _MINUS)
    digits = point = 0
    while True:
        byte = _byte(data, at)
        if _ZERO <= byte <= _ZERO + 9:
            digits = 10 * digits + byte - _ZERO
        elif byte == _POINT and not point:
            point = at
        else:
            break
        at += 1
    whole, places = (point - first, at - point - 1) if point else (at - first, 0)
    is_json = (whole == 1 or (whole > 1 and _byte(data, first) != _ZERO)) and (places or not point)
    # Both sides of the division are exact, so it is rounded correctly. But -0 is no float.
    is_exact = at - first < len(_POWERS) and digits < 2**53 and (digits or point or first == start)
    if is_json and is_exact and not _IN_WORD[_byte(data, at)]:
        return _DECIMAL, digits / (_POWERS[places] if first == start else -_POWERS[places]), at
    while _IN_WORD[_byte(data, at)]:
        at += 1
    return 0 if at - start == _NULL_BYTES and _same(data, 0, start, at) else _OTHER, np.nan, at


@helper
def _after_text(data: Bytes, at: int) -> int:
    while True:
        at += 1
        byte = _byte(data, at)
        if byte == _QUOTE:
            return at + 1
        if byte == _STOP:
            return at
        if byte == _BACKSLASH and _byte(data, at + 1) != _STOP:
            at += 1


@helper
def _after_spaces(data: Bytes, at: int) -> int:
    while _byte(data, at) <= _SPACE and _IS_SPACE[_byte(data, at)]:
        at += 1
    return at


@helper
def _same(data: Bytes, at: int, start: int, end: int) -> bool:
    """Whether the bytes from `start` to `end` also come at `at`."""
    while start < end and _word(data, at, end - start) == _word(data, start, end - start):
        at, start = at + 8, start + 8
    return start >= end


@helper
def _word(data: Bytes, at: int, size: int) -> int:
    """So many bytes, up to eight. It compiles to one load."""
    word = 0
    for i in range(8):
        word |= _byte(data, at + i) << 8 * i
    return word << 8 * max(8 - size, 0)


@helper
def _byte(data: Bytes, at: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return np.int64(data[np.uint64(at)]).item()
