"""Routes for signing in and out. A session is a cookie that scripts cannot read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from typing import TypedDict, TypeVar

from aiohttp import web

from trueward.agents.access.admin import ChangeAccount
from trueward.agents.access.roles import AccountRole
from trueward.agents.access.sessions import Attempt, Cookies, Denied, Sessions
from trueward.agents.admin import Request
from trueward.agents.audit.calls import Call, calling
from trueward.api.access import ACCESS, Access
from trueward.api.cookies import is_https, with_session
from trueward.api.routes import CALLER, Routes, Service, failure, json_response
from trueward.settings import Settings
from trueward.streams.errors import Unavailable
from trueward.streams.events import read_fields

_MOST_WAITING = 32

T = TypeVar("T")

routes = Routes()


class SignIns:
    """Runs sign-ins one at a time, which bounds their CPU and keeps guesses from racing."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._thread, self._waiting = sessions, ThreadPoolExecutor(1), 0

    async def run(self, work: Callable[[Sessions], T]) -> T:
        if self._waiting >= _MOST_WAITING:
            raise Unavailable("too many sign-ins are waiting")
        call = Call(CALLER.get())

        def in_thread() -> T:
            with calling(call):
                return work(self._sessions)

        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, in_thread)
        finally:
            self._waiting -= 1


SIGN_INS = web.AppKey("sign-ins", SignIns)


def guard(api: web.Application, service: Service) -> Access:
    """Give an application what it needs to check callers and to sign them in."""
    api[ACCESS] = access = Access(service.settings, service.store)
    lifetime = service.settings.access.session_lifetime
    api[SIGN_INS] = SignIns(Sessions(service.store, access.credentials.tokens, lifetime))
    api.cleanup_ctx.append(access.in_background)
    return access


class Me(TypedDict):
    name: str
    role: AccountRole
    signed_in: bool
    has_password: bool


class Ways(TypedDict):
    open: bool
    oidc: bool


class Login(Request[None], kw_only=True):
    """In place of a password, a token or a key will do, with no name."""

    name: str = ""
    password: str


class NewPassword(Request[None], kw_only=True):
    current: str
    password: str


@routes.add("GET", "/v1/me")
async def me(_: Service, request: web.Request) -> Me:
    """Who makes this request, in which role, and whether by a session."""
    actor, session = CALLER.get(), request.app[ACCESS].session(request)
    role: AccountRole = "analyst" if actor.may("analyst") else "viewer"
    method = session.method if session and session.name == actor.name else None
    return {
        "name": actor.name,
        "role": "admin" if actor.may("operator") else role,
        "signed_in": method is not None,
        "has_password": method == "password",
    }


@routes.add("GET", "/v1/sign-in", "anyone")
async def ways(service: Service, request: web.Request) -> Ways:
    """Whether nobody needs to sign in, and whether OpenID Connect is offered."""
    await (credentials := request.app[ACCESS].credentials).catch_up()
    return {"open": credentials.is_open, "oidc": bool(service.settings.oidc.issuer)}


@routes.add("POST", "/v1/sign-in", "anyone", takes=Login)
async def sign_in(service: Service, request: web.Request) -> web.Response:
    """Start a session, and set its cookie. Too many failures get a 429."""
    login = Login.read(read_fields(await request.read()))
    attempt = _attempt(service.settings, request, login.name, login.password)
    return await _answer(service, request, lambda sessions: sessions.sign_in(attempt))


@routes.add("POST", "/v1/sign-out", "anyone")
async def sign_out(_: Service, request: web.Request) -> web.Response:
    """End this session."""
    name = request.app[ACCESS].cookie
    await request.app[SIGN_INS].run(lambda s: s.sign_out(request.cookies.get(name, "")))
    (response := json_response(200, b"{}")).del_cookie(name)
    return response


@routes.add("POST", "/v1/me/password", "viewer", takes=NewPassword)
async def change_password(service: Service, request: web.Request) -> web.Response:
    """Change one's own password. Every other session of the account ends."""
    asked, name = NewPassword.read(read_fields(await request.read())), CALLER.get().name
    attempt = _attempt(service.settings, request, name, asked.current)
    try:
        await request.app[SIGN_INS].run(lambda sessions: sessions.check_password(attempt))
    except Denied as denied:
        return _refusal(denied)
    await service.call(ChangeAccount(name=name, password=asked.password))
    return await _answer(service, request, lambda sessions: sessions.resume(name))


async def _answer(
    service: Service, request: web.Request, work: Callable[[Sessions], Cookies]
) -> web.Response:
    try:
        cookies = await request.app[SIGN_INS].run(work)
    except Denied as denied:
        return _refusal(denied)
    response = json_response(200, b"{}")
    return with_session(response, service.settings, cookies, secure=is_https(request))


def _refusal(denied: Denied) -> web.Response:
    response = failure(denied.status, denied.cause)
    if denied.wait:
        response.headers["Retry-After"] = str(denied.wait)
    return response


def _attempt(settings: Settings, request: web.Request, name: str, password: str) -> Attempt:
    browser = request.cookies.get(f"{settings.name}-browser", "")
    return Attempt(name, password, _address(settings, request), browser)


def _address(settings: Settings, request: web.Request) -> str:
    """The caller's address, for rate limits: the nearest hop that is not a trusted proxy.

    An IPv6 address counts as its /64, since anyone who has one has them all.
    """
    hops = ",".join([*request.headers.getall("X-Forwarded-For", ()), request.remote or ""])
    for hop in reversed(hops.split(",")):
        try:
            address = ip_address(hop.strip())
        except ValueError:
            break
        address = getattr(address, "ipv4_mapped", None) or address
        if not any(address in network for network in settings.access.trusted_proxies):
            return str(address if address.version == 4 else ip_network((address, 64), False))
    return request.remote or ""
