"""Label Studio's CSV and JSON-MIN, which have a row for each annotation, as its full export."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from trueward.streams.files.label_studio import ANSWER_KEYS, Export
from trueward.streams.files.layout import FileError, Layout

_OWN = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_NO_QUESTION = _OWN | {"agreement", "history"}
_TYPES = {key: type_ for type_, key in ANSWER_KEYS.items()}

Row = Mapping[str, Any]


def is_table(header: Iterable[str]) -> bool:
    return {"id", "annotator", "annotation_id"}.issubset(header)


def table_layout(header: Sequence[str]) -> Layout:
    """Every cell as it is written."""
    return Layout((), text=frozenset(header), skip=frozenset({"time"}))


def read_table(rows: Sequence[Row], places: Sequence[int], asked: Layout) -> Export:
    """The user's options may name the column of tasks, of workers, and of the one question."""
    names = dict.fromkeys(name for row in rows for name in row)
    if missing := replace(asked, required=()).missing(list(names)):
        raise FileError(f"there is no column {missing[0]!r}; the columns are {', '.join(names)}")
    column = {name.casefold(): name for name in names}
    named = {field: column.get(name.casefold(), name) for field, name in asked.renames.items()}
    task, worker = named.pop("task", "id"), named.pop("worker", "annotator")
    questions = list(named.values()) or _questions(
        rows, [n for n in names if n not in _NO_QUESTION]
    )
    if not questions:
        raise FileError("no column of this Label Studio export shows answers; name it with --label")
    tasks: dict[object, dict[str, Any]] = {}
    firsts = []
    for place, row in zip(places, rows, strict=True):
        if row.get(task) not in tasks:
            data = {n: v for n, v in row.items() if n not in _OWN and n not in questions}
            tasks[row.get(task)] = {"id": row.get(task), "data": data, "annotations": []}
            firsts.append(place)
        results = [
            {"from_name": name, "type": _type(value) or "other", "value": value}
            for name in questions
            for value in _values(row.get(name))
        ]
        times = {name: row.get(name) for name in ("created_at", "updated_at")}
        annotation = {"completed_by": row.get(worker), "result": results, **times}
        tasks[row.get(task)]["annotations"].append(annotation)
    return Export(list(zip(firsts, map(msgspec.json.encode, tasks.values()), strict=True)))


def _questions(rows: Sequence[Row], names: list[str]) -> list[str]:
    """Those that hold results, and those in which one task's rows differ, as its data cannot."""
    found: list[str] = []
    free_text: list[str] = []
    for name in names:
        cells = [row[name] for row in rows if row.get(name) not in (None, "")]
        by_task = defaultdict(set)
        for row in rows:
            by_task[row["id"]].add(repr(row.get(name)))
        if any(_type(value) for cell in cells for value in _parsed(cell)):
            found.append(name)
        elif any(len(values) > 1 for values in by_task.values()):
            (found if 2 * len(set(map(repr, cells))) <= len(cells) else free_text).append(name)
    return found or (free_text if len(free_text) == 1 else [])


def _parsed(cell: object) -> list[dict[str, Any]]:
    """The results in a cell, unless it is a single choice, which stands as plain text."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            cell = msgspec.json.decode(cell)
    return [
        value for value in (cell if isinstance(cell, list) else [cell]) if isinstance(value, dict)
    ]


def _values(cell: object) -> list[dict[str, Any]]:
    return [] if cell in (None, "", []) else _parsed(cell) or [{"choices": [cell]}]


def _type(value: dict[str, Any]) -> str | None:
    return next((_TYPES[key] for key in value if key in _TYPES), None)
