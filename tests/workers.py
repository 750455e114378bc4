"""A deployment of worker processes, on Apache Kafka and Redis."""

import json
from contextlib import ExitStack
from itertools import chain

import numpy as np

from tests.pipeline import encode
from tests.services import Service, wait_for
from trueward.agents.fraud.admin.inspection import describe_model
from trueward.agents.fraud.features.entity_table import as_hashes
from trueward.agents.fraud.features.history_table import HistoryTable
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features import history
from trueward.models.features.registry import DECAYED
from trueward.streams.redis.store import GROUPS, RedisStore
from trueward.streams.runtime.backlog import Backlog
from trueward.streams.runtime.progress import runtime
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Table

INPUTS = "transactions", "labels", "reports", "outcomes", "internal"


def settle(topics, store):
    """Wait until nothing is left to read, and no outbox is left to add more."""

    def idle():
        sizes = list(map(topics.size, INPUTS))
        tables = (
            store.get_all(runtime(store.in_group(group), shard))
            for group in GROUPS
            for shard in range(store.shard_count)
        )
        quiet = not topics.lag(*INPUTS) and not Backlog(dict(enumerate(tables))).waiting
        return quiet and sizes == list(map(topics.size, INPUTS))

    wait_for(idle)


def entity_histories(store):
    """Every entity's decayed sums, in the order of their hashes."""
    state = State(store, Shards(store.shard_count, frozenset()), 0.0)
    table = HistoryTable(DECAYED, history.DECAYED_SUMS, [], store, state.shards)
    stored = (store.get_all(Table("entities", shard)) for shard in range(store.shard_count))
    journalled = table._journal.foreign["entity"]
    return table.histories(np.union1d(as_hashes(chain(*stored)), journalled), state)


def entity_totals(store):
    """With one time for all transactions, nothing decays, so these are exact."""
    totals = entity_histories(store).sum(axis=0)
    return {"transactions": totals[history._COUNT], "frauds": totals[history._FRAUD]}


class Deployment(ExitStack):
    def __init__(self, topics, redis_server, folder):
        super().__init__()
        self.topics, self.redis, self.folder = topics, redis_server, folder
        self.variables = {
            "name": topics.cluster.name,
            "kafka": topics.cluster.hosts,
            "redis": redis_server.url,
            "entity_key": "a secret for tests only",
            "session_timeout": "4s",
        }

    def worker(self, **variables):
        service = Service(self.folder, "--entity", "card", **self.variables | variables)
        return self.enter_context(service)

    def produce(self, kind, events, key=lambda event: event["id"]):
        self.topics.produce(kind, [key(e).encode() for e in events], list(map(encode, events)))

    def settle(self):
        settle(self.topics, self.store())

    def store(self):
        return RedisStore(self.redis.url, self.topics.cluster.name, None)

    def decisions(self):
        decisions = {}
        for key, value in self.topics.read("decisions"):
            assert decisions.setdefault(key.decode(), value) == value
        return {id_: json.loads(value) for id_, value in decisions.items()}

    def assert_counted_once(self, transactions, labels, after_a_loss=False):
        """Decisions that Redis has lost are made again, and may differ."""
        self.settle()
        keys = (key.decode() for key, _ in self.topics.read("decisions"))
        assert set(keys if after_a_loss else self.decisions()) == {t["id"] for t in transactions}
        store, frauds = self.store(), sum(label["label"] for label in labels)
        learned = describe_model(FraudSettings(), store, 8)["labels"]
        assert learned == {"honest": len(labels) - frauds, "fraud": frauds}
        assert entity_totals(store) == {"transactions": len(transactions), "frauds": frauds}
        assert not self.topics.read("dead-letters")
