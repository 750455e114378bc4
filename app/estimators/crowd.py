"""The service's crowd model, for use from Python."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.crowd import leases, payments
from trueward.agents.crowd.changelog import Add, Lease
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.results import Leaderboard, Results
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.batches import read_columns
from trueward.agents.reports.events import DEFAULT_PROJECT, OUTCOMES, REPORTS, TASKS, read_name
from trueward.models.crowd.votes import as_shares
from trueward.replay.crowd.replay import check_prior
from trueward.streams.events import read_text


class CrowdModel:
    """Consensus, scores and reputations for one project, with scikit-learn's conventions.

    Events are a data frame or a list of dicts, with the service's fields, so Crowd-Kit's frames
    fit as they are. The options are a project's settings. Ids and labels come back as they were
    first given.

    >>> votes = [("t1", "ann", "cat"), ("t1", "bo", "cat"), ("t1", "cy", "dog")]
    >>> model = CrowdModel().fit([dict(task=t, worker=w, label=label) for t, w, label in votes])
    >>> model.predict(["t1"]).tolist()
    ['cat']
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = ProjectSettings.model_validate(settings)
        self._reset()

    @property
    def classes_(self) -> list[Any]:
        return [self._as_given("label", name) for name in sorted(self._project.classes.names)]

    def set_params(self, **settings: Any) -> Self:
        """Change settings and keep the reports. A new prior takes full effect at `refine`."""
        self.settings = ProjectSettings.model_validate(self.settings.model_dump() | settings)
        self._project.configure(self.settings)
        return self

    def fit(self, reports: Any, outcomes: Any = ()) -> Self:
        """Start afresh, and refine to the end. The order of the reports makes no difference."""
        self._reset()
        self._step(REPORTS, reports, is_history=True).insert(self._project)
        self._step(OUTCOMES, outcomes, is_history=True).insert(self._project)
        self._project.refit()
        check_prior(DEFAULT_PROJECT, self._project)
        return self

    def fit_predict(self, reports: Any, outcomes: Any = ()) -> Any:
        """Each task's label: a series for a data frame, as Crowd-Kit gives, or else a dict."""
        names = self.fit(reports, outcomes)._project.tasks.names
        tasks = [self._as_given("task", name) for name in names]
        labels = self.predict(names).tolist()
        if not hasattr(reports, "columns"):
            return dict(zip(tasks, labels, strict=True))
        return type(reports["task"])(labels, index=tasks, name="agg_label").rename_axis("task")

    def partial_fit(self, reports: Any) -> Self:
        """Take more reports as the service would, at a cost that does not grow with history."""
        return self._apply(REPORTS, reports)

    def resolve(self, outcomes: Any) -> Self:
        return self._apply(OUTCOMES, outcomes)

    def add_tasks(self, tasks: Any) -> Self:
        """Make tasks known before they have reports, so that they can be assigned."""
        return self._apply(TASKS, tasks)

    def refine(self) -> Self:
        """Finish the fit, as an idle service does."""
        self._project.refit()
        return self

    def predict_proba(self, tasks: Iterable[Any]) -> NDArray[np.float64]:
        """A column for each of `classes_`. A task that is unknown has even chances."""
        numbers, classes = self._numbers(tasks), self._project.classes
        chances = np.full((len(numbers), self._project.consensus.width), 1 / max(len(classes), 2))
        chances[numbers >= 0] = self._project.consensus.chances(numbers[numbers >= 0])
        return as_shares(chances[:, classes.in_order(np.arange(len(classes)))])

    def predict(self, tasks: Iterable[Any]) -> NDArray[np.object_]:
        """None for a task with no reports."""
        numbers = self._numbers(tasks)
        rows = Results(DEFAULT_PROJECT, self._project).tasks(numbers[numbers >= 0])
        labels = np.full(len(numbers), None)
        labels[numbers >= 0] = np.array([self._as_given("label", r.label) for r in rows], object)
        return labels

    def consensus(self) -> list[dict[str, Any]]:
        """A row for each task, as in consensus.csv."""
        results = Results(DEFAULT_PROJECT, self._project)
        return self._rows(results.tasks(np.arange(len(self._project.tasks))))

    def workers(self) -> list[dict[str, Any]]:
        """A row for each worker, the best first, as in workers.csv."""
        leaderboard = Leaderboard(DEFAULT_PROJECT, self._project)
        return self._rows(leaderboard.rows(leaderboard.ranking))

    def close_period(self) -> list[dict[str, Any]]:
        """Each worker's pay since the last call, with adjustments to what was paid before."""
        return self._rows(payments.close_period(self._project))

    def next_tasks(self, worker: Any, count: int = 1) -> list[Any]:
        """Lease tasks to a worker."""
        name, now = self._remember("worker", worker), time.time()
        tasks = leases.next_tasks(self._project, name, count, now)
        Lease(now, [(task, name) for task in tasks]).apply(self._project)
        return [self._as_given("task", task) for task in tasks]

    def best_workers(
        self, task: Any, count: int = 1, among: Iterable[Any] | None = None
    ) -> list[Any]:
        """Lease a known task to workers, from `among` if given. A settled task needs none."""
        name, now = read_name("task", _plain(task)), time.time()
        names = None if among is None else [self._remember("worker", worker) for worker in among]
        workers = leases.best_workers(self._project, name, count, now, names)
        Lease(now, [(name, worker) for worker in workers]).apply(self._project)
        return [self._as_given("worker", worker) for worker in workers]

    def _reset(self) -> None:
        self._project = Project(self.settings)
        self._given: dict[str, dict[str | None, Any]] = {"task": {}, "worker": {}, "label": {}}

    def _apply(self, kind: str, events: Any) -> Self:
        self._step(kind, events).apply(self._project)
        return self

    def _step(self, kind: str, events: Any, *, is_history: bool = False) -> Add:
        columns = _columns(events)
        batch = read_columns(kind, columns, len(events))
        now = time.time()
        received = [] if is_history else [now] * len(batch.events)
        for report in batch.events if kind == REPORTS and received and not batch.refusals else ():
            report.time = report.time or now
        for row, refusal in (
            batch.refusals or Validation(self._project).refusals(batch.events, received, now)
        ).items():
            raise ValueError(f"row {row}: {refusal}")
        if len(set(batch.projects)) > 1:
            raise ValueError("a CrowdModel holds one project, and these rows have several")
        for field, given in self._given.items():
            for value in set(columns.get(field, ())):
                if type(value) is not str:
                    given.setdefault(read_text(field, value), value)
        return Add(now, received=received, **{kind: batch.events})

    def _remember(self, field: str, value: Any) -> str:
        self._given[field].setdefault(name := read_name(field, _plain(value)), value)
        return name

    def _as_given(self, field: str, name: str | None) -> Any:
        if name and field == "label" and self._project.kind == "forecasts":
            return int(name)
        return name and self._given[field].get(name, name)

    def _numbers(self, tasks: Iterable[Any]) -> NDArray[np.intp]:
        known = self._project.tasks.numbers
        return np.array([known.get(read_name("task", _plain(t)), -1) for t in tasks], np.intp)

    def _rows(self, rows: Iterable[msgspec.Struct]) -> list[dict[str, Any]]:
        dicts: list[dict[str, Any]] = msgspec.to_builtins(rows)
        for row in dicts:
            row.pop("project", None)
            row.update(
                {field: self._as_given(field, row[field]) for field in self._given.keys() & row}
            )
        return dicts


def _columns(events: Any) -> dict[str, Any]:
    if hasattr(events, "columns"):
        events = events.astype(object).where(events.notna(), None)
        columns = {str(name): events[name].tolist() for name in events.columns}
    else:
        rows: list[Mapping[str, Any]] = list(events)
        columns = {name: [_plain(row.get(name)) for row in rows] for name in set().union(*rows)}
    for name in columns.keys() & {"features", "time"}:
        columns[name] = list(map(_plain, columns[name]))
    return columns


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
