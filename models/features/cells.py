"""Compiled steps that assemble feature rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.features.rows import CATEGORY_CODES, LARGEST_NUMBER, Rows, starts_of
from trueward.models.features.runs import gather, scatter
from trueward.models.strategic.fields import mix_bits

_LAST_PLACE = 0xFFFF


def compact(
    starts: NDArray[np.int64], keys: NDArray[np.uint32], numbers: NDArray[np.float64]
) -> tuple[Rows, NDArray[np.uint64]]:
    """Rows from raw cells, in which NaN is missing and a category is a whole number.

    Also returns a digest of each row at full precision, whatever the order of its cells.
    """
    out, digests = _room(len(starts), len(keys)), np.zeros(len(starts) - 1, np.uint64)
    return _cut(out, _compact(starts, keys, numbers, out, digests)), digests


def of_rows(
    per_cell: NDArray[Any], starts: NDArray[np.int64], chosen: NDArray[np.intp]
) -> NDArray[Any]:
    """The entries that belong to some of the rows that `starts` marks out."""
    firsts = starts[chosen]
    return gather(per_cell, firsts, starts[chosen + 1] - firsts)


def take(rows: Rows, chosen: NDArray[np.intp]) -> Rows:
    starts, keys, values = rows
    return Rows(
        starts_of(starts[chosen + 1] - starts[chosen]),
        of_rows(keys, starts, chosen),
        of_rows(values, starts, chosen),
    )


def stacked(parts: list[Rows]) -> Rows:
    starts, keys, values = zip(*parts, strict=True)
    lengths = np.concatenate(list(map(np.diff, starts)))
    return Rows(starts_of(lengths), np.concatenate(keys), np.concatenate(values))


def side_by_side(left: Rows, right: Rows) -> Rows:
    starts = left.starts + right.starts
    keys, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for part, firsts in ((left, starts[:-1]), (right, left.starts[1:] + right.starts[:-1])):
        places = firsts * keys.itemsize, part.lengths * keys.itemsize
        scatter(keys.view(np.uint8), *places, part.keys)
        scatter(values.view(np.uint8), *places, part.values)
    return Rows(starts, keys, values)


def column(rows: Rows, key: int) -> NDArray[np.float64]:
    """Each row's value under a key, or NaN."""
    positions = np.flatnonzero(rows.keys == key)
    values = np.full(rows.size, np.nan)
    values[np.searchsorted(rows.starts, positions, side="right") - 1] = rows.values[positions]
    return values


def only(rows: Rows, kept: NDArray[np.bool_]) -> Rows:
    """The rows with only some of their cells."""
    return Rows(starts_of(kept.view(np.int8))[rows.starts], rows.keys[kept], rows.values[kept])


def with_numbers(rows: Rows, keys: NDArray[np.uint32], numbers: NDArray[np.float64]) -> Rows:
    """The rows with a cell for each column of a matrix, in which NaN means missing."""
    out = _room(len(rows.starts), len(rows.keys) + numbers.size)
    return _cut(out, _with_numbers(rows, keys, np.ascontiguousarray(numbers), out))


def strongest_four(
    starts: NDArray[np.int64], effects: NDArray[np.float32]
) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
    """The places in each row of its largest effects, and those effects. Spare ones are zero."""
    places, bits = np.zeros(shape := (len(starts) - 1, 4), np.uint16), np.zeros(shape, np.uint32)
    _strongest_four(starts, effects.view(np.uint32), places, bits)
    return places, bits.view(np.float32)


