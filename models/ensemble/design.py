"""The sample as a design matrix: a column of numbers for each field that is worth fitting."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.ensemble.forest import MOST_COLUMNS, category_ids
from trueward.models.ensemble.sample import Weighted
from trueward.models.ensemble.screening import lasting_columns, periods_of
from trueward.models.features import cells

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]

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
    categories: NDArray[np.uint64]
    rates: NDArray[np.float32]
    usual_rate: float
    offsets: Floats

    @classmethod
    def of(cls, sample: Weighted) -> Self:
        """The sample must hold both labels."""
        keys, matrix = _as_matrix(sample)
        lasting = lasting_columns(matrix, keys & 1 == 1, sample)
        keys, matrix = keys[lasting], matrix[:, lasting]
        rate = float(np.average(sample.labels, weights=sample.weights))
        categories, rates = _rate_categories(keys, matrix, sample, rate)
        return cls(sample, keys, matrix, categories, rates, rate, _period_offsets(sample, rate))

    def first(self, count: int) -> Self:
        """Of the earliest rows. It has no later field, and no later label is in its rates."""
        rows = cells.take(self.sample.rows, np.arange(count))
        rows = cells.only(rows, np.isin(rows.keys, self.keys))
        sample = Weighted._make([rows, *(each[:count] for each in self.sample[1:])])
        (keys, matrix), rate = _as_matrix(sample), self.usual_rate
        categories, rates = _rate_categories(keys, matrix, sample, rate)
        return type(self)(sample, keys, matrix, categories, rates, rate, self.offsets[:count])

    def without(self, keys: Sequence[int]) -> Self:
        kept = ~of_fields(self.keys, keys)
        return self._replace(keys=self.keys[kept], matrix=self.matrix[:, kept])


def of_fields(keys: NDArray[np.uint32], others: Sequence[int]) -> NDArray[np.bool_]:
    """Which keys share a field with any of the others, be it as a number or as a category."""
    return np.isin(keys | 1, np.array(others, np.uint32) | 1)


def _as_matrix(sample: Weighted) -> tuple[NDArray[np.uint32], Matrix]:
    rows = sample.rows
    keys, sightings = np.unique(rows.keys, return_counts=True)
    matrix = np.full((min(len(keys), MOST_COLUMNS) + 1, rows.size), np.nan, np.float32)
    # The cells of the fields that are left out all go to a last column, which is thrown away.
    kept, columns = _commonest(sightings, MOST_COLUMNS), np.full(len(keys), -1)
    columns[kept] = np.arange(len(kept))
    row_of = np.repeat(np.arange(rows.size), rows.lengths)
    matrix[columns[np.searchsorted(keys, rows.keys)], row_of] = rows.values
    return keys[kept], matrix[: len(kept)].T


def _commonest(sightings: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    places = np.argsort(-sightings, kind="stable")[:most]
    return np.sort(places[sightings[places] >= FEWEST_SIGHTINGS])


def _rate_categories(
    keys: NDArray[np.uint32], matrix: Matrix, sample: Weighted, usual: float
) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """Replace each category by its rate of fraud, and return the table of those rates."""
    ids, rates = [np.zeros(0, np.uint64)], [np.zeros(0)]
    for column in np.flatnonzero(keys & 1).tolist():
        rows = np.flatnonzero(~np.isnan(matrix[:, column]))
        codes, which, sightings = np.unique(
            matrix[rows, column], return_inverse=True, return_counts=True
        )
        common = _commonest(sightings, MOST_CATEGORIES)
        frauds, totals = np.zeros((2, len(codes), FOLDS))
        folds = which, periods_of(len(matrix), FOLDS)[rows]
        np.add.at(frauds, folds, sample.weights[rows] * sample.labels[rows])
        np.add.at(totals, folds, sample.weights[rows])
        all_frauds, all_totals = frauds.sum(axis=1), totals.sum(axis=1)
        overall = _shrunk(all_frauds, all_totals, usual)
        seen = overall[which]
        if len(common) > FEW_CATEGORIES:
            # A row's own label would show in its category's rate, as would the rest of its burst.
            seen = _shrunk(
                all_frauds[which] - frauds[folds], all_totals[which] - totals[folds], usual
            )
        matrix[rows, column] = np.where(np.isin(which, common), seen, usual)
        ids.append(category_ids(keys[column : column + 1], codes[common]))
        rates.append(overall[common])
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
