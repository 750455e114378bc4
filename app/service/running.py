"""What the parent and child processes both do: run an engine, and listen."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import Any

from aiohttp import web

from trueward.agents.groups import group_of
from trueward.service.parts import Parts
from trueward.settings import Settings
from trueward.streams.redis.relay import Relay
from trueward.streams.runtime.engine import Engine

STOP_SECONDS = 15
_TURN_SECONDS = 0.001  # How long the event loop waits for the GIL, each time that a thread has it.
_READ_BYTES = 2**16  # A connection buffers twice this of a body that waits its turn.

Tasks = list[asyncio.Task[Any]]


def driver(settings: Settings) -> Any:
    """The module with `prepare` and `parts_of` for this kind of service."""
    return import_module("trueward.service." + ("kafka_parts" if settings.kafka else "parts"))


async def start(parts: Parts, stack: AsyncExitStack) -> tuple[Relay, Tasks]:
    """Start the relay, the engines and the jobs. Tasks in the returned list end with the stack."""
    gc.freeze()
    sys.setswitchinterval(_TURN_SECONDS)
    relay = Relay(parts.store, group_of, parts.engines)
    await stack.enter_async_context(relay.listening())
    tasks = [asyncio.create_task(job()) for job in (*(e.run for e in parts.engines), *parts.jobs)]
    stack.push_async_callback(_wind_down, parts.engines, tasks)
    return relay, tasks


async def until_one_ends(tasks: Tasks, timeout: float | None = None) -> bool:
    done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()
    return bool(done)


@asynccontextmanager
async def runner_of(app: web.Application) -> AsyncIterator[web.AppRunner]:
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=STOP_SECONDS, read_bufsize=_READ_BYTES
    )
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()


async def _wind_down(engines: list[Engine], tasks: Tasks) -> None:
    """Let the engines finish and deliver, and only then leave the consumer groups."""
    for engine in engines:
        engine.stop()
    if engines:
        await asyncio.wait(tasks[: len(engines)], timeout=STOP_SECONDS)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
