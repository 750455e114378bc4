"""Takes a caller's events to the process that owns them, and brings the answers back.

Processes talk through Redis pub/sub. Kvrocks writes each message to its log, and raw events must
never reach a disk, so they are encrypted, with keys that last only as long as their processes.
"""

import asyncio
import itertools
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import msgspec
import redis
from msgspec import msgpack

from trueward.streams.errors import NoRoom, Refusal, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.encryption import KeyPair
from trueward.streams.redis.store import RedisStore
from trueward.streams.redis.subscriber import Subscriber
from trueward.streams.runtime.engine import Engine
from trueward.streams.runtime.outbox import envelope_loads
from trueward.streams.runtime.state import Answer, Elsewhere

ANSWER_SECONDS = 5
_RETRY_SECONDS = 0.05
_LOOK_SECONDS = 0.02
_NO_OWNER = "the worker that owns the event is not answering, or none runs its pipeline"

Obstacle = Callable[[], str | None]
"""A function that says why a caller should wait no longer, or gives None."""


class _Request(msgspec.Struct, tag="request/2"):
    reply_to: str
    number: int
    key: bytes
    """The sender's public key."""
    events: bytes
    """The events, encrypted. If there are none, the reply is just the owner's public key."""


class _Reply(msgspec.Struct, tag="reply/2"):
    number: int
    body: bytes | None
    no_room: str = ""


_decode = msgpack.Decoder(_Request | _Reply).decode
_decode_events = msgpack.Decoder(list[Event]).decode
_decode_answers = msgpack.Decoder(list[bytes | int | tuple[str | None, str, bool]]).decode


