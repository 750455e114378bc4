"""The audit log's entries, as they are read and redacted."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any, TypedDict

import msgspec

from trueward.agents.audit.calls import ID_LENGTH, TIME_LENGTH, Call, Outcome, encode, with_values
from trueward.streams.personal import HIDDEN, MASK_PREFIX
from trueward.streams.redis.log import Log
from trueward.streams.redis.store import RedisStore

_REDACTED_KEY = "audit-redacted"
_HEAD = ID_LENGTH + TIME_LENGTH
_decode = msgspec.json.Decoder(Call).decode


class AuditEntry(TypedDict):
    """An unconfirmed change was begun, and its caller did not see it end."""

    id: str
    time: float
    actor: str
    via: str
    action: str
    subject: dict[str, Any]
    before: dict[str, Any]
    after: dict[str, Any]
    outcome: Outcome


def newest_first(store: RedisStore, below: str, down_to: str) -> Iterator[AuditEntry]:
    """The entries whose ids lie between two ids or stamps."""
    records = chain.from_iterable(Log(store).backwards(below.encode(), down_to.encode()))
    for _, same in groupby(records, lambda record: record[:ID_LENGTH]):
        yield _merged([_decode(record[_HEAD:]) for record in same])


def _merged(calls: list[Call]) -> AuditEntry:
    """One entry from the records of a call: the caller's and the owners', the latest first."""
    first, outcomes = calls[-1], [call.outcome for call in calls if call.outcome != "unconfirmed"]
    after = {part: value for call in reversed(calls) for part, value in call.after.items()}
    is_partial = outcomes == ["refused"] and after
    return {
        "id": first.id,
        "time": int(first.id[:TIME_LENGTH]) / 1e6,
        "actor": first.actor.name,
        "via": first.actor.via,
        "action": first.action,
        "subject": first.subject,
        "before": {part: value for call in calls for part, value in call.before.items()},
        "after": after,
        "outcome": outcomes[0] if outcomes and not is_partial else "unconfirmed",
    }


def redact(store: RedisStore, field: str, value: str, handles: tuple[str, ...]) -> None:
    """Hide an erased value wherever a rule or a list has it, in clear or by one of its hashes."""
    erased, clear = field.strip().casefold(), value.strip().casefold()
    _hide(
        store,
        lambda name, text: (
            name == erased and (text.casefold() == clear or text.startswith(handles))
        ),
    )


def redact_fields(store: RedisStore, fields: Iterable[str]) -> None:
    """Hide what rules and lists had in clear before some fields became personal."""
    done = set(json.loads(store.metadata().get(_REDACTED_KEY, "[]")))
    if new := (names := {field.casefold() for field in fields}) - done:
        _hide(store, lambda name, text: name in new and not text.startswith(MASK_PREFIX))
    if names != done:
        store.record(_REDACTED_KEY, json.dumps(sorted(names)))


def _hide(store: RedisStore, is_personal: Callable[[str, str], bool]) -> None:
    def hidden(field: str, value: object) -> object:
        return HIDDEN if is_personal(field.casefold(), str(value)) else value

    log = Log(store)
    for record in chain.from_iterable(log.backwards()):
        if b'"field"' in record:
            call = json.loads(record[_HEAD:])
            if (redacted := with_values(call, hidden, call["subject"].get("field"))) != call:
                log.replace(record, record[:_HEAD] + encode(redacted))
