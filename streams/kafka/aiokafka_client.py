"""The connections under aiokafka's consumer, producer and admin, made to get past a frozen broker.

aiokafka puts a question that any broker could answer to one at random, and waits 40 seconds for
it. Meanwhile it opens no other connection. Here the next broker is asked after a moment.
"""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import aiokafka.admin.client
import aiokafka.conn
import aiokafka.consumer.consumer
import aiokafka.producer.producer
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import OAuthAuthenticator, create_conn
from aiokafka.errors import KafkaError, NodeNotReadyError, SaslAuthenticationFailed
from aiokafka.protocol.metadata import MetadataRequest

K = TypeVar("K")
T = TypeVar("T")

_HEAD_START_SECONDS = 0.25
_LAST_IN_LINE_SECONDS = 30
_ANY_BROKER = "any"
_FAILURES = KafkaError, OSError

log = logging.getLogger(__name__)


async def first_answer(
    ask: Callable[[K], Coroutine[Any, Any, T]], whom: Sequence[K]
) -> tuple[K, T]:
    """Ask each of `whom` in turn, a moment apart. Returns who answered first, and the answer."""
    waiting, asked = list(whom), dict[asyncio.Task[T], K]()
    failure: Exception = NodeNotReadyError("No broker is known.")
    try:
        while waiting or asked:
            if waiting:
                one = waiting.pop(0)
                asked[asyncio.create_task(ask(one))] = one
            seconds = _HEAD_START_SECONDS if waiting else None
            done, _ = await asyncio.wait(asked, timeout=seconds, return_when="FIRST_COMPLETED")
            for task in done:
                try:
                    return asked.pop(task), task.result()
                except _FAILURES as error:
                    failure = error
        raise failure
    finally:
        for task in asked:
            if not task.cancel() and not task.cancelled():
                task.exception()  # Or asyncio would log it.


class Client(AIOKafkaClient):  # type: ignore[misc]
    """aiokafka's client, which tries the next broker when one is slow to answer."""

    _get_conn_lock = nullcontext()  # Each connection has its own.

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._connecting: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._slow_until: dict[int, float] = {}
        self._quickest_host: object = None

    @property
    def hosts(self) -> list[Any]:
        return sorted(super().hosts, key=lambda host: host != self._quickest_host)

    async def bootstrap(self) -> None:
        if len(self.hosts) > 1:
            with suppress(*_FAILURES):
                self._quickest_host, _ = await first_answer(self._greet, self.hosts)
        await super().bootstrap()

    def get_random_node(self) -> str:
        return _ANY_BROKER

    async def send(self, node_id: Any, request: Any, **options: Any) -> Any:
        if node_id != _ANY_BROKER:
            return await super().send(node_id, request, **options)
        # At random still, so that a broker with stale metadata is not the only one ever asked.
        nodes, now = [broker.nodeId for broker in self.cluster.brokers()], time.monotonic()
        random.shuffle(nodes)
        nodes.sort(key=lambda node: self._slow_until.get(node, 0) > now)
        node, response = await first_answer(partial(self.send, request=request), nodes)
        self._slow_until |= dict.fromkeys(nodes[: nodes.index(node)], now + _LAST_IN_LINE_SECONDS)
        return response

    async def _metadata_update(self, cluster_metadata: Any, topics: set[str]) -> bool:
        if not self.cluster.brokers():  # It has only the connection that it began with.
            return bool(await super()._metadata_update(cluster_metadata, topics))
        try:
            metadata = await self.send(_ANY_BROKER, MetadataRequest(list(topics) or None))
        except _FAILURES as error:
            log.warning("No broker gave metadata: %r", error)
            cluster_metadata.failed_update(None)
            return False
        if metadata.brokers:
            cluster_metadata.update_metadata(metadata)
        return bool(metadata.brokers)

    async def _get_conn(self, node_id: Any, *, group: Any = ConnectionGroup.DEFAULT) -> Any:
        async with self._connecting[node_id, group]:
            return await super()._get_conn(node_id, group=group)

    async def _greet(self, host: tuple[str, int, int]) -> None:
        """Check that a broker answers. It tells its versions before any login."""
        tls = self._ssl_context
        protocol = "SSL" if tls else "PLAINTEXT"
        (await create_conn(*host[:2], ssl_context=tls, security_protocol=protocol)).close()


class _OAuthAuthenticator(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """Raise if the broker replies to the token, which is a refusal that aiokafka would miss."""
        if payload:
            raise SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)


def install() -> None:
    """Have every consumer, producer and admin that is made from now on use these classes."""
    for module in aiokafka.admin.client, aiokafka.consumer.consumer, aiokafka.producer.producer:
        module.AIOKafkaClient = Client
    aiokafka.conn.OAuthAuthenticator = _OAuthAuthenticator
