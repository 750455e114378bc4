"""Writes a crowd's results as CSV."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path

from trueward.agents.crowd.results import TaskRow, WorkerRow
from trueward.streams.files import CsvWriter, FileError


class ResultFiles:
    """consensus.csv and workers.csv."""

    def __init__(self, writers: Sequence[CsvWriter], columns: Sequence[Sequence[str]]) -> None:
        self._writers = writers
        self._getters = [list(map(attrgetter, names)) for names in columns]

    def write(self, tasks: Sequence[TaskRow], workers: Sequence[WorkerRow]) -> None:
        files = zip(self._writers, self._getters, (tasks, workers), strict=True)
        for writer, getters, rows in files:
            writer.write_columns(*(list(map(get, rows)) for get in getters))


@contextmanager
def result_files(folder: Path, *, forecasts: bool) -> Iterator[ResultFiles]:
    tasks = [
        "task",
        "label",
        "confidence",
        *["probability"] * forecasts,
        "state",
        "reports",
        "project",
    ]
    files = {"consensus.csv": tasks, "workers.csv": list(WorkerRow.__struct_fields__)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder}: cannot be made a folder: {error.strerror}") from None
    with ExitStack() as stack:
        writers = [
            stack.enter_context(CsvWriter(folder / n, header)) for n, header in files.items()
        ]
        yield ResultFiles(writers, list(files.values()))
