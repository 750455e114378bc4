"""A record's header as it is stored: each field in the bits that it needs, and one if it is blank.

A record starts with its kind, its number of entities and its form, a byte each. Then come its
entities' hashes, its header with its label's source, and from the next whole byte, its cells.
Format 1 had the whole header first, with the decision where the form now is. Such a header, alone
or with a `HEADER`'s later fields, is read too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store import bits
from trueward.agents.fraud.store.bits import Buffer, Bytes
from trueward.agents.fraud.store.records import HEADER, NO_LABEL, SCORE_DECIMALS
from trueward.models.compiled import helper, kernel
from trueward.models.features.runs import Places

Fields = NDArray[Any]

CODED_CELLS, PLAIN_CELLS = 0x80, 0x81
"""The forms. A record of format 1 keeps its plain cells when its header is stored again."""
FRONT_BYTES, ENTITY_BYTES = 3, 8
_DESCRIBED: dict[str, Any] = dict(HEADER.fields or ())
FORMAT_1_BYTES: int = _DESCRIBED["counted_at"][1]
MOST_BYTES = 2 * HEADER.itemsize
"""Of a front and a header, without entities and source."""

_WHOLE, _RANDOM, _SCORE, _TIME, _SECOND = range(5)
_KINDS = {"fingerprint": _RANDOM, "scored_at": _RANDOM, "score": _SCORE}
_KINDS |= {"time": _TIME, "labelled_at": _TIME, "counted_at": _SECOND}
_BLANKS = {"label": NO_LABEL, "learned": NO_LABEL, "labelled_at": -np.inf}
_FIELD = np.dtype([(name, np.int64) for name in ("kind", "at", "width", "prefix", "blank")])
_HEADER_BYTES = HEADER.itemsize
_SCORE_UNITS = 10.0**SCORE_DECIMALS
_FRACTION_BITS = 22
"""Of a second, in a float that holds a time of this century."""


def _fields() -> Fields:
    """Each number's kind, place, width and blank bits. Times need `scored_at`, so come last."""
    found = []
    for name, (dtype, offset, *_) in list(_DESCRIBED.items())[2:]:
        kind = _KINDS.get(name, _RANDOM if dtype.base.kind == "f" else _WHOLE)
        width, blank = 8 * dtype.base.itemsize, np.array(_BLANKS.get(name, 0), dtype.base)
        [bits_] = np.frombuffer(blank.tobytes().ljust(8, b"\0"), np.int64)
        places = range(8 * offset, 8 * (offset + dtype.itemsize), width)
        found += [(kind, at, width, (width - 1).bit_length(), bits_) for at in places]
    return np.array(sorted(found, key=lambda field: field[0] >= _TIME), _FIELD)


FIELDS = _fields()
_SCORED_AT = _DESCRIBED["scored_at"][1]


class Parts(NamedTuple):
    """Where in some bytes each record's hashes and cells lie, and the form of its cells."""

    entities: Places
    cells: Places
    ends: Places
    forms: Places


@kernel
def write(
    fields: Fields,
    headers: Buffer,
    sources: Bytes,
    data: Bytes,
    parts: Parts,
    out: Buffer,
    starts: Places,
) -> None:
    """Whole records, from their headers end to end, and their other parts in `data`."""
    source = 0
    for row in range(len(parts.forms)):
        header, start, first = row * _HEADER_BYTES, starts[row], parts.entities[row]
        bits.copy(out.data, start, headers.data, header, header + 2)
        out.data[start + 2] = parts.forms[row]
        last = first + ENTITY_BYTES * np.int64(out.data[start + 1])
        at = 8 * bits.copy(out.data, start + FRONT_BYTES, data, first, last)
        scored_at = bits.get(headers, 8 * (header + _SCORED_AT), 32)[0]
        for field in fields:
            value = bits.get(headers, 8 * header + field["at"], field["width"])[0]
            at = _put_field(out, at, field, value, scored_at)
        end = bits.end_of_text(sources, source)
        at, source = bits.put_text(out, at, sources, source, end), end + 1
        starts[row + 1] = bits.copy(out.data, at + 7 >> 3, data, parts.cells[row], parts.ends[row])


@kernel
def read(
    fields: Fields, stored: Buffer, starts: Places, headers: Buffer, sources: Bytes, parts: Parts
) -> int:
    """Fill in the last three, of which `headers` starts at zero. Returns the end of `sources`."""
    data, source = stored.data, 0
    for row in range(len(parts.forms)):
        header, start = row * _HEADER_BYTES, starts[row]
        is_old = data[start + 2] < CODED_CELLS
        bits.copy(headers.data, header, data, start, start + (FORMAT_1_BYTES if is_old else 2))
        parts.forms[row] = PLAIN_CELLS if is_old else data[start + 2]
        parts.entities[row] = start + (FORMAT_1_BYTES if is_old else FRONT_BYTES)
        at = 8 * (parts.entities[row] + ENTITY_BYTES * np.int64(data[start + 1]))
        if is_old:
            sources[source] = bits.END
            source += 1
        else:
            scored_at = 0
            for field in fields:
                value, at = _get_field(stored, at, field, scored_at)
                if value:
                    bits.put(headers, 8 * header + field["at"], value, field["width"])
                    scored_at = value if field["at"] == 8 * _SCORED_AT else scored_at
            source, at = bits.get_text(stored, at, sources, source)
        parts.cells[row], parts.ends[row] = at + 7 >> 3, starts[row + 1]
    return source


@helper
def _put_field(out: Buffer, at: int, field: Any, value: int, scored_at: int) -> int:
    kind, blank = field["kind"], field["blank"]
    if kind == _WHOLE:
        return bits.put_whole(out, at, value ^ blank, field["prefix"])
    if value == blank:
        return at + 1
    at = bits.put(out, at, 1, 1)
    if kind == _RANDOM:
        return bits.put(out, at, value, field["width"])
    if kind == _SECOND:
        return bits.put_whole(out, at, value ^ scored_at, 5)
    if kind == _SCORE:
        score = np.int64(value).view(np.float64)
        short = int(np.rint(score * _SCORE_UNITS)) if 0 <= score <= 1 else 0
        is_short = _float_bits(short / _SCORE_UNITS) == value
    else:
        value ^= _float_bits(scored_at)
        short = value >> _FRACTION_BITS
        is_short = short << _FRACTION_BITS == value
    return bits.put_whole(out, bits.put(out, at, is_short, 1), short if is_short else value, 6)


@helper
def _get_field(stored: Buffer, at: int, field: Any, scored_at: int) -> tuple[int, int]:
    kind, blank = field["kind"], field["blank"]
    if kind == _WHOLE:
        value, at = bits.get_whole(stored, at, field["prefix"])
        return value ^ blank, at
    is_there, at = bits.get(stored, at, 1)
    if not is_there:
        return blank, at
    if kind == _RANDOM:
        return bits.get(stored, at, field["width"])
    if kind == _SECOND:
        value, at = bits.get_whole(stored, at, 5)
        return value ^ scored_at, at
    is_short, at = bits.get(stored, at, 1)
    value, at = bits.get_whole(stored, at, 6)
    if kind == _SCORE:
        return _float_bits(value / _SCORE_UNITS) if is_short else value, at
    return value << _FRACTION_BITS * is_short ^ _float_bits(scored_at), at


@helper
def _float_bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))
