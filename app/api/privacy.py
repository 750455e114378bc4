"""Routes for private releases and strategy-proof decisions."""

from collections.abc import Iterable
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel, create_model

from trueward.agents.privacy import admin
from trueward.agents.privacy.choices import Choice
from trueward.agents.reports.events import read_project
from trueward.api.bodies import MAX_TABLE_VALUES, read_object
from trueward.api.routes import Routes, Service
from trueward.releases import deciding, planner, releasing
from trueward.releases.sources import InMemory
from trueward.streams.errors import Refusal

routes = Routes()
routes.expose("GET", "/v1/budget", admin.GetBudget)
routes.expose("PUT", "/v1/budget", admin.SetBudget, body="terms")
routes.expose("GET", "/v1/series", admin.ListSeries)
routes.expose("PUT", "/v1/series/{name}", admin.StartSeries, body="series")
routes.expose("DELETE", "/v1/series/{name}", admin.StopSeries)
routes.expose("GET", "/v1/choices", admin.ListChoices)


class _Data(BaseModel):
    rows: list[dict[str, str | float | bool | None]] | None = None
    stored: Literal["transactions", "reports"] | None = None
    project: str | int | None = None


def _with_data(kinds: Iterable[type[BaseModel]]) -> tuple[type[BaseModel], ...]:
    """The bodies, for the OpenAPI document: each kind's options, with the data beside them."""
    return tuple(create_model(kind.__name__, __base__=(_Data, kind)) for kind in kinds)


@routes.add("POST", "/v1/releases/{kind}", takes=_with_data(releasing.KINDS.values()))
async def release(service: Service, request: web.Request) -> releasing.Released:
    """Pay for and release a statistic or a model. A repeat of its `Idempotency-Key` is free."""
    options = read_object(await request.read(), MAX_TABLE_VALUES)
    if key := request.headers.get("Idempotency-Key"):
        options = {"key": key} | options
    data, asked = _data(options), releasing.read_release(request.match_info["kind"], options)

    def is_awaited() -> bool:
        return (transport := request.transport) is not None and not transport.is_closing()

    return await service.call(releasing.MakeRelease(asked, data, is_awaited=is_awaited))


@routes.add("POST", "/v1/plans/{kind}", "viewer", takes=planner.SampleSizeQuestion)
async def plan(_: Service, request: web.Request) -> planner.SampleSize:
    """The rows that a private mean or covariance needs. It costs nothing."""
    return planner.plan(request.match_info["kind"], **read_object(await request.read()))


@routes.add("POST", "/v1/choices/{kind}", takes=_with_data(deciding.KINDS.values()))
async def decide(service: Service, request: web.Request) -> Choice:
    """Make a strategy-proof decision (between, shared or threshold) from `rows` or `stored`."""
    options = read_object(await request.read(), MAX_TABLE_VALUES)
    if options.get("predictions") is not None:
        options["predictions"] = _table("predictions", options["predictions"])
    kind = request.match_info["kind"]
    return await service.call(deciding.MakeChoice(kind, _data(options), options))


def _data(options: dict[str, Any]) -> InMemory | releasing.Stored:
    """Remove the `rows` or `stored` from the options, as data. A request can never name a file."""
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
