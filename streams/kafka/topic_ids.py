"""Notices an input topic that was deleted, even once a new one of its name has grown as long."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

import redis
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from trueward.streams.errors import Gap
from trueward.streams.kafka.aiokafka_metadata import topic_ids
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.progress import REPLACED, TOPIC_KEY

_FRESH_SECONDS = 1.0
_ANSWER_SECONDS = 3
_ABSENT_SECONDS = 10  # A broker may not have heard of a new topic yet.

log = logging.getLogger(__name__)


class TopicIds:
    """Compares each input topic's random id with the one that the deployment has stored."""

    def __init__(self, admin: AIOKafkaAdminClient, store: RedisStore, topics: Iterable[str]):
        self._admin = admin
        self._store = store
        self._topics = list(topics)
        self._known: dict[str, str] = {}
        self._absent_since: dict[str, float] = {}
        self._checked_at = -_FRESH_SECONDS

    async def keep_fresh(self) -> None:
        """Check so often that no fetch has to wait for it, even if one broker is slow to answer."""
        while True:
            await asyncio.sleep(_FRESH_SECONDS / 2)
            with suppress(KafkaError, TimeoutError, redis.RedisError):
                await self.check()

    async def check_if_due(self) -> None:
        """Check the ids unless that was just done.

        Fetched records may be used once this returns.
        """
        if time.monotonic() > self._checked_at + _FRESH_SECONDS:
            await self.check()

    async def check(self) -> None:
        asked_at = time.monotonic()
        found = await asyncio.wait_for(topic_ids(self._admin, self._topics), _ANSWER_SECONDS)
        if not found and self._checked_at < 0:
            log.warning("This Kafka gives no topic ids, so a replaced topic may go unnoticed.")
        for topic, id_ in found.items():
            if id_ and topic not in self._known:
                settle = self._store.settle
                self._known[topic] = await asyncio.to_thread(settle, TOPIC_KEY + topic, id_)
        absent = [topic for topic, id_ in found.items() if not id_]
        self._absent_since = {topic: self._absent_since.get(topic, asked_at) for topic in absent}
        if replaced := [topic for topic, id_ in found.items() if self._is_replaced(topic, id_)]:
            for topic in replaced:
                await asyncio.to_thread(self._store.record, TOPIC_KEY + topic, REPLACED)
            raise Gap(f"{', '.join(replaced)} was deleted or replaced, with any unread events")
        self._checked_at = max(asked_at, self._checked_at)

    def _is_replaced(self, topic: str, id_: str | None) -> bool:
        if id_:
            return id_ != self._known[topic]
        return time.monotonic() > self._absent_since[topic] + _ABSENT_SECONDS
