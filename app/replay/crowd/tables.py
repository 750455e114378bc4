"""Gathers a file's rows into reports, where one answer has several."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from trueward.agents.crowd import tables
from trueward.streams.columnar import Column, as_list
from trueward.streams.errors import Refusal
from trueward.streams.events import read_fields
from trueward.streams.files import Chunk, FileError
from trueward.streams.files.chunks import MAX_ROWS


def gathered(
    events: str, file: Path, chunks: Iterable[Chunk], kind: str | None
) -> Generator[Chunk, None, None]:
    """`kind` is the kind of task, if the user has stated it."""
    for number, chunk in enumerate(rest := iter(chunks)):
        are_reports, has_options = (
            (chunk.kind or events) == "reports",
            b'"option"' in b"".join(chunk.lines[:1]),
        )
        columns = _as_table(chunk) if has_options else chunk.columns
        if are_reports and columns and tables.spans_rows(columns, kind):
            yield from _whole(replace(chunk, columns=columns), rest, kind)
        elif chunk.columns:
            try:
                if are_reports and not kind and not number:
                    tables.refuse_split_answers(chunk.columns)
            except Refusal as refusal:
                raise FileError(f"{file}: {refusal}") from None
            yield replace(chunk, columns=tables.with_empty_sets(chunk.columns))
        else:
            yield chunk


def _whole(first: Chunk, rest: Iterator[Chunk], kind: str | None) -> Iterator[Chunk]:
    """The rows of one answer may be anywhere in the file."""
    columns: dict[str, list[object]] = {name: [] for name in first.columns or ()}
    positions: list[int] = []
    for chunk in chain([first], rest):
        table = chunk.columns or _as_table(chunk)
        positions += chunk.positions
        for name, column in columns.items():
            column += as_list(table.get(name, [None] * chunk.size))
    reports, rows = tables.as_reports(columns, kind)
    for start in range(0, len(rows), MAX_ROWS):
        part = slice(start, start + MAX_ROWS)
        cells = {name: column[part] for name, column in reports.items()}
        left_out = {} if start else first.left_out
        yield Chunk([positions[i] for i in rows[part]], 1.0, cells, (), first.unit, None, left_out)


def _as_table(chunk: Chunk) -> dict[str, Column]:
    """A line that cannot be read becomes a row with nothing in it, which is then refused."""
    events: list[dict[str, object]] = [{} for _ in chunk.lines]
    for event, line in zip(events, chunk.lines, strict=True):
        with suppress(Refusal):
            event.update(read_fields(line))
    return {name: [event.get(name) for event in events] for name in set().union(*events)}
