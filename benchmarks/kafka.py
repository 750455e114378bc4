"""The worker beside Quix Streams: CPU to clear the same backlog from the same broker."""

import signal
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import msgspec

from benchmarks import workload
from benchmarks.workspace import PEERS, scratch
from tests.services import Process, RedisServer, Service, Topics

WARM_UP_EVENTS = 10_000
LINEAR = {"fraud__learner": "response-aware"}
ENTITIES = {"fraud__entities": '["card", "merchant"]'}


class Job(NamedTuple):
    """Keys and values by topic, in rounds that are each cleared before the next is sent."""

    warm_up: list[dict]
    backlog: list[dict]
    output: str


def scoring(count):
    keys, transactions, labels = workload.events(WARM_UP_EVENTS, seed=0)
    warm_up = [{"transactions": (keys, transactions)}, {"labels": (keys, labels)}]
    return Job(warm_up, [{"transactions": workload.events(count, seed=1)[:2]}], "decisions")


def learning(count, rounds=5):
    """Each round's labels come with the next round's transactions."""
    parts, labelled = [], ([], [])
    for seed, size in enumerate([WARM_UP_EVENTS] * 2 + [count // rounds] * rounds):
        keys, transactions, labels = workload.events(size, seed)
        parts.append(
            {"transactions": (keys, workload.with_entities(transactions, seed)), "labels": labelled}
        )
        labelled = keys, labels
    return Job(parts[:2], parts[2:], "decisions")


def voting(count):
    def part(size, seed):
        columns = workload.reports(size, seed)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return [
            {
                "reports": (
                    list(map(str.encode, columns["task"])),
                    list(map(msgspec.json.encode, rows)),
                )
            }
        ]

    return Job(part(WARM_UP_EVENTS, 0), part(count, 1), "consensus")


def clear(topics, workers, job, *helpers):
    """Events per CPU second, and per second, from a warm start until every offset is committed."""
    inputs, keys = {topic for part in job.warm_up for topic in part}, set()

    def run(parts):
        cpu = seconds = 0
        for part in parts:
            for worker in workers:
                worker.process.send_signal(signal.SIGSTOP)
            try:
                for topic, records in part.items():
                    topics.produce(topic, *records)
                    keys.update(records[0])
                cpu, seconds = (
                    cpu - workload.cpu_seconds(*workers, *helpers),
                    seconds - time.monotonic(),
                )
            finally:
                for worker in workers:
                    worker.process.send_signal(signal.SIGCONT)
            while topics.lag(*inputs, "internal") or topics.size(job.output) < len(keys):
                assert all(worker.process.poll() is None for worker in workers), workers[0].log
                time.sleep(0.3)
            cpu, seconds = (
                cpu + workload.cpu_seconds(*workers, *helpers),
                seconds + time.monotonic(),
            )
        return cpu, seconds

    run(job.warm_up)
    time.sleep(workload.SECONDS_TO_FIT_TREES)
    count, spent = (
        sum(len(k) for part in job.backlog for k, _ in part.values()),
        run(job.backlog),
    )
    assert len({key for key, _ in topics.read(job.output)}) == len(keys)
    return tuple(count / amount for amount in spent)


@contextmanager
def deployment(hosts, workers=1, **settings):
    topics = Topics(hosts)
    with scratch() as folder, RedisServer(folder) as redis, ExitStack() as stack:
        settings |= {"name": topics.cluster.name, "kafka": hosts, "redis": redis.url}
        settings |= {"session_timeout": "30s", "entity_key": "for a benchmark only"}
        started = [stack.enter_context(Service(folder, **settings)) for _ in range(workers)]
        while sum(w.ready().metric("owned_shards") == 8 / workers for w in started) < workers:
            time.sleep(0.2)
        yield topics, started, redis


def ours(hosts, job, **settings):
    with deployment(hosts, **settings) as (topics, workers, redis):
        return clear(topics, workers, job, redis)


def quix(hosts, job, python, *arguments):
    topics = Topics(hosts)
    topics.create("transactions", "labels", "reports", "internal", job.output)
    command = [python, PEERS / "quix_worker.py", hosts, topics.cluster.name, *arguments]
    with scratch() as folder, Process(command, folder) as worker:
        return clear(topics, [worker], job)
