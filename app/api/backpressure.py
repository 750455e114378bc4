"""Keeps the bodies of the requests under way within a fixed amount of memory."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import hdrs, web

from trueward.streams.errors import Unavailable

MAX_HELD_BYTES = 64 * 2**20
READ_SECONDS = 30
_REQUEST_BYTES = 16 * 2**10  # What a request costs besides its body.
_UNSIZED_READERS = 4

_Handler = Callable[[web.Request], Awaitable[object]]


class Backpressure:
    """Counts the bytes of the requests under way, and admits another only if there is room."""

    def __init__(self) -> None:
        self._held = 0
        self._unsized = asyncio.Semaphore(_UNSIZED_READERS)

    async def handle(self, request: web.Request, handler: _Handler) -> object:
        """Run the handler if there is room for the body, which is otherwise left unread."""
        if not request.body_exists:
            return await handler(request)
        size = None if hdrs.CONTENT_ENCODING in request.headers else request.content_length
        if size is None or size > _REQUEST_BYTES:
            # aiohttp keeps a connection's last request until the next, so a copy has the body.
            request = request.clone()
        if size is None:
            async with self._unsized:
                size = len(await _read(request))
        elif size > request.client_max_size:
            raise web.HTTPRequestEntityTooLarge(request.client_max_size, size)
        size += _REQUEST_BYTES
        if self._held + size > MAX_HELD_BYTES:
            raise Unavailable("too many bytes are waiting")
        self._held += size
        try:
            if not request.content.is_eof():
                await _read(request)
            return await handler(request)
        finally:
            self._held -= size


async def _read(request: web.Request) -> bytes:
    """Read the body within a time limit, so that a stalled sender gives up its room."""
    try:
        async with asyncio.timeout(READ_SECONDS):
            return await request.read()
    except TimeoutError:
        raise Unavailable(f"the body took over {READ_SECONDS} seconds to come") from None
