"""Routes about what has gone wrong, and the monitor that records it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from trueward.agents import incidents
from trueward.agents.admin import Request
from trueward.agents.dead_letters import DeadLetter, DescribeLetters, ResendLetter
from trueward.agents.router import KINDS
from trueward.api.routes import Route, Routes, Service
from trueward.streams.redis.store import StoreError

_WATCH_SECONDS = 0.5
_SAVE_SECONDS = 2
_PATIENCE_SECONDS = 5
_FULL = "Redis is full, so new events are refused until data expires or it is given more room"
_NEARLY_FULL = "Redis is over 90% full. Once it is full, new events are refused"

routes = Routes()
routes.expose("GET", "/v1/incidents", incidents.GetIncidents)
routes.expose("POST", "/v1/dead-letters/{id}/resend", ResendLetter)


class LettersAsked(Request[None], kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 50


@routes.add("GET", "/v1/dead-letters", takes=LettersAsked)
async def dead_letters(service: Service, request: web.Request) -> list[DeadLetter]:
    """The latest dead letters, the newest first, each dead, waiting or mended."""
    letters = await service.dead_letters(LettersAsked.read(dict(request.query)).limit)
    return await service.call(DescribeLetters(letters=letters[::-1]))


class Trouble(TypedDict):
    trouble: str | None
    """What keeps the service from working as usual."""
    warning: str | None
    """What may soon keep it from doing so."""


@routes.add("GET", "/v1/status")
async def status(service: Service, _: web.Request) -> Trouble:
    """What is wrong now, if anything is."""
    room: incidents.Room = {"is_full": False, "is_nearly_full": False}
    if not service.status().is_redis_down:
        with suppress(TimeoutError):  # By then the service knows what is wrong.
            room = await asyncio.wait_for(service.call(incidents.GetRoom()), _PATIENCE_SECONDS)
    return {
        "trouble": _FULL if room["is_full"] else service.status().trouble,
        "warning": _NEARLY_FULL if room["is_nearly_full"] else None,
    }


class IncidentMonitor:
    """Notes this process's refusals and outages."""

    def __init__(self, service: Service) -> None:
        self._service, self._log = service, incidents.IncidentLog()

    def counting(self, route: Route, handler: Handler) -> Handler:
        """A route's handler, with its refusals counted if it takes events."""
        if route.method != "POST" or (kind := route.path.removeprefix("/v1/")) not in KINDS:
            return handler

        async def handle(request: web.Request) -> web.StreamResponse:
            response = await handler(request)
            if response.status >= 400 and isinstance(
                body := getattr(response, "body", None), bytes
            ):
                answer: Any = msgspec.json.decode(body)
                answers = answer if isinstance(answer, list) else [answer]
                errors = (each["error"] for each in answers if "error" in each)
                for cause, count in Counter((e["field"], e["cause"]) for e in errors).items():
                    self._log.note_refusals((kind, response.status, *cause), count, time.time())
            return response

        return handle

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(job()) for job in (self._watch, self._save)]
        yield
        for task in tasks:
            task.cancel()

    async def _watch(self) -> None:
        while self._service.status().trouble:  # Starting up is no outage.
            await asyncio.sleep(_WATCH_SECONDS)
        while True:
            self._log.note_trouble(self._service.status().trouble, time.time())
            await asyncio.sleep(_WATCH_SECONDS)

    async def _save(self) -> None:
        log, notes = self._log, incidents.notes(self._service.store)
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            if log.has_news:
                log.has_news = False
                try:
                    await asyncio.to_thread(notes.write, log.name, log.snapshot(), time.time())
                except StoreError:
                    log.has_news = True
