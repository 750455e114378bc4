"""Cuts a column of numbers into bins of about equal size."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float32]

BINS = 64
"""The most that numbers have, with that of the gaps."""


class Binned(NamedTuple):
    """Each row's bin, and each bin's range and number of rows. Gaps are in one more bin."""

    bins: NDArray[np.uint16]
    lowest: Column
    highest: Column
    sizes: NDArray[np.intp]
    distinct: int
    """How many values the column has."""

    @classmethod
    def of(cls, column: Column, is_category: bool = False) -> Self:
        """Each category has a bin to itself. Numbers have up to the square root of the rows."""
        most = len(column) if is_category else min(math.isqrt(len(column)), BINS - 1)
        ordered = np.sort(column)
        ordered = ordered[: ordered.searchsorted(np.float32(np.nan))]
        is_bound = np.ones(len(ordered) + 1, np.bool_)
        np.not_equal(ordered[1:], ordered[:-1], out=is_bound[1:-1])
        bounds = is_bound.nonzero()[0]
        if (distinct := len(bounds) - 1) > most:
            bounds = bounds[_even_cuts(bounds, most)]
        lowest, highest = ordered[bounds[:-1]], ordered[bounds[1:] - 1]
        return cls(_search(highest, column), lowest, highest, bounds[1:] - bounds[:-1], distinct)

    @property
    def gap(self) -> int:
        """The bin of the gaps."""
        return len(self.highest)

    def merged(self, most: int) -> NDArray[np.intp]:
        """For each bin, which of `most` wider ones it is in. The gaps stay apart, beyond those."""
        sizes = self.sizes
        return np.append((sizes.cumsum() - sizes // 2 - 1) * most // sizes.sum(), most)


def _even_cuts(bounds: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Which of the bounds between runs of equal values to keep. The first and last stay."""
    # A common value fills only one bin, which leaves the rest for the rare ones.
    sizes = bounds[1:] - bounds[:-1]
    while sizes.max() > 2 * (even := -(-bounds[-1] // most)):
        sizes = np.minimum(sizes, even)
        bounds = np.append(0, sizes.cumsum())
    cuts: NDArray[np.intp] = bounds.searchsorted(np.arange(most + 1) * bounds[-1] // most)
    return cuts.compress(np.append(True, cuts[1:] > cuts[:-1]))


def _search(highest: Column, column: Column) -> NDArray[np.uint16]:
    if len(highest) >= BINS:
        return highest.searchsorted(column).astype(np.uint16)
    # To compare with every bin is many times as fast, since it has no branches.
    within = (column <= highest[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
    bins: NDArray[np.uint16] = np.subtract(len(highest), within, dtype=np.uint16)
    return bins
