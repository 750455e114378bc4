"""The worker beside its tuned peers: the CPU that each takes for the same stream, once steady.

The stream comes in rounds. A contender is frozen while one is sent, so it finds a backlog.
"""

import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks import workload
from benchmarks.workspace import PEERS, Measured, scratch
from deploy.kafka.launch import Broker
from tests.services import Process, RedisServer, Service, Topics, environment, wait_for

ROUND, TURN = 10_000, 100_000
WARM_UP = 160_000
"""Transactions, which fill `retention` and every window."""
EARLIER = 120_000
"""Of another stream. The peers' trees are fitted to them, and Java warms up on them too."""
RETENTION = 30 * 86_400  # The shortest that keeps every default feature.
ROUNDS_KEPT = 13  # Their own times span about as long.
JAVA = "java", "-Xms3g", "-Xmx3g", "-XX:+UseSerialGC", "-XX:+UseTransparentHugePages"


@contextmanager
def broker():
    """It takes records that are dated months ahead."""
    ahead = {"log.message.timestamp.after.max.ms": 2**62}
    with scratch() as folder, Broker(folder, properties=ahead) as started:
        yield started.address


@contextmanager
def deployment(hosts, workers=1, service=Service, **settings):
    topics = Topics(hosts)
    with scratch() as folder, RedisServer(folder) as redis, ExitStack() as stack:
        settings |= {"name": topics.cluster.name, "kafka": hosts, "redis": redis.url}
        settings |= {"session_timeout": "30s", "entity_key": "for a benchmark only"}
        started = [stack.enter_context(service(folder, **settings)) for _ in range(workers)]
        while sum(w.ready().metric("owned_shards") == 8 / workers for w in started) < workers:
            time.sleep(0.2)
        yield topics, started, redis


class Feed:
    """Sends rounds to a contender, and waits for their decisions."""

    def __init__(self, topics, workers):
        self._topics, self._workers = topics, workers
        self._producer = Producer(topics.librdkafka | {"linger.ms": 50})
        self._consumer = Consumer(topics.librdkafka | {"group.id": "feed"})
        self._decisions = [
            TopicPartition(*place, n) for place, n in topics.ends("decisions").items()
        ]
        self._expected = sum(place.offset for place in self._decisions)

    def send(self, part, at=0):
        """`at` dates the records, if it is not now."""
        with ExitStack() as stack:
            for worker in self._workers:
                stack.enter_context(worker.frozen())
            for name in "labels", "transactions":
                topic = self._topics.cluster.topic(name)
                for key, value in zip(*part[name], strict=True):
                    self._producer.produce(topic, value, key, timestamp=round(1000 * at))
            self._producer.flush()
        self._expected += len(part["transactions"][0])
        wait_for(self._has_decided, seconds=120)

    def _has_decided(self):
        assert all(worker.process.poll() is None for worker in self._workers)
        ends = (self._consumer.get_watermark_offsets(place)[1] for place in self._decisions)
        return sum(ends) >= self._expected

    def scores(self, ids):
        """Checks that there is one decision for each transaction."""
        self._consumer.assign(self._decisions)
        found = []
        while len(found) < self._expected - sum(place.offset for place in self._decisions):
            messages = self._consumer.consume(1000, 1)
            found += (msgspec.json.decode(message.value()) for message in messages)
        by_id = {decision["id"]: decision["score"] for decision in found}
        assert len(by_id) == len(found)
        return np.array([by_id[id_.decode()] for id_ in ids])

    def close(self):
        self._consumer.close()


def _cpu_once_idle(processes):
    """What a contender puts off, such as deleting, refitting or rewriting a log, counts too."""
    before, spent = -1, workload.cpu_seconds(*processes)
    while spent - before > 0.05:
        time.sleep(0.6)
        before, spent = spent, workload.cpu_seconds(*processes)
    return np.array([workload.cpu_seconds(process) for process in processes])


