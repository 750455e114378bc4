"""Publishes an owner's backlog in order, while the engine goes on committing."""

import asyncio
import errno
import logging
from contextlib import suppress

import redis

from trueward.streams.errors import Unavailable
from trueward.streams.runtime import metrics
from trueward.streams.runtime.backlog import Backlog, Entry, joined, outbox_key
from trueward.streams.runtime.outbox import DEAD_LETTERS, Outbox, Publisher
from trueward.streams.runtime.owner import Owner
from trueward.streams.runtime.progress import runtime

OUTBOX_LIMIT = 64 * 2**20
DELIVERY_SECONDS = 30

_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.02
_LATE_SECONDS = 1.0
_SILENT = "Kafka is not answering"

log = logging.getLogger(__name__)


class Delivery:
    """The task that publishes the backlog, and what it knows of the publisher's health."""

    def __init__(self, publisher: Publisher, limit: int = OUTBOX_LIMIT) -> None:
        """`limit` is the size in bytes at which the backlog is full."""
        self.publisher = publisher
        self.limit = limit
        self.backlog = Backlog({})
        self._failure = ""
        self._wake = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return self.backlog.size >= self.limit

    @property
    def is_late(self) -> bool:
        """Whether outputs are held up, so that Kafka's events should leave the room to callers."""
        return self.backlog.seconds > _LATE_SECONDS or self.backlog.size > self.limit / 2

    @property
    def trouble(self) -> str:
        """Why outputs are late, if they are."""
        return (self._failure or _SILENT) if self.is_late else ""

    def show_metrics(self, group: str) -> None:
        metrics.OUTBOX_BYTES.labels(group).set_function(lambda: self.backlog.size)
        metrics.OUTBOX_AGE.labels(group).set_function(lambda: self.backlog.seconds)
        metrics.OUTBOX_LIMIT.labels(group).set(self.limit)

    def start(self, owner: Owner) -> asyncio.Task[None]:
        """Publish until the task is cancelled, after which the backlog is the next owner's."""
        self.backlog, task = owner.backlog, asyncio.create_task(self._run(owner))
        task.add_done_callback(lambda _: setattr(self, "backlog", Backlog({})))
        return task

    def wake(self) -> None:
        if self.backlog.waiting:
            self._wake.set()

    async def drain(self, seconds: float) -> None:
        """Wait for the backlog to empty. What is left after so long stays for the next owner."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.backlog.waiting:
                    await asyncio.sleep(_POLL_SECONDS)

    async def publish(self, outbox: Outbox) -> None:
        if outbox.topics:
            async with asyncio.timeout(DELIVERY_SECONDS):
                await self.publisher.publish(outbox)
            metrics.DEAD_LETTERS.inc(len(outbox.topics.get(DEAD_LETTERS, [()])[0]))

    async def _run(self, owner: Owner) -> None:
        while True:
            self._wake.clear()
            if not owner.backlog.waiting:
                await self._wake.wait()
                continue
            try:
                load = await self._next_load(owner)
                if self.is_late:
                    await asyncio.to_thread(_require_shards, owner)
                await self.publish(joined(load))
                owner.backlog.mark_delivered(len(load))
                self._failure = ""
            except (Unavailable, OSError, redis.RedisError) as error:
                if (failure := _explain(error)) != self._failure:
                    log.warning("Outputs wait in the outbox: %s", failure)
                self._failure = failure
                await asyncio.sleep(_RETRY_SECONDS)

    async def _next_load(self, owner: Owner) -> list[Entry]:
        """The next outboxes to publish, once any former owner's older outputs have gone."""
        load, others = owner.backlog.next_load(), owner.others_last
        for shard, last in list(others.items()):
            if last < load[0].number:
                asked = runtime(owner.store, shard), [outbox_key(last)]
                while await asyncio.to_thread(owner.store.get, *asked) != [None]:
                    self._failure = "another worker has older outputs to deliver"
                    await asyncio.sleep(_POLL_SECONDS)
                self._failure = ""
                del others[shard]
        first_other = min(others.values(), default=load[-1].number)
        return [entry for entry in load if entry.number <= first_other]


def _require_shards(owner: Owner) -> None:
    """Raise if a shard has a new owner, who may have sent these outputs and newer ones."""
    stored = owner.store.fences()
    if any(stored[shard].epoch != fence.epoch for shard, fence in owner.fences.items()):
        raise Unavailable("the shards have changed hands")


def _explain(error: Exception) -> str:
    match error:
        case TimeoutError():
            return _SILENT
        case OSError(errno=errno.ENOSPC):
            return "the data folder's disk is full"
    return str(error)
