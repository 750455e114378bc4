"""The parts of a process: its engine, and what feeds it and takes its outputs.

`prepare` and `parts_of` are the embedded service's here, and a worker's in `kafka_parts`.
"""

import logging
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trueward.agents.crowd.requests import REQUEST as CROWD_REQUEST
from trueward.agents.fraud.admin.changes import REQUEST as FRAUD_REQUEST
from trueward.agents.groups import CROWD, FRAUD, kind_in
from trueward.agents.privacy.admin import stop_every_series
from trueward.agents.worker_stats import WORKER_STATS
from trueward.api.routes import DeadLetters
from trueward.roles.seeded import with_seeded_roles
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import OperatorError
from trueward.streams.redis import local_server
from trueward.streams.redis.servers import TIMEOUT_SECONDS
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import metrics
from trueward.streams.runtime.dead_letter_file import DeadLetterFile
from trueward.streams.runtime.engine import Engine
from trueward.streams.runtime.outbox import Publisher
from trueward.streams.runtime.owner import Assignment, MakeProcessor
from trueward.streams.runtime.progress import GAP_KEY, KAFKA_KEY, accept_gap

Job = Callable[[], Coroutine[Any, Any, None]]

# The events that a full Redis still takes, so that an operator can look and delete.
_TAKEN_WHEN_FULL = WORKER_STATS, kind_in(CROWD, WORKER_STATS), FRAUD_REQUEST, CROWD_REQUEST

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What the parent process has checked and chosen at the start, for itself and its child."""

    settings: Settings
    url: str
    factories: dict[str, MakeProcessor]
    """For each group of pipelines that is to run, the function that makes its processor."""


@dataclass
class Parts:
    settings: Settings
    store: RedisStore
    engines: list[Engine]
    """The engine of this process's group of pipelines, or none if the settings leave it out."""
    dead_letters: DeadLetters
    jobs: list[Job] = field(default_factory=list)
    last_read: Callable[[], float] = lambda: float("inf")
    """When Kafka last delivered, or had nothing to."""
    trouble: Callable[[], str] = str


async def prepare(settings: Settings, stack: AsyncExitStack) -> tuple[Plan, RedisStore, list[Job]]:
    """Take the data folder, start its Redis, and check the settings against the stored data."""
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
    settings = with_seeded_roles(settings, store)
    factories = deployment.processor_factories(settings, store, settings.groups)
    if gap := store.metadata().get(GAP_KEY):
        # There are no offsets to reconcile, but a series would repeat steps with unpaid noise.
        log.warning("%s. Carrying on without them, and stopping any private series.", gap)
        accept_gap(store, stop_every_series)
    return Plan(settings, url, factories), store, jobs


async def parts_of(group: str, plan: Plan, store: RedisStore, stack: AsyncExitStack) -> Parts:
    letters, engines = DeadLetterFile(plan.settings.data_dir), []
    if group in plan.factories:
        engines.append(engine := engine_for(group, plan, store, letters, stack))
        engine.assign(Assignment(frozenset(range(store.shard_count))))
    return Parts(plan.settings, store, engines, letters.latest)


def engine_for(
    group: str, plan: Plan, store: RedisStore, publisher: Publisher, stack: AsyncExitStack
) -> Engine:
    writer = stack.enter_context(closing(store.in_group(group)))
    parts = writer, plan.factories[group], publisher, _TAKEN_WHEN_FULL
    # No payment waits for a crowd's commit, which may rightly take seconds.
    timeout = plan.settings.outage_timeout if group == FRAUD else TIMEOUT_SECONDS
    engine = Engine(*parts, outage_timeout=timeout, outbox_limit=plan.settings.outbox_limit)
    if group == plan.settings.groups[0]:
        metrics.OWNED_SHARDS.set_function(lambda: engine.owned)
    return engine
