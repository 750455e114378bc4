"""What a route is, and what its handler has to work with."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict, TypeVar, get_type_hints

import msgspec
from aiohttp import web
from prometheus_client.registry import Collector

from trueward.agents.access.roles import Actor, Role
from trueward.agents.admin import Admin, OwnerRequest, Request, answer_type
from trueward.api.bodies import read_object
from trueward.settings import Settings
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.metrics import REGISTRY

A = TypeVar("A")

Submit = Callable[[Sequence[Event]], Coroutine[Any, Any, list[bytes | Refusal]]]
DeadLetters = Callable[[int], Awaitable[list[bytes]]]
"""Given a count, returns that many of the latest dead letters."""

CALLER: ContextVar[Actor] = ContextVar("caller")
"""Who sent the HTTP request that is being handled."""

SKIPPED = b'{"status":"skipped"}'

_WAITING_THREADS = 64


class Status(NamedTuple):
    trouble: str | None
    """What keeps this process from working as usual, if anything does."""
    has_started: bool
    is_redis_down: bool


async def _no_decisions(_: Sequence[Event]) -> list[bytes | Refusal]:
    raise Unavailable


async def _own_metrics() -> Collector:
    return REGISTRY


class Service:
    """The running service, as a handler sees it. Make it on the event loop."""

    def __init__(
        self,
        settings: Settings,
        store: RedisStore,
        submit: Submit,
        dead_letters: DeadLetters,
        status: Callable[[], Status],
        provisional: Submit = _no_decisions,
        metrics: Callable[[], Awaitable[Collector]] = _own_metrics,
    ) -> None:
        self.metrics = metrics
        self.settings, self.store, self.dead_letters = settings, store, dead_letters
        self.submit, self.provisional, self.status = submit, provisional, status
        loop = self._loop = asyncio.get_running_loop()
        self._admin = Admin(
            settings, store, lambda e: asyncio.run_coroutine_threadsafe(submit(e), loop).result()
        )
        # Not the loop's own threads, which the engine needs in order to answer these. A request
        # that only waits for an owner must not queue behind those that compute.
        self._working, self._waiting = ThreadPoolExecutor(), ThreadPoolExecutor(_WAITING_THREADS)

    async def call(self, request: Request[A]) -> A:
        """Run `Admin.call` in a thread, since the event loop is busy scoring."""
        threads = self._waiting if isinstance(request, OwnerRequest) else self._working
        admin = replace(self._admin, actor=CALLER.get())
        return await self._loop.run_in_executor(threads, admin.call, request)

    async def close(self) -> None:
        """Let the requests under way finish, while the loop can still answer them."""
        for threads in (self._working, self._waiting):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)


Handler = Callable[[Service, web.Request], Awaitable[object]]
"""Returns a response, or a value to send as JSON, or None if there is no such thing."""


class Route(NamedTuple):
    method: str
    path: str
    role: Role
    handler: Handler
    summary: str | None
    takes: Any
    """The type of the body or the query; a tuple of types is a choice."""
    gives: Any
    unavailable: Any = None
    """The type of its 503, if that has more than the cause."""


class Routes(list[Route]):
    """A module's routes, with the two ways to declare one."""

    def expose(
        self,
        method: str,
        path: str,
        kind: type[Request[Any]],
        role: Role | None = None,
        *,
        body: str | None = None,
        parse: Callable[[bytes], dict[str, Any]] = read_object,
    ) -> None:
        """Serve an admin request. Its fields come from the path, the JSON body and the query.

        With `body`, that one field takes the whole body, and any other part of the path.
        By default a viewer may make a request that only reads, and an operator any other.
        """
        role = role or ("operator" if kind.writes else "viewer")
        if kind.writes and method == "GET":
            raise TypeError(f"{method} {path}: GET is for requests that only read")
        types = {field.name: field.type for field in msgspec.structs.fields(kind)}
        has_body = takes_body(method) and any(f"{{{name}" not in path for name in types)

        async def handle(service: Service, request: web.Request) -> object:
            is_given = has_body and (body or request.body_exists)  # A claim, say, needs no fields.
            given, in_path = parse(await request.read()) if is_given else {}, request.match_info
            if body:
                given = {body: given | {k: v for k, v in in_path.items() if k not in types}}
            named = {name: value for name, value in in_path.items() if name in types}
            return await service.call(kind.read({**request.query, **given, **named}))

        takes = types[body] if body else kind
        self.append(Route(method, path, role, handle, kind.__doc__, takes, answer_type(kind)))

    def add(
        self, method: str, path: str, role: Role | None = None, takes: Any = None
    ) -> Callable[[Handler], Handler]:
        """Serve a handler. Its docstring and its return type describe the route.

        By default a viewer may GET, and only an operator may do anything else.
        """
        role = role or ("viewer" if method == "GET" else "operator")

        def register(handler: Handler) -> Handler:
            gives = get_type_hints(handler)["return"]
            self.append(Route(method, path, role, handler, handler.__doc__, takes, gives))
            return handler

        return register


def takes_body(method: str) -> bool:
    return method not in ("GET", "DELETE")


class Fault(TypedDict):
    field: str | None
    cause: str


class Failure(TypedDict):
    error: Fault


def try_again(error: Unavailable) -> str:
    return f"{error}; sending the same request again is safe"


def error_body(field: str | None, cause: str) -> bytes:
    return msgspec.json.encode(Failure(error={"field": field, "cause": cause}))


def failure(status: int, cause: str, field: str | None = None) -> web.Response:
    return json_response(status, error_body(field, cause))


def json_response(status: int, body: bytes) -> web.Response:
    headers = {"Retry-After": "1"} if status == 503 else None
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)
