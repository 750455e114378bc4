"""Changes a stopped deployment's number of shards or hash tags."""

import asyncio
import time
from functools import partial

from trueward.agents.fraud.resharding import require_ready
from trueward.agents.resharding import RULES
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import Gap, OperatorError
from trueward.streams.events import Event
from trueward.streams.redis.layout import NEXT_LAYOUT, Layout
from trueward.streams.redis.store import GROUPS, RedisStore
from trueward.streams.runtime import resharding
from trueward.streams.runtime.backlog import joined
from trueward.streams.runtime.migration import SETTINGS_KEY, migrate
from trueward.streams.runtime.outbox import INTERNAL
from trueward.streams.runtime.owner import Assignment, Owner
from trueward.streams.runtime.progress import GAP_KEY, KAFKA_KEY


def reshard(settings: Settings, store: RedisStore, shards: int | None, tags: int | None) -> None:
    """Finish any earlier attempt, and then change the shards or tags. None keeps a number."""
    resharding.delete_former_layout(store)
    if unfinished := store.noted_layouts().get(NEXT_LAYOUT):
        resharding.reshard(store, unfinished, RULES)
    shards = shards or store.shard_count
    if (tags := tags or min(len(store.tags), shards)) > shards:
        raise OperatorError(f"{tags} hash tags need at least as many shards, and not {shards}.")
    if (shards, tags) == (store.shard_count, len(store.tags)):
        return
    store.require_stopped()
    if gap := store.metadata().get(GAP_KEY):
        raise Gap(gap)
    migrate(store)
    chosen = Layout.choose(store.servers, store.name, shards, tags)
    chosen = chosen._replace(generation=store.layout.generation + 1)
    resharding.begin(store, chosen, RULES, partial(_prepare, settings, store, shards))
    resharding.reshard(store, chosen, RULES)


def _prepare(settings: Settings, store: RedisStore, shards: int) -> None:
    if shards != store.shard_count:
        require_ready(store, store.shard_count)
        if KAFKA_KEY in store.metadata():
            asyncio.run(_finish_messages(deployment.as_last_run(settings, store), store, shards))


async def _finish_messages(settings: Settings, store: RedisStore, shards: int) -> None:
    """Process the unread messages between workers, which are addressed to the old shards."""
    from trueward.streams.kafka import internal_topic
    from trueward.streams.kafka.cluster import Cluster

    if not settings.kafka:
        raise OperatorError("This data belongs to Kafka workers. Pass --kafka.")
    cluster = Cluster(settings.kafka, settings.name, settings.kafka_security)
    await internal_topic.ensure_partitions(cluster, shards)
    everything = Assignment(frozenset(range(store.shard_count)))
    for writer in map(store.in_group, GROUPS):
        if writer.named(SETTINGS_KEY) in store.metadata():  # The group has run before.
            make_processor = deployment.processor_factory(settings, writer)
            owner = Owner(writer, make_processor, everything, resharding.HOLDER)
            async for events in internal_topic.unread(cluster, owner.offsets):
                _process(owner, events)
            # These may be in the topic too, and are then ignored. They can lead to more.
            done = 0
            while done < len(owner.backlog.waiting):
                keys, bodies = joined([owner.backlog.waiting[done]]).topics.get(INTERNAL, ([], []))
                place, done = (time.time(), cluster.topic(INTERNAL)), done + 1
                messages = zip(keys, bodies, strict=True)
                _process(owner, [Event(INTERNAL, body, *place, int(k)) for k, body in messages])


def _process(owner: Owner, events: list[Event]) -> None:
    owner.process(events, {}, state := owner.begin())
    owner.commit(state)
