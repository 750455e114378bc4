"""Connects a command to a deployment's admin interface, through its service if one is running."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from functools import cache
from typing import cast

from trueward.agents.admin import Admin
from trueward.agents.groups import group_of
from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Event
from trueward.streams.redis.relay import Relay
from trueward.streams.redis.store import RedisStore, StoreError
from trueward.streams.runtime.owner import Assignment, Owner

_Submit = Callable[[Sequence[Event]], list[bytes | Refusal]]
_HOLDER = "command"
_RESUBSCRIBING_SECONDS = 1.5


@contextmanager
def connect(settings: Settings, *, create: bool = False) -> Iterator[Admin]:
    """Open the admin interface of a deployment, with the settings that its service last had."""
    try:
        with (
            deployment.attach(settings, create=create) as store,
            admin_of(deployment.as_last_run(settings, store), store) as admin,
        ):
            store.require_whole()
            yield admin
    except StoreError as error:
        raise OperatorError(f"Cannot use Redis: {error}") from None


@contextmanager
def admin_of(settings: Settings, store: RedisStore) -> Iterator[Admin]:
    with ExitStack() as stack:

        @cache
        def through_relay() -> _Submit:
            run = stack.enter_context(asyncio.Runner()).run
            relay, listening = Relay(store, group_of), AsyncExitStack()
            run(listening.enter_async_context(relay.listening()))
            stack.callback(lambda: run(listening.aclose()))
            return lambda events: run(relay.submit(events))

        @cache
        def submitter(group: str) -> _Submit:
            """On first use, since with no service it claims the shards, which reading need not."""
            writer = stack.enter_context(closing(store.in_group(group)))
            is_served = writer.is_served() or (settings.redis and _resubscribes(writer))
            return through_relay() if is_served else _directly(settings, writer)

        yield Admin(settings, store, lambda e: submitter(group_of(e[0].kind))(e) if e else [])


def _resubscribes(store: RedisStore) -> bool:
    """Just after Redis restarts or fails over, a service looks stopped. A claim would stop it."""
    deadline = time.monotonic() + _RESUBSCRIBING_SECONDS
    while set(store.holders()) - {"", _HOLDER} and time.monotonic() < deadline:
        time.sleep(0.05)
        if store.is_served():
            return True
    return False


def _directly(settings: Settings, store: RedisStore) -> _Submit:
    everything = Assignment(frozenset(range(store.shard_count)))
    owner = Owner(store, deployment.processor_factory(settings, store), everything, _HOLDER)

    def submit(events: Sequence[Event]) -> list[bytes | Refusal]:
        state = owner.begin()
        answers = owner.process(events, {}, state)
        owner.commit(state)  # What is unsent stays for the next worker.
        return cast(list[bytes | Refusal], answers)  # Every shard is here.

    return submit
