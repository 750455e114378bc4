"""A project's reports with their credit, which says from 0 to 1 how right each proved to be.

Private releases read these. The consensus is left out, because it mixes workers' data.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.crowd.snapshots import compressed
from trueward.models.crowd.arrays import UNKNOWN, Floats


class Reports(msgspec.Struct):
    """Names, and then columns of numbers that point into them, as bytes."""

    names: dict[str, list[str]] = {}
    codes: dict[str, bytes] = {}
    numbers: dict[str, bytes] = {}


def export(project: Project) -> bytes:
    reports = project.consensus.view.reports
    names = {"task": project.tasks.names, "worker": project.workers.names}
    codes = {field: reports[field].tobytes() for field in names}
    numbers = {"credit": _credits(project, reports).tobytes()}
    field = project.kind.fields[-1]
    if project.consensus.has_text_answers:
        names[field], codes[field] = project.classes.names, reports["value"].astype("i4").tobytes()
    else:
        numbers[field] = reports["value"].tobytes()
    return compressed(Reports(names, codes, numbers))


def credits_on(project: Project, tasks: Iterable[str]) -> Iterator[tuple[tuple[str, str], float]]:
    """By task and worker, for those of the tasks that have an outcome."""
    arrays = project.consensus.arrays
    for task in tasks:
        number, places = project.tasks.numbers.get(task), []
        if number is not None and arrays.tasks["outcome"][number] > UNKNOWN:
            link = arrays.tasks["first"][number]
            while link:
                places.append(link - 1)
                link = arrays.reports["next"][link - 1]
            reports = arrays.reports[places]
            reports = reports[~project.consensus.are_late(reports)]
            pairs = ((task, worker) for worker in project.workers.of(reports["worker"]))
            yield from zip(pairs, _credits(project, reports).tolist(), strict=True)


def _credits(project: Project, reports: Any) -> Floats:
    """NaN unless the task has an outcome, for which the report was in time."""
    outcomes = project.consensus.arrays.tasks["outcome"][reports["task"]]
    counts = (outcomes > UNKNOWN) & ~project.consensus.are_late(reports)
    return np.where(counts, project.kind.credits(project, reports), np.nan).clip(0, 1)
