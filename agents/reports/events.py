"""Reports and outcomes, which the crowd and experts pipelines both read."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from trueward.streams.columnar import AnyColumn, Coded, are_plain_names, as_list, coded_by_equality
from trueward.streams.errors import Refusal
from trueward.streams.events import (
    MAX_NAME_CHARACTERS,
    read_id,
    read_text,
    read_time,
    read_yes_or_no,
)

REPORTS, OUTCOMES, TASKS = "reports", "outcomes", "tasks"
DEFAULT_PROJECT = "default"
MAX_FEATURES = 4096
FEATURE = "features."  # A table has a column for each, as in `features.length`.

_TEXT = {str, type(None)}

Features = dict[str, float | str]


class Report(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """A worker's answer to a task: a label, the probability of a yes, or another kind's value."""

    task: str
    worker: str
    time: float
    label: str | None = None
    probability: float | None = None
    topic: str | None = None
    group: str | None = None
    features: Features | None = None
    other_kind: str | None = None
    value: str | float | None = None

    @property
    def kind(self) -> str:
        """The name of the kind that read it. Two kinds were stored before kinds had names."""
        return self.other_kind or ("forecasts" if self.label is None else "labels")

    @property
    def answer(self) -> str | float:
        return self.label or self.probability or self.value or 0.0


class Task(msgspec.Struct, array_like=True, gc=False):
    """A task that may have no reports yet, so that it can be assigned."""

    task: str
    topic: str | None
    group: str | None
    features: Features | None
    kind: str | None = None
    """The name of the kind whose own fields it had, if any."""


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """A task's true label, or None if the task is void. Its time is NaN unless one was given."""

    task: str
    label: str | None
    time: float
    kind: str | None = None
    """As for a task."""

    def yes_or_no(self) -> int | None:
        """The outcome of a forecast question."""
        answer = read_yes_or_no(self.label)
        if answer is None and self.label is not None:
            raise Refusal("label", "must be 1 or 0, since this project has forecasts")
        return answer


def read_project(fields: Mapping[str, Any]) -> str:
    return read_optional_name("project", fields.get("project")) or DEFAULT_PROJECT


def read_task(fields: Mapping[str, Any]) -> Task:
    topic, group = (read_optional_name(field, fields.get(field)) for field in ("topic", "group"))
    task = read_name("task", fields.get("task"))
    columns = {n.removeprefix(FEATURE): v for n, v in fields.items() if n.startswith(FEATURE)}
    return Task(task, topic, group, read_features(columns or fields.get("features")))


def read_outcome(fields: Mapping[str, Any]) -> Outcome:
    # A set of labels is longer than a name may be. Its kind has checked each.
    read_label = read_optional_name if fields.get("labels") is None else read_text
    task, label = read_name("task", fields.get("task")), read_label("label", fields.get("label"))
    void = read_optional_name("void", fields.get("void"))
    if (is_void := read_yes_or_no(void or 0)) is None:
        raise Refusal("void", "must be true or false")
    if label is None and not is_void:
        raise Refusal("label", 'is missing; to void a task, send "void": true')
    return Outcome(task, None if is_void else label, read_time(fields.get("time")))


def read_name(field: str, value: object) -> str:
    """A task or a worker, in which 7 and "7" are the same."""
    if type(value) is str and 0 < len(value) <= MAX_NAME_CHARACTERS and not value.isspace():
        return normalize("NFC", value)
    return read_id(field, value).decode()


def read_features(value: object) -> Features | None:
    """A flat object, or a list of numbers such as an embedding."""
    if value is None:
        return None
    if not isinstance(value, dict | list) or len(value) > MAX_FEATURES:
        raise Refusal("features", f"must be an object or a list, of {MAX_FEATURES} at most")
    features: Features = {}
    for name, cell in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(cell, dict | list):
            raise Refusal("features", "must be flat: numbers, text, booleans or null")
        if isinstance(cell, str):
            features[str(name)] = cell
        elif cell is not None and cell == cell:
            features[str(name)] = float(max(-1e18, min(cell, 1e18)))
    return features or None


def read_optional_name(field: str, value: object) -> str | None:
    name = read_text(field, value)
    if name and len(name) > MAX_NAME_CHARACTERS:
        raise Refusal(field, f"is longer than {MAX_NAME_CHARACTERS} characters")
    return name


def read_names(field: str, column: AnyColumn) -> Coded:
    names = column if isinstance(column, Coded) else Coded(as_list(column))
    return names if are_plain_names(names.values) else read_each(partial(read_name, field), column)


def read_each(read: Callable[[Any], Any], column: AnyColumn) -> Coded:
    """`read` of each value in a column, called once for each that is distinct."""
    if isinstance(column, Coded):
        return Coded(list(map(read, column.values)), column.codes)
    if isinstance(column, np.ndarray) and np.isnan(column).all():
        return Coded([read(None)], np.zeros(len(column), np.intp))
    values = as_list(column)
    others = set(map(type, values)) - _TEXT
    if len(others) > 1 or not all(issubclass(each, int | float) for each in others):
        return Coded(list(map(read, values)))  # A dict takes true and 1 for the same, and no list.
    return read_each(read, coded_by_equality(values))
