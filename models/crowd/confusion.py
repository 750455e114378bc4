"""Workers' confusion matrices, as they are shown."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices
from trueward.models.crowd.votes import with_outcomes

_LEAST_COUNT = 0.005


class Cells(NamedTuple):
    """Columns by cell, in order of worker, true class and answer. Empty cells are left out."""

    worker: Indices
    truth: Indices
    answer: Indices
    tasks: Floats
    """The expected number of such tasks, as the truth is seldom certain."""
    share: Floats
    """Of the worker's tasks of that true class."""


def confusion_cells(view: Arrays, workers: Indices | None = None) -> Cells:
    """Of some workers, or of all. Tasks count as they do in reputations."""
    reports = view.reports
    if workers is not None:
        reports = reports[np.isin(reports["worker"], workers)]
    outcomes, width = view.tasks["outcome"], view.belief.shape[1]
    weight = np.where(outcomes > UNKNOWN, 1, view.totals[0]["unresolved_weight"])
    truths = with_outcomes(view.belief.copy(), outcomes) * (weight * view.tasks["counted"])[:, None]
    cells, shape = (reports["row"] - 1, reports["task"]), (len(view.confusion), len(view.tasks))
    counts = coo_array((np.ones(len(reports)), cells), shape) @ truths
    row, truth = np.nonzero(counts >= _LEAST_COUNT)
    of_row = np.zeros(len(counts), np.intp)
    of_row[view.rows[view.rows > 0] - 1] = np.flatnonzero(view.rows)
    owner, answer = np.divmod(of_row[row], width)
    tasks, (_, line) = counts[row, truth], np.unique(owner * width + truth, return_inverse=True)
    columns = owner, truth, answer, tasks, tasks / np.bincount(line, tasks)[line]
    order = np.lexsort((answer, line))
    return Cells(*(column[order] for column in columns))
