"""Routes for private releases and strategy-proof decisions."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from trueward.agents.privacy.terms import Terms
from trueward.agents.reports.events import read_project
from trueward.api.routes import Backend, Routes, body_of
from trueward.releases import continual, deciding, planner, releasing
from trueward.releases.site import Site
from trueward.releases.sources import InMemory
from trueward.releases.statement import change_budget, describe_budget
from trueward.streams.errors import Refusal
from trueward.streams.validation import validated

routes = Routes()


@routes.add("GET", "/v1/budget")
async def budget(backend: Backend, _: web.Request) -> object:
    """The privacy budget, what was spent from it, and what that lets an attacker learn."""
    return await backend.read(describe_budget)


@routes.add("PUT", "/v1/budget")
async def set_budget(backend: Backend, request: web.Request) -> object:
    """Set the budget's `epsilon` and `delta`. What was spent stays spent."""
    return await backend.read(change_budget, validated(Terms, await body_of(request)))


@routes.add("POST", "/v1/releases/{kind}")
async def release(backend: Backend, request: web.Request) -> object:
    """Pay for and release a statistic or a model. A repeat of its `Idempotency-Key` is free."""
    options = await body_of(request)
    if key := request.headers.get("Idempotency-Key"):
        options = {"key": key} | options
    data, asked = _data(options), releasing.read_request(request.match_info["kind"], options)

    def is_awaited() -> bool:
        return (transport := request.transport) is not None and not transport.is_closing()

    return await _at_site(backend, partial(releasing.release, is_awaited=is_awaited), asked, data)


@routes.add("POST", "/v1/plans/{kind}")
async def plan(_: Backend, request: web.Request) -> object:
    """The rows that a private mean or covariance needs. It costs nothing."""
    return planner.plan(request.match_info["kind"], **await body_of(request))


@routes.add("GET", "/v1/series")
async def series(backend: Backend, _: web.Request) -> object:
    """The continual releases, each with its latest value."""
    return await _at_site(backend, continual.describe)


@routes.add("PUT", "/v1/series/{name}")
async def start_series(backend: Backend, request: web.Request) -> object:
    """Pay for and start a series. A repeat is free."""
    return await _at_site(backend, continual.start, await body_of(request) | request.match_info)


@routes.add("DELETE", "/v1/series/{name}")
async def stop_series(backend: Backend, request: web.Request) -> object:
    """Stop a continual release. Nothing is refunded."""
    return await _at_site(backend, continual.stop, request.match_info["name"])


@routes.add("POST", "/v1/choices/{kind}")
async def decide(backend: Backend, request: web.Request) -> object:
    """Make a strategy-proof decision (between, shared or threshold) from `rows` or `stored`."""
    options = await body_of(request)
    if options.get("predictions") is not None:
        options["predictions"] = _table("predictions", options["predictions"])
    kind = request.match_info["kind"]
    return await _at_site(backend, deciding.decide, kind, _data(options), options)


@routes.add("GET", "/v1/choices")
async def decisions(backend: Backend, _: web.Request) -> object:
    """The latest strategy-proof decisions, with their draws, the newest first."""
    return await backend.read(deciding.recorded)


def _data(options: dict[str, Any]) -> InMemory | releasing.Stored:
    """Takes the data out of the options. A request can never name a file."""
    if ("rows" in options) == ("stored" in options):
        raise Refusal(None, "give either `rows` or `stored`")
    if "rows" in options:
        return _table("rows", options.pop("rows"))
    return releasing.Stored(
        options.pop("stored"), read_project({"project": options.pop("project", None)})
    )


def _table(field: str, rows: object) -> InMemory:
    if not isinstance(rows, list):
        raise Refusal(field, "must be a list of objects")
    return InMemory(rows, "a request")


async def _at_site(backend: Backend, work: Callable[..., object], *arguments: object) -> object:
    """Off the event loop, which is busy scoring."""
    loop = asyncio.get_running_loop()

    def ask(kind: str, body: object) -> Any:
        return asyncio.run_coroutine_threadsafe(backend.answer(kind, body), loop).result()

    return await asyncio.to_thread(work, Site(backend.settings, backend.store, ask), *arguments)
