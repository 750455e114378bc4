"""Routes about the deployment itself."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, TypedDict

import msgspec
import numpy as np
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trueward.agents.admin import Admin, Request
from trueward.agents.groups import kind_in
from trueward.agents.privacy.budget import refresh_metrics
from trueward.agents.router import KINDS
from trueward.agents.worker_stats import WORKER_STATS, Report
from trueward.api.routes import Routes, Service
from trueward.settings import Settings
from trueward.streams.errors import Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.store import GROUPS, RedisStore, StoreError
from trueward.streams.runtime import metrics

DEMO_KEY = "demo"
_REFRESH_SECONDS = 5  # Prometheus waits for 10.

routes = Routes()


class Process(TypedDict):
    process: str
    shards: list[int]
    memory_bytes: float


class Lag(TypedDict):
    topic: str
    partition: int
    records: float


class Throughput(TypedDict):
    time: int
    events_per_second: dict[str, float]
    batch_seconds: dict[str, float | None]


class System(TypedDict):
    name: str
    mode: Literal["kafka", "embedded"]
    processes: list[Process]
    lag: list[Lag]
    redis: dict[str, int]
    history: list[Throughput]
    trouble: str | None
    """What is wrong with the process that answers. The figures may then be missing."""


class GetSystem(Request[System]):
    """Throughput, latency, lag and memory, over all workers."""

    def run(self, admin: Admin) -> System:
        shards, now, reports = range(admin.store.shard_count), time.time(), list[Report]()
        for group in GROUPS:
            if admin.store.in_group(group).is_served():
                kind = kind_in(group, WORKER_STATS)
                answers = set(admin.submit([Event(kind, b"%d" % s, now) for s in shards]))
                found = (msgspec.json.decode(a, type=Report) for a in answers if type(a) is bytes)
                reports += {report.process: report for report in found}.values()
        return _without_figures(admin.settings) | {
            "processes": _processes(reports),
            "lag": [
                {"topic": topic, "partition": partition, "records": records}
                for topic, partition, records in sorted(lag for r in reports for lag in r.lag)
            ],
            "redis": admin.store.memory(),
            "history": _history(reports),
        }


class GetDemo(Request[dict[str, Any]]):
    """Whether the traffic is the demo's, and if so, how a plain learner is faring on it."""

    def run(self, admin: Admin) -> dict[str, Any]:
        stored = admin.store.metadata().get(DEMO_KEY)
        return msgspec.json.decode(stored) if stored else {"simulated": False}


routes.expose("GET", "/v1/demo", GetDemo)


@routes.add("GET", "/v1/system")
async def system(service: Service, _: web.Request) -> System:
    """Throughput, latency, lag and memory, over all workers, and what is wrong with this one."""
    found, trouble = _without_figures(service.settings), None
    if not service.status().is_redis_down:
        try:
            found = await service.call(GetSystem())
        except Unavailable as error:
            trouble = str(error)
    return found | {"trouble": service.status().trouble or trouble}


@routes.add("GET", "/metrics")
async def scrape(service: Service, _: web.Request) -> web.Response:
    """This process's metrics, for Prometheus."""
    if not service.status().is_redis_down:
        with suppress(StoreError, TimeoutError):
            refreshing = asyncio.to_thread(_refresh_metrics, service.store)
            await asyncio.wait_for(refreshing, _REFRESH_SECONDS)
    body = generate_latest(await service.metrics())
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


@routes.add("GET", "/healthz", "anyone")
async def liveness(_: Service, __: web.Request) -> dict[str, str]:
    """Whether this process is alive, whatever has become of Redis and Kafka."""
    return {"status": "ok"}


@routes.add("GET", "/readyz", "anyone")
async def readiness(service: Service, _: web.Request) -> dict[str, str]:
    """Whether this process can decide payments, if only provisionally, and what is wrong."""
    trouble, has_started, _is_down = service.status()
    if not has_started:
        raise Unavailable(trouble)
    return {"status": "degraded", "cause": trouble} if trouble else {"status": "ok"}


def _without_figures(settings: Settings) -> System:
    return {
        "name": settings.name,
        "mode": "kafka" if settings.kafka else "embedded",
        "processes": [],
        "lag": [],
        "redis": {},
        "history": [],
        "trouble": None,
    }


def _refresh_metrics(store: RedisStore) -> None:
    memory = store.memory()
    metrics.REDIS_MEMORY.set(memory["used_bytes"])
    metrics.REDIS_MEMORY_LIMIT.set(memory["limit_bytes"])
    metrics.REDIS_DISK.set(memory.get("disk_used_bytes", 0))
    metrics.REDIS_DISK_LIMIT.set(memory.get("disk_limit_bytes", 0))
    refresh_metrics(store)


def _processes(reports: list[Report]) -> list[Process]:
    """One row for each service, which joins the reports of its parent and child processes."""
    found: dict[str, Process] = {}
    for report in reports:
        new = Process(process=report.process, shards=report.shards, memory_bytes=0)
        found.setdefault(report.process, new)["memory_bytes"] += report.memory_bytes
    return sorted(found.values(), key=lambda process: process["shards"])


def _history(reports: list[Report]) -> list[Throughput]:
    rates: defaultdict[int, Any] = defaultdict(int)
    batches: defaultdict[int, Any] = defaultdict(int)
    for report in reports:
        for before, after in pairwise(report.samples):
            events = [after.events[kind] - before.events[kind] for kind in KINDS]
            rates[after.time] += np.divide(events, after.time - before.time)
            batches[after.time] += np.subtract(after.batches, before.batches)
    # The newest moment may lack a process that has yet to take its sample.
    complete = min((report.samples[-1].time for report in reports if report.samples), default=0)
    return [
        {
            "time": moment,
            "events_per_second": dict(zip(KINDS, rates[moment].tolist(), strict=True)),
            "batch_seconds": {f"p{q}": _quantile(batches[moment], q / 100) for q in (50, 99)},
        }
        for moment in sorted(rates)
        if moment <= complete
    ]


def _quantile(counts: Any, share: float) -> float | None:
    """A histogram's quantile, interpolated within its bucket as Prometheus does."""
    if not counts[-1]:
        return None
    return float(np.interp(share * counts[-1], [0, *counts[:-1]], [0, *metrics.SECONDS]))
