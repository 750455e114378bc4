"""Feeds an engine from Kafka, at the offsets that Redis holds."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

import redis
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import (
    KafkaError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from trueward.streams.errors import Gap, OperatorError, Unavailable
from trueward.streams.events import Event
from trueward.streams.kafka.cluster import DENIALS, denied
from trueward.streams.kafka.faust_transport import BatchConsumer, Fetch
from trueward.streams.kafka.schema_registry import SchemaRegistry
from trueward.streams.kafka.topic_ids import TopicIds
from trueward.streams.runtime import metrics
from trueward.streams.runtime.engine import RETRY_SECONDS, Engine
from trueward.streams.runtime.owner import Assignment, Offsets, Owner

_OFFSETS_SECONDS = 1.0
_PAUSE_SECONDS = 0.05

log = logging.getLogger(__name__)

_lags: dict[str, dict[tuple[str, int], int]] = {}
"""The lag of each of this process's readers, by kind of event and partition."""


class KafkaReader:
    """Claims the shards of its partitions, seeks to their offsets, and submits each fetch."""

    def __init__(
        self,
        engine: Engine,
        kinds: Mapping[str, str],
        ids: TopicIds,
        registry: SchemaRegistry | None,
        select: Callable[[list[Event]], list[Event]] | None = None,
    ) -> None:
        """`kinds` gives the kind of event on each topic, and `select` the events in a fetch."""
        self.shard_count = engine.store.shard_count
        self.kinds = kinds
        self.last_progress = time.monotonic()
        self._trouble = ""
        self.fatal: OperatorError | None = None
        self._engine = engine
        self.ids = ids
        self._registry = registry
        self._select = select
        self._partitions: set[TopicPartition] | None = None  # A new set for each generation.
        self._claimed: set[TopicPartition] | None = None
        self._sought: Owner | None = None
        self._positions_at = 0.0
        self._committed: dict[TopicPartition, int] = {}
        self._group_offsets: dict[TopicPartition, int] = {}

    @property
    def trouble(self) -> str:
        return self._engine.delivery.trouble or self._trouble

    @property
    def is_rebalancing(self) -> bool:
        return self._partitions is None or self._partitions is not self._claimed

    def assign(self, partitions: set[TopicPartition] | None) -> None:
        """Begin a generation of the consumer group, or with None, end one.

        The engine keeps its shards until the next claim, which a frozen Kafka puts off. If another
        worker claims them first, the fences stop it.
        """
        self._partitions = partitions
        self._committed, self._group_offsets = {}, {}
        if partitions == set():  # Faust polls no such worker, but it can still relay HTTP requests.
            self._engine.assign(Assignment(frozenset(), {}))
        elif self._engine.owner is None:  # A claim that is under way could follow a successor's.
            self._engine.assign(None)

    async def poll(self, consumer: BatchConsumer) -> None:
        partitions, owner = self._partitions, self._engine.owner
        try:
            if self.fatal:
                await asyncio.sleep(_PAUSE_SECONDS)
            elif partitions and partitions is not self._claimed:
                await self._claim(consumer, partitions)
            elif not partitions or owner is None or self._must_pause:
                await asyncio.sleep(_PAUSE_SECONDS)
            elif owner is not self._sought:
                await self.ids.check()
                offsets = await consumer.call(partial(_seek, partitions, owner))
                await self._submit(owner, [], offsets)
                self._sought = owner
            else:
                events, offsets = _joined(await consumer.fetch())
                await self.ids.check_if_due()
                if self._registry and events:
                    events = await self._to_json(self._registry, events)
                await self._submit(owner, self._select(events) if self._select else events, offsets)
                await self._skip_markers(consumer, owner)
        except (Unavailable, TimeoutError, redis.RedisError):
            self._sought = None
        except OperatorError as error:
            self.fatal = error  # Raised here, Faust would bury its message in tracebacks.
        except DENIALS as error:
            self.fatal = denied(error)
        except KafkaError as error:
            # Seeking again clears a passing fault, and names a gap if there really is one.
            self._sought = None
            if not isinstance(error, NoOffsetForPartitionError | OffsetOutOfRangeError):
                log.warning("Reading from Kafka failed, and will be retried: %r", error)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def monitor(self, consumer: BatchConsumer) -> None:
        """Each second, commit offsets to the group and measure the lag."""
        while True:
            await asyncio.sleep(_OFFSETS_SECONDS)
            if not consumer.has_started:
                continue
            try:
                await self.commit_to_group(consumer)
                ends = await consumer.call(partial(_ends, list(self._partitions or ())))
            except (KafkaError, TimeoutError) as error:
                log.debug("Could not reach the group: %r", error)
                continue
            lags = {tp: max(0, ends.get(tp, 0) - n) for tp, n in self._committed.items()}
            _show_lag(
                self._engine.store.group, {(self.kinds[t], p): n for (t, p), n in lags.items()}
            )
            is_idle = not any(lags.values()) and not self._engine.delivery.is_late
            if is_idle and self._committed.keys() == self._partitions:
                self.last_progress = time.monotonic()

    async def commit_to_group(self, consumer: BatchConsumer) -> None:
        """Copy Redis's offsets to the consumer group, where lag tools look for them."""
        offsets, group_offsets = dict(self._committed), self._group_offsets
        if offsets != group_offsets:
            await consumer.call(lambda client: client.commit(offsets))
            group_offsets.update(offsets)

    @property
    def _must_pause(self) -> bool:
        return self._engine.is_full or self._engine.delivery.is_late

    async def _claim(self, consumer: BatchConsumer, partitions: set[TopicPartition]) -> None:
        # Read before claiming: afterwards, a later owner could rightly be ahead of what we load.
        group_offsets = await consumer.call(partial(_committed, partitions))
        if partitions is self._partitions:
            self._claimed = partitions
            shards = frozenset(tp.partition % self.shard_count for tp in partitions)
            self._engine.assign(Assignment(shards, group_offsets))

    async def _to_json(self, registry: SchemaRegistry, events: list[Event]) -> list[Event]:
        try:
            events, letters = await registry.to_json(events)
            await self._engine.delivery.publish(letters)
        except Unavailable as error:
            if str(error) != self._trouble:
                log.warning("Paused, and will retry: %s", error)
            self._trouble = str(error)
            await asyncio.sleep(RETRY_SECONDS)
            raise
        self._trouble = ""
        return events

    async def _submit(self, owner: Owner, events: list[Event], offsets: Offsets) -> None:
        if not offsets:
            return
        if owner is not self._engine.owner or self.is_rebalancing:
            raise Unavailable("the fetch began under an earlier claim")
        committed = self._committed
        await self._engine.submit(events, offsets)
        if not offsets.items() <= committed.items():
            self.last_progress = time.monotonic()
        committed.update(offsets)

    async def _skip_markers(self, consumer: BatchConsumer, owner: Owner) -> None:
        """Move the offsets past the markers that end producers' transactions."""
        if time.monotonic() >= self._positions_at + _OFFSETS_SECONDS:
            self._positions_at = time.monotonic()
            await self._submit(owner, [], await consumer.call(partial(_ahead, self._committed)))


