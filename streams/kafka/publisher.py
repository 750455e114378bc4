"""Producing an outbox to Kafka, in whole batches."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer, errors

from trueward.streams.errors import Unavailable
from trueward.streams.kafka.aiokafka_internals import filled_batch
from trueward.streams.kafka.cluster import DENIALS, Cluster, close_soon, denied, explaining_errors
from trueward.streams.runtime.outbox import INTERNAL, Outbox, cut_to_size
from trueward.streams.runtime.shards import shares_of, spread

_BATCH_BYTES = 900_000  # In all of a request, since Event Hubs hangs up on one of a megabyte.
_FRAMING_BYTES = 128  # What a batch of one record takes besides its value.
_SHORTEST_CUT = 512
_LIMIT_SECONDS = 600  # After which a topic's limit may have been raised.
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError

log = logging.getLogger(__name__)


@dataclass
class _Unsent:
    """The records that one partition has yet to take."""

    name: str
    partition: int
    keys: Sequence[bytes]
    values: Sequence[bytes]

    def cut(self, batch_bytes: int) -> None:
        size = max(batch_bytes - _FRAMING_BYTES, _SHORTEST_CUT)
        if max(map(len, self.values)) > size:
            records = zip(self.keys, self.values, strict=True)
            parts = (part for record in records for part in cut_to_size(self.name, *record, size))
            self.keys, self.values = zip(*parts, strict=True)


class KafkaPublisher:
    """An idempotent producer of outboxes.

    It finds a topic's size limit by halving the batches that the topic refuses, which needs no ACL.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._lock = asyncio.Lock()
        self._limits: dict[str, int] = {}
        self._limits_until = 0.0

    def carries(self, topic: str) -> bool:
        return topic not in self._cluster.without

    async def connect(self) -> AIOKafkaProducer:
        if self._producer is None:
            producer = AIOKafkaProducer(**self._cluster.client_options, enable_idempotence=True)
            try:
                await producer.start()
            except BaseException:
                await close_soon(producer.stop())
                raise
            self._producer = producer
        return self._producer

    async def disconnect(self) -> None:
        """Drop the producer, as is needed after a refusal leaves a hole in its sequence numbers."""
        producer, self._producer = self._producer, None
        if producer:
            await close_soon(
                producer.stop()
            )  # It flushes, which never ends while the broker is down.

    async def publish(self, outbox: Outbox) -> None:
        async with self._lock:
            if time.monotonic() > self._limits_until:
                self._limits.clear()
            try:
                unsent = await self._by_partition(outbox)
                while unsent := [records for records in unsent if records.keys]:
                    await self._send_a_batch_each(unsent)
            except DENIALS as error:
                raise denied(error) from None
            except errors.KafkaError as error:
                await self.disconnect()
                raise Unavailable(
                    f"Kafka does not take records ({type(error).__name__})"
                ) from error

    async def _by_partition(self, outbox: Outbox) -> list[_Unsent]:
        unsent, producer = [], await self.connect()
        for name, (keys, values) in outbox.topics.items():
            if not self.carries(name):
                continue
            count = len(await producer.partitions_for(self._cluster.topic(name)))
            if name == INTERNAL:
                shares = shares_of(keys, map(int, keys), count)
            else:
                shares = spread(keys, count)
            unsent += [_Unsent(name, s.number, s.keys, s.pick(values)) for s in shares]
        return unsent

    async def _send_a_batch_each(self, unsent: list[_Unsent]) -> None:
        """Send one batch to each partition. With two, a broker might take only the second."""
        producer, deliveries, room = await self.connect(), [], _BATCH_BYTES
        batches: list[tuple[int, int]] = []
        for records in unsent:
            records.cut(limit := self._limits.get(records.name, _BATCH_BYTES))
            if batches and len(records.values[0]) + _FRAMING_BYTES > room:
                break
            batch = filled_batch(records.keys, records.values, min(limit, room))
            room -= batch.size()
            batches.append((batch.record_count(), batch.size()))
            topic = self._cluster.topic(records.name)
            deliveries.append(await producer.send_batch(batch, topic, partition=records.partition))
        results = await asyncio.gather(*deliveries, return_exceptions=True)
        for records, (count, size), result in zip(unsent, batches, results, strict=False):
            if isinstance(result, _TOO_LARGE):
                await self.disconnect()
                self._halve(records, count, size)
            elif isinstance(result, BaseException):
                raise result
            else:
                records.keys, records.values = records.keys[count:], records.values[count:]

    def _halve(self, records: _Unsent, count: int, size: int) -> None:
        topic, first = self._cluster.topic(records.name), records.values[0]
        limit = min(size // 2, self._limits.get(records.name, _BATCH_BYTES))
        records.cut(limit)
        if count == 1 and len(records.values[0]) >= len(first):
            self._limits.clear()
            raise Unavailable(
                f"Kafka refuses a record of {size} bytes; raise max.message.bytes of {topic}"
            )
        if limit != self._limits.get(records.name):
            log.info("%s refused a batch of %d bytes, so it gets %d at most.", topic, size, limit)
        self._limits[records.name], self._limits_until = limit, time.monotonic() + _LIMIT_SECONDS


@asynccontextmanager
async def kafka_publisher(cluster: Cluster) -> AsyncIterator[KafkaPublisher]:
    publisher = KafkaPublisher(cluster)
    try:
        async with explaining_errors(cluster):
            await publisher.connect()
        yield publisher
    finally:
        await publisher.disconnect()
