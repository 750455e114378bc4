"""Sends events to a running deployment, over HTTP or Kafka."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiokafka.errors import KafkaError

from trueward.settings import Settings
from trueward.streams.errors import OperatorError
from trueward.streams.kafka.cluster import Cluster
from trueward.streams.kafka.publisher import kafka_publisher
from trueward.streams.kafka.topics import ensure_topics
from trueward.streams.runtime.outbox import Outbox

Send = Callable[[str, Sequence[bytes], Sequence[bytes]], Awaitable[list[dict[str, Any]]]]
"""Takes a kind of event, keys and bodies. Returns the answers, if the route gives any."""

_PATIENCE_SECONDS = 60
_BYTES_PER_REQUEST = 2**20
_EVENTS_PER_REQUEST = 2000


def _session(settings: Settings, key: str | None = None) -> aiohttp.ClientSession:
    token = key or next((tokens[0] for tokens in settings.tokens.values()), None)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=settings.tls.for_client()),
        headers={"Authorization": f"Bearer {token}"} if token else {},
    )


async def fetch(url: str, path: str, settings: Settings) -> Any:
    async with _session(settings) as session:
        return await _request(session, url, path)


async def _request(session: aiohttp.ClientSession, url: str, path: str, body: bytes = b"") -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        method, data = ("POST", io.BytesIO(body)) if body else ("GET", None)
        try:
            async with session.request(method, url.rstrip("/") + path, data=data) as response:
                answer = await response.json()
        except aiohttp.ClientError as error:
            raise OperatorError(_explain(url, error)) from None
        if response.ok or isinstance(answer, list):
            return answer
        if response.status != 503 or time.monotonic() > deadline:
            raise OperatorError(f"{url} answered {response.status}: {answer}")
        await asyncio.sleep(1)


def _explain(url: str, error: aiohttp.ClientError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = str(getattr(error.certificate_error, "verify_message", error)).rstrip(".")
        return f"{url} is not trusted: {cause}. See tls.ca_file and tls.server_name."
    hint = ""
    if url.startswith("http:") and not isinstance(error, aiohttp.ClientConnectorError):
        hint = ". If it has a certificate, try https."
    return f"No Trueward service answers at {url}: {error}{hint}"


@asynccontextmanager
async def over_http(url: str, settings: Settings, key: str | None = None) -> AsyncIterator[Send]:
    """Connect to a service by HTTP. A `key` is sent in place of the settings' token."""
    async with _session(settings, key) as session:

        async def post(kind: str, bodies: Sequence[bytes]) -> Any:
            return await _request(session, url, f"/v1/{kind}", b"[%b]" % b",".join(bodies))

        async def send(kind: str, _: Sequence[bytes], bodies: Sequence[bytes]) -> list[Any]:
            longest = max(map(len, bodies), default=1)
            step = min(_EVENTS_PER_REQUEST, max(1, _BYTES_PER_REQUEST // longest))
            starts = range(0, len(bodies), step)
            return [answer for i in starts for answer in await post(kind, bodies[i : i + step])]

        yield send


@asynccontextmanager
async def over_kafka(cluster: Cluster, partitions: int) -> AsyncIterator[Send]:
    ensured: set[str] = set()
    async with kafka_publisher(cluster) as publisher:

        async def send(kind: str, keys: Sequence[bytes], bodies: Sequence[bytes]) -> list[Any]:
            if kind in cluster.without:
                raise OperatorError(f"{kind} is in without_topics. Send these with --url.")
            if kind not in ensured:
                ensured.update(await ensure_topics(cluster, [kind], partitions))
            outbox = Outbox()
            outbox.extend(kind, keys, bodies)
            try:
                await asyncio.wait_for(publisher.publish(outbox), _PATIENCE_SECONDS)
            except (KafkaError, TimeoutError) as error:
                raise OperatorError(f"Kafka did not take the events: {error!r}") from None
            return []

        yield send
