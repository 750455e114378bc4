"""Claims, commits and messages between shards, on a real Redis."""

import json
from functools import partial
from zlib import crc32

import numpy as np
import pytest
import redis

from deploy.kafka.launch import is_listening
from tests.pipeline import START, encode, traffic
from tests.services import Process, RedisServer, wait_for
from tests.workers import entity_histories
from trueward.agents.fraud.admin.inspection import describe_model
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.errors import Fenced, Gap, OperatorError
from trueward.streams.events import Event
from trueward.streams.redis import full
from trueward.streams.redis import store as redis_store
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.backlog import joined
from trueward.streams.runtime.outbox import INTERNAL, cut_to_size
from trueward.streams.runtime.owner import Assignment, Owner
from trueward.streams.runtime.progress import accept_gap
from trueward.streams.runtime.state import Table

SETTINGS = FraudSettings(entities=["card"])
EVERY = {0, 1, 2, 3}


@pytest.fixture
def store(redis_server):
    return RedisStore(redis_server.url, "test", shards=4)


def claim(store, shards, holder="a", earlier=None, group_offsets=None):
    assignment = Assignment(frozenset(shards), group_offsets)
    return Owner(
        store,
        partial(FraudProcessor, SETTINGS, b"key"),
        assignment,
        holder,
        earlier,
        again=bool(earlier),
    )


def events(kind, bodies):
    return [Event(kind, encode(body), START, kind) for body in bodies]


def run(owner, batch, offsets=None):
    state = owner.begin()
    state.now = START
    owner.process(batch, offsets or {}, state)
    owner.backlog.mark_delivered(len(owner.backlog.waiting))
    owner.commit(state)
    return state.outbox.topics


def dump(store):
    return {key: store.client.dump(key) for key in store.client.scan_iter()}


def test_a_fenced_commit_writes_nothing_even_to_the_shards_it_still_holds(store):
    zombie = claim(store, EVERY)
    claim(store, {3}, "b")
    before = dump(store)
    with pytest.raises(Fenced):
        run(zombie, events("transactions", traffic(50)[0]), {("in", 0): 50})
    with pytest.raises(Fenced):
        claim(store, EVERY, earlier=zombie.fences)
    assert dump(store) == before


def test_a_full_redis_takes_a_whole_commit_or_none_of_it(store):
    table, fences = Table("table", 0), store.claim([0], "a", again=False)
    entries = {b"%d" % n: b"\0\xff" * (n % 3) for n in range(9001)}
    before = dump(store)
    store.client.config_set("maxmemory", 1)
    with pytest.raises(redis.OutOfMemoryError):
        store.commit(fences, {table: entries})
    assert dump(store) == before
    fences = store.commit(fences, {table: entries}, past_limit=True)
    assert store.get_all(table) == entries
    store.commit(fences, {table: dict.fromkeys(entries) | {b"7": b"kept"}}, past_limit=True)
    assert store.get_all(table) == {b"7": b"kept"}


def test_a_commit_to_a_full_redis_is_fenced_off_by_a_claim_at_the_last_moment(store, monkeypatch):
    fences, script = store.claim([0], "a", again=False), full.past_limit
    store.client.config_set("maxmemory", 1)

    def claim_first(*arguments):
        monkeypatch.undo()
        store.in_group(store.group).claim([0], "b", again=False)
        return script(*arguments)

    monkeypatch.setattr(full, "past_limit", claim_first)
    with pytest.raises(Fenced):
        store.commit(fences, {Table("table", 0): {b"key": b"value"}}, past_limit=True)
    assert not store.get_all(Table("table", 0))


def test_the_next_owner_finds_the_offsets_and_the_undelivered_outbox(store):
    sent = run(claim(store, EVERY), events("transactions", traffic(50)[0]), {("in", 6): 50})
    heir = claim(store, EVERY, "b")
    assert heir.offsets == {("in", 6): 50}
    assert joined(heir.backlog.waiting).topics == sent
    run(heir, [])
    assert not claim(store, EVERY, "c").backlog.waiting


def test_a_claim_between_the_check_and_the_write_fences_the_commit(store, monkeypatch):
    table, fences = Table("table", 0), store.claim([0], "a", again=False)
    fences = store.commit(fences, {table: {b"old": b"x", b"empty": b""}})

    def claim_first(*_):
        monkeypatch.undo()
        store.in_group(store.group).claim([0], "b", again=False)

    monkeypatch.setattr(redis_store, "_check", claim_first)
    with pytest.raises(Fenced):
        store.commit(fences, {table: {b"old": None, b"new": b"y"}})
    assert store.get_all(table) == {b"old": b"x", b"empty": b""}


def test_redis_going_back_under_an_owner_is_a_gap(store):
    owner = claim(store, {0})
    backup = store.client.dump("{test}:v1:0:fence")
    run(owner, [], {("in", 0): 5})
    store.client.restore("{test}:v1:0:fence", 0, backup, replace=True)
    with pytest.raises(Fenced):
        run(owner, [], {("in", 0): 6})
    with pytest.raises(Gap, match="lost writes"):
        claim(store, {0}, earlier=owner.fences)


def test_redis_behind_kafka_is_a_gap_until_it_is_accepted_once(store):
    run(claim(store, {0}), [], {("in", 0): 5})
    with pytest.raises(Gap, match="accept-gap"):
        claim(store, {0}, group_offsets={("in", 0): 6})
    accept_gap(store)
    run(claim(store, {0}, group_offsets={("in", 0): 6}), [], {("in", 0): 5})
    with pytest.raises(Gap):
        claim(store, {0}, group_offsets={("in", 0): 6})


