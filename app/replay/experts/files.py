"""Reads files of forecasts and outcomes as columns."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from trueward.agents.crowd.reading import read_report
from trueward.agents.reports.events import read_names, read_outcome, read_project
from trueward.models.experts.weighting import Floats
from trueward.streams.columnar import as_list, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import parse_json, read_yes_or_no
from trueward.streams.files import Chunk, FileError, Layout

T = TypeVar("T")
Digests = NDArray[np.uint64]


class Forecasts(NamedTuple):
    tasks: list[bytes]
    experts: list[str]
    probabilities: Floats
    times: Floats


class Outcomes(NamedTuple):
    tasks: Digests
    labels: Floats  # NaN for void
    times: Floats

    def select(self, rows: Any) -> "Outcomes":
        return Outcomes(self.tasks[rows], self.labels[rows], self.times[rows])


def layout(required: tuple[str, ...], date_format: str | None, **renames: str | None) -> Layout:
    return Layout(
        required=required,
        optional=("time", "project", "void", "option"),
        text=frozenset({"task", "worker", "project"}),
        renames={field: column for field, column in renames.items() if column},
        date_format=date_format,
    )


def digests(tasks: Sequence[bytes]) -> Digests:
    return np.fromiter(map(xxh3_64_intdigest, tasks), np.uint64, len(tasks))


class ProjectReader:
    """Reads one project's rows. If none is named, the files must hold only one."""

    def __init__(self, project: str | None) -> None:
        self._named, self._project = project is not None, project

    def forecasts(self, path: Path, chunks: Iterable[Chunk]) -> Iterator[Forecasts]:
        for chunk in chunks:
            if forecasts := self._forecast_columns(chunk):
                yield forecasts
            elif rows := list(self._rows(path, chunk, _forecast)):
                tasks, experts, *numbers = map(list, zip(*rows, strict=True))
                yield Forecasts(tasks, experts, *map(np.array, numbers))

    def outcomes(self, path: Path, chunks: Iterable[Chunk]) -> Outcomes:
        """Each task's last outcome, in the order of their digests."""
        parts = [Outcomes(digests([]), np.empty(0), np.empty(0))]
        for chunk in chunks:
            if outcomes := self._outcome_columns(chunk):
                parts.append(outcomes)
            elif rows := list(self._rows(path, chunk, _outcome)):
                names, *numbers = zip(*rows, strict=True)
                parts.append(Outcomes(digests(names), *(np.array(n, float) for n in numbers)))
        tasks, labels, times = (np.concatenate(part)[::-1] for part in zip(*parts, strict=True))
        tasks, last = np.unique(tasks, return_index=True)
        return Outcomes(tasks, labels[last], times[last])

    def _forecast_columns(self, chunk: Chunk) -> Forecasts | None:
        """The quick way through a chunk with nothing unusual in it."""
        if (columns := chunk.columns) and "option" not in columns and self._is_all_ours(columns):
            p = columns["probability"]
            if isinstance(p, np.ndarray) and ((p >= 0) & (p <= 1)).all():
                with suppress(Refusal):
                    experts = as_list(read_names("worker", columns["worker"]))
                    return Forecasts(_tasks(columns), experts, p, _times(chunk))
        return None

    def _outcome_columns(self, chunk: Chunk) -> Outcomes | None:
        if (columns := chunk.columns) and "void" not in columns and self._is_all_ours(columns):
            labels = list(map(read_yes_or_no, as_list(columns["label"])))
            if None not in labels:
                with suppress(Refusal):
                    tasks = digests(_tasks(columns))
                    return Outcomes(tasks, np.array(labels, float), _times(chunk))
        return None

    def _is_all_ours(self, columns: dict[str, Any]) -> bool:
        return "project" not in columns or all(p == self._project for p in columns["project"])

    def _rows(self, path: Path, chunk: Chunk, read: Callable[[Any], T]) -> Iterator[T]:
        for row, event in enumerate(chunk.events()):
            try:
                if not isinstance(fields := parse_json(event), dict):
                    raise Refusal(None, "each line must be a JSON object")
                if self._is_ours(fields):
                    yield read(fields)
            except Refusal as refusal:
                raise FileError(f"{path}: {chunk.where(row)}: {refusal}") from None

    def _is_ours(self, fields: dict[str, Any]) -> bool:
        if "project" not in fields:
            return True
        project = read_project(fields)
        self._project = self._project or project
        if project != self._project and not self._named:
            raise Refusal("project", f"{project!r} follows {self._project!r}; pick with --project")
        return project == self._project


def _tasks(columns: dict[str, Any]) -> list[bytes]:
    return read_names("task", columns["task"]).read(str.encode)


def _times(chunk: Chunk) -> Floats:
    times = (chunk.columns or {}).get("time")
    return np.full(chunk.size, np.nan) if times is None else read_times(times)


def _forecast(fields: dict[str, Any]) -> tuple[bytes, str, float, float]:
    if fields.get("probability") is None:
        raise Refusal("probability", "is missing")
    report = read_report(fields | {"label": None}, math.nan)
    assert report.probability is not None
    return report.task.encode(), report.worker, report.probability, report.time


def _outcome(fields: dict[str, Any]) -> tuple[bytes, int | None, float]:
    outcome = read_outcome(fields)
    return outcome.task.encode(), outcome.yes_or_no(), outcome.time
