"""Workers as processes, on Apache Kafka and Redis."""

import asyncio
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.crowd import votes
from tests.pipeline import encode, traffic
from tests.services import trueward, wait_for
from trueward.streams.errors import Gap
from trueward.streams.kafka import topic_ids
from trueward.streams.kafka.topics import kafka_admin
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.progress import accept_gap


def timeless_traffic(size, round_=0):
    transactions, labels = traffic(size, seed=round_, prefix=f"{round_}-")
    return [t | {"time": 1000} for t in transactions], labels


def sharing(*workers):
    def shared():
        owned = [w.metric("owned_shards") if w.is_ready() else 0 for w in workers]
        return all(owned) and sum(owned) == 8

    wait_for(shared)


def make_progress(worker):
    before = worker.metric("transactions_total", outcome="scored")
    wait_for(lambda: worker.metric("transactions_total", outcome="scored") > before + 200)


def test_kills_freezes_and_rebalances_lose_nothing_and_count_nothing_twice(deployment):
    a, b = deployment.worker(), deployment.worker()
    sharing(a, b)
    transactions, labels, enough = [], [], Event()

    def produce():
        for round_ in count():
            new, answers = timeless_traffic(200, round_)
            # Keyed by card, most land on another owner's partition. Some come twice or early.
            deployment.produce("labels", answers[:50])
            deployment.produce("transactions", new, key=lambda event: event["card"])
            deployment.produce("transactions", new[:50])
            deployment.produce("labels", answers, key=lambda event: event["id"][::-1])
            transactions.extend(new)
            labels.extend(answers)
            if enough.wait(0.02):
                return

    with ThreadPoolExecutor() as pool:
        producing = pool.submit(produce)
        try:
            for victim, survivor in ((a, b), (b, a)):
                make_progress(victim)
                victim.kill()
                sharing(survivor)
                victim.start()
                sharing(a, b)
            make_progress(a)
            a.process.send_signal(signal.SIGSTOP)
            sharing(b)
            make_progress(b)
            a.process.send_signal(signal.SIGCONT)
            sharing(a, b)
            make_progress(a)
            deployment.redis.kill()
            wait_for(lambda: not a.is_ready())
            deployment.redis.start()
            sharing(a, b)
            make_progress(b)
            assert b.stop() == 0
        finally:
            enough.set()
        producing.result()

    deployment.assert_counted_once(transactions, labels)
    assert a.metric("transactions_total", outcome="forwarded") > 0
    files = deployment.folder.glob("redis/appendonlydir/*")
    assert not any(b"4111111111" in file.read_bytes() for file in files)


def test_http_on_any_worker_reaches_the_owner_and_both_use_the_model(deployment):
    a, b = deployment.worker(), deployment.worker()
    sharing(a, b)
    transactions, labels = timeless_traffic(300)
    status, decisions = a.post("transactions", transactions)
    assert (status, decisions) == b.post("transactions", transactions)
    assert {a.post("transactions", {"id": t["id"]})[0] for t in transactions[:20]} == {409}
    assert b.post("labels", labels)[0] == 200
    deployment.assert_counted_once(transactions, labels)
    assert deployment.decisions() == {d["id"]: d for d in decisions}
    wait_for(lambda: a.metric("model_version") == b.metric("model_version") > 0)
    probes = a.post("transactions", [{"id": f"probe{i}", "risk": 2.0} for i in range(20)])[1]
    assert len({(d["score"], d["status"]) for d in probes}) == 1


def test_projects_survive_a_kill_and_any_worker_answers_for_them(deployment):
    a, b = deployment.worker(), deployment.worker()
    sharing(a, b)
    projects = [f"p{number}" for number in range(6)]
    reports = [r for p in projects for r in votes([0.8] * 8, tasks=200, project=p)[0]]
    forecasts = [{"task": t, "worker": "x", "probability": 0.75} for t in ("q1", "q2")]
    deployment.produce("reports", reports[::2], key=lambda report: report["task"])
    wait_for(lambda: a.metric("reports_total", outcome="stored"))
    a.kill()
    deployment.produce("reports", reports[1::2] + forecasts, key=lambda report: report["task"])
    sharing(b)
    a.start()
    sharing(a, b)
    deployment.settle()
    listings = [w.request(f"/v1/tasks?project={p}&limit=200")[1] for p in projects for w in (a, b)]
    results = [[row | {"project": None} for row in listing["rows"]] for listing in listings]
    assert results == results[:1] * 12
    assert [row["reports"] for row in results[0]] == [5] * 200
    deployment.settle()
    published = dict(deployment.topics.read("consensus"))
    for row in listings[0]["rows"]:
        last = json.loads(published[f'["p0","{row["task"]}"]'.encode()])
        assert (last["label"], last["state"]) == (row["label"], row["state"])
    assert len(dict(deployment.topics.read("forecasts"))) == 2


def test_a_worker_with_no_shard_still_answers_and_is_healthy(deployment):
    workers = [deployment.worker(shards=1, stall_timeout="5s") for _ in range(2)]
    wait_for(
        lambda: (
            all(w.is_ready() for w in workers)
            and sum(w.metric("owned_shards") for w in workers) == 1
        )
    )
    for i, worker in enumerate(workers):
        assert worker.post("transactions", {"id": i})[0] == 200
        assert worker.request("/healthz")[0] == 200


