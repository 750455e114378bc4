import asyncio
import uuid
from collections import Counter

import aiohttp
import psutil
import pytest

from tests.pipeline import encode
from tests.services import RedisServer, Service

MEGABYTE = 2**20


def fresh_body():
    """A repeat would need no commit."""
    return encode([{"id": uuid.uuid4().hex, "note": "x" * 60_000} for _ in range(64)])


@pytest.fixture(scope="module")
def running(tmp_path_factory, compiled):
    folder = tmp_path_factory.mktemp("overload")
    with RedisServer(folder) as redis, Service(folder, redis=redis.url) as service:
        yield redis, service.ready()


async def flood(service, body, count, headers):
    """The statuses and any Retry-After of many requests at once, and the service's peak memory."""
    process = psutil.Process(service.process.pid)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def post():
            async with session.post(
                f"{service.url}/v1/transactions", data=pieces(body), headers=headers
            ) as r:
                return r.status, r.headers.get("Retry-After")

        answers, peak = asyncio.gather(*(post() for _ in range(count))), 0
        while not (await asyncio.wait([answers], timeout=0.02))[0]:
            peak = max(peak, process.memory_info().rss)
        return Counter(answers.result()), peak


async def pieces(body):
    for start in range(0, len(body), 2**16):
        yield body[start : start + 2**16]


@pytest.mark.parametrize("sized", [True, False])
def test_a_service_that_cannot_commit_sheds_load_and_its_memory_stays_flat(running, sized):
    body = fresh_body()
    headers = {"Content-Length": str(len(body))} if sized else {}
    redis, service = running
    assert service.ready().post("transactions", fresh_body())[0] == 200
    before = psutil.Process(service.process.pid).memory_info().rss
    redis.client.client_pause(60_000, all=False)  # Writes wait, as on a disk that has stalled.
    answers, peak = asyncio.run(flood(service, body, 250, headers))
    redis.client.client_unpause()
    assert answers == {(503, "1"): 250}
    assert peak - before < 300 * MEGABYTE < 250 * len(body) / 3
    assert service.ready().post("transactions", fresh_body())[0] == 200
