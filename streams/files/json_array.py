"""Read a JSON array of events, or a Label Studio export, as if it were JSON Lines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from trueward.streams.files.chunks import MAX_ROWS, Chunk
from trueward.streams.files.json_lines import as_chunk
from trueward.streams.files.label_studio import Export, Numbered
from trueward.streams.files.label_studio_table import is_table, read_table
from trueward.streams.files.layout import FileError, Layout

MAX_BYTES = 2**30  # An array cannot be streamed.


def read_json_array(text: bytes, layout: Layout) -> Iterator[Chunk]:
    if len(text) > MAX_BYTES:
        raise FileError("a JSON array has at most 1 GB; write one object per line instead")
    try:
        items = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=list[msgspec.Raw])
        first = msgspec.json.decode(items[0]) if items else None
        export = None
        if isinstance(first, dict) and isinstance(first.get("annotations"), list):
            export = Export(list(enumerate(items, 1)))
        elif isinstance(first, dict) and is_table(first) and "worker" in layout.required:
            rows = [msgspec.json.decode(item, type=dict[str, Any]) for item in items]
            export = read_table(rows, range(1, len(rows) + 1), layout)
    except (ValueError, RecursionError) as error:
        raise FileError(f"this JSON array cannot be read: {error}") from None
    if not items:
        raise FileError("the array has no events")
    if export:
        return read_export(export, layout, "item")
    return _chunks(list(enumerate(map(bytes, items), 1)), layout, "item")


def read_export(export: Export, layout: Layout, unit: str) -> Iterator[Chunk]:
    is_for_outcomes = "label" in layout.required
    events, outcomes = (export.outcomes(), []) if is_for_outcomes else export.reports_and_outcomes()
    if not events:
        found = ", ".join(f"{what} ({len(places):,})" for what, places in export.left_out.items())
        raise FileError(f"this Label Studio export has no answers to use; it has only {found}")
    chunks = _chunks(events, Layout(()), unit)
    yield replace(next(chunks), left_out=export.left_out)
    yield from chunks
    if "worker" in layout.required:
        for chunk in _chunks(outcomes, Layout(()), unit):
            yield replace(chunk, progress=1.0, kind="outcomes")


def _chunks(numbered: Numbered, layout: Layout, unit: str) -> Iterator[Chunk]:
    for start in range(0, len(numbered), MAX_ROWS):
        numbers, events = zip(*numbered[start : start + MAX_ROWS], strict=True)
        yield as_chunk(numbers, events, start / len(numbered), layout, unit, is_first=not start)
