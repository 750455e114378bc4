"""A record's cells as they are stored: what its layout does not already say.

For each cell, that is the place of its key in the layout, how its slope differs from the layout's,
and its number or its text. A category's code is left out where its text gives it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.values import KEPT_CHARACTERS, PERSONAL
from trueward.agents.fraud.store import bits, shared_texts
from trueward.agents.fraud.store.bits import Buffer, Bytes
from trueward.agents.fraud.store.header_codec import PLAIN_CELLS, Parts
from trueward.agents.fraud.store.shared_texts import NOT_SHARED, NUMBER_BITS, SharedTexts
from trueward.models.compiled import helper, kernel
from trueward.models.features.rows import CATEGORY_CODES, Rows
from trueward.models.features.runs import Places

Words = NDArray[np.uint32]

MOST_BYTES = 14
"""Of a cell, without its text."""

_SCALES = np.array([1.0, 100.0, 10_000.0])
_UNSCALED, _LARGEST_SCALED, _MINUS_ZERO = len(_SCALES), 2**25, 2**31
_NEAR_BITS = 7
_PERSONAL, _HASH_DIGITS, _LONGEST_TEXT = PERSONAL[0], 16, 600
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_FROM_HEX = np.array([b"0123456789abcdef".find(byte) for byte in range(256)])


class Unhashed(NamedTuple):
    """The texts whose hashes are cells' values. A shared text is listed once for all its cells."""

    counts: Places
    """Of those cells, and of those texts."""
    of_cells: Places
    """The number of each cell's text, from 1."""
    spans: Places
    """A row for each text: where it starts and ends."""
    of_entries: Places
    """For each four bytes of the layouts, the number of the text whose entry is there, or 0."""


class Cells(NamedTuple):
    """Room for what is read. A category's value is NaN if it is the hash of its text."""

    rows: Rows
    slopes: Words
    shared: Places
    """The number of the shared text that each uses."""
    texts: Bytes
    text_starts: Places
    unhashed: Unhashed
    is_whole: NDArray[np.bool_]
    """Made false for a record that refers to more than its layout has."""


@kernel
def find_places(known: Words, order: Places, keys: Words, places: Words, first: int) -> int:
    """Each key's place among the known, which `order` sorts, from one cell on.

    Returns the first cell whose key has none, or else the number of cells.
    """
    place = -1
    for cell in range(first, len(keys)):
        place += 1
        if place == len(known) or known[place] != keys[cell]:
            low, high = 0, len(known)
            while low < high:
                middle = low + high >> 1
                low, high = (
                    (middle + 1, high) if known[order[middle]] < keys[cell] else (low, middle)
                )
            if low == len(known) or known[order[low]] != keys[cell]:
                return cell
            place = order[low]
        places[cell] = place
    return len(keys)


@kernel
def write(
    entities: Bytes,
    rows: Rows,
    slopes: Words,
    texts: Bytes,
    places: Words,
    usual_slopes: Words,
    shared: SharedTexts,
    may_share: bool,
    out: Buffer,
    parts: Parts,
) -> int:
    """Write hashes and cells, and say where in `parts`. Returns the bits that slopes took."""
    end, text, on_slopes = 0, 0, 0
    for row in range(len(entities)):
        parts.entities[row] = end
        parts.cells[row] = bits.copy(out.data, end, entities[row], 0, entities.shape[1])
        first, last, previous = rows.starts[row], rows.starts[row + 1], -1
        at = bits.put_whole(out, 8 * parts.cells[row], last - first, 5)
        for cell in range(first, last):
            place = int(np.int64(places[cell]))
            before = bits.put_whole(out, at, bits.zigzag(place - previous - 1), 5)
            at = _put_slope(out, before, _upper(slopes[cell]), _upper(usual_slopes[place]))
            on_slopes, previous = on_slopes + at - before - 1, place
            if rows.keys[cell] & 1:
                stop = bits.end_of_text(texts, text)
                at, text = _put_code(out, at, int(rows.values[cell]), texts, text, stop)
                at, text = _put_text(out, at, shared, may_share, texts, text, stop), stop + 1
            else:
                at = _put_number(out, at, rows.values[cell])
        parts.ends[row] = end = at + 7 >> 3
    return on_slopes


