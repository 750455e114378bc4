"""Tasks whose answer is a set of labels, which may be empty."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, cast

import msgspec
import numpy as np

from trueward.agents.crowd.kinds.base import Kind, Table, read_literal, register, rounded
from trueward.agents.reports.events import Report, read_each, read_optional_name
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices, Records
from trueward.models.crowd.multi_label import SEPARATOR, MultiLabel
from trueward.streams.columnar import AnyColumn, Coded
from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

_HASH = re.compile(r"(?<=\S)#(?=\S)")  # So that C# is one label.
_OTHER_SEPARATORS = re.compile(r"\s*[,;]\s*")


class SetRow(msgspec.Struct):
    task: str
    labels: list[str] | None
    confidence: float
    probabilities: dict[str, float]
    state: str
    reports: int
    project: str


@register
class MultiLabels(Kind):
    name = "multi-label"
    fields = ("labels",)
    model = MultiLabel
    rule = "one-over-prior"
    columns = ("labels", "confidence")
    example: ClassVar = {"labels": ["cat"]}
    takes_label = has_drift_alarms = True
    credit_of_a_guess = 0.5
    least_right_credit = 0.999
    row = SetRow

    def read(self, fields: Mapping[str, Any]) -> str | None:
        return _read_set(fields.get("labels"))

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Coded | None:
        answers = read_each(_read_set, columns["labels"])
        return answers if all(answers.values) else None

    def as_outcome(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        answer = None if fields.get("label") else self.read(fields)
        return {**fields, "label": answer} if answer else fields

    def check_report(self, report: Report, validation: "Validation") -> None:
        self.check_outcome(str(report.value), validation)

    def check_outcome(self, label: str, validation: "Validation") -> None:
        if new := MultiLabel.parse(_read_text(label)).keys() - validation.classes:
            trial = copy(validation)  # A refusal must admit none of them.
            trial.classes = set(validation.classes)
            for name in sorted(new):
                if validation.classes.issuperset(_OTHER_SEPARATORS.split(name)):
                    raise Refusal("labels", f"{name!r} looks like several; join them by a bar")
                trial.admit_class(name)
            validation.classes |= new

    def spelling(self, label: str, reported: Sequence[str]) -> str:
        return _read_text(label)

    def class_names(self, project: "Project") -> Iterable[str]:
        if isinstance(project.consensus, MultiLabel):
            return project.consensus.options
        return {label for text in project.classes.names for label in MultiLabel.parse(text)}

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        model = cast(MultiLabel, project.consensus)
        labels = sorted(model.options)
        chances = model.estimates(tasks)[:, [model.options[label] for label in labels]]
        has_result = ((records["reports"] > 0) | (records["outcome"] > UNKNOWN)).tolist()
        both = list(zip(rounded(chances).tolist(), has_result, strict=True))
        chosen = (list(compress(labels, row)) for row in (rounded(chances) > 0.5).tolist())
        return {
            "labels": [each if has else None for each, has in zip(chosen, has_result, strict=True)],
            "confidence": rounded(records["confidence"] * has_result).tolist(),
            "probabilities": [dict(zip(labels, r, strict=True)) if has else {} for r, has in both],
        }

    def plain(self, task: str, answer: Any) -> list[str]:
        return list(MultiLabel.parse(answer))

    def table_columns(self, classes: Iterable[str]) -> list[str]:
        return [*self.columns, *(f"probabilities.{label}" for label in sorted(classes))]

    def as_written(self, table: Table) -> Table:
        chances, sets = table["probabilities"], table["labels"]
        labels = set().union(*chances)
        own = {f"probabilities.{label}": [row.get(label) for row in chances] for label in labels}
        return table | own | {"labels": [SEPARATOR.join(each or ()) for each in sets]}

    def credits(self, project: "Project", reports: Records) -> Floats:
        """The share of the labels in either set that are in both, which needs no other report."""
        model = cast(MultiLabel, project.consensus)
        outcomes = model.arrays.tasks["outcome"][reports["task"]]
        said, true = model.vectors(reports["value"]), model.vectors((outcomes - 1).clip(0))
        both, either = said.multiply(true).sum(axis=1), said.maximum(true).sum(axis=1)
        return np.where(either, both / either.clip(1), 1.0)


def _read_set(value: object) -> str | None:
    """As the model stores it, from a list, or from text with a bar or a hash between labels."""
    if value is None or value != value:
        return None
    if isinstance(value, str):
        return _read_text(value)
    return _joined(value if isinstance(value, list | tuple | set | frozenset) else [value])


@lru_cache(maxsize=1024)
def _read_text(text: str) -> str:
    if isinstance(listed := read_literal(text), list | set):
        return _joined(listed)
    return _joined(text.split(SEPARATOR) if SEPARATOR in text else _HASH.split(text))


def _joined(parts: Iterable[object]) -> str:
    labels = sorted({label for part in parts if (label := read_optional_name("labels", part))})
    if any(SEPARATOR in label for label in labels):
        raise Refusal("labels", f"a label in a list cannot contain {SEPARATOR}")
    return SEPARATOR + SEPARATOR.join(labels)
