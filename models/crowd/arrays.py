"""The reports, tasks and workers of one project, as arrays that grow and that kernels can walk."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.crowd.cpu_cache import will_need

Floats = NDArray[Any]
Indices = NDArray[Any]
Records = NDArray[Any]

UNKNOWN, VOID = 0, -1  # Any other outcome is its class + 1.
NEEDS_REPORTS, TIED, SETTLED, RESOLVED, VOIDED = range(5)
STATES = ("needs-reports", "tied", "settled", "resolved", "void")

# A link to a report, row, topic or group is its position + 1, so that zeros mean none.
REPORT = np.dtype(
    [
        ("task", "i4"),
        ("worker", "i4"),
        ("next", "i4"),  # in its task
        ("row", "i4"),  # of confusion counts; for a forecast, 1 if it has a merit
        ("value", "f8"),  # a class, or a probability
        ("time", "f8"),
        ("watched", "i8"),  # whether the drift monitor has had it
        ("logit", "f4"),
        ("merit", "f4"),
        ("lag", "f4"),  # how much worse a forecast was over time than at the close
        ("paid", "f8"),  # NaN until its pay period closes
        ("arrived", "f8"),
        ("shift", "i4"),  # from its position to its place in the order in which reports came
        ("discount", "f4"),  # the share of its evidence that is lost, if it was made in a lapse
    ]
)
TASK = np.dtype(
    [
        ("first", "i4"),
        ("reports", "i4"),
        ("unseen", "i4"),  # changes since it was refreshed
        ("outcome", "i4"),
        ("counted_outcome", "i4"),  # as the workers' records have it
        ("counted", "i4"),  # whether they have the task at all
        ("topic", "i4"),
        ("group", "i4"),
        ("label", "i4"),
        ("state", "i4"),
        ("shown_label", "i4"),
        ("shown_state", "i4"),
        ("shown_confidence", "f8"),
        ("confidence", "f8"),
        ("pooled", "f8"),
        ("declared", "i8"),  # whether a task event named it, and not only reports
        ("closed", "f8"),  # its outcome's own time, or 0
        ("active", "f8"),  # when it last had an event
        ("opened", "f8"),  # when a report first arrived
        ("resolved", "f8"),  # when an outcome first arrived
    ]
)
WORKER = np.dtype(
    [
        ("reports", "i8"),
        ("count", "f8"),
        ("credit", "f8"),
        ("weight", "f8"),  # of their evidence: 1, or less in a ring, and never 0
        ("ring", "i8"),  # a number that its members share, or 0
        ("ring_tasks", "i8"),  # on which they were compared with their partners
        ("ring_agreement", "f4"),
        ("ring_expected", "f4"),
        ("discount", "f8"),  # of their next report: above 0 while their accuracy is down
    ]
)
TOTALS = np.dtype(
    [
        *(
            (count, "i8")
            for count in ("reports", "tasks", "workers", "rows", "cursor", "surveyed", "overturned")
        ),
        ("screened", "i8"),  # the reports that there were at the last search for rings
        *((total, "f8") for total in ("count", "credit", "moved", "shared_error")),
        *((setting, "f8") for setting in ("slope", "intercept", "settle_at", "min_reports")),
        ("centre", "f8"),  # the mean of forecasts' pooled log-odds
        *((term, "f8") for term in ("stretch", "offset")),  # from their reference to a surrogate
        ("subtypes", "i8"),  # of each class
        ("unresolved_weight", "f8"),  # of a task with no outcome, in its workers' records
        ("misleading", "f8"),  # the share of tasks whose reports say nothing of the truth
        ("by_vote", "i8"),  # whether results take all workers to be equally good
        *((pull, "f8") for pull in ("skill_pull", "lean_pull")),  # see `shrinkage.pulls`
        ("anchor", "f8"),  # tasks added to the classes, by their reports, since one was lost
    ]
)

_REPORTS_PREFETCHED = 16
_AHEAD = 8
_TIE = 1e-9
_WORTH_SHOWING = 0.05


class Arrays(NamedTuple):
    totals: Records
    reports: Records
    tasks: Records
    workers: Records
    belief: Floats
    """By task and class: what the reports alone make of it."""
    chances: NDArray[np.float32]
    """The same, calibrated."""
    confusion: Floats
    """By (worker, reported class) and (true class, subtype): the expected number of reports."""
    rows: NDArray[np.int32]
    """By worker and reported class: the link to its row of `confusion`."""
    seen: Floats
    """By worker and (true class, subtype): the expected number of tasks."""
    classes: Floats
    """Rows: a class's expected number of tasks, the rank of its name, its rarity up to 1, and its
    part of the anchor."""
    features: NDArray[np.float32]
    said: NDArray[np.int32]
    """By worker and class: the number of reports."""
    subtypes: NDArray[np.float32]
    """By task and (class, subtype): the subtype's chance, given the class. Unused if it has one."""
    subtype_tasks: Floats
    """One row, by (class, subtype): the expected number of tasks."""


