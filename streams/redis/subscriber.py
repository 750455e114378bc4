"""A process's pub/sub channel, kept on the primary.

A demoted primary keeps its subscribers, and tells them nothing. They could not be reached from the
new one, so the subscription is checked, and made anew if it is anywhere else.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import redis

from trueward.streams.redis import replication
from trueward.streams.redis.tables import RedisTables

_CHECK_SECONDS = 0.5
_ANSWER_SECONDS = 5
_MOST_CONNECTIONS = 16

log = logging.getLogger(__name__)


class Subscriber:
    """Listens on one channel, and publishes to others."""

    def __init__(self, store: RedisTables, channel: str, receive: Callable[[bytes], None]) -> None:
        self.trouble = ""
        """Why other processes cannot reach this one. Empty while they can."""
        self._store, self._channel, self._receive = store, channel, receive
        self._client = store.servers.async_client()
        self._connections = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._has_tried = asyncio.Event()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        async with self._client:
            task = asyncio.create_task(self._keep_listening())
            task.add_done_callback(lambda _: self._has_tried.set())
            try:
                await self._has_tried.wait()
                yield
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    async def publish(self, channel: str, message: bytes) -> int:
        """Publish a message. Returns how many subscribers have heard it."""
        async with self._connections:
            listeners: int = await self._client.publish(channel, message)
        return listeners

    async def _keep_listening(self) -> None:
        while True:
            try:
                await self._listen()
            except* (redis.RedisError, TimeoutError) as errors:
                error = errors.exceptions[0]
                known = error if isinstance(error, redis.RedisError) else redis.TimeoutError()
                trouble = self._store.explain(known)
                if trouble != self.trouble:
                    log.warning("Subscribing again: %s (%s)", trouble, error)
                self.trouble = trouble
                self._has_tried.set()
                await asyncio.to_thread(self._store.reconnect)
                await asyncio.sleep(_CHECK_SECONDS)
            with suppress(redis.RedisError):
                await self._client.connection_pool.disconnect()

    async def _listen(self) -> None:
        """Take messages until the store reconnects, perhaps to another server."""
        reconnections = self._store.servers.reconnections
        async with self._client.pubsub() as subscription, asyncio.TaskGroup() as tasks:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await subscription.subscribe(self._channel)
                await subscription.get_message(timeout=None)  # The confirmation.
            self.trouble = ""
            self._has_tried.set()
            reading = tasks.create_task(self._read(subscription))
            while reconnections == self._store.servers.reconnections:
                await asyncio.sleep(_CHECK_SECONDS)
                await self._check()
            reading.cancel()

    async def _read(self, subscription: Any) -> None:
        async for message in subscription.listen():
            if message["type"] == "message":
                self._receive(message["data"])

    async def _check(self) -> None:
        asking = self._client.pipeline(transaction=False)
        async with asyncio.timeout(_ANSWER_SECONDS):
            asking.execute_command(*replication.ASK).pubsub_numsub(self._channel)
            info, [(_, subscribers)] = await asking.execute()
        replication.require_primary(info)
        if not subscribers:
            raise redis.ConnectionError("the subscription is on another server")
