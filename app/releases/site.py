"""A deployment, as releases and decisions use it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import redis
from filelock import FileLock

from trueward.service import deployment
from trueward.settings import Settings
from trueward.streams.errors import OperatorError
from trueward.streams.redis.store import RedisStore

Ask = Callable[[str, object], Any]


@dataclass(frozen=True)
class Site:
    settings: Settings
    store: RedisStore
    ask: Ask
    """Has one event of a kind processed by its owner, and returns the answer."""


@contextmanager
def opened(settings: Settings, *, create: bool = False) -> Iterator[Site]:
    """Whether or not the service is running."""
    with ExitStack() as stack:

        @cache
        def asker() -> Ask:
            from trueward.service.connection import asking  # It loads the HTTP server.

            return stack.enter_context(asking(last, store))

        if not settings.redis and (create or settings.data_dir.is_dir()):
            # In turn, or a command that started the folder's Redis would stop it under another.
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(settings.data_dir / "releases.lock"))
        try:
            store = stack.enter_context(deployment.attach(settings, create=create))
            last = deployment.as_last_run(settings, store)
            yield Site(last, store, lambda *e: asker()(*e))
        except redis.RedisError as error:
            raise OperatorError(f"Cannot use Redis: {error}") from None
