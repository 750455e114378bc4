"""What a project refuses, though the event is sound in itself."""

from collections.abc import Sequence
from typing import Any

from trueward.agents.crowd.answers import too_late
from trueward.agents.crowd.project import Kind, Project
from trueward.agents.reports.events import Outcome, Report, Task
from trueward.streams.errors import Refusal
from trueward.streams.events import read_yes_or_no

MAX_CLASSES = 256
MAX_GROUPS = 32
_MOST_CELLS = 2**25
_LATE = Refusal(
    "time",
    "the task has its outcome, so this is too late; to load history, send reports before outcomes "
    "or set trust_times",
    conflict=True,
)


class Validation:
    """Checks a run of events as if each that passes had been applied. It changes nothing."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._kind = project.kind
        self._classes = set(project.classes.names)
        self._labels_seen: set[str] = set()
        self._groups = set(project.groups.names)

    def refusals(
        self, events: Sequence[Any], received: Sequence[float] = (), now: float = 0.0
    ) -> dict[int, Refusal]:
        """The events are of one kind. Without times of arrival, none is refused for being late."""
        found = {}
        if received and self._project.has_had_outcomes and type(events[0]) is Report:
            found = dict.fromkeys(too_late(self._project, events, received, now), _LATE)
        for i, event in enumerate(events):
            if type(event) is Report and event.label in self._labels_seen and not event.group:
                continue
            if i in found:
                continue
            try:
                if type(event) is Report:
                    self._check_report(event)
                else:
                    self._check_other(event)
            except Refusal as refusal:
                found[i] = refusal
        return found

    def _check_report(self, report: Report) -> None:
        kind: Kind = "forecasts" if report.label is None else "labels"
        if not self._kind and kind == "forecasts" and None in map(read_yes_or_no, self._classes):
            raise Refusal("probability", "this project's outcomes are not all 1 or 0; send a label")
        if self._kind not in (None, kind):
            field = "probability" if report.label is None else "label"
            raise Refusal(field, f"this project has {self._kind}; use another for {kind}")
        self._check_group(report.group)
        if report.label is not None:
            self._admit_class(report.label)
            self._labels_seen.add(report.label)
        self._kind = kind
        self._admit_group(report.group)

    def _check_other(self, event: Report | Outcome | Task) -> None:
        if isinstance(event, Task):
            self._check_group(event.group)
            self._admit_group(event.group)
        elif isinstance(event, Outcome) and self._kind == "forecasts":
            event.yes_or_no()
        elif event.label is not None:
            self._admit_class(event.label)

    def _admit_class(self, label: str) -> None:
        if label not in self._classes:
            limit = max(2, min(MAX_CLASSES, _MOST_CELLS // (1 + self._project.rows)))
            if len(self._classes) >= limit:
                raise Refusal("label", f"is new, and this project has its limit of {limit} classes")
            self._classes.add(label)

    def _check_group(self, group: str | None) -> None:
        if group and group not in self._groups and len(self._groups) >= MAX_GROUPS:
            raise Refusal("group", f"is new, and a project has at most {MAX_GROUPS} groups")

    def _admit_group(self, group: str | None) -> None:
        if group:
            self._groups.add(group)