def test_bad_records_are_dead_lettered_from_topics_of_any_size(deployment, tmp_path):
    deployment.topics.create("transactions", partitions=11)
    deployment.topics.create("labels", "decisions", partitions=3)
    bad = [b"\xff junk", None, b'{"amount": 1}', b'{"id": "x", "pad": "%b"}' % (b"p" * 800_000)]
    deployment.topics.produce_one_by_one("transactions", bad)
    deployment.topics.create("internal")
    deployment.topics.produce("internal", [b"0"], [b"junk"])
    file = tmp_path / "transactions.jsonl"
    file.write_bytes(b"\n".join(map(encode, traffic(100)[0])))
    assert trueward("send", "transactions", file, **deployment.variables).returncode == 0
    deployment.worker().ready()
    deployment.settle()
    assert len(deployment.decisions()) == 100
    letters = [json.loads(value) for value in dict(deployment.topics.read("dead-letters")).values()]
    causes = sorted(letter["cause"][:13] for letter in letters)
    assert causes == ["an event has "] * 2 + ["is missing", "not JSON: exp", "not a message"]
    assert '{"amount": 1}' in {letter["event"] for letter in letters}


def test_a_gap_in_redis_or_kafka_stops_the_worker_until_it_is_accepted(deployment):
    transactions, labels = timeless_traffic(100)
    worker = deployment.worker().ready()
    deployment.produce("transactions", transactions)
    deployment.produce("labels", labels)
    deployment.settle()
    worker.stop()

    def stops_until_accepted(finding):
        worker.start()
        assert worker.process.wait(60) == 1
        assert finding in worker.log.splitlines()[-1]
        assert "accept-gap" in worker.log.splitlines()[-1]
        assert trueward("accept-gap", **deployment.variables).returncode == 0
        worker.start()
        worker.ready()
        wait_for(
            lambda: worker.metric("consumer_lag_records") == 0 and worker.metric("model_version")
        )
        deployment.assert_counted_once(transactions, labels, after_a_loss=True)
        worker.stop()

    deployment.redis.client.flushall()
    stops_until_accepted("behind")

    deployment.topics.produce("labels", [b"k"], [b"expires unread"])
    topic = deployment.topics.cluster.topic("labels")
    everything = {TopicPartition(topic, p): RecordsToDelete(-1) for p in range(8)}
    deployment.topics.admin(lambda admin: admin.delete_records(everything))
    stops_until_accepted("expired unread")


def test_a_deleted_topic_is_a_gap_that_outlasts_the_process(deployment, monkeypatch):
    cluster = deployment.topics.cluster
    store = RedisStore(deployment.redis.url, cluster.name, 8)
    deployment.topics.create("labels")

    async def check():
        async with kafka_admin(cluster) as admin:
            await topic_ids.TopicIds(admin, store, [cluster.topic("labels")]).check()

    asyncio.run(check())
    deployment.topics.admin(lambda admin: admin.delete_topics([cluster.topic("labels")]))
    wait_for(
        lambda: cluster.topic("labels") not in deployment.topics.admin(lambda a: a.list_topics())
    )
    asyncio.run(check())
    monkeypatch.setattr(topic_ids, "_ABSENT_SECONDS", -1)
    with pytest.raises(Gap, match="labels was deleted"):
        asyncio.run(check())
    deployment.topics.create("labels")
    with pytest.raises(Gap, match="labels was deleted"):
        asyncio.run(check())
    accept_gap(store)
    asyncio.run(check())


def test_a_topic_that_cannot_be_created_is_named(deployment):
    # Kafka refuses two names that differ only in "." and "_".
    name = deployment.topics.cluster.name
    deployment.topics.create("x.labels", partitions=1)
    result = trueward("run", "--port", 0, **deployment.variables | {"name": f"{name}_x"})
    assert result.returncode == 1
    assert f"would not create {name}_x.labels" in result.stderr


def test_markers_and_aborted_records_are_passed_and_leave_no_gap(deployment):
    worker = deployment.worker().ready()
    topic = deployment.topics.cluster.topic("transactions")

    async def produce():
        hosts = deployment.topics.cluster.hosts
        async with AIOKafkaProducer(bootstrap_servers=hosts, transactional_id=topic) as producer:
            for id_, end in (
                ("kept", producer.commit_transaction),
                ("no", producer.abort_transaction),
            ):
                await producer.begin_transaction()
                await producer.send_and_wait(topic, encode({"id": id_}), partition=0)
                await end()

    asyncio.run(produce())
    wait_for(lambda: deployment.topics.size("transactions") == 4)
    deployment.settle()
    worker.stop()
    everything = {TopicPartition(topic, 0): RecordsToDelete(-1)}
    deployment.topics.admin(lambda admin: admin.delete_records(everything))
    worker.start()
    deployment.produce("transactions", [{"id": "later"}])
    deployment.settle()
    assert deployment.decisions().keys() == {"kept", "later"}
