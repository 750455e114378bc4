"""Fields of any name and type, turned into feature rows."""

import struct
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.value_cache import ValueCache
from trueward.agents.fraud.features.values import SMALLEST_CARD, TEXT_END, Cell, Field
from trueward.models.features.cells import compact
from trueward.models.features.rows import Rows, folded, number_key
from trueward.streams.columnar import AnyColumn, as_coded, dictionary_encoded
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS, Fields
from trueward.streams.nesting import parents_of, path_key

TWO_SPELLINGS = "names two fields, which differ only in case or spaces"

_MOST_FIELDS, _MOST_SHAPES, _MOST_VALUES = 2048, 256, 2**17
_ROWS_BETWEEN_TRIMS = 256
_FEWEST_IN_BULK = 32
_CACHED_CELL = np.dtype([("text", "S56"), ("number", "f8")])
_LAST_CACHED_BYTE = _CACHED_CELL["text"].itemsize - 1
_TOO_LONG = TEXT_END * (_LAST_CACHED_BYTE + 1), np.nan
_NUMBERS = {float, int, bool, type(None)}


class Encoded(NamedTuple):
    rows: Rows
    digests: NDArray[np.uint64]
    names: set[str]
    texts: list[bytes]
    """Each row's categories, cut short, for operators to read. Empty if no row has any."""


class _Shape(NamedTuple):
    """The fields that an event has, in its order."""

    fields: list[Field]
    keys: bytes
    pack: Callable[..., bytes]
    plain_below: float


class FieldReaders(dict[str, Field]):
    """A `Field` for each name, made when it is first needed."""

    def __init__(self, key: bytes, categorical: Iterable[str], personal: Iterable[str]) -> None:
        self._key = key
        self._categorical = set(map(path_key, categorical))
        self._personal = set(map(path_key, personal))
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._untrimmed = 0
        self._cells, self._hashes = ValueCache(_CACHED_CELL), ValueCache(np.dtype("V16"))

    def __missing__(self, name: str) -> Field:
        key = path_key(name)
        is_inside = not self._personal.isdisjoint(parents_of(name))
        is_count = key.endswith((".length", ".distinct"))
        personal = key in self._personal or (is_inside and not is_count)
        self[name] = Field(name, self._key, categorical=key in self._categorical, personal=personal)
        return self[name]

    def shape(self, names: tuple[str, ...]) -> _Shape:
        if names not in self._shapes:
            if max(map(len, names), default=0) > MAX_NAME_CHARACTERS:
                cause = f"a field's name is longer than {MAX_NAME_CHARACTERS} characters"
                raise Refusal(None, cause)
            for name, count in Counter(map(folded, names)).most_common(1):
                if count > 1:
                    raise Refusal(name, TWO_SPELLINGS)
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            self.trim(0)
            fields = [self[name] for name in names]
            self._shapes[names] = _Shape(
                fields,
                array("I", map(number_key, names)).tobytes(),
                struct.Struct(f"{len(names)}d").pack,
                min((field.plain_below for field in fields), default=np.inf),
            )
        return self._shapes[names]

    def cells_of(self, field: Field, values: list[Any]) -> tuple[list[bytes], NDArray[np.float64]]:
        """The text and the number of each value's cell."""
        if len(values) < _FEWEST_IN_BULK:
            texts, numbers = zip(*map(field.cells.__getitem__, values), strict=True)
            return list(texts), np.array(numbers, np.float64)
        cells = self._cells.results(field.name, values, partial(_cells_to_cache, field))
        kept: list[bytes] = cells["text"].tolist()
        for i in np.flatnonzero(cells.view(np.uint8)[_LAST_CACHED_BYTE :: cells.itemsize]).tolist():
            kept[i], cells["number"][i] = field.cells[values[i]]
        return kept, cells["number"]

    def hashes_of(self, field: Field, values: list[Any]) -> NDArray[np.uint64]:
        """A row for each value: its hash, and its former hash or 0."""
        if len(values) < _FEWEST_IN_BULK:
            hashes: Any = bytearray().join(map(field.hashes.__getitem__, values))
        else:
            hashes = self._hashes.results(field.name, values, field.hashes_of)
        return np.frombuffer(hashes, np.uint64).reshape(-1, 2)

    def trim(self, rows: int) -> None:
        """Bound what is remembered, given how many rows have been read since the last call."""
        self._untrimmed += rows
        if len(self) > _MOST_FIELDS:
            self.clear()
            self._shapes.clear()
        if self._untrimmed < _ROWS_BETWEEN_TRIMS:
            return
        self._untrimmed = 0
        memos = [memo for field in self.values() for memo in (field.cells, field.hashes) if memo]
        if sum(map(len, memos)) > _MOST_VALUES:
            for memo in memos:
                if len(memo) > _MOST_VALUES / len(memos) / 2:
                    memo.clear()


