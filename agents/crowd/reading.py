"""Reads reports, outcomes and tasks, from JSON or from columns. A kind reads each answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from trueward.agents.crowd.kinds import KINDS, Kind, answer_fields
from trueward.agents.reports.events import (
    OUTCOMES,
    REPORTS,
    TASKS,
    Report,
    read_each,
    read_name,
    read_names,
    read_outcome,
    read_project,
    read_task,
)
from trueward.streams.columnar import Column, as_list, read_table, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields, read_time

_FEWEST_FOR_A_TABLE = 16
_NAMING_FIELDS = frozenset({"task", "worker", "project"})
_COMMON_FIELDS = _NAMING_FIELDS | {"time"}
_ALWAYS = ("task", "worker")
_READERS: dict[str, Callable[[Mapping[str, Any]], Any]] = {OUTCOMES: read_outcome, TASKS: read_task}


class Batch(NamedTuple):
    """Events of one kind. One that is refused has no project and is None."""

    projects: list[str]
    events: list[Any]
    refusals: dict[int, Refusal]

    def by_project(self) -> Iterator[tuple[str, Sequence[int], list[Any]]]:
        """Each project, with the positions of its events and those events."""
        if not self.refusals and len(names := set(self.projects)) == 1:
            yield names.pop(), range(len(self.events)), self.events
            return
        places = defaultdict(list)
        for i, project in enumerate(self.projects):
            places[project].append(i)
        for project in filter(None, places):
            yield project, places[project], [self.events[i] for i in places[project]]


def read_events(kind: str, events: Sequence[Event]) -> Batch:
    if kind == REPORTS and len(events) >= _FEWEST_FOR_A_TABLE:
        bodies = [event.body for event in events]
        fields = tuple(sorted(_COMMON_FIELDS.union(answer_fields())))
        exact = _NAMING_FIELDS.union(answer_fields(text_only=True))
        # Reports from one source mostly have the same fields, and a column of gaps costs as much.
        likely = tuple(field for field in fields if field in _ALWAYS or field.encode() in bodies[0])
        columns = read_table(bodies, likely, exact) or read_table(bodies, fields, exact)
        if columns and (batch := _read_plain_reports(columns, [e.received for e in events])):
            return batch
    return _read_one_by_one(
        kind, (partial(read_fields, e.body) for e in events), (e.received for e in events)
    )


def read_columns(kind: str, columns: Mapping[str, Column], size: int) -> Batch:
    """A file's or a data frame's rows. Those with no time count as earlier than any with one."""
    if kind == REPORTS and (batch := _read_plain_reports(columns, [0.0] * size)):
        return batch
    rows = zip(*map(as_list, columns.values()), strict=True)
    return _read_one_by_one(
        kind, (partial(dict, zip(columns, row, strict=True)) for row in rows), repeat(0.0)
    )


def read_report(fields: Mapping[str, Any], received: float) -> Report:
    given = [(k, answer) for k in KINDS.values() if (answer := k.read(fields)) is not None]
    kind, answer = given[0] if len(given) == 1 else _only_answer(given, fields)
    task, worker = kind.read_task(fields), read_name("worker", fields.get("worker"))
    time = received if fields.get("time") is None else read_time(fields["time"])
    report = kind.report(task, worker, received if math.isnan(time) else time, answer)
    if not _plain_fields(kind.fields).issuperset(fields):
        about = read_task(fields if "task" in fields else {**fields, "task": task})
        report.topic, report.group, report.features = about.topic, about.group, about.features
    return report


@cache
def _plain_fields(answer: tuple[str, ...]) -> frozenset[str]:
    return _COMMON_FIELDS.union(answer)


def _only_answer(given: list[tuple[Kind, Any]], fields: Mapping[str, Any]) -> tuple[Kind, Any]:
    """Of several kinds that can read a report, the first whose fields include all the others'."""
    filled = {field for kind, _ in given for field in kind.fields}
    for kind, answer in given:
        if filled == set(kind.fields):
            return kind, answer
    for field in _ALWAYS:
        read_name(field, fields.get(field))
    cause, choices = "is given twice" if given else "is missing", " or a ".join(answer_fields())
    raise Refusal("label", f"{cause}: a report has either a {choices}")


def _read_one_by_one(
    kind: str, sources: Iterable[Callable[[], Mapping[str, Any]]], received: Iterable[float]
) -> Batch:
    batch = Batch([], [], {})
    for i, (source, time) in enumerate(zip(sources, received, strict=False)):
        try:
            fields = source()
            event = read_report(fields, time) if kind == REPORTS else _READERS[kind](fields)
            project = read_project(fields)
        except Refusal as refusal:
            project, event, batch.refusals[i] = "", None, refusal
        batch.projects.append(project)
        batch.events.append(event)
    return batch


def _read_plain_reports(columns: Mapping[str, Column], received: list[float]) -> Batch | None:
    """Each distinct value is read once. None unless all are sound, and of one kind."""
    if any(name.startswith(("topic", "group", "features")) for name in columns):
        return None
    gaps = np.full(len(received), np.nan)
    given = defaultdict(lambda: gaps, columns)
    filled = {field for field in answer_fields() if not _is_blank(given[field])}
    kind = next((kind for kind in KINDS.values() if filled == set(kind.fields)), None)
    with suppress(Refusal, TypeError, ValueError, OverflowError):
        if kind and (answers := kind.read_columns(given)):
            tasks, workers = (read_names(field, given[field]) for field in ("task", "worker"))
            projects = read_each(lambda value: read_project({"project": value}), given["project"])
            times = read_times(given["time"])
            times = np.where(np.isnan(times), received, times).tolist()
            return Batch(projects, kind.reports(tasks, workers, times, answers), {})
    return None


def _is_blank(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return bool(np.isnan(column).all())
    return all(cell is None or cell == "" for cell in column)
