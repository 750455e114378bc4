"""The loop that groups events into batches, and orders processing, commit and delivery."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, TypeVar

import redis

from trueward.streams.errors import Fenced, NoRoom, OperatorError, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.full import OUT_OF_MEMORY
from trueward.streams.redis.store import Fence, RedisStore
from trueward.streams.runtime import metrics
from trueward.streams.runtime.delivery import OUTBOX_LIMIT, Delivery
from trueward.streams.runtime.engine_thread import EngineThread
from trueward.streams.runtime.outage import Outage
from trueward.streams.runtime.outbox import Publisher
from trueward.streams.runtime.owner import Assignment, MakeProcessor, Offsets, Owner
from trueward.streams.runtime.poison import PoisonGuard
from trueward.streams.runtime.state import Answer
from trueward.streams.runtime.waiting import Submission, Waiting, answer, fail

T = TypeVar("T")

TIMER_SECONDS = 0.5
RETRY_SECONDS = 0.5
DRAIN_SECONDS = 5

_MANY_CALLERS, _LINGER_TURNS = 8, 200
_STOPPING = "the service is stopping"

log = logging.getLogger(__name__)


class Engine:
    """Runs one batch at a time:

    1. The processor turns events into state changes and an outbox, in memory.
    2. One Redis transaction checks the fences and stores state, offsets and outbox.
    3. Callers get their answers, and the outbox joins the backlog, which `Delivery` publishes.

    Steps 1 and 2 run in the engine's own thread, so the event loop never waits for Redis.

    If any step fails, memory is discarded. The engine claims its shards again, loads them, and
    publishes the stored outboxes again. Until then, only `from_memory` uses the old memory.

    The batch that fills Redis is committed all the same. From then until there is room, only the
    kinds of event in `taken_when_full` are taken, and timers go on, which expire what is due.
    The same goes for the batch that fills the backlog.
    """

    def __init__(
        self,
        store: RedisStore,
        make_processor: MakeProcessor,
        publisher: Publisher,
        taken_when_full: Container[str] = (),
        *,
        holder: str = "",
        outage_timeout: float = 1.0,
        outbox_limit: int = OUTBOX_LIMIT,
    ) -> None:
        """`holder` names the process. Redis is down if it is silent for `outage_timeout`."""
        self.store = store
        self.is_full = False
        self.is_cold = False
        """Set while the kernels of timers and large batches are compiled, so that neither runs."""
        self.holder = holder or uuid.uuid4().hex
        self.owner: Owner | None = None
        self.trouble = "no shards are assigned yet"
        self.last_progress = time.monotonic()
        self.on_fenced: Callable[[], None] = _give_up
        self._make_processor = PoisonGuard(make_processor)
        self.delivery = Delivery(publisher, outbox_limit)
        self.delivery.show_metrics(store.group or "fraud")
        self._taken_when_full = taken_when_full
        self._assignment: Assignment | None = None
        self._waiting = Waiting()
        self._fences: dict[int, Fence] = {}  # Of every shard that this process has held.
        self._wake = asyncio.Event()
        self._stopping = False
        self._outage = Outage(outage_timeout)
        self._thread = EngineThread(self._outage.memory)
        self._alarm: asyncio.TimerHandle | None = None
        self._last_owner: Owner | None = None

    @property
    def overloaded(self) -> bool:
        return self._waiting.is_full

    @property
    def owned(self) -> int:
        """How many shards it is serving."""
        return len(self.owner.shards.owned) if self.owner else 0

    @property
    def is_redis_down(self) -> bool:
        return self._outage.is_known

    @property
    def outage(self) -> str | None:
        """Why nothing can be stored, if Redis is known to be down or there is no room."""
        if self.is_redis_down:
            return self.trouble or "Redis is not answering"
        return self._lack_of_room

    @property
    def _lack_of_room(self) -> str | None:
        if self.delivery.is_full:
            return f"the outbox is full, because {self.delivery.trouble}"
        return OUT_OF_MEMORY if self.is_full else None

    @property
    def has_loaded(self) -> bool:
        return self._last_owner is not None

    def from_memory(self, events: Sequence[Event]) -> list[Answer]:
        """See `Owner.from_memory`. It blocks while a batch computes, and needs `has_loaded`."""
        assert self._last_owner
        with self._outage.memory:
            return self._last_owner.from_memory(events)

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
        lack = self._lack_of_room
        if lack and (offsets or any(e.kind not in self._taken_when_full for e in events)):
            raise NoRoom(lack)
        if self.overloaded and not offsets:
            raise Unavailable("too many events are waiting")
        self._wake.set()
        # Unnamed, or a failure's traceback would keep the events in a cycle with its future.
        return await self._waiting.add(events, offsets or {})

    async def run(self) -> None:
        try:
            with self._thread:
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
                owner = await self._ask_redis(claim, self._fences, again=owner is not None)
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
                    # One broken connection is no outage, so the first retry is at once.
                    is_first = isinstance(error, redis.RedisError) and not self.trouble
                    self._report(error)
                    await asyncio.sleep(0 if is_first else RETRY_SECONDS)
                    if isinstance(error, redis.RedisError):
                        self.store.reconnect()

    async def _serve(self, owner: Owner) -> None:
        self.owner = self._last_owner = owner
        delivery = self.delivery.start(owner)
        timer_at = 0.0
        try:
            while self.owner is owner and (self._waiting or not self._stopping):
                if delivery.done():
                    delivery.result()
                started = time.monotonic()
                if not self._waiting and started < timer_at:
                    await self._sleep(timer_at - started)
                    continue
                batch = self._waiting.next_batch(only_one=self.is_cold)
                timer_due = started >= timer_at
                try:
                    work = partial(self._work, owner, batch, timer_due and not self.is_cold)
                    answers, more_due = await self._thread.run(work)
                except BaseException as error:
                    fail(batch, self._explain(error))
                    raise
                answer(batch, answers)
                self.delivery.wake()
                if batch:
                    metrics.BATCH_SECONDS.observe(time.monotonic() - started)
                if timers_done := timer_due and not more_due:
                    timer_at = started + TIMER_SECONDS
                if (timers_done and not self._waiting) or self.store.was_full:
                    await self._check_room()
                if not self.is_full and self.owner is owner:
                    self.last_progress, self.trouble = time.monotonic(), ""
                if len(batch) >= _MANY_CALLERS:
                    await self._linger(len(batch))
            if self._stopping and self.owner is owner:
                await self.delivery.drain(DRAIN_SECONDS)
                await self._ask_redis(owner.commit, owner.begin())
        finally:
            self._fences.update(owner.fences)
            delivery.cancel()
            await asyncio.gather(delivery, return_exceptions=True)

    def _work(
        self, owner: Owner, batch: list[Submission], timer_due: bool
    ) -> tuple[list[Answer], bool]:
        events: list[Event] = []
        offsets: dict[tuple[str, int], int] = {}
        for submission in batch:
            events += submission.events
            offsets.update(submission.offsets)
        wait_for, self._outage.events = self._outage.wait_for, len(events)
        fetch = partial(wait_for, self.store.read_as_writer)
        state, answers, more_due = owner.run(events, offsets, timer_due, fetch)
        for topic in [t for t in state.outbox.topics if not self.delivery.publisher.carries(t)]:
            del state.outbox.topics[topic]
        wait_for(owner.commit, state)
        return answers, more_due

    def _ask_redis(self, call: Callable[..., T], *args: Any, **options: Any) -> asyncio.Future[T]:
        return self._thread.run(partial(self._outage.wait_for, call, *args, **options))

    async def _check_room(self) -> None:
        was_full, self.is_full = self.is_full, await self._ask_redis(self.store.is_full)
        if self.is_full:
            self.trouble = OUT_OF_MEMORY
            if not was_full:
                log.warning("Taking no events: %s", OUT_OF_MEMORY)
                self._waiting.fail_all(OUT_OF_MEMORY)

    async def _linger(self, answered: int) -> None:
        """Callers who were answered together mostly come straight back, and can share a commit.

        The wait is counted in turns of the event loop. They pass within a millisecond if it is
        idle, and otherwise last as long as it has requests to read.
        """
        expected = len(self._waiting) + answered
        for _ in range(_LINGER_TURNS):
            if len(self._waiting) >= expected:
                break
            await asyncio.sleep(0)

    async def _sleep(self, seconds: float) -> None:
        """Sleep until woken, or at most `seconds`.

        An alarm already set is reused, which is cheaper.
        """
        self._wake.clear()
        self._alarm = self._alarm or asyncio.get_running_loop().call_later(seconds, self._ring)
        await self._wake.wait()

    def _ring(self) -> None:
        self._alarm = None
        self._wake.set()

    def _suspend(self, trouble: str) -> None:
        self.owner, self.trouble = None, trouble
        self._waiting.fail_all(trouble)

    def _report(self, error: Exception) -> None:
        metrics.RECOVERIES.inc()
        trouble = self._explain(error)
        if trouble != self.trouble:
            expected = isinstance(error, redis.RedisError | Fenced | Unavailable)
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
        return "a batch failed; the service's log has the cause"


def _give_up() -> None:
    raise OperatorError(
        "Another process has taken over this deployment's data in Redis. Without Kafka, run one "
        "service for each `name`."
    )
