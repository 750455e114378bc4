"""Puts a running service together: embedded, or as a Kafka worker."""

import asyncio
import gc
import logging
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from yarl import URL

from trueward.agents.crowd.admin import REQUEST as CROWD_REQUEST
from trueward.agents.fraud.admin.changes import REQUEST as FRAUD_REQUEST
from trueward.agents.router import KINDS
from trueward.agents.topology import OUTPUTS
from trueward.agents.warm_up import warm_up
from trueward.agents.worker_stats import WORKER_STATS
from trueward.api.routes import DeadLetters, Service
from trueward.api.server import create_api
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import OperatorError
from trueward.streams.redis import local_server
from trueward.streams.redis.relay import Relay
from trueward.streams.runtime.dead_letter_file import DeadLetterFile
from trueward.streams.runtime.engine import Engine
from trueward.streams.runtime.outbox import DEAD_LETTERS, INTERNAL
from trueward.streams.runtime.owner import Assignment
from trueward.streams.runtime.progress import KAFKA_KEY

Job = Callable[[], Coroutine[Any, Any, None]]

# So that an operator can look, and delete.
_TAKEN_WHEN_FULL = (
    WORKER_STATS,
    FRAUD_REQUEST,
    CROWD_REQUEST,
)
_STOP_SECONDS = 15
_READ_BYTES = 2**16  # A connection buffers twice this of a body that waits its turn.

log = logging.getLogger(__name__)


@dataclass
class _Parts:
    engine: Engine
    last_progress: Callable[[], float]
    dead_letters: DeadLetters
    jobs: list[Job]
    trouble: Callable[[], str] = str