def empty() -> Arrays:
    totals, reports, tasks, workers = (np.zeros(1, t) for t in (TOTALS, REPORT, TASK, WORKER))
    totals["slope"] = totals["subtypes"] = totals["unresolved_weight"] = workers["weight"] = 1
    return Arrays(
        *(totals, reports, tasks, workers),
        belief=np.zeros((1, 2)),
        chances=np.zeros((1, 2), np.float32),
        confusion=np.zeros((1, 2)),
        rows=np.zeros((1, 2), np.int32),
        seen=np.zeros((1, 2)),
        classes=np.zeros((4, 2)),
        features=np.zeros((1, 0), np.float32),
        said=np.zeros((1, 2), np.int32),
        subtypes=np.zeros((1, 0), np.float32),
        subtype_tasks=np.zeros((1, 2)),
    )


def with_room(a: Arrays, *, reports: int, width: int, features: int) -> Arrays:
    """Larger copies if need be, with room for all tasks and workers, and more reports."""
    totals = a.totals[0]
    tasks, workers, width = totals["tasks"], totals["workers"], max(2, width)
    rows = min(totals["rows"] + reports, workers * width)
    states = width * totals["subtypes"]
    grown = Arrays(
        a.totals,
        _grown(a.reports, totals["reports"] + reports),
        _grown(a.tasks, tasks),
        _grown(a.workers, workers),
        _grown(a.belief, tasks, width),
        _grown(a.chances, tasks, width),
        _grown(a.confusion, rows, states),
        _grown(a.rows, workers, width),
        _grown(a.seen, workers, states),
        _grown(a.classes, 4, width),
        _grown(a.features, tasks, features),
        _grown(a.said, workers, width),
        _grown(a.subtypes, tasks, states if states > width else 0),
        _grown(a.subtype_tasks, 1, states),
    )
    grown.workers["weight"][len(a.workers) :] = 1
    return grown


def trimmed(a: Arrays) -> Arrays:
    """Views of the parts in use."""
    reports, tasks, workers, rows = a.totals[["reports", "tasks", "workers", "rows"]].item()
    lengths = 1, reports, tasks, workers, tasks, tasks, rows, workers, workers, 4, tasks
    ends = zip(a, (*lengths, workers, tasks, 1), strict=True)
    return Arrays(*(array[:length] for array, length in ends))


def places_in_order(reports: Records) -> Indices:
    """Each report's place in the order in which they came, which a refit does not keep."""
    return np.asarray(np.arange(len(reports)) + reports["shift"])


def _grown(array: NDArray[Any], length: int, *width: int) -> NDArray[Any]:
    if length <= len(array) and width <= array.shape[1:]:
        return array
    length = len(array) if length <= len(array) else max(length, 2 * len(array))
    grown = np.zeros((length, *max(width, array.shape[1:])), array.dtype)
    if array.size:  # As bytes, since NumPy copies records a field at a time.
        content = array.view(np.uint8)
        grown.view(np.uint8)[tuple(map(slice, content.shape))] = content
    return grown


@helper
def _first_slot(index: NDArray[np.int32], task: int, worker: int) -> int:
    mixed = (np.uint64(task) << np.uint64(32) | np.uint64(worker)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(33))) & (len(index) - 1)


@helper
def _slot(reports: Records, index: NDArray[np.int32], task: int, worker: int) -> int:
    slot = _first_slot(index, task, worker)
    while index[slot]:
        report = reports[index[slot] - 1]
        if report["task"] == task and report["worker"] == worker:
            return slot
        slot = (slot + 1) & (len(index) - 1)
    return slot


@kernel
def fill_index(reports: Records, index: NDArray[np.int32]) -> None:
    """The index is a hash table from (task, worker) to report, whose size is a power of two."""
    for i in range(len(reports)):
        index[_slot(reports, index, reports[i]["task"], reports[i]["worker"])] = i + 1


@helper
def place(a: Arrays, index: NDArray[np.int32], tasks: Indices, workers: Indices, i: int) -> int:
    """The position of the `i`th worker's report on their task. One that is new has no row yet."""
    far, near = min(i + 2 * _AHEAD, len(tasks) - 1), min(i + _AHEAD, len(tasks) - 1)
    will_need(index, _first_slot(index, tasks[far], workers[far]))
    will_need(a.tasks, tasks[far])
    will_need(a.reports, index[_first_slot(index, tasks[near], workers[near])] - 1)
    task, worker = tasks[i], workers[i]
    slot = _slot(a.reports, index, task, worker)
    if not index[slot]:
        a.totals[0]["reports"] += 1
        index[slot] = link = a.totals[0]["reports"]
        report = a.reports[link - 1]
        report["task"], report["worker"], report["next"] = task, worker, a.tasks[task]["first"]
        report["time"], report["paid"] = -np.inf, np.nan
        if not a.tasks[task]["reports"]:
            a.tasks[task]["opened"] = np.inf
        a.tasks[task]["first"] = link
        a.tasks[task]["reports"] += 1
        a.workers[worker]["reports"] += 1
    return int(index[slot] - 1)


