"""A project's results, as rows for people."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from zlib import crc32

import msgspec
import numpy as np

from trueward.agents.crowd.project import Project
from trueward.models.crowd import scores
from trueward.models.crowd.arrays import STATES, UNKNOWN, Floats, Indices
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import Setting, naming_status
from trueward.models.crowd.reputation import FLAGS, reputations
from trueward.models.crowd.rules import Rule
from trueward.models.crowd.votes import Votes

T = TypeVar("T")

_DIGITS = 6


class TaskRow(msgspec.Struct, gc=False, omit_defaults=True):
    task: str
    label: str | None
    confidence: float
    state: str
    reports: int
    project: str
    probability: float | None = None


class WorkerRow(msgspec.Struct, gc=False):
    worker: str
    reputation: float
    accuracy: float
    reports: int
    reputation_low: float
    reputation_high: float
    flag: str | None
    score: float | None
    score_status: str
    scored_reports: int
    outcome_reports: int
    project: str


class Leaderboard:
    """Every worker's row, as columns, at one moment."""

    def __init__(self, name: str, project: Project) -> None:
        self.project, self.names = name, np.array(project.workers.names, object)
        self.numbers = dict(project.workers.numbers)
        self.reputations, folds = reputations(project.consensus), _folds(project)
        view, count = project.consensus.view, len(project.workers)
        of_reports, statuses = score_reports(project)
        worker, is_scored = view.reports["worker"], ~np.isnan(of_reports)
        has_outcome = view.tasks["outcome"][view.reports["task"]] > UNKNOWN
        self.scored = np.bincount(worker[is_scored], minlength=count)
        self.by_outcome = np.bincount(worker[is_scored & has_outcome], minlength=count)
        self.total = np.bincount(worker[is_scored], of_reports[is_scored], count)
        self.statuses = np.array(statuses, object)[folds]
        self.statuses[(self.statuses == "scored") & (self.scored == 0)] = "no-peers"
        self.statuses[self.scored == self.reputations.reports] = "scored"
        by_name = project.workers.in_order(np.arange(count))
        self.ranking = by_name[np.argsort(-self.reputations.reputation[by_name], kind="stable")]

    def rows(self, workers: Indices) -> list[WorkerRow]:
        reputation, low, high, accuracy, reports, flag = (c[workers] for c in self.reputations)
        scored = self.scored[workers]
        means = np.where(scored, _rounded(self.total[workers] / scored.clip(1)), np.array(None))
        columns = (
            self.names[workers],
            *(_rounded(reputation), _rounded(accuracy), reports, _rounded(low), _rounded(high)),
            *(
                np.array(FLAGS)[flag],
                means,
                self.statuses[workers],
                scored,
                self.by_outcome[workers],
            ),
        )
        return list(map(WorkerRow, *(c.tolist() for c in columns), [self.project] * len(workers)))


class _Cached(Generic[T]):
    """Computed again when the project has changed, but only for a small share of the time."""

    ALWAYS_FRESH_REPORTS = 20_000
    REPORTS_PER_SECOND = 20_000

    def __init__(self, project: Project, compute: Callable[[], T]) -> None:
        self._project, self._compute = project, compute
        self._kept: tuple[object, float, T] | None = None

    def at(self, now: float) -> T:
        project = self._project
        version = project.consensus.version
        if self._kept:
            kept_version, since, value = self._kept
            is_large = project.size > self.ALWAYS_FRESH_REPORTS
            is_recent = now < since + project.size / self.REPORTS_PER_SECOND
            if kept_version == version or (is_large and is_recent):
                return value
        self._kept = version, now, self._compute()
        return self._kept[2]

    def forget(self) -> None:
        self._kept = None


class Results:
    def __init__(self, name: str, project: Project) -> None:
        self._name, self.project = name, project
        self.leaderboard = _Cached(project, lambda: Leaderboard(name, project))
        self.contradiction = _Cached(project, lambda: prior_contradicts_majority(project))

    def forget(self) -> None:
        self.leaderboard.forget()
        self.contradiction.forget()

    def tasks(self, numbers: Indices) -> list[TaskRow]:
        project = self.project
        tasks = project.consensus.arrays.tasks[numbers]
        is_blank = (tasks["reports"] == 0) & (tasks["outcome"] <= UNKNOWN)
        names = np.array([*project.classes.names, None, None], object)
        confidence = np.where(is_blank, 0, _rounded(tasks["confidence"]))
        columns: list[list[Any]] = [
            project.tasks.of(numbers),
            names[np.where(is_blank, -1, tasks["label"])].tolist(),
            confidence.tolist(),
            np.array(STATES, object)[tasks["state"]].tolist(),
            tasks["reports"].tolist(),
            [self._name] * len(numbers),
        ]
        if project.kind == "forecasts":
            columns.append(_rounded(project.consensus.chances(numbers)[:, 1]).tolist())
        return list(map(TaskRow, *columns))

    def task(self, number: int) -> dict[str, Any]:
        """A task's row, with the chance of each class."""
        [row], names = self.tasks(np.array([number])), self.project.classes.names
        chances = _rounded(self.project.consensus.chances(np.array([number]))[0]).tolist()
        if len(names) == 1:  # The model always allows for a second class.
            names = [*names, f"(not {names[0]})"]
        known = dict(zip(names, chances, strict=True)) if row.label is not None else {}
        return dict(msgspec.to_builtins(row), probabilities=known)


def rule_of(project: Project) -> Rule:
    return project.settings.rule or ("brier" if project.kind == "forecasts" else "one-over-prior")


def score_reports(project: Project) -> scores.Scores:
    votes, timely = _timely_votes(project)
    found = scores.score(votes, _folds(project), rule_of(project), _setting(project))
    of_reports = np.full(project.reports, np.nan)
    of_reports[timely] = found.of_reports
    return found._replace(of_reports=of_reports)


def prior_contradicts_majority(project: Project) -> bool:
    """Whether it does, and neither outcomes nor the operator have said which is right."""
    if project.consensus.prior is None:
        return False
    everyone = Peers.of(_timely_votes(project)[0])
    return naming_status(everyone, _setting(project)) == "prior-contradicts-majority"


def _timely_votes(project: Project) -> tuple[Votes, Indices]:
    view = project.consensus.view
    votes, timely = Votes.of(view), ~project.consensus.are_late(view.reports)
    return votes if timely.all() else votes[timely], timely


def _setting(project: Project) -> Setting:
    return Setting.of(project.consensus, trust_majority=project.settings.trust_majority)


def _folds(project: Project) -> Indices:
    """By name, so that no report can move a worker into another fold."""
    names = project.workers.names
    if len(names) <= scores.FOLDS:
        return np.argsort(project.workers.in_order(np.arange(len(names))))
    return np.array([crc32(name.encode()) % scores.FOLDS for name in names])


def _rounded(values: Floats) -> Floats:
    return values.round(_DIGITS) + 0.0  # And no negative zero.