class RowEncoder:
    """Encodes one batch of events as they are parsed, while each is still in the CPU's cache."""

    def __init__(self, readers: FieldReaders) -> None:
        self._readers = readers
        self._names: set[tuple[str, ...]] = set()
        self._keys: list[bytes] = []
        self._numbers: list[bytes] = []
        self._texts: dict[int, bytes] = {}

    def add(self, fields: Fields) -> None:
        """Add a row, or raise a refusal and add none."""
        readers, keys, pack, plain_below = self._readers.shape(names := tuple(fields))
        values = list(fields.values())
        self._names.add(names)
        try:
            if max(values) < min(plain_below, SMALLEST_CARD) and (
                plain_below >= SMALLEST_CARD or min(values) > -plain_below
            ):
                self._numbers.append(pack(*values))
                self._keys.append(keys)
                return
        except (TypeError, ValueError, struct.error):
            pass  # They are not all numbers.
        marked, texts = array("I", keys), b""
        for i, (value, reader) in enumerate(zip(values, readers, strict=True)):
            if type(value) is not float or not abs(value) < reader.plain_below:
                text, values[i] = reader.cells[value]
                if text:
                    marked[i] |= 1
                    texts += text
        if texts:
            self._texts[len(self._keys)] = texts
        self._numbers.append(pack(*values))
        self._keys.append(marked.tobytes())

    def finish(self) -> Encoded:
        self._readers.trim(len(self._keys))
        keys = np.frombuffer(bytearray().join(self._keys), np.uint32)
        numbers = np.frombuffer(bytearray().join(self._numbers), np.float64)
        starts = np.array([0, *(end // keys.itemsize for end in accumulate(map(len, self._keys)))])
        texts = [self._texts.get(row, b"") for row in range(len(self._keys))] if self._texts else []
        return Encoded(*compact(starts, keys, numbers), set().union(*self._names), texts)


def encode_columns(columns: Mapping[str, AnyColumn], size: int, readers: FieldReaders) -> Encoded:
    """The same rows as a `RowEncoder` gives, without a Python object for each number."""
    readers.trim(size)
    shape = readers.shape(tuple(columns))
    keys = np.empty((size, len(columns)), np.uint32)
    keys[:] = np.frombuffer(shape.keys, np.uint32)
    numbers, texts = np.empty((len(columns), size)), []
    for j, column in enumerate(columns.values()):
        numbers[j] = _as_numbers(column)
    sizes = np.fmax.reduce(np.abs(numbers), axis=1, initial=0).tolist()
    for j, (field, column) in enumerate(zip(shape.fields, columns.values(), strict=True)):
        if size and sizes[j] >= field.plain_below and not _are_no_cards(numbers[j], field):
            values, codes = coded = dictionary_encoded(column)
            kept, of_values = readers.cells_of(field, values)
            numbers[j] = of_values[codes]
            if any(kept):
                keys[:, j] |= 1 if all(kept) else np.fromiter(map(bool, kept), np.bool_)[codes]
                texts.append(coded.by_row(kept))
    starts = np.arange(size + 1) * len(columns)
    return Encoded(
        *compact(starts, keys.ravel(), numbers.T.ravel()),
        set(columns),
        list(map(b"".join, zip(*texts, strict=True))),
    )


def _cells_to_cache(field: Field, values: list[Any]) -> list[Cell]:
    """Cells that fit the cache. A longer text gets a stand-in, whose last byte is not zero."""
    cells = field.cells_of(values)
    return [cell if len(cell[0]) <= _LAST_CACHED_BYTE else _TOO_LONG for cell in cells]


def _as_numbers(column: AnyColumn) -> NDArray[np.float64] | float:
    """A column as numbers, or infinity if it has text, so that each value is then looked at."""
    if isinstance(column, np.ndarray):
        return column
    values, codes = as_coded(column)
    if values and type(values[0]) is not str and set(map(type, values)) <= _NUMBERS:
        with suppress(OverflowError):
            return np.array(values, np.float64)[codes]
    return np.inf


def _are_no_cards(numbers: NDArray[np.float64], field: Field) -> bool:
    """Whether no number can be a card's. Epoch times may be as long, but start with a 1."""
    if field.plain_below != SMALLEST_CARD or np.isinf(numbers).any():
        return False
    large = numbers[numbers >= SMALLEST_CARD]
    return bool((large < 2 * 10 ** np.floor(np.log10(large))).all())
