"""The kernels that fit `DawidSkene` one task at a time.

A worker's confusion counts are sums over tasks of what is believed of each. Refreshing a task
takes its old belief out of those counts and puts the new one in, so its cost is that of its own
reports, whatever the history.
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

SCRATCH_ROWS = 4

# Weights of priors, in reports. A worker with few reports has little to show for a bias of their
# own, and learning one anyway lets the commonest class swallow the rest.
_CROWD_IN_A_WORKER = 8.0
_ACCURACY_PER_CLASS, _ACCURACY_OF_A_NEWCOMER = 0.25, 30.0
_CHANCE_IN_A_CLASS = 0.4
_FIRST_GUESS, _FIRST_GUESS_IN_THE_CROWD = 0.7, 4.0

# Full confusion counts learn a shared mistake as if it were skill; one accuracy misses real bias.
_SHARE_OF_ONE_ACCURACY = 0.25
_POWER_OF_CLASS_SHARES = 0.8  # They are estimated from the beliefs that they then sway.
_REPORTS_PER_LOGARITHM = 16  # A product of more could underflow.


@helper
def _accuracy(a: Arrays, worker: int, less_credit: float, less_count: float) -> float:
    totals, own = a.totals[0], a.workers[worker]
    guess = _FIRST_GUESS * _FIRST_GUESS_IN_THE_CROWD
    crowd = (totals["credit"] + guess) / (totals["count"] + _FIRST_GUESS_IN_THE_CROWD)
    credit = own["credit"] - less_credit + _CROWD_IN_A_WORKER * crowd
    return float(credit / (own["count"] - less_count + _CROWD_IN_A_WORKER))


@helper
def _add_counted_truth(a: Arrays, t: int, sign: float, into: Floats) -> None:
    task = a.tasks[t]
    if task["counted"] and task["counted_outcome"] != UNKNOWN:
        into[task["counted_outcome"] - 1] += sign
    elif task["counted"]:
        for k in range(len(into)):
            into[k] += sign * a.belief[t, k]


@helper
def _count(a: Arrays, report: Any, truth: Floats, sign: float) -> None:
    worker, total = report["worker"], 0.0
    for k in range(len(truth)):
        a.confusion[report["row"] - 1, k] += sign * truth[k]
        a.seen[worker, k] += sign * truth[k]
        total += sign * truth[k]
    credit = sign * truth[int(report["value"])]
    a.workers[worker]["count"] += total
    a.workers[worker]["credit"] += credit
    a.totals[0]["count"] += total
    a.totals[0]["credit"] += credit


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
        report, label = a.reports[place(a, index, tasks[i], workers[i])], int(answers[2, i])
        if not supersede(a, report, answers, i):
            continue
        truth.fill(0)
        _add_counted_truth(a, tasks[i], 1.0, truth)
        if report["row"]:
            _count(a, report, truth, -1.0)
        if not a.rows[workers[i], label]:
            a.totals[0]["rows"] += 1
            a.rows[workers[i], label] = a.totals[0]["rows"]
        report["row"], report["value"] = a.rows[workers[i], label], label
        _count(a, report, truth, 1.0)


@helper
def _log_posterior(a: Arrays, t: int, leave_out: bool, prior: Floats, scratch: Floats) -> None:
    """Into the first row. With `leave_out`, workers are judged by their other tasks alone."""
    logs, detailed, plain, own = scratch[0], scratch[1], scratch[2], scratch[3]
    width, own_count = scratch.shape[1], leave_out * a.tasks[t]["counted"]
    own.fill(0)
    rarity, in_use = a.classes[2], 0.0  # Errors go to the classes in use, and not to typos.
    _add_counted_truth(a, t, own_count, own)
    for k in range(width):
        logs[k] = _POWER_OF_CLASS_SHARES * math.log(a.classes[0, k] - own[k] + prior[k])
        detailed[k] = plain[k] = 1
        in_use += 1 - rarity[k]
    link, taken = a.tasks[t]["first"], 0
    while link:
        report = a.reports[link - 1]
        worker, label = report["worker"], int(report["value"])
        right = _accuracy(a, worker, own[label], own_count)
        wrong = (1 - right) * (1 - rarity[label])
        pull = _ACCURACY_PER_CLASS * in_use + _ACCURACY_OF_A_NEWCOMER / a.workers[worker]["reports"]
        for k in range(width):
            chance = right if k == label else wrong / (in_use - 1 + rarity[k])
            said = a.confusion[report["row"] - 1, k] - own[k] + _CHANCE_IN_A_CLASS / width
            plain[k] *= chance
            detailed[k] *= (said + pull * chance) / (
                a.seen[worker, k] - own[k] + pull + _CHANCE_IN_A_CLASS
            )
        link, taken = report["next"], taken + 1
        if not link or taken % _REPORTS_PER_LOGARITHM == 0:
            for k in range(width):
                logs[k] += (1 - _SHARE_OF_ONE_ACCURACY) * math.log(detailed[k])
                logs[k] += _SHARE_OF_ONE_ACCURACY * math.log(plain[k])
                detailed[k] = plain[k] = 1


@helper
def _softmax(logs: Floats, temperature: float, into: Floats) -> None:
    most, total = -math.inf, 0.0
    for value in logs:
        most = max(most, value)
    for k in range(len(logs)):
        into[k] = math.exp((logs[k] - most) / temperature)
        total += into[k]
    for k in range(len(logs)):
        into[k] /= total


@helper
def _temperature(a: Arrays, reports: int) -> float:
    """The model takes errors to be independent and rates to be known, and so is too sure."""
    totals, others = a.totals[0], max(reports - 1, 0)
    shared = min(0.5, 6 * totals["shared_error"])
    unknown = min(0.4, 3 * totals["workers"] / (totals["reports"] + 1))
    return float(1 + shared * others + unknown * min(others, 8))


@helper
def _believe(a: Arrays, t: int, belief: Floats, change: Floats) -> None:
    task = a.tasks[t]
    change.fill(0)
    _add_counted_truth(a, t, -1.0, change)
    for k in range(len(belief)):
        a.belief[t, k] = belief[k]
    # A lone report agrees with itself, which says nothing of its worker.
    enough = task["reports"] > (task["outcome"] == UNKNOWN)
    task["counted"], task["counted_outcome"] = enough and task["outcome"] != VOID, task["outcome"]
    _add_counted_truth(a, t, 1.0, change)
    for k in range(len(change)):
        a.classes[0, k] += change[k]
        a.totals[0]["moved"] += abs(change[k])
    link = task["first"]
    while link:
        _count(a, a.reports[link - 1], change, 1.0)
        link = a.reports[link - 1]["next"]


@kernel
def refresh(a: Arrays, tasks: Indices, prior: Floats, scratch: Floats) -> None:
    """`prior` is a count for each class, to add to those that have been seen."""
    for t in tasks:
        _log_posterior(a, t, False, prior, scratch)
        _softmax(scratch[0], 1.0, scratch[1])
        _believe(a, t, scratch[1], scratch[3])


@kernel
def decide(a: Arrays, tasks: Indices, prior: Floats, scratch: Floats) -> None:
    """A task's own part in its workers' records would make it sure of whatever it had guessed."""
    for t in tasks:
        _log_posterior(a, t, True, prior, scratch)
        _softmax(scratch[0], _temperature(a, a.tasks[t]["reports"]), scratch[1])
        conclude(a, t, scratch[1])


@kernel
def start(a: Arrays, scratch: Floats) -> None:
    """Believe each class in proportion to its votes."""
    shares = scratch[0]
    for t in range(a.totals[0]["tasks"]):
        shares.fill(0)
        link = a.tasks[t]["first"]
        while link:
            shares[int(a.reports[link - 1]["value"])] += 1 / a.tasks[t]["reports"]
            link = a.reports[link - 1]["next"]
        _believe(a, t, shares, scratch[3])


@kernel
def permute_classes(a: Arrays, source: Indices, scratch: Floats) -> None:
    """Take what was believed of class `source[k]` to be true of class `k`."""
    for t in range(a.totals[0]["tasks"]):
        for k in range(len(source)):
            scratch[0, k] = a.belief[t, source[k]]
        _believe(a, t, scratch[0], scratch[3])


@kernel
def measure_shared_error(a: Arrays, tasks: Indices) -> None:
    """The correlation between two workers' errors on one task, beyond what their rates explain."""
    together = alone = 0.0
    for t in tasks:
        count = a.tasks[t]["reports"]
        for k in range(a.belief.shape[1]):
            if count < 2 or a.belief[t, k] < 0.01:
                continue
            total = squares = 0.0
            link = a.tasks[t]["first"]
            while link:
                report = a.reports[link - 1]
                row = a.rows[report["worker"], k]
                hits = a.confusion[row - 1, k] if row else 0.0
                expected = (hits + _FIRST_GUESS) / (a.seen[report["worker"], k] + 1)
                surprise = (report["value"] == k) - expected
                total, squares, link = total + surprise, squares + surprise**2, report["next"]
            together += a.belief[t, k] * (total**2 - squares) / (count - 1)
            alone += a.belief[t, k] * squares
    a.totals[0]["shared_error"] = max(0.0, together / (alone + 1))