@pytest.mark.parametrize(
    ("setting", "value"), [("maxmemory-policy", "allkeys-lru"), ("appendonly", "no")]
)
def test_a_redis_that_may_lose_data_is_refused(store, setting, value):
    store.client.config_set(setting, value)
    with pytest.raises(OperatorError, match=setting):
        claim(store, EVERY)


def test_a_redis_that_is_still_loading_is_not_taken_for_one_that_may_lose_data(tmp_path):
    with RedisServer(tmp_path, "--key-load-delay", 500) as server:
        store = RedisStore(server.url, "test", shards=4)
        with store.client.pipeline(transaction=False) as filling:
            for _ in range(12_000):
                filling.incr("count")
            filling.execute()
        server.stop()
        Process.start(server)
        wait_for(lambda: is_listening(server.port))
        with pytest.raises(redis.BusyLoadingError):
            claim(store, EVERY)


def test_a_gap_that_one_worker_finds_stops_the_others(store):
    with pytest.raises(Gap):
        claim(store, {0}, group_offsets={("in", 0): 6})
    with pytest.raises(Gap, match="behind the 6"):
        claim(store, {1}, "b", group_offsets={})


def test_messages_from_lost_commits_are_void_once_the_gap_is_accepted(store):
    def messages(transactions):
        owner = claim(store, {0})
        state = owner.begin()
        for event in events("transactions", transactions):
            state.send(1, event)
        owner.commit(state)
        return [
            Event(INTERNAL, value, START, INTERNAL, 1) for value in state.outbox.topics[INTERNAL][1]
        ]

    ids = [id_ for id_ in map(str, range(50)) if crc32(id_.encode()) % 4 == 1][:3]
    kept = messages([{"id": ids[0]}])
    earlier = dump(store)
    lost = messages([{"id": ids[1]}])
    for key, value in earlier.items():
        store.client.restore(key, 0, value, replace=True)
    accept_gap(store)
    later = messages([{"id": ids[2]}])
    decided, _ = run(claim(store, {1}), kept + lost + later)["decisions"]
    assert decided == [ids[0].encode(), ids[2].encode()]


@pytest.mark.parametrize("seed", range(5))
def test_an_envelope_counts_once_however_its_repeats_are_cut(store, seed):
    random, sender = np.random.default_rng(seed), claim(store, {0})
    ids = [id_ for id_ in map(str, range(400)) if crc32(id_.encode()) % 4 == 1]
    state = sender.begin()
    for event in events("transactions", [{"id": id_} for id_ in ids]):
        state.send(1, event)
    sender.commit(state)
    [key], [envelope] = state.outbox.topics[INTERNAL]

    def cut(value):
        return [v for _, v in cut_to_size(INTERNAL, key, value, int(random.integers(100, 900)))]

    twice_cut = [small for large in cut(envelope) for small in cut(large)]
    decided = []
    for value in [*cut(envelope)[:-1], *cut(envelope)[:1], *twice_cut, *cut(envelope)]:
        outputs = run(claim(store, {1}), [Event(INTERNAL, value, START, INTERNAL, 1)])
        decided += outputs.get("decisions", [[]])[0]
    assert decided == list(map(str.encode, ids))
    assert not claim(store, {1}).progress[1].partial


def test_a_later_format_is_refused(store):
    store.client.hset("{test}:deployment", "format", 3)
    with pytest.raises(OperatorError, match="format 2"):
        RedisStore(store.url, "test", shards=4)


@pytest.mark.parametrize("seed", range(3))
def test_owners_that_restart_and_repeat_their_messages_agree_with_a_single_one(store, seed):
    random = np.random.default_rng(seed)
    transactions, labels = traffic(400, seed)
    stream = events("transactions", transactions * 2) + events("labels", labels * 2)
    stream = [stream[i] for i in random.permutation(len(stream))]
    single = RedisStore(store.url, "single", shards=4)
    run(claim(single, EVERY), stream)

    halves = [{0, 2}, {1, 3}]
    owners, inboxes, decisions = [claim(store, half) for half in halves], [[], []], {}

    def deliver(topics):
        assert b"4111111111" not in repr(topics).encode()
        for key, value in zip(*topics.get(INTERNAL, ((), ())), strict=True):
            inboxes[int(key) % 2].append(Event(INTERNAL, value, START, INTERNAL, int(key)))
        for key, value in zip(*topics.get("decisions", ((), ())), strict=True):
            assert decisions.setdefault(key, value) == value

    while stream or any(inboxes):
        side, size = random.integers(2), random.integers(60)
        batch, stream, inboxes[side] = stream[:size] + inboxes[side], stream[size:], []
        deliver(run(owners[side], batch))
        if random.random() < 0.3:
            owners[side] = claim(store, halves[side])
            deliver(joined(owners[side].backlog.waiting).topics)

    assert {json.loads(d)["id"] for d in decisions.values()} == {t["id"] for t in transactions}
    frauds = sum(label["label"] for label in labels)
    assert describe_model(SETTINGS, store, 4)["labels"] == {"honest": 400 - frauds, "fraud": frauds}
    np.testing.assert_allclose(entity_histories(store), entity_histories(single))


def test_a_worker_with_no_shard_answers_a_retry_from_before_the_roles_changed(store):
    sent = events("transactions", traffic(1)[0])
    [decision] = run(claim(store, EVERY), sent)["decisions"][1]
    make = partial(FraudProcessor, FraudSettings(ignore=["card"]), b"key", earlier=[SETTINGS])
    spare = Owner(store, make, Assignment(frozenset()), "spare")
    state = spare.begin()
    assert spare.process(sent, {}, state) == [decision]
    spare.commit(state)
