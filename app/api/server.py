"""Puts the routes together, and turns what their handlers return or raise into responses."""

from collections.abc import Callable
from functools import partial

import msgspec
import redis
from aiohttp import web
from aiohttp.typedefs import Handler

from trueward import dashboard
from trueward.api import crowd, events, experts, fraud, privacy, system
from trueward.api.access import Access
from trueward.api.intake import Intake
from trueward.api.openapi import describe
from trueward.api.routes import Backend, Route, failure, json_response
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.runtime.metrics import gauge

MAX_BODY_BYTES = 16 * 2**20

_HEALTHY = gauge("healthy", "1 while this process is making progress, as /healthz has it")

Check = Callable[[], str | None]
"""Returns what is wrong, if anything is."""


def create_api(backend: Backend, *, health: Check, readiness: Check) -> web.Application:
    routes = [
        *(
            route
            for part in (events, fraud, crowd, experts, privacy, system, dashboard)
            for route in part.routes
        ),
        _probe("/healthz", health, "Whether this process is making progress."),
        _probe("/readyz", readiness, "Whether this process can take events."),
    ]

    async def description(_: Backend, __: web.Request) -> object:
        """This description."""
        return describe(routes)

    routes.append(Route("GET", "/openapi.json", "submitter", description))
    _HEALTHY.set_function(lambda: health() is None)
    api, access = web.Application(client_max_size=MAX_BODY_BYTES), Access(backend.settings)
    intake = Intake()
    api.add_routes(
        web.route(r.method, r.path, _serving(r, backend, access, intake)) for r in routes
    )
    return api


def _serving(route: Route, backend: Backend, access: Access, intake: Intake) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        if (refused := access.refusal(request, route.role)) is not None:
            return refused
        try:
            result = await intake.handle(request, partial(route.handler, backend))
        except web.HTTPRequestEntityTooLarge:
            return failure(413, f"a request has at most {MAX_BODY_BYTES} bytes")
        except Refusal as refusal:
            return failure(409 if refusal.conflict else 400, refusal.cause, refusal.field)
        except Unavailable as error:
            return failure(503, f"{error}; sending the same request again is safe")
        except redis.RedisError as error:
            return failure(503, backend.store.explain(error))
        if isinstance(result, web.StreamResponse):
            return result
        body = msgspec.json.encode(result)
        return failure(404, "none is stored") if body == b"null" else json_response(200, body)

    return serve


def _probe(path: str, check: Check, summary: str) -> Route:
    async def report(_: Backend, __: web.Request) -> object:
        return failure(503, trouble) if (trouble := check()) else {"status": "ok"}

    report.__doc__ = summary
    return Route("GET", path, "anyone", report)
