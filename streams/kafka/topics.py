"""Creating a deployment's topics, and reading their newest records."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from difflib import get_close_matches

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.kafka.cluster import Cluster, close_soon, explaining_errors

_BROKER_DEFAULT = -1
_TOPIC_WAIT_SECONDS = 20
_READ_SECONDS = 5


@asynccontextmanager
async def kafka_admin(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**cluster.client_options)
    try:
        async with explaining_errors(cluster):
            await admin.start()
        yield admin
    finally:
        await close_soon(admin.close())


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


async def require_topics(cluster: Cluster, topics: Iterable[str]) -> None:
    """Refuse topics of the user's own that are not there, before a consumer can create them."""
    async with kafka_admin(cluster) as admin:
        existing = await _partition_counts(admin)
    for topic in topics:
        if topic not in existing:
            hint = "".join(f" Is it {near!r}?" for near in get_close_matches(topic, existing, 1))
            raise OperatorError(f"Kafka has no topic {topic!r} that this user may see.{hint}")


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
            partitions = list(consumer.assignment())
            firsts, ends = (
                await consumer.beginning_offsets(partitions),
                await consumer.end_offsets(partitions),
            )
            for partition in partitions:
                consumer.seek(partition, max(firsts[partition], ends[partition] - count))
            while any(
                [await consumer.position(partition) < ends[partition] for partition in partitions]
            ):
                for fetched in (await consumer.getmany(timeout_ms=100)).values():
                    records += fetched
    except (errors.KafkaError, TimeoutError) as error:
        raise Unavailable(f"Kafka is not answering ({type(error).__name__})") from None
    finally:
        await close_soon(consumer.stop())
    records.sort(key=lambda record: record.timestamp)
    return [record.value for record in records[-count:] if record.value]
