"""Which of a worker's answers to a task counts, once the task has an outcome."""

import math
from collections.abc import Container, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from trueward.agents.crowd.revisions import Answer, latest
from trueward.agents.reports.events import Report
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.deadlines import are_late

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project


def arrivals_of(
    project: "Project", tasks: Indices, times: Floats, received: Sequence[float], now: float
) -> Floats:
    """When each report is taken to have arrived. With none `received`, times are believed."""
    arrivals = np.array(received) if len(received) else np.full(len(times), now or math.inf)
    # One that did not wait in a topic came after any outcome that is here, whatever the clock says.
    if len(received):
        resolved = project.consensus.arrays.tasks["resolved"][tasks]
        if len(ties := np.flatnonzero((resolved >= now) & (arrivals >= now))):
            arrivals[ties] = np.nextafter(resolved[ties], math.inf)
    if project.settings.trust_times or not len(received):
        return np.where(times < (now or math.inf), np.minimum(times, arrivals), arrivals)
    return arrivals


def too_late(
    project: "Project",
    reports: Sequence[Report],
    received: Sequence[float],
    now: float,
    closing: Container[str | None],
) -> Iterator[int]:
    """The positions of the reports that an outcome shuts out. A repeat is not among them.

    `closing` names the kinds for which an outcome shuts out even a worker's first answer.
    """
    records, known = project.consensus.arrays.tasks, project.tasks.numbers
    tasks = np.fromiter(map(known.get, [r.task for r in reports], repeat(-1)), np.intp)
    places = np.flatnonzero((tasks >= 0) & (records["outcome"][tasks] != UNKNOWN)).tolist()
    if not places:
        return
    tasks, chosen = tasks[places], [reports[i] for i in places]
    times = np.array([report.time for report in chosen])
    arrivals = arrivals_of(project, tasks, times, [received[i] for i in places], now)
    as_change, as_first = (
        are_late(records, tasks, times, arrivals, first_forecasts=first).tolist()
        for first in (False, True)
    )
    workers = np.array([project.workers.numbers.get(r.worker, -1) for r in chosen], np.intp)
    stored = project.consensus.find(tasks, workers).tolist()
    given: dict[tuple[str, str], str | float] = {}
    for k, report in enumerate(chosen):
        pair, value = (report.task, report.worker), report.answer
        if pair not in given and stored[k] >= 0:
            given[pair] = project.answer_of(project.consensus.arrays.reports["value"][stored[k]])
        if pair in given:
            sent = ((answer.time, answer.value) for answer in project.revisions.of(*pair))
            is_late = as_change[k] and value != given[pair] and (report.time, value) not in sent
        else:
            is_late = report.kind in closing and as_first[k]
        if is_late:
            yield places[k]
        elif pair not in given or not as_change[k]:
            given[pair] = value


def counting(project: "Project", task: str, worker: str) -> Answer:
    """Of a worker's several answers, the latest that was in time, or failing that, their first."""
    answers, number = project.revisions.of(task, worker), project.tasks.numbers[task]
    times, arrivals, _ = zip(*answers, strict=True)
    records = project.consensus.arrays.tasks
    late = are_late(records, [number] * len(answers), times, arrivals, first_forecasts=False)
    timely = [answer for answer, is_late in zip(answers, late, strict=True) if not is_late]
    return latest(timely) if timely else answers[arrivals.index(min(arrivals))]
