"""Records on their way out: results, dead letters, and messages between shards."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import msgspec
import xxhash
from cramjam import zstd
from msgspec import msgpack
from msgspec.structs import replace

from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_EVENT_BYTES, Event
from trueward.streams.personal import blanked

DEAD_LETTERS = "dead-letters"
INTERNAL = "internal"

_ENVELOPE_BYTES = 512 * 1024  # With one more event, still under a broker's default limit of 1 MB.
_EVENT_OVERHEAD_BYTES = 320
_FRAGMENT_OVERHEAD_BYTES = 56


class Outbox(msgspec.Struct):
    """Keys and values by topic. On the internal topic, a key is the receiving shard in decimal."""

    topics: dict[str, tuple[list[bytes], list[bytes]]] = {}

    def extend(self, topic: str, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        if keys:
            all_keys, all_values = self.topics.setdefault(topic, ([], []))
            all_keys += keys
            all_values += values

    def add(self, topic: str, key: bytes, value: bytes) -> None:
        self.extend(topic, [key], [value])

    def pack(self) -> bytes:
        """The outbox as bytes. Uncompressed, it would be a third of what Redis writes to disk."""
        return bytes(zstd.compress(msgpack.encode(self), 1))

    @classmethod
    def unpack(cls, stored: bytes) -> "Outbox":
        return msgpack.decode(zstd.decompress(stored), type=cls)


class Publisher(Protocol):
    """Where outboxes go: Kafka, or a file of dead letters."""

    def carries(self, topic: str) -> bool: ...

    async def publish(self, outbox: Outbox) -> None:
        """Return once every record is safely delivered."""


class Envelope(msgspec.Struct, array_like=True, tag="envelope/1"):
    """Events for another shard, which ignores a sequence number that it has reached before."""

    source: int
    sequence: int
    events: list[Event]
    group: str | None = None
    """The group of pipelines that it is for. None, as in format 1, means both."""


class Fragment(msgspec.Struct, array_like=True, tag="fragment/1"):
    """Some bytes of an envelope that is too large for the broker. A repeat may be cut elsewhere."""

    source: int
    sequence: int
    start: int
    total: int
    data: bytes
    group: str | None = None


decode_message = msgpack.Decoder(Envelope | Fragment).decode


def envelope_loads(events: Sequence[Event]) -> Iterator[list[Event]]:
    load: list[Event] = []
    size = 0
    for event in events:
        load.append(event)
        size += len(event.body) + _EVENT_OVERHEAD_BYTES
        if size >= _ENVELOPE_BYTES:
            yield load
            load, size = [], 0
    if load:
        yield load


def dead_letter(event: Event, refusal: Refusal) -> tuple[bytes, bytes]:
    """The key and value that report a refused event."""
    place = {"topic": event.topic, "partition": event.partition, "offset": event.offset}
    return _keyed(
        {
            "kind": event.kind,
            "field": refusal.field,
            "cause": refusal.cause,
            "source": place if event.topic else None,
            "received": event.received,
            "event": event.body[:MAX_EVENT_BYTES].decode(errors="backslashreplace"),
        }
    )


def blanked_letter(event: Event, refusal: Refusal) -> tuple[bytes, bytes]:
    """A dead letter with its values blanked, for an event that could not be read and so masked."""
    return dead_letter(replace(event, body=blanked(event.body[:MAX_EVENT_BYTES])), refusal)


def cut_to_size(topic: str, key: bytes, value: bytes, size: int) -> list[tuple[bytes, bytes]]:
    """Records to send in place of this one, with values within `size` if its topic allows that."""
    if len(value) > size and topic == INTERNAL:
        return [(key, msgpack.encode(part)) for part in _fragments(value, size)]
    if len(value) > size and topic == DEAD_LETTERS:
        letter, length = msgspec.json.decode(value) | {"truncated": True}, len(value)
        while len(value) > size and (length := length // 2):
            texts = (name for name in ("field", "cause", "event") if letter[name])
            key, value = _keyed(letter | {name: letter[name][:length] for name in texts})
    return [(key, value)]


def _fragments(value: bytes, size: int) -> Iterator[Fragment]:
    whole, step = decode_message(value), size - _FRAGMENT_OVERHEAD_BYTES
    if isinstance(whole, Envelope):
        whole = Fragment(whole.source, whole.sequence, 0, len(value), value, whole.group)
    for at in range(0, len(whole.data), step):
        yield replace(whole, start=whole.start + at, data=whole.data[at : at + step])


def _keyed(letter: dict[str, object]) -> tuple[bytes, bytes]:
    value = msgspec.json.encode(letter)
    return xxhash.xxh3_128_hexdigest(value).encode(), value
