"""Keeps an event that makes a processor fail from stopping all the others."""

import math
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from functools import partial

import redis

from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.owner import MakeProcessor
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, Processor, State, Store

_REMEMBERED = 100_000  # More than a batch holds, or one could fail for ever.
_SEARCH_SECONDS = 2  # Callers wait meanwhile. The next try of the batch goes on from there.
_NOT_THE_EVENTS_FAULT = (redis.RedisError, OperatorError, MemoryError, OSError)
_REFUSAL = Refusal(None, "processing it failed; the service's log has the cause")


class PoisonGuard:
    """Makes processors that refuse each event which has made an earlier one fail."""

    def __init__(self, make_processor: MakeProcessor) -> None:
        self.make_processor = make_processor
        self.known: deque[int] = deque(maxlen=_REMEMBERED)

    def __call__(self, store: Store, shards: Shards) -> Processor:
        return _Guarded(self, self.make_processor(store, shards))

    def find(self, events: Sequence[Event], state: State) -> None:
        """Find the events that make a processor fail.

        A culprit ends the shortest run of events that a fresh processor fails on. Each run starts
        after the last culprit, since a whole partition's events may all fail.
        """

        def fails(start: int, count: int) -> bool:
            processor = self.make_processor(state.store, state.shards)
            try:
                run = events[start : start + count]
                processor.process(run, State(state.store, state.shards, state.now))
            except _NOT_THE_EVENTS_FAULT:
                raise
            except Exception:
                return True
            return False

        if fails(0, 0):
            return
        start, until = 0, math.inf
        while (left := len(events) - start) and time.monotonic() < until:
            is_next = fails(start, 1)
            count = (
                1 if is_next else bisect_left(range(left + 1), True, 2, key=partial(fails, start))
            )
            if count > left:
                return
            start, until = start + count, min(until, time.monotonic() + _SEARCH_SECONDS)
            self.known.append(_digest(events[start - 1]))


def _digest(event: Event) -> int:
    return hash((event.kind, event.body))


class _Guarded:
    def __init__(self, guard: PoisonGuard, processor: Processor) -> None:
        self._guard = guard
        self._processor = processor
        self._known = set(guard.known)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        if not self._known:
            return self._attempt(events, state)
        bad = [_digest(event) in self._known for event in events]
        answers = iter(self._attempt([e for e, b in zip(events, bad, strict=True) if not b], state))
        return [
            state.refuse_unreadable(event, _REFUSAL) if is_bad else next(answers)
            for event, is_bad in zip(events, bad, strict=True)
        ]

    def on_timer(self, state: State) -> bool:
        return self._processor.on_timer(state)

    def _attempt(self, events: Sequence[Event], state: State) -> list[Answer]:
        try:
            return self._processor.process(events, state)
        except _NOT_THE_EVENTS_FAULT:
            raise
        except Exception:
            self._guard.find(events, state)
            raise