@kernel
def find(a: Arrays, index: NDArray[np.int32], tasks: Indices, workers: Indices) -> None:
    """Replace each worker by the position of their report on the task, or by -1."""
    for i in range(len(tasks)):
        if workers[i] >= 0:
            workers[i] = index[_slot(a.reports, index, tasks[i], workers[i])] - 1


@helper
def supersede(a: Arrays, report: Any, answers: Floats, i: int) -> bool:
    """Whether an answer replaces a report's, whose time and arrival it then sets.

    `answers[:, i]` is its time, arrival and value. It is exchanged for the report's own, with a
    time of minus infinity if there was none, or if this only repeats it.
    """
    time, arrived, value = answers[0, i], answers[1, i], answers[2, i]
    task = a.tasks[report["task"]]
    task["opened"] = min(task["opened"], arrived)
    if time == report["time"] and value == report["value"]:
        answers[0, i] = -np.inf
        return False
    answers[0, i], answers[1, i], answers[2, i] = report["time"], report["arrived"], report["value"]
    if time < report["time"] <= report["arrived"]:  # A time that was in the future pins nothing.
        return False
    report["time"], report["arrived"] = time, arrived
    task["unseen"] += 1
    return True


@kernel
def insert(
    a: Arrays, index: NDArray[np.int32], tasks: Indices, workers: Indices, answers: Floats
) -> None:
    """Store reports, for a model that keeps no running sums of them. See `supersede`."""
    for i in range(len(tasks)):
        report, value = a.reports[place(a, index, tasks, workers, i)], answers[2, i]
        if supersede(a, report, answers, i):
            report["value"] = value


@kernel
def prefetch(a: Arrays, tasks: Indices, links: Indices) -> float:
    """Load some tasks and their reports into the CPU's cache. The result is of no use.

    Following one task's links waits for memory at each. A step for every task waits only once.
    """
    total, count = 0.0, len(tasks)
    for i, t in enumerate(tasks):
        links[i] = a.tasks[t]["first"]
        total += a.tasks[t]["confidence"] + a.belief[t, 0] + a.chances[t, 0]
    for _ in range(_REPORTS_PREFETCHED):
        walking, count = count, 0
        for i in range(walking):
            report = a.reports[max(links[i] - 1, 0)]
            links[i], total = report["next"], total + report["value"]
        for i in range(walking):
            links[count] = links[i]
            count += links[i] > 0
    return total


@helper
def _set_state(a: Arrays, t: int, is_level: bool) -> None:
    task, totals = a.tasks[t], a.totals[0]
    task["state"], task["unseen"] = NEEDS_REPORTS, 0
    if task["outcome"] == VOID:
        task["state"] = VOIDED
    elif task["outcome"] != UNKNOWN:
        task["confidence"], task["state"] = 1.0, RESOLVED
    elif is_level and task["reports"] > 1:
        task["state"] = TIED
    elif task["confidence"] >= totals["settle_at"] and task["reports"] >= totals["min_reports"]:
        task["state"] = SETTLED


@helper
def conclude(a: Arrays, t: int, chances: Floats) -> None:
    """Give a task its label, confidence and state, from the chance of each class."""
    task, rank = a.tasks[t], a.classes[1]
    most, is_known = 0.0, task["outcome"] > UNKNOWN
    for k, chance in enumerate(chances):
        a.chances[t, k], most = chance, max(most, chance)
    best, level = -1, 0
    for k in range(len(chances)):
        if chances[k] >= most - _TIE:
            level += 1
            best = k if best < 0 or rank[k] < rank[best] else best
    task["label"], task["confidence"] = task["outcome"] - 1 if is_known else best, most
    _set_state(a, t, level > 1)


@kernel
def set_states(a: Arrays, tasks: Indices) -> None:
    """Give tasks their state, from their outcome or their confidence."""
    for t in tasks:
        _set_state(a, t, False)


@kernel
def keep_changed(tasks: Records, candidates: Indices) -> int:
    """Move to the front those whose result has changed enough to tell, and return their number."""
    count = 0
    for t in candidates:
        task = tasks[t]
        if (task["reports"] or task["outcome"] or task["shown_confidence"]) and (
            task["label"] != task["shown_label"]
            or task["state"] != task["shown_state"]
            or abs(task["confidence"] - task["shown_confidence"]) >= _WORTH_SHOWING
            or not task["shown_confidence"]
        ):
            task["shown_label"], task["shown_state"] = task["label"], task["state"]
            task["shown_confidence"] = task["confidence"]
            candidates[count] = t
            count += 1
    return count
