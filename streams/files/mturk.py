"""Turn the batch results of Amazon Mechanical Turk into reports."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from trueward.streams.files.chunks import MAX_ROWS, Chunk
from trueward.streams.files.layout import FileError, Layout

_COLUMNS = {"task": "HITId", "worker": "WorkerId", "assignment": "AssignmentId"}
_STATUS, _TIME, ANSWER = "AssignmentStatus", "SubmitTime", "Answer."
_HOME = "America/Los_Angeles"  # PST also stands for the Philippines' time.
_ANSWER_FIELDS = ("label", "value", "probability")
_NO_QUESTION = re.compile(r"comment|feedback|^submit", re.IGNORECASE)
_KINDS = {"rating": "rating", "value": "number"}
_FLAGS = {"true": True, "false": False}


def is_batch(header: Iterable[str]) -> bool:
    return {"HITId", "WorkerId", "AssignmentId"}.issubset(header)


def batch_layout(header: Sequence[str], asked: Layout) -> Layout:
    """The user's options still name any column that they do."""
    times = asked.time_columns or ((_TIME,) if _TIME in header else ())
    answers = [name for name in header if name.startswith(ANSWER)]
    if asked.renames.keys() & _ANSWER_FIELDS:
        answers = []
    renames = {f: name for f, name in _COLUMNS.items() if name not in asked.renames.values()}
    renames |= asked.renames
    used = {*renames.values(), *times, *answers, _STATUS, "project", "topic", "group"}
    return replace(
        asked,
        renames=renames,
        text=asked.text | {*_COLUMNS, *answers, _STATUS},
        skip=frozenset(header) - used,
        time_columns=times,
        time_zone=asked.time_zone or _HOME,
    )


def read_batch(chunks: Iterable[Chunk], layout: Layout) -> Iterator[Chunk]:
    """A report for each question of each assignment that was not rejected."""
    rows, rejected = [], []
    for chunk in chunks:
        for line, cells in zip(chunk.positions, chunk.rows(), strict=True):
            row = dict(zip(chunk.columns or (), cells, strict=True))
            if row.pop(_STATUS, None) == "Rejected":
                rejected.append(f"line {line}")
            else:
                rows.append((line, row))
    if not rows:
        raise FileError("this batch has no assignment that was not rejected")
    answers = [_answers_in(row) for _, row in rows]
    questions = _questions(answers)
    reports = rows
    if not layout.renames.keys() & _ANSWER_FIELDS:
        if not questions:
            raise FileError(
                "this batch has no answers under Answer.*; name their column with --label"
            )
        reports = [
            (line, row | _report(question, said.get(question), kind, len(questions) > 1))
            for (line, row), said in zip(rows, answers, strict=True)
            for question, kind in questions.items()
        ]
    names = dict.fromkeys(name for _, report in reports for name in report)
    for start in range(0, len(reports), MAX_ROWS):
        lines, part = zip(*reports[start : start + MAX_ROWS], strict=True)
        left_out = {"rejected assignments": rejected} if rejected and not start else {}
        columns: dict[str, Any] = {name: [row.get(name) for row in part] for name in names}
        yield Chunk(lines, 1.0, columns, left_out=left_out)


def _answers_in(row: dict[str, Any]) -> dict[str, str | list[str]]:
    """Takes them out of the row. Boxes and radio buttons give the list of those that are on."""
    cells = {n.removeprefix(ANSWER): row.pop(n) for n in list(row) if n.startswith(ANSWER)}
    if packed := cells.pop("taskAnswers", None):
        with suppress(msgspec.DecodeError):
            for form in msgspec.json.decode(packed, type=list[dict[str, Any]]):
                cells |= _flat(form)
    answers: dict[str, Any] = {}
    for name, cell in cells.items():
        question, _, part = name.rpartition(".")
        if cell in (None, "", "{}") or _NO_QUESTION.search(question or name):
            continue  # MTurk writes {} for a field that was left empty.
        if question and part != "label" and (is_on := _FLAGS.get(str(cell).lower())) is not None:
            question, part = ("answer", question) if part == "on" else (question, part)
            answers.setdefault(question, []).extend([part] * is_on)
        elif part == "labels" or "|" in str(cell):
            answers[question or name] = str(cell).split("|")
        else:
            answers[question if question and part == "label" else name] = str(cell)
    return answers


def _flat(form: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """As the answers would be in columns."""
    cells: dict[str, Any] = {}
    for name, value in form.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = "|".join(map(str, value)) if isinstance(value, list) else value
    return cells


def _questions(answers: list[dict[str, str | list[str]]]) -> dict[str, str | None]:
    """Each with its kind, where that shows."""
    given = defaultdict(list)
    for said in answers:
        for question, answer in said.items():
            given[question].append(answer)
    return {
        question: "multi-label"
        if any(isinstance(answer, list) and len(answer) > 1 for answer in all_given)
        else _KINDS.get(question.lower())
        for question, all_given in given.items()
    }


def _report(
    question: str, answer: str | list[str] | None, kind: str | None, has_others: bool
) -> dict[str, object]:
    text = "|".join(sorted(answer)) if isinstance(answer, list) else answer
    report: dict[str, object] = {"project": question} if has_others else {}
    if question.lower() == "probability":
        return report | {"probability": text}
    if kind == "multi-label":
        return report | {"labels": f"|{text or ''}"}
    report["label"] = text or None
    return report | {"task_kind": kind} if kind else report
