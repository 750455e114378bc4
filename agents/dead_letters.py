"""Resending dead letters, and what has become of each."""

import time
from contextlib import suppress
from typing import Any, Literal, TypedDict, cast

import msgspec
from xxhash import xxh3_64_hexdigest

from trueward.agents.admin import Admin, Request
from trueward.agents.audit.calls import current_actor, record_change
from trueward.agents.fraud.admin.inspection import explain_all
from trueward.agents.fraud.labelling import WAITING
from trueward.agents.fraud.labels import Label
from trueward.agents.router import KINDS
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.redis.notes import Notes

_KEPT_SECONDS = 30 * DAY

Status = Literal["dead", "waiting", "mended"]


class Resending(msgspec.Struct):
    time: float
    by: str
    waiting_for: str | None
    """The transaction that a label found missing."""


class DeadLetter(TypedDict):
    """It also says where the event came from."""

    id: str
    kind: str
    cause: str
    event: str
    status: Status
    resent: Resending | None


class Resent(TypedDict):
    status: Status


def _notes(admin: Admin) -> Notes[Resending]:
    seconds = _KEPT_SECONDS + admin.settings.fraud.early_label_wait
    return Notes(admin.store, "resent", Resending, seconds)


class ResendLetter(Request[Resent], kw_only=True):
    """Send a dead letter's `event` again, perhaps corrected, and mark the letter."""

    writes = True
    subject = "id", "kind"
    id: str
    kind: str
    event: str

    def run(self, admin: Admin) -> Resent:
        if self.kind not in KINDS:
            raise Refusal("kind", f"must be one of {', '.join(KINDS)}")
        now, selector, waiting_for = time.time(), admin.settings.fraud.selector, None
        whole = Event(self.kind, self.event.encode(), now)
        if not (events := selector.select(whole) if selector else [whole]):
            raise Refusal(None, "the setting `select` takes nothing from this event")
        for event, answer in zip(events, admin.submit(events), strict=True):
            if isinstance(answer, Refusal):
                raise answer
            receipt = msgspec.json.decode(answer)
            if event.kind == "labels" and receipt["status"] == WAITING:
                waiting_for = receipt["id"]
        _notes(admin).write(self.id, Resending(now, current_actor().name, waiting_for), now)
        resent: Resent = {"status": "mended" if waiting_for is None else "waiting"}
        record_change({"status": "dead"}, resent)
        return resent


class DescribeLetters(Request[list[DeadLetter]], kw_only=True):
    """Give each dead letter an id and a status. One that failed again shows only its new letter."""

    letters: list[bytes]

    def run(self, admin: Admin) -> list[DeadLetter]:
        resent = _notes(admin).read(time.time())
        letters = {xxh3_64_hexdigest(raw.strip()): msgspec.json.decode(raw) for raw in self.letters}
        earlier = {note.time: id_ for id_, note in resent.items()}
        again = {id_: earlier.get(letter["received"]) for id_, letter in letters.items()}
        labels = {id_: _label_in(letter) for id_, letter in letters.items()}
        awaited = [
            n.waiting_for.encode() for i, n in resent.items() if i in letters and n.waiting_for
        ]
        ids = list({*awaited, *(label.id for label in labels.values() if label)})
        stored = explain_all(admin.settings.fraud, admin.store, admin.store.shard_count, ids)

        def status(id_: str) -> Status:
            if note := resent.get(id_):
                awaits = note.waiting_for and note.waiting_for.encode() not in stored
                return "waiting" if awaits else "mended"
            label = labels[id_]  # Someone may have sent it again by another way.
            has_come = label and label.id in stored and stored[label.id]["label"] == label.value
            return "mended" if has_come else "dead"

        replaced = set(again.values())
        described = (
            letter
            | {
                "id": id_,
                "status": status(id_),
                "resent": resent.get(id_) or resent.get(again[id_] or ""),
            }
            for id_, letter in letters.items()
            if id_ not in replaced
        )
        return cast(list[DeadLetter], list(described))


def _label_in(letter: dict[str, Any]) -> Label | None:
    with suppress(Refusal):
        if letter["kind"] == "labels":
            return Label.read(Event("labels", letter["event"].encode(), letter["received"]))
    return None
