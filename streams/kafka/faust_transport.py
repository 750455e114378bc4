"""A Faust transport that hands whole fetches to a reader.

Every use of a private name of Faust is here, and its version is pinned for that reason.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, AppT
from mode.threads import WorkerThread

from trueward.streams.events import Event
from trueward.streams.kafka import aiokafka_internals

T = TypeVar("T")
Fetch = Mapping[TopicPartition, Sequence[Event]]

FETCH_RECORDS = 25_000
_BEHIND_RECORDS = 2000
IDLE_SECONDS = 300  # A worker whose event loop is stuck for this long leaves the group.
_METADATA_MS = 5000  # A frozen broker cannot say that its partitions have a new leader.
_FETCH_WAIT_MS = 100  # Faust's own 1,500 would hold up every seek for as long.


class Reader(Protocol):
    """What the transport hands its fetches to."""

    shard_count: int
    kinds: Mapping[str, str]

    async def poll(self, consumer: "BatchConsumer") -> None:
        """Take one turn at fetching. Faust calls this for as long as partitions are assigned."""


class ShardAssignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """Assigns whole shards. Partition `p` of every topic goes with shard `p % shard_count`."""

    name = "trueward-shards"

    def __init__(self, shard_count: int) -> None:
        self._shard_count = shard_count

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        names = sorted(members)
        shares: dict[str, dict[str, list[int]]] = {name: defaultdict(list) for name in names}
        for topic in {topic for member in members.values() for topic in member.subscription}:
            for partition in sorted(cluster.partitions_for_topic(topic) or ()):
                name = names[partition % self._shard_count % len(names)]
                # While workers restart with a new topic, its partitions wait for their owners.
                if topic in members[name].subscription:
                    shares[name][topic].append(partition)
        return {
            name: ConsumerProtocolMemberAssignment(self.version, sorted(share.items()), b"")
            for name, share in shares.items()
        }


class _Daemon(WorkerThread):
    """Faust's thread as a daemon, since Faust never ends one that is stopped while it starts."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(driver.AIOKafkaConsumerThread):
    Worker = _Daemon

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        conf = self.app.conf
        aiokafka_internals.fetch_as_events(transport.reader.kinds)
        return AIOKafkaConsumer(
            **transport.client_options | {"metadata_max_age_ms": _METADATA_MS},
            client_id=conf.broker_client_id,
            group_id=conf.id,
            partition_assignment_strategy=[ShardAssignor(transport.reader.shard_count)],
            enable_auto_commit=False,
            auto_offset_reset="none",  # Offsets that Kafka no longer has must not be skipped.
            isolation_level="read_committed",
            max_poll_records=FETCH_RECORDS,
            max_poll_interval_ms=IDLE_SECONDS * 1000,
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_session_timeout * 1000 / 10),
            rebalance_timeout_ms=int(conf.broker_rebalance_timeout * 1000),
        )

    async def _fetch_records(self, consumer: AIOKafkaConsumer, *args: Any, **options: Any) -> Any:
        """Fetch records, and prefetch only when behind.

        A prefetch returns at once, so what arrives during a batch would miss the next one too.
        """
        consumer.resume(*consumer.paused())
        fetch = await super()._fetch_records(consumer, *args, **options)
        if 0 < sum(map(len, fetch.values())) < _BEHIND_RECORDS:
            consumer.pause(*consumer.assignment())
        return fetch

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing. Faust would warn that its agents get no events, which is by design."""


class BatchConsumer(driver.Consumer):
    """Faust's consumer, which gives its turns to the `Reader` in place of agents."""

    transport: "BatchTransport"

    async def fetch(self) -> Fetch:
        return await self._thread.getmany(self._get_active_partitions(), timeout=1.0)

    async def call(self, action: Callable[[AIOKafkaConsumer], Awaitable[T]]) -> T:
        """Use the Kafka client, in the thread that it belongs to."""
        result: T = await self._thread.call_thread(action, self._thread._ensure_consumer())
        return result

    @property
    def has_started(self) -> bool:
        client = self._thread._consumer
        return bool(client and aiokafka_internals.has_coordinator(client))

    async def stay_in_group(self) -> None:
        """Keep a paused or spare worker, which never fetches, a member of the group."""
        if self.has_started:
            check = aiokafka_internals.stay_in_group(self._thread._ensure_consumer())
            loop = self._thread.thread_loop  # Not by `call`, which waits for the first join.
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(check, loop))

    def rejoin(self) -> None:
        """Start a new generation of the group."""
        client = self._thread._ensure_consumer()
        self._thread.thread_loop.call_soon_threadsafe(aiokafka_internals.request_rejoin, client)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Do nothing, since offsets come from Redis and the reader seeks to them."""
        return {}

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> dict[TP, Any]:
        await self.transport.reader.poll(self)
        return {}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer

    def __init__(self, app: AppT, reader: Reader, client_options: Mapping[str, Any]) -> None:
        super().__init__(app.conf.broker_consumer, app, loop=app.loop)
        self.reader = reader
        self.client_options = client_options
