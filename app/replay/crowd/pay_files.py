"""Writes pay as CSV: in full, or as bonuses for Amazon Mechanical Turk."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import astuple

from trueward.agents.crowd.payments import Payment, must_wait, open_period
from trueward.agents.crowd.project import Project
from trueward.replay.crowd.notices import named
from trueward.streams.files import CsvWriter, FileError, Layout, read_chunks
from trueward.streams.files.writer import is_stream

_WORKER, _ASSIGNMENT, _STATUS = _COLUMNS = "WorkerId", "AssignmentId", "AssignmentStatus"
_BATCH = Layout((_WORKER, _ASSIGNMENT), (_STATUS,), frozenset(_COLUMNS))


def assignments_in(batches: Iterable[Path]) -> dict[str, str]:
    """Each worker's last assignment that was not rejected. A bonus must name one of theirs."""
    found = {}
    for chunk in (chunk for batch in batches for chunk in read_chunks(batch, _BATCH)):
        for cells in chunk.rows():
            row = dict(zip(chunk.columns or (), cells, strict=True))
            if row.get(_WORKER) and row.get(_ASSIGNMENT) and row.get(_STATUS) != "Rejected":
                found[str(row[_WORKER]).strip()] = str(row[_ASSIGNMENT]).strip()
    return found


def write_pay(
    out: Path, rows: Sequence[Payment], rate: float, assignments: dict[str, str] | None = None
) -> list[str]:
    """As bonuses, if there are `assignments`. Returns what the user should be told."""
    notes: list[str] = []
    if assignments is None:
        with CsvWriter(out, [*Payment.__struct_fields__, "amount"]) as writer:
            writer.write([*astuple(row), round(rate * row.total, 6)] for row in rows)
    else:
        notes += _write_bonuses(out, rows, rate, assignments)
    if waiting := sum(row.unscored for row in rows):
        notes.append(
            f"Reports that wait for their pay, as nothing can check them yet: {waiting:,}. "
            "Outcomes or other workers' reports would, and a worker's score_status has the cause."
        )
    return notes


def write_replayed_pay(folder: Path, file: Path, projects: list[Project], rate: float) -> list[str]:
    """payments.csv, summed over the projects, and bonuses.csv if the file is a batch."""
    if any(map(must_wait, projects)):
        return ["No pay was written."]
    sums: dict[str, Payment] = {}
    for row in (row for project in projects for row in open_period(project)):
        earlier = astuple(sums.get(row.worker, Payment("", 0, 0, 0, 0, 0)))[1:]
        both = zip(earlier, astuple(row)[1:], strict=True)
        sums[row.worker] = Payment(row.worker, *(round(a + b, 6) for a, b in both))
    rows = [sums[worker] for worker in sorted(sums)]
    notes = write_pay(folder / "payments.csv", rows, rate)
    try:
        assignments = {} if is_stream(file) else assignments_in([file])
    except FileError:  # It has just been read, so it only lacks a batch's columns.
        assignments = {}
    if not assignments:
        return [*notes, "Pay is in payments.csv."]
    notes = write_pay(folder / "bonuses.csv", rows, rate, assignments)
    return [*notes, "Pay is in payments.csv, and for Mechanical Turk in bonuses.csv."]


def _write_bonuses(
    out: Path, rows: Sequence[Payment], rate: float, assignments: dict[str, str]
) -> Iterator[str]:
    amounts = {row.worker: rate * row.total for row in rows}
    due = {worker: f"{amount:.2f}" for worker, amount in amounts.items() if round(amount, 2) > 0}
    with CsvWriter(out, [_WORKER, _ASSIGNMENT, "amount"]) as writer:
        writer.write((w, assignments[w], amount) for w, amount in due.items() if w in assignments)
    for workers, cause in (
        (amounts.keys() - due.keys(), "earned less than a cent"),
        (due.keys() - assignments.keys(), "are owed a bonus, but have no assignment in the batch"),
    ):
        if workers:
            yield f"Left out {len(workers):,} workers who {cause}: {named(workers)}"
