"""A project's results: a row for each task and for each worker."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import msgspec
import numpy as np

from trueward.agents.crowd.forecasters import compare
from trueward.agents.crowd.kinds.base import rounded
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.quality import alpha_of
from trueward.agents.crowd.scoring import (
    ASSUMED,
    folds_of,
    is_assumed,
    prior_contradicts_majority,
    score_reports,
)
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.correlation import Correlation, correlation
from trueward.models.crowd.recent import means_by_worker, recent_accuracy
from trueward.models.crowd.reputation import FLAGS
from trueward.models.crowd.rings import FIELDS, members_by_ring
from trueward.models.crowd.threads import in_parallel

T = TypeVar("T")
WorkerColumn = Literal["reputation", "accuracy", "recent_accuracy", "agreement", "score", "reports"]

_PARTNERS_SHOWN = 20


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
    weight: float = 1.0
    partners: list[str] | None = None
    shared_tasks: int | None = None
    partner_agreement: float | None = None
    expected_agreement: float | None = None
    bias: float | None = None
    recent_accuracy: float | None = None
    agreement: float | None = None


class Leaderboard:
    """Every worker's row, as columns, at one moment."""

    def __init__(self, name: str, project: Project) -> None:
        self.project, self.names = name, np.array(project.workers.names, object)
        self.numbers = dict(project.workers.numbers)
        folds = folds_of(project)
        jobs = partial(score_reports, project), partial(self._rate, project)
        (of_reports, statuses), _ = in_parallel(jobs, project.reports)
        view, count = project.consensus.view, len(project.workers)
        worker, is_scored = view.reports["worker"].astype(np.intp), ~np.isnan(of_reports)
        has_outcome = (view.tasks["outcome"] > UNKNOWN)[view.reports["task"]]
        self.scored = np.bincount(worker[is_scored], minlength=count)
        self.by_outcome = np.bincount(worker[is_scored & has_outcome], minlength=count)
        self.total = np.bincount(worker[is_scored], of_reports[is_scored], count)
        self.statuses = np.array(statuses, object)[folds]
        self.statuses[(self.statuses == "scored") & (self.scored == 0)] = "no-peers"
        self.statuses[self.scored == self.reputations.reports] = "scored"
        if is_assumed(project):
            self.statuses[(self.statuses == "scored") & (self.scored > self.by_outcome)] = ASSUMED
        self.statuses[worker[project.consensus.uncounted()[1]]] = "clique"
        self._evidence = view.workers[FIELDS].copy()
        self._rings = {view.workers["ring"][m[0]]: m for m in members_by_ring(view.workers["ring"])}
        self.reputations.flag[view.workers["ring"] > 0] = FLAGS.index("ring")
        by_name = project.workers.in_order(np.arange(count))
        as_shown = rounded(self.reputations.reputation)  # So that no rounding error breaks a tie.
        self.ranking = by_name[np.argsort(-as_shown[by_name], kind="stable")]

    def _rate(self, project: Project) -> None:
        """Work out the workers' figures that need no scores, while another thread scores."""
        model = project.consensus
        self.reputations, self._biases = model.reputations(), project.kind.biases(project)
        self._recent = recent_accuracy(model.view, *model.credit_for(np.arange(project.reports)))
        self._agreement = means_by_worker(model.view, model.peer_agreement())

    def column(self, name: WorkerColumn) -> Floats:
        """By worker, with NaN where there is no figure."""
        scores = self.total / np.where(self.scored, self.scored, np.nan)
        own = {"score": scores, "recent_accuracy": self._recent, "agreement": self._agreement}
        return (self.reputations._asdict() | own)[name]

    def ring_of(self, worker: str) -> Indices:
        ring = self._evidence["ring"][self.numbers[worker]] if worker in self.numbers else 0
        return self._rings.get(ring, np.zeros(0, np.intp))

    def rows(self, workers: Indices) -> list[WorkerRow]:
        reputation, low, high, accuracy, reports, flag = (c[workers] for c in self.reputations)
        scored, means = self.scored[workers], np.array(shown(self.column("score")[workers]), object)
        columns = (
            self.names[workers],
            *(rounded(reputation), rounded(accuracy), reports, rounded(low), rounded(high)),
            *(
                np.array(FLAGS)[flag],
                means,
                self.statuses[workers],
                scored,
                self.by_outcome[workers],
            ),
        )
        rows = list(map(WorkerRow, *(c.tolist() for c in columns), [self.project] * len(workers)))
        both = shown(self._recent[workers]), shown(self._agreement[workers])
        for row, recent, agreement in zip(rows, *both, strict=True):
            row.recent_accuracy, row.agreement = recent, agreement
        for place in np.flatnonzero(self._evidence["ring"][workers]):
            self._add_evidence(rows[place], workers[place])
        if self._biases is not None:
            for row, bias in zip(rows, self._biases[workers].tolist(), strict=True):
                row.bias = bias
        return rows

    def _add_evidence(self, row: WorkerRow, worker: int) -> None:
        weight, ring, row.shared_tasks, agreement, expected = self._evidence[worker].item()
        members = self._rings[ring][: _PARTNERS_SHOWN + 1]
        row.partners = sorted(self.names[members[members != worker][:_PARTNERS_SHOWN]])
        figures = rounded(np.array([weight, agreement, expected])).tolist()
        row.weight, row.partner_agreement, row.expected_agreement = figures


def shown(values: Floats) -> list[float | None]:
    cells: list[float | None] = np.where(np.isnan(values), np.array(None), rounded(values)).tolist()
    return cells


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
    """A project's rows. Those that take work to compute are kept until the project changes."""

    def __init__(self, name: str, project: Project) -> None:
        self._name, self.project = name, project
        self.leaderboard = _Cached(project, partial(Leaderboard, name, project))
        self.correlation = _Cached(project, partial(_correlation, project))
        self.own_rows = _Cached(project, partial(_own_rows, name, project))
        self.forecasters = _Cached(project, partial(compare, project))
        self.alpha = _Cached(project, partial(alpha_of, project))
        self.contradiction = _Cached(project, partial(prior_contradicts_majority, project))

    def forget(self) -> None:
        self.leaderboard.forget()
        self.correlation.forget()
        self.own_rows.forget()
        self.forecasters.forget()
        self.alpha.forget()
        self.contradiction.forget()

    def tasks(self, numbers: Indices) -> list[Any]:
        """Rows of the type that the project's kind has."""
        return self.project.kind.rows(self._name, self.project, numbers)

    def task(self, number: int) -> dict[str, Any]:
        """A task's row, with its details."""
        [row] = self.tasks(np.array([number]))
        return dict(msgspec.to_builtins(row), **self.project.kind.details(self.project, number))


def _correlation(project: Project) -> Correlation | None:
    return correlation(project.consensus)


def _own_rows(name: str, project: Project) -> list[Any]:
    return project.kind.own_rows(name, project)
