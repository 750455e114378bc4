"""Numbers for a project's tasks, workers, classes and features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, count, islice
from operator import attrgetter
from typing import Any, cast
from unicodedata import normalize
from zlib import crc32

import numpy as np

from trueward.agents.reports.events import Features
from trueward.models.crowd.arrays import Floats, Indices
from trueward.streams.columnar import Coded

FEATURE_COLUMNS = 256


class Names:
    """Distinct names, numbered from 0 in the order in which they were added."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        """Made when it is first needed, which after a replay's fit is never."""
        return defaultdict(count(len(self.names)).__next__, zip(self.names, count()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, (self.names,)  # A counter cannot be pickled in every Python.

    def __len__(self) -> int:
        return len(self.names)

    def add(self, names: Sequence[str]) -> Indices:
        """The number of each, with a new one for each that has none."""
        known = cast(dict[str, int], self.numbers)
        numbers = np.fromiter(map(known.__getitem__, names), np.intp, len(names))
        new = islice(reversed(known), len(known) - len(self.names))
        self.names += reversed(list(new))
        return numbers

    def add_column(self, names: Coded) -> Indices:
        return self.add(names.values)[names.codes]

    def number(self, name: str) -> int:
        if name not in self.numbers:
            raise ValueError(f"{name!r} is not known")
        return self.numbers[name]

    def of(self, numbers: Indices) -> list[str]:
        return list(map(self.names.__getitem__, numbers.tolist()))

    def in_order(self, numbers: Indices) -> Indices:
        """These numbers, sorted by name."""
        return np.array(sorted(numbers.tolist(), key=self.names.__getitem__), np.intp)


def matching(names: Iterable[str], search: str) -> Indices:
    """Marks the names that contain a text, in any case."""
    text = normalize("NFC", search).strip().casefold()
    return np.array([text in name.casefold() for name in names], bool)


def rows_matching(rows: list[Any], field: str, search: str) -> list[Any]:
    return list(compress(rows, matching(map(attrgetter(field), rows), search))) if search else rows


def feature_row(columns: Names, features: Features) -> Floats:
    """Text gets a column for each value. Once the columns run out, features share them by hash."""
    row = np.zeros(FEATURE_COLUMNS)
    for field, cell in features.items():
        name, value = (
            (f"{field}={cell}"[:512], 1.0) if isinstance(cell, str) else (field[:512], cell)
        )
        if name not in columns.numbers and len(columns) < FEATURE_COLUMNS:
            columns.add([name])
        if (column := columns.numbers.get(name)) is None:
            sign, column = divmod(crc32(name.encode()), FEATURE_COLUMNS)
            value = -value if sign % 2 else value
        row[column] += value
    return row[: len(columns)]
