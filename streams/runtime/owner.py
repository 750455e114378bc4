"""One process's hold on its shards, from a claim until the next failure or rebalance."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import msgpack

from trueward.streams.errors import Gap, Refusal
from trueward.streams.events import Event
from trueward.streams.redis.store import Fence, LostWrites, RedisStore
from trueward.streams.runtime import write_ahead
from trueward.streams.runtime.backlog import Backlog, Entry, outbox_key
from trueward.streams.runtime.outbox import (
    INTERNAL,
    Envelope,
    Fragment,
    decode_message,
    envelope_loads,
)
from trueward.streams.runtime.progress import GAP_KEY, PROGRESS, Progress, runtime, voids
from trueward.streams.runtime.reads import Read, Reads, update_kept
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, MemoryStore, Processor, State, Store, Table

Offsets = Mapping[tuple[str, int], int]
"""The next offset to read, by topic and partition."""

MakeProcessor = Callable[[Store, Shards], Processor]

_decode_envelope = msgpack.Decoder(Envelope).decode


@dataclass(frozen=True)
class Assignment:
    shards: frozenset[int]
    group_offsets: Offsets | None = None
    """What Kafka held as committed before the claim. Redis can never rightly be behind it."""


class Owner:
    """Claims shards, runs batches on them and commits. After any error it must be thrown away."""

    def __init__(
        self,
        store: RedisStore,
        make_processor: MakeProcessor,
        assignment: Assignment,
        holder: str,
        earlier: Mapping[int, Fence] | None = None,
        *,
        again: bool = False,
    ) -> None:
        """`earlier` holds the fences that this process last knew. See `claim` for `again`."""
        store.require_durability()
        store.require_whole()
        self.store = store
        self.shards = Shards(store.shard_count, assignment.shards)
        self._check_commits(earlier or {})
        try:
            self.fences = store.claim(sorted(assignment.shards), holder, again=again)
        except LostWrites as finding:
            raise self._gap(str(finding)) from None
        metadata = store.metadata()
        if GAP_KEY in metadata:
            raise Gap(metadata[GAP_KEY])
        self._voids = voids(metadata, store.group)
        tables = {shard: store.get_all(runtime(store, shard)) for shard in assignment.shards}
        self.progress = {shard: Progress.load(t.get(PROGRESS)) for shard, t in tables.items()}
        self.backlog = Backlog(tables)
        last = {shard: self._progress_of(shard).last_outbox for shard in range(store.shard_count)}
        self._last_outbox = max(last.values())
        self.others_last = {shard: n for shard, n in last.items() if n and shard not in tables}
        """For each shard of other owners, the number of its newest outbox at this claim."""
        self._check_offsets(assignment.group_offsets or {})
        if left_over := write_ahead.undoing(store, tables):
            self.fences = store.commit(self.fences, left_over, past_limit=True)
        self.processor = make_processor(store, self.shards)
        self._advanced: set[int] = set()
        self._kept: dict[Table, dict[bytes, bytes]] = {}
        self._timer_reads: list[Read] = []
        self._usual_reads: list[Read] = []

    @property
    def offsets(self) -> Offsets:
        return {place: n for p in self.progress.values() for place, n in p.offsets.items()}

    def accepts_gap(self, partition: int) -> bool:
        return self.progress[partition % self.shards.count].gap_accepted

    def begin(self) -> State:
        return State(Reads(self.store.read, self._kept), self.shards, time.time())

    def run(
        self,
        events: Sequence[Event],
        offsets: Offsets,
        timer_due: bool,
        fetch: Callable[[list[Read]], list[Any]],
    ) -> tuple[State, list[Answer], bool]:
        """Process a batch and any timer. Also says whether more work is due.

        What the last two timers both read, such as the model's version, comes with the first read.
        """
        reads = Reads(fetch, self._kept)
        reads.expected += self._usual_reads * timer_due
        state = State(reads, self.shards, time.time())
        answers = self.process(events, offsets, state)
        if not timer_due:
            return state, answers, False
        reads.made.clear()
        more_due = self.processor.on_timer(state)
        self._usual_reads = [read for read in reads.made if read in self._timer_reads]
        self._timer_reads = reads.made
        return state, answers, more_due

    def from_memory(self, events: Sequence[Event]) -> list[Answer]:
        """Answer events of a kind that changes nothing, with no store, even after errors."""
        nothing = State(MemoryStore(), Shards(self.shards.count, frozenset()), time.time())
        return self.processor.process(events, nothing)

    def process(self, events: Sequence[Event], offsets: Offsets, state: State) -> list[Answer]:
        """Run a batch. There is an answer for each event, unless some were envelopes."""
        for place, offset in offsets.items():
            progress = self._advance(place[1] % self.shards.count)
            progress.offsets[place] = offset
            progress.gap_accepted = False
        if INTERNAL in {event.kind for event in events}:
            events = [inner for event in events for inner in self._open(event, state)]
        return self.processor.process(events, state)

    def commit(self, state: State) -> None:
        """Store state, offsets and outbox at once, and delete the outboxes that are delivered."""
        backlog, entry = self.backlog, None
        while backlog.delivered:
            done = backlog.delivered.popleft()
            state.delete(runtime(self.store, done.shard), [done.key])
        if state.outbox.topics or state.messages:
            source = min(self.shards.owned)
            self._seal(source, state)
            number = self._last_outbox = max(self._last_outbox + 1, int(state.now * 1e6))
            self._advance(source).last_outbox = number
            entry = Entry(source, outbox_key(number), state.outbox.pack(), state.outbox)
            state.put(runtime(self.store, source), [(entry.key, entry.packed)])
        for shard in self._advanced:
            state.put(
                runtime(self.store, shard), [(PROGRESS, msgpack.encode(self.progress[shard]))]
            )
        self._advanced.clear()
        for step in write_ahead.steps(state, self.store) if state.ahead else ():
            self.fences = self.store.commit(self.fences, step, past_limit=True)
        self.fences = self.store.commit(self.fences, state.writes, past_limit=True)
        update_kept(self._kept, state.writes)
        if entry:
            backlog.add(entry)
        for action in state.after_commit:
            action()

    def _progress_of(self, shard: int) -> Progress:
        if shard in self.progress:
            return self.progress[shard]
        return Progress.load(*self.store.get(runtime(self.store, shard), [PROGRESS]))

    def _advance(self, shard: int) -> Progress:
        self._advanced.add(shard)
        return self.progress[shard]

    def _seal(self, source: int, state: State) -> None:
        for shard, events in state.messages.items():
            progress = self._advance(source)
            for load in envelope_loads(events):
                sequence = progress.next_sequence(state.now)
                envelope = Envelope(source, sequence, load, self.store.group)
                state.outbox.add(INTERNAL, b"%d" % shard, msgpack.encode(envelope))

    def _open(self, event: Event, state: State) -> list[Event]:
        if event.kind != INTERNAL:
            return [event]
        try:
            return self._receive(decode_message(event.body), event.partition % self.shards.count)
        except (ValueError, RecursionError) as error:
            state.refuse_unreadable(event, Refusal(None, f"not a message from a worker: {error}"))
            return []

    def _receive(self, message: Envelope | Fragment, shard: int) -> list[Event]:
        progress, source, sequence = self._advance(shard), message.source, message.sequence
        is_ours = message.group in (self.store.group, None)
        if not is_ours or sequence <= progress.received.get(source, 0):
            return []
        if any(
            sequence <= end and sent[source % len(sent)] < sequence for sent, end in self._voids
        ):
            return []
        if isinstance(message, Fragment):
            if (whole := progress.gather(message)) is None:
                return []
            message = _decode_envelope(whole)
        progress.partial.pop(source, None)
        progress.received[source] = sequence
        return message.events

    def _check_commits(self, earlier: Mapping[int, Fence]) -> None:
        stored = self.store.fences()
        for shard, fence in earlier.items():
            if stored[shard].commits < fence.commits:
                raise self._gap(f"Redis has lost writes to shard {shard} that it had acknowledged")

    def _check_offsets(self, group_offsets: Offsets) -> None:
        stored = self.offsets
        for (topic, partition), offset in group_offsets.items():
            ours = stored.get((topic, partition), 0)
            if ours < offset and not self.accepts_gap(partition):
                raise self._gap(
                    f"Redis is at offset {ours} of {topic}[{partition}], "
                    f"behind the {offset} that workers had reached"
                )

    def _gap(self, finding: str) -> Gap:
        self.store.record(GAP_KEY, finding)
        return Gap(finding)
