"""Records admin calls in the audit log, and tells a request who is making it.

No change goes unrecorded. A shard's owner stores its record in the commit that makes the change.
Anything else is recorded as unconfirmed before it starts, and again once it has ended.
`current_actor` and `record_change` work alike in a request's `run` and in its owner's `answer`.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from pydantic import BaseModel

from trueward.agents.access.roles import SERVICE, Actor, command_user
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.personal import MASK_PREFIX, redacted
from trueward.streams.redis.store import StoreError

if TYPE_CHECKING:
    from trueward.streams.redis.store import RedisStore

Outcome = Literal["done", "refused", "unconfirmed"]

ID_LENGTH, TIME_LENGTH = 24, 16
_MOST_ITEMS = 1000


def stamp(seconds: float) -> str:
    """A time in microseconds, as text of a fixed width, which sorts in order."""
    return f"{int(min(max(seconds, 0), 9e9) * 1e6):0{TIME_LENGTH}d}"


def _new_id() -> str:
    return stamp(time.time()) + secrets.token_hex((ID_LENGTH - TIME_LENGTH) // 2)


class Call(msgspec.Struct):
    """One use of the admin interface: who asked for what, what changed, and how it ended."""

    actor: Actor
    action: str = ""
    """The name of the action, such as `set-policy`. Empty if the call is not to be logged."""
    subject: dict[str, Any] = {}
    before: dict[str, Any] = {}
    after: dict[str, Any] = {}
    outcome: Outcome = "unconfirmed"
    id: str = ""
    """Set once the call is in the log. All the records with one id make one entry."""

    def record(self) -> bytes:
        """The call as it is stored: its id and the time, by which the log sorts, then JSON."""
        self.id = self.id or _new_id()
        return (self.id + stamp(time.time())).encode() + encode(self)


CALL: ContextVar[Call | None] = ContextVar("call", default=None)


@contextmanager
def calling(call: Call) -> Iterator[Call]:
    token = CALL.set(call)
    try:
        yield call
    finally:
        CALL.reset(token)


@contextmanager
def recording(store: "RedisStore", call: Call) -> Iterator[Call]:
    """Record work that this process does. It does not start unless the log has it."""
    store.log([call.record()])
    call.outcome = "done"
    try:
        with calling(call):
            yield call
    except BaseException as error:
        is_refused = isinstance(error, Refusal | OperatorError) and not call.after
        call.outcome = "refused" if is_refused else "unconfirmed"
        raise
    finally:
        with suppress(StoreError):
            store.log([call.record()])


@contextmanager
def recording_command(store: "RedisStore", action: str, **subject: Any) -> Iterator[Call]:
    """Log a command that changes a deployment by other means than a request."""
    with recording(store, Call(command_user(), action, subject)) as call:
        yield call


def current_actor() -> Actor:
    """Who makes the request under way. Nothing that a caller sends can change it."""
    return call.actor if (call := CALL.get()) else SERVICE


def record_change(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Tell the audit log what the request under way has changed, by the names of the parts.

    Give values that `encode` takes, and personal ones only as rules and lists store them.
    Of several calls, each part keeps its first `before` and its last `after`.
    """
    if call := CALL.get():
        old, new = (with_values(_cut(parts), _masked) for parts in (before, after))
        call.before, call.after = old | call.before, call.after | new


def with_values(
    part: Any, change: Callable[[str, Any], Any], field: object = None, key: str = ""
) -> Any:
    """A copy of `part`, with `change(field, value)` applied to each value of a rule or list."""
    if isinstance(part, dict):
        return {k: with_values(v, change, part.get("field", field), k) for k, v in part.items()}
    if isinstance(part, list):
        return [with_values(each, change, field, key) for each in part]
    is_value = part is not None and key in ("value", "allow", "block")
    return change(str(field), part) if is_value else part


def _masked(_: str, value: object) -> object:
    """A value with anything personal masked. Rules and lists of format 1 may have it in clear."""
    text = str(value) if isinstance(value, str | int) else ""
    return value if text.startswith(MASK_PREFIX) or (masked := redacted(text)) == text else masked


def _cut(parts: Mapping[str, Any]) -> dict[str, Any]:
    """The parts with long lists cut short, so that a daily upload does not fill Redis."""
    cut = dict(parts)
    for name, value in parts.items():
        if isinstance(value, list) and (more := len(value) - _MOST_ITEMS) > 0:
            cut[name] = [*value[:_MOST_ITEMS], f"and {more:,} more"]
    return cut


def encode(value: object) -> bytes:
    """A request or an answer as JSON."""
    return msgspec.json.encode(value, enc_hook=_dump)


def _dump(model: BaseModel) -> object:
    return model.model_dump(mode="json", by_alias=True)
