"""The cookies of signing in, which scripts cannot read."""

import math

from aiohttp import web

from trueward.agents.access.sessions import Cookies
from trueward.settings import Settings
from trueward.streams.durations import DAY

_BROWSER_SECONDS = 365 * DAY


def with_session(
    response: web.Response, settings: Settings, cookies: Cookies, *, secure: bool
) -> web.Response:
    lifetime = settings.access.session_lifetime
    set_cookie(response, f"{settings.name}-session", cookies.session, lifetime, secure)
    if cookies.browser:
        set_cookie(response, f"{settings.name}-browser", cookies.browser, _BROWSER_SECONDS, secure)
    return response


def set_cookie(response: web.Response, name: str, value: str, seconds: float, secure: bool) -> None:
    """Set a cookie. It is `Lax`, or a link or the OIDC provider's redirect would not carry it."""
    lasting = math.ceil(seconds)
    response.set_cookie(name, value, max_age=lasting, httponly=True, samesite="Lax", secure=secure)


def is_https(request: web.Request) -> bool:
    """Whether the browser uses HTTPS, even through a proxy. Lying harms only the caller."""
    headers = map(request.headers.get, ("Origin", "X-Forwarded-Proto", "Referer"))
    return request.secure or next(filter(None, headers), "").startswith("https")
