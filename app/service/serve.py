"""Puts a running service together: embedded, or as a Kafka worker."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import uvloop
from aiohttp import web

from trueward.agents.fraud.warm_up import warm_up, warm_up_scoring
from trueward.agents.groups import FRAUD
from trueward.agents.second_compiler import SecondCompiler, for_fraud
from trueward.api.routes import Service
from trueward.api.server import create_api
from trueward.service import deployment, running
from trueward.service.health import Health
from trueward.service.payments import Payments
from trueward.service.supervisor import Supervisor
from trueward.settings import Settings
from trueward.streams.errors import OperatorError
from trueward.streams.redis.local_server import socket_folder

Beside = Callable[[str], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


def run(settings: Settings, beside: Beside | None = None) -> None:
    """Serve until a signal or a fault.

    `beside` is run with the service's URL, and the service stops when it returns.
    """
    # The child is sent the settings, and their class is made anew for each file.
    settings = Settings.model_construct(settings.model_fields_set, **dict(settings))
    driver = running.driver(settings)
    compiler = for_fraud() if FRAUD in settings.groups else None
    if compiler:
        warm_up_scoring(settings.fraud)  # Before the child starts, which would take a core from it.
        compiler.stand_down()
    with socket_folder() as folder:
        child = Supervisor(folder, settings.groups)
        try:
            uvloop.run(_serve(settings, driver, child, compiler, beside))
        finally:
            child.kill()


async def _serve(
    settings: Settings,
    driver: Any,
    child: Supervisor,
    compiler: SecondCompiler | None,
    beside: Beside | None,
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        plan, store, jobs = await driver.prepare(settings, stack)
        supervising = await stack.enter_async_context(child.running(plan))
        # Callers can wait for the rest of the kernels, each by itself. A Kafka reader cannot.
        is_early = bool(compiler and compiler.has_started and not settings.kafka and not beside)
        if is_early:
            child.excuse()
            await asyncio.to_thread(warm_up_scoring, plan.settings.fraud)  # It may have new roles.
        elif FRAUD in settings.groups:
            await asyncio.to_thread(warm_up)
        parts = await driver.parts_of(FRAUD, plan, store, stack)
        for engine in parts.engines:
            engine.is_cold = is_early
        parts.jobs += jobs
        relay, tasks = await running.start(parts, stack)
        tasks += supervising, asyncio.create_task(stop.wait())
        stack.callback(child.stop)  # So that the two wind down side by side.
        status = Health(parts, relay, child).status
        while not (child.has_answered if settings.kafka else status().has_started):
            if await running.until_one_ends(tasks, 0.01):
                return
        payments = Payments(next(iter(parts.engines), None), relay)
        answering = payments.submit, parts.dead_letters, status, payments.provisional, child.metrics
        app = create_api(Service(plan.settings, store, *answering), child.forward)
        url = await stack.enter_async_context(_listening(app, settings))
        log.info("Listening on %s", url)
        if beside:
            tasks.append(asyncio.create_task(beside(url)))
        if is_early:
            stack.callback(payments.note_warm)  # Or a stop would wait for held requests.
            while compiler and compiler.is_running:
                if await running.until_one_ends(tasks, 0.1):
                    return
            await asyncio.to_thread(warm_up)
            payments.note_warm()
        await running.until_one_ends(tasks)


@asynccontextmanager
async def _listening(app: web.Application, settings: Settings) -> AsyncIterator[str]:
    async with running.runner_of(app) as runner, AsyncExitStack() as stack:
        tls = settings.tls.for_server()
        try:
            await web.TCPSite(runner, settings.host, settings.port, ssl_context=tls).start()
        except OSError as error:
            raise OperatorError(f"Cannot listen: {error.strerror}. Try another --port.") from None
        url = settings.tls.url(settings.host, runner.addresses[0][1])
        if not settings.kafka:
            address = settings.data_dir / deployment.ADDRESS_FILE
            address.write_text(url)
            stack.callback(address.unlink, missing_ok=True)
        yield url
