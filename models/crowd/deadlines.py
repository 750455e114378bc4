"""Whether an answer was given after its task's outcome was known.

An answer has a `time`, which its worker may have made up, and an arrival, which they cannot.
A task has `opened`, the first arrival of an answer; `resolved`, that of an outcome; and `closed`,
the outcome's own time. Times are believed only in history, where every answer arrived after
`closed`, and so arrivals tell nothing.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices, Records

HISTORY_WAIT = 600.0
"""An outcome that precedes every report is history if it is this old when it arrives. It then waits
as long for reports that are dated before it."""


@helper
def is_late(task: Any, time: float, arrived: float, is_first_forecast: bool) -> bool:
    if task["outcome"] == UNKNOWN:
        return False
    closed, resolved = task["closed"] if task["closed"] else math.inf, task["resolved"]
    opened = min(task["opened"], arrived) if task["reports"] else arrived
    made = min(time, arrived)
    if opened <= resolved:
        return bool(arrived > resolved or (arrived if opened <= closed else made) > closed)
    if is_first_forecast and arrived <= closed:  # The outcome came first, as a gold answer.
        return False
    is_history = closed < resolved - HISTORY_WAIT and arrived <= resolved + HISTORY_WAIT
    return bool(made > closed or not is_history)


@helper
def is_late_forecast(a: Arrays, report: Any) -> bool:
    """A stored forecast is late only if its worker made none in time."""
    return is_late(a.tasks[report["task"]], report["time"], report["arrived"], True)


@kernel
def _mark_answers(
    tasks: Records, numbers: Indices, times: Floats, arrivals: Floats, first: bool, out: Floats
) -> None:
    for i in range(len(out)):
        out[i] = is_late(tasks[numbers[i]], times[i], arrivals[i], first)


def are_late(
    tasks: Records, numbers: Any, times: Any, arrivals: Any, *, first_forecasts: bool
) -> NDArray[np.bool_]:
    """For each answer, given by its task's number, its time and its arrival."""
    late = np.zeros(len(times), bool)
    columns = np.array(numbers, np.intp), np.array(times, float), np.array(arrivals, float)
    _mark_answers(tasks, *columns, first_forecasts, late)
    return late


@kernel
def find_late_forecasts(a: Arrays, tasks: Indices, out: Indices) -> int:
    """Put the positions of those on these tasks into `out`, and return their number."""
    count = 0
    for t in tasks:
        link = a.tasks[t]["first"]
        while link:
            out[count] = link - 1
            count += is_late_forecast(a, a.reports[link - 1])
            link = a.reports[link - 1]["next"]
    return count
