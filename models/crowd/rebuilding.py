"""A fresh consensus from some of another's reports, numbered anew."""

import numpy as np

from trueward.models.crowd import rings
from trueward.models.crowd.arrays import UNKNOWN, Indices
from trueward.models.crowd.consensus import Consensus

_REPORTS_IN_CACHE = 16_384
_KEPT = [
    "topic",
    "group",
    "closed",
    "active",
    "opened",
    "resolved",
    "declared",
    "shown_state",
    "shown_confidence",
]


def refill(
    new: Consensus, old: Consensus, tasks: Indices, workers: Indices, classes: Indices, width: int
) -> None:
    """Put some of a model's reports into an empty one, which is then ready to `fit`.

    `tasks` and `workers` list those to keep, in their new order; `classes` has new numbers.
    The reports go in sorted, so that the fit owes nothing to the order in which they came.
    """
    view = old.view
    of_tasks, of_workers = _numbers(tasks, len(view.tasks)), _numbers(workers, len(view.workers))
    task, worker = of_tasks[view.reports["task"]], of_workers[view.reports["worker"]]
    kept = np.flatnonzero((task >= 0) & (worker >= 0))
    kept = kept[np.argsort(task[kept] * len(workers) + worker[kept])]
    new.make_room(len(tasks), len(workers), len(kept), width, view.features.shape[1])
    new.view.workers[rings.FIELDS] = view.workers[rings.FIELDS][workers]
    places = np.empty(len(kept), np.intp)
    for start in range(0, len(kept), _REPORTS_IN_CACHE):
        part = slice(start, start + _REPORTS_IN_CACHE)
        some = kept[part]
        reports = view.reports.take(some)  # Whole, as each field alone would wait for memory again.
        values = reports["value"]
        if new.has_text_answers:
            values = classes[values.astype(np.intp)].astype(float)
        numbers = of_tasks[reports["task"]], of_workers[reports["worker"]]
        new.insert(*numbers, values, reports["time"], reports["arrived"])
        for name in ("paid", "watched"):
            new.view.reports[name][part] = reports[name]
        places[part] = some + reports["shift"]

    into, before = new.view, view.tasks.take(tasks)
    if len(kept) < len(view.reports):
        places = np.bincount(places).cumsum()[places] - 1
    into.reports["shift"] = places - np.arange(len(kept))
    into.features[:] = view.features[tasks]
    into.tasks[_KEPT] = before[_KEPT]
    into.tasks["shown_label"] = new.renumbered(before["shown_label"], classes)
    outcomes, is_known = before["outcome"], before["outcome"] > UNKNOWN
    outcomes[is_known] = classes[outcomes[is_known] - 1] + 1
    into.tasks["outcome"] = outcomes


def _numbers(kept: Indices, count: int) -> Indices:
    numbers = np.full(count, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers
