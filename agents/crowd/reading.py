"""Reads reports, outcomes and tasks, from JSON or from columns. A kind reads each answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from trueward.agents.crowd.kinds import KINDS, Kind, answer_fields, kind_named
from trueward.agents.crowd.kinds.base import said_fields
from trueward.agents.crowd.report_columns import ABOUT, ReportColumns
from trueward.agents.reports.events import (
    OUTCOMES,
    REPORTS,
    Outcome,
    Report,
    Task,
    read_each,
    read_name,
    read_names,
    read_optional_name,
    read_outcome,
    read_project,
    read_task,
)
from trueward.models.crowd.arrays import Floats
from trueward.streams.columnar import AnyColumn, Coded, as_coded, as_list, read_table, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields, read_time

KIND_FIELD = "task_kind"
"""Of a report that states its kind. Files often have a `kind` that means something else."""

KindOf = Callable[[str], Kind | None]
"""A project's kind, if that is known."""

_FEWEST_FOR_A_TABLE = 16
_NAMING_FIELDS = frozenset({"task", "worker", "project"})
_COMMON_FIELDS = _NAMING_FIELDS | {"time"}
_ALWAYS = ("task", "worker")


class Batch(NamedTuple):
    """Events of one kind. One that is refused has no project and is None."""

    projects: list[str]
    events: Sequence[Any]
    refusals: dict[int, Refusal]
    unread: Mapping[str, list[int]] = MappingProxyType({})
    """The positions of those that are refused, by the project that they name."""

    def by_project(self) -> Iterator[tuple[str, Sequence[int], Sequence[Any]]]:
        """Each project, with the positions of its events and those events."""
        if not self.refusals and len(names := set(self.projects)) == 1:
            yield names.pop(), range(len(self.events)), self.events
            return
        places = defaultdict(list)
        for i, project in enumerate(self.projects):
            places[project].append(i)
        for project in filter(None, places):
            own, events = places[project], self.events
            if isinstance(events, ReportColumns):
                yield project, own, events.take(own)
            else:
                yield project, own, [events[i] for i in own]


def read_events(kind: str, events: Sequence[Event], kind_of: KindOf) -> Batch:
    if kind == REPORTS and len(events) >= _FEWEST_FOR_A_TABLE:
        bodies = [event.body for event in events]
        fields = tuple(sorted(_COMMON_FIELDS.union(_optional_fields())))
        exact = _NAMING_FIELDS.union(answer_fields(text_only=True), ABOUT, [KIND_FIELD])
        # Reports from one source mostly have the same fields, and a column of gaps costs as much.
        likely = tuple(field for field in fields if field in _ALWAYS or field.encode() in bodies[0])
        columns = read_table(bodies, likely, exact) or read_table(bodies, fields, exact)
        received = [event.received for event in events]
        if columns and (batch := read_plain_reports(columns, np.array(received), kind_of)):
            return batch
    sources = (partial(read_fields, event.body) for event in events)
    return _read_one_by_one(kind, sources, (event.received for event in events), kind_of)


def read_columns(
    kind: str, columns: Mapping[str, AnyColumn], size: int, kind_of: KindOf, now: float = 0.0
) -> Batch:
    """A file's or a data frame's rows. Those with no time have `now`, by default before any."""
    if kind == REPORTS and (batch := read_plain_reports(columns, np.full(size, now), kind_of)):
        return batch
    rows = zip(*map(as_list, columns.values()), strict=True)
    return _read_one_by_one(
        kind, (partial(dict, zip(columns, row, strict=True)) for row in rows), repeat(now), kind_of
    )


def read_report(fields: Mapping[str, Any], received: float, known: Kind | None = None) -> Report:
    """If the kind is known, or the report states it, other kinds' fields are ignored."""
    stated = read_optional_name(KIND_FIELD, fields.get(KIND_FIELD))
    kind = kind_named(stated) if stated else known
    if not kind or (answer := _answer(kind, fields)) is None:
        if kind and (stated or kind.task_fields):
            kind.read({**fields, "task": None})  # Which may say what is wrong.
            raise Refusal(kind.fields[0], f"is missing, and the kind is {kind.option}")
        kind, answer = _only_answer(fields)
    task, worker = kind.read_task(fields), read_name("worker", fields.get("worker"))
    time = received if fields.get("time") is None else read_time(fields["time"])
    report = kind.report(task, worker, received if math.isnan(time) else time, answer)
    if stated:
        report.other_kind = kind.name
    if not _plain_fields(kind.fields).issuperset(fields):
        about = read_task({**fields, "task": "-"})
        report.topic, report.group, report.features = about.topic, about.group, about.features
    return report


@cache
def _plain_fields(answer: tuple[str, ...]) -> frozenset[str]:
    return _COMMON_FIELDS.union(answer, [KIND_FIELD])


def _answer(kind: Kind, fields: Mapping[str, Any]) -> str | float | None:
    answer = kind.read(fields)
    if answer is None and kind.takes_label:
        try:
            return kind.read({kind.fields[0]: fields.get("label")})
        except Refusal as refusal:
            raise Refusal(
                "label", f"{refusal.cause}; this project's kind is {kind.option}"
            ) from None
    return answer


def _only_answer(fields: Mapping[str, Any]) -> tuple[Kind, Any]:
    """Of the kinds that can read a report, the first whose fields include all the others'."""
    given = [(k, answer) for k in KINDS.values() if (answer := k.read(fields)) is not None]
    filled = {field for kind, _ in given for field in kind.fields}
    for kind, answer in given:
        if filled == set(kind.fields):
            return kind, answer
    for field in _ALWAYS:
        read_name(field, fields.get(field))
    if given:
        both = " and ".join(sorted(filled))
        raise Refusal("label", f"is given twice, in {both}; drop one, or set the project's kind")
    raise Refusal("label", f"is missing: a report has one of {', '.join(said_fields())}")


def read_other(kind: str, fields: Mapping[str, Any], known: Kind | None) -> Outcome | Task:
    """An outcome or a task, which a kind may give by fields of its own."""
    read = read_outcome if kind == OUTCOMES else read_task
    lacks_task = fields.get("task") is None
    lacks_label = kind == OUTCOMES and fields.get("label") in (None, "")
    for each in [known] if known else KINDS.values():
        is_asked = known or (lacks_task if each.task_fields else lacks_label)
        if is_asked and (own := each.as_outcome(fields)) is not fields:
            # A name that is made of several fields may be longer than one that is given.
            event = read({**own, "task": "-"} if each.task_fields else own)
            event.task, event.kind = own["task"] if each.task_fields else event.task, each.name
            return event
    return read(fields)


def _read_one_by_one(
    kind: str,
    sources: Iterable[Callable[[], Mapping[str, Any]]],
    received: Iterable[float],
    kind_of: KindOf,
) -> Batch:
    unread: dict[str, list[int]] = defaultdict(list)
    events: list[Any] = []
    batch, kind_of = Batch([], events, {}, unread), cache(kind_of)
    for i, (source, time) in enumerate(zip(sources, received, strict=False)):
        project = ""
        try:
            fields = source()
            project = read_project(fields)
            if kind == REPORTS:
                event: Any = read_report(fields, time, kind_of(project))
            else:
                event = read_other(kind, fields, kind_of(project))
        except Refusal as refusal:
            unread[project].append(i)
            batch.refusals[i] = refusal.with_traceback(None)  # Its frames would take kilobytes.
            project, event = "", None
        batch.projects.append(project)
        events.append(event)
    return batch


def read_plain_reports(
    columns: Mapping[str, AnyColumn], received: Floats, kind_of: KindOf
) -> Batch | None:
    """Each distinct value is read once. None unless all are sound, and of one kind."""
    if any(name.startswith("features") for name in columns):
        return None
    filled = {f for f in _optional_fields() if f in columns and not _is_blank(columns[f])}
    gaps = np.full(len(received), np.nan)
    given = defaultdict(lambda: gaps, columns)

    def names(field: str) -> Coded:
        return read_each(partial(read_optional_name, field), given[field])

    with suppress(Refusal, TypeError, ValueError, OverflowError):
        projects = read_each(lambda value: read_project({"project": value}), given["project"])
        fields, known = filled - {KIND_FIELD, *ABOUT}, set(map(kind_of, set(projects.values)))
        if is_stated := KIND_FIELD in filled:
            [stated] = set(names(KIND_FIELD).values)
            known = {kind_named(stated)}
        kind = next(iter(known)) if len(known) == 1 else None
        if kind and kind.takes_label and fields == {"label"}:
            given[kind.fields[0]], fields = given["label"], set(kind.fields)
        kind = kind or next((k for k in KINDS.values() if fields == set(k.fields)), None)
        agree = all(fields == set(each.fields) for each in known if each)
        if kind and agree and (said := kind.read_columns(given)) is not None:
            tasks, workers = kind.read_tasks(given), read_names("worker", given["worker"])
            times = read_times(given["time"])
            own = tasks, workers, np.where(np.isnan(times), received, times), said
            about = {field: names(field) for field in ABOUT if field in filled}
            reports = ReportColumns(kind, own, about, is_stated=is_stated)
            return Batch(as_list(projects), reports, {})
    return None


def _optional_fields() -> list[str]:
    return [*answer_fields(), *ABOUT, KIND_FIELD]


def _is_blank(column: AnyColumn) -> bool:
    if isinstance(column, np.ndarray):
        return bool(np.isnan(column).all())
    return all(cell is None or cell == "" for cell in as_coded(column).values)
