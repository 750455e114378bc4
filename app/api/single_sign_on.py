"""The routes that take a browser to the OpenID Connect provider, and back."""

import logging
import re
from urllib.parse import quote, unquote

from aiohttp import web

from trueward.agents.access.directory import read_name
from trueward.agents.access.sessions import Denied
from trueward.api.cookies import is_https, set_cookie, with_session
from trueward.api.routes import Routes, Service
from trueward.api.sign_in import SIGN_INS
from trueward.settings import Settings
from trueward.streams.errors import Unavailable
from trueward.streams.redis.store import StoreError

_FLOW_SECONDS = 600

log = logging.getLogger(__name__)
routes = Routes()


@routes.add("GET", "/sign-in/oidc", "anyone")
async def to_provider(service: Service, request: web.Request) -> web.Response:
    """Send a browser to the OpenID Connect provider. It comes back to `next`, such as `#/fraud`."""
    from trueward.api import oidc  # Slow to load, and few need it.

    if not (settings := service.settings).oidc.issuer:
        return _redirect("../sign-in")
    flow = oidc.Flow(settings.oidc, callback := _callback(settings, request))
    try:
        response = _redirect(await flow.start())
    except oidc.FAILURES as error:
        log.warning("The OpenID Connect provider cannot be used: %s", error)
        return _redirect("../sign-in?error=provider")
    kept = ":".join(
        quote(part, "")
        for part in (flow.secret, callback, _fragment(request.query.get("next", "")))
    )
    set_cookie(response, f"{settings.name}-oidc", kept, _FLOW_SECONDS, callback.startswith("https"))
    return response


@routes.add("GET", "/sign-in/oidc/callback", "anyone")
async def from_provider(service: Service, request: web.Request) -> web.Response:
    """Where the provider sends a browser back. Register it there as the redirect URI."""
    settings = service.settings
    try:
        response = await _finish(settings, request)
    except (Denied, Unavailable, StoreError) as error:
        cause = error.field if isinstance(error, Denied) else "unavailable"
        response = _redirect(f"../../sign-in?error={cause or 'role'}")
    response.del_cookie(f"{settings.name}-oidc")
    return response


async def _finish(settings: Settings, request: web.Request) -> web.Response:
    from trueward.api import oidc

    kept = list(map(unquote, request.cookies.get(f"{settings.name}-oidc", "").split(":")))
    flow = oidc.Flow(settings.oidc, kept[1], kept[0]) if len(kept) == 3 else None
    if not settings.oidc.issuer or not flow or request.query.get("state") != flow.state:
        raise Denied(400, "this browser did not start this sign-in", "expired")
    if "code" not in request.query:
        raise Denied(403, "the provider refused", "refused")
    try:
        name, is_verified, role = await flow.finish(request.query["code"])
        name = read_name(name)
    except oidc.FAILURES as error:
        log.warning("A sign-in through OpenID Connect failed: %s", error)
        raise Denied(502, "the provider's answer cannot be used", "provider") from None
    signing_in = request.app[SIGN_INS].run(lambda s: s.sign_in_vouched(name, is_verified, role))
    response = _redirect(f"../../{_fragment(kept[2])}")
    return with_session(response, settings, await signing_in, secure=kept[1].startswith("https"))


def _callback(settings: Settings, request: web.Request) -> str:
    own = f"{'https' if is_https(request) else 'http'}://{request.host}"
    return f"{(settings.access.public_url or own).rstrip('/')}/sign-in/oidc/callback"


def _fragment(place: str) -> str:
    """The place if it is a page of the console, or else nothing: never redirect elsewhere."""
    return place if re.fullmatch(r"#/[!-~]{0,1000}", place) else ""


def _redirect(place: str) -> web.Response:
    return web.Response(status=303, headers={"Location": place, "Cache-Control": "no-store"})
