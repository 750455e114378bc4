"""Kafka topics, and producing to them in whole batches."""

import asyncio
import logging
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import collect_hosts, create_conn

from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.kafka.aiokafka_records import filled_batch
from trueward.streams.kafka.security import KafkaSecurity
from trueward.streams.runtime.outbox import INTERNAL, Outbox, cut_to_size
from trueward.streams.runtime.shards import shares_of, spread

_BATCH_BYTES = 900_000
_FRAMING_BYTES = 128  # What a batch of one record takes besides its value.
_SHORTEST_CUT = 512
_LIMIT_SECONDS = 600  # After which a topic's limit may have been raised.
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
_BROKER_DEFAULT = -1
_TOPIC_WAIT_SECONDS = 20
_READ_SECONDS = 5

DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    """Where a deployment's topics are. Each is named `NAME.TOPIC`."""

    hosts: str
    name: str
    security: KafkaSecurity = field(default_factory=KafkaSecurity)

    def topic(self, short_name: str) -> str:
        return f"{self.name}.{short_name}"

    @property
    def servers(self) -> list[str]:
        return [host.strip() for host in self.hosts.split(",")]

    @property
    def client_options(self) -> dict[str, Any]:
        return {"bootstrap_servers": self.servers, **self.security.client_options}


def denied(error: BaseException) -> OperatorError:
    return OperatorError(
        f"Kafka denies this user access ({error}). Sending needs Write on the deployment's "
        "topics. A worker also needs Read on them, and on its group."
    )


@asynccontextmanager
async def _reaching(cluster: Cluster) -> AsyncIterator[None]:
    try:
        yield
    except errors.KafkaConnectionError:
        raise OperatorError(await _why_unreachable(cluster)) from None
    except DENIALS as error:
        raise denied(error) from None


async def _why_unreachable(cluster: Cluster) -> str:
    """The clients give one error for every cause, so this connects once more to see which."""
    security = cluster.security
    for host, port, _ in collect_hosts(cluster.servers):
        broker = f"Kafka at {host}:{port}"
        try:
            async with asyncio.timeout(_READ_SECONDS):
                (await create_conn(host, port, **security.client_options)).close()
        except (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError):
            return f"{broker} refused the username {security.username!r} or its password."
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            return f"{broker} does not take the SASL mechanism {security.mechanism}."
        except ssl.SSLCertVerificationError as error:
            return f"{broker} is not trusted: {error.verify_message}. See kafka_security.ca_file."
        except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
            pass
        except OSError:
            continue
        return (
            f"{broker} hung up on a {security.client_options['security_protocol']} connection. "
            "Set kafka_security to match its listener: TLS, a client certificate, or SASL."
        )
    return f"No Kafka broker answers at {cluster.hosts}."


async def _let_go(closing: Coroutine[Any, Any, None], seconds: float = 0.2) -> None:
    """Closing TLS waits up to 30 seconds for the broker's goodbye, which does not always come."""
    await asyncio.wait([asyncio.create_task(closing)], timeout=seconds)


@asynccontextmanager
async def kafka_admin(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**cluster.client_options)
    try:
        async with _reaching(cluster):
            await admin.start()
        yield admin
    finally:
        await _let_go(admin.close())


async def ensure_topics(cluster: Cluster, names: Iterable[str], partitions: int) -> dict[str, int]:
    """Create the topics that are missing. Returns the number of partitions of each."""
    topics = {cluster.topic(name): name for name in names}
    async with kafka_admin(cluster) as admin:
        counts = await _partition_counts(admin)
        if missing := sorted(topics.keys() - counts):
            await _create(admin, missing, partitions)
        deadline = time.monotonic() + _TOPIC_WAIT_SECONDS
        while missing := sorted(topics.keys() - counts):
            if time.monotonic() > deadline:
                raise OperatorError(f"Kafka does not show these topics: {', '.join(missing)}.")
            await asyncio.sleep(0.1)
            counts = await _partition_counts(admin)
        return {name: counts[topic] for topic, name in topics.items()}


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    # Asking for a topic by name would let a broker create it, with its own number of partitions.
    described = await admin.describe_topics()
    return {t["topic"]: len(t["partitions"]) for t in described if not t["error_code"]}


