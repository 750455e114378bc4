"""Reports of one kind as columns, which is how a project takes them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np

from trueward.agents.crowd.kinds import Kind
from trueward.agents.reports.events import Report, Task
from trueward.models.crowd.arrays import Floats
from trueward.streams.columnar import Coded, as_list, taken

ABOUT = "topic", "group"


class ReportColumns(Sequence[Report]):
    """A `Report` is made for each row only if one is asked for, as by the changelog.

    Answers are `Coded` if they are text. The values of a `Coded` are in the order of their first
    rows, so that a project numbers them as it would if the rows came one by one.

    Args:
        kind: The kind that read them.
        columns: Their tasks, workers, times and answers.
        about: Their tasks' topics and groups, if they have those.
        is_stated: Whether they name their kind.
    """

    def __init__(
        self,
        kind: Kind,
        columns: Sequence[Any],
        about: Mapping[str, Coded],
        *,
        is_stated: bool = False,
    ) -> None:
        self.kind, self._columns, self.about, self.is_stated = kind, columns, about, is_stated
        self.tasks: Coded = columns[0]
        self.workers: Coded = columns[1]
        self.times: Floats = columns[2]
        self.answers: Coded | Floats = columns[3]

    @classmethod
    def of(cls, reports: Sequence[Report], kind: Kind) -> "ReportColumns":
        """Without their features."""
        if isinstance(reports, ReportColumns):
            return reports
        tasks, workers = Coded([r.task for r in reports]), Coded([r.worker for r in reports])
        said, times = kind.answers(reports), np.array([r.time for r in reports])
        answers = Coded(said) if kind.model.has_text_answers else np.array(said, float)
        is_stated = any(report.other_kind for report in reports)
        return cls(kind, (tasks, workers, times, answers), about(reports), is_stated=is_stated)

    def take(self, rows: Sequence[int]) -> "ReportColumns":
        columns = [taken(column, rows) for column in self._columns]
        own = {field: taken(column, rows) for field, column in self.about.items()}
        return ReportColumns(self.kind, columns, own, is_stated=self.is_stated)

    def examples(self) -> list[Report]:
        """A report for each distinct text that is an answer, or for one number, and each group."""
        answers, groups = self.answers, self.about.get("group", Coded([])).values
        said = [*dict.fromkeys(answers.values)] if isinstance(answers, Coded) else [answers.item(0)]
        said, groups = said + said[:1] * len(groups), [None] * len(said) + groups
        reports = self.kind.reports(repeat(""), repeat(""), repeat(0.0), said)
        return self._with(reports, {"group": Coded(groups)})

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Report]:
        return iter(self._rows)

    def __getitem__(self, row: Any) -> Any:
        return self._rows[row]

    @cached_property
    def _rows(self) -> list[Report]:
        return self._with(self.kind.reports(*map(as_list, self._columns)), self.about)

    def _with(self, reports: list[Report], fields: Mapping[str, Coded]) -> list[Report]:
        stated = {"other_kind": Coded([self.kind.name] * len(reports))} if self.is_stated else {}
        for field, column in {**fields, **stated}.items():
            for report, value in zip(reports, as_list(column), strict=True):
                setattr(report, field, value)
        return reports


def about(events: Sequence[Report | Task]) -> dict[str, Coded]:
    return {field: Coded(list(map(attrgetter(field), events))) for field in ABOUT}