class Stream:
    """A job's rounds. The first `WARM_UP` transactions are not measured."""

    def __init__(self, job, count):
        self.job, self._now = job, round(time.time())
        start = self._now - 2 * RETENTION
        self.rounds = list(job.rounds(WARM_UP + count, ROUND, start=start))
        self.warm_up, self.measured = np.split(np.arange(len(self.rounds)), [WARM_UP // ROUND])
        self.is_fraud = job.columns(WARM_UP + count, start=start)[0][WARM_UP:]

    def arrival(self, number):
        """Each round comes `RETENTION` after an earlier one, which then expires.

        Most come minutes apart, since a busy service does its daily chores once in many rounds.
        """
        months, rounds = divmod(number, ROUNDS_KEPT)
        return self._now + months * RETENTION + (rounds + 1) * 600

    def ids(self, rounds):
        return [id_ for n in rounds for id_ in self.rounds[n]["transactions"][0]]

    def measure(self, topics, worker, redis=None, set_clock=lambda at: None, counters=dict):
        processes = [worker, redis] if redis else [worker]
        with closing(Feed(topics, [worker])) as feed:

            def send(rounds):
                for n in rounds:
                    set_clock(at := self.arrival(n))
                    feed.send(self.rounds[n], at)
                cpu, counted = _cpu_once_idle(processes), counters()
                if redis:
                    counted["log rewrites"] = redis.client.info()["aof_rewrites"]
                return cpu, counted

            (before, at_first), (after, at_last) = send(self.warm_up), send(self.measured)
            notes = workload.check_scores(self.is_fraud, feed.scores(self.ids(self.measured)))
        notes |= {name: at_last[name] - at_first[name] for name in at_last}
        events = sum(len(keys) for n in self.measured for keys, _ in self.rounds[n].values())
        if redis:
            notes["Redis's microseconds an event"] = 1e6 * (after - before)[1] / events
        return Measured(events / (after - before).sum(), notes)


def ours(hosts, stream):
    with scratch() as folder:
        lead = np.memmap(folder / "lead", float, "w+", shape=1)

        class Ahead(Service):
            program = sys.executable, "-P", PEERS.with_name("ahead.py"), lead.filename

        def set_clock(at):
            lead[0] = at - time.time()

        def counters():
            return {"refits": worker.metric("refits_total", outcome="done")}

        settings = stream.job.variables | {"fraud__retention": f"{RETENTION}s"}
        with deployment(hosts, service=Ahead, **settings) as (topics, [worker], redis):
            measured = stream.measure(topics, worker, redis, set_clock, counters)
            wait_for(lambda: not topics.lag("transactions", "labels"))
            # Expiry has kept up. The round between these two may be going.
            for back, status in (ROUNDS_KEPT + 2, 404), (ROUNDS_KEPT, 200):
                id_ = stream.ids([-back])[-1].decode()
                assert worker.request(f"/v1/transactions/{id_}")[0] == status
            return measured


def _peer(command, hosts, stream, model, stores, earlier=()):
    """It reads one partition of each topic, so its history is whole with no repartitioning."""
    topics = Topics(hosts)
    topics.create("transactions", "labels", "decisions", partitions=1)
    with scratch() as folder, ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder)) if stores == "redis" else None
        command = [*command, hosts, topics.cluster.name, model, redis.url if redis else stores]
        with Process(command, folder, environment() | {"OMP_NUM_THREADS": "1"}) as worker:
            with closing(Feed(topics, [worker])) as feed:
                for part in earlier:
                    feed.send(part)
            measured = stream.measure(topics, worker, redis)
    assert not topics.lag("transactions", "labels")
    return measured


def _train(job, rounds, python, folder):
    """The peers are told each field's type."""
    fraud, columns = job.columns(ROUND)
    kinds = {float: "number", int: "number", bool: "flag", str: "text"}
    fields = {
        path: kinds[type(next(v for v in np.asarray(column).tolist() if v is not None))]
        for path, column in columns.items()
    }
    fields["time"] = "iso" if fields["time"] == "text" else "epoch"
    plain = [path for path in fields if path not in ("id", "time", *job.entities)]
    described = {"fields": fields, "entities": job.entities, "amount": job.amount}
    described["numbers"] = [path for path in plain if fields[path] != "text"]
    described["categories"] = [path for path in plain if fields[path] == "text"]
    described["rate"] = float(fraud.mean())
    history, model = folder / "history", folder / "model.json"
    history.write_bytes(msgspec.msgpack.encode([described, rounds]))
    subprocess.run([python, PEERS / "train.py", history, model], check=True)
    return model


def events_per_cpu_second(hosts, job, peers, turns=1, only=""):
    """Turns make one long run, since refits and log rewrites come seldom. Labels are events too."""
    stream = Stream(job, max(1, round(turns * TURN / ROUND)) * ROUND)
    python, java = peers / "bin/python", [*JAVA, "-cp", f"{peers}/classes:{peers}/jars/*", "Main"]
    commands = {
        "Python": ([python, PEERS / "batch_consumer.py"], "redis"),
        "Kafka Streams, RocksDB": (java, "rocksdb"),
        "Kafka Streams, in memory": (java, "memory"),
    }
    found = {"Trueward": ours(hosts, stream)} if "Trueward".startswith(only) else {}
    if commands := {name: each for name, each in commands.items() if name.startswith(only)}:
        with scratch() as folder:
            earlier = list(job.rounds(EARLIER, ROUND, seed=1))
            model = _train(job, earlier, python, folder)
            for name, (command, stores) in commands.items():
                found[name] = _peer(
                    command, hosts, stream, model, stores, earlier if command is java else ()
                )
    return found
