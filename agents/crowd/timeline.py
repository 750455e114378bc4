"""A project's forecasts over the time that their questions were open, and their scores by that."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trueward.agents.crowd.revisions import Answer, latest
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.distinct import distinct
from trueward.models.crowd.forecasting import Forecasting
from trueward.models.crowd.task_reports import reports_on
from trueward.models.timeline import spans

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project


class Standing(NamedTuple):
    """Answers by task and then by start, each with its report's position. See `timeline.spans`."""

    reports: Indices
    answers: list[Any]
    starts: Floats
    shares: Floats


def standing(project: "Project", tasks: Indices) -> Standing:
    """On those of these tasks that have closed. Times are believed only as lateness has it."""
    model, tasks = project.consensus, distinct(tasks)
    records, stored = model.arrays.tasks, model.arrays.reports
    closes = np.minimum(records["closed"][tasks], records["resolved"][tasks])
    closes = np.where(records["closed"][tasks], closes, records["resolved"][tasks])
    is_gold = (records["closed"][tasks] == 0) & (closes < records["opened"][tasks])
    chosen = (records["outcome"][tasks] != UNKNOWN) & ~is_gold
    tasks, closes = tasks[chosen], closes[chosen]
    if not len(tasks):
        return Standing(tasks, [], closes, closes)
    places, rows = reports_on(records, stored, tasks)
    timely = ~model.are_late(stored[places])
    places, rows, reports = places[timely], rows[timely], stored[places[timely]]
    is_history = (records["opened"][tasks] > closes).tolist()

    revised: dict[int, list[Answer]] = {}
    by_task = [project.revisions.by_task.get(name) for name in project.tasks.of(tasks)]
    for i in np.flatnonzero(np.array(list(map(bool, by_task)), bool)[rows]).tolist():
        if answers := (by_task[rows[i]] or {}).get(project.workers.names[reports["worker"][i]]):
            revised[i] = _in_force(answers, is_history[rows[i]])
    single = np.setdiff1d(np.arange(len(places)), list(revised))
    earlier = [answer for answers in revised.values() for answer in answers]
    of = np.array([*single.tolist(), *(i for i in revised for _ in revised[i])], np.intp)
    times = np.r_[reports["time"][single], [answer.time for answer in earlier]]
    arrivals = np.r_[reports["arrived"][single], [answer.arrived for answer in earlier]]
    made: Floats = np.minimum(np.where(np.array(is_history)[rows[of]], times, np.inf), arrivals)
    made[made == 0] = np.nan  # A file's row that has no time.
    dated = records["closed"][tasks[rows[of]]] != 0
    kept, starts, shares = spans(rows[of], of, made, closes[rows[of]], dated)
    said = [*map(project.answer_of, reports["value"][single] if len(kept) else ())]
    said += [answer.value for answer in earlier]
    return Standing(places[of[kept]], [said[i] for i in kept.tolist()], starts, shares)


def scores_over_time(project: "Project", tasks: Indices, rule: str) -> tuple[Indices, Floats]:
    """The positions and scores of the reports on those tasks where time makes a difference."""
    model = project.consensus
    tasks = tasks[model.arrays.tasks["outcome"][tasks] > UNKNOWN]
    if not isinstance(model, Forecasting) or not (found := standing(project, tasks)).answers:
        return np.zeros(0, np.intp), np.zeros(0)
    places, which = np.unique(found.reports, return_inverse=True)
    task_of = model.arrays.reports["task"]
    earned = model.outcome_scores(rule, task_of[found.reports], found.answers)
    silent = model.silent_scores(rule, task_of[places])
    return places, silent + np.bincount(which, found.shares * (earned - silent[which]), len(places))


def set_lags(project: "Project", tasks: Indices) -> None:
    """Tell the model how much worse the forecasts on these tasks were than the last ones."""
    model = project.consensus
    if isinstance(model, Forecasting) and model.arrays.tasks["outcome"][tasks].any():
        places, scores = scores_over_time(project, tasks, "brier")
        records, reports = model.arrays.tasks, model.arrays.reports
        dated = distinct(tasks[records["closed"][tasks] != 0])  # A new date may undo a lag.
        reports["lag"][reports_on(records, reports, dated)[0]] = 0
        last = list(map(project.answer_of, reports["value"][places]))
        lags = model.outcome_scores("brier", reports["task"][places], last) - scores
        reports["lag"][places] = lags


def close_at_last_forecast(project: "Project", tasks: Indices) -> None:
    """For outcomes that are loaded as history, with no time, and so did not arrive just now."""
    if isinstance(model := project.consensus, Forecasting):
        records, reports = model.arrays.tasks, model.arrays.reports
        tasks = distinct(tasks[(records["closed"][tasks] == 0) & (records["reports"][tasks] > 0)])
        places, rows = reports_on(records, reports, tasks)
        np.maximum.at(last := np.zeros(len(tasks)), rows, reports["arrived"][places])
        records["resolved"][tasks] = last


def _in_force(answers: list[Answer], is_history: bool) -> list[Answer]:
    """In order, without those that came after one with a later time."""
    kept: list[Answer] = []
    # One that is dated in the future yields to whatever was read after it.
    answers = [
        a
        for i, a in enumerate(answers)
        if a.time <= a.arrived or all(a.arrived <= b.arrived for b in answers[i:])
    ]
    for answer in sorted(
        answers, key=lambda a: min(a.time, a.arrived) if is_history else a.arrived
    ):
        if latest([*kept[-1:], answer]) is answer:
            kept.append(answer)
    return kept
