"""A failure at each step of a batch, on a real Redis."""

import asyncio
from contextlib import asynccontextmanager

import pytest
import redis

from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import backlog
from trueward.streams.runtime import engine as engine_module
from trueward.streams.runtime import waiting as waiting_module
from trueward.streams.runtime.delivery import Delivery
from trueward.streams.runtime.engine import Engine
from trueward.streams.runtime.owner import Assignment, Owner
from trueward.streams.runtime.progress import PROGRESS, runtime
from trueward.streams.runtime.state import Table

TOTAL = Table("total", 0)
EVENT = Event("tick", b"0", 0.0)


class Counting:
    """Keeps its count in memory as well, so that a failed batch must be discarded to stay right."""

    def __init__(self, store, shards):
        self.total = int(store.get(TOTAL, [b"n"])[0] or 0)

    def process(self, events, state):
        answers = []
        for event in events:
            self.total += 1 + int(event.body or 0)
            answers.append(b"%d" % self.total)
            state.put(TOTAL._replace(shard=min(state.shards.owned)), [(b"n", answers[-1])])
            state.outbox.add("out", b"", answers[-1])
        return answers

    def on_timer(self, state):
        return False


class Sink:
    def __init__(self):
        self.values, self.failures, self.thawed = [], 0, asyncio.Event()
        self.thawed.set()

    def carries(self, topic):
        return True

    async def publish(self, outbox):
        await self.thawed.wait()
        if self.failures:
            self.failures -= 1
            raise TimeoutError
        self.values += outbox.topics["out"][1]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(url, sink=None, shards=(0,), **options):
    sink = sink or Sink()
    engine = Engine(RedisStore(url, "test", shards=2), Counting, sink, **options)
    engine.assign(Assignment(frozenset(shards)))
    task = asyncio.create_task(engine.run())
    await until(lambda: engine.owner)
    yield engine, sink
    engine.stop()
    await task


@pytest.mark.parametrize(("lands", "outputs"), [(False, [b"1"]), (True, [b"1", b"2"])])
def test_after_a_commit_in_doubt_redis_decides_what_happened(redis_server, lands, outputs):
    async def scenario():
        async with running(redis_server.url) as (engine, sink):
            commit, first_owner = engine.store.commit, engine.owner

            def lose_the_reply(fences, writes, **_):
                if not writes.get(TOTAL):
                    return commit(fences, writes)
                engine.store.commit = commit
                if lands:
                    commit(fences, writes)
                raise redis.ConnectionError

            engine.store.commit = lose_the_reply
            with pytest.raises(Unavailable):
                await engine.submit([EVENT])
            await until(lambda: engine.owner not in (None, first_owner))
            assert await engine.submit([EVENT]) == outputs[-1:]
        assert sink.values == outputs

    asyncio.run(scenario())


def counts(last):
    return [b"%d" % n for n in range(1, last + 1)]


def test_callers_are_answered_while_delivery_fails_and_nothing_is_skipped(redis_server):
    async def scenario():
        async with running(redis_server.url) as (engine, sink):
            sink.failures = 2
            assert [(await engine.submit([EVENT]))[0] for _ in range(3)] == counts(3)
        assert sink.values == counts(3)

    asyncio.run(scenario())


def test_the_backlog_grows_to_its_limit_outlives_its_engine_and_goes_out_in_order(
    redis_server, monkeypatch
):
    monkeypatch.setattr(engine_module, "DRAIN_SECONDS", 0)
    monkeypatch.setattr(backlog, "_LOAD_BYTES", 2000)
    sink, answers, written = Sink(), [], []

    async def scenario():
        sink.thawed.clear()
        async with running(redis_server.url, sink, outbox_limit=20_000) as (engine, _):
            with pytest.raises(Unavailable, match="outbox is full, because Kafka is not answering"):
                for _ in range(1000):
                    answers.extend(await engine.submit([EVENT]))
                    written.append(redis_server.client.info("persistence")["aof_current_size"])
        async with running(redis_server.url, sink, outbox_limit=20_000) as (engine, _):
            await until(lambda: engine.outage)
            sink.thawed.set()
            await until(lambda: not engine.outage)
            answers.extend(await engine.submit([EVENT]))
            await until(lambda: not engine.delivery.backlog.size)
        assert list(engine.store.get_all(runtime(engine.store, 0))) == [PROGRESS]

    asyncio.run(scenario())
    assert len(answers) > 100 and sink.values == answers == counts(len(answers))
    assert written[-1] - written[-11] < 1.5 * (written[10] - written[0])


def test_a_new_owners_outputs_wait_for_older_ones_in_another_shard(redis_server):
    async def scenario():
        frozen = Sink()
        frozen.thawed.clear()
        async with running(redis_server.url, frozen) as (former, _):
            await former.submit([EVENT])
            async with running(redis_server.url, shards=[1]) as (heir, sink):
                sink.values = frozen.values
                await heir.submit([EVENT])
                await until(lambda: "older outputs" in heir.delivery.trouble)
                frozen.thawed.set()
        assert sink.values == counts(2)

    asyncio.run(scenario())


def test_an_owner_that_wakes_after_its_heir_has_published_sends_nothing(redis_server):
    async def scenario():
        store = RedisStore(redis_server.url, "test", shards=2)
        frozen = Owner(store, Counting, Assignment(frozenset([0])), "frozen")
        state = frozen.begin()
        state.now -= 10
        frozen.process([EVENT], {}, state)
        frozen.commit(state)
        async with running(redis_server.url) as (heir, sink):
            await heir.submit([EVENT])
        woken = Delivery(sink)
        task = woken.start(frozen)
        await until(lambda: "changed hands" in woken.trouble or not frozen.backlog.waiting)
        task.cancel()
        assert sink.values == counts(2)

    asyncio.run(scenario())


@pytest.mark.parametrize("limit", ["MAX_WAITING_EVENTS", "MAX_WAITING_BYTES"])
def test_callers_share_a_commit_and_too_many_are_turned_away(redis_server, monkeypatch, limit):
    monkeypatch.setattr(waiting_module, limit, 20)

    async def scenario():
        async with running(redis_server.url) as (engine, _):
            calls = [engine.submit([EVENT]) for _ in range(21)]
            *answers, last = await asyncio.gather(*calls, return_exceptions=True)
            assert answers == [[b"%d" % n] for n in range(1, 21)]
            assert isinstance(last, Unavailable)
            assert engine.owner.fences[0].commits <= 2
            assert not engine.overloaded

    asyncio.run(scenario())


def test_an_embedded_engine_stops_when_another_takes_its_shards(redis_server):
    async def scenario():
        async with running(redis_server.url) as (engine, _):
            engine.store.claim([0], "another", again=False)
            await until(lambda: engine.trouble == "the service is stopping")

    with pytest.raises(OperatorError, match="taken over"):
        asyncio.run(scenario())


def test_an_event_that_breaks_the_processor_is_refused_and_the_rest_count_once(redis_server):
    async def scenario():
        async with running(redis_server.url) as (engine, _):
            batch, first_owner = [EVENT, EVENT, Event("tick", b"poison", 0.0), EVENT], engine.owner
            with pytest.raises(Unavailable):
                await engine.submit(batch)
            await until(lambda: engine.owner not in (None, first_owner))
            one, two, refusal, three = await engine.submit(batch)
            assert (one, two, three) == (b"1", b"2", b"3")
            assert "processing it failed" in refusal.cause

    asyncio.run(scenario())
