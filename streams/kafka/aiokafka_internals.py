"""Every use of a private name of aiokafka, whose version is pinned for that reason.

Two are shortcuts past the Python that it runs for each record. The rest have no public form.
"""

import time
from collections.abc import Mapping, Sequence
from itertools import count, repeat, takewhile
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder

from trueward.streams.events import Event

_UNCOMPRESSED = 0

_as_record = PartitionRecords._consumer_record
_kinds: dict[str, str] = {}


def fetch_as_events(kinds: Mapping[str, str]) -> None:
    """Make every consumer in this process give `Event`s for these topics, of the given kinds.

    Each record is then freed while it is still in the CPU's cache.
    """
    _kinds.update(kinds)
    PartitionRecords._consumer_record = _as_event
    PartitionRecords.__iter__ = lambda self: self._records_iterator


def _as_event(self: PartitionRecords, place: TopicPartition, record: Any) -> Any:
    if (topic := place[0]) not in _kinds:
        return _as_record(self, place, record)
    received = record.timestamp / 1000
    return Event(_kinds[topic], record.value or b"", received, topic, place[1], record.offset)


def filled_batch(keys: Sequence[bytes], values: Sequence[bytes], size: int) -> BatchBuilder:
    """As many of the first records as fit in so many bytes, and at least one."""
    batch = BatchBuilder(size, _UNCOMPRESSED)
    append = batch._builder.append  # It gives None once full.
    results = map(append, count(), repeat(int(time.time() * 1000)), keys, values, repeat([]))
    batch._relative_offset = len(list(takewhile(bool, results)))
    return batch


async def send_request(admin: AIOKafkaAdminClient, request: Any) -> Any:
    """The response to a request that the client has no method for."""
    return await admin._send_request(request)


def has_coordinator(client: AIOKafkaConsumer) -> bool:
    """Whether the client has started far enough to take part in its group."""
    return bool(client._coordinator)


async def stay_in_group(client: AIOKafkaConsumer) -> None:
    """Do what aiokafka leaves to a fetch: reset the idle timer, and raise the group's error.

    It halts until that error is collected. And once idle for too long it leaves the group, never
    to join again.
    """
    with client._subscription.fetch_context():
        pass
    client._coordinator.check_errors()


def request_rejoin(client: AIOKafkaConsumer) -> None:
    client._coordinator.request_rejoin()
