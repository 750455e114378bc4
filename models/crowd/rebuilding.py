"""A fresh consensus from some of another's reports, numbered anew."""

import numpy as np

from trueward.models.crowd.arrays import UNKNOWN, Indices
from trueward.models.crowd.consensus import Consensus

_FACTS = [
    "topic",
    "group",
    "closed",
    "active",
    "opened",
    "resolved",
    "shown_state",
    "shown_confidence",
]


def rebuilt(
    old: Consensus, tasks: Indices, workers: Indices, classes: Indices, *, of_forecasts: bool
) -> Consensus:
    """`tasks` and `workers` list those to keep, in their new order; `classes` has new numbers.

    The reports go in sorted, so that the fit owes nothing to the order in which they came.
    """
    view, new = old.view, Consensus(of_forecasts=of_forecasts)
    task = _numbers(tasks, len(view.tasks))[view.reports["task"]]
    worker = _numbers(workers, len(view.workers))[view.reports["worker"]]
    kept = np.flatnonzero((task >= 0) & (worker >= 0))
    kept = kept[np.argsort(task[kept] * len(workers) + worker[kept])]
    values = view.reports["value"][kept]
    if not of_forecasts:
        values = classes[values.astype(np.intp)].astype(float)
    width = int(classes.max(initial=0)) + 1
    new.make_room(len(tasks), len(workers), len(kept), width, view.features.shape[1])
    times, arrivals = view.reports["time"][kept], view.reports["arrived"][kept]
    new.insert(task[kept], worker[kept], values, times, arrivals)

    into, before = new.view, view.tasks[tasks]
    for name in ("paid", "watched"):
        into.reports[name] = view.reports[name][kept]
    into.features[:] = view.features[tasks]
    into.tasks[_FACTS] = before[_FACTS]
    renumbered = np.append(classes, [-1, -1])  # There are two classes even before any is named.
    into.tasks["shown_label"] = renumbered[before["shown_label"]]
    outcomes = before["outcome"]
    into.tasks["outcome"] = np.where(outcomes > UNKNOWN, renumbered[outcomes - 1] + 1, outcomes)
    return new


def _numbers(kept: Indices, count: int) -> Indices:
    numbers = np.full(count, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers
