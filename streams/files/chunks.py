"""A run of consecutive rows of a file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.streams.columnar import Column, as_list, taken

MAX_ROWS = 8192
TARGET_BYTES = 2 << 20
CODED_BLOCKS = 16  # of that size in a coded chunk, where a name that many rows share is read once
EXACT_INTEGERS = 2**53  # a float64 holds every whole number below this


@dataclass(frozen=True)
class Chunk:
    """Rows of a table as `columns`, or lines of JSON, whose `columns` is None.

    Each is a `Column`, or may be `Coded` if the layout asks for that.
    """

    positions: Sequence[int]
    progress: float  # the share of the file read so far
    columns: dict[str, Column | Any] | None = None
    lines: Sequence[bytes] = ()
    unit: str = "line"
    kind: str | None = None  # of its events, if that is not the kind that was asked for
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # what -> its places

    @property
    def size(self) -> int:
        return len(self.positions)

    def where(self, row: int) -> str:
        """The place in the file of this chunk's `row`, for messages."""
        return f"{self.unit} {self.positions[row]}"

    def take(self, rows: Sequence[int]) -> "Chunk":
        columns = self.columns and {name: taken(c, rows) for name, c in self.columns.items()}
        lines = [self.lines[i] for i in rows] if self.lines else ()
        return replace(
            self, positions=[self.positions[i] for i in rows], columns=columns, lines=lines
        )

    def events(self) -> list[bytes]:
        """One flat JSON object per row; a missing value is null."""
        if self.columns is None:
            return list(self.lines)
        encode = msgspec.json.Encoder().encode
        return [encode(dict(zip(self.columns, row, strict=True))) for row in self.rows()]

    def rows(self) -> Iterator[tuple[object, ...]]:
        """The cells of each row of a table."""
        columns = (self.columns or {}).values()
        cells = (
            as_objects(c).tolist() if isinstance(c, np.ndarray) else as_list(c) for c in columns
        )
        return zip(*cells, strict=True)


def finite(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """JSON has no infinity, so it becomes the largest number, in columns and events alike."""
    largest = np.finfo(np.float64).max
    return numbers.clip(-largest, largest)


def as_objects(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    """Whole numbers become ints, so that customer 596 is not sent as 596.0, and NaN None."""
    values = numbers.astype(object)
    whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < EXACT_INTEGERS)
    values[whole] = numbers[whole].astype(np.int64)
    values[np.isnan(numbers)] = None
    return values