def as_written(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cells' values as the decimals that they stand for: 0.1, and not 0.10000000149."""
    _all_as_written((written := np.array(values, np.float64)).reshape(-1))
    return written


def _room(starts: int, cells: int) -> Rows:
    return Rows(np.empty(starts, np.int64), np.empty(cells, np.uint32), np.empty(cells, np.float32))


def _cut(rows: Rows, cells: int) -> Rows:
    is_full = cells == len(rows.keys)
    return rows if is_full else Rows(rows.starts, rows.keys[:cells], rows.values[:cells])


@kernel
def read_fields(
    rows: Rows, keys: NDArray[np.uint32], numbers: NDArray[np.float64], hashes: NDArray[np.uint64]
) -> None:
    """Fill the matrices' last columns: with each field's number, and a hash of any value."""
    first = numbers.shape[1] - len(keys)
    for row in range(len(numbers)):
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            key = np.int64(rows.keys[cell])
            for j in range(len(keys)):
                if key & ~1 == keys[j]:
                    bits = np.float32(rows.values[cell] + np.float32(0)).view(np.uint32)
                    hashes[row, first + j] = mix_bits(np.uint64(key << 32 | np.int64(bits)))
                    if not key & 1:
                        numbers[row, first + j] = _as_written(np.float64(rows.values[cell]))


@kernel
def _all_as_written(values: NDArray[np.float64]) -> None:
    for i in range(len(values)):
        values[i] = _as_written(values[i])


@helper
def _as_written(value: float) -> float:
    if value == np.floor(value) or np.isnan(value):
        return value
    scale = 10.0 ** (6 - np.floor(np.log10(abs(value))))
    for _ in range(2):  # Seven digits, or else eight.
        decimal = np.rint(value * scale) / scale
        if np.float32(decimal) == np.float32(value):
            return float(decimal)
        scale *= 10
    return value


@kernel
def _with_numbers(
    rows: Rows, added: NDArray[np.uint32], numbers: NDArray[np.float64], out: Rows
) -> int:
    end = 0
    for row in range(len(numbers)):
        out.starts[row] = end
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            out.keys[end], out.values[end] = rows.keys[cell], rows.values[cell]
            end += 1
        for j in range(len(added)):
            number = numbers[row, j]
            out.keys[end], out.values[end] = added[j], _clipped(number)
            end += not math.isnan(number)
    out.starts[len(numbers)] = end
    return end


@kernel
def _strongest_four(
    starts: NDArray[np.int64],
    bits: NDArray[np.uint32],
    places: NDArray[np.uint16],
    largest: NDArray[np.uint32],
) -> None:
    for row in range(len(places)):
        a = b = c = d = 0
        for place in range(starts[row + 1] - starts[row]):
            # Size above place, in one integer, so that they are sorted with no branch.
            new = (bits[starts[row] + place] & 0x7FFFFFFF) << 16 | _LAST_PLACE - place
            a, new = max(a, new), min(a, new)
            b, new = max(b, new), min(b, new)
            c, d = max(c, new), max(d, min(c, new))
        for rank, kept in enumerate((a, b, c, d)):
            if kept > _LAST_PLACE:
                places[row, rank] = place = _LAST_PLACE - (kept & _LAST_PLACE)
                largest[row, rank] = bits[starts[row] + place]


@kernel
def _compact(
    starts: NDArray[np.int64],
    keys: NDArray[np.uint32],
    numbers: NDArray[np.float64],
    out: Rows,
    digests: NDArray[np.uint64],
) -> int:
    kept = out.starts[0] = 0
    for row in range(len(digests)):
        for cell in range(starts[row], starts[row + 1]):
            key, number = keys[cell], numbers[cell]
            if not math.isnan(number):
                bits = np.float64(number).view(np.uint64) if number else np.uint64(0)  # Also -0.0.
                digests[row] += mix_bits(mix_bits(np.uint64(key)) ^ bits)
                clipped = _clipped(number)
                out.keys[kept] = key
                out.values[kept] = np.int64(number) % CATEGORY_CODES if key & 1 else clipped
                kept += 1
        out.starts[row + 1] = kept
    return kept


@helper
def _clipped(number: float) -> float:
    return math.copysign(LARGEST_NUMBER, number) if abs(number) > LARGEST_NUMBER else number
