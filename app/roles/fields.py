"""One field of a sample: its values, and the plain facts about them that roles are judged by."""

import re
from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trueward.agents.fraud.features.values import read_number
from trueward.streams.amounts import MISSING
from trueward.streams.columnar import Column, as_list, read_times
from trueward.streams.errors import Refusal
from trueward.streams.files import FileError, Layout
from trueward.streams.files.chunks import as_objects
from trueward.streams.files.times import TimeReader
from trueward.streams.personal import Kind, kind_of

Floats = NDArray[np.float64]

GAP = -1
_EXAMPLES = 200
_CORRELATED_ROWS = 2000
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LIKE_A_DATE = re.compile(r"\d[-/. ]\s?\w+[-/. ]\s?\d|\d,? \d{4}").search


class Field:
    """One column of a sample, dictionary-encoded. `layout` says how the file spells its dates."""

    def __init__(self, name: str, column: Column, layout: Layout) -> None:
        self.name = name
        self._layout = layout
        self._words = " ".join(_WORD.findall(name)).lower()
        values, codes = _distinct(column)
        self.values = values
        """The distinct values, as floats and texts. If all are numbers, they are sorted."""
        self.codes = codes
        """Each row's place in `values`, or `GAP`."""
        self.filled = codes != GAP
        self.counts = np.bincount(codes[self.filled], minlength=len(values))
        self.size = int(self.counts.sum())
        self.is_numeric = bool(values) and str not in map(type, values)

    def is_called(self, words: str) -> bool:
        """Whether the name has one of these words, which are a pattern: `lat|latitude`."""
        return bool(re.search(rf"\b({words})\b", self._words))

    def ends_in(self, words: str) -> bool:
        return bool(re.search(rf"\b({words})$", self._words))

    def by_row(self, of_values: Floats) -> Floats:
        return np.append(of_values, np.nan)[self.codes]

    @property
    def repeats(self) -> int:
        """How many rows have a value that an earlier row had."""
        return self.size - len(self.values)

    @cached_property
    def distinct_numbers(self) -> Floats:
        return np.array([np.nan if type(v) is str else v for v in self.values], np.float64)

    @cached_property
    def numbers(self) -> Floats:
        return self.by_row(self.distinct_numbers)

    @cached_property
    def ranks(self) -> Floats:
        """Each row's place in the order of `values`, from 0 to 1."""
        return self.by_row((np.cumsum(self.counts) - self.counts / 2) / self.size)

    def share_with_decimals(self, most: int) -> float:
        """The share of the distinct numbers that have at most `most` decimals."""
        numbers = self.distinct_numbers.clip(-1e15, 1e15)
        return float(np.mean(numbers.round(most) == numbers))

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and self.share_with_decimals(0) == 1

    @cached_property
    def examples(self) -> list[str]:
        """Some of the distinct values, as text."""
        some = self.values[:: len(self.values) // _EXAMPLES + 1]
        return [v if type(v) is str else str(as_objects(np.array([v]))[0]) for v in some]

    def mostly(self, pattern: str, share: float = 0.8) -> bool:
        matches = sum(map(bool, map(re.compile(pattern).fullmatch, self.examples)))
        return matches >= max(share * len(self.examples), 1)

    @cached_property
    def kind(self) -> Kind | None:
        """The kind of personal value or secret that most of its values are."""
        kinds = Counter(kind_of(self.name, text) for text in self.examples)
        return next((k for k, n in kinds.items() if 2 * n > len(self.examples)), None)

    @cached_property
    def dates(self) -> Floats | None:
        """Each row's date in seconds since 1970, if every value is a date written as text."""
        if self.is_numeric or not self.values or not all(map(_LIKE_A_DATE, self.examples)):
            return None
        with suppress(FileError, Refusal):
            texts = pa.array(list(map(str, self.values)))
            return self.by_row(read_times(TimeReader(self._layout).read(texts, str)))
        return None


def _distinct(column: Column) -> tuple[list[float | str], NDArray[np.intp]]:
    if not isinstance(column, np.ndarray):
        places: dict[float | str | None, int] = {None: GAP}
        plain = {cell: _plain(cell) for cell in dict.fromkeys(column)}
        if str not in map(type, plain.values()):
            return _distinct(np.array([plain[cell] for cell in column], np.float64))
        codes = {cell: places.setdefault(value, len(places) - 1) for cell, value in plain.items()}
        return [v for v in places if v is not None], np.array([codes[cell] for cell in column])
    gaps = np.isnan(column)
    values = np.unique(column[~gaps])
    return as_list(values), np.where(gaps, GAP, np.searchsorted(values, column))


def _plain(cell: object) -> float | str | None:
    """A cell as the model reads it: JSON's `"12.50"` is a number, and `"007"` is not."""
    if cell is None or cell in MISSING or cell != cell:
        return None
    number = read_number("", cell)
    return str(cell) if not abs(number) < 2**53 else float(number)


def _centred_ranks(numbers: Floats) -> Floats:
    ordered = np.sort(numbers)
    places = np.searchsorted(ordered, numbers) + np.searchsorted(ordered, numbers, side="right")
    return (places - len(numbers)).astype(np.float64)


def correlation(a: Floats, b: Floats) -> float:
    """Spearman's correlation over the rows that have both values. Zero if either is constant."""
    both = np.flatnonzero(~np.isnan(a + b))
    both = both[:: len(both) // _CORRELATED_ROWS + 1]
    a, b = _centred_ranks(a[both]), _centred_ranks(b[both])
    return float(a @ b) / max(float(np.sqrt((a @ a) * (b @ b))), 1e-9)
