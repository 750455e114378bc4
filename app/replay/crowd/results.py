"""Writes a crowd's results as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from trueward.agents.crowd.kinds import Kind
from trueward.agents.crowd.kinds.undecided import UNDECIDED
from trueward.agents.crowd.results import WorkerRow
from trueward.streams.files import CsvWriter, FileError


class ResultFiles:
    """consensus.csv and workers.csv."""

    def __init__(self, writers: Sequence[CsvWriter], columns: Sequence[Sequence[str]]) -> None:
        self._files = list(zip(writers, columns, strict=True))

    def write(self, tasks: Sequence[Any], workers: Sequence[WorkerRow]) -> None:
        """The tasks are structs or dicts, of one kind. Other kinds' columns are left blank."""
        for (writer, names), rows in zip(self._files, (tasks, workers), strict=True):
            writer.write_columns(*(_column(rows, name) for name in names))


def _column(rows: Sequence[Any], name: str) -> list[Any]:
    if rows and isinstance(rows[0], dict):
        return [row.get(name) for row in rows]
    if rows and hasattr(rows[0], name):
        return list(map(attrgetter(name), rows))
    return [None] * len(rows)


@contextmanager
def result_files(folder: Path, kinds: Iterable[Kind]) -> Iterator[ResultFiles]:
    """With the columns that projects of these kinds have."""
    results = dict.fromkeys(name for kind in [*kinds] or [UNDECIDED] for name in kind.columns)
    tasks = ["task", *results, "state", "reports", "project"]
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
