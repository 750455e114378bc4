"""Routes of the experts pipeline, and of alarms."""

from aiohttp import web

from trueward.agents.alarms.monitor import recent_alarms
from trueward.agents.experts import admin
from trueward.agents.reports.events import read_project
from trueward.api.routes import Backend, Routes, whole_number
from trueward.streams.errors import Refusal

_MOST_EXPERTS = 10_000

routes = Routes()


def _project(backend: Backend, request: web.Request) -> tuple[int, str]:
    return backend.store.shard_count, read_project(request.query)


@routes.add("GET", "/v1/experts")
async def experts(backend: Backend, request: web.Request) -> object:
    """A project's heaviest experts, with regrets and bounds."""
    if (limit := whole_number("limit", request.query.get("limit", "100"))) > _MOST_EXPERTS:
        raise Refusal("limit", f"must be a whole number, {_MOST_EXPERTS} at most")
    return await backend.read(admin.describe_experts, *_project(backend, request), limit)


@routes.add("GET", "/v1/experts/history")
async def history(backend: Backend, request: web.Request) -> object:
    """A project's weights and regret over time."""
    return await backend.read(admin.describe_history, *_project(backend, request))


@routes.add("GET", "/v1/forecasts/{task:.+}")
async def forecast(backend: Backend, request: web.Request) -> object:
    """A task's combined forecast."""
    task = request.match_info["task"]
    return await backend.read(admin.describe_forecast, *_project(backend, request), task)


@routes.add("GET", "/v1/alarms")
async def alarms(backend: Backend, request: web.Request) -> object:
    """The alarms that are kept, the newest first."""
    return await backend.read(recent_alarms, backend.store.shard_count)
