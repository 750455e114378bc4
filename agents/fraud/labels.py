"""What a label says, and which of several labels for one transaction stands."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter, itemgetter

import msgspec
import numpy as np
from msgspec import msgpack
from msgspec.structs import replace

from trueward.agents.fraud.features import json_columns
from trueward.agents.fraud.store.records import EARLY_LABEL, NO_LABEL, Records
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
_KIND = "labels"
_SOURCE_CHARACTERS = 64
_BEFORE_RIVALS = "\n"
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
    source = (read_text("source", value) or "").lower()[:_SOURCE_CHARACTERS]
    return source.replace(_BEFORE_RIVALS, " ")


def source_in(stored: str) -> str:
    """The source alone, from a `Label.stored_source`."""
    return stored.partition(_BEFORE_RIVALS)[0]


def _read_force(value: object) -> bool:
    if (forced := read_yes_or_no(value or False)) is None:
        raise Refusal("force", "must be true or false")
    return bool(forced)


class Label(msgspec.Struct, gc=False):
    """A report that a transaction was fraud (1) or honest (0)."""

    id: bytes
    value: int
    event: Event
    source: str = ""
    forced: bool = False
    time: float = math.nan
    """When the label became known, if it says so."""
    rivals: tuple["Label", ...] = ()
    """Labels that lost to this one, but that could still matter if another comes out of order."""

    @classmethod
    def read(cls, event: Event) -> "Label":
        fields = read_fields(event.body)
        id_, value = read_id("id", fields.get("id")), read_label(fields.get("label"))
        source, forced = _read_source(fields.get("source")), _read_force(fields.get("force"))
        return cls(id_, value, event, source, forced, read_time(fields.get("time")))

    @classmethod
    def read_alike(cls, events: Sequence[Event]) -> "list[Label] | None":
        """Read a batch by columns. None if it is small, or if any label in it may be bad."""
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
        """An early label, from what `pack` made."""
        event = msgpack.decode(stored[1:], type=Event)
        return cls.read(event).with_source(event.attachment.decode())

    @classmethod
    def standing_in(cls, found: Records, row: int) -> "Label | None":
        """The label that a scored transaction has, if any."""
        value, received, forced = found.headers[["label", "labelled_at", "forced"]][row].item()
        if value == NO_LABEL:
            return None
        label = cls(found.ids[row], value, Event(_KIND, b"", received), forced=forced)
        return label.with_source(found.sources[row])

    @property
    def stored_source(self) -> str:
        """The source and any rivals, as one text, so that rivals end with their transaction."""
        if not self.rivals:
            return self.source
        rivals = [(each.value, each.event.received, each.source) for each in self.rivals]
        return self.source + _BEFORE_RIVALS + msgspec.json.encode(rivals).decode()

    def with_source(self, stored: str) -> "Label":
        """Take the source and rivals from a `stored_source`, and return this label."""
        source, _, rivals = stored.partition(_BEFORE_RIVALS)
        self.source = source or self.source
        if rivals:
            self.rivals = tuple(
                Label(self.id, value, Event(_KIND, b"", received), theirs)
                for value, received, theirs in msgspec.json.decode(rivals)
            )
        return self

    @property
    def rank(self) -> int:
        return _FORCED_RANK if self.forced else _RANKS.get(self.source, _OTHERS_RANK)

    def against(self, standing: "Label | None", now: float) -> "Label":
        """The label that stands once this one has come. The order of arrival makes no difference.

        A label is replaced by any that was sent later and ranks as high. Of those that are left,
        a forced one stands, or else the highest that says fraud, or else the highest. A stored
        label with a time in the future is wrong about that, and counts as sent first.
        """
        if standing is None:
            return self
        sent = [(time if time <= now else -math.inf, each) for time, each in standing.as_sent()]
        sent += self.as_sent()
        left: list[Label] = []  # By falling rank.
        for _, label in sorted(sent, key=itemgetter(0)):
            left = [*(each for each in left if each.rank > label.rank), label]
        stands = next((each for each in left if each.forced or each.value), left[0])
        return replace(stands, rivals=tuple(each for each in left if each is not stands))

    def as_sent(self) -> list[tuple[float, "Label"]]:
        """This label and its rivals, with their times, in the order in which they were sent.

        Times may tie, but ranks show the order: each would have replaced an earlier, lower one.
        """
        by_rank = sorted((self, *self.rivals), key=attrgetter("rank"), reverse=True)
        return [(each.event.received, each) for each in by_rank]

    def overrules(self, other: "Label") -> bool:
        """Whether this label, which stands, has beaten another by its rank."""
        return self.value != other.value and self.rank > other.rank

    def pack(self) -> bytes:
        event = replace(self.bare_event(), attachment=self.stored_source.encode())
        return bytes([EARLY_LABEL]) + msgpack.encode(event)

    def bare_event(self) -> Event:
        """The event without its other fields, which may hold what must not be stored."""
        time = None if math.isnan(self.time) else self.time
        extras = {"source": self.source, "force": self.forced, "time": time}
        fields = {"id": self.id.decode(), "label": self.value}
        body = msgspec.json.encode(fields | {name: v for name, v in extras.items() if v})
        return replace(self.event, body=body)