def _show_lag(group: str, lags: dict[tuple[str, int], int]) -> None:
    _lags[group] = lags
    metrics.CONSUMER_LAG.set(sum(sum(of_group.values()) for of_group in _lags.values()))
    metrics.PARTITION_LAG.clear()
    for of_group in _lags.values():
        for place, behind in of_group.items():
            metrics.PARTITION_LAG.labels(*place).inc(behind)


def _joined(fetch: Fetch) -> tuple[list[Event], Offsets]:
    events: list[Event] = []
    for theirs in fetch.values():
        events += theirs
    return events, {tp: theirs[-1].offset + 1 for tp, theirs in fetch.items()}


async def _committed(partitions: set[TopicPartition], client: AIOKafkaConsumer) -> Offsets:
    offsets = await asyncio.gather(*map(client.committed, partitions))
    return {tp: n for tp, n in zip(partitions, offsets, strict=True) if n is not None}


async def _seek(partitions: set[TopicPartition], owner: Owner, client: AIOKafkaConsumer) -> Offsets:
    stored = owner.offsets
    firsts = await client.beginning_offsets(list(partitions))
    ends = await client.end_offsets(list(partitions))
    offsets = {}
    for tp in partitions:
        offset = stored.get(tp, firsts[tp])
        if not firsts[tp] <= offset <= ends[tp]:
            if not owner.accepts_gap(tp.partition):
                raise Gap(
                    f"Redis is at offset {offset} of {tp.topic}[{tp.partition}], but Kafka "
                    f"holds {firsts[tp]} to {ends[tp]}: events expired unread, or the topic "
                    "was replaced"
                )
            offset = firsts[tp]
        offsets[tp] = offset
    if client.assignment() != partitions:
        raise Unavailable("the workers are rebalancing")
    for tp, offset in offsets.items():
        client.seek(tp, offset)
    # At once, since an accepted gap is forgotten when these offsets are stored.
    await client.commit(offsets)
    return offsets


async def _ends(partitions: list[TopicPartition], client: AIOKafkaConsumer) -> Offsets:
    return await client.end_offsets(partitions) if partitions else {}


async def _ahead(committed: Offsets, client: AIOKafkaConsumer) -> Offsets:
    async with asyncio.timeout(_OFFSETS_SECONDS):
        positions = {tp: await client.position(tp) for tp in list(committed)}
    return {tp: n for tp, n in positions.items() if n > committed[tp]}
