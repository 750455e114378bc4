"""The loop that groups events into batches, and orders processing, commit and delivery."""

import asyncio
import errno
import logging
import time
import uuid
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import partial

import redis

from trueward.streams.errors import Fenced, OperatorError, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.full import OUT_OF_MEMORY
from trueward.streams.redis.store import Fence, RedisStore
from trueward.streams.runtime import metrics
from trueward.streams.runtime.outbox import DEAD_LETTERS, Outbox, Publisher
from trueward.streams.runtime.owner import Assignment, MakeProcessor, Offsets, Owner
from trueward.streams.runtime.poison import PoisonGuard
from trueward.streams.runtime.state import Answer, State
from trueward.streams.runtime.waiting import Submission, Waiting, answer, fail

TIMER_SECONDS = 0.5
RETRY_SECONDS = 0.5
LINGER_SECONDS = 0.002
DELIVERY_SECONDS = 30

_MANY_CALLERS, _FEW_EVENTS = 8, 256
_STOPPING = "the service is stopping"

log = logging.getLogger(__name__)


class Engine:
    """Runs one batch at a time:

    1. The processor turns events into state changes and an outbox, in memory.
    2. The previous outbox is confirmed delivered.
    3. One Redis transaction checks the fences and stores state, offsets and outbox.
    4. Callers get their answers, and the outbox starts on its way.

    If any step fails, memory is discarded. The engine claims its shards again, loads them, and
    publishes the stored outbox once more.

    The batch that fills Redis is committed all the same. From then until there is room, only the
    kinds of event in `taken_when_full` are taken, and timers go on, which expire what is due.
    """

    def __init__(
        self,
        store: RedisStore,
        make_processor: MakeProcessor,
        publisher: Publisher,
        taken_when_full: Container[str] = (),
        *,
        holder: str = "",
        in_thread: bool = False,
    ) -> None:
        """`holder` names the process. With `in_thread`, a long batch leaves the event loop free."""
        self.store = store
        self.is_full = False
        self.holder = holder or uuid.uuid4().hex
        self._in_thread = in_thread
        self.owner: Owner | None = None
        self.trouble = "no shards are assigned yet"
        self.last_progress = time.monotonic()
        self.on_fenced: Callable[[], None] = _give_up
        self._make_processor = PoisonGuard(make_processor)
        self._publisher = publisher
        self._taken_when_full = taken_when_full
        self._assignment: Assignment | None = None
        self._waiting = Waiting()
        self._fences: dict[int, Fence] = {}  # Of every shard that this process has held.
        self._wake = asyncio.Event()
        self._stopping = False

    @property
    def overloaded(self) -> bool:
        return self._waiting.is_full

    @property
    def owned(self) -> int:
        """How many shards it is serving."""
        return len(self.owner.shards.owned) if self.owner else 0

    def assign(self, assignment: Assignment | None) -> None:
        """Change shards at once. A batch under way either commits or is fenced off."""
        self._assignment = assignment
        self._suspend("the workers are rebalancing")
        self._wake.set()

    def stop(self) -> None:
        """Make `run` return, once the waiting events are done."""
        self._stopping = True
        self._wake.set()

    async def submit(self, events: Sequence[Event], offsets: Offsets | None = None) -> list[Answer]:
        """Process events, and return once they are committed."""
        if self.owner is None or self._stopping:
            raise Unavailable(self.trouble or _STOPPING)
        if self.is_full and (offsets or any(e.kind not in self._taken_when_full for e in events)):
            raise Unavailable(OUT_OF_MEMORY)
        if self.overloaded and not offsets:
            raise Unavailable("too many events are waiting")
        self._wake.set()
        # Unnamed, or a failure's traceback would keep the events in a cycle with its future.
        return await self._waiting.add(events, offsets or {})

    async def run(self) -> None:
        try:
            while not self._stopping:
                if self._assignment is None:
                    await self._sleep(RETRY_SECONDS)
                else:
                    await self._hold(self._assignment)
        finally:
            self._suspend(_STOPPING)

    async def _hold(self, assignment: Assignment) -> None:
        """Serve an assignment until it ends, through any failure that may pass."""
        owner = None
        while self._assignment is assignment and not self._stopping:
            claimed = False
            try:
                claim = partial(Owner, self.store, self._make_processor, assignment, self.holder)
                owner = await asyncio.to_thread(claim, self._fences, again=owner is not None)
                claimed = True
                await self._check_room()
                if self._assignment is assignment:
                    await self._serve(owner)
            except OperatorError:
                raise
            except Exception as error:
                if self._assignment is not assignment:
                    return
                if isinstance(error, Fenced) and not claimed:
                    self.assign(None)
                    self.on_fenced()
                else:
                    self._report(error)
                    await asyncio.sleep(RETRY_SECONDS)
                    if isinstance(error, redis.RedisError):
                        self.store.reconnect()

    async def _serve(self, owner: Owner) -> None:
        self.owner = owner
        delivery = asyncio.create_task(self.deliver(list(owner.undelivered.values())))
        timer_at = 0.0
        try:
            while self.owner is owner and (self._waiting or not self._stopping):
                started = time.monotonic()
                if not self._waiting and started < timer_at:
                    await self._sleep(timer_at - started)
                    continue
                batch, timer_due = self._waiting.next_batch(), started >= timer_at
                try:
                    state, answers, more_due = await self._process(owner, batch, timer_due)
                    await self.deliver([state.unreadable])
                    await delivery
                    for topic in [t for t in state.outbox.topics if not self._publisher.carries(t)]:
                        del state.outbox.topics[topic]
                    is_small = len(batch) >= _MANY_CALLERS and len(answers) <= _FEW_EVENTS
                    if is_small and not self._in_thread:
                        owner.commit(state, delivered=True)  # Quicker than two changes of thread.
                    else:
                        await asyncio.to_thread(owner.commit, state, delivered=True)
                except BaseException as error:
                    fail(batch, self._explain(error))
                    raise
                answer(batch, answers)
                delivery = asyncio.create_task(self.deliver([state.outbox]))
                if batch:
                    metrics.BATCH_SECONDS.observe(time.monotonic() - started)
                if timers_done := timer_due and not more_due:
                    timer_at = started + TIMER_SECONDS
                if timers_done or self.store.was_full:
                    await self._check_room()
                if not self.is_full and self.owner is owner:
                    self.last_progress, self.trouble = time.monotonic(), ""
                await self._linger(len(batch))
            if self._stopping and self.owner is owner:
                await delivery
                await asyncio.to_thread(owner.commit, owner.begin(), delivered=True)
        finally:
            self._fences.update(owner.fences)
            delivery.cancel()
            await asyncio.gather(delivery, return_exceptions=True)

    async def _process(
        self, owner: Owner, batch: list[Submission], timer_due: bool
    ) -> tuple[State, list[Answer], bool]:
        if self._in_thread:
            return await asyncio.to_thread(_process, owner, batch, timer_due)
        return _process(owner, batch, timer_due)

    async def _check_room(self) -> None:
        was_full, self.is_full = self.is_full, await asyncio.to_thread(self.store.is_full)
        if self.is_full:
            self.trouble = OUT_OF_MEMORY
            if not was_full:
                log.warning("Taking no events: %s", OUT_OF_MEMORY)
                self._waiting.fail_all(OUT_OF_MEMORY)

    async def _linger(self, answered: int) -> None:
        """Callers who were answered together mostly come straight back, and can share a commit."""
        expected, until = len(self._waiting) + answered, time.monotonic() + LINGER_SECONDS
        while (
            answered >= _MANY_CALLERS and len(self._waiting) < expected and time.monotonic() < until
        ):
            await asyncio.sleep(0)

    async def deliver(self, outboxes: list[Outbox]) -> None:
        for outbox in outboxes:
            if outbox.topics:
                async with asyncio.timeout(DELIVERY_SECONDS):
                    await self._publisher.publish(outbox)
                metrics.DEAD_LETTERS.inc(len(outbox.topics.get(DEAD_LETTERS, [()])[0]))

    async def _sleep(self, seconds: float) -> None:
        self._wake.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()

    def _suspend(self, trouble: str) -> None:
        self.owner, self.trouble = None, trouble
        self._waiting.fail_all(trouble)

    def _report(self, error: Exception) -> None:
        metrics.RECOVERIES.inc()
        trouble = self._explain(error)
        if trouble != self.trouble:
            expected = isinstance(error, redis.RedisError | Fenced | TimeoutError | Unavailable)
            log.warning("Paused, and will retry: %s (%s)", trouble, error, exc_info=not expected)
        self._suspend(trouble)

    def _explain(self, error: BaseException) -> str:
        match error:
            case redis.RedisError():
                return self.store.explain(error)
            case Fenced():
                return "the shards have changed hands"
            case Unavailable():
                return str(error)
            case TimeoutError():
                return "outputs cannot be delivered"
            case OSError(errno=errno.ENOSPC):
                return "the data folder's disk is full"
        return "a batch failed; the service's log has the cause"


def _process(
    owner: Owner, batch: list[Submission], timer_due: bool
) -> tuple[State, list[Answer], bool]:
    events: list[Event] = []
    offsets: dict[tuple[str, int], int] = {}
    for submission in batch:
        events += submission.events
        offsets.update(submission.offsets)
    state = owner.begin()
    answers = owner.process(events, offsets, state)
    return state, answers, timer_due and owner.processor.on_timer(state)


def _give_up() -> None:
    raise OperatorError(
        "Another process has taken over this deployment's data in Redis. Without Kafka, run one "
        "service for each `name`."
    )
