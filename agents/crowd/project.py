"""A project in memory: its model, and the names of the tasks, workers and classes in it."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from trueward.agents.crowd import answers, timeline
from trueward.agents.crowd.kinds import KINDS, Kind, kind_named
from trueward.agents.crowd.kinds.undecided import UNDECIDED
from trueward.agents.crowd.names import Names, feature_row
from trueward.agents.crowd.report_columns import ReportColumns, about
from trueward.agents.crowd.revisions import Answer, Revisions
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.reports.events import Outcome, Report, Task
from trueward.models.crowd.arrays import UNKNOWN, VOID, Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.rebuilding import refill
from trueward.streams.columnar import Coded, as_list

Owed = tuple[int, int, float, float]
"""Reports that are paid and that wait, their pay, and the adjustment for earlier ones."""

_CELLS_PER_REPORT = 16


class Project:
    """Events must have passed `Validation`. Methods that take them return the tasks they touch."""

    def __init__(self, settings: ProjectSettings) -> None:
        self.kind: Kind = UNDECIDED
        self.tasks, self.workers, self.classes = Names(), Names(), Names()
        self.topics, self.groups, self.columns = Names(), Names(), Names()
        self.consensus: Consensus = self.kind.model()
        self.leases: dict[str, dict[str, float]] = {}
        """When each ends, by task and worker."""
        self.revisions = Revisions({})
        self.owed: dict[str, Owed] = {}
        """For retired reports, by worker."""
        self.paid_by_rule: str | None = None
        self.overrides: dict[str, Any] = {}
        self.has_had_outcomes = False
        self.fitted_reports = 0
        self.passes_left = 0
        self.configure(settings)

    @property
    def reports(self) -> int:
        return int(self.consensus.arrays.totals[0]["reports"])

    @property
    def rows(self) -> int:
        """Of arrays that have a cell for each class."""
        return len(self.tasks) + len(self.workers) + int(self.consensus.arrays.totals[0]["rows"])

    @property
    def size(self) -> int:
        """In reports, or in as many as would take the same memory."""
        cells = self.rows * self._width + len(self.tasks) * len(self.columns) // 2
        return max(
            self.reports, len(self.tasks), len(self.classes) // 2, cells // _CELLS_PER_REPORT
        )

    @property
    def known_kind(self) -> Kind | None:
        """The kind that its reports have or, before the first, that its settings ask for."""
        if self.kind.name:
            return self.kind
        return kind_named(self.settings.kind) if self.settings.kind else None

    @property
    def rule(self) -> str:
        return self.kind.rule if self.kind.has_own_rule else self.settings.rule or self.kind.rule

    @property
    def is_overturned(self) -> bool:
        return bool(self.consensus.arrays.totals[0]["overturned"])

    def answer_of(self, value: float) -> str | float:
        """The answer that a stored value stands for."""
        return self.classes.names[int(value)] if self.consensus.has_text_answers else float(value)

    def configure(self, settings: ProjectSettings) -> None:
        self.settings = settings
        self.make_room(0)
        self._describe_classes()
        asked = kind_named(settings.kind) if settings.kind else self.kind
        if self.kind.name not in (None, asked.name) and asked.fields == self.kind.fields:
            self.kind = asked
            self.refit()

    def make_room(self, reports: int) -> None:
        sizes = len(self.tasks), len(self.workers), reports, self._width, len(self.columns)
        self.consensus.make_room(*sizes)
        self.kind.describe_tasks(self)

    def add_reports(
        self, reports: Sequence[Report], received: Sequence[float], now: float
    ) -> Indices:
        self._take_kind(
            reports.kind.name if isinstance(reports, ReportColumns) else reports[0].kind
        )
        columns = ReportColumns.of(reports, self.kind)
        workers, values = self.workers.add_column(columns.workers), self._values(columns.answers)
        tasks, times = self._touch(columns.tasks, now, len(columns)), columns.times
        arrivals = answers.arrivals_of(self, tasks, times, received, now)
        met = self.consensus.insert(tasks, workers, values, times, arrivals)
        if len(revised := np.flatnonzero(met[0] > -np.inf)):
            new = np.array([times[revised], arrivals[revised], values[revised]])
            self._revise(tasks[revised], workers[revised], met[:, revised], new)
        if now:  # A replay forgets nothing.
            self.revisions.keep_within(self.settings.max_reports)
        timeline.set_lags(self, tasks)
        self._describe(tasks, columns.about, () if columns is reports else reports)
        if self.leases:
            for task, worker in zip(as_list(columns.tasks), as_list(columns.workers), strict=True):
                self.leases.get(task, {}).pop(worker, None)
        return tasks

    def add_outcomes(
        self, outcomes: Sequence[Outcome], received: Sequence[float], now: float
    ) -> Indices:
        self._take_kind(next((outcome.kind for outcome in outcomes if outcome.kind), None))
        labels = [
            self.kind.spelling(o.label, self.classes.names) for o in outcomes if o.label is not None
        ]
        classes = iter(self._class_numbers(labels).tolist())
        tasks, self.has_had_outcomes = self._touch(Coded([o.task for o in outcomes]), now), True
        arrivals = received or [now or math.inf] * len(outcomes)
        for number, outcome, arrived in zip(tasks.tolist(), outcomes, arrivals, strict=True):
            task = self.consensus.arrays.tasks[number]
            task["resolved"] = min(task["resolved"], arrived) if task["outcome"] else arrived
            task["outcome"] = VOID if outcome.label is None else next(classes) + 1
            if not math.isnan(outcome.time):
                task["closed"] = outcome.time
            task["unseen"] += 1 + task["reports"]
        revised = self.revisions.by_task
        self._restore([(o.task, worker) for o in outcomes for worker in revised.get(o.task, ())])
        if now and not received:
            timeline.close_at_last_forecast(self, tasks)
        timeline.set_lags(self, tasks)
        return tasks

    def add_tasks(self, tasks: Sequence[Task], now: float) -> Indices:
        self._take_kind(next((task.kind for task in tasks if task.kind), None))
        numbers = self._touch(Coded([task.task for task in tasks]), now)
        self._describe(numbers, about(tasks), tasks)
        self.consensus.arrays.tasks["unseen"][numbers] += 1
        self.consensus.arrays.tasks["declared"][numbers] = 1
        return numbers

    def refit(self, *, without_tasks: Indices | None = None, without_worker: int = -1) -> None:
        """Fit afresh, in the order of names. Tasks, workers and classes get new numbers.

        It replaces what it changes, so a shallow copy can be refitted without harm to the original.
        """
        self._rebuild(without_tasks, without_worker)
        if self.consensus.find_rings(afresh=True):
            self._rebuild(None, -1)
        self.consensus.arrays.totals["screened"] = self.reports

    def _rebuild(self, without_tasks: Indices | None, without_worker: int) -> None:
        view = self.consensus.view
        is_kept = np.ones(len(self.tasks), bool)
        if without_tasks is not None:
            is_kept[without_tasks] = False
        kept = is_kept[view.reports["task"]] & (view.reports["worker"] != without_worker)
        tasks = self.tasks.in_order(np.flatnonzero(is_kept))
        workers = self.workers.in_order(np.flatnonzero(np.bincount(view.reports["worker"][kept])))
        model, names = self.kind.model(), self.classes.names
        values = view.reports["value"][kept] if model.has_text_answers else np.zeros(0)
        said = np.flatnonzero(np.bincount(values.astype(np.intp)))
        reported, outcomes = self.classes.of(said), view.tasks["outcome"][tasks]
        spelled = [self.kind.spelling(name, reported) for name in names]
        used = np.union1d(said, outcomes[outcomes > UNKNOWN] - 1)
        classes = Names(self.kind.classes(spelled[number] for number in used))
        numbers = np.array([classes.numbers.get(name, -1) for name in spelled], np.intp)
        refill(model, self.consensus, tasks, workers, numbers, model.width_for(classes.names))
        self.consensus = model
        self.tasks, self.workers = Names(self.tasks.of(tasks)), Names(self.workers.of(workers))
        self.classes, self.fitted_reports, self.passes_left = classes, self.reports, 0
        if without_tasks is not None or without_worker >= 0:
            self.revisions = self.revisions.among(self.tasks.numbers, self.workers.numbers)
        links = self.consensus.view.tasks["topic"]
        topics = np.unique(links[links > 0])
        links[links > 0] = np.searchsorted(topics, links[links > 0]) + 1
        self.topics = Names(self.topics.of(topics - 1))
        self._describe_classes()
        self.kind.describe_tasks(self)
        timeline.set_lags(self, np.arange(len(tasks)))
        self.consensus.fit()

    @property
    def _width(self) -> int:
        return self.consensus.width_for(self.classes.names)

    def _take_kind(self, name: str | None) -> None:
        """Unless it has one. A kind gives way only to a special case, as number does to rating."""
        kind = self.known_kind or KINDS.get(name, self.kind)
        given = KINDS.get(name, kind)
        if not self.settings.kind and given.fields == kind.fields and isinstance(given, type(kind)):
            kind = given
        self.kind = kind
        if kind.model is not type(self.consensus):
            self.refit()

    def _revise(self, tasks: Indices, workers: Indices, standing: Floats, new: Floats) -> None:
        """Keep both answers of workers who gave another. The rows are time, arrival and value."""
        pairs = list(zip(self.tasks.of(tasks), self.workers.of(workers), strict=True))
        both = (
            map(Answer, times, arrivals, map(self.answer_of, values))
            for times, arrivals, values in (standing.tolist(), new.tolist())
        )
        for (task, worker), before, after in zip(pairs, *both, strict=True):
            self.revisions.add(task, worker, before, after)
        has_outcome = self.consensus.arrays.tasks["outcome"][tasks] != UNKNOWN
        self._restore(list(compress(pairs, has_outcome.tolist())))

    def _restore(self, pairs: Sequence[tuple[str, str]]) -> None:
        """For each task and worker with several answers, put the one that counts in the model."""
        if pairs:
            counting = (answers.counting(self, *pair) for pair in pairs)
            times, arrivals, said = zip(*counting, strict=True)
            tasks, workers = zip(*pairs, strict=True)
            has_texts = self.consensus.has_text_answers
            values = self._values(Coded(list(said)) if has_texts else np.array(said, float))
            numbers = self.tasks.add(tasks), self.workers.add(workers)
            self.make_room(len(pairs))
            self.consensus.restore(*numbers, values, np.array(times), np.array(arrivals))

    def _values(self, said: Coded | Floats) -> Floats:
        """Answers, as the model holds them."""
        if isinstance(said, Coded):
            return self._class_numbers(said.values).astype(float)[said.codes]
        return said

    def _touch(self, names: Coded, now: float, reports: int = 0) -> Indices:
        tasks = self.tasks.add(names.values)
        self.make_room(reports)
        self.consensus.arrays.tasks["active"][tasks] = now
        return tasks[names.codes]

    def _describe(
        self, tasks: Indices, fields: Mapping[str, Coded], events: Sequence[Report | Task]
    ) -> None:
        """Give tasks their topics and groups, and the features of any events."""
        for field, (values, codes) in fields.items():
            if given := list(filter(None, values)):
                links, names = np.zeros(len(values), int), getattr(self, f"{field}s")
                links[list(map(bool, values))] = names.add(given) + 1
                rows = np.flatnonzero(links := links[codes])
                self.consensus.arrays.tasks[field][tasks[rows]] = links[rows]
        for i, event in enumerate(events):
            if event.features:
                row = feature_row(self.columns, event.features)
                if len(row) > self.consensus.arrays.features.shape[1]:
                    self.make_room(0)
                self.consensus.arrays.features[tasks[i]] = row

    def _class_numbers(self, labels: Sequence[str]) -> Indices:
        known, numbers = len(self.classes), self.classes.add(labels)
        if len(self.classes) > known:
            self.make_room(0)
            self._describe_classes()
        return numbers

    def _describe_classes(self) -> None:
        arrays, names = self.consensus.arrays, self.classes.names
        shares = self.settings.shares_of(names)
        self.consensus.describe_classes(names, np.array(shares) if shares else None)
        self.consensus.detect_rings = self.settings.detect_rings
        self.consensus.trust_prior = self.settings.trust_prior
        arrays.totals["settle_at"] = self.settings.settle_at
        arrays.totals["min_reports"] = self.settings.min_reports
