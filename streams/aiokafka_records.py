"""Shortcuts past the Python that aiokafka runs for each record. They use its private parts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, repeat, takewhile
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer.message_accumulator import BatchBuilder

from trueward.streams.events import Event


def fetch_as_events(kinds: Mapping[str, str]) -> None:
    """Have every consumer in this process give events for these topics, by their kinds.

    Each record is then freed while it is still in the CPU's cache.
    """
    as_usual = PartitionRecords._consumer_record

    def convert(self: PartitionRecords, place: TopicPartition, record: Any) -> Any:
        if (topic := place[0]) not in kinds:
            return as_usual(self, place, record)
        received = record.timestamp / 1000
        return Event(kinds[topic], record.value or b"", received, topic, place[1], record.offset)

    PartitionRecords._consumer_record = convert
    PartitionRecords.__iter__ = lambda self: self._records_iterator


def filled_batches(
    producer: AIOKafkaProducer, keys: Sequence[bytes], values: Sequence[bytes], timestamp_ms: int
) -> Iterator[BatchBuilder]:
    while keys:
        batch = producer.create_batch()
        append = batch._builder.append  # It takes any first record, and gives None once full.
        results = map(append, count(), repeat(timestamp_ms), keys, values, repeat([]))
        batch._relative_offset = taken = len(list(takewhile(bool, results)))
        keys, values = keys[taken:], values[taken:]
        yield batch
