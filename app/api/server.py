"""Puts the routes together, and turns what their handlers return or raise into responses."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from trueward import dashboard
from trueward.agents.access.roles import Actor
from trueward.agents.admin import encode
from trueward.agents.groups import CROWD, group_of
from trueward.api import (
    crowd,
    events,
    experts,
    forwarding,
    fraud,
    incidents,
    people,
    privacy,
    sign_in,
    single_sign_on,
    system,
)
from trueward.api.backpressure import Backpressure
from trueward.api.openapi import describe
from trueward.api.routes import CALLER, Route, Routes, Service, failure, json_response, try_again
from trueward.api.routes import Handler as RouteHandler
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.redis.store import StoreError

MAX_BODY_BYTES = 16 * 2**20
_STRANGERS_BYTES = 16 * 2**10

_Admit = Callable[[web.Request, Route], Awaitable[Actor | web.Response]]

_PIPELINES = events, fraud, crowd, experts, privacy
_OTHERS = people, sign_in, single_sign_on, system, incidents, dashboard

routes = Routes(route for part in (*_PIPELINES, *_OTHERS) for route in part.routes)


@routes.add("GET", "/openapi.json", "submitter")
async def description(_: Service, __: web.Request) -> dict[str, Any]:
    """This description."""
    return openapi_document()


@cache
def openapi_document() -> dict[str, Any]:
    return describe(routes)


def is_forwarded(route: Route) -> bool:
    """Whether the child process answers it."""
    takes_reports = route in events.routes and group_of(route.path.removeprefix("/v1/")) == CROWD
    is_trial = route.path.endswith("/try")
    return takes_reports or is_trial or route in (*crowd.routes, *experts.routes, *privacy.routes)


def create_api(service: Service, forward: RouteHandler) -> web.Application:
    api = web.Application(client_max_size=MAX_BODY_BYTES)
    access = sign_in.guard(api, service)
    # Bodies that wait for the child must take no room from payments.
    backpressure, of_child = Backpressure(), Backpressure()
    monitor = incidents.IncidentMonitor(service)
    for route in routes:
        serve = _serving(route, service, access.admit, backpressure, is_final=True)
        if is_forwarded(route):
            served = route._replace(handler=forward)
            serve = _serving(served, service, access.admit, of_child, is_final=False)
        handler = monitor.counting(route, serve)
        api.add_routes([web.route(route.method, route.path, handler)])
    api.cleanup_ctx.append(monitor.running)
    api.on_cleanup.append(lambda _: service.close())
    return api


def create_child_api(service: Service) -> web.Application:
    api, backpressure = web.Application(client_max_size=MAX_BODY_BYTES), Backpressure()
    for route in filter(is_forwarded, routes):
        serve = _serving(route, service, forwarding.admit, backpressure, is_final=True)
        api.add_routes([web.route(route.method, route.path, serve)])
    api.on_cleanup.append(lambda _: service.close())
    return api


def _serving(
    route: Route, service: Service, admit: _Admit, backpressure: Backpressure, is_final: bool
) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        if not isinstance(caller := await admit(request, route), Actor):
            return caller
        CALLER.set(caller)
        if is_final and "-" in request.match_info.values():
            request = _with_path_from_query(request)
        try:
            if route.role == "anyone":  # A stranger's body must take no room from payments.
                request = request.clone(client_max_size=_STRANGERS_BYTES)
                result = await route.handler(service, request)
            else:
                result = await backpressure.handle(request, partial(route.handler, service))
        except web.HTTPRequestEntityTooLarge:
            return failure(413, f"a request has at most {request.client_max_size} bytes")
        except Refusal as refusal:
            return failure(409 if refusal.conflict else 400, refusal.cause, refusal.field)
        except Unavailable as error:
            return failure(503, try_again(error))
        except StoreError as error:
            return failure(503, service.store.explain(error))
        if type(result) is web.Response or isinstance(result, web.StreamResponse):  # An ABC: slow.
            return result
        if result is None:
            return failure(404, "none is stored")
        return json_response(200, encode(result))

    return serve


def _with_path_from_query(request: web.Request) -> web.Request:
    """The request with each `-` in its path replaced from the query: `/v1/transactions/-?id=..`.

    Browsers and proxies would rewrite an id such as `..` in a path.
    """
    parts = request.match_info
    moved = {n: request.query[n] for n, part in parts.items() if part == "-" and n in request.query}
    parts.update(moved)
    return request.clone(rel_url=request.rel_url.without_query_params(*moved))
