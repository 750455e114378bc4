"""The sample as a design matrix: a column of numbers for each field that is worth fitting."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.compiled import kernel
from trueward.models.ensemble.binning import Binned
from trueward.models.ensemble.forest import MOST_COLUMNS, category_ids, place_of
from trueward.models.ensemble.sample import Weighted
from trueward.models.ensemble.screening import lasting_columns, periods_of
from trueward.models.features import cells
from trueward.models.features.rows import Rows

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
_Columns = tuple[NDArray[np.uint32], Matrix, list[Binned]]

MOST_CATEGORIES = 1024
"""For each field."""
FEWEST_SIGHTINGS = 10
FEW_CATEGORIES = 32
FOLDS = 5
MOST_PERIODS = 32
FRAUDS_PER_PERIOD = 10


class Design(NamedTuple):
    """A category stands in the matrix as its rate of fraud, and a gap as NaN."""

    sample: Weighted
    keys: NDArray[np.uint32]
    matrix: Matrix
    binned: list[Binned]
    categories: NDArray[np.uint64]
    rates: NDArray[np.float32]
    usual_rate: float
    offsets: Floats

    @classmethod
    def of(cls, sample: Weighted) -> Self:
        """The sample must hold both labels."""
        keys, matrix, binned = _as_columns(sample.rows)
        lasting = lasting_columns(binned, keys & 1 == 1, sample)
        keys, matrix, binned = _only(lasting, keys, matrix, binned)
        rate = float(np.average(sample.labels, weights=sample.weights))
        table = _rate_categories(keys, matrix, binned, sample, rate)
        return cls(sample, keys, matrix, binned, *table, rate, _period_offsets(sample, rate))

    def first(self, count: int) -> Self:
        """Of the earliest rows. It has no later field, and no later label is in its rates."""
        rows = cells.take(self.sample.rows, np.arange(count))
        rows = cells.only(rows, np.isin(rows.keys, self.keys))
        sample = Weighted._make([rows, *(each[:count] for each in self.sample[1:])])
        columns, rate = _as_columns(sample.rows), self.usual_rate
        table = _rate_categories(*columns, sample, rate)
        return type(self)(sample, *columns, *table, rate, self.offsets[:count])

    def without(self, keys: Sequence[int]) -> Self:
        kept, matrix, binned = _only(
            ~of_fields(self.keys, keys), self.keys, self.matrix, self.binned
        )
        return self._replace(keys=kept, matrix=matrix, binned=binned)


def of_fields(keys: NDArray[np.uint32], others: Sequence[int]) -> NDArray[np.bool_]:
    """Which keys share a field with any of the others, be it as a number or as a category."""
    return np.isin(keys | 1, np.array(others, np.uint32) | 1)


def _as_columns(rows: Rows) -> _Columns:
    keys, sightings = np.unique(rows.keys, return_counts=True)
    keys = keys[_commonest(sightings, MOST_COLUMNS)]
    # Columns whose length is a power of two would all compete for the same lines of the cache.
    columns = np.full((len(keys), rows.size + 16), np.nan, np.float32)
    _fill(rows, keys, columns)
    columns = columns[:, : rows.size]
    return keys, columns.T, list(map(Binned.of, columns, keys & 1 == 1))


@kernel
def _fill(rows: Rows, keys: NDArray[np.uint32], columns: Matrix) -> None:
    for row in range(len(rows.starts) - 1):
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            column = place_of(keys, rows.keys[cell])
            if column >= 0:
                columns[column, row] = rows.values[cell]


def _only(
    kept: NDArray[np.bool_], keys: NDArray[np.uint32], matrix: Matrix, binned: list[Binned]
) -> _Columns:
    return keys[kept], matrix if kept.all() else matrix[:, kept], list(compress(binned, kept))


def _commonest(sightings: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    places = np.argsort(-sightings, kind="stable")[:most]
    return np.sort(places[sightings[places] >= FEWEST_SIGHTINGS])


def _rate_categories(
    keys: NDArray[np.uint32], matrix: Matrix, binned: list[Binned], sample: Weighted, usual: float
) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """Replace each category by its rate of fraud, and return the table of those rates."""
    ids, rates = [np.zeros(0, np.uint64)], [np.zeros(0)]
    fold, of_frauds = periods_of(len(matrix), FOLDS), sample.weights * sample.labels
    for column in np.flatnonzero(keys & 1).tolist():
        codes, which = binned[column].highest, binned[column].bins.astype(np.intp)
        common = _commonest(binned[column].sizes, MOST_CATEGORIES)
        places = which * FOLDS + fold
        frauds, totals = (
            np.bincount(places, weights, (len(codes) + 1) * FOLDS).reshape(-1, FOLDS)
            for weights in (of_frauds, sample.weights)
        )
        all_frauds, all_totals = (each.sum(axis=1, keepdims=True) for each in (frauds, totals))
        overall = _shrunk(all_frauds, all_totals, usual)
        seen = np.full(frauds.shape, usual)
        seen[common], seen[-1] = overall[common], np.nan
        if len(common) > FEW_CATEGORIES:
            # A row's own label would show in its category's rate, as would the rest of its burst.
            seen[common] = _shrunk(all_frauds - frauds, all_totals - totals, usual)[common]
        matrix[:, column] = seen.take(places)
        binned[column] = Binned.of(matrix[:, column])
        ids.append(category_ids(keys[column : column + 1], codes[common]))
        rates.append(overall[common, 0])
    return np.concatenate(ids), np.concatenate(rates).astype(np.float32)


def _shrunk(frauds: Any, totals: Any, usual: float) -> Floats:
    """A rate, beside as much ordinary traffic as would hold one fraud."""
    rates: Floats = (frauds + 1) / (totals + 1 / usual)
    return rates


def _period_offsets(sample: Weighted, usual: float) -> Floats:
    """The log-odds of fraud in each row's stretch of the stream, for the trees to start from.

    Fraud comes in waves. Left to explain them, trees seize on whatever tells the date, and go on
    predicting the last wave.
    """
    count = int(np.clip(sample.labels.sum() // FRAUDS_PER_PERIOD, 1, MOST_PERIODS))
    period = periods_of(len(sample.labels), count)
    frauds, totals = (np.bincount(period, sample.weights * part) for part in (sample.labels, 1))
    offsets: Floats = logit(_shrunk(frauds, totals, usual))[period]
    return offsets