async def _create(admin: AIOKafkaAdminClient, topics: list[str], partitions: int) -> None:
    # Empty assignments are aiokafka's way to leave the replication factor to the broker.
    wanted = [NewTopic(topic, partitions, _BROKER_DEFAULT, {}) for topic in topics]
    failures = defaultdict(list)
    for topic, code, message in (await admin.create_topics(wanted)).topic_errors:
        if (error := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError):
            failures[message or error.__name__].append(topic)
    if failures:
        causes = (f"{', '.join(sorted(names))} ({cause})" for cause, names in failures.items())
        raise OperatorError(
            f"Kafka would not create {', '.join(causes)}. "
            f"Have these topics created, with {partitions} partitions each."
        )


async def latest(cluster: Cluster, name: str, count: int) -> list[bytes]:
    """The values of a topic's newest records, in order of time."""
    # Each request for offsets queues behind a fetch that is waiting for records.
    consumer = AIOKafkaConsumer(cluster.topic(name), fetch_max_wait_ms=10, **cluster.client_options)
    records = []
    try:
        async with asyncio.timeout(_READ_SECONDS):
            await consumer.start()
            places = list(consumer.assignment())
            firsts, ends = (
                await consumer.beginning_offsets(places),
                await consumer.end_offsets(places),
            )
            for place in places:
                consumer.seek(place, max(firsts[place], ends[place] - count))
            while any([await consumer.position(place) < ends[place] for place in places]):
                for fetched in (await consumer.getmany(timeout_ms=100)).values():
                    records += fetched
    except (errors.KafkaError, TimeoutError) as error:
        raise Unavailable(f"Kafka is not answering ({type(error).__name__})") from None
    finally:
        await _let_go(consumer.stop())
    records.sort(key=lambda record: record.timestamp)
    return [record.value for record in records[-count:] if record.value]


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
    """Finds a topic's limit by halving the batches that it refuses, which needs no ACL."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._turn = asyncio.Lock()
        self._limits: dict[str, int] = {}
        self._limits_until = 0.0

    def carries(self, topic: str) -> bool:
        return True

    async def connect(self) -> AIOKafkaProducer:
        if self._producer is None:
            producer = AIOKafkaProducer(**self._cluster.client_options, enable_idempotence=True)
            try:
                await producer.start()
            except BaseException:
                await _let_go(producer.stop())
                raise
            self._producer = producer
        return self._producer

    async def disconnect(self) -> None:
        """Needed after any refusal, which leaves a hole in the producer's sequence numbers."""
        producer, self._producer = self._producer, None
        if producer:
            await _let_go(producer.stop())  # It flushes, which never ends while the broker is down.

    async def publish(self, outbox: Outbox) -> None:
        async with self._turn:
            if time.monotonic() > self._limits_until:
                self._limits.clear()
            try:
                unsent = await self._deal_out(outbox)
                while unsent := [records for records in unsent if records.keys]:
                    await self._send_a_batch_each(unsent)
            except DENIALS as error:
                raise denied(error) from None
            except errors.KafkaError as error:
                await self.disconnect()
                raise Unavailable(
                    f"Kafka does not take records ({type(error).__name__})"
                ) from error

    async def _deal_out(self, outbox: Outbox) -> list[_Unsent]:
        unsent, producer = [], await self.connect()
        for name, (keys, values) in outbox.topics.items():
            count = len(await producer.partitions_for(self._cluster.topic(name)))
            if name == INTERNAL:
                shares = shares_of(keys, map(int, keys), count)
            else:
                shares = spread(keys, count)
            unsent += [_Unsent(name, s.number, s.keys, s.pick(values)) for s in shares]
        return unsent

    async def _send_a_batch_each(self, unsent: list[_Unsent]) -> None:
        """One at a time, since a broker may take the batch after one that it has refused."""
        producer, batches, deliveries = await self.connect(), [], []
        for records in unsent:
            records.cut(limit := self._limits.get(records.name, _BATCH_BYTES))
            batch = filled_batch(records.keys, records.values, limit)
            batches.append((batch.record_count(), batch.size()))
            topic = self._cluster.topic(records.name)
            deliveries.append(await producer.send_batch(batch, topic, partition=records.partition))
        results = await asyncio.gather(*deliveries, return_exceptions=True)
        for records, (count, size), result in zip(unsent, batches, results, strict=True):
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
        async with _reaching(cluster):
            await publisher.connect()
        yield publisher
    finally:
        await publisher.disconnect()
