"""Feature rows with no schema: each row is a short run of (key, value) cells."""

from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

LARGEST_NUMBER = 1e30
"""Numbers are clipped here, so that they fit a float32 with room to spare."""

CATEGORY_CODES = 2**24
"""A category travels as a whole number below this, which a float32 holds exactly."""


def folded(field: str) -> str:
    """Exports and producers disagree on a name's case and spaces, so those do not count."""
    return field.strip().casefold()


def number_key(field: str) -> int:
    """The key of a cell that holds the field's number. It is even."""
    return crc32(folded(field).encode()) & ~1


def category_key(field: str) -> int:
    """The key of a cell that holds a hash of the field's text. It is odd."""
    return number_key(field) | 1


class Rows(NamedTuple):
    """Row `i` is the cells `starts[i]:starts[i + 1]`. All are finite; a gap has no cell."""

    starts: NDArray[np.int64]
    keys: NDArray[np.uint32]
    values: NDArray[np.float32]

    @classmethod
    def of_numbers(cls, fields: list[str], numbers: NDArray[np.floating]) -> Self:
        """Rows from a matrix with a column for each field, in which NaN means missing."""
        present = ~np.isnan(numbers)
        keys = np.array([number_key(field) for field in fields], np.uint32)
        return cls(
            starts_of(present.sum(axis=1)),
            np.broadcast_to(keys, numbers.shape)[present],
            numbers[present].clip(-LARGEST_NUMBER, LARGEST_NUMBER).astype(np.float32),
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.starts[1:] - self.starts[:-1]

    @property
    def size(self) -> int:
        return len(self.starts) - 1


def starts_of(lengths: NDArray[np.integer] | list[int]) -> NDArray[np.int64]:
    """Where each run starts when runs of these lengths lie end to end, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:], dtype=np.int64)
    return starts
