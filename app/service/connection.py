"""Lets a command change or query a deployment, through its service if one is running."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, cast

from trueward.api.routes import Backend, Submit
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.redis.relay import Relay
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.owner import Assignment, Owner


@asynccontextmanager
async def backend_of(settings: Settings, store: RedisStore) -> AsyncIterator[Backend]:
    opened: list[Submit] = []
    async with AsyncExitStack() as stack:

        async def submit(events: Sequence[Event]) -> list[bytes | Refusal]:
            if not opened:  # With no service this claims the shards, which reading need not.
                await stack.enter_async_context((relay := Relay(store)).listening())
                running = await relay.anyone_serving()
                opened.append(relay.submit if running else _directly(settings, store))
            return await opened[0](events)

        yield Backend(settings, store, submit)


@contextmanager
def asking(settings: Settings, store: RedisStore) -> Iterator[Callable[[str, object], Any]]:
    """A function that has one event of a kind processed, and returns the answer."""
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        backend = runner.run(stack.enter_async_context(backend_of(settings, store)))
        try:
            yield lambda kind, body: runner.run(backend.answer(kind, body))
        finally:
            runner.run(stack.aclose())


def _directly(settings: Settings, store: RedisStore) -> Submit:
    everything = Assignment(frozenset(range(store.shard_count)))
    owner = Owner(store, deployment.processor_factory(settings, store), everything, "command")

    async def submit(events: Sequence[Event]) -> list[bytes | Refusal]:
        state = owner.begin()
        answers = owner.process(events, {}, state)
        owner.commit(state, delivered=False)  # What is unsent stays for the next worker.
        return cast(list[bytes | Refusal], answers)  # Every shard is here.

    return submit
