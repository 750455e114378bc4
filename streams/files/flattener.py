"""Gives the nested events of a file as flat ones, with the names that the caller expects."""

from functools import lru_cache

import msgspec

from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_EVENT_BYTES, read_object
from trueward.streams.files.layout import Layout, fold
from trueward.streams.nesting import Nesting, is_inside, may_be_nested


class Flattener:
    def __init__(self, layout: Layout) -> None:
        self._sources = {fold(column): field for field, column in layout.sources.items()}
        expected = *layout.text, *layout.named, *layout.dates, *layout.optional, *layout.required
        self._expected = {fold(field): field for field in expected}
        self._skipped = {*map(fold, layout.skip), *layout.sources}
        self._is_plain = not layout.sources and not layout.skip
        single = *layout.sources.values(), *layout.named
        id_ = layout.sources.get("id", "id")
        self._nesting = Nesting(id_, single, self._skipped, layout.amount or "")
        self._field = lru_cache(maxsize=4096)(self._field_of)

    def flat(self, line: bytes) -> bytes:
        """A line that cannot be flattened stays as it is, for its reader to refuse."""
        if self._is_plain and not may_be_nested(line):
            return line
        try:
            event = read_object(line)
            fields = self._nesting.flatten(event) if may_be_nested(line) else event
        except Refusal:
            return line
        names = list(map(self._field, fields))
        flat = dict(zip(names, fields.values(), strict=True))
        flat.pop(None, None)
        if len(flat) < len(names) - names.count(None):
            return line
        if len(flat_line := msgspec.json.encode(flat)) > MAX_EVENT_BYTES:
            moved = {field: flat[field] for field in self._sources.values() if field in flat}
            return msgspec.json.encode(event | moved)
        return flat_line

    def _field_of(self, name: str) -> str | None:
        """None if it is left out."""
        key = fold(name)
        if key in self._sources:
            return self._sources[key]
        # The sum of a list's one label is that label.
        if key in self._skipped or key.rpartition(".")[0] in self._sources:
            return None
        if key in self._expected:
            return self._expected[key] if "." in key else name
        return None if is_inside(name, self._skipped) else name
