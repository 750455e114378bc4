"""The crowd pipeline's admin interface. A project's owner answers its requests from memory."""

from collections import Counter
from functools import partial
from typing import Annotated, Any, Literal, cast

import msgspec
import numpy as np
from pydantic import ValidationError

from trueward.agents.admin import Admin, Request
from trueward.agents.audit.calls import record_change
from trueward.agents.crowd import (
    archive,
    credits,
    expiry,
    leases,
    numeric_labels,
)
from trueward.agents.crowd.browsing import GetGold, GetTask, ListReports, ListTasks, SetGold
from trueward.agents.crowd.changelog import Configure, Lease
from trueward.agents.crowd.kinds import kind_named
from trueward.agents.crowd.names import matching, rows_matching
from trueward.agents.crowd.pay_periods import ClosePeriod, GetPayments
from trueward.agents.crowd.project_store import ProjectStore, list_projects
from trueward.agents.crowd.quality import (
    ConfusionRow,
    calibration_of,
    confusion_matrix,
    confusion_rows,
)
from trueward.agents.crowd.requests import Context, Paged, ProjectRequest
from trueward.agents.crowd.responses import (
    Deleted,
    Erased,
    ForecasterPage,
    Leased,
    ProjectSummary,
    RankedWorker,
    RankingPage,
    WorkerPage,
)
from trueward.agents.crowd.results import WorkerColumn, WorkerRow
from trueward.agents.crowd.rings import ListRings, ListSharedMistakes
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.crowd.snapshots import decompressed
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.events import read_name
from trueward.models.crowd.arrays import STATES
from trueward.models.crowd.forecasting import Forecasting
from trueward.models.crowd.reputation import FLAGS
from trueward.streams.durations import parse_seconds
from trueward.streams.errors import Refusal
from trueward.streams.validation import refusals

EXPORT_PARTS = archive.BUCKETS

Count = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class ListProjects(Request[list[str]], kw_only=True):
    """The names of all projects."""

    def run(self, admin: Admin) -> list[str]:
        return list_projects(admin.store, admin.store.shard_count)


class DescribeSettings(Request[dict[str, Any]], kw_only=True):
    """The settings that a project can have, each as a JSON Schema with its meaning."""

    def run(self, admin: Admin) -> dict[str, Any]:
        return dict(ProjectSettings.model_json_schema()["properties"])


class GetProject(ProjectRequest[ProjectSummary | None], kw_only=True):
    """A project's kind, classes, counts and settings."""

    def answer(self, context: Context) -> ProjectSummary:
        stored, results = context.stored, context.stored.latest()
        project = results.project
        states = np.bincount(project.consensus.view.tasks["state"], minlength=len(STATES))
        return {
            "project": stored.name,
            "kind": project.kind.name,
            "classes": sorted(project.kind.class_names(project)),
            "warning": numeric_labels.warning(project),
            "reports": project.reports,
            "workers": len(project.workers),
            "tasks": dict(zip(STATES, states.tolist(), strict=True)),
            "retired_tasks": archive.count_tasks(context.state, stored),
            "refining": project.passes_left > 0,
            "prior_fits": project.consensus.prior_fits(),
            "majority_overturned": project.is_overturned,
            "prior_contradicts_majority": results.contradiction.at(context.state.now),
            "rings": len(set(project.consensus.view.workers["ring"].tolist()) - {0}),
            "correlation": results.correlation.at(context.state.now),
            "alpha": results.alpha.at(context.state.now),
            "calibration": calibration_of(project),
            "closed_periods": list(stored.header.periods),
            "settings": project.settings.model_dump() | {"rule": project.rule},
            "overrides": project.overrides,
        }


