"""Reports as plain columns, for what is computed over many at once."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices
from trueward.models.crowd.task_reports import columns_of

Counts = Any
"""Reports by task and class: an array or, where there are many classes, a `csr_array`."""

MOST_DENSE_CLASSES = 32


@dataclass(frozen=True)
class Votes:
    """Reports as columns. A value is a class or, with two classes, the chance of the second."""

    task: Indices
    worker: Indices
    value: Floats
    tasks: int
    workers: int
    width: int

    @classmethod
    def of(cls, view: Arrays) -> Self:
        return cls(
            *columns_of(view.reports), len(view.tasks), len(view.workers), view.belief.shape[1]
        )

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return replace(
            self, task=self.task[chosen], worker=self.worker[chosen], value=self.value[chosen]
        )

    def __len__(self) -> int:
        return len(self.task)

    def on(self, tasks: NDArray[np.bool_]) -> Self:
        """The votes on some tasks, which are numbered afresh."""
        chosen = self[np.flatnonzero(tasks[self.task])]
        return replace(chosen, task=(tasks.cumsum() - 1)[chosen.task], tasks=int(tasks.sum()))

    def chances(self) -> Floats:
        """A row for each report."""
        if self.width == 2:
            return np.column_stack([1 - self.value, self.value])
        return np.eye(self.width).take(self.value.astype(np.intp), axis=0)

    def by_task(self) -> Floats:
        return self._tally(self.task, self.tasks)

    def counts_among(self, classes: Indices) -> Counts:
        if self.width <= MOST_DENSE_CLASSES:
            return self.by_task()[:, classes]
        cells = self.task, self.value.astype(np.intp)
        counts = csr_array((np.ones(len(self)), cells), (self.tasks, self.width))[:, classes]
        return counts if len(classes) > MOST_DENSE_CLASSES else counts.toarray()

    def by_worker(self) -> Floats:
        return self._tally(self.worker, self.workers)

    def _tally(self, owners: Indices, count: int) -> Floats:
        if self.width == 2:
            seconds = np.bincount(owners, self.value, count)
            return np.column_stack([np.bincount(owners, minlength=count) - seconds, seconds])
        cells = owners * self.width + self.value.astype(np.intp)
        sums = np.bincount(cells, np.ones(len(cells)), count * self.width)
        return sums.reshape(-1, self.width).astype(float, copy=False)


def with_outcomes(chances: Floats, outcomes: Indices) -> Floats:
    """The chances, made certain where the outcome is known."""
    known = np.flatnonzero(outcomes > UNKNOWN)
    chances[known] = 0
    chances[known, outcomes[known] - 1] = 1
    return chances


def as_shares(counts: Floats) -> Floats:
    """Each row over its sum. A row of zeros stays so."""
    return np.asarray(counts / np.maximum(row_sums(counts), 1e-12)[..., None])


def row_sums(rows: Counts) -> Floats:
    """Ten times as fast as `sum`, on short rows."""
    return np.asarray(rows @ np.ones(rows.shape[-1]))
