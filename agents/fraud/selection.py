"""Picks the transactions and labels out of a stream that was not made for Trueward.

It comes before the engine, since one event may hold several that belong to different shards.
"""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from trueward.streams.errors import Refusal
from trueward.streams.events import Event, Fields, parse_json, read_text

TRANSACTIONS, LABELS = "transactions", "labels"
_AFTER = "after.", "payload.after."


def _patterns(given: object) -> list[str | None]:
    """A condition's values as text, so that `true` and `"true"` match alike."""
    values = given if isinstance(given, list | tuple) else [given]
    if any(isinstance(value, dict | list) for value in values):
        raise ValueError('takes a value or a list of values; put a path in quotes, as "a.b"')
    return [read_text("when", value) for value in values]


Conditions = dict[str, Annotated[tuple[str, ...], BeforeValidator(_patterns)]]


class Selection(BaseModel):
    """Which events are transactions or labels, and where their parts are."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["transaction", "label"]
    when: Conditions = Field(default={}, description="Each path must have one of its values.")
    unless: Conditions = Field(default={}, description="No path may have one of its values.")
    take: str | None = Field(default=None, description="The object that is the transaction.")
    id: str | None = Field(default=None, description="Where a label has its transaction's id.")
    label: bool | int | str | None = Field(default=None, description="1, 0, or where it is.")
    time: str | None = Field(default=None, description="Where a label says when it came.")
    source: str | None = Field(default=None, description="The label's source.")

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.kind == "transaction":
            if any(part is not None for part in (self.id, self.label, self.time, self.source)):
                raise ValueError("a transaction's id and time are settings of [fraud] itself")
        elif self.take or not self.id or self.label is None:
            raise ValueError("a label needs an id and a label, and has no take")
        elif isinstance(self.label, int) and self.label not in (0, 1):
            raise ValueError("label must be 1, 0 or the path of a field")
        return self

    def holds_for(self, fields: Fields) -> bool:
        return all(_has(fields, *condition) for condition in self.when.items()) and not any(
            _has(fields, *condition) for condition in self.unless.items()
        )


@cache
def implied_by(id_path: str) -> tuple[Selection, ...]:
    """The selections for a Stripe or Debezium stream of which only the id was named."""
    given: list[dict[str, Any]] = []
    if id_path == "data.object.id":
        others = {"type": ["charge.dispute.*", "charge.refund.*"]}
        dispute = {"id": "data.object.charge", "label": 1, "time": "created"}
        given = [
            {"when": {"type": "charge.*"}, "unless": others},
            {"unless": {"type": "*.*"}},
            {"kind": "label", "when": {"type": "charge.dispute.*"}, "source": "chargeback"}
            | dispute,
        ]
    elif id_path.startswith(_AFTER):
        given = [{"unless": {id_path.partition("after.")[0] + "op": ["d", "t", "m"]}}]
    return tuple(Selection.model_validate({"kind": "transaction"} | each) for each in given)


class Selector:
    """Applies every selection for labels, and the first for transactions, that holds for an event.

    Attributes:
        has_updates: Whether several events may tell of one transaction. The first is then scored.
    """

    def __init__(self, selections: Sequence[Selection], unwrap: Sequence[str]) -> None:
        self._transactions = [s for s in selections if s.kind == "transaction"]
        self._labels = [s for s in selections if s.kind == "label"]
        self._unwrap = unwrap
        self.has_updates = bool(self._transactions)
        self._tested = {path for s in selections for path in (*s.when, *s.unless)}

    def select_all(self, events: Sequence[Event]) -> list[Event]:
        return [found for event in events for found in self.select(event)]

    def select(self, event: Event) -> list[Event]:
        """The transactions and labels in an event, which may be none.

        An event that the selections know nothing of passes as it is, to be taken or refused as
        usual.
        """
        if event.kind not in (TRANSACTIONS, LABELS):
            return [event]
        try:
            whole = parse_json(event.body) if event.body or not event.topic else None
        except Refusal:
            return [event]
        if event.kind == LABELS and type(whole) is dict and {"id", "label"} <= whole.keys():
            return [event]
        return [
            msgspec.structs.replace(event, kind=kind, body=msgspec.json.encode(fields))
            for item in _unwrapped(whole, self._unwrap)
            for kind, fields in self._parts(event.kind, item)
        ]

    def _parts(self, kind: str, item: Any) -> list[tuple[str, Any]]:
        if type(item) is not dict or (kind == TRANSACTIONS and not self._transactions):
            return [(kind, item)]
        labels = [s for s in self._labels if s.holds_for(item)]
        parts = [(LABELS, label) for s in labels if (label := _label(s, item))]
        for selection in self._transactions if kind == TRANSACTIONS else ():
            if selection.holds_for(item):
                for other in self._labels:  # Or the model would be told the answer.
                    if isinstance(other.label, str):
                        find(item, other.label, remove=True)
                taken = find(item, selection.take) if selection.take else item
                return [(TRANSACTIONS, item if taken is None else taken), *parts]
        is_known = labels or any(find(item, path) is not None for path in self._tested)
        return parts if is_known else [(kind, item)]


def _label(selection: Selection, item: Fields) -> Fields | None:
    given = selection.label
    if (value := find(item, given) if isinstance(given, str) else given) in (None, ""):
        return None
    # An update repeats the whole row, whose old label would undo a verdict given since.
    is_of_a_row = isinstance(given, str) and given.startswith(_AFTER)
    if is_of_a_row and find(item, str(given).replace("after.", "before.", 1)) == value:
        return None
    id_, time = (path and find(item, path) for path in (selection.id, selection.time))
    return {"id": id_, "label": value, "time": time, "source": selection.source}


def _unwrapped(value: Any, wrappers: Sequence[str]) -> Iterator[Any]:
    """The events inside a value's wrappers. Null, as in a tombstone, holds none."""
    if not wrappers or type(value) is not dict:
        if value is not None:
            yield value
        return
    inner = value.get(wrappers[0], value)
    for each in inner if type(inner) is list else [inner]:
        yield from _unwrapped(each, wrappers[1:])


def _has(fields: Fields, path: str, patterns: Sequence[str]) -> bool:
    value = find(fields, path)
    text = "{}" if isinstance(value, dict | list) else read_text(path, value)
    return text is not None and any(fnmatchcase(text, pattern) for pattern in patterns)


def find(value: Any, path: str, *, remove: bool = False) -> Any:
    while type(value) is dict:
        if path in value:
            return value.pop(path) if remove else value[path]
        key, _, path = path.partition(".")
        value = value.get(key)
    return None
