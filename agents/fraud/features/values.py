"""What one field's values mean: a number, a category or a gap, and which of them are personal.

A value means the same whatever came before it, so workers agree without sharing a schema.
"""

import math
import re
from collections.abc import Callable
from hashlib import blake2b
from itertools import filterfalse
from typing import Any, Generic, TypeVar

from xxhash import xxh3_64_intdigest

from trueward.models.features.rows import LARGEST_NUMBER
from trueward.streams.amounts import MISSING, NULLS, evident_sum, gap_words
from trueward.streams.events import read_text
from trueward.streams.nesting import path_key
from trueward.streams.personal import HIDDEN, Found, Kind, hint_of, recognise
from trueward.streams.personal import MASK_PREFIX as MASK_PREFIX
from trueward.streams.personal.forms import Form, are_short_words, of_one_form

KEPT_CHARACTERS = 64
TEXT_END, PERSONAL = b"\xff", b"\xfe"
"""Bytes that UTF-8 never has. A personal value's text is `PERSONAL`, its hash and its mask."""
NO_HASH = bytes(8)
SMALLEST_CARD = 1e12

Cell = tuple[bytes, float]
"""A category's text and hash, or no text and a number."""
T = TypeVar("T")

GAP: Cell = b"", math.nan
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
WORDS = {"true": 1.0, "false": 0.0, "nan": math.nan, "inf": math.inf, "-inf": -math.inf}

# A hash, that of the spelling as it was sent if that is another, and a masked form.
MASK = re.compile(MASK_PREFIX + "([0-9a-f]{16})(?:/([0-9a-f]{16}))?(?: (.*))?", re.DOTALL)
_CODE = re.compile(r"[+-]?0\d+|\+\d{8,}").fullmatch
_STARTS_OF_NUMBERS = frozenset("0123456789+-.$€£¥")
_NUMBERS = {int, float, bool}
_REMEMBERED_CHARACTERS = 256
_PLAIN_BELOW = {
    None: SMALLEST_CARD,
    Kind.VERSION: SMALLEST_CARD,
    Kind.SERIAL: LARGEST_NUMBER,
    Kind.BIRTH_DATE_PART: 0.0,
    Kind.SECRET: 2.0,
    Kind.SECRET_DIGITS: 2.0,
}


