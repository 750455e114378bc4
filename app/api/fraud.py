"""Routes for operating the fraud pipeline."""

from typing import Any

from aiohttp import web

from trueward.agents.fraud.store.review_queue import LET_THROUGH, REVIEWS
from trueward.api.routes import Backend, Routes, body_of, whole_number
from trueward.service.fraud_admin import FraudAdmin

routes = Routes()


@routes.add("GET", "/v1/transactions/{id:.+}")
async def decision(backend: Backend, request: web.Request) -> object:
    """A stored decision, with its inputs, version, reasons and label."""
    return await FraudAdmin(backend).decision(request.match_info["id"])


@routes.add("GET", "/v1/fraud/activity")
async def activity(backend: Backend, request: web.Request) -> object:
    """Traffic, quality, scores and members' weights, for the span quarter-hour, day or month."""
    return await FraudAdmin(backend).activity(request.query.get("span", "day"))


@routes.add("GET", "/v1/fraud/model")
async def model(backend: Backend, _: web.Request) -> object:
    """The members' weights, and each numeric field's linear weight and ease of gaming."""
    return await FraudAdmin(backend).model()


@routes.add("GET", "/v1/fraud/policy")
async def policy(backend: Backend, _: web.Request) -> object:
    """The rules, thresholds, let-through share, pinned version and shadow."""
    return await FraudAdmin(backend).policy()


@routes.add("PATCH", "/v1/fraud/policy")
async def set_policy(backend: Backend, request: web.Request) -> object:
    """Replace the parts of the policy that the body names. Null resets one."""
    return await FraudAdmin(backend).change("set-policy", await body_of(request))


@routes.add("GET", "/v1/fraud/thresholds")
async def thresholds(backend: Backend, _: web.Request) -> object:
    """The thresholds in force, with the score that a capacity now comes to."""
    return await FraudAdmin(backend).thresholds()


@routes.add("GET", "/v1/fraud/lists")
async def lists(backend: Backend, _: web.Request) -> object:
    """The allow and block lists."""
    return await FraudAdmin(backend).lists()


@routes.add("POST", "/v1/fraud/lists/{list}")
async def enlist(backend: Backend, request: web.Request) -> object:
    """Put a `field`'s `values` on the allow or block list."""
    return await FraudAdmin(backend).change("enlist", await _entries(request))


@routes.add("POST", "/v1/fraud/lists/{list}/remove")
async def delist(backend: Backend, request: web.Request) -> object:
    """Take a `field`'s `values` off a list."""
    return await FraudAdmin(backend).change("delist", await _entries(request))


@routes.add("GET", "/v1/fraud/reviews")
async def reviews(backend: Backend, request: web.Request) -> object:
    """Reviews that await a verdict, the oldest first. Takes `limit` and `after`."""
    return await _page(backend, request, REVIEWS)


@routes.add("POST", "/v1/fraud/reviews/{id:.+}")
async def verdict(backend: Backend, request: web.Request) -> object:
    """Give a `verdict` of "fraud" or "honest", which becomes the label."""
    body = await body_of(request)
    return await FraudAdmin(backend).verdict(request.match_info["id"], body.get("verdict"))


@routes.add("GET", "/v1/fraud/let-through")
async def let_through(backend: Backend, request: web.Request) -> object:
    """Would-be declines that were let through, the oldest first. Takes `limit` and `after`."""
    return await _page(backend, request, LET_THROUGH)


@routes.add("GET", "/v1/fraud/versions")
async def versions(backend: Backend, _: web.Request) -> object:
    """The saved versions of the model."""
    return await FraudAdmin(backend).versions()


@routes.add("GET", "/v1/fraud/versions/{version}")
async def export(backend: Backend, request: web.Request) -> object:
    """Export a saved version, or `latest`."""
    version = request.match_info["version"]
    return await FraudAdmin(backend).export(
        None if version == "latest" else whole_number("version", version)
    )


@routes.add("POST", "/v1/fraud/versions")
async def import_(backend: Backend, request: web.Request) -> object:
    """Import an exported model, and score and learn with it."""
    return await FraudAdmin(backend).change("import", await body_of(request))


@routes.add("POST", "/v1/fraud/versions/{version}/roll-back")
async def roll_back(backend: Backend, request: web.Request) -> object:
    """Discard what has been learned since a saved version."""
    return await FraudAdmin(backend).change(
        "roll-back", whole_number("version", request.match_info["version"])
    )


@routes.add("POST", "/v1/fraud/erase-entity")
async def erase_entity(backend: Backend, request: web.Request) -> object:
    """Erase what is stored about the entity with a `field` and `value`."""
    return await FraudAdmin(backend).erase_entity(await body_of(request))


async def _entries(request: web.Request) -> dict[str, Any]:
    return await body_of(request) | {"list": request.match_info["list"]}


async def _page(backend: Backend, request: web.Request, name: str) -> object:
    limit = whole_number("limit", request.query.get("limit", "50"))
    return await FraudAdmin(backend).review_queue(name, request.query.get("after", ""), limit)
