"""Times and amounts that a JSON file has as text, read as a table's cells would be."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa

from trueward.streams.errors import Refusal
from trueward.streams.events import parse_json, read_time
from trueward.streams.files.cells import CellReader
from trueward.streams.files.chunks import Chunk
from trueward.streams.files.json_lines import decode_keys
from trueward.streams.files.layout import Layout


class JsonText:
    """Lines that need nothing pass as they are, so that a bad one is still refused by itself."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._times = CellReader(layout, ",")
        self._amounts = CellReader(replace(layout, time_columns=()), ",")
        self._reads_times: bool | None = None
        if layout.date_format or layout.time_zone or len(layout.time_columns) > 1:
            self._reads_times = True

    def read(self, chunk: Chunk) -> Chunk:
        if self._reads_times is None:
            times = [time for time in values(chunk, "time") if time is not None]
            self._reads_times = 2 * sum(map(_is_ready, times)) < len(times)
        if self._reads_times:
            fields = self._layout.time_fields or ["time"]
            chunk = _respelled(
                chunk, {field: values(chunk, field) for field in fields}, self._times
            )
        if (amount := self._layout.amount) and str in map(type, amounts := values(chunk, amount)):
            chunk = _respelled(chunk, {amount: amounts}, self._amounts)
        for field in sorted(self._layout.dates):
            if not all(map(_is_ready, dates := values(chunk, field))):
                chunk = _respelled(chunk, {field: dates}, self._amounts)
        return chunk


def values(chunk: Chunk, field: str) -> list[Any]:
    """Each line's value for the field, or None. Building no other value makes this quick."""
    with suppress(ValueError, RecursionError):
        decode = _decoder(field).decode
        return [decode(line).value for line in chunk.lines]
    return [_value(line, field) for line in chunk.lines]


@cache
def _decoder(field: str) -> msgspec.json.Decoder[Any]:
    row = msgspec.defstruct("Row", [("value", Any, None)], rename={"value": field}, gc=False)
    return msgspec.json.Decoder(row)


def _value(line: bytes, field: str) -> Any:
    with suppress(Refusal, AttributeError):
        return parse_json(line).get(field)
    return None


def _is_ready(time: object) -> bool:
    with suppress(Refusal):
        read_time(time)
        return True
    return False


def _respelled(chunk: Chunk, written: dict[str, list[Any]], reader: CellReader) -> Chunk:
    table = {
        field: pa.array(["" if cell is None else str(cell).strip() for cell in cells])
        for field, cells in written.items()
    }
    read = reader.read(table, chunk.positions)
    [field], lines = read, list(chunk.lines)
    for row, (value,) in enumerate(replace(chunk, columns=read).rows()):
        with suppress(msgspec.DecodeError, RecursionError):
            event = {k: v for k, v in decode_keys(lines[row]).items() if k not in written}
            lines[row] = msgspec.json.encode(event | {field: value})
    return replace(chunk, lines=lines)
