"""Reads many reports, outcomes or tasks at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from trueward.agents.reports.events import (
    OUTCOMES,
    PLAIN_FIELDS,
    REPORTS,
    TASKS,
    Report,
    read_name,
    read_optional_name,
    read_outcome,
    read_project,
    read_report,
    read_task,
)
from trueward.streams.columnar import Column, are_plain_names, as_list, read_table, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields

_FEWEST_FOR_A_TABLE = 16
_NAMING_FIELDS = PLAIN_FIELDS - {"probability", "time"}
_PLAIN_FIELDS = tuple(sorted(PLAIN_FIELDS))
_TEXT = {str, type(None)}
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
        columns = read_table(bodies, _fields_like(bodies[0]), _NAMING_FIELDS)
        columns = columns or read_table(bodies, _PLAIN_FIELDS, _NAMING_FIELDS)
        if columns and (batch := _read_plain_reports(columns, [e.received for e in events])):
            return batch
    return _read_each(
        kind, (partial(read_fields, e.body) for e in events), (e.received for e in events)
    )


def read_columns(kind: str, columns: Mapping[str, Column], size: int) -> Batch:
    """A file's or a data frame's rows. Those with no time count as earlier than any with one."""
    if kind == REPORTS and (batch := _read_plain_reports(columns, [0.0] * size)):
        return batch
    rows = zip(*map(as_list, columns.values()), strict=True)
    return _read_each(
        kind, (partial(dict, zip(columns, row, strict=True)) for row in rows), repeat(0.0)
    )


def _fields_like(body: bytes) -> tuple[str, ...]:
    """Reports from one source mostly have the same fields, and a column of gaps costs as much."""
    return tuple(field for field in _PLAIN_FIELDS if field in _ALWAYS or field.encode() in body)


def _read_each(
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
    with suppress(Refusal, TypeError, ValueError, OverflowError):
        tasks, workers = (read_names(field, given[field]) for field in ("task", "worker"))
        labels = _each(partial(read_optional_name, "label"), given["label"])
        projects = _each(lambda value: read_project({"project": value}), given["project"])
        times = read_times(given["time"])
        times = np.where(np.isnan(times), received, times).tolist()
        chances = np.asarray(given["probability"], float)
        if all(labels) and np.isnan(chances).all():
            return Batch(projects, list(map(Report, tasks, workers, times, labels)), {})
        if not any(labels) and chances.ndim == 1 and ((chances >= 0) & (chances <= 1)).all():
            reports = map(Report, tasks, workers, times, labels, chances.tolist())
            return Batch(projects, list(reports), {})
    return None


def read_names(field: str, column: Column) -> list[Any]:
    values = as_list(column)
    return values if are_plain_names(values) else _each(partial(read_name, field), values)


def _each(read: Callable[[Any], Any], column: Column) -> list[Any]:
    if isinstance(column, np.ndarray) and np.isnan(column).all():
        return [read(None)] * len(column)
    values = as_list(column)
    distinct = set(values)
    if set(map(type, distinct)) - _TEXT and len(set(map(type, values)) - _TEXT) > 1:
        return list(map(read, values))  # A set takes true and 1 for the same.
    meanings = {value: read(value) for value in distinct}
    return list(map(meanings.__getitem__, values))
