"""Columns in which each cell is read by itself, and in which no cell can cause an error.

Other readers learn from a whole column and point at bad rows. Here either would leak.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueward.models.privacy.costs import Floats
from trueward.streams.errors import Refusal
from trueward.streams.events import read_text, read_yes_or_no
from trueward.streams.files import Layout
from trueward.streams.files.cells import CellReader

_PLAIN = r"^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?|[iI]nf(inity)?)$"
_NULLS = frozenset({"nan", "NaN", "<NA>", "NULL", r"\N", "#N/A"})


class Texts(NamedTuple):
    """A column of text, dictionary-encoded."""

    codes: NDArray[np.intp]
    """Each row's place in `names`, or -1 if it has no text."""
    names: list[str]

    @classmethod
    def of(cls, cells: pa.Array) -> "Texts":
        cells = cells if _is_text(cells) else cells.cast(pa.large_string())
        encoded = cells.cast(pa.large_binary()).fill_null(b"").dictionary_encode()
        raw = [text.decode(errors="replace") for text in encoded.dictionary.to_pylist()]
        return cls.recoded(encoded.indices.to_numpy(), raw)

    @classmethod
    def recoded(cls, codes: NDArray[Any], raw: Iterable[str]) -> "Texts":
        places: dict[str, int] = {}
        names = (read_text("", text.strip().strip('"')) for text in raw)
        new = [
            -1 if not name or name in _NULLS else places.setdefault(name, len(places))
            for name in names
        ]
        return cls(np.array([*new, -1], np.intp)[codes], list(places))

    def places_in(self, wanted: Sequence[str]) -> NDArray[np.intp]:
        """Each row's position in `wanted`, or -1 for any other text."""
        places = {read_text("", name): place for place, name in enumerate(wanted)}
        return np.array([*(places.get(name, -1) for name in self.names), -1])[self.codes]

    def as_numbers(self, mark: str | None = ".") -> Floats:
        """Each row's number, or NaN. A yes or no counts as 1 or 0.

        With no `mark`, a lone point or comma is the decimal mark.
        """
        cells = pc.utf8_normalize(pa.array(self.names, pa.string()), "NFKC")
        numbers = _plain_numbers(_Speller(mark or ",").respelled(cells))
        if mark is None:
            as_written = _plain_numbers(cells)
            numbers = np.where(np.isnan(as_written), numbers, as_written)
        for i in np.flatnonzero(np.isnan(numbers)).tolist():
            if (answer := read_yes_or_no(self.names[i])) is not None:
                numbers[i] = answer
        return np.asarray(np.append(numbers, np.nan)[self.codes])


@dataclass
class Columns:
    """The columns that a release or a decision has read from its source."""

    size: int
    numbers: dict[str, Floats]
    texts: dict[str, Texts]
    warnings: list[str] = field(default_factory=list)
    filler: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    """Which rows are a sheet's empty rows or totals. They count in `size`, which must not leak."""

    def digest(self) -> str:
        """A hash of all the rows. It can confirm a guess, so it is as secret as they are."""
        names = [texts.names for texts in self.texts.values()]
        hashed = hashlib.sha256(msgspec.json.encode([self.size, names]))
        codes = (texts.codes for texts in self.texts.values())
        for array in (*self.numbers.values(), *codes, self.filler):
            hashed.update(np.ascontiguousarray(array).data)
        return hashed.hexdigest()


class Source(Protocol):
    """Data that a release or a decision can read columns from."""

    @property
    def name(self) -> str: ...

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns: ...


def from_cells(
    cells: Mapping[str, pa.Array], numbers: Sequence[str], texts: Sequence[str], mark: str | None
) -> Columns:
    return Columns(
        len(next(iter(cells.values()))),
        {name: _numbers(cells[name], mark) for name in numbers},
        {name: Texts.of(cells[name]) for name in texts},
    )


def as_cells(values: Any) -> pa.Array:
    """Python values as an Arrow array, by way of text, so that no cell's type affects another's."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "fiub":
        return pa.array(values, from_pandas=True)
    return pa.array(list(map(_as_bytes, values)), pa.large_binary())


def _as_bytes(value: object) -> bytes | None:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    return None if isinstance(value, dict | list | None) else str(value).encode(errors="replace")


def require(names: Iterable[str], present: Iterable[object]) -> None:
    if missing := set(names).difference(present):
        raise Refusal(None, f"there is no column {min(missing)!r}")


class _Speller(CellReader):
    """The common reader's spellings of numbers, with the decimal mark given and not learned."""

    def __init__(self, mark: str) -> None:
        super().__init__(Layout(()), ",")
        self._marks = {mark}

    def respelled(self, cells: pa.Array) -> pa.Array:
        return self._plain("", cells, ()) if len(cells) else cells


def _is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())


def _numbers(cells: pa.Array, mark: str | None) -> Floats:
    if not _is_text(cells):
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    numbers = np.full(len(cells), np.nan) if mark == "," else _plain_numbers(cells)
    odd = np.isnan(numbers)
    numbers[odd] = Texts.of(cells.filter(odd)).as_numbers(mark)
    return numbers


def _plain_numbers(cells: pa.Array) -> Floats:
    plain = pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, None)
    return np.array(plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
