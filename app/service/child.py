"""The child process, which runs the crowd group and private releases.

A thread would share the GIL with payments, and a kernel, a sort or an import can hold it for
seconds. The child answers HTTP on a private socket, to which its parent forwards requests.
"""

import asyncio
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import uvloop
from aiohttp import web
from msgspec import msgpack

from trueward import process
from trueward.agents.groups import CROWD
from trueward.agents.warm_up import warm_up
from trueward.agents.worker_stats import SERVICE_PID
from trueward.api.routes import Service
from trueward.api.server import create_child_api
from trueward.service import child_metrics, deployment, running
from trueward.service.health import Health
from trueward.service.parts import Plan
from trueward.streams.errors import OperatorError

STATUS, SAMPLES = "/status", "/samples"


def main(parent: Connection, socket: Path, groups: list[str]) -> None:
    """Run the child. The parent sends it a `Plan`, and is sent any `OperatorError`'s message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent knows when this may stop.
    threading.Thread(target=_end_with_parent, args=[socket], daemon=True).start()
    process.set_up()
    os.environ[SERVICE_PID] = str(os.getppid())
    warm_up({CROWD}.intersection(groups))
    try:
        uvloop.run(_serve(parent.recv(), socket))
    except OperatorError as error:
        parent.send(str(error))


def _end_with_parent(socket: Path) -> None:
    """Wait for the parent to be killed, and then exit as abruptly."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(socket.parent, ignore_errors=True)
        os._exit(1)


async def _serve(plan: Plan, socket: Path) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with AsyncExitStack() as stack:
        store = stack.enter_context(deployment.open_store(plan.url, plan.settings, create=False))
        parts = await running.driver(plan.settings).parts_of(CROWD, plan, store, stack)
        relay, tasks = await running.start(parts, stack)
        status = Health(parts, relay).status
        api = create_child_api(
            Service(plan.settings, store, relay.submit, parts.dead_letters, status)
        )
        for path, report in (STATUS, status), (SAMPLES, child_metrics.samples):
            api.router.add_get(path, partial(_report, report))
        await web.UnixSite(await stack.enter_async_context(running.runner_of(api)), socket).start()
        tasks.append(asyncio.create_task(stop.wait()))
        await running.until_one_ends(tasks)


async def _report(report: Callable[[], object], _: web.Request) -> web.Response:
    return web.Response(body=msgpack.encode(report()))