@kernel
def read(
    stored: Buffer, parts: Parts, layouts: Buffer, firsts: Places, ends: Places, out: Cells
) -> bool:
    """Each record's layout lies from its `firsts` to its `ends`. False if `out` is too small."""
    cell, text, rows = 0, 0, out.rows
    for row in range(len(firsts)):
        at, layout, place = 8 * parts.cells[row], firsts[row], -1
        is_plain = parts.forms[row] == PLAIN_CELLS
        if is_plain:
            count = known = (ends[row] - layout) // 8
            entries = shared = 0
        else:
            count, at = bits.get_whole(stored, at, 5)
            known = _word(layouts, layout)
            entries = layout + 8 + 8 * known
            shared, layout = entries + 4 * _word(layouts, layout + 4), layout + 8
        if cell + count > len(rows.keys):
            return False
        for i in range(cell, cell + count):
            if text + _LONGEST_TEXT > len(out.texts):
                return False
            step, at = (0, at) if is_plain else bits.get_whole(stored, at, 5)
            place += 1 + bits.unzigzag(step)
            if place >= known:
                out.is_whole[row] = False
                break
            rows.keys[i], out.shared[i] = _word(layouts, layout + 8 * place), NOT_SHARED
            out.slopes[i] = usual = _word(layouts, layout + 8 * place + 4)
            if is_plain:
                rows.values[i], at = _get_float(stored, at)
                continue
            out.slopes[i], at = _get_slope(stored, at, usual >> 16)
            if not rows.keys[i] & 1:
                rows.values[i], at = _get_number(stored, at)
                continue
            rows.values[i], text, at = _get_code(stored, at, out.texts, text)
            is_shared, at = bits.get(stored, at, 1)
            text_start, entry = text, 0
            if is_shared:
                out.shared[i], at = bits.get(stored, at, NUMBER_BITS)
                entry = entries + 4 * out.shared[i]
                if entry >= shared:
                    out.is_whole[row] = False
                    break
                start = _word(layouts, entry - 4) & 0xFFFF if entry > entries else 0
                stop = _word(layouts, entry) & 0xFFFF
                text = bits.copy(out.texts, text, layouts.data, shared + start, shared + stop)
            stem_end = text
            text, at = bits.get_text(stored, at, out.texts, text)
            if np.isnan(rows.values[i]):
                is_entry = is_shared and text == stem_end + 1
                _note_unhashed(out.unhashed, entry >> 2 if is_entry else 0, text_start, text - 1)
        if is_plain:
            if text + parts.ends[row] - at // 8 > len(out.texts):
                return False
            text = bits.copy(out.texts, text, stored.data, at // 8, parts.ends[row])
        rows.starts[row + 1] = cell = cell + count
        out.text_starts[row + 1] = text
    return True


@helper
def _note_unhashed(unhashed: Unhashed, entry: int, start: int, end: int) -> None:
    """`entry` is 0 unless the whole text is a shared one."""
    counts = unhashed.counts
    if not entry or not unhashed.of_entries[entry]:
        unhashed.spans[counts[1], 0], unhashed.spans[counts[1], 1] = start, end
        unhashed.of_entries[entry] = counts[1] = counts[1] + 1
    unhashed.of_cells[counts[0]] = unhashed.of_entries[entry]
    counts[0] += 1


@helper
def _word(layouts: Buffer, byte: int) -> int:
    return bits.get(layouts, 8 * byte, 32)[0]


@helper
def _upper(slope: np.uint32) -> int:
    return int(np.int64(slope)) >> 16


@helper
def _put_slope(out: Buffer, at: int, slope: int, usual: int) -> int:
    """Both are the upper halves of floats, so slopes that are near differ little as integers."""
    step = bits.zigzag(slope - usual)
    # Sums in place of branches, which the processor would often guess wrong.
    differs, is_far = int(step > 0), int(step >= 1 << _NEAR_BITS)
    code = (step + (slope - step) * is_far) << 2 | is_far << 1 | differs
    return bits.put(out, at, code, _slope_width(differs, is_far))


@helper
def _slope_width(differs: int, is_far: int) -> int:
    return 1 + (_NEAR_BITS + 1) * differs + (16 - _NEAR_BITS) * is_far


@helper
def _get_slope(stored: Buffer, at: int, usual: int) -> tuple[int, int]:
    found = bits.get(stored, at, 18)[0]
    differs, is_far = found & 1, found & found >> 1 & 1
    near = usual + bits.unzigzag(found >> 2 & (1 << _NEAR_BITS) - 1) * differs
    return near + ((found >> 2) - near) * is_far << 16, at + _slope_width(differs, is_far)


@helper
def _put_number(out: Buffer, at: int, value: np.float32) -> int:
    """As a count of ones, hundredths or ten-thousandths, if that gives it back exactly."""
    exact, chosen, count = np.float32(value).view(np.uint32), _UNSCALED, 0.0
    for scale in range(_UNSCALED - 1, -1, -1):
        units = np.rint(value * _SCALES[scale])
        fits = (abs(units) < _LARGEST_SCALED) & (np.float32(units / _SCALES[scale]) == value)
        chosen, count = (scale, units) if fits else (chosen, count)
    if chosen == _UNSCALED or exact == _MINUS_ZERO:
        return bits.put(out, at, int(exact) << 2 | _UNSCALED, 34)
    return bits.put_whole(out, bits.put(out, at, chosen, 2), bits.zigzag(int(count)), 5)


@helper
def _get_number(stored: Buffer, at: int) -> tuple[np.float32, int]:
    scale, at = bits.get(stored, at, 2)
    if scale == _UNSCALED:
        return _get_float(stored, at)
    units, at = bits.get_whole(stored, at, 5)
    return np.float32(bits.unzigzag(units) / _SCALES[scale]), at


@helper
def _get_float(stored: Buffer, at: int) -> tuple[np.float32, int]:
    exact, at = bits.get(stored, at, 32)
    return np.uint32(exact).view(np.float32), at


@helper
def _put_code(
    out: Buffer, at: int, code: int, texts: Bytes, start: int, end: int
) -> tuple[int, int]:
    """A personal value's hash, and any code that must be kept. Also says where the rest starts."""
    is_personal = end > start and texts[start] == _PERSONAL
    at, is_implied = bits.put(out, at, is_personal, 1), end - start < KEPT_CHARACTERS
    if is_personal:
        hashed = 0
        for i in range(start + 1, start + 1 + _HASH_DIGITS):
            hashed = hashed << 4 | _FROM_HEX[texts[i]]
        at, start = bits.put(out, at, hashed, 64), start + 1 + _HASH_DIGITS
        is_implied = code == _code_of(hashed)
    return at + 1 if is_implied else bits.put(out, at, code << 1 | 1, 25), start


@helper
def _get_code(stored: Buffer, at: int, texts: Bytes, start: int) -> tuple[float, int, int]:
    is_personal, at = bits.get(stored, at, 1)
    implied = np.nan
    if is_personal:
        hashed, at = bits.get(stored, at, 64)
        texts[start] = _PERSONAL
        for i in range(_HASH_DIGITS):
            texts[start + _HASH_DIGITS - i] = _HEX[hashed >> 4 * i & 15]
        implied, start = float(_code_of(hashed)), start + 1 + _HASH_DIGITS
    found, after = bits.get(stored, at, 25)
    return (float(found >> 1), start, after) if found & 1 else (implied, start, at + 1)


@helper
def _code_of(hashed: int) -> int:
    return hashed >> 11 & CATEGORY_CODES - 1


@helper
def _put_text(
    out: Buffer, at: int, shared: SharedTexts, may_share: bool, texts: Bytes, start: int, end: int
) -> int:
    """The shared text that it is, or that is its stem, and then what is left."""
    number, cut = shared_texts.use(shared, texts, start, end) if may_share else NOT_SHARED, end
    if may_share and number == NOT_SHARED:
        cut = shared_texts.end_of_stem(texts, start, end)
        if start + 2 < cut < end:
            number = shared_texts.use(shared, texts, start, cut)
    if number == NOT_SHARED:
        return bits.put_text(out, at + 1, texts, start, end)
    return bits.put_text(out, bits.put(out, at, number << 1 | 1, NUMBER_BITS + 1), texts, cut, end)
