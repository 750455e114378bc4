"""Recognises the events of Stripe, Adyen and Debezium, and has ready settings for each."""

from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import islice, takewhile
from pathlib import Path
from time import time as now
from typing import Any

from trueward.agents.fraud.selection import find
from trueward.agents.fraud.settings import FraudSettings
from trueward.replay.fraud.event_files import AS_THEY_ARE
from trueward.roles import columns
from trueward.roles.choices import Choice, Role, applied
from trueward.roles.fields import Field
from trueward.roles.sample import MOST_ROWS, columns_of
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Fields, read_object
from trueward.streams.files import FileError, read_chunks

PAGE = "docs/guides/event-streams.md"
_FIRST_EVENTS = 20

STRIPE: Fields = {
    "time": "created",
    "entities": ["payment_method_details.card.fingerprint", "customer", "billing_details.email"],
    "ignore": [
        *("amount_refunded", "refunded", "refunds", "disputed", "dispute", "fraud_details"),
        *("balance_transaction", "payment_intent", "payment_method", "receipt_number"),
        "receipt_url",
    ],
    "select": [
        {
            "kind": "transaction",
            "when": {"type": "charge.*"},
            "unless": {"type": ["charge.dispute.*", "charge.refund.*"]},
            "take": "data.object",
        },
        {
            "kind": "label",
            "when": {"type": "charge.dispute.*"},
            "id": "data.object.charge",
            "time": "data.object.created",
            "label": 1,
            "source": "chargeback",
        },
    ],
}

ADYEN: Fields = {
    "unwrap": ["notificationItems", "NotificationRequestItem"],
    "id": "pspReference",
    "time": "eventDate",
    "amount": "amount.value",
    "entities": ["additionalData.shopperReference", "additionalData.alias"],
    "ignore": [
        *("merchantReference", "reason"),
        *("additionalData.hmacSignature", "additionalData.authCode"),
    ],
    "select": [
        {"kind": "transaction", "when": {"eventCode": "AUTHORISATION"}},
        {
            "kind": "label",
            "when": {
                "eventCode": ["CHARGEBACK", "NOTIFICATION_OF_CHARGEBACK", "NOTIFICATION_OF_FRAUD"]
            },
            "id": "originalReference",
            "time": "eventDate",
            "label": 1,
            "source": "chargeback",
        },
    ],
}


def debezium(id_: str, time: str, label: str | None, only: Sequence[object] = ()) -> Fields:
    """Settings for Debezium's changes to a table. With `only`, no other value is a label."""
    select: list[Fields] = [
        {"kind": "transaction", "when": {"op": ["c", "r", "u"]}, "take": "after"}
    ]
    if label:
        parts = {"kind": "label", "id": f"after.{id_}", "label": f"after.{label}"}
        when = {f"after.{label}": only} if only else {}
        select.append(parts | {"when": {"op": ["c", "u"], **when}, "time": "source.ts_ms"})
        select.append(parts | {"when": {"op": "r", **when}})
    return {"unwrap": ["payload"], "id": id_, "time": time, "select": select}


def with_recipe(file: Path, told: FraudSettings) -> tuple[str, FraudSettings] | None:
    """A message for the user, and the settings with the recipe for the file's events added.

    The user's own settings win. None for a file that no recipe fits, and if the settings already
    say where in an event its payment is.
    """
    if told.selector or told.id.startswith("notificationItems"):
        return None
    first = _events(file, _FIRST_EVENTS)
    given = told.model_dump(exclude_unset=True)
    if any(event.get("object") == "event" and find(event, "data.object.id") for event in first):
        name, recipe = "Stripe", STRIPE
    elif any(isinstance(event.get("notificationItems"), list) for event in first):
        name, recipe = "Adyen", ADYEN
    elif any(map(_change, first)):
        named = {role: given.pop(role, "").split("after.")[-1] for role in ("id", "time", "label")}
        name, recipe = "Debezium", _for_table(file, named)
    else:
        return None
    settings = FraudSettings.model_validate(given)
    lists = {"entities": Role.ENTITY, "ignore": Role.NOISE}
    choices = [Choice(field, role) for key, role in lists.items() for field in recipe.get(key, ())]
    choices = [c for c in choices if c.role is Role.NOISE or "entities" not in given]
    plain = {key: value for key, value in recipe.items() if key not in lists}
    settings = applied(choices, settings, plain)
    labels = {s.label for s in settings.select if isinstance(s.label, str)}
    parts = f"id {settings.id!r}", f"time {settings.time!r}", *(f"label {p!r}" for p in labels)
    return f"These are {name}'s events, read by the recipe in {PAGE}: {', '.join(parts)}.", settings


def _events(file: Path, most: int) -> list[Fields]:
    """A file's first events. It gives none for a table, or a file that needs options to read."""
    events = []
    with suppress(FileError), closing(c for c in read_chunks(file, AS_THEY_ARE)) as chunks:
        of_events = takewhile(lambda chunk: chunk.columns is None, chunks)
        for line in islice((line for chunk in of_events for line in chunk.lines), most):
            with suppress(Refusal):  # Such as a tombstone.
                events.append(read_object(line))
    return events


def _change(event: Fields) -> Any:
    """The Debezium change record in an event, if it holds a row."""
    record = event.get("payload", event)
    return record if find(record, "op") and isinstance(find(record, "after"), dict) else None


def _for_table(file: Path, named: dict[str, str]) -> Fields:
    def stop(cause: str) -> OperatorError:
        return OperatorError(f"{file}: these are Debezium's records, but {cause}. See {PAGE}.")

    def fields(*ops: str) -> list[Field]:
        rows = {str(c["after"]): c["after"] for c in changes if c["op"] in ops}  # Each once.
        table = columns_of(list(rows.values()))
        return [Field(name, column, AS_THEY_ARE) for name, column in table.items()]

    changes = list(filter(None, map(_change, _events(file, MOST_ROWS))))
    if len({str(find(change, "source.table")) for change in changes}) > 1:
        raise stop("of several tables; select one in a file of settings, and pass --config")
    new, every = fields("c", "r"), fields("c", "r", "u")
    for column in filter(None, named.values()):
        if column not in (field.name for field in every):
            raise stop(f"their rows have no column {column!r}")
    size = len(new[0].codes) if new else 0
    found = {
        "id": columns.find_id(new, size),
        "time": columns.find_time(new, now()),
        "label": columns.find_label(every),
    }
    id_, time, label = (named[role] or (f.name if f else "") for role, f in found.items())
    if not id_ or not time:
        role = "time" if id_ else "id"
        raise stop(f"no column is plainly the {role}; pass --{role}")
    # A column that starts as false is no label until it turns true.
    starts_false = any(f.name == label and 0 in columns.labels_in(f) for f in fields("c"))
    values = {str(value): value for c in changes if (value := c["after"].get(label)) is not None}
    spellings = Field(label, list(values), AS_THEY_ARE)
    fraud = [
        v
        for v, is_fraud in zip(values.values(), columns.labels_in(spellings) == 1, strict=True)
        if is_fraud
    ]
    return debezium(id_, time, label, (fraud or [True]) if starts_false else ())
