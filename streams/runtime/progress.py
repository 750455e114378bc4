"""How far each shard has got, and what is done when Redis and Kafka disagree about it."""

import time
from collections.abc import Callable, Mapping

import msgspec
from msgspec import msgpack

from trueward.streams.redis.store import GROUPS, RedisStore
from trueward.streams.runtime.outbox import Fragment
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Table

PROGRESS = b"progress"
KAFKA_KEY = "kafka"
GAP_KEY = "gap"
"""The metadata key that stops every worker, until the gap that it describes is accepted."""
TOPIC_KEY = "topic:"
REPLACED = "replaced"
_VOID_KEY = "void:"

Void = tuple[list[int], int]
"""Messages numbered above their source's entry, and up to the end, came from commits since lost."""


class Progress(msgspec.Struct):
    """One shard's offsets, and the sequence numbers of the messages that it sent and received."""

    offsets: dict[tuple[str, int], int] = {}
    sent: int = 0
    received: dict[int, int] = {}
    gap_accepted: bool = False
    partial: dict[int, tuple[int, bytes]] = {}
    """By source, the sequence number and first bytes of an envelope that comes in fragments."""
    last_outbox: int = 0

    @classmethod
    def load(cls, stored: bytes | None) -> "Progress":
        return msgpack.decode(stored, type=cls) if stored else cls()

    def gather(self, fragment: Fragment) -> bytes | None:
        """The envelope, once this fragment completes it."""
        sequence, held = self.partial.get(fragment.source, (0, b""))
        held = held if sequence == fragment.sequence else b""
        if fragment.start <= len(held):
            held += fragment.data[len(held) - fragment.start :]
            self.partial[fragment.source] = fragment.sequence, held
        return held if len(held) >= fragment.total else None

    def next_sequence(self, now: float) -> int:
        # Tied to the clock, so that numbers keep rising after a restore from backup.
        self.sent = max(self.sent + 1, int(now * 1e6))
        return self.sent


def runtime(store: RedisStore, shard: int) -> Table:
    return Table(store.named("runtime"), shard)


def voids(metadata: Mapping[str, str], group: str) -> list[Void]:
    """A group's voids, from the metadata. One of format 1 names no group, and is for both."""
    found = ((key.split("@")[1:], v) for key, v in metadata.items() if key.startswith(_VOID_KEY))
    return [msgspec.json.decode(void, type=Void) for of, void in found if of in ([], [group])]


def void(store: RedisStore, sent: list[int], end: int) -> None:
    store.record(f"{_VOID_KEY}{end}@{store.group}", msgspec.json.encode((sent, end)).decode())


def accept_gap(store: RedisStore, react: Callable[[State, str], None] = lambda *_: None) -> None:
    """Let the next workers resume from the offsets in Redis, or the nearest that Kafka has.

    The events that are read again will send their messages again, so the earlier ones are voided.
    `react` gets each group's state and name, and its writes join the same commit.
    """
    metadata = store.metadata()
    replaced = [f for f, value in metadata.items() if f.startswith(TOPIC_KEY) and value == REPLACED]
    for group in GROUPS:
        _accept_gap(store.in_group(group), replaced, react)
    store.forget(GAP_KEY, *replaced)


def _accept_gap(
    store: RedisStore, replaced: list[str], react: Callable[[State, str], None]
) -> None:
    shards = range(store.shard_count)
    fences = store.claim(shards, "accept-gap", again=False, accept_loss=True)
    every = [Progress.load(*store.get(runtime(store, shard), [PROGRESS])) for shard in shards]
    sent, now = [progress.sent for progress in every], time.time()
    end = max(progress.next_sequence(now) for progress in every)
    void(store, sent, end)
    for progress in every:
        progress.sent, progress.gap_accepted = end, True
        for place in [place for place in progress.offsets if TOPIC_KEY + place[0] in replaced]:
            del progress.offsets[place]
    state = State(store, Shards(len(shards), frozenset(shards)), now)
    for shard, progress in enumerate(every):
        state.put(runtime(store, shard), [(PROGRESS, msgpack.encode(progress))])
    react(state, store.group)
    store.commit(fences, state.writes, past_limit=True)
