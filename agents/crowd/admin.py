"""The crowd pipeline's admin interface. A project's owner answers its requests from memory."""

from functools import partial
from typing import Annotated, Any, Literal, cast

import msgspec
import numpy as np
from pydantic import ValidationError

from trueward.agents.admin import Admin, Request
from trueward.agents.crowd import (
    archive,
    credits,
    expiry,
    leases,
    numeric_labels,
    payments,
    scoring,
)
from trueward.agents.crowd.changelog import Configure, Lease
from trueward.agents.crowd.kinds import kind_named
from trueward.agents.crowd.maintenance import finish_fit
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
    Leased,
    PaymentPage,
    ProjectSummary,
    RankedWorker,
    RankingPage,
    Task,
    TaskPage,
    WorkerPage,
)
from trueward.agents.crowd.results import WorkerRow
from trueward.agents.crowd.snapshots import decompressed
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.events import read_name
from trueward.models.crowd.arrays import NEEDS_REPORTS, STATES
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
        stored.header.visit_at, stored.header.active = 0, context.state.now
        stored.apply(context.state, change)
        stored.results.forget()
        return GetProject().answer(context)


class DeleteProject(ProjectRequest[Deleted | None], kw_only=True):
    """Delete all that is stored of a project."""

    writes = True

    def answer(self, context: Context) -> Deleted:
        context.maintenance.delete(context.state, context.stored)
        return {"project": self.project, "status": "deleted"}


class GetTask(ProjectRequest[Task | None], kw_only=True):
    """A task's consensus."""

    task: str

    def decode(self, answer: bytes) -> Any:
        return msgspec.json.decode(answer)  # Unchecked, to keep the fields of each kind of task.

    def answer(self, context: Context) -> Any:
        results = context.stored.latest()
        if (number := results.project.tasks.numbers.get(self.task)) is None:
            return archive.find_task(context.state, context.stored, self.task)
        return results.task(number)


class ListTasks(Paged[TaskPage | None], kw_only=True):
    """A page of tasks. Of those that need reports, the least sure come first."""

    state: Literal["needs-reports", "tied", "settled", "resolved", "void"] | None = None

    def decode(self, answer: bytes) -> Any:
        return msgspec.json.decode(answer)  # Unchecked, to keep the fields of each kind of task.

    def answer(self, context: Context) -> Any:
        results = context.stored.latest()
        tasks = results.project.consensus.view.tasks
        numbers = np.arange(len(tasks))
        if self.state:
            numbers = numbers[tasks["state"] == STATES.index(self.state)]
        if self.state == STATES[NEEDS_REPORTS]:
            sureness = tasks["confidence"][numbers] * (tasks["reports"][numbers] > 0)
            numbers = numbers[np.argsort(sureness, kind="stable")]
        return {"total": len(numbers), "rows": results.tasks(numbers[self.page])}


class GetRanking(Paged[RankingPage | None], kw_only=True):
    """A page of the items of a project of pairs: group by group, and in each the best first."""

    def answer(self, context: Context) -> RankingPage:
        results = context.stored.latest()
        if not results.project.kind.own_file:
            raise Refusal("project", "has no pairs, and so no ranking", conflict=True)
        rows = results.own_rows.at(context.state.now)
        return {"total": len(rows), "rows": rows[self.page]}


class Export(ProjectRequest[tuple[list[Any], list[WorkerRow]] | None], kw_only=True):
    """One part of all tasks, retired ones too, and of all workers. No change moves a row."""

    part: Annotated[int, msgspec.Meta(ge=0, lt=EXPORT_PARTS)]

    def answer(self, context: Context) -> tuple[list[Any], list[WorkerRow]]:
        results = context.stored.latest()
        leaderboard = results.leaderboard.at(context.state.now)
        tasks, workers = (
            np.flatnonzero(np.array(list(map(archive.bucket_of, names))) == self.part)
            for names in (results.project.tasks.names, leaderboard.names)
        )
        retired = archive.tasks_in(context.state, context.stored, self.part).values()
        return [*results.tasks(tasks), *retired], leaderboard.rows(workers)


class ExportConfusion(ProjectRequest[list[ConfusionRow] | None], kw_only=True):
    """The confusion matrices of one part of all workers."""

    part: Annotated[int, msgspec.Meta(ge=0, lt=EXPORT_PARTS)]

    def answer(self, context: Context) -> list[ConfusionRow]:
        project = context.stored.latest().project
        parts = np.array(list(map(archive.bucket_of, project.workers.names)))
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

    def answer(self, context: Context) -> WorkerPage:
        leaderboard = context.stored.latest().leaderboard.at(context.state.now)
        ranks = np.arange(len(leaderboard.ranking))
        if self.flag:
            ranks = ranks[
                leaderboard.reputations.flag[leaderboard.ranking] == FLAGS.index(self.flag)
            ]
        if text := self.search.casefold():
            names = leaderboard.names[leaderboard.ranking[ranks]]
            ranks = ranks[np.array([text in name.casefold() for name in names], bool)]
        rows = leaderboard.rows(leaderboard.ranking[ranks[self.page]])
        return {"total": len(ranks), "rows": rows, "ranks": (ranks[self.page] + 1).tolist()}


class EraseWorker(ProjectRequest[Erased | None], kw_only=True):
    """Erase a worker's reports, scores and payments."""

    writes = True
    worker: str

    def answer(self, context: Context) -> Erased:
        return {
            "erased_reports": context.maintenance.erase(context.state, context.stored, self.worker)
        }


class Assign(ProjectRequest[list[Leased] | None], kw_only=True):
    """Lease tasks to a worker, or a task to workers."""

    writes = True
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


class GetPayments(Paged[PaymentPage | None], kw_only=True):
    """A closed period's payments and rate, or with no period, the open one's payments so far."""

    period: str | None = None

    def answer(self, context: Context) -> PaymentPage | None:
        if self.period:
            rows = archive.find_period(context.state, context.stored, self.period)
        else:
            rows = payments.open_period(context.stored.latest().project)
        rate = context.stored.header.rates.get(self.period or "")
        if rows is None:
            return None
        is_assumed = (
            self.period in context.stored.header.assumed
            if self.period
            else scoring.is_assumed(context.stored.project)
        )
        assumption = scoring.ASSUMPTION if is_assumed else None
        return {"total": len(rows), "rows": rows[self.page], "rate": rate, "assumption": assumption}


class ClosePeriod(Paged[PaymentPage | None], kw_only=True):
    """Close the open pay period under a name, with a rate. Doing so again changes no payment."""

    writes = True
    period: str
    rate: Annotated[float, msgspec.Meta(ge=0, le=1e15)] | None = None

    def answer(self, context: Context) -> PaymentPage | None:
        state, stored = context.state, context.stored
        payments.agreed_rate(stored.header.rates.get(self.period), self.rate)
        if self.period not in stored.header.periods:
            finish_fit(state, stored)  # This pay is frozen for good.
            archive.keep_period(state, stored, self.period, payments.close_period(stored.project))
            if scoring.is_assumed(stored.project):
                stored.header.assumed.append(self.period)
            stored.save(state)
        if self.rate is not None:
            stored.header.rates[self.period] = self.rate
            stored.save_header(state)
        return GetPayments(period=self.period, offset=self.offset, limit=self.limit).answer(context)


AnyRequest = (
    GetProject
    | SetProject
    | DeleteProject
    | GetTask
    | ListTasks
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
