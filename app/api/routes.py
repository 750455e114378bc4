"""What a route is, and what its handler has to work with."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
from aiohttp import web

from trueward.api.bodies import MAX_TABLE_VALUES, MAX_VALUES, read_object
from trueward.settings import Settings
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore

Submit = Callable[[Sequence[Event]], Awaitable[list[bytes | Refusal]]]
Letters = Callable[[int], Awaitable[list[bytes]]]
"""Gives so many of the latest dead letters."""
Role = Literal["anyone", "submitter", "operator"]

_TAKING_TABLES = "/v1/releases/", "/v1/choices/"


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: RedisStore
    submit: Submit
    dead_letters: Letters | None = None

    async def ask(self, kind: str, body: object) -> msgspec.Raw:
        """Have one event processed by its owner. Raises its refusal."""
        [answer] = await self.submit([Event(kind, msgspec.json.encode(body), time.time())])
        if isinstance(answer, Refusal):
            raise answer
        return msgspec.Raw(answer)

    async def answer(self, kind: str, body: object) -> Any:
        """The same, decoded."""
        return msgspec.json.decode(await self.ask(kind, body))

    async def read(self, reader: Callable[..., Any], *arguments: object) -> Any:
        """Call `reader(store, *arguments)` off the event loop, which is busy scoring."""
        return await asyncio.to_thread(reader, self.store, *arguments)


Handler = Callable[[Backend, web.Request], Awaitable[object]]
"""Returns a response, or a value to send as JSON, or None if there is no such thing."""


class Route(NamedTuple):
    method: str
    path: str
    role: Role
    handler: Handler


class Routes(list[Route]):
    def add(self, method: str, path: str, role: Role = "operator") -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Route(method, path, role, handler))
            return handler

        return register


async def body_of(request: web.Request) -> dict[str, Any]:
    most = MAX_TABLE_VALUES if request.path.startswith(_TAKING_TABLES) else MAX_VALUES
    return read_object(await request.read(), most)


def whole_number(name: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise Refusal(name, "must be a whole number")
    return int(text)


def error_body(field: str | None, cause: str) -> bytes:
    return msgspec.json.encode({"error": {"field": field, "cause": cause}})


def failure(status: int, cause: str, field: str | None = None) -> web.Response:
    response = json_response(status, error_body(field, cause))
    if status == 503:
        response.headers["Retry-After"] = "1"
    return response


def json_response(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="application/json")
