"""What a kind of task decides, and the registry of kinds."""

from abc import ABC, abstractmethod
from ast import literal_eval
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec
import numpy as np

from trueward.agents.reports.events import Outcome, Report, read_name, read_names
from trueward.models.crowd.arrays import STATES, Floats, Indices, Records
from trueward.models.crowd.consensus import Consensus
from trueward.streams.columnar import AnyColumn, Coded
from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.crowd.changelog import Add
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

K = TypeVar("K", bound="type[Kind]")
Table = dict[str, list[Any]]
"""Columns by name."""

KINDS: dict[str | None, "Kind"] = {}
"""By name. Of kinds with the same fields, a new project takes the first."""

_DIGITS = 6


class Kind(ABC):
    """A kind of task: how its answers are read, checked, stored, fitted, scored and shown.

    To add one, write its mathematics as a `Consensus` in `models/crowd`. Then register it in a
    module of this package, by a subclass with the attributes below and `read`. The other methods
    have defaults.

    An answer is a number, or else text if the model `has_text_answers`. A list or an object is
    read as text in one standard form, and the model finds each distinct text in its `classes`.
    """

    name: ClassVar[str | None]
    """Stored with each project, so it never changes."""
    fields: ClassVar[tuple[str, ...]]
    """The fields of a report that hold the answer."""
    model: ClassVar[type[Consensus]]
    rule: ClassVar[str]
    """What the model's `score` is given, if the project sets no rule."""
    columns: ClassVar[tuple[str, ...]]
    """A task's result in consensus.csv. By default, the columns of the model's `estimates`."""
    example: ClassVar[Mapping[str, Any]]
    """The fields of one valid answer, with which kernels are compiled at the start."""

    task_fields: ClassVar[tuple[str, ...]] = ()
    """Those of `fields` that say what was asked, in place of `task`. They are text."""
    has_own_rule: ClassVar[bool] = False
    """Whether `rule` holds whatever the project sets."""
    takes_label: ClassVar[bool] = False
    """Whether a project that is known to have this kind finds an answer in `label` too."""
    own_file: ClassVar[tuple[str, tuple[str, ...]] | None] = None
    """The name and columns of a result file beside consensus.csv, which `own_rows` fills."""
    label_type: ClassVar[type] = str
    """Of the labels that the Python model gives back."""
    has_drift_alarms: ClassVar[bool] = False
    """Whether the model's `credit_for` is monitored, for workers who get worse."""
    credit_of_a_guess: ClassVar[float | None] = None
    """None if the kind has no `credits`."""
    least_right_credit: ClassVar[float] = 0.5
    """A report is shown as wrong if the model's `credit_for` it is less."""

    @property
    def option(self) -> str | None:
        """Its name in `--kind` and in a project's settings."""
        return self.name

    @abstractmethod
    def read(self, fields: Mapping[str, Any]) -> str | float | None:
        """A report's answer, or None if it has none of this kind. A bad one raises `Refusal`."""

    def read_task(self, fields: Mapping[str, Any]) -> str:
        """The name of the task that a report answers."""
        return read_name("task", fields.get("task"))

    def read_tasks(self, columns: Mapping[str, AnyColumn]) -> Coded:
        """Every row's, beside `read_columns`."""
        return read_names("task", columns["task"])

    def as_outcome(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """An outcome's or a task's fields, with `task` and `label` made from this kind's own."""
        return fields

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Coded | Floats | None:
        """Every row's text or number, quickly. With None, the rows are read one at a time."""
        return None

    def report(self, task: str, worker: str, time: float, answer: Any) -> Report:
        """The report that has this answer, as the changelog stores it."""
        return Report(task, worker, time, other_kind=self.name, value=answer)

    def reports(self, *columns: Iterable[Any]) -> list[Report]:
        """`report` of each row."""
        return list(map(self.report, *columns))

    def answers(self, reports: Sequence[Report]) -> list[Any]:
        return [report.value for report in reports]

    def check_report(self, report: Report, validation: "Validation") -> None:  # noqa: B027
        """Raise `Refusal` if the project cannot take a text that was read without fault."""

    def check_task(self, task: str) -> None:  # noqa: B027
        """The same, for the name in an outcome or a task."""

    def check_outcome(self, label: str, validation: "Validation") -> None:  # noqa: B027
        """The same, for an outcome."""

    def check_resolution(self, outcome: Outcome, project: "Project") -> None:  # noqa: B027
        """The same, for an outcome that has a label, given what its task has."""

    def check_earlier_outcomes(self, validation: "Validation") -> None:
        """The same, for a project's first report, given the outcomes that came before it."""
        for label in list(validation.classes):
            self.check_outcome(label, validation)

    def spelling(self, label: str, reported: Sequence[str]) -> str:
        """How an outcome is stored, given the distinct answers so far."""
        return label

    def classes(self, used: Iterable[str]) -> list[str]:
        """A project's classes at a refit, given those that are still in use."""
        return sorted(set(used))

    def class_names(self, project: "Project") -> Iterable[str]:
        """The classes that users see. If an answer names several, these are not as stored."""
        return project.classes.names

    def table_columns(self, classes: Iterable[str]) -> Sequence[str]:
        """The `columns` of consensus.csv, for a project with these `class_names`."""
        return self.columns

    def as_written(self, table: Table) -> Table:
        """Tasks' results, as the columns of consensus.csv."""
        return table

    @cached_property
    def row(self) -> type[msgspec.Struct]:
        """The type of a task's result, as it is shown and published."""
        return msgspec.defstruct("TaskRow", ["task", *self.columns, "state", "reports", "project"])

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        """The kind's own columns of `row`, for some tasks and their records."""
        estimates = rounded(project.consensus.estimates(tasks)).T
        shown = np.where(records["reports"], estimates, np.array(None)).tolist()
        return dict(zip(self.columns, shown, strict=True))

    def table(self, name: str, project: "Project", tasks: Indices) -> Table:
        """The results of some tasks, in the project of this name."""
        records = project.consensus.arrays.tasks.take(tasks)
        return {
            "task": project.tasks.of(tasks),
            **self.results(project, tasks, records),
            "state": np.array(STATES, object)[records["state"]].tolist(),
            "reports": records["reports"].tolist(),
            "project": [name] * len(tasks),
        }

    def rows(self, name: str, project: "Project", tasks: Indices) -> list[Any]:
        table = self.table(name, project, tasks)
        return list(map(self.row, *(table[f] for f in self.row.__struct_fields__ if f in table)))

    def details(self, project: "Project", task: int) -> dict[str, Any]:
        """What is shown beside its row, when one task is looked up."""
        return {}

    def plain(self, task: str, answer: Any) -> Any:
        """A stored answer or outcome, as a user would give it."""
        return answer

    def are_wrong(self, project: "Project", reports: Indices) -> Indices:
        """Whether the outcome, or else the consensus, goes against the reports at these places."""
        credit, is_checked = project.consensus.credit_for(reports)
        return np.asarray((credit < self.least_right_credit) & (is_checked > 0))

    def describe_tasks(self, project: "Project") -> None:  # noqa: B027
        """Tell the model what it must know from the names of tasks that are new to it."""

    def fields_of(self, task: str) -> dict[str, str]:
        """The `task_fields` that make this name."""
        return {}

    def propose_tasks(self, project: "Project", worker: str, count: int) -> Iterator[str] | None:
        """Tasks for a worker, the best first, if the kind can make up new ones."""
        return None

    def biases(self, project: "Project") -> Floats | None:
        """Each worker's, if the kind measures one."""
        return None

    def own_rows(self, name: str, project: "Project") -> list[Any]:
        return []

    def prediction(self, row: Any) -> Any:
        """What the Python model predicts for a task, from its row."""
        return getattr(row, self.columns[0])

    def credits(self, project: "Project", reports: Records) -> Floats:
        """How right each report is by its task's outcome, from 0 to 1, for private releases."""
        return np.full(len(reports), np.nan)

    def domain_events(self, name: str, project: "Project", added: "Add") -> Iterable[object]:
        """What other pipelines are told of events that were stored, beyond what all kinds tell."""
        return ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # Without its cached row type, which has no name to be found by.


def register(kind: K) -> K:
    """A class decorator that lets projects have this kind."""
    KINDS[kind.name] = kind()
    return kind


def kind_named(option: str) -> Kind:
    for kind in KINDS.values():
        if kind.option == option:
            return kind
    raise Refusal("kind", f"must be one of {', '.join(str(k.option) for k in KINDS.values())}")


def answer_fields(*, text_only: bool = False) -> list[str]:
    """The fields that hold an answer of any kind, sorted."""
    texts = (kind for kind in KINDS.values() if kind.model.has_text_answers or not text_only)
    return sorted({field for kind in texts for field in kind.fields} | _task_fields())


def said_fields() -> list[str]:
    """Those of them that hold what the worker said, and not what was asked."""
    return sorted(set(answer_fields()) - _task_fields())


def _task_fields() -> set[str]:
    return {field for kind in KINDS.values() for field in kind.task_fields}


def read_literal(text: str) -> object:
    """A list or an object that a table's cell holds, as JSON or Python writes it. Else the text."""
    if text.startswith(("[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(text)
            return literal_eval(text)
    return text


def rounded(values: Floats) -> Floats:
    """As results are shown."""
    return values.round(_DIGITS) + 0.0  # And no negative zero.
