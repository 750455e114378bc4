"""Events that wait for a batch, and the callers who wait for their answers."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from trueward.streams.errors import Unavailable
from trueward.streams.events import Event
from trueward.streams.runtime.owner import Offsets
from trueward.streams.runtime.state import Answer

BATCH_EVENTS = 10_000
MAX_WAITING_EVENTS = 100_000
MAX_WAITING_BYTES = 32 * 2**20


@dataclass(slots=True)
class Submission:
    events: Sequence[Event]
    offsets: Offsets
    size: int
    answers: asyncio.Future[list[Answer]]


class Waiting:
    """The submissions that wait for a batch, in order of arrival."""

    def __init__(self) -> None:
        self._queue: deque[Submission] = deque()
        self._events = self._bytes = 0

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_full(self) -> bool:
        return self._events >= MAX_WAITING_EVENTS or self._bytes >= MAX_WAITING_BYTES

    def add(self, events: Sequence[Event], offsets: Offsets) -> asyncio.Future[list[Answer]]:
        # A caller that gives up leaves its events here until their turn. The reader has one fetch.
        size = 0 if offsets else sum([len(event.body) for event in events])
        self._queue.append(submission := Submission(events, offsets, size, asyncio.Future()))
        self._events += len(events)
        self._bytes += size
        return submission.answers

    def next_batch(self, *, only_one: bool = False) -> list[Submission]:
        batch, count = [], 0
        while self._queue and count < (1 if only_one else BATCH_EVENTS):
            submission = self._queue.popleft()
            count += len(submission.events)
            self._bytes -= submission.size
            if submission.offsets or not submission.answers.cancelled():
                batch.append(submission)
        self._events -= count
        # Callers come first, so that opening the envelopes of a fetch cannot shift their answers.
        return sorted(batch, key=lambda submission: bool(submission.offsets))

    def fail_all(self, trouble: str) -> None:
        while self._queue:
            fail(self.next_batch(), trouble)


def answer(batch: Iterable[Submission], answers: list[Answer]) -> None:
    remaining = iter(answers)
    for submission in batch:
        own = [] if submission.offsets else list(islice(remaining, len(submission.events)))
        if not submission.answers.done():
            submission.answers.set_result(own)


def fail(batch: Iterable[Submission], trouble: str) -> None:
    for submission in batch:
        if not submission.answers.done():
            submission.answers.set_exception(Unavailable(trouble))
