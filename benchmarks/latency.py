"""Milliseconds from when a transaction is due to be produced until its decision is consumed."""

import gc
import math
import socket
import struct
import threading
import time
from contextlib import closing
from zlib import crc32

import numpy as np
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from confluent_kafka import Consumer, Message, TopicPartition

from benchmarks import kafka, workload
from benchmarks.workspace import Measured

PER_SECOND, SECONDS, UNMEASURED_SECONDS = 20_000, 5, 2
TICK = 0.005  # Java's producer lingers this long.


def p99(hosts, job, turns=1):
    with kafka.deployment(hosts, **job.variables) as (topics, [worker], _):
        train(topics, worker, job)
        # The broker shares our cores, and needs a whole one until Java has compiled its code.
        measure(topics, worker, job, PER_SECOND, SECONDS, seed=1)
        median, p99 = measure(topics, worker, job, PER_SECOND, math.ceil(turns * SECONDS), seed=2)
    return {"Trueward": Measured(p99, {"median": median})}


def train(topics, worker, job):
    with closing(kafka.Feed(topics, [worker])) as feed:
        for part in job.rounds(20_000, 5000):
            feed.send(part)
    time.sleep(workload.SECONDS_TO_FIT_TREES)


def _produce_request(topic, keys, values, partitions):
    """Version 3, with no acknowledgement. It is made in advance, and serves every partition."""
    batches = {}
    for key, value in zip(keys, values, strict=True):
        batches.setdefault(crc32(key) % partitions, []).append((key, value))
    body = struct.pack(">hhihhhiih", 0, 3, 0, -1, -1, 0, 0, 1, len(topic)) + topic.encode()
    body += struct.pack(">i", len(batches))
    for partition, records in batches.items():
        builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**20)
        for offset, (key, value) in enumerate(records):
            builder.append(offset, None, key, value, [])
        batch = builder.build()
        body += struct.pack(">ii", partition, len(batch)) + batch
    return struct.pack(">i", len(body)) + body


def _send(hosts, requests, start):
    host, port = hosts.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for tick, request in enumerate(requests):
            time.sleep(max(0, start + tick * TICK - time.perf_counter()))
            connection.sendall(request)


def measure(topics, worker, job, per_second, seconds, seed):
    """The median and the 99th percentile.

    The load shares its cores with what it measures, so it sends one prepared request a tick.
    """
    size, count = round(per_second * TICK), per_second * (UNMEASURED_SECONDS + seconds)
    # Each seed's transactions follow the last one's in time.
    [part] = job.rounds(count, count, seed, workload.START + seed * count * workload.SECONDS_APART)
    (keys, bodies), ends = part["transactions"], topics.ends("decisions")
    topic = topics.cluster.topic("transactions")
    requests = [
        _produce_request(topic, keys[i : i + size], bodies[i : i + size], len(ends))
        for i in range(0, count, size)
    ]
    with closing(Consumer(topics.librdkafka | {"group.id": "latency"})) as consumer:
        consumer.assign([TopicPartition(*place, end) for place, end in ends.items()])
        consumer.list_topics(topics.cluster.topic("decisions"))
        gc.collect()
        arrivals, received, start = [], 0, time.perf_counter() + 0.5
        threading.Thread(target=_send, args=(topics.cluster.hosts, requests, start)).start()
        while received < count:
            assert time.perf_counter() - start < 10 * (UNMEASURED_SECONDS + seconds), worker.log
            decided = tuple(map(Message.key, consumer.consume(10_000, 0.001)))
            arrivals.append((time.perf_counter() - start, decided))
            received += len(decided)
    arrived = {key: at for at, decided in arrivals for key in decided}
    waits = np.array([arrived[key] for key in keys]) - np.arange(count) // size * TICK
    return 1000 * np.percentile(waits[per_second * UNMEASURED_SECONDS :], [50, 99])
