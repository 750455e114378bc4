"""Limits on failed sign-ins, which all workers count together."""

import math
import time
from collections.abc import Sequence

import redis
from limits import RateLimitItem, parse
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import FixedWindowRateLimiter

from trueward.streams.redis.store import RedisStore

Counter = tuple[RateLimitItem, str]

_FROM_ONE_PLACE = parse("5 per 5 minutes")
_FOR_AN_ACCOUNT = parse("15 per 5 minutes")
_FROM_AN_ADDRESS = parse("20 per 5 minutes")
_RECORDED = parse("200 per hour")


def counters(account: str, address: str, browser: str | None) -> list[Counter]:
    """The rate-limit counters that a sign-in counts against.

    A browser that has signed in to the account before is counted alone, so that no stranger can
    lock it out. This is OWASP's device cookie.
    """
    if browser:
        return [(_FROM_ONE_PLACE, browser)]
    of_account = [(_FROM_ONE_PLACE, f"{account}@{address}"), (_FOR_AN_ACCOUNT, account)]
    return [*(of_account if account else ()), (_FROM_AN_ADDRESS, address)]


class Attempts:
    """Counts failed sign-ins in Redis, and says how long the next must wait."""

    def __init__(self, store: RedisStore) -> None:
        pool, prefix = store.client.connection_pool, store.ledger_key("failed", "sign-ins")
        self._shared = FixedWindowRateLimiter(RedisStorage("redis://", pool, prefix))
        self._own = FixedWindowRateLimiter(MemoryStorage())

    def seconds_to_wait(self, counters: Sequence[Counter]) -> int:
        stats = [each.get_window_stats(*c) for c in counters for each in (self._shared, self._own)]
        ends = [math.ceil(s.reset_time - time.time()) for s in stats if not s.remaining]
        return max(1, *ends) if ends else 0

    def count_failure(self, counters: Sequence[Counter]) -> bool:
        """Count a failed sign-in. False once there are too many to put each in the audit log."""
        for counter in counters:
            self._hit(counter)
        return self._hit((_RECORDED, "all"))

    def _hit(self, counter: Counter) -> bool:
        try:
            return self._shared.hit(*counter)
        except redis.ResponseError:  # Redis is full, so each worker counts for itself.
            return self._own.hit(*counter)
