"""Questions whose answer is the probability of a yes. The experts pipeline is told of them too."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from trueward.agents.crowd.answers import counting
from trueward.agents.crowd.kinds.base import Table, register, rounded
from trueward.agents.crowd.kinds.categorical import CategoricalKind
from trueward.agents.crowd.revisions import latest
from trueward.agents.crowd.timeline import standing
from trueward.agents.domain_events import ForecastsAccepted, ForecastsResolved, Timeline
from trueward.agents.reports.events import Outcome, Report
from trueward.models.crowd.arrays import Floats, Indices, Records
from trueward.models.crowd.forecasts import LogOddsPool
from trueward.streams.columnar import AnyColumn, has_booleans
from trueward.streams.errors import Refusal
from trueward.streams.events import read_yes_or_no

if TYPE_CHECKING:
    from trueward.agents.crowd.changelog import Add
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation


@register
class Forecasts(CategoricalKind):
    name = "forecasts"
    option = "probability"
    fields = ("probability",)
    model = LogOddsPool
    rule = "brier"
    columns = ("label", "confidence", "probability")
    example: ClassVar = {"probability": 0.5}
    label_type = int
    credit_of_a_guess = 0.75

    def read(self, fields: Mapping[str, Any]) -> float | None:
        probability = read_probability("probability", fields.get("probability"))
        if probability is not None and fields.get("option") not in (None, ""):
            raise Refusal("option", "makes this a choice: send all its options as `probabilities`")
        return probability

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Floats | None:
        if isinstance(cells := columns["probability"], list) and has_booleans(cells):
            return None
        chances = np.asarray(cells, float)
        are_sound = (
            "option" not in columns
            and chances.ndim == 1
            and ((chances >= 0) & (chances <= 1)).all()
        )
        return chances if are_sound else None

    def report(self, task: str, worker: str, time: float, answer: float) -> Report:
        return Report(task, worker, time, None, answer)

    def reports(self, *columns: Iterable[Any]) -> list[Report]:
        tasks, workers, times, answers = columns
        return list(map(Report, tasks, workers, times, repeat(None), answers))

    def answers(self, reports: Sequence[Report]) -> list[Any]:
        return [report.probability for report in reports]

    def check_outcome(self, label: str, validation: "Validation") -> None:
        Outcome("", label, math.nan).yes_or_no()

    def check_earlier_outcomes(self, validation: "Validation") -> None:
        if None in map(read_yes_or_no, validation.classes):
            raise Refusal("probability", "this project's outcomes are not all 1 or 0; send a label")

    def spelling(self, label: str, reported: Sequence[str]) -> str:
        return str(read_yes_or_no(label))

    def classes(self, used: Iterable[str]) -> list[str]:
        return ["0", "1"]

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        chances = rounded(project.consensus.estimates(tasks)[:, 1]).tolist()
        return super().results(project, tasks, records) | {"probability": chances}

    def credits(self, project: "Project", reports: Records) -> Floats:
        """1 less the Brier score, over the time that the task was open."""
        outcomes = project.consensus.arrays.tasks["outcome"][reports["task"]]
        return np.asarray(1 - (reports["value"] - (outcomes - 1)) ** 2 - reports["lag"])

    def domain_events(self, name: str, project: "Project", added: "Add") -> Iterator[object]:
        if added.reports:
            tasks = (report.task for report in added.reports)
            timeline = _timeline(project, tasks) if project.has_had_outcomes else Timeline()
            yield ForecastsAccepted(name, added.reports, added.received, timeline)
        elif added.outcomes:
            yield resolution(name, project, added.outcomes)


def read_probability(field: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        if isinstance(value, bool):
            raise TypeError
        if value == "" or math.isnan(probability := float(value)):
            return None
    except (TypeError, ValueError, OverflowError):
        raise Refusal(field, "must be a number from 0 to 1") from None
    if not 0 <= probability <= 1:
        raise Refusal(field, f"must be from 0 to 1; this is {probability:g}")
    return probability


def resolution(name: str, project: "Project", outcomes: Iterable[Outcome]) -> ForecastsResolved:
    """The outcomes that are yes, no or void, and the forecasts that they have taken back.

    Those are earlier forecasts that count again and then, with no probability, the forecasters
    who had made none in time.
    """
    outcomes = [o for o in outcomes if o.label is None or read_yes_or_no(o.label) is not None]
    tasks, restored = list(dict.fromkeys(outcome.task for outcome in outcomes)), []
    for task in tasks:
        for worker, answers in project.revisions.by_task.get(task, {}).items():
            if (answer := counting(project, task, worker)) != latest(answers):
                restored.append(Report(task, worker, math.inf, probability=float(answer.value)))
    late = project.consensus.late_on(np.array([project.tasks.numbers[t] for t in tasks], np.intp))
    names = project.tasks.of(late["task"]), project.workers.of(late["worker"])
    corrections = [*restored, *map(Report, *names, repeat(math.inf))]
    return ForecastsResolved(name, outcomes, corrections, _timeline(project, tasks))


def _timeline(project: "Project", tasks: Iterable[str]) -> Timeline:
    found = standing(project, np.fromiter(map(project.tasks.numbers.__getitem__, tasks), np.intp))
    reports = project.consensus.arrays.reports[found.reports]
    names = [task.encode() for task in project.tasks.of(reports["task"])]
    workers = project.workers.of(reports["worker"])
    return Timeline(names, workers, found.answers, found.starts.tolist())