async def serve(
    settings: Settings, beside: Callable[[str], Coroutine[Any, Any, None]] | None = None
) -> None:
    """Serve until a signal or a fault. `beside` runs with the service's URL; its end is a stop."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        parts = await (_worker if settings.kafka else _embedded)(settings, stack)
        engine, relay = parts.engine, Relay(parts.engine.store, parts.engine)
        warm_up()
        gc.freeze()

        def health() -> str | None:
            stalled = time.monotonic() - parts.last_progress() > settings.stall_timeout
            trouble = engine.trouble or parts.trouble()
            return f"no progress: {trouble}" if stalled else None

        def readiness() -> str | None:
            return health() if engine.owner and not engine.is_full else engine.trouble

        await stack.enter_async_context(relay.listening())
        running = asyncio.create_task(engine.run())
        tasks: list[asyncio.Task[Any]] = [
            running,
            *(asyncio.create_task(job()) for job in parts.jobs),
        ]
        stack.push_async_callback(_wind_down, engine, tasks)
        if not settings.kafka:
            await _until_ready(engine, running, stop)
        app = create_api(
            Service(settings, engine.store, relay.submit, parts.dead_letters, health, readiness)
        )
        url = await stack.enter_async_context(_listening(app, settings))
        log.info("Listening on %s", url)
        tasks.append(asyncio.create_task(stop.wait()))
        if beside:
            tasks.append(asyncio.create_task(beside(url)))
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()


async def _embedded(settings: Settings, stack: AsyncExitStack) -> _Parts:
    if settings.topics:
        raise OperatorError("Only a Kafka worker reads `topics`. Pass --kafka, or take them out.")
    jobs: list[Job] = []
    stack.enter_context(local_server.locked(settings.data_dir))
    if settings.redis:
        url = settings.redis.get_secret_value()
    else:
        server = stack.enter_context(local_server.serving(settings.data_dir))
        url = server.url
        jobs.append(server.supervise)
    store = stack.enter_context(deployment.open_store(url, settings, create=True))
    if KAFKA_KEY in store.metadata():
        raise OperatorError(
            "This data belongs to Kafka workers. Pass --kafka, or set another name."
        )
    make_processor = deployment.processor_factory(settings, store)
    letters = DeadLetterFile(settings.data_dir)
    engine = Engine(store, make_processor, letters, _TAKEN_WHEN_FULL)
    engine.assign(Assignment(frozenset(range(store.shard_count))))
    return _Parts(engine, lambda: engine.last_progress, letters.latest, jobs)


async def _worker(settings: Settings, stack: AsyncExitStack) -> _Parts:
    # Faust takes a while to import, and the embedded service has no use for it.
    from aiokafka.errors import KafkaError

    from trueward.agents.worker import consume
    from trueward.streams.kafka.cluster import Cluster
    from trueward.streams.kafka.publisher import kafka_publisher
    from trueward.streams.kafka.reader import KafkaReader
    from trueward.streams.kafka.schema_registry import SchemaRegistry
    from trueward.streams.kafka.topic_ids import TopicIds
    from trueward.streams.kafka.topics import ensure_topics, kafka_admin, latest, require_topics

    if not settings.kafka or not settings.redis:
        raise OperatorError("Kafka workers share their state: pass --redis URL as well.")
    cluster = Cluster(settings.kafka, settings.name, settings.kafka_security)
    registry = None
    if settings.schema_registry:
        tls = settings.kafka_security.tls_context()
        tls.load_default_certs()
        registry = SchemaRegistry(settings.schema_registry.get_secret_value(), tls)
    url = settings.redis.get_secret_value()
    store = stack.enter_context(deployment.open_store(url, settings, create=True))
    store.require_durability()
    make_processor = deployment.processor_factory(settings, store)
    inputs = (*KINDS, INTERNAL)
    existing = {topic: kind for kind, topics in settings.topics.items() for topic in topics}
    for topic in existing.keys() & map(cluster.topic, (*inputs, *OUTPUTS)):
        raise OperatorError(f"{topic} is this deployment's own. Take it out of `topics`.")
    await require_topics(cluster, existing)
    sizes = await ensure_topics(cluster, (*inputs, *OUTPUTS), store.shard_count)
    if sizes[INTERNAL] < store.shard_count:
        raise OperatorError(f"{cluster.topic(INTERNAL)} needs {store.shard_count} partitions.")
    store.settle(KAFKA_KEY, "")
    publisher = await stack.enter_async_context(kafka_publisher(cluster))
    engine = Engine(store, make_processor, publisher, _TAKEN_WHEN_FULL)
    kinds = {cluster.topic(kind): kind for kind in inputs} | existing
    ids = TopicIds(await stack.enter_async_context(kafka_admin(cluster)), store, kinds)
    with suppress(KafkaError, TimeoutError):  # The reader checks again before it reads.
        await ids.check()
    selector = settings.fraud.selector
    reader = KafkaReader(engine, kinds, ids, registry, selector.select_all if selector else None)
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return _Parts(
        engine,
        lambda: min(engine.last_progress, reader.last_progress),
        partial(latest, cluster, DEAD_LETTERS),
        [lambda: consume(engine, reader, cluster, settings.session_timeout, scratch)],
        lambda: reader.trouble or "Kafka is not delivering",
    )


@asynccontextmanager
async def _listening(app: web.Application, settings: Settings) -> AsyncIterator[str]:
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=_STOP_SECONDS, read_bufsize=_READ_BYTES
    )
    await runner.setup()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise OperatorError(f"Cannot listen: {error.strerror}. Try another --port.") from None
        url = str(URL.build(scheme="http", host=settings.host, port=runner.addresses[0][1]))
        if not settings.kafka:
            address = settings.data_dir / deployment.ADDRESS_FILE
            address.write_text(url)
            stack.callback(address.unlink, missing_ok=True)
        yield url


async def _until_ready(engine: Engine, running: asyncio.Task[None], stop: asyncio.Event) -> None:
    while not engine.owner and not stop.is_set():
        if (await asyncio.wait([running], timeout=0.01))[0]:
            running.result()


async def _wind_down(engine: Engine, tasks: list[asyncio.Task[None]]) -> None:
    """Let the engine finish and deliver, and only then leave the consumer group."""
    engine.stop()
    await asyncio.wait(tasks[:1], timeout=_STOP_SECONDS)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
