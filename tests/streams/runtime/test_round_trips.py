"""How often a batch waits for Redis."""

import json
import time
import uuid
from contextlib import closing

import pytest

from tests.delaying_proxy import DelayingProxy
from tests.pipeline import traffic
from trueward.agents.fraud.admin.changes import AddToList, SetPolicy
from trueward.agents.fraud.admin.inspection import explain
from trueward.agents.groups import FRAUD
from trueward.agents.settings import Pipelines
from trueward.agents.topology import make_router
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.owner import Assignment, Owner

SETTINGS = Pipelines(fraud={"entities": ["card", "country"]})
BUSY = {"field": "card.count_1h", "op": ">", "value": 2}
RULE = {"name": "busy", "when": [BUSY], "then": "review"}


class Worker:
    def __init__(self, proxy, store, shards):
        def make(store, shards):
            return make_router(SETTINGS, b"key", store, shards, groups=[FRAUD])

        self.proxy, self.owner = proxy, Owner(store, make, Assignment(frozenset(shards)), "test")
        self.trips([], timer=True)
        self.trips(payments(1, uuid.uuid4().hex))  # It opens a layout, which lasts.

    def trips(self, events, timer=False):
        before = self.proxy.trips
        state, self.answers, self.is_busy = self.owner.run(events, {}, timer, self.owner.store.read)
        self.owner.backlog.mark_delivered(len(self.owner.backlog.waiting))
        self.owner.commit(state)
        return self.proxy.trips - before


def payments(count, prefix):
    bodies = [json.dumps(t).encode() for t in traffic(count, prefix=prefix)[0]]
    return [Event("transactions", body, time.time()) for body in bodies]


@pytest.fixture
def far(redis_server):
    with (
        DelayingProxy(redis_server.port) as proxy,
        closing(RedisStore(proxy.url, "test", shards=8)) as store,
    ):
        yield proxy, store


def test_payments_take_one_read_and_one_commit(far):
    worker = Worker(*far, range(8))
    block = AddToList.read({"entries": {"list": "block", "field": "country", "values": ["KE"]}})
    worker.trips([r.event(time.time()) for r in (SetPolicy(parts={"rules": [RULE]}), block)])
    assert all(isinstance(answer, bytes) for answer in worker.answers)
    assert worker.trips(payments(500, "first")) == 2

    worker, decisions = Worker(*far, range(8)), set()  # It has no history in memory.
    for payment in payments(30, "single"):
        assert worker.trips([payment]) == 2
        decisions.add(json.loads(worker.answers[0])["decision"])
    assert decisions == {"review", "decline"}
    assert worker.trips(payments(100, "single")) == 2  # With repeats.


def test_what_a_follower_reads_on_each_timer_comes_with_the_payments_read(far, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    worker = Worker(*far, range(1, 8))
    worker.trips(payments(100, "first"))
    quiet = 0
    while quiet < 3:  # The first timers also look through each shard.
        worker.trips([], timer=True)
        quiet = 0 if worker.is_busy else quiet + 1
    assert worker.trips(payments(20, "a"), timer=True) == 2


def test_a_look_up_does_not_wait_once_for_each_shard(far):
    proxy, store = far
    worker = Worker(proxy, store, range(8))
    worker.trips(payments(1, "only"))
    id_, before = json.loads(worker.answers[0])["id"], proxy.trips
    assert explain(SETTINGS.fraud, store, 8, id_)["id"] == id_
    assert proxy.trips - before < 8
