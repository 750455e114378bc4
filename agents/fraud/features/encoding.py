"""Fields of any name and type, turned into feature rows.

Text that spells a number or a boolean is one, unless its field is named as categorical. A value
means the same whatever came before it, so workers agree without sharing a schema.
"""

import math
import re
import struct
from array import array
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from trueward.models.features.cells import compact
from trueward.models.features.rows import (
    LARGEST_NUMBER,
    Rows,
    category_key,
    folded,
    number_key,
    starts_of,
)
from trueward.streams.columnar import Column, as_list
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS, Fields, read_text

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WORDS = {"true": 1.0, "false": 0.0, "nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_CACHED_TEXT_CHARACTERS = 64

TWO_SPELLINGS = "names two fields, which differ only in case or spaces"
KEPT_CHARACTERS = 64
TEXT_END = b"\xff"
"""UTF-8 never has this byte."""


class Encoded(NamedTuple):
    rows: Rows
    digests: NDArray[np.uint64]
    names: set[str]
    texts: list[bytes]
    """For operators to read: the start of each category of each row. Empty if no row has any."""


class RowEncoder:
    """Encodes one batch of events as they are parsed, while each is still in the CPU's cache."""

    def __init__(self, categorical: frozenset[str]) -> None:
        self._categorical = categorical
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._keys: list[bytes] = []
        self._numbers: list[bytes] = []
        self._texts: dict[int, bytes] = {}

    def add(self, fields: Fields) -> None:
        """Add a row, or raise a refusal and add none."""
        names = tuple(fields)
        shape = self._shapes.get(names)
        if shape is None:
            shape = self._shapes[names] = _shape(names)
        keys, pack = shape
        if not self._categorical or self._categorical.isdisjoint(names):
            try:
                self._numbers.append(pack(*fields.values()))
            except struct.error:
                pass  # They are not all numbers.
            else:
                self._keys.append(keys)
                return
        values, marked, texts = list(fields.values()), array("I", keys), b""
        for i, value in enumerate(values):
            categorical = names[i] in self._categorical
            if categorical or type(value) is not float:
                text, values[i] = _read(names[i], value, categorical)
                if text:
                    marked[i] |= 1
                    texts += text
        if texts:
            self._texts[len(self._keys)] = texts
        self._numbers.append(pack(*values))
        self._keys.append(marked.tobytes())

    def finish(self) -> Encoded:
        keys = np.frombuffer(bytearray().join(self._keys), np.uint32)
        numbers = np.frombuffer(bytearray().join(self._numbers), np.float64)
        starts = starts_of(list(map(len, self._keys))) // keys.itemsize
        texts = [self._texts.get(row, b"") for row in range(len(self._keys))] if self._texts else []
        return Encoded(*compact(starts, keys, numbers), set().union(*self._shapes), texts)


def encode_columns(
    columns: Mapping[str, Column], size: int, categorical: frozenset[str]
) -> Encoded:
    """The same rows as a `RowEncoder` gives, without a Python object for each number."""
    keys = np.empty((size, len(columns)), np.uint32)
    numbers, texts = np.empty((len(columns), size)), []
    keys[:] = np.frombuffer(_shape(tuple(columns)).keys, np.uint32)
    for j, (field, column) in enumerate(columns.items()):
        if isinstance(column, np.ndarray) and field not in categorical:
            numbers[j] = column
        elif size:
            cells = [_read(field, value, field in categorical) for value in as_list(column)]
            kept, numbers[j] = zip(*cells, strict=True)
            if any(kept):
                keys[np.fromiter(map(bool, kept), np.bool_, size), j] = category_key(field)
                texts.append(kept)
    starts = np.arange(size + 1) * len(columns)
    return Encoded(
        *compact(starts, keys.ravel(), numbers.T.ravel()),
        set(columns),
        list(map(b"".join, zip(*texts, strict=True))),
    )


class _Shape(NamedTuple):
    keys: bytes
    pack: Callable[..., bytes]


@lru_cache(maxsize=256)
def _shape(names: tuple[str, ...]) -> _Shape:
    if max(map(len, names), default=0) > MAX_NAME_CHARACTERS:
        raise Refusal(None, f"a field's name is longer than {MAX_NAME_CHARACTERS} characters")
    for name, count in Counter(map(folded, names)).most_common(1):
        if count > 1:
            raise Refusal(name, TWO_SPELLINGS)
    keys = array("I", map(number_key, names))
    return _Shape(keys.tobytes(), struct.Struct(f"{len(names)}d").pack)


def read_number(field: str, value: object) -> float:
    """NaN for a category or a gap."""
    text, number = _read(field, value, False)
    return math.nan if text else number


def _read(field: str, value: object, categorical: bool) -> tuple[bytes, float]:
    """A category's text and hash, or no text and a number."""
    if type(value) is str and len(value) <= _CACHED_TEXT_CHARACTERS:
        return _read_short_text(field, value, categorical)
    # A whole number too large for a float goes by way of its text.
    if isinstance(value, int | float) and not categorical and abs(value) < LARGEST_NUMBER:
        return b"", value
    return _read_as_text(field, value, categorical)


def _read_as_text(field: str, value: object, categorical: bool) -> tuple[bytes, float]:
    text = read_text(field, value)
    if text is None:
        return b"", math.nan
    word = text.lower()
    if not categorical:
        if word in _WORDS:
            return b"", _WORDS[word]
        if _NUMBER.fullmatch(text):
            return b"", float(text)
    # Spreadsheets write TRUE where JSON has true. 53 bits are what a float holds exactly.
    text = word if word in _WORDS else text
    return text[:KEPT_CHARACTERS].encode() + TEXT_END, xxh3_64_intdigest(text.encode()) >> 11


_read_short_text = lru_cache(maxsize=2**14)(_read_as_text)
