"""Starts the child process, starts it again if it dies, and stops it."""

import asyncio
import gc
import logging
import multiprocessing
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from msgspec import msgpack

from trueward.api import forwarding
from trueward.api.routes import Status
from trueward.service import child, child_metrics
from trueward.service.health import WELL
from trueward.service.parts import Plan
from trueward.service.running import STOP_SECONDS
from trueward.streams.errors import OperatorError, Unavailable

_POLL_SECONDS, _STARTING_POLL_SECONDS = 0.5, 0.02
_RESTART_SECONDS = 1
_SAMPLES_SECONDS = 2

log = logging.getLogger(__name__)


class Supervisor:
    """Owns the child process. Make it before any thread, event loop or open connection.

    Attributes:
        status: The child's, as last heard.
        is_answering: False while the child is starting, dead, or silent for `stall_timeout`.
    """

    def __init__(self, folder: Path, groups: list[str]) -> None:
        """`folder` will hold the child's socket, so only this user may be able to enter it."""
        self.status = Status(forwarding.NO_CHILD, has_started=False, is_redis_down=False)
        self.is_answering = self.has_answered = False
        self._is_excused, self._started = False, asyncio.Event()
        self._socket, self._groups = folder / "socket", groups
        self._metrics = child_metrics.Combined()
        gc.freeze()  # Or the collector's marks would copy every page that the two share.
        # A fork shares what has been imported, which saves seconds and most of the memory.
        self._start("fork" if sys.platform == "linux" else "spawn")

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    @asynccontextmanager
    async def running(self, plan: Plan) -> AsyncIterator[asyncio.Task[None]]:
        """Supervise the child in a task, which ends at a fault that only an operator can cure."""
        connector = aiohttp.UnixConnector(str(self._socket), limit=0)
        unlimited = aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(connector=connector, timeout=unlimited) as self._session:
            self._task = asyncio.create_task(self._supervise(plan))
            try:
                yield self._task
            finally:
                self.stop()
                await asyncio.to_thread(self._process.join, 3 * STOP_SECONDS)

    def stop(self) -> None:
        """Have the child begin to stop."""
        self._task.cancel()
        self._process.terminate()

    def excuse(self) -> None:
        """Report the child as healthy until its first start, and let its requests wait for that."""
        self._is_excused = True

    async def forward(self, _: object, request: web.Request) -> web.Response:
        if self._is_excused:
            await self._started.wait()
        if not self.is_answering:
            raise Unavailable(self.status.trouble)
        return await forwarding.forward(self._session, request)

    async def metrics(self) -> child_metrics.Combined:
        """The metrics of both processes. A child that is busy counts as it was last seen."""
        with suppress(aiohttp.ClientError, TimeoutError):
            samples = await self._ask(child.SAMPLES, child_metrics.Samples, _SAMPLES_SECONDS)
            self._metrics.latest = samples
        return self._metrics

    def _start(self, method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=child.main, args=(theirs, self._socket, self._groups)
        )
        self._process.start()
        theirs.close()

    async def _supervise(self, plan: Plan) -> None:
        while True:
            has_answered, error = await self._watch(plan), None
            with suppress(EOFError, OSError):
                error = self._pipe.recv()
            cause = error or f"it ended with status {self._process.exitcode}"
            # One that cannot start again, as while Redis is down, must not stop the payments.
            if not self.has_answered or (error and has_answered):
                raise OperatorError(error or f"The child process could not start: {cause}.")
            log.warning("Starting the child process again: %s", cause)
            self._metrics.child_ended()
            await asyncio.sleep(_RESTART_SECONDS)
            self._start("spawn")  # There are threads by now.

    async def _watch(self, plan: Plan) -> bool:
        """Poll the child's status until it ends. Returns whether it ever answered."""
        has_answered = False
        with suppress(OSError):
            await asyncio.to_thread(self._pipe.send, plan)
        while self._process.is_alive():
            try:
                status = await self._ask(child.STATUS, Status, plan.settings.stall_timeout)
                has_answered = self.has_answered = self.is_answering = True
            except (aiohttp.ClientError, TimeoutError):
                status, self.is_answering = Status(forwarding.NO_CHILD, False, False), False
            if status.has_started:
                self._is_excused = False
                self._started.set()
            self.status = status._replace(has_started=status.has_started or self.status.has_started)
            if self._is_excused:
                self.status, self.is_answering = WELL, True
            await asyncio.sleep(_POLL_SECONDS if status.has_started else _STARTING_POLL_SECONDS)
        self.status, self.is_answering = self.status._replace(trouble=forwarding.NO_CHILD), False
        return has_answered

    async def _ask(self, path: str, type_: Any, seconds: float) -> Any:
        async with asyncio.timeout(seconds), self._session.get(f"http://child{path}") as answer:
            return msgpack.decode(await answer.read(), type=type_)
