"""The rows of a file of history, as transactions and their labels."""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from trueward.agents.fraud.features.transactions import TransactionReader, Transactions
from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.processor import TRANSACTIONS
from trueward.agents.fraud.replay_processor import NO_LABEL
from trueward.streams.columnar import Column, as_list, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_object, read_text, read_time
from trueward.streams.files import Chunk
from trueward.streams.files.json_text import values

LABEL_TIME, LABEL_SOURCE = "label_time", "label_source"


class BadRow(ValueError):
    """A row that stops the replay. The message starts with its place in the file."""


def with_ids(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """If the file has no ids, a row's id is its place in the file, as messages give it."""
    has_ids = None
    for chunk in chunks:
        if has_ids is None:
            has_ids = "id" in (chunk.columns or ()) or any(map(_has_id, chunk.lines))
        if has_ids:
            yield chunk
        elif chunk.columns is None:
            yield replace(chunk, lines=list(map(_with_id, chunk.lines, chunk.positions)))
        else:
            ids: Column = list(map(str, chunk.positions))
            yield replace(chunk, columns=chunk.columns | {"id": ids})


def _has_id(line: bytes) -> bool:
    with suppress(Refusal):
        return "id" in read_object(line)
    return False


def _with_id(line: bytes, position: int) -> bytes:
    with suppress(Refusal):
        return to_json({"id": position} | read_object(line))
    return line


def read_rows(reader: TransactionReader, chunk: Chunk) -> tuple[Transactions, NDArray[np.int8]]:
    if columns := chunk.columns:
        with suppress(Refusal):
            return reader.read_columns(columns), labels_in(chunk)
    # Row by row, which also finds the line at fault in a table.
    batch, refusals = reader.read([Event(TRANSACTIONS, body, math.nan) for body in chunk.events()])
    for row in sorted(refusals):
        raise BadRow(f"{chunk.where(row)}: {refusals[row]}")
    return batch, labels_in(chunk)


def labels_in(chunk: Chunk) -> NDArray[np.int8]:
    column = _column(chunk, "label")
    with suppress(Refusal, TypeError):
        return _read_labels(column)
    return np.array(_one_by_one(read_optional_label, column, chunk), np.int8)


def times_in(chunk: Chunk, field: str) -> NDArray[np.float64]:
    """NaN where there is none."""
    column = _column(chunk, field)
    with suppress(Refusal):
        return read_times(column)
    return np.array(_one_by_one(read_time, column, chunk, field))


def _column(chunk: Chunk, field: str) -> Column:
    if chunk.columns is None:
        return values(chunk, field)
    return chunk.columns.get(field, np.full(chunk.size, np.nan))


def _one_by_one(
    read: Callable[[object], float], column: Column, chunk: Chunk, field: str = "label"
) -> list[float]:
    found = []
    for row, value in enumerate(as_list(column)):
        try:
            found.append(read(value))
        except Refusal as refusal:
            raise BadRow(f"{chunk.where(row)}: {field}: {refusal.cause}") from None
    return found


def read_optional_label(value: object) -> int:
    missing = value is None or value == "" or value != value
    try:
        return NO_LABEL if missing else read_label(value)
    except Refusal:
        word = read_text("label", value) or ""
        example = shlex.quote(f"{word[:40]}=fraud")
        advice = f"say what it means, as in --label-word {example} (or honest, or unknown)"
        raise Refusal("label", f"{word[:40]!r} is not a known label; {advice}") from None


def _read_labels(column: Column) -> NDArray[np.int8]:
    """Each distinct value is read once."""
    if isinstance(column, np.ndarray):
        distinct, places = np.unique(column, return_inverse=True)
        return np.array(list(map(read_optional_label, distinct.tolist())), np.int8)[places]
    return np.fromiter(map(cache(read_optional_label), column), np.int8)
