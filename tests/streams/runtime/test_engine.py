"""A failure at each step of a batch, on a real Redis."""

import asyncio
from contextlib import asynccontextmanager

import pytest
import redis

from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import waiting as waiting_module
from trueward.streams.runtime.engine import Engine
from trueward.streams.runtime.owner import Assignment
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
            state.put(TOTAL, [(b"n", answers[-1])])
            state.outbox.add("out", b"", answers[-1])
        return answers

    def on_timer(self, state):
        return False


class Sink:
    def __init__(self):
        self.values, self.failures = [], 0

    def carries(self, topic):
        return True

    async def publish(self, outbox):
        if self.failures:
            self.failures -= 1
            raise TimeoutError
        self.values += outbox.topics["out"][1]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(url):
    sink = Sink()
    engine = Engine(RedisStore(url, "test", shards=1), Counting, sink)
    engine.assign(Assignment(frozenset({0})))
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


def test_an_outbox_is_not_overwritten_until_it_is_delivered(redis_server):
    async def scenario():
        async with running(redis_server.url) as (engine, sink):
            sink.failures = 2
            await engine.submit([EVENT])
            with pytest.raises(Unavailable):
                await engine.submit([EVENT])
            await until(lambda: sink.values)
            assert await engine.submit([EVENT]) == [b"2"]
        assert sink.values == [b"1", b"2"]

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