class Relay:
    """Submits events to this process's engine or to another's, and answers other processes."""

    def __init__(
        self, store: RedisStore, group_of: Callable[[str], str], engines: Sequence[Engine] = ()
    ) -> None:
        """`group_of` gives the group that takes a kind of event. With no engines, it only asks."""
        self._store, self._group_of = store, group_of
        self._engines = {engine.store.group: engine for engine in engines}
        self._name = engines[0].holder if engines else uuid.uuid4().hex
        self._subscriber = Subscriber(store, store.channel(self._name), self._receive)
        self._holders: dict[str, list[str]] = {}
        self._key_pair, self._keys = KeyPair(), dict[str, bytes]()
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[_Reply]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: dict[asyncio.Timeout, tuple[float, Obstacle]] = {}
        self._is_watching = False

    @property
    def trouble(self) -> str:
        """Why other processes cannot reach this one. Empty while they can."""
        return self._subscriber.trouble

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        async with self._subscriber.listening():
            try:
                yield
            finally:
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def submit(
        self, events: Sequence[Event], obstacle: Obstacle = str
    ) -> list[bytes | Refusal]:
        """Have each event processed by its owner, waiting out a short pause or rebalance.

        They must all be for one group of pipelines.
        """
        if not events:
            return []
        if cause := obstacle():
            raise Unavailable(cause)
        group, trouble = self._group_of(events[0].kind), "no answer came in time"
        answers: list[Any] = []
        try:
            async with asyncio.timeout(None) as limit:
                self._waiting[limit] = time.monotonic() + ANSWER_SECONDS, obstacle
                if not self._is_watching:
                    self._watch()
                while True:
                    try:
                        return await self._attempt(group, events, answers)
                    except Unavailable as error:
                        trouble, self._holders = str(error), {}
                        engine = self._engines.get(group)
                        if isinstance(error, NoRoom) or (engine and engine.overloaded):
                            raise
                        await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise Unavailable(obstacle() or trouble) from None
        finally:
            self._waiting.pop(limit, None)

    def _watch(self) -> None:
        """Time out the callers who should wait no longer. A timer for each would cost too much."""
        now = time.monotonic()
        for limit, (deadline, obstacle) in list(self._waiting.items()):
            if now >= deadline or obstacle():
                del self._waiting[limit]
                limit.reschedule(0)
        self._is_watching = bool(self._waiting)
        if self._waiting:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._watch)

    async def _attempt(
        self, group: str, events: Sequence[Event], answers: list[Any]
    ) -> list[bytes | Refusal]:
        """Fill in the answers that are still open, here first and then at the owners."""
        engine = self._engines.get(group)
        ask = engine.submit if engine else partial(self._ask, group, 0)
        if not answers:
            answers += await ask(events)
        elif open_ := _unanswered(answers):
            for i, answer in zip(open_, await ask([events[i] for i in open_]), strict=True):
                answers[i] = answer
        if open_ := _unanswered(answers):
            by_shard = defaultdict(list)
            for i in open_:
                by_shard[answers[i].shard].append(i)
            asked = [self._ask(group, s, [events[i] for i in own]) for s, own in by_shard.items()]
            replies = await asyncio.gather(*asked, return_exceptions=True)
            for positions, reply in zip(by_shard.values(), replies, strict=True):
                if isinstance(reply, list):
                    for i, answer in zip(positions, reply, strict=True):
                        answers[i] = answer
                elif isinstance(reply, NoRoom) or not isinstance(reply, Unavailable):
                    raise reply
            if _unanswered(answers):
                raise Unavailable(_NO_OWNER)
        return answers

    async def _ask(self, group: str, shard: int, events: Sequence[Event]) -> list[Answer]:
        try:
            if not (holders := self._holders.get(group)):
                holders = await asyncio.to_thread(self._store.in_group(group).holders)
                self._holders[group], self._keys = holders, {}
            channel = self._store.channel(holders[shard])
            # In loads, because Redis drops a subscriber that falls megabytes behind.
            return [a for load in envelope_loads(events) for a in await self._call(channel, load)]
        except redis.RedisError as error:
            raise Unavailable(self._store.explain(error)) from None

    async def _call(self, channel: str, events: list[Event]) -> list[Answer]:
        if not (key := self._keys.get(channel)):
            key = self._keys[channel] = await self._request(channel, b"")
        body = await self._request(channel, self._key_pair.encrypt(key, msgpack.encode(events)))
        return list(map(_from_wire, _decode_answers(self._key_pair.decrypt(key, body))))

    async def _request(self, channel: str, events: bytes) -> bytes:
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.Future[_Reply]()
        try:
            request = msgpack.encode(_Request(self._name, number, self._key_pair.public, events))
            body = (await reply).body if await self._subscriber.publish(channel, request) else None
        finally:
            del self._replies[number]
            if not reply.done() or reply.cancelled():
                self._holders = {}
        if body is None:
            if reply.done() and (no_room := reply.result().no_room):
                raise NoRoom(no_room)
            raise Unavailable(_NO_OWNER)
        return body

    def _receive(self, data: bytes) -> None:
        try:
            message = _decode(data)
        except (ValueError, RecursionError):  # It is not from a worker.
            return
        if isinstance(message, _Request):
            task = asyncio.create_task(self._serve(message))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif (reply := self._replies.get(message.number)) and not reply.done():
            reply.set_result(message)

    async def _serve(self, request: _Request) -> None:
        reply = _Reply(request.number, None)
        try:
            reply.body = await self._answer(request) if request.events else self._key_pair.public
        except Unavailable as error:
            reply.no_room = str(error) if isinstance(error, NoRoom) else ""
        with suppress(redis.RedisError):
            channel = self._store.channel(request.reply_to)
            await self._subscriber.publish(channel, msgpack.encode(reply))

    async def _answer(self, request: _Request) -> bytes | None:
        try:
            events = _decode_events(self._key_pair.decrypt(request.key, request.events))
        except (ValueError, RecursionError):  # It was meant for another key.
            return None
        engine = self._engines[self._group_of(events[0].kind)]  # Only holders are asked.
        answers = list(map(_to_wire, await engine.submit(events)))
        return self._key_pair.encrypt(request.key, msgpack.encode(answers))


def _unanswered(answers: list[Answer]) -> list[int]:
    return [i for i, answer in enumerate(answers) if type(answer) is Elsewhere]


def _to_wire(answer: Answer) -> bytes | int | tuple[str | None, str, bool]:
    if isinstance(answer, Refusal):
        return answer.field, answer.cause, answer.conflict
    return answer.shard if isinstance(answer, Elsewhere) else answer


def _from_wire(answer: bytes | int | tuple[str | None, str, bool]) -> Answer:
    if isinstance(answer, tuple):
        return Refusal(answer[0], answer[1], conflict=answer[2])
    return Elsewhere(answer) if isinstance(answer, int) else answer
