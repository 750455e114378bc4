"""What a label says, and which of two labels for one transaction stands."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
import numpy as np
from msgspec import msgpack

from trueward.agents.fraud.features import json_columns
from trueward.agents.fraud.store.records import EARLY_LABEL
from trueward.streams.columnar import Coded, dictionary_encoded, read_ids
from trueward.streams.errors import Refusal
from trueward.streams.events import (
    MAX_FIELDS,
    Event,
    read_fields,
    read_id,
    read_text,
    read_time,
    read_yes_or_no,
)

ANALYST, CHARGEBACK = "analyst", "chargeback"

_RANKS = {ANALYST: 0, CHARGEBACK: 2, "dispute": 2}
_OTHERS_RANK, _FORCED_RANK = 1, 3
_SOURCE_CHARACTERS = 64
_WORDS = {
    **dict.fromkeys(["fraud", "fraudulent"], 1),
    **dict.fromkeys(["honest", "legit", "legitimate", "genuine"], 0),
}


def read_label(value: object) -> int:
    if value is None:
        raise Refusal("label", "is missing")
    label = read_yes_or_no(value)
    if label is None and isinstance(value, str):
        label = _WORDS.get(value.strip().lower())
    if label is None:
        raise Refusal("label", "must be 1 or true for fraud, and 0 or false for honest")
    return label


def _read_source(value: object) -> str:
    return (read_text("source", value) or "").lower()[:_SOURCE_CHARACTERS]


def _read_force(value: object) -> bool:
    if (forced := read_yes_or_no(value or False)) is None:
        raise Refusal("force", "must be true or false")
    return bool(forced)


class Label(msgspec.Struct, gc=False):
    id: bytes
    value: int
    event: Event
    source: str = ""
    forced: bool = False
    time: float = math.nan
    """When the label became known, if it says so."""

    @classmethod
    def read(cls, event: Event) -> "Label":
        fields = read_fields(event.body)
        id_, value = read_id("id", fields.get("id")), read_label(fields.get("label"))
        source, forced = _read_source(fields.get("source")), _read_force(fields.get("force"))
        return cls(id_, value, event, source, forced, read_time(fields.get("time")))

    @classmethod
    def read_alike(cls, events: Sequence[Event]) -> "list[Label] | None":
        """Many at once, quickly. None if they are few, or if any may be unsound."""
        if len(events) < json_columns.FEWEST_BODIES:
            return None
        with suppress(Refusal):
            table = json_columns.read_columns([event.body for event in events])
            gaps = Coded([None], np.zeros(len(events), np.intp))
            columns = [table.get(name, gaps) for name in ("id", "label", "source", "force", "time")]
            flat = [column for column in columns if not isinstance(column, Mapping)]
            if len(flat) == len(columns) and len(table) <= MAX_FIELDS:
                readers = read_label, _read_source, _read_force, read_time
                values, *rest = map(Coded.read, map(dictionary_encoded, flat[1:]), readers)
                return list(map(cls, read_ids("id", flat[0]), values, events, *rest))
        return None

    @classmethod
    def unpack(cls, stored: bytes) -> "Label":
        return cls.read(msgpack.decode(stored[1:], type=Event))

    @property
    def rank(self) -> int:
        return _FORCED_RANK if self.forced else _RANKS.get(self.source, _OTHERS_RANK)

    def against(self, standing: "Label | None", now: float) -> "Label":
        """The one that stands, which is the same in either order of arrival.

        That is the one sent last, unless the other outranks it and is forced or says fraud. A time
        in the future is wrong, and binds nothing.
        """
        if standing is None:
            return self
        is_later = self.event.received >= standing.event.received or standing.event.received > now
        first, last = (standing, self) if is_later else (self, standing)
        if first.rank <= last.rank:
            return last
        if first.value == last.value:
            return msgspec.structs.replace(first, event=last.event)
        return first if first.forced or first.value else last

    def pack(self) -> bytes:
        return bytes([EARLY_LABEL]) + msgpack.encode(self.bare_event())

    def bare_event(self) -> Event:
        """The event without its other fields, which may hold what must not be stored."""
        time = None if math.isnan(self.time) else self.time
        extras = {"source": self.source, "force": self.forced, "time": time}
        fields = {"id": self.id.decode(), "label": self.value}
        body = msgspec.json.encode(fields | {name: v for name, v in extras.items() if v})
        return msgspec.structs.replace(self.event, body=body)