class Memo(dict[Any, T], Generic[T]):
    """A function's results, which `map` can look up without calling into Python."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function

    def __missing__(self, value: Any) -> T:
        result = self._function(value)
        if type(value) is str:
            if len(value) <= _REMEMBERED_CHARACTERS:
                self[value] = result
        elif value is None or 1 < abs(value) < 1e15:  # Equal keys must be spelled alike.
            self[value] = result
        return result

    def completed(self, values: list[Any], some: list[str], theirs: list[T]) -> list[T]:
        """The result for each value, given those for some of them, in order."""
        if len(some) == len(values):
            return theirs
        given = dict(zip(some, theirs, strict=True))
        return [given.get(value) or self[value] for value in values]


class Field:
    """Reads the values of one field. With no key, a personal value leaves only its masked form.

    Attributes:
        plain_below: A number of a smaller size is just that number.
        cells: `Cell` by value.
        hashes: By value, the hash of its normal form, and then that of its spelling if it differs.
    """

    def __init__(self, name: str, key: bytes, *, categorical: bool, personal: bool) -> None:
        self.name, self._key, self._personal = name, key, personal
        self._hint = hint_of(name)
        self._is_code = categorical or self._hint is Kind.POSTCODE
        self._gaps = frozenset(NULLS) if categorical else gap_words(name)
        # Even as a category, "N/A" is no entity: all who lack one would share a history.
        self._no_entity = self._gaps | {*MISSING, HIDDEN} - {"NA"}
        self.plain_below = 0.0 if self._is_code or personal else _PLAIN_BELOW.get(self._hint, 1e4)
        self._as_named = keyed(name, key)
        # The settings may not name a personal field, and its name may come in any case.
        self._in_any_case = keyed(path_key(name), key)
        self._is_folded = name == path_key(name)
        self.cells, self.hashes = Memo(self._cell), Memo(self._hashes)

    def text(self, value: object) -> str | None:
        """A value as text. None for a gap, or a word for one."""
        text = read_text(self.name, value)
        return None if text in self._gaps else text

    def normal(self, value: object) -> str | None:
        text = self.text(value)
        found = recognise(text, self._hint) if text else None
        return found.normal if found and found.kind is not Kind.SECRET else text

    def cells_of(self, values: list[Any]) -> list[Cell]:
        """The cells of many new values. Those of a common form are read in bulk."""
        texts, form = self._of_one_form(values)
        if form and form.masks:
            normals = list(map(str.lower, texts))
            hashes = digests(self._in_any_case, normals) if self._key else [NO_HASH] * len(texts)
            cells = list(map(_personal_cell, hashes, form.masks(normals)))
        else:
            texts = texts if self._is_code else list(filterfalse(str.isdigit, texts))
            cells = list(map(category_cell, texts))
        return self.cells.completed(values, texts, cells)

    def hashes_of(self, values: list[Any]) -> list[bytes]:
        """The hashes of many new values. Those of a common form are read in bulk."""
        texts = values
        if not self._are_plain(values):
            texts, form = self._of_one_form(values)
            if form and form.masks:
                texts = [text for text in texts if self._is_folded and text == text.lower()]
        hashes = [hashed + NO_HASH for hashed in digests(self._as_named, texts)]
        return self.hashes.completed(values, texts, hashes)

    def _are_plain(self, values: list[Any]) -> bool:
        return are_short_words(values, self._hint) and self._no_entity.isdisjoint(values)

    def _of_one_form(self, values: list[Any]) -> tuple[list[str], Form | None]:
        texts = [] if self._personal else [value for value in values if type(value) is str]
        return of_one_form(texts, self._hint)

    def protected(self, value: object) -> object:
        """The value, or what stands for it if it is personal or a secret."""
        if isinstance(value, int | float) and abs(value) < self.plain_below:
            return value
        text, number = self.cells[value]
        if hashed := hash_in_text(text):
            return f"{MASK_PREFIX}{hashed.hex()} {as_shown(text[:-1])}"
        is_gap = not text and number != number and value is not None
        found = recognise(self.text(value) or HIDDEN, self._hint) if is_gap else None
        return HIDDEN if found and found.kind is Kind.SECRET else value

    def _cell(self, value: Any) -> Cell:
        if type(value) in _NUMBERS and abs(value) < self.plain_below:
            return b"", value
        text = read_text(self.name, value)
        if text is None or text in self._gaps or text == HIDDEN:
            return GAP
        if text.startswith(MASK_PREFIX) and (mask := MASK.fullmatch(text)):
            return _personal_cell(bytes.fromhex(mask[1]), mask[3] or HIDDEN)
        number = math.nan
        if len(text) <= 5 and (word := text.lower()) in WORDS:
            number, text = WORDS[word], word  # Spreadsheets write TRUE where JSON has true.
        elif text[0] in _STARTS_OF_NUMBERS and not self._is_code:
            number = _as_number(text)
        if abs(number) < self.plain_below:
            return b"", number
        if found := self._find(text):
            if found.kind is Kind.SECRET:
                return GAP
            return _personal_cell(self._hash(text, found) if self._key else NO_HASH, found.masked)
        if (number == number or text == "nan") and not self._is_code:
            return b"", number
        return category_cell(text)

    def _find(self, text: str) -> Found | None:
        found = recognise(text, self._hint)
        if self._personal and (not found or found.kind is Kind.TEXT):
            return Found(found.kind, found.normal, HIDDEN) if found else Found(None, text, HIDDEN)
        return found

    def _hashes(self, value: Any) -> bytes:
        if self._are_plain([value]):
            return digest(self._as_named, value) + NO_HASH
        if (text := read_text(self.name, value)) is None or text in self._no_entity:
            return NO_HASH * 2
        if text.startswith(MASK_PREFIX) and (mask := MASK.fullmatch(text)):
            return bytes.fromhex(mask[1] + (mask[2] or NO_HASH.hex()))
        found = recognise(text, self._hint)
        hashed = self._hash(text, found)
        if not found or (found.normal == text and self._is_folded):
            return hashed + NO_HASH
        former = digest(self._as_named, text)
        return hashed + (NO_HASH if former == hashed else former)

    def _hash(self, text: str, found: Found | None) -> bytes:
        if found and found.kind and found.kind is not Kind.SECRET:
            return digest(self._in_any_case, found.normal)
        return digest(self._as_named, text)


def keyed(field: str, key: bytes) -> blake2b:
    return blake2b(f"{field}\0".encode(), key=key, digest_size=8)


def digest(of_field: blake2b, text: str) -> bytes:
    hasher = of_field.copy()
    hasher.update(text.encode())
    return hasher.digest()


def digests(of_field: blake2b, texts: list[str]) -> list[bytes]:
    found = []
    for text in texts:
        (hasher := of_field.copy()).update(text.encode())
        found.append(hasher.digest())
    return found


def category_cell(text: str) -> Cell:
    """A category's cell: its text, and a hash of 53 bits, which a float holds exactly."""
    whole = text.encode()
    kept = whole if len(text) <= KEPT_CHARACTERS else text[:KEPT_CHARACTERS].encode()
    return kept + TEXT_END, xxh3_64_intdigest(whole) >> 11


def read_number(field: str, value: object) -> float:
    """A value as a number, or NaN for a category or a gap."""
    if isinstance(value, int | float) and abs(value) < LARGEST_NUMBER:
        return value
    text = read_text(field, value) or ""
    return WORDS.get(text.lower(), _as_number(text))


def hash_in_text(text: bytes) -> bytes | None:
    """The hash in a cell's text. None unless the cell is a personal value's."""
    return bytes.fromhex(text[1:17].decode()) if text.startswith(PERSONAL) else None


def as_shown(text: bytes) -> str:
    return (text[17:] if text.startswith(PERSONAL) else text).decode()


def fit_to_show(field: str, value: str | float) -> str | float:
    """A stored value, masked if it is personal, since format 1 kept those as they came."""
    text = read_text(field, value) or HIDDEN
    found = None if "*" in text else recognise(text, hint_of(field))
    return (
        found.masked if found and (isinstance(value, str) or found.kind is Kind.SECRET) else value
    )


def _as_number(text: str) -> float:
    """Text as a number. NaN if that would lose leading zeros, or the plus of a phone number."""
    if NUMBER.fullmatch(text):
        return math.nan if _CODE(text) else float(text)
    return evident_sum(text)


def _personal_cell(hashed: bytes, masked: str) -> Cell:
    text = f"{hashed.hex()}{masked[:KEPT_CHARACTERS]}".encode()
    code = xxh3_64_intdigest(text) if hashed == NO_HASH else int.from_bytes(hashed)
    return PERSONAL + text + TEXT_END, code >> 11
