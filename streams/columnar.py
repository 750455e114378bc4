"""Reads a batch of events as a table, which is much faster than reading them one by one."""

import struct
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import chain, count, repeat
from operator import contains, sub
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from trueward.streams.events import (
    LAST_EPOCH_SECOND,
    MAX_EVENT_BYTES,
    MAX_NAME_CHARACTERS,
    read_id,
    read_time,
)

Column = NDArray[np.float64] | list[object]
"""Numbers with NaN for missing, or any JSON values with None for missing."""


class Coded(NamedTuple):
    """A column in which rows may share a value, so that it is read only once."""

    values: list[Any]
    codes: NDArray[np.intp] | slice = slice(None)
    """Where each row's value is. The whole slice gives each its own."""

    def by_row(self, of_values: list[Any]) -> list[Any]:
        """From something for each value, that of each row."""
        if isinstance(self.codes, slice):
            return of_values
        return as_list(np.fromiter(of_values, object, len(of_values))[self.codes])

    def read(self, read: Callable[[Any], object]) -> list[Any]:
        """What a function makes of each row's value."""
        return self.by_row(list(map(read, self.values)))


AnyColumn = Column | Coded
NestedColumns = Mapping[str, "AnyColumn | NestedColumns"]
"""A field that holds objects may be given as the columns of those."""

_BLOCK_ROWS = 256  # Few enough that their Python objects never leave the CPU's cache.
_encode_lines = msgspec.json.Encoder().encode_lines


def read_table(
    bodies: Sequence[bytes], names: tuple[str, ...], exact: frozenset[str]
) -> dict[str, Column] | None:
    """A column for each name, or None unless each body is sound and has no other field.

    Columns in `exact` are never made floats, and nor is a number that would be rounded.
    """
    if max(map(len, bodies)) > MAX_EVENT_BYTES:
        return None
    blocks = []
    for start in range(0, len(bodies), _BLOCK_ROWS):
        try:
            decode = _decoder(names).decode  # Not every name will do for a struct's field.
            rows = list(map(astuple, map(decode, bodies[start : start + _BLOCK_ROWS])))
        except (ValueError, RecursionError):
            return None
        columns = list(zip(*rows, strict=True))
        block = [
            v if name in exact else _numbers(v) for name, v in zip(names, columns, strict=True)
        ]
        if _is_rounded(b"".join([part for part in block if type(part) is bytes])):
            block = [
                values if type(part) is bytes and _is_rounded(part) else part
                for values, part in zip(columns, block, strict=True)
            ]
        blocks.append(block)
    return dict(zip(names, map(_joined, zip(*blocks, strict=True)), strict=True))


def read_ids(field: str, column: AnyColumn) -> list[bytes]:
    """`read_id` of each value, quickly if they are all ordinary text."""
    values = as_list(column)
    if are_plain_names(values):
        return list(map(str.encode, values))
    return [read_id(field, value) for value in values]


def are_plain_names(values: list[Any]) -> bool:
    """Whether all are ASCII text of an allowed length, and none is blank."""
    try:
        joined = "".join(values)
    except TypeError:
        return False
    lengths = set(map(len, values))
    fits = joined.isascii() and 0 not in lengths and max(lengths, default=0) <= MAX_NAME_CHARACTERS
    return fits and not any(map(str.isspace, values))


def has_booleans(values: Iterable[object]) -> bool:
    """A cast to floats would take them for 0 and 1."""
    return bool in set(map(type, values))


def read_times(column: AnyColumn) -> NDArray[np.float64]:
    """`read_time` of each value, quickly if they are all epoch numbers, or all ISO 8601."""
    if isinstance(column, Coded):
        return read_times(column.values)[column.codes]
    if isinstance(column, np.ndarray) or set(map(type, column)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            times = np.array(column, np.float64)
            if not (np.abs(times) >= 2**53).any():
                while (are_finer := np.abs(times) > LAST_EPOCH_SECOND).any():
                    times[are_finer] /= 1000
                return times
    with suppress(TypeError, ValueError):
        moments = list(map(datetime.fromisoformat, texts := as_list(column)))
        if texts and all(map(contains, texts, repeat("-"))):  # Or one may be a number.
            epoch = datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)
            spans = map(sub, moments, repeat(epoch))  # Which fails if only some have a zone.
            return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(moments))
    return np.array(list(map(read_time, as_list(column))))


def encode_each(rows: Sequence[object]) -> list[bytes]:
    """Each row as JSON."""
    return _encode_lines(rows).split(b"\n")[:-1]


def dictionary_encoded(column: AnyColumn) -> Coded:
    """With few values repeated, if that is quick to find."""
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ndarray):
        # By their bits, since 0.0 and -0.0 are spelled apart.
        bits, codes = np.unique(column.view(f"u{column.itemsize}"), return_inverse=True)
        return Coded(bits.view(column.dtype).tolist(), codes)
    # Numbers are left, since 1, 1.0 and True are equal.
    if len(column) > 1 and set(map(type, column)) <= {str, type(None)}:
        return coded_by_equality(column)
    return Coded(column)


def coded_by_equality(values: list[Any]) -> Coded:
    """Rows share a value if theirs are equal, as 1 and True are. The values must be hashable."""
    places = dict(zip(dict.fromkeys(values), count()))
    return Coded(list(places), np.fromiter(map(places.__getitem__, values), np.intp, len(values)))


def as_coded(column: list[Any] | Coded) -> Coded:
    return column if isinstance(column, Coded) else Coded(column)


def size_of(column: AnyColumn) -> int:
    if not isinstance(column, Coded):
        return len(column)
    return len(column.values if isinstance(column.codes, slice) else column.codes)


def taken(column: AnyColumn, rows: Sequence[int]) -> Any:
    """Some rows of a column. If it is coded, its values are theirs, as they first come."""
    if isinstance(column, np.ndarray):
        return column.take(rows)
    if isinstance(column, list):
        return [column[i] for i in rows]
    if isinstance(column.codes, slice):
        return Coded(taken(column.values, rows))
    used, firsts, codes = np.unique(column.codes.take(rows), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return Coded(taken(column.values, used[order].tolist()), np.argsort(order)[codes])


def as_list(column: AnyColumn) -> list[Any]:
    if isinstance(column, Coded):
        return column.by_row(column.values)
    values: list[Any] = column.tolist() if isinstance(column, np.ndarray) else column
    return values


def _numbers(values: tuple[object, ...]) -> bytes | tuple[object, ...]:
    """The values packed as floats, if they are all numbers."""
    try:
        return values if has_booleans(values) else _packer(len(values))(*values)
    except struct.error:
        return values


def _is_rounded(floats: bytes) -> bool:
    return bool(np.frombuffer(floats).max(initial=0) >= 2**53)


def _joined(parts: Sequence[Any]) -> Column:
    if tuple not in map(type, parts):
        return np.frombuffer(bytearray().join(parts))
    return list(chain.from_iterable(p if type(p) is tuple else array("d", p) for p in parts))


@cache
def _packer(size: int) -> Callable[..., bytes]:
    return struct.Struct(f"{size}d").pack


@lru_cache(maxsize=16)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    attributes = {f"field_{i}": name for i, name in enumerate(names)}
    row = msgspec.defstruct(
        "Row",
        [(attribute, Any, None) for attribute in attributes],
        rename=attributes,
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(row)
