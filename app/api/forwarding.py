"""Passes requests on to the child process, which does all that might hold up a payment."""

import asyncio
from io import BytesIO

import aiohttp
import msgspec
from aiohttp import hdrs, web
from yarl import URL

from trueward.agents.access.roles import Actor
from trueward.api.routes import CALLER, Route
from trueward.streams.errors import Unavailable

NO_CHILD = "the process for crowds and releases is not answering"

_CALLER = "Trueward-Caller"
_PASSED_ON = hdrs.CONTENT_TYPE, hdrs.CONTENT_DISPOSITION, hdrs.RETRY_AFTER, "Idempotency-Key"
_LOOK_SECONDS = 0.02


async def forward(child: aiohttp.ClientSession, request: web.Request) -> web.Response:
    """Pass a request to the child without parsing its body. Give up if the caller hangs up."""
    exchange = asyncio.create_task(_exchange(child, request, await request.read()))
    try:
        while (transport := request.transport) and not transport.is_closing():
            if (await asyncio.wait([exchange], timeout=_LOOK_SECONDS))[0]:
                return exchange.result()
        raise Unavailable("the caller has gone")
    except aiohttp.ClientError:
        raise Unavailable(NO_CHILD) from None
    finally:
        exchange.cancel()


async def _exchange(
    child: aiohttp.ClientSession, request: web.Request, body: bytes
) -> web.Response:
    headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
    headers[_CALLER] = msgspec.msgpack.encode(CALLER.get()).hex()
    url = URL(f"http://child{request.rel_url.raw_path_qs}", encoded=True)
    data = BytesIO(body) if body else None  # A stream is sent in parts.
    async with child.request(request.method, url, data=data, headers=headers) as answer:
        headers = {name: answer.headers[name] for name in _PASSED_ON if name in answer.headers}
        return web.Response(status=answer.status, body=await answer.read(), headers=headers)


async def admit(request: web.Request, _: Route) -> Actor:
    """The caller whom the parent has admitted. Nobody else can reach the child's socket."""
    return msgspec.msgpack.decode(bytes.fromhex(request.headers[_CALLER]), type=Actor)
