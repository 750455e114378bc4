"""Connects a command to a deployment's admin interface, through its service if one is running."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import cache
from typing import cast

from trueward.agents.admin import Admin
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Event
from trueward.streams.redis.relay import Relay
from trueward.streams.redis.store import RedisStore, StoreError
from trueward.streams.runtime.owner import Assignment, Owner

_Submit = Callable[[Sequence[Event]], list[bytes | Refusal]]


@contextmanager
def connect(settings: Settings, *, create: bool = False) -> Iterator[Admin]:
    """The deployment that the settings point to, with the settings that its service last had."""
    try:
        with (
            deployment.attach(settings, create=create) as store,
            admin_of(deployment.as_last_run(settings, store), store) as admin,
        ):
            yield admin
    except StoreError as error:
        raise OperatorError(f"Cannot use Redis: {error}") from None


@contextmanager
def admin_of(settings: Settings, store: RedisStore) -> Iterator[Admin]:
    with ExitStack() as stack:

        @cache
        def submitter() -> _Submit:
            """On first use, since with no service it claims the shards, which reading need not."""
            run = stack.enter_context(asyncio.Runner()).run
            relay, listening = Relay(store), AsyncExitStack()
            run(listening.enter_async_context(relay.listening()))
            stack.callback(lambda: run(listening.aclose()))
            if run(relay.anyone_serving()):
                return lambda events: run(relay.submit(events))
            return _directly(settings, store)

        yield Admin(settings, store, lambda events: submitter()(events))


def _directly(settings: Settings, store: RedisStore) -> _Submit:
    everything = Assignment(frozenset(range(store.shard_count)))
    owner = Owner(store, deployment.processor_factory(settings, store), everything, "command")

    def submit(events: Sequence[Event]) -> list[bytes | Refusal]:
        state = owner.begin()
        answers = owner.process(events, {}, state)
        owner.commit(state, delivered=False)  # What is unsent stays for the next worker.
        return cast(list[bytes | Refusal], answers)  # Every shard is here.

    return submit
