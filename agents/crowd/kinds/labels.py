"""Tasks whose answer is one label, of any text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from trueward.agents.crowd.kinds.base import register
from trueward.agents.crowd.kinds.categorical import CategoricalKind
from trueward.agents.reports.events import Report, read_each, read_optional_name
from trueward.models.crowd.arrays import Floats, Records
from trueward.models.crowd.dawid_skene import DawidSkene
from trueward.streams.columnar import AnyColumn, Coded
from trueward.streams.errors import Refusal
from trueward.streams.events import read_yes_or_no

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

_SEPARATORS = re.compile(r"\s*[|#,;]\s*")


@register
class Labels(CategoricalKind):
    name: ClassVar[str | None] = "labels"
    option = "label"
    fields = ("label",)
    model = DawidSkene
    rule = "one-over-prior"
    columns = ("label", "confidence")
    example: ClassVar = {"label": "cat"}
    has_drift_alarms = True
    credit_of_a_guess: ClassVar[float | None] = 0.5

    def read(self, fields: Mapping[str, Any]) -> str | None:
        return read_optional_name("label", fields.get("label"))

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Coded | None:
        labels = read_each(partial(read_optional_name, "label"), columns["label"])
        return labels if all(labels.values) else None

    def report(self, task: str, worker: str, time: float, answer: str) -> Report:
        return Report(task, worker, time, answer)

    def reports(self, *columns: Iterable[Any]) -> list[Report]:
        return list(map(Report, *columns))

    def answers(self, reports: Sequence[Report]) -> list[Any]:
        return [report.label for report in reports]

    def check_report(self, report: Report, validation: "Validation") -> None:
        label = report.label or ""
        if label not in validation.classes and not validation.is_stated(report):
            for other in sorted(filter(partial(_look_like_sets, label), validation.classes)):
                cause = f"{label!r} beside {other!r} looks like a set of labels"
                raise Refusal("label", f"{cause}; state the kind, as multi-label or label")
        validation.admit_class(label)

    def check_outcome(self, label: str, validation: "Validation") -> None:
        validation.admit_class(label)

    def spelling(self, label: str, reported: Sequence[str]) -> str:
        """An outcome of 1 resolves reports of true and false."""
        if len(reported) != 2 or label in reported:
            return label
        meanings = {read_yes_or_no(name): name for name in reported}
        return meanings.get(read_yes_or_no(label), label) if meanings.keys() == {0, 1} else label

    def credits(self, project: "Project", reports: Records) -> Floats:
        """1 if right. By meaning, since an outcome's stored spelling depends on others' reports."""
        outcomes = project.consensus.arrays.tasks["outcome"][reports["task"]]
        meanings = map(read_yes_or_no, project.classes.names)
        same = np.array([*(n + 2 if m is None else m for n, m in enumerate(meanings)), -1])
        return np.asarray(same[reports["value"].astype(np.intp)] == same[(outcomes - 1).clip(-1)])


def _look_like_sets(one: str, other: str) -> bool:
    """Whether they have the same parts in another order, or one has the other between bars."""
    if one in other.split("|") or other in one.split("|"):
        return True
    parts, others = _SEPARATORS.split(one), _SEPARATORS.split(other)
    return parts != others and sorted(parts) == sorted(others)
