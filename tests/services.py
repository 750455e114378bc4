"""Real processes for tests and benchmarks: Redis, the service, and clients of Kafka."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import methodcaller
from pathlib import Path

import psutil
import redis
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from prometheus_client.parser import text_string_to_metric_families

from deploy.kafka.launch import free_port
from tests.forks import Fork
from trueward.agents.groups import CROWD, FRAUD, group_of
from trueward.streams.kafka.cluster import Cluster
from trueward.streams.kafka.publisher import kafka_publisher
from trueward.streams.kafka.topics import ensure_topics
from trueward.streams.redis.local_server import answers, server_program
from trueward.streams.runtime.outbox import Outbox

_ROOT = Path(__file__).parents[1]
KVROCKS = shutil.which("kvrocks") or shutil.which(_ROOT / "build/kvrocks/bin/kvrocks")
PROGRAM = [sys.executable, "-P", "-m", "trueward"]
FORKING = False
"""Whether `PROGRAM` starts as a fork. Tests turn it on, and benchmarks time a real start."""


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.05)
    return result


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TRUEWARD_")}
    return inherited | {f"TRUEWARD_{k.upper()}": str(v) for k, v in variables.items()}


def _launch(command, folder, env, stdout, stderr):
    command = list(map(str, command))
    if FORKING and command[: len(PROGRAM)] == PROGRAM:
        return Fork(command[len(PROGRAM) :], folder, env, stdout, stderr)
    with stdout.open("ab") as out, stderr.open("ab") as err:
        return subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=err)


def trueward(*arguments, cwd=None, **variables):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _launch([*PROGRAM, *arguments], cwd, environment(**variables), *outputs)
        try:
            status = process.wait(300)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, *map(Path.read_text, outputs))


def request(url, body=None, headers=None, seconds=60, method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, data, headers or {}, method=method), timeout=seconds
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


class Process:
    """A child process that logs to a file, and is stopped when its block ends."""

    def __init__(self, command, folder, env=None):
        self._arguments = command, folder, env
        self._log = folder / f"{uuid.uuid4().hex[:8]}.log"
        self._log.touch()
        self.start()

    def start(self):
        self.process = _launch(*self._arguments, self._log, self._log)

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            # Its threads run on until one of them has taken the signal.
            wait_for(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.stop()
        if failure:
            print(self.log[-5000:])


class RedisServer(Process):
    def __init__(self, folder, *options, password=""):
        self.port = port = free_port()
        self.url = f"redis://:{password}@127.0.0.1:{port}".replace("//:@", "//")
        self.client = redis.Redis.from_url(self.url)
        common = "--bind", "127.0.0.1", "--port", port
        common += ("--requirepass", password) if password else ()
        super().__init__([*self._program(folder), *common, *options], folder)

    def _program(self, folder):
        durable = "--appendonly", "yes", "--appendfsync", "always", "--save", ""
        return server_program(), *durable, "--rdbcompression", "no"

    def start(self):
        super().start()
        wait_for(lambda: answers(self.url))


class KvrocksServer(RedisServer):
    """With the settings that we ship. It may rewrite their file, so it has a copy."""

    def _program(self, folder):
        return KVROCKS, "-c", shutil.copy(_ROOT / "deploy/kvrocks.conf", folder), "--dir", "."


class Proxy(ExitStack):
    """An address whose new connections go to the port `target`. Open ones stay where they are."""

    def __init__(self, target):
        super().__init__()
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.target, self.port = target, listener.getsockname()[1]
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        self._spawn(self._accept, listener)

    def _accept(self, listener):
        while True:
            self._spawn(self._join, listener.accept()[0])

    def _join(self, client):
        with client, socket.create_connection(("127.0.0.1", self.target)) as server:
            replying = self._spawn(self._copy, server, client)
            self._spawn(self._copy, client, server).join()
            replying.join()

    def _copy(self, source, sink):
        try:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                sink.sendall(data)
        finally:
            sink.shutdown(socket.SHUT_RDWR)

    def _spawn(self, work, *arguments):
        def run():
            with suppress(OSError):
                work(*arguments)

        (thread := threading.Thread(target=run, daemon=True)).start()
        return thread


class HostedRedis(ExitStack):
    """A primary and its replica behind one address, as a hosted service has them."""

    def __init__(self, folder, *options):
        super().__init__()
        servers = []
        for place in folder / "first", folder / "second":
            place.mkdir(parents=True)
            servers.append(RedisServer(place, "--repl-diskless-sync-delay", 0, *options))
            self.callback(servers[-1].kill)  # A replica will not stop while it writes its file.
        self.primary, self.replica = servers
        self.proxy = self.enter_context(Proxy(self.primary.port))
        self.url = f"redis://127.0.0.1:{self.proxy.port}"
        self.replicate()

    def replicate(self):
        """Have the replica follow the primary, and wait until it does."""
        self.replica.client.replicaof("127.0.0.1", self.primary.port)
        first, second = (
            partial(s.client.info, "replication") for s in (self.primary, self.replica)
        )
        wait_for(lambda: "online" in str(first()) and second()["master_link_status"] == "up")
        self.primary.client.publish("probe", "")  # Writes begin to flow a moment later.
        sent = first()["master_repl_offset"]
        wait_for(lambda: second()["slave_repl_offset"] >= sent)

    def fail_over(self, demote=True):
        """Promote the replica and move the address. The former primary keeps its connections."""
        self.replica.client.replicaof("NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        self.proxy.target = self.primary.port
        if demote:
            self.replicate()


class Service(Process):
    program = tuple(PROGRAM)

    def __init__(self, folder, *arguments, **variables):
        self.port = port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [*self.program, "run", "--port", port, *arguments]
        super().__init__(command, folder, environment(**variables))

    def request(self, path, body=None, headers=None, method=None):
        return request(self.url + path, body, headers, method=method)

    def post(self, kind, body):
        return self.request(f"/v1/{kind}", body)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        [value] = [s.value for s in samples if (s.name, s.labels) == (f"trueward_{name}", labels)]
        return value

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(OSError):
            return self.request("/readyz") == (200, {"status": "ok"})
        return False

    def ready(self):
        wait_for(self.is_ready)
        return self


class Topics:
    """The topics and consumer group of one deployment, under a name of its own."""

    def __init__(self, hosts):
        self.cluster = Cluster(hosts, f"t{uuid.uuid4().hex[:10]}")
        self.librdkafka = {"bootstrap.servers": hosts, "enable.metrics.push": False}

    def create(self, *names, partitions=8):
        asyncio.run(ensure_topics(self.cluster, names, partitions))

    def configure(self, name, settings):
        """Replace a topic's settings, and wait until the broker has them."""
        topic = ConfigResource(ConfigResourceType.TOPIC, self.cluster.topic(name), settings)
        self.admin(lambda admin: admin.alter_configs([topic]))

        def in_force():
            [described] = self.admin(lambda admin: admin.describe_configs([topic]))
            return {entry[0]: entry[1] for entry in described.resources[0][4]}

        wait_for(lambda: in_force() == settings)

    def produce(self, topic, keys, values):
        async def produce():
            outbox = Outbox()
            outbox.extend(topic, keys, values)
            async with kafka_publisher(self.cluster) as publisher:
                await publisher.publish(outbox)

        asyncio.run(produce())

    def produce_one_by_one(self, topic, values, **options):
        async def produce():
            async with AIOKafkaProducer(**self.cluster.client_options, **options) as producer:
                for value in values:
                    await producer.send(self.cluster.topic(topic), value, b"k", partition=0)

        asyncio.run(produce())

    def ends(self, topic):
        return self._with_consumer(topic, lambda consumer, places: consumer.end_offsets(places))

    def size(self, topic):
        return sum(self.ends(topic).values())

    def read(self, topic):
        async def read(consumer, partitions):
            ends, records = await consumer.end_offsets(partitions), []
            while any([await consumer.position(place) < end for place, end in ends.items()]):
                for fetched in (await consumer.getmany(timeout_ms=200)).values():
                    records += [(record.key, record.value) for record in fetched]
            return records

        return self._with_consumer(topic, read)

    def lag(self, *topics):
        """Records of these topics beyond the committed offsets of the groups that read them."""
        behind = 0
        for group, name in (FRAUD, self.cluster.name), (CROWD, f"{self.cluster.name}-crowd"):
            if own := [t for t in topics if t == "internal" or group_of(t) == group]:
                names, size = set(map(self.cluster.topic, own)), sum(map(self.size, own))
                committed = self.admin(methodcaller("list_consumer_group_offsets", name))
                behind += size - sum(at.offset for tp, at in committed.items() if tp.topic in names)
        return behind

    def admin(self, action):
        async def run():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.cluster.hosts)
            await admin.start()
            try:
                return await action(admin)
            finally:
                await admin.close()

        return asyncio.run(run())

    def _with_consumer(self, name, action):
        topic = self.cluster.topic(name)
        [described] = self.admin(lambda admin: admin.describe_topics([topic]))
        partitions = [TopicPartition(topic, p["partition"]) for p in described["partitions"]]

        async def run():
            async with AIOKafkaConsumer(
                bootstrap_servers=self.cluster.hosts, auto_offset_reset="earliest"
            ) as consumer:
                consumer.assign(partitions)
                return await action(consumer, partitions)

        return asyncio.run(run())
