"""The admin interface: the one way to look into a pipeline, or to change it by hand.

Each pipeline declares its requests, as structs, in its own `admin` module. Commands and HTTP
routes, and so the dashboard, make such a request and hand it to `Admin.call`.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from trueward.agents.access.roles import SERVICE, Actor, command_user
from trueward.agents.audit.calls import CALL, Call, calling, recording
from trueward.agents.audit.calls import encode as encode
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS, Event
from trueward.streams.redis.log import LOG
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, Elsewhere, MemoryStore, State
from trueward.streams.validation import validated

if TYPE_CHECKING:
    from trueward.streams.redis.store import RedisStore

A = TypeVar("A")


@dataclass(frozen=True)
class Admin:
    """A deployment, as its operators reach it."""

    settings: Any
    """The deployment's settings. Each pipeline reads its own part, such as `settings.fraud`."""
    store: "RedisStore"
    submit: Callable[[Sequence[Event]], list[bytes | Refusal]]
    """Has events processed by the owners of their shards, and waits for the answers."""
    actor: Actor = field(default_factory=command_user)

    @property
    def has_log(self) -> bool:
        """Whether there is an audit log. A store in memory has none."""
        return not isinstance(self.store, MemoryStore)

    def call(self, request: "Request[A]") -> A:
        """Carry out a request, or raise its `Refusal`. It blocks, so keep it off an event loop.

        Every request passes through here, and so do the requests that it makes in its turn.
        """
        call = CALL.get() or Call(self.actor)
        if is_entry := request.is_audited() and self.has_log and not call.action:
            call = request.as_call(call.actor)
        if not is_entry or isinstance(request, OwnerRequest):
            with calling(call):
                return request.run(self)
        with recording(self.store, call):
            answer = request.run(self)
            if request.found_nothing(answer):
                call.outcome = "refused"
            return answer


class Request(msgspec.Struct, Generic[A], kw_only=True):
    """A question or an order whose answer has the type `A`. None means that nothing is stored.

    The docstring of a subclass is its route's summary, and its fields are the route's parameters.
    """

    writes: ClassVar[bool] = False
    """Whether it may change what is stored. If not, it only reads."""
    audited: ClassVar[bool] = True
    """Whether the audit log has its writes. False is for traffic, such as leases."""
    subject: ClassVar[tuple[str, ...]] = ("project", "id", "task", "period", "name", "version")
    """The fields, or dotted paths, that say what it acts on. The audit log shows no others."""

    def is_audited(self) -> bool:
        return self.writes and self.audited

    def found_nothing(self, answer: object) -> bool:
        return answer is None and answer_type(type(self)) not in (None, NoneType)

    def as_call(self, actor: Actor) -> Call:
        subject = {}
        for path in (name.split(".") for name in self.subject):
            value: object = self
            for name in path:
                value = getattr(value, name, None)
            if value is not None:
                subject[path[-1]] = value[:MAX_NAME_CHARACTERS] if isinstance(value, str) else value
        action = re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()  # As in set-policy.
        return Call(actor, action, subject)

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        """Make one from a user's input, in which a number may be text. Raises a `Refusal`."""
        try:
            return msgspec.convert(fields, cls, strict=False, dec_hook=validated)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, Refusal):
                raise error.__cause__ from None
            cause, *place = re.split(r" - at `\$\.?(.*)`$", str(error))
            raise Refusal(place[0] if place else None, cause) from None

    def run(self, admin: Admin) -> A:
        """Do the work in the caller's process, by reading the store or making other requests."""
        raise NotImplementedError


class OwnerRequest(Request[A], tag=True, kw_only=True, forbid_unknown_fields=True):
    """A request that travels as an event to the process that owns a shard.

    Only the owner may write a shard, and only it has the shard's state in memory.
    """

    kind: ClassVar[str]
    """The kind of event, which decides the processor that takes it."""

    def shard(self, shards: Shards) -> int:
        raise NotImplementedError

    def event(self, now: float) -> Event:
        call = replace(CALL.get() or Call(SERVICE), before={}, after={})
        return Event(self.kind, encode(self), now, attachment=encode(call))

    def run(self, admin: Admin) -> A:
        [answer] = admin.submit([self.event(time.time())])
        if isinstance(answer, Refusal):
            raise answer
        return self.decode(answer)

    def decode(self, answer: bytes) -> A:
        decoded: A = _decoder(answer_type(type(self))).decode(answer)
        return decoded


def answer_request(
    event: Event, state: State, types: Any, respond: Callable[[Any], object]
) -> Answer:
    """Decode an `OwnerRequest`, answer it by `respond`, and log it for the audit.

    `types` is the union of the requests that the processor takes.
    """
    try:
        request = _decoder(types).decode(event.body)
    except (msgspec.MsgspecError, RecursionError) as error:
        return Refusal(None, str(error))
    if (shard := request.shard(state.shards)) not in state.shards.owned:
        return Elsewhere(shard)
    call = _decoder(Call).decode(event.attachment) if event.attachment else Call(SERVICE)
    try:
        with calling(call):
            answer = respond(request)
    except Refusal as refusal:
        return refusal
    # A call with an id is in the log already, and its caller will say how it ended.
    is_whole = not call.id and request.is_audited() and not request.found_nothing(answer)
    if call.action and (is_whole or call.before or call.after):
        call.outcome = "unconfirmed" if call.id else "done"
        state.put(LOG, [(call.record(), b"")])
    return encode(answer)


@cache
def answer_type(request: Any) -> Any:
    """The `A` of a subclass of `Request[A]`."""
    return next(get_args(base)[0] for base in request.__orig_bases__ if get_args(base))


@cache
def _decoder(type_: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(type_, dec_hook=validated)
