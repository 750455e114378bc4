"""How well scores rank fraud. A figure that is undefined is None."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

_BINS = 2**20
_LOG_ODDS_RANGE = 24.0


class Ranking:
    """Counts of honest (row 0) and fraud (row 1) cases at each level of score, lowest first."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        self.counts = counts

    @classmethod
    def of(cls, labels: ArrayLike, scores: ArrayLike) -> Self:
        levels, level = np.unique(scores, return_inverse=True)
        counts = np.zeros((2, len(levels)), np.int64)
        np.add.at(counts, (np.asarray(labels, np.intp), level), 1)
        return cls(counts)

    def average_precision(self) -> float | None:
        honest, fraud = self.counts[:, ::-1]
        if not fraud.any() or not honest.any():
            return None
        precision = fraud.cumsum() / np.maximum((fraud + honest).cumsum(), 1)
        return float(precision @ fraud / fraud.sum())

    def roc_auc(self) -> float | None:
        honest, fraud = self.counts.astype(np.float64)
        if not fraud.any() or not honest.any():
            return None
        return float(fraud @ (honest.cumsum() - honest / 2) / (fraud.sum() * honest.sum()))


class RunningRanking(Ranking):
    """A ranking in fixed memory. Probabilities whose odds differ by under 0.005% may tie."""

    def __init__(self) -> None:
        super().__init__(np.zeros((2, _BINS), np.int64))

    def add(self, labels: NDArray[np.integer], probabilities: NDArray[np.float64]) -> None:
        position = (logit(probabilities) / _LOG_ODDS_RANGE + 1) / 2
        np.add.at(self.counts, (labels, (position * _BINS).clip(0, _BINS - 1).astype(np.intp)), 1)


def precision_and_recall(counts: NDArray[Any], levels: slice) -> tuple[float | None, float | None]:
    """Of flagging some levels, from counts by label and level."""
    (honest, caught), frauds = counts[:, levels].sum(axis=1).tolist(), float(counts[1].sum())
    flagged = honest + caught
    return caught / flagged if flagged else None, caught / frauds if frauds else None


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float | None:
    return Ranking.of(labels, scores).average_precision()
