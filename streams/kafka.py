"""Kafka topics, and producing to them in whole batches."""

import asyncio
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import collect_hosts, create_conn

from trueward.streams.aiokafka_records import filled_batches
from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.kafka_security import KafkaSecurity
from trueward.streams.outbox import INTERNAL, Outbox
from trueward.streams.shards import shares_of, spread

_BATCH_BYTES = 900_000
_BROKER_DEFAULT = -1
_TOPIC_WAIT_SECONDS = 20
_READ_SECONDS = 5

DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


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


class KafkaPublisher:
    def __init__(self, cluster: Cluster, producer: AIOKafkaProducer) -> None:
        self._cluster = cluster
        self._producer = producer

    def carries(self, topic: str) -> bool:
        return True

    async def publish(self, outbox: Outbox) -> None:
        try:
            await self._publish(outbox)
        except DENIALS as error:
            raise denied(error) from None

    async def _publish(self, outbox: Outbox) -> None:
        deliveries, producer, now = [], self._producer, int(time.time() * 1000)
        for name, (keys, values) in outbox.topics.items():
            topic = self._cluster.topic(name)
            count = len(await producer.partitions_for(topic))
            if name == INTERNAL:
                shares = shares_of(keys, map(int, keys), count)
            else:
                shares = spread(keys, count)
            for partition, its_keys, pick in shares:
                deliveries += [
                    await producer.send_batch(batch, topic, partition=partition)
                    for batch in filled_batches(producer, its_keys, pick(values), now)
                ]
        await asyncio.gather(*deliveries)


@asynccontextmanager
async def kafka_publisher(cluster: Cluster) -> AsyncIterator[KafkaPublisher]:
    producer = AIOKafkaProducer(
        **cluster.client_options, enable_idempotence=True, max_batch_size=_BATCH_BYTES
    )
    try:
        async with _reaching(cluster):
            await producer.start()
        yield KafkaPublisher(cluster, producer)
    finally:
        # Stopping flushes, which never ends while the broker is down.
        await _let_go(producer.stop(), _READ_SECONDS)
