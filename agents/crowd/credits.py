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
from trueward.streams.events import read_yes_or_no

OF_A_GUESS = {"labels": 0.5, "forecasts": 0.75}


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
    if project.kind == "forecasts":
        numbers["probability"] = reports["value"].tobytes()
    else:
        names["label"], codes["label"] = (
            project.classes.names,
            reports["value"].astype("i4").tobytes(),
        )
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
    """1 for a right label, or 1 less the Brier score. NaN unless an outcome followed it."""
    outcomes = project.consensus.arrays.tasks["outcome"][reports["task"]]
    if project.kind == "forecasts":
        credits = 1 - (reports["value"] - (outcomes - 1)) ** 2
    else:
        # By meaning, since the spelling of a stored outcome depends on other workers' reports.
        meanings = map(read_yes_or_no, project.classes.names)
        same = np.array([*(n + 2 if m is None else m for n, m in enumerate(meanings)), -1])
        credits = same[reports["value"].astype(np.intp)] == same[(outcomes - 1).clip(-1)]
    counts = (outcomes > UNKNOWN) & ~project.consensus.are_late(reports)
    return np.where(counts, credits, np.nan).clip(0, 1)
