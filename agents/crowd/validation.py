"""Checks events against their project: its kind, its limits, and the outcomes that it has."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import Any, cast

from trueward.agents.crowd import numeric_labels
from trueward.agents.crowd.answers import too_late
from trueward.agents.crowd.kinds import KINDS, Kind
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.report_columns import ReportColumns
from trueward.agents.reports.events import Outcome, Report, Task
from trueward.streams.columnar import Coded
from trueward.streams.errors import Refusal

MAX_CLASSES = 256
MAX_GROUPS = 32
_MOST_CELLS = 2**25
_LATE = Refusal(
    "time",
    "the task has its outcome, so this is too late; to load history, send reports before outcomes "
    "or set trust_times",
    conflict=True,
)
_MEASUREMENT = Refusal(
    "label", f"looks like a measurement, which classes would misread. {numeric_labels.ADVICE}"
)


class Validation:
    """Checks a run of events as if each that passes had been applied. It changes nothing."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._kind = project.kind
        self.classes = set(self._kind.class_names(project))
        self._groups = set(project.groups.names)

    def refusals(
        self,
        events: Sequence[Any],
        received: Sequence[float] = (),
        now: float = 0.0,
        *,
        stop_at_first: bool = False,
    ) -> dict[int, Refusal]:
        """The events are of one kind. Without times of arrival, none is refused for being late."""
        found, project = {}, self._project
        if isinstance(events, ReportColumns) or type(events[0]) is Report:
            if received and project.has_had_outcomes:
                closing = {name for name, kind in KINDS.items() if kind.model.closes_at_outcome}
                found = dict.fromkeys(too_late(project, events, received, now, closing), _LATE)
            if not project.known_kind and _are_measurements(events):
                return dict.fromkeys(range(len(events)), _MEASUREMENT)
        # In the usual case all pass, which one report with each answer is enough to show.
        if isinstance(events, ReportColumns) and not found:
            trial = Validation(project)  # So that this one admits no class yet.
            if not any(trial.check_each(events.examples())):
                return {}
        return found | dict(islice(self.check_each(events, found), 1 if stop_at_first else None))

    def is_stated(self, report: Report) -> bool:
        """Whether the report or its project states the kind, so that its looks do not matter."""
        return bool(report.other_kind or self._project.settings.kind)

    def admit_class(self, label: str) -> None:
        """Count a label among the project's classes, unless there are too many."""
        if label not in self.classes:
            limit = max(2, min(MAX_CLASSES, _MOST_CELLS // (1 + self._project.rows)))
            if len(self.classes) >= limit:
                cause = f"is new, and this project has its limit of {limit} classes"
                if numeric_labels.are_numbers(self.classes):
                    cause += f". {numeric_labels.ADVICE}"
                raise Refusal("label", cause)
            self.classes.add(label)

    def check_kind(self, asked: Kind) -> None:
        """Refuse a kind that cannot read what the project has."""
        kind = self._project.kind
        if kind.name is None:
            asked.check_earlier_outcomes(self)
        elif kind.fields != asked.fields:
            cause = f"this project has events of the kind {kind.option}; use another project"
            raise Refusal("kind", cause, conflict=True)

    def check_each(
        self, events: Sequence[Any], skipped: Container[int] = ()
    ) -> Iterator[tuple[int, Refusal]]:
        """Check events in order, and yield each refusal with its position."""
        for i, event in enumerate(events):
            try:
                if i not in skipped:
                    (self._check_report if type(event) is Report else self._check_other)(event)
            except Refusal as refusal:
                yield i, refusal

    def _check_report(self, report: Report) -> None:
        kind = self._kind_with(KINDS[report.kind])
        if report.group:
            self._check_group(report.group)
        kind.check_report(report, self)
        self._kind = kind
        if report.group:
            self._groups.add(report.group)

    def _kind_with(self, given: Kind) -> Kind:
        """The project's kind, once it has an event that this kind has read."""
        kind = self._kind
        if kind.name is None:
            kind = self._project.known_kind or given
            kind.check_earlier_outcomes(self)
        if given.fields != kind.fields:
            cause = f"this project's kind is {kind.option}; use another for {given.option}"
            raise Refusal(given.fields[0], cause)
        return kind

    def _check_other(self, event: Outcome | Task) -> None:
        given = KINDS[event.kind] if event.kind else self._project.known_kind
        kind = self._kind_with(given) if given else self._kind
        kind.check_task(event.task)
        if isinstance(event, Outcome):
            if event.label is not None:
                kind.check_outcome(event.label, self)
                kind.check_resolution(event, self._project)
        elif event.group:
            self._check_group(event.group)
            self._groups.add(event.group)
        self._kind = kind

    def _check_group(self, group: str) -> None:
        if group not in self._groups and len(self._groups) >= MAX_GROUPS:
            raise Refusal("group", f"is new, and a project has at most {MAX_GROUPS} groups")


def _are_measurements(reports: Sequence[Report]) -> bool:
    """Whether a project's first reports have numbers for labels, with no kind stated."""
    columns = ReportColumns.of(reports, labels := KINDS["labels"])
    if columns.is_stated or columns.kind is not labels:
        return False
    return numeric_labels.are_measurements(columns.tasks, cast(Coded, columns.answers))
