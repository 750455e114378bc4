"""Routes about the deployment itself."""

import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import redis
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trueward.agents.router import KINDS
from trueward.agents.worker_stats import VITALS, Report
from trueward.api.routes import Backend, Routes
from trueward.releases.statement import refresh_metrics
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import metrics

DEMO_KEY = "demo"
_LETTERS_SHOWN = 50

routes = Routes()


@routes.add("GET", "/metrics")
async def scrape(backend: Backend, _: web.Request) -> object:
    """This process's metrics, for Prometheus."""
    with suppress(redis.RedisError):
        memory = await backend.read(_redis_memory)
        metrics.REDIS_MEMORY.set(memory["used_bytes"])
        metrics.REDIS_MEMORY_LIMIT.set(memory["limit_bytes"])
        await backend.read(refresh_metrics)
    body = generate_latest(metrics.REGISTRY)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


@routes.add("GET", "/v1/system")
async def system(backend: Backend, _: web.Request) -> object:
    """Throughput, latency, lag and memory, over all workers."""
    shards = range(backend.store.shard_count)
    answers = await backend.submit([Event(VITALS, b"%d" % shard, time.time()) for shard in shards])
    decoded = (msgspec.json.decode(a, type=Report) for a in set(answers) if isinstance(a, bytes))
    reports = sorted(
        {report.process: report for report in decoded}.values(), key=lambda r: r.shards
    )
    return {
        "name": backend.settings.name,
        "mode": "kafka" if backend.settings.kafka else "embedded",
        "processes": [
            {"process": r.process, "shards": r.shards, "memory_bytes": r.memory_bytes}
            for r in reports
        ],
        "lag": [
            dict(zip(("topic", "partition", "records"), lag, strict=True))
            for lag in sorted(lag for report in reports for lag in report.lag)
        ],
        "redis": await backend.read(_redis_memory),
        "history": _history(reports),
    }


@routes.add("GET", "/v1/dead-letters")
async def dead_letters(backend: Backend, _: web.Request) -> object:
    """The latest dead letters, the newest first. To resend one, post its event to its kind."""
    letters = await backend.dead_letters(_LETTERS_SHOWN) if backend.dead_letters else []
    return [msgspec.json.decode(letter) for letter in reversed(dict.fromkeys(letters))]


@routes.add("GET", "/v1/demo")
async def demo(backend: Backend, _: web.Request) -> object:
    """Whether the traffic is the demo's, and if so, how a plain learner is faring on it."""
    story = (await backend.read(RedisStore.metadata)).get(DEMO_KEY)
    return msgspec.Raw(story) if story else {"simulated": False}


def _redis_memory(store: RedisStore) -> dict[str, int]:
    info = store.client.info("memory")
    limit = info["maxmemory"] or info.get("total_system_memory", 0)
    return {"used_bytes": info["used_memory"], "limit_bytes": limit}


def _history(reports: list[Report]) -> list[dict[str, Any]]:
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
    """Interpolated within its bucket, as Prometheus does."""
    if not counts[-1]:
        return None
    return float(np.interp(share * counts[-1], [0, *counts[:-1]], [0, *metrics.SECONDS]))
