"""Reads a file of mixed events as history: a row for each transaction, with its label in it."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trueward.agents.fraud.admin.traffic_table import computed_columns
from trueward.agents.fraud.labels import Label
from trueward.agents.fraud.selection import LABELS, TRANSACTIONS, Selector, find
from trueward.agents.fraud.settings import FraudSettings
from trueward.replay.fraud.rows import LABEL_SOURCE, LABEL_TIME
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_id, read_object, read_time
from trueward.streams.files import FileError, Layout, read_chunks
from trueward.streams.files.writer import is_stream

AS_THEY_ARE = Layout(required=(), uses_others=True)


def holds_events(file: Path) -> bool:
    """Whether a file has events, and not a table. A pipe cannot be looked into, so it counts."""
    if is_stream(file):
        return True
    with closing(chunk for chunk in read_chunks(file, AS_THEY_ARE)) as chunks:
        return any(chunk.columns is None for chunk in islice(chunks, 1))


def as_history(
    file: Path, layout: Layout, settings: FraudSettings, label_time: str | None
) -> Layout:
    """The layout that also gives each label's time, from a column or from its own event."""
    layout = replace(layout, skip_by_header=computed_columns)  # An export's scores are no inputs.
    if label_time:
        layout = replace(
            layout,
            renames={**layout.renames, LABEL_TIME: label_time},
            dates=layout.dates | {LABEL_TIME},
            skip=layout.skip - {label_time},
        )
    names = {"id": layout.renames.get("id", "id"), "time": (*layout.time_columns, "time")[0]}
    selector = settings.model_copy(update=names).selector
    if not selector or not holds_events(file):
        return layout
    if is_stream(file):
        raise FileError(f"{file}: selected events are read twice, so save them to a file first")
    rows = _Rows(file, selector, names["id"], names["time"])
    dated = {LABEL_TIME} if rows.has_label_times else set()
    # A provider leaves out what a merchant does not use, so a recipe's entities may be absent.
    named = layout.named.difference(settings.entities if settings.select else ())
    return replace(layout, expand=rows.of_event, dates=layout.dates | dated, named=named)


class _Rows:
    """A first pass finds each transaction's earliest event, and the label that stands."""

    def __init__(self, file: Path, selector: Selector, id_path: str, time_path: str) -> None:
        self._selector, self._id_path = selector, id_path
        self._firsts: dict[bytes, tuple[float, int]] = {}
        self._labels: dict[bytes, Label] = {}
        for chunk in read_chunks(file, AS_THEY_ARE):
            for row, (position, line) in enumerate(zip(chunk.positions, chunk.lines, strict=True)):
                for event in self._select(line):
                    if event.kind == TRANSACTIONS:
                        self._note_transaction(event, position, time_path)
                        continue
                    try:
                        self._note_label(Label.read(event))
                    except Refusal as refusal:
                        raise FileError(f"{file}: {chunk.where(row)}: {refusal}") from None
        self.has_label_times = any(not math.isnan(each.time) for each in self._labels.values())

    def of_event(self, position: int, line: bytes) -> Iterator[bytes]:
        for event in self._select(line):
            if event.kind == LABELS:
                continue
            try:
                fields, id_ = self._read(event)
            except Refusal:
                yield event.body  # Whoever uses the row will say what is wrong with it.
                continue
            if self._selector.has_updates and self._firsts.get(id_, (0, position))[1] != position:
                continue
            if label := self._labels.get(id_):
                came = None if math.isnan(label.time) else label.time
                fields |= {"label": label.value, LABEL_TIME: came, LABEL_SOURCE: label.source}
            yield to_json(fields)

    def _select(self, line: bytes) -> list[Event]:
        return self._selector.select(Event(TRANSACTIONS, line, 0.0))

    def _read(self, event: Event) -> tuple[dict[str, Any], bytes]:
        fields = read_object(event.body)
        return fields, read_id("id", find(fields, self._id_path))

    def _note_transaction(self, event: Event, position: int, time_path: str) -> None:
        with suppress(Refusal):
            fields, id_ = self._read(event)
            first = self._firsts.setdefault(id_, (math.inf, position))
            if (time := read_time(find(fields, time_path))) < first[0]:
                self._firsts[id_] = time, position

    def _note_label(self, label: Label) -> None:
        """Settle a label against its transaction's others. A repeat keeps the first one's time."""
        label.event.received = -math.inf if math.isnan(label.time) else label.time
        standing = self._labels.get(label.id)
        stands = self._labels[label.id] = label.against(standing, math.inf)
        if standing and standing.value == label.value:
            stands.time = min(standing.time, label.time)
