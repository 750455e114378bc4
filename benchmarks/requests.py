"""Single transactions over HTTP: many at once beside FastAPI, and the CPU for one alone."""

import asyncio
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

import psutil
import uvloop

from benchmarks import workload
from benchmarks.workspace import PEERS, Measured, scratch
from deploy.kafka.launch import free_port, is_listening
from tests.services import Process, RedisServer, Service, wait_for

CONNECTIONS = 32
REQUESTS, REQUESTS_ALONE = 20_000, 3_000
WARM_UP_REQUESTS = 2_000

_REQUEST = b"POST /v1/transactions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%b"
_seeds = count(1)  # So that no id is sent twice.


async def _post_all(port, bodies, connections):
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
    await asyncio.gather(*(converse() for _ in range(connections)))
    return time.perf_counter() - started


def _seconds(port, size, connections=CONNECTIONS):
    return uvloop.run(_post_all(port, workload.events(size, next(_seeds))[1], connections))


def _rate(port, size):
    return Measured(size / _seconds(port, size), {})


@contextmanager
def _trained_service():
    with scratch() as folder, Service(folder) as service:
        _, transactions, labels = workload.events(5000, seed=0)
        for kind, bodies in (("transactions", transactions), ("labels", labels)):
            assert service.ready().post(kind, b"[%b]" % b",".join(bodies))[0] == 200
        wait_for(lambda: service.metric("refits_total", outcome="done"))
        _seconds(service.port, WARM_UP_REQUESTS)
        yield service


@contextmanager
def at_once(python, scale=1):
    port, size = free_port(), round(REQUESTS * scale)
    with (
        _trained_service() as service,
        scratch() as folder,
        RedisServer(folder) as redis,
        Process([python, PEERS / "fastapi_server.py", port, redis.url], folder),
    ):
        wait_for(lambda: is_listening(port))
        _seconds(port, WARM_UP_REQUESTS)
        yield {
            "Trueward": partial(_rate, service.port, size),
            "FastAPI": partial(_rate, port, size),
        }


@contextmanager
def alone(scale=1):
    """Milliseconds of the service's own CPU. Its Redis's are noted beside them."""
    size = round(REQUESTS_ALONE * scale)

    def spent():
        own = sum(psutil.Process(service.process.pid).cpu_times()[:2])
        return own, workload.cpu_seconds(service) - own

    def measure():
        before, seconds = spent(), _seconds(service.port, size, connections=1)
        own, others = (
            1000 * (now - then) / size for now, then in zip(spent(), before, strict=True)
        )
        return Measured(own, {"other processes' CPU": others, "wait": 1000 * seconds / size})

    with _trained_service() as service:
        yield {"Trueward": measure}
