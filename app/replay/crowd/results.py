"""Writes a crowd's results as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from trueward.agents.crowd.kinds import Kind
from trueward.agents.crowd.kinds.base import Table
from trueward.agents.crowd.kinds.undecided import UNDECIDED
from trueward.agents.crowd.quality import ConfusionRow
from trueward.agents.crowd.results import WorkerRow
from trueward.models.crowd.dawid_skene import DawidSkene
from trueward.streams.files import CsvWriter, FileError

CONFUSION = "confusion.csv"


class ResultFiles:
    """consensus.csv, workers.csv, confusion.csv for labels, and any file of a kind's own."""

    def __init__(self, files: Mapping[str, tuple[CsvWriter, Sequence[str]]]) -> None:
        self._files, self.names = files, list(files)

    def write(self, kind: Kind, tasks: Sequence[Any], workers: Sequence[WorkerRow]) -> None:
        self.write_tasks(kind, _table(tasks, kind.row.__struct_fields__))
        self.write_workers(workers)

    def write_tasks(self, kind: Kind, table: Table) -> None:
        """Other kinds' columns are left blank."""
        (writer, names), table = self._files["consensus.csv"], kind.as_written(table)
        blank = [None] * len(table["task"])
        writer.write_columns(*(table.get(name, blank) for name in names))

    def write_workers(self, rows: Sequence[WorkerRow]) -> None:
        self._write("workers.csv", rows)

    def write_confusion(self, rows: Sequence[ConfusionRow]) -> None:
        if rows:
            self._write(CONFUSION, rows)

    def write_own(self, kind: Kind, rows: Sequence[Any]) -> None:
        if kind.own_file:
            self._write(kind.own_file[0], rows)

    def _write(self, file: str, rows: Sequence[Any]) -> None:
        writer, names = self._files[file]
        writer.write_columns(*_table(rows, names).values())


def _table(rows: Sequence[Any], names: Iterable[str]) -> Table:
    """The rows are structs or dicts."""
    return {name: _column(rows, name) for name in names}


def _column(rows: Sequence[Any], name: str) -> list[Any]:
    if name == "partners":
        return [row.partners and "|".join(row.partners) for row in rows]
    if rows and isinstance(rows[0], dict):
        return [row.get(name) for row in rows]
    return list(map(attrgetter(name), rows))


@contextmanager
def result_files(
    folder: Path, projects: Iterable[tuple[Kind, Iterable[str]]]
) -> Iterator[ResultFiles]:
    """With the columns that projects of these kinds and classes have."""
    projects = [*projects] or [(UNDECIDED, ())]
    results = dict.fromkeys(
        name for kind, classes in projects for name in kind.table_columns(classes)
    )
    tasks = ["task", *results, "state", "reports", "project"]
    files = {"consensus.csv": tasks, "workers.csv": list(WorkerRow.__struct_fields__)}
    files |= {kind.own_file[0]: list(kind.own_file[1]) for kind, _ in projects if kind.own_file}
    if any(kind.model is DawidSkene for kind, _ in projects):
        files[CONFUSION] = list(ConfusionRow.__struct_fields__)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder}: cannot be made a folder: {error.strerror}") from None
    with ExitStack() as stack:
        yield ResultFiles(
            {n: (stack.enter_context(CsvWriter(folder / n, h)), h) for n, h in files.items()}
        )
