"""Reports and outcomes, which the crowd and experts pipelines both read."""

import math
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

import msgspec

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
PLAIN_FIELDS = frozenset({"task", "worker", "label", "probability", "project", "time"})

Features = dict[str, float | str]


class Report(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """A worker's answer to a task: a label, or else the probability that the answer is yes."""

    task: str
    worker: str
    time: float
    label: str | None = None
    probability: float | None = None
    topic: str | None = None
    group: str | None = None
    features: Features | None = None

    @property
    def answer(self) -> str | float:
        return self.label or self.probability or 0.0


class Task(msgspec.Struct, array_like=True, gc=False):
    """A task that may have no reports yet, so that it can be assigned."""

    task: str
    topic: str | None
    group: str | None
    features: Features | None


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """A task's true label, or None if the task is void. Its time is NaN unless one was given."""

    task: str
    label: str | None
    time: float

    def yes_or_no(self) -> int | None:
        """The outcome of a forecast question."""
        answer = read_yes_or_no(self.label)
        if answer is None and self.label is not None:
            raise Refusal("label", "must be 1 or 0, since this project has forecasts")
        return answer


def read_project(fields: Mapping[str, Any]) -> str:
    return read_optional_name("project", fields.get("project")) or DEFAULT_PROJECT


def read_report(fields: Mapping[str, Any], received: float) -> Report:
    get = fields.get
    task, worker = read_name("task", get("task")), read_name("worker", get("worker"))
    time = received if get("time") is None else read_time(fields["time"])
    report = Report(task, worker, received if math.isnan(time) else time)
    report.label = read_optional_name("label", get("label"))
    if get("probability") is not None:
        report.probability = _read_probability(fields["probability"])
    if (report.label is None) == (report.probability is None):
        cause = "is missing" if report.label is None else "is given twice"
        raise Refusal("label", f"{cause}: a report has either a label or a probability")
    if not PLAIN_FIELDS.issuperset(fields):
        _, report.topic, report.group, report.features = msgspec.structs.astuple(read_task(fields))
    return report


def read_task(fields: Mapping[str, Any]) -> Task:
    topic, group = (read_optional_name(field, fields.get(field)) for field in ("topic", "group"))
    task = read_name("task", fields.get("task"))
    columns = {n.removeprefix(FEATURE): v for n, v in fields.items() if n.startswith(FEATURE)}
    return Task(task, topic, group, read_features(columns or fields.get("features")))


def read_outcome(fields: Mapping[str, Any]) -> Outcome:
    task, label = (
        read_name("task", fields.get("task")),
        read_optional_name("label", fields.get("label")),
    )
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


def _read_probability(value: Any) -> float | None:
    try:
        if isinstance(value, bool):
            raise TypeError
        if value == "" or math.isnan(probability := float(value)):
            return None
    except (TypeError, ValueError, OverflowError):
        raise Refusal("probability", "must be a number from 0 to 1") from None
    if not 0 <= probability <= 1:
        raise Refusal("probability", f"must be from 0 to 1; this is {probability:g}")
    return probability
