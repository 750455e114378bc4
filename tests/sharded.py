"""The fraud processor in memory, as several workers that each own one shard."""

import json
from collections import defaultdict

from tests.pipeline import START, encode
from trueward.agents.access.roles import Actor
from trueward.agents.admin import Admin
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.settings import Pipelines
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards, shard_of
from trueward.streams.runtime.state import Elsewhere, MemoryStore, State


class ShardedStore(MemoryStore):
    def __init__(self, shard_count):
        self.shard_count, self.tables = shard_count, defaultdict(dict)
        self.reads = defaultdict(int)

    def get(self, table, keys):
        self.reads[table.name] += len(keys)
        return [self.tables[table.name, self._shard(table, key)].get(key) for key in keys]

    def get_all(self, table):
        return dict(self.tables[table.name, table.shard])

    def scan(self, table, cursor, count):
        return 0, self.get_all(table)

    def commit(self, state):
        for table, changes in state.writes.items():
            for key, value in changes.items():
                shard = self._shard(table, key)
                assert shard in state.shards.owned or table.name == "log", table
                self.tables[table.name, shard][key] = value
                if value is None:
                    del self.tables[table.name, shard][key]

    def held(self, name):
        return [v for (n, _), table in self.tables.items() if n == name for v in table.values()]

    def _shard(self, table, key):
        return shard_of(key, self.shard_count) if table.shard is None else table.shard


class Workers:
    def __init__(self, count=3, **settings):
        self.store, self.now = ShardedStore(count), START
        self.shards = [Shards(count, frozenset({shard})) for shard in range(count)]
        self.delayed = None  # Given a list, messages between workers wait in it.
        self.restart(**settings)

    def restart(self, **settings):
        if settings:
            self.settings = FraudSettings(**settings)
        self.processors = [
            FraudProcessor(self.settings, b"key", self.store, shards, refit_inline=True)
            for shards in self.shards
        ]

    def send(self, kind, *events):
        by_shard = defaultdict(list)
        for event in events:
            shard = self.shards[0].of(event["id"].encode())
            by_shard[shard].append(Event(kind, encode(event), self.now))
        answers = [a for shard, theirs in by_shard.items() for a in self._process(shard, theirs)]
        return list(map(json.loads, answers))

    def call(self, kind, by="ana", **fields):
        """An admin request's answer, or its refusal."""

        def submit(events):
            [answer] = self._process(0, events)
            return self._process(answer.shard, events) if type(answer) is Elsewhere else [answer]

        admin = Admin(Pipelines(fraud=self.settings), self.store, submit, Actor(by, "api"))
        try:
            return admin.call(kind.read(fields))
        except Refusal as refusal:
            return refusal

    def wait(self, seconds=0):
        self.now += seconds
        for shard, processor in [*enumerate(self.processors), (0, self.processors[0])]:
            while self._run(shard, processor.on_timer):
                pass

    def deliver(self):
        delayed, self.delayed = self.delayed, None
        for to, messages in delayed:
            self._process(to, messages)

    def _process(self, shard, events):
        return self._run(shard, lambda state: self.processors[shard].process(events, state))

    def _run(self, shard, action):
        result = action(state := State(self.store, self.shards[shard], self.now))
        self.store.commit(state)
        for to, messages in state.messages.items():
            if self.delayed is None:
                self._process(to, messages)
            else:
                self.delayed.append((to, messages))
        return result
