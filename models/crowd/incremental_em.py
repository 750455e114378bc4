"""The kernels that fit `DawidSkene` one task at a time.

A worker's confusion counts are sums over tasks of what is believed of each. Refreshing a task
takes its old belief out of those counts and puts the new one in, so its cost is that of its own
reports, whatever the history. `scratch` has a column for each state; see `likelihood`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.crowd.arrays import (
    UNKNOWN,
    VOID,
    Arrays,
    Floats,
    Indices,
    conclude,
    place,
    supersede,
)
from trueward.models.crowd.calibration import temperature
from trueward.models.crowd.likelihood import SUBTYPES, add_by_class, add_by_subtype, add_votes

SCRATCH_ROWS = 4

_POWER_OF_CLASS_SHARES = 0.8  # In a result. They are estimated from the beliefs that they sway.
_LEAST_SUBTYPE = 1e-3


@helper
def _of_class(by_state: Floats, k: int, subtypes: int) -> float:
    if subtypes == 1:
        return float(by_state[k])
    total = 0.0
    for subtype in range(SUBTYPES):
        total += by_state[k * SUBTYPES + subtype]
    return total


@helper
def _add_counted_truth(a: Arrays, t: int, sign: float, into: Floats) -> None:
    """Add the task's part in its workers' counts, by state."""
    task, subtypes = a.tasks[t], a.totals[0]["subtypes"]
    if not task["counted"]:
        return
    known, weight = task["counted_outcome"] - 1, sign * a.totals[0]["unresolved_weight"]
    for k in range(a.belief.shape[1]):
        chance = weight * a.belief[t, k] if known < 0 else sign * (k == known)
        if subtypes == 1:
            into[k] += chance
        else:
            for subtype in range(SUBTYPES):
                into[k * SUBTYPES + subtype] += chance * a.subtypes[t, k * SUBTYPES + subtype]


@helper
def _count(a: Arrays, report: Any, truth: Floats, sign: float) -> None:
    """A report that was made in a lapse says nothing of how its worker usually does."""
    if report["discount"]:
        return
    worker, row, total = report["worker"], report["row"] - 1, 0.0
    for state in range(len(truth)):
        a.confusion[row, state] += sign * truth[state]
        a.seen[worker, state] += sign * truth[state]
        total += sign * truth[state]
    credit = sign * _of_class(truth, int(report["value"]), a.totals[0]["subtypes"])
    a.workers[worker]["count"] += total
    a.workers[worker]["credit"] += credit
    a.totals[0]["count"] += total
    a.totals[0]["credit"] += credit


@helper
def _count_task(a: Arrays, t: int, change: Floats) -> None:
    totals, moved = a.totals[0], 0.0
    for state in range(len(change)):
        a.subtype_tasks[0, state] += change[state]
    for k in range(a.belief.shape[1]):
        gain = _of_class(change, k, totals["subtypes"])
        a.classes[0, k] += gain
        moved += abs(gain)
    totals["moved"] += moved / totals["unresolved_weight"]
    link = a.tasks[t]["first"]
    while link:
        _count(a, a.reports[link - 1], change, 1.0)
        link = a.reports[link - 1]["next"]


@helper
def _note_whether_counted(a: Arrays, t: int) -> None:
    """A lone report agrees with itself, which says nothing of its worker. So does a lone ring."""
    task = a.tasks[t]
    link, ring, voices = task["first"], 0, int(task["outcome"] > UNKNOWN)
    while link and voices < 2:
        own = a.workers[a.reports[link - 1]["worker"]]["ring"]
        voices += not own or own != ring
        link, ring = a.reports[link - 1]["next"], own
    task["counted"] = voices > 1 and task["outcome"] != VOID
    task["counted_outcome"] = task["outcome"]


@kernel
def insert(
    a: Arrays,
    index: NDArray[np.int32],
    tasks: Indices,
    workers: Indices,
    answers: Floats,
    scratch: Floats,
) -> None:
    truth = scratch[0]
    for i in range(len(tasks)):
        worker, label = workers[i], int(answers[2, i])
        report = a.reports[place(a, index, tasks, workers, i)]
        if not supersede(a, report, answers, i):
            continue
        truth.fill(0)
        _add_counted_truth(a, tasks[i], 1.0, truth)
        if report["row"]:
            _count(a, report, truth, -1.0)
            a.said[worker, int(report["value"])] -= 1
        if not a.rows[worker, label]:
            a.totals[0]["rows"] += 1
            a.rows[worker, label] = a.totals[0]["rows"]
        report["row"], report["value"] = a.rows[worker, label], label
        report["discount"] = a.workers[worker]["discount"]
        a.said[worker, label] += 1
        _count(a, report, truth, 1.0)


@helper
def _softmax(logs: Floats, start: int, end: int, slope: float, into: Floats) -> tuple[float, float]:
    """Of a slice. Returns its greatest log, and the sum of the exponentials relative to that."""
    most, total = -math.inf, 0.0
    for k in range(start, end):
        most = max(most, logs[k])
    for k in range(start, end):
        into[k] = math.exp((logs[k] - most) * slope)
        total += into[k]
    for k in range(start, end):
        into[k] /= total
    return most, total


@kernel
def refresh(a: Arrays, tasks: Indices, prior: Floats, deciding: bool, scratch: Floats) -> None:
    """Update the beliefs about tasks or, if `deciding`, give them their results.

    `prior` is a count for each class, to add to those that have been seen. A result leaves out the
    task's own part in its workers' records, which would make it sure of whatever it had guessed.
    """
    totals, width, rarity = a.totals[0], a.belief.shape[1], a.classes[2]
    subtypes, logs, own = totals["subtypes"], scratch[2], scratch[3]
    chances, within = scratch[0][:width], scratch[1]
    power, in_use = _POWER_OF_CLASS_SHARES if deciding else 1.0, 0.0
    for k in range(width):
        in_use += 1 - rarity[k]
    for t in tasks:
        own.fill(0)
        if deciding:
            _add_counted_truth(a, t, 1.0, own)
        logs.fill(0)
        if deciding and totals["by_vote"]:
            voters = add_votes(a, t, in_use, logs)
        elif subtypes == 1:
            voters = add_by_class(a, t, in_use, own, logs, scratch)
        else:
            voters = add_by_subtype(a, t, in_use, own, logs, scratch)
        for k in range(width):
            first, count = k * subtypes, a.classes[0, k] + prior[k] - _of_class(own, k, subtypes)
            if subtypes > 1:
                for state in range(first, first + subtypes):
                    others = a.subtype_tasks[0, state] - own[state] + prior[k] / subtypes
                    logs[state] += math.log(others / count)
                most, total = _softmax(logs, first, first + subtypes, 1.0, within)
                logs[k] = most + math.log(total)
            logs[k] += power * math.log(count)
        slope = totals["slope"] / temperature(a, voters) if deciding else 1.0
        _softmax(logs, 0, width, slope, chances)
        if deciding:
            for k in range(width):
                chances[k] += totals["misleading"] * ((1 - rarity[k]) / in_use - chances[k])
            conclude(a, t, chances)
            continue
        _add_counted_truth(a, t, -1.0, own)
        for k in range(width):
            a.belief[t, k] = chances[k]
        for state in range(a.subtypes.shape[1]):
            a.subtypes[t, state] = within[state]
        _note_whether_counted(a, t)
        _add_counted_truth(a, t, 1.0, own)
        _count_task(a, t, own)


@kernel
def believe_votes(a: Arrays) -> None:
    """Believe each class in proportion to its votes."""
    for t in range(a.totals[0]["tasks"]):
        total, link = 0.0, a.tasks[t]["first"]
        a.belief[t].fill(0)
        while link:
            report = a.reports[link - 1]
            weight = a.workers[report["worker"]]["weight"]
            a.belief[t, int(report["value"])] += weight
            link, total = report["next"], total + weight
        for k in range(a.belief.shape[1] if total else 0):
            a.belief[t, k] /= total


def first_subtypes(belief: Floats, subtypes: int) -> Floats:
    """A class's first subtype starts with its clear tasks, and its last with the doubtful ones."""
    doubt = np.arange(subtypes)
    shares = belief[..., None] ** doubt[::-1] * (1 - belief[..., None]) ** doubt + _LEAST_SUBTYPE
    shares /= shares.sum(axis=2, keepdims=True)
    return np.asarray(shares.reshape(len(belief), belief.shape[1] * subtypes))


@kernel
def count_all(a: Arrays, scratch: Floats) -> None:
    """Add every task to counts that are all zero."""
    for t in range(a.totals[0]["tasks"]):
        _note_whether_counted(a, t)
        scratch[0].fill(0)
        _add_counted_truth(a, t, 1.0, scratch[0])
        _count_task(a, t, scratch[0])


@kernel
def credit_for(a: Arrays, reports: Indices, credit: Floats, is_checked: Floats) -> None:
    for i, position in enumerate(reports):
        t, label = a.reports[position]["task"], int(a.reports[position]["value"])
        outcome, is_checked[i] = a.tasks[t]["outcome"], a.tasks[t]["counted"]
        credit[i] = outcome == label + 1 if outcome > UNKNOWN else a.belief[t, label]
