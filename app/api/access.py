"""Decides who may make a request.

With no accounts, keys or tokens, that is any program on this machine, but no foreign web page.
"""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache

from aiohttp import web
from yarl import URL

from trueward.agents.access.directory import KEY_PREFIX, Session
from trueward.agents.access.roles import Actor, Role, Via
from trueward.agents.audit.entries import redact_fields
from trueward.agents.audit.retention import expiring
from trueward.api.credentials import Credentials
from trueward.api.routes import Route, failure
from trueward.settings import Settings, is_loopback
from trueward.streams.errors import OperatorError
from trueward.streams.redis.store import RedisStore, StoreError

LOCAL, UNKNOWN = "local:anyone", "unknown:caller"

_NEEDS = {
    "submitter": "a submitter's token, or a key with the scope submit",
    "viewer": "a viewer's role, or a key with the scope read",
    "analyst": "an analyst's role, or a key with the scope review",
    "operator": "an operator's token, an admin's role, or a key with the scope admin",
}


class Access:
    """Finds out who is calling, and whether their role allows the route."""

    def __init__(self, settings: Settings, store: RedisStore) -> None:
        try:
            self.credentials = Credentials(settings, store)
            self._expire = expiring(
                store, settings.access.audit_retention, settings.accept_deletion
            )
            redact_fields(store, (*settings.fraud.entities, *settings.fraud.personal))
        except StoreError as error:
            raise OperatorError(f"Cannot use Redis: {error}") from None
        if self.credentials.is_open and not is_loopback(settings.host):
            raise OperatorError(
                "An address other than loopback needs TRUEWARD_OPERATOR_TOKEN, "
                "TRUEWARD_SUBMIT_TOKEN, or an account from `trueward accounts add`."
            )
        self.cookie = f"{settings.name}-session"  # Cookies take no notice of ports.
        public = settings.access.public_url
        self._public_origin = str(URL(public).origin()) if public else None

    async def in_background(self, _: web.Application) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(job()) for job in (self.credentials.follow, self._expire)]
        yield
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def admit(self, request: web.Request, route: Route) -> Actor | web.Response:
        """Returns the caller if they may use the route, and otherwise the response that refuses
        them."""
        if route.role == "anyone" and route.method == "GET":
            return Actor(UNKNOWN, _via(request), ())
        actor = self._actor(request)
        # Events never wait for Redis here. Any other request sees every change made before it.
        if not actor or route.role != "submitter":
            await self.credentials.catch_up()
            actor = self._actor(request)
        if not self._is_own_site(request):
            return failure(403, "requests from other sites are refused")
        if route.role == "anyone":
            return Actor(UNKNOWN, _via(request), ())
        # What describes the API is no secret from those who may read its data.
        if actor and (actor.may(route.role) or (_is_description(route) and actor.may("viewer"))):
            return actor
        return self._refusal(request, actor, route.role)

    def session(self, request: web.Request) -> Session | None:
        return self.credentials.session(request.cookies.get(self.cookie, ""))

    def _actor(self, request: web.Request) -> Actor | None:
        """The caller, if known. A session wins over a password that the browser has remembered."""
        headers, credentials = request.headers, self.credentials
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        may_have_session = (scheme := scheme.lower()) != "bearer" and "Cookie" in headers
        if may_have_session and (session := self.session(request)):
            return Actor(session.name, "page", (session.role,))
        if scheme == "basic":  # Any name will do.
            with suppress(ValueError):
                token = b64decode(token).decode().partition(":")[2]
        if (token := token.strip()) and (holder := credentials.holder(token)):
            return Actor(holder[0], _via(request), holder[1])
        if credentials.is_open and not token.startswith(KEY_PREFIX):
            return Actor(LOCAL, _via(request))
        return None

    def _is_own_site(self, request: web.Request) -> bool:
        headers = request.headers
        is_visit = request.path == "/" and headers.get("Sec-Fetch-Mode") == "navigate"
        site = "none" if is_visit else headers.get("Sec-Fetch-Site", "none")
        origin = None if (sent := headers.get("Origin")) == self._public_origin else sent
        return _is_own_site(request.host, origin, site, self.credentials.is_open)

    def _refusal(self, request: web.Request, actor: Actor | None, needed: Role) -> web.Response:
        is_browser = _via(request) == "page"
        if request.path == "/" and "text/html" in request.headers.get("Accept", ""):
            return web.Response(status=303, headers={"Location": "sign-in"})
        if actor:
            return failure(403, f"this needs {_NEEDS[needed]}")
        if self.cookie in request.cookies and not self.credentials.is_current:
            return failure(503, "Redis is not answering, so the session cannot be checked")
        response = failure(401, "sign in, or send a valid key, as in `Authorization: Bearer KEY`")
        # Asked for Basic, a browser would show its own dialog in place of our page.
        scheme = "Bearer" if is_browser else "Basic"
        response.headers["WWW-Authenticate"] = f'{scheme} realm="Trueward: the password is a token"'
        return response


ACCESS = web.AppKey("access", Access)


def _is_description(route: Route) -> bool:
    return route.method == "GET" and route.role == "submitter"


def _via(request: web.Request) -> Via:
    return "page" if request.headers.get("User-Agent", "").startswith("Mozilla/") else "api"


@lru_cache(maxsize=64)
def _is_own_site(host: str, origin: str | None, site: str, must_be_loopback: bool) -> bool:
    """Whether a request comes from the console's own pages, or from no page at all.

    A browser reaches loopback, and sends a remembered password, for any page that it has open. Such
    a page gives itself away by its origin or, if it has rebound its name, by the host.
    """
    try:
        is_local = is_loopback(URL(f"http://{host}").host or "")
    except ValueError:
        return False
    is_same = origin in (None, f"http://{host}", f"https://{host}")
    return is_same and site in ("none", "same-origin") and (is_local or not must_be_loopback)
