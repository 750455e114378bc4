"""The reports on some tasks, for models that work on columns."""

import numpy as np

from trueward.models.compiled import kernel
from trueward.models.crowd.arrays import Floats, Indices, Records


def reports_on(records: Records, reports: Records, tasks: Indices) -> tuple[Indices, Indices]:
    """The positions of these tasks' reports, and for each, its task's place in `tasks`."""
    rows = np.repeat(np.arange(len(tasks)), records["reports"][tasks])
    _follow(records, reports, np.array(tasks, np.intp), places := np.empty_like(rows))
    return places, rows


def columns_of(reports: Records) -> tuple[Indices, Indices, Floats]:
    """Tasks, workers and values as arrays of their own, which is worth it for a second use."""
    task, worker = (reports[name].astype(np.intp) for name in ("task", "worker"))
    return task, worker, reports["value"].copy()


@kernel
def _follow(records: Records, reports: Records, tasks: Indices, places: Indices) -> None:
    count = 0
    for t in tasks:
        link = records[t]["first"]
        while link:
            places[count], count, link = link - 1, count + 1, reports[link - 1]["next"]
