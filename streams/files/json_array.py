"""Read a JSON array of events, or a Label Studio export, as if it were JSON Lines."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from trueward.streams.files.chunks import MAX_ROWS, Chunk
from trueward.streams.files.json_lines import as_chunk
from trueward.streams.files.label_studio import Export, Numbered
from trueward.streams.files.layout import FileError, Layout

MAX_BYTES = 2**30  # An array cannot be streamed.


def read_json_array(text: bytes, layout: Layout) -> Iterator[Chunk]:
    if len(text) > MAX_BYTES:
        raise FileError("a JSON array has at most 1 GB; write one object per line instead")
    try:
        items = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=list[msgspec.Raw])
        first = msgspec.json.decode(items[0]) if items else None
        is_export = isinstance(first, dict) and isinstance(first.get("annotations"), list)
        export = Export(items) if is_export else None
    except (ValueError, RecursionError) as error:
        raise FileError(f"this JSON array cannot be read: {error}") from None
    if not items:
        raise FileError("the array has no events")
    if export:
        return _read_export(export, layout)
    return _chunks(list(enumerate(map(bytes, items), 1)), layout)


def _read_export(export: Export, layout: Layout) -> Iterator[Chunk]:
    is_for_outcomes = "label" in layout.required
    events, outcomes = (export.outcomes(), []) if is_for_outcomes else export.reports_and_outcomes()
    if not events:
        found = ", ".join(f"{what} ({len(places):,})" for what, places in export.left_out.items())
        raise FileError(f"this Label Studio export has no choices to use; it has only {found}")
    chunks = _chunks(events, layout)
    yield replace(next(chunks), left_out=export.left_out)
    yield from chunks
    if "worker" in layout.required:
        for chunk in _chunks(outcomes, Layout(())):
            yield replace(chunk, progress=1.0, kind="outcomes")


def _chunks(numbered: Numbered, layout: Layout) -> Iterator[Chunk]:
    for start in range(0, len(numbered), MAX_ROWS):
        numbers, events = zip(*numbered[start : start + MAX_ROWS], strict=True)
        yield as_chunk(numbers, events, start / len(numbered), layout, "item", is_first=not start)
