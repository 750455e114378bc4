"""Makes reports of a table's rows, where a cell cannot hold what an event would."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

from trueward.agents.crowd.kinds import answer_fields
from trueward.streams.columnar import AnyColumn, as_list, size_of, taken
from trueward.streams.errors import Refusal

_KEY = ("project", "task", "worker", "time")
_ROWS_CHECKED, _FEWEST_REPEATS = 2000, 10


def spans_rows(columns: Mapping[str, AnyColumn], kind: str | None) -> bool:
    """Whether one answer has a row for each option or label, so the table is needed whole."""
    if kind == "multi-label":
        return "label" in columns and "labels" not in columns
    return kind in (None, "choice") and "option" in columns and "probability" in columns


def as_reports(
    columns: Mapping[str, AnyColumn], kind: str | None
) -> tuple[dict[str, AnyColumn], Sequence[int]]:
    """Columns with a row for each answer, and the first row of the table that each came from."""
    if not spans_rows(columns, kind):
        return dict(columns), range(size_of(next(iter(columns.values()), [])))
    is_set = kind == "multi-label"
    parts = as_list(columns["label" if is_set else "option"])
    values = parts if is_set else as_list(columns["probability"])
    latest: dict[object, dict[Any, Any]] = {}
    firsts, answers = [], []
    for row, (key, part, value) in enumerate(zip(_keys(columns), parts, values, strict=True)):
        # An option that comes again starts the worker's next forecast.
        if key not in latest or (not is_set and part in latest[key]):
            latest[key] = {}
            firsts.append(row)
            answers.append(latest[key])
        if value is not None and value == value:
            latest[key][row if is_set else part] = value
    cells = {name: as_list(columns[name]) for name in columns.keys() - {"option", *answer_fields()}}
    reports: dict[str, AnyColumn] = {n: [column[i] for i in firsts] for n, column in cells.items()}
    if is_set:
        return reports | {"labels": [_joined(list(answer.values())) for answer in answers]}, firsts
    return reports | {"probabilities": [answer or None for answer in answers]}, firsts


def with_empty_sets(columns: Mapping[str, AnyColumn]) -> dict[str, AnyColumn]:
    """A blank under `labels` is an answer, unless its row has another, or is a void outcome."""
    if "labels" not in columns:
        return dict(columns)
    others = [as_list(columns[f]) for f in (*answer_fields(), "void") if f in columns]
    is_blank = (
        all(cell in (None, "") or cell != cell for cell in row) for row in zip(*others, strict=True)
    )
    both = zip(as_list(columns["labels"]), is_blank, strict=True)
    return {**columns, "labels": ["|" if blank else cell for cell, blank in both]}


def refuse_split_answers(columns: Mapping[str, AnyColumn]) -> None:
    """Refuse a table of no stated kind in which many answers would at once be replaced."""
    field = next((f for f in ("probability", "label") if f in columns), None)
    if field and "task" in columns and "option" not in columns:
        rows = range(min(size_of(columns[field]), _ROWS_CHECKED))
        head = {f: taken(columns[f], rows) for f in (*_KEY, field) if f in columns}
        distinct = dict.fromkeys(zip(_keys(head), map(repr, as_list(head[field])), strict=True))
        counts = Counter(key for key, _ in distinct)
        if sum(count > 1 for count in counts.values()) > max(_FEWEST_REPEATS, len(counts) / 3):
            advice = (
                "name its column `option`" if field == "probability" else "use --kind multi-label"
            )
            raise Refusal(
                field,
                "many workers have several rows for one task at one time. If each is a part of one "
                f"answer, {advice}; if the last replaces the others, use --kind {field}",
            )


def _keys(columns: Mapping[str, AnyColumn]) -> list[tuple[Any, ...]]:
    """As names are read: 7 is "7", and an accent may be a character of its own."""
    given = (as_list(columns[name]) for name in _KEY if name in columns)
    cells = ([normalize("NFC", str(cell)) for cell in column] for column in given)
    return list(zip(*cells, strict=True))


def _joined(cells: list[Any]) -> object:
    return cells[0] if len(cells) == 1 else "|" + "|".join(map(str, cells))
