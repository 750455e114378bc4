"""Reports of one kind as columns, which is how a project takes them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from trueward.agents.crowd.kinds import Kind
from trueward.agents.reports.events import Report
from trueward.models.crowd.arrays import Floats
from trueward.streams.columnar import Coded, as_list, taken


class ReportColumns(Sequence[Report]):
    """A `Report` is made for each row only if one is asked for, as by the changelog.

    Answers are `Coded` if they are text. The values of a `Coded` are in the order of their first
    rows, so that a project numbers them as it would if the rows came one by one.
    """

    def __init__(
        self, kind: Kind, tasks: Coded, workers: Coded, times: Floats, answers: Coded | Floats
    ) -> None:
        self.kind, self.tasks, self.workers = kind, tasks, workers
        self.times, self.answers = times, answers

    @classmethod
    def of(cls, reports: Sequence[Report], kind: Kind) -> "ReportColumns":
        """Without their topics, groups and features."""
        if isinstance(reports, ReportColumns):
            return reports
        tasks, workers = Coded([r.task for r in reports]), Coded([r.worker for r in reports])
        said = kind.answers(reports)
        answers = Coded(said) if kind.model.has_text_answers else np.array(said, float)
        return cls(kind, tasks, workers, np.array([r.time for r in reports]), answers)

    def take(self, rows: Sequence[int]) -> "ReportColumns":
        return ReportColumns(self.kind, *(taken(column, rows) for column in self._columns))

    def examples(self) -> list[Report]:
        """A report for each distinct text that is an answer, or else for the first number."""
        answers = self.answers
        said = answers.values if isinstance(answers, Coded) else answers[:1].tolist()
        return [self.kind.report("", "", 0.0, answer) for answer in said]

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Report]:
        return iter(self._rows)

    def __getitem__(self, row: Any) -> Any:
        return self._rows[row]

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.tasks, self.workers, self.times, self.answers

    @cached_property
    def _rows(self) -> list[Report]:
        return self.kind.reports(*map(as_list, self._columns))