class SetProject(ProjectRequest[ProjectSummary | None], kw_only=True):
    """Change a project's settings. Null puts one back to its default."""

    writes = True
    settings: dict[str, Any]
    accept_deletion: bool = False

    def configuration(self, project_store: ProjectStore, overrides: dict[str, Any]) -> Configure:
        overrides = {k: v for k, v in (overrides | self.settings).items() if v is not None}
        try:
            return Configure(
                project_store.settings.for_project(self.project, overrides).model_dump(), overrides
            )
        except ValidationError as invalid:
            raise refusals(invalid)[-1] from None

    def answer(self, context: Context) -> ProjectSummary | None:
        stored = context.stored
        change = self.configuration(context.project_store, stored.project.overrides)
        if self.settings.get("kind"):
            Validation(stored.project).check_kind(kind_named(change.settings["kind"]))
        age = parse_seconds(change.settings["retire_after"])
        due = expiry.count_due_in(stored.project, stored.header, age, context.state.now)
        if due and not self.accept_deletion:
            lost = ", ".join(f"{count:,} {things}" for things, count in due.items())
            cause = f"would delete {lost}. If you mean that, pass accept_deletion"
            raise Refusal("retire_after", cause, conflict=True)
        record_change(stored.project.overrides, change.overrides)
        stored.header.visit_at, stored.header.active = 0, context.state.now
        stored.apply(context.state, change)
        stored.results.forget()
        return GetProject().answer(context)


class DeleteProject(ProjectRequest[Deleted | None], kw_only=True):
    """Delete all that is stored of a project."""

    writes = True

    def answer(self, context: Context) -> Deleted:
        record_change({"reports": context.stored.project.reports}, {"reports": None})
        context.maintenance.delete(context.state, context.stored)
        return {"project": self.project, "status": "deleted"}


class GetRanking(Paged[RankingPage | None], kw_only=True):
    """A page of the items of a project of pairs: group by group, and in each the best first."""

    search: str = ""

    def answer(self, context: Context) -> RankingPage:
        results = context.stored.latest()
        if not results.project.kind.own_file:
            raise Refusal("project", "has no pairs, and so no ranking", conflict=True)
        rows = results.own_rows.at(context.state.now)
        reach = max((max(-row.low, row.high) for row in rows), default=0)
        rows = rows_matching(rows, "item", self.search)
        return {"total": len(rows), "rows": rows[self.page], "reach": reach}


class CompareForecasters(Paged[ForecasterPage | None], kw_only=True):
    """A page of forecasters, the best first, each compared with the best on the same questions."""

    search: str = ""

    def answer(self, context: Context) -> ForecasterPage:
        results = context.stored.latest()
        is_forecast = isinstance(results.project.consensus, Forecasting)
        rows = results.forecasters.at(context.state.now) if is_forecast else []
        best = rows[0].worker if rows and (rows[0].rank or len(rows) == 1) else None
        rows = rows_matching(rows, "worker", self.search)
        return {"total": len(rows), "rows": rows[self.page], "best": best}


class Export(ProjectRequest[tuple[list[Any], list[WorkerRow]] | None], kw_only=True):
    """One part of all tasks, retired ones too, and of all workers. No change moves a row."""

    part: Annotated[int, msgspec.Meta(ge=0, lt=EXPORT_PARTS)]

    def answer(self, context: Context) -> tuple[list[Any], list[WorkerRow]]:
        results = context.stored.latest()
        leaderboard = results.leaderboard.at(context.state.now)
        tasks, workers = (
            np.flatnonzero(archive.buckets_of(names) == self.part)
            for names in (results.project.tasks.names, leaderboard.names)
        )
        retired = archive.tasks_in(context.state, context.stored, self.part).values()
        return [*results.tasks(tasks), *retired], leaderboard.rows(workers)


class ExportConfusion(ProjectRequest[list[ConfusionRow] | None], kw_only=True):
    """The confusion matrices of one part of all workers."""

    part: Annotated[int, msgspec.Meta(ge=0, lt=EXPORT_PARTS)]

    def answer(self, context: Context) -> list[ConfusionRow]:
        project = context.stored.latest().project
        parts = archive.buckets_of(project.workers.names)
        return confusion_rows(self.project, project, np.flatnonzero(parts == self.part))


class ExportCredits(ProjectRequest[credits.Reports], kw_only=True):
    """Every report with its credit, for a private release to read."""

    def decode(self, answer: bytes) -> credits.Reports:
        packed = msgspec.json.decode(answer, type=bytes | None)
        return decompressed(packed, credits.Reports) if packed else credits.Reports()

    def answer(self, context: Context) -> Any:
        return credits.export(context.stored.project)


