"""Single transactions over 32 connections, beside FastAPI with River and a Redis write."""

import asyncio
import time

import uvloop

from benchmarks import workload
from benchmarks.workspace import PEERS, scratch
from deploy.kafka.launch import free_port, is_listening
from tests.services import Process, RedisServer, Service, wait_for

CONNECTIONS = 32
REQUESTS = 40_000
WARM_UP_REQUESTS = 2_000

_REQUEST = b"POST /v1/transactions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%b"


async def _post_all(port, bodies):
    """Bare sockets, since a full HTTP client would need more of the two cores than the server."""
    requests = iter([_REQUEST % (len(body), body) for body in bodies])

    async def converse():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            writer.write(request)
            response = await reader.readuntil(b"}")
            assert response.startswith(b"HTTP/1.1 200"), response
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(converse() for _ in range(CONNECTIONS)))
    return len(bodies) / (time.perf_counter() - started)


def _requests_per_second(port):
    uvloop.run(_post_all(port, workload.events(WARM_UP_REQUESTS, seed=3)[1]))
    return uvloop.run(_post_all(port, workload.events(REQUESTS, seed=4)[1]))


def ours():
    with scratch() as folder, Service(folder) as service:
        _, transactions, labels = workload.events(1000, seed=0)
        for kind, bodies in (("transactions", transactions), ("labels", labels)):
            service.ready().post(kind, b"[%b]" % b",".join(bodies))
        time.sleep(workload.SECONDS_TO_FIT_TREES)
        return _requests_per_second(service.port)


def fastapi(python):
    port = free_port()
    with (
        scratch() as folder,
        RedisServer(folder) as redis,
        Process([python, PEERS / "fastapi_server.py", port, redis.url], folder),
    ):
        wait_for(lambda: is_listening(port))
        return _requests_per_second(port)
