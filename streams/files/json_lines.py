"""Read JSON Lines. Whether a line is a valid event is for the caller to judge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from trueward.streams.files.chunks import MAX_ROWS, TARGET_BYTES, Chunk
from trueward.streams.files.flattener import Flattener
from trueward.streams.files.layout import FileError, Layout, fold
from trueward.streams.files.lines import Lines

decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_json_lines(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    empty = True
    while block := lines.read(TARGET_BYTES):
        texts = block.splitlines()
        first = lines.count - len(texts) + 1
        filled = [number for number, text in enumerate(texts, first) if text.strip()]
        for start in range(0, len(filled), MAX_ROWS):
            numbers = filled[start : start + MAX_ROWS]
            events = [texts[number - first] for number in numbers]
            yield as_chunk(numbers, events, lines.progress(), layout, "line", is_first=empty)
            empty = False
    if empty:
        raise FileError("the file is empty")


def as_chunk(
    numbers: Sequence[int],
    events: Sequence[bytes],
    progress: float,
    layout: Layout,
    unit: str,
    *,
    is_first: bool,
) -> Chunk:
    if expand := layout.expand:
        rows = [(n, row) for n, e in zip(numbers, events, strict=True) for row in expand(n, e)]
        numbers, events = [n for n, _ in rows], [row for _, row in rows]
    if layout.nested:
        events = list(map(Flattener(layout).flat, events))
    elif layout.sources or layout.skip:
        events = [_rewrite(e, f"{unit} {n}", layout) for n, e in zip(numbers, events, strict=True)]
    if is_first:
        _check_names(events, layout)
    return Chunk(numbers, progress, lines=events, unit=unit)


def _check_names(events: Sequence[bytes], layout: Layout) -> None:
    """Any one line may lack a field, but a name that thousands lack is misspelled."""
    sources = {field: field for field in layout.named} | (layout.sources if layout.nested else {})
    absent, seen = {fold(field): name for field, name in sources.items()}, set[str]()
    for event in events:
        with suppress(msgspec.DecodeError, RecursionError):
            new = decode_keys(event).keys() - seen
            seen |= new
            for name in new:
                absent.pop(fold(name), None)
        if not absent:
            return
    if seen:
        missing = min(absent.values())
        shown = sorted(seen, key=lambda name: (name.split(".")[-1] != missing.split(".")[-1], name))
        raise FileError(
            f"none of the first {len(events):,} events has {missing!r}; "
            f"their fields are {', '.join(map(repr, shown[:50]))}"
        )


def _rewrite(line: bytes, place: str, layout: Layout) -> bytes:
    try:
        event = decode_keys(line)
    except (msgspec.DecodeError, RecursionError):
        return line
    moved = {field: event.pop(key) for field, key in layout.sources.items() if key in event}
    kept = {k: v for k, v in event.items() if k not in layout.skip}
    if clashes := moved.keys() & kept.keys():
        raise FileError(f"{place}: two fields would be read as {min(clashes)!r}; remove one")
    return msgspec.json.encode(moved | kept)