class GetWorker(ProjectRequest[RankedWorker | None], kw_only=True):
    """A worker's reputation, score, rank and confusion matrix."""

    worker: str

    def answer(self, context: Context) -> RankedWorker | None:
        results = context.stored.latest()
        leaderboard = results.leaderboard.at(context.state.now)
        if (number := leaderboard.numbers.get(self.worker)) is None:
            return None
        [row], rank = leaderboard.rows(np.array([number])), (leaderboard.ranking == number).argmax()
        return RankedWorker(
            **msgspec.structs.asdict(row),
            rank=int(rank) + 1,
            of=len(leaderboard.ranking),
            confusion=confusion_matrix(results.project, self.worker),
        )


class ListWorkers(Paged[WorkerPage | None], kw_only=True):
    """A page of workers, the best first."""

    search: str = ""
    flag: Literal["spammer", "contrary", "ring", "declining"] | None = None
    ring_of: str | None = None
    """Only the members of this worker's ring."""
    sort: WorkerColumn | None = None
    descending: bool = False

    def answer(self, context: Context) -> WorkerPage:
        leaderboard = context.stored.latest().leaderboard.at(context.state.now)
        ranks = np.arange(len(leaderboard.ranking))
        if self.flag:
            ranks = ranks[
                leaderboard.reputations.flag[leaderboard.ranking] == FLAGS.index(self.flag)
            ]
        if self.ring_of:
            ranks = ranks[np.isin(leaderboard.ranking[ranks], leaderboard.ring_of(self.ring_of))]
        if self.search:
            ranks = ranks[matching(leaderboard.names[leaderboard.ranking[ranks]], self.search)]
        if self.sort:
            keys = leaderboard.column(self.sort)[leaderboard.ranking[ranks]]
            ranks = ranks[np.argsort(-keys if self.descending else keys, kind="stable")]
        return {
            "total": len(ranks),
            "rows": leaderboard.rows(leaderboard.ranking[ranks[self.page]]),
            "ranks": (ranks[self.page] + 1).tolist(),
            "score_statuses": Counter(leaderboard.statuses.tolist()),
        }


class EraseWorker(ProjectRequest[Erased | None], kw_only=True):
    """Erase a worker's reports, scores and payments."""

    writes = True
    worker: str

    def answer(self, context: Context) -> Erased:
        before = context.stored.project.reports
        erased = context.maintenance.erase(context.state, context.stored, self.worker)
        record_change({"reports": before}, {"reports": before - erased})
        return {"erased_reports": erased}


class Assign(ProjectRequest[list[Leased] | None], kw_only=True):
    """Lease tasks to a worker, or a task to workers."""

    writes, audited = True, False
    worker: str | None = None
    task: str | None = None
    count: Count = 1
    among: list[str | int] | None = None
    """The workers who are available, if not all that are known."""

    def answer(self, context: Context) -> list[Leased] | None:
        project, now = context.stored.project, context.state.now
        if self.worker and not self.task:
            is_retired = partial(archive.is_retired, context.state, context.stored)
            tasks = leases.next_tasks(project, self.worker, self.count, now, is_retired)
            pairs = [(task, self.worker) for task in tasks]
        elif self.task and not self.worker:
            if self.task not in project.tasks.numbers:
                return None
            among = None if self.among is None else [read_name("among", w) for w in self.among]
            pairs = [
                (self.task, w)
                for w in leases.best_workers(project, self.task, self.count, now, among)
            ]
        else:
            raise Refusal("worker", "give a worker or a task, and not both")
        if new := [(task, w) for task, w in pairs if w not in project.leases.get(task, ())]:
            context.stored.apply(context.state, Lease(now, new))
        return [
            cast(
                Leased,
                dict(project.kind.fields_of(t), task=t, worker=w, expires=project.leases[t][w]),
            )
            for t, w in pairs
        ]


AnyRequest = (
    GetProject
    | SetProject
    | DeleteProject
    | GetTask
    | ListTasks
    | ListReports
    | GetGold
    | SetGold
    | ListRings
    | ListSharedMistakes
    | CompareForecasters
    | GetRanking
    | Export
    | ExportConfusion
    | ExportCredits
    | GetWorker
    | ListWorkers
    | EraseWorker
    | Assign
    | GetPayments
    | ClosePeriod
)
