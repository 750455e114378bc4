"""Finds the columns that single out past frauds, and say nothing of the next ones.

Fraud comes in bursts, such as ten payments by one card in a night. Whatever identifies that card or
that night (a name, a street, a latitude, a clock) then explains those labels perfectly, and trees
that use it have no errors left from which to learn the real signs.

The sample is cut into periods, and a column into bins. With `R[bin, period]` the frauds beyond the
period's usual number, and each bin's terms divided by its size,

    within = sum(R[bin, a] ** 2) - (what independent labels would give)
    between = sum(R[bin, a] * R[bin, b] for a != b)

A real sign shows in every period, and so in `between`. A burst adds only to `within`, and a column
that is pure noise to neither, which does little harm. The latest period is left out of `within`,
because an attack that began there may still be going on.
"""

import numpy as np
from numpy.typing import NDArray

from trueward.models.ensemble.binning import Binned
from trueward.models.ensemble.sample import Weighted

PERIODS = 8
BINS = 32
"""Of a number. Each category is a bin."""
FEW_VALUES = 16
"""So few cannot single anyone out."""
CLUSTERING = 0.5
"""Labels come in bursts where `within` is this share of what independent labels would give."""
SURE_ERRORS = 3.0
"""A `between` of so many standard errors keeps a column, however large its `within`."""


def periods_of(size: int, count: int) -> NDArray[np.intp]:
    """For each of `size` rows, which of `count` equal stretches it is in."""
    return np.arange(size) * count // size


def lasting_columns(
    binned: list[Binned], is_category: NDArray[np.bool_], sample: Weighted
) -> NDArray[np.bool_]:
    """Whether each column may be used. The rows are in the order of their labels."""
    labels, weights = sample.labels, sample.weights
    period = periods_of(len(labels), PERIODS)
    rates = np.bincount(period, weights * labels) / np.bincount(period, weights)
    residuals = weights * (labels - rates[period])
    own_squares = residuals**2 * (period < PERIODS - 1)
    rows_per_fraud = weights.sum() / weights[labels == 1].sum()
    kept = np.ones(len(binned), np.bool_)
    for j, column in enumerate(binned):
        if column.distinct <= FEW_VALUES:
            continue
        bins = (np.arange(column.gap + 1) if is_category[j] else column.merged(BINS)).take(
            column.bins
        )
        sizes = np.bincount(bins, weights) + rows_per_fraud
        excess = np.bincount(bins * PERIODS + period, residuals, len(sizes) * PERIODS)
        excess = excess.reshape(-1, PERIODS) / np.sqrt(sizes)[:, None]
        by_chance = (np.bincount(bins, own_squares) / sizes).sum()
        within = (excess[:, :-1] ** 2).sum() - by_chance
        between, error = _sum_of_pairs(excess), np.sqrt(2 * max(_sum_of_pairs(excess**2), 0))
        slight = CLUSTERING * by_chance
        kept[j] = within <= slight or between > max(min(within, SURE_ERRORS * error), slight)
    return kept


def _sum_of_pairs(cells: NDArray[np.float64]) -> float:
    """The products of each two different cells of a row."""
    return float((cells.sum(axis=1) ** 2).sum() - (cells**2).sum())
