"""The privacy budget and all that was spent from it, in Redis. It has no end of life."""

import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import redis
from msgspec.structs import replace

from trueward.models.privacy.accounting import Composition, exact_sum
from trueward.models.privacy.costs import Cost
from trueward.streams.errors import Refusal
from trueward.streams.redis.store import RedisStore
from trueward.streams.redis.wire import Command

NO_BUDGET = "no privacy budget is set; set one with `trueward budget set EPSILON`"


class Budget(msgspec.Struct):
    epsilon: float
    delta: float
    spent: float = 0.0
    """The epsilon of all releases together, at the budget's delta."""
    releases: int = 0

    @property
    def remaining(self) -> float:
        return float(exact_sum([self.epsilon, -self.spent]))


class Entry(msgspec.Struct):
    time: float
    release: str
    of: str
    unit: str
    cost: Cost
    token: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    """Tells an entry from any other, even one made at the same instant."""


class OverBudget(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__(None, cause, conflict=True)


def key_beside(store: RedisStore, name: str) -> str:
    """A Redis key that lives with the ledger, but has no say in which copy a restore keeps."""
    return store.ledger_key(name, "releases")


def confirm(store: RedisStore, *reads: Command) -> list[Any]:
    """Wait until a replica has all writes so far, if commits need one, and return its replies."""
    write = b"SET", key_beside(store, "confirmed").encode(), b"", b"EX", b"60"
    return store.write_note(write, *reads)[1:]


class Ledger:
    """The budget and its entries. Each change is one watched transaction, safe among processes."""

    def __init__(self, store: RedisStore) -> None:
        self._store = store
        self._budget, self._entries = store.ledger_key("budget"), store.ledger_key("entries")

    def budget(self) -> Budget | None:
        return _decode_budget(self._store.client.get(self._budget))

    def read(self) -> tuple[Budget | None, list[Entry]]:
        both = self._store.client.pipeline().get(self._budget).lrange(self._entries, 0, -1)
        budget, entries = both.execute()
        return _decode_budget(budget), list(map(_decode_entry, entries))

    def set(self, epsilon: float, delta: float) -> Budget:
        """Change the limit. What was spent stays spent."""

        def attempt(transaction: Any) -> Budget:
            before, entries = self.read()
            costs, is_same = [entry.cost for entry in entries], before and before.delta == delta
            spent = before.spent if before and is_same else Composition(costs).epsilon(delta)
            if spent > epsilon:
                used = f"epsilon {spent:.6g}" if spent < math.inf else "more than that delta"
                raise OverBudget(f"the releases already made have spent {used}")
            budget = Budget(epsilon, delta, spent, len(costs))
            transaction.multi()
            transaction.set(self._budget, msgspec.json.encode(budget))
            return budget

        budget: Budget = self._transact(attempt)
        confirm(self._store)
        return budget

    def spend(
        self,
        entry: Entry,
        unless: Sequence[str] = (),
        also: Callable[[Any, Budget], None] | None = None,
    ) -> None:
        """Record a cost, and return once it is on disk. Raises `OverBudget`, recording nothing.

        Nothing is spent if the entry's token is in the ledger, or if a key in `unless` exists.
        `also` adds writes to the same transaction.
        """

        def attempt(transaction: Any) -> None:
            before, entries = self.read()
            is_paid = any(earlier.token == entry.token for earlier in entries)
            if is_paid or (unless and transaction.exists(*unless)):
                return
            budget = _after(before, [earlier.cost for earlier in entries], entry.cost)
            transaction.multi()
            transaction.set(self._budget, msgspec.json.encode(budget))
            transaction.rpush(self._entries, msgspec.json.encode(entry))
            if also:
                also(transaction, budget)

        self._transact(attempt, *unless)

    def await_replica(self, token: str) -> None:
        """Wait until a replica has the entry with this token, so that no failover forgets it."""
        [entries] = confirm(self._store, (b"LRANGE", self._entries.encode(), b"0", b"-1"))
        if all(_decode_entry(entry).token != token for entry in entries):
            raise redis.TimeoutError("Redis has lost the spending, so nothing is released")

    def _transact(self, attempt: Callable[[Any], Any], *watched: str) -> Any:
        self._store.require_durability()
        keys = self._budget, self._entries, *watched
        return self._store.client.transaction(attempt, *keys, value_from_callable=True)


def _after(budget: Budget | None, costs: list[Cost], cost: Cost) -> Budget:
    if budget is None:
        raise OverBudget(NO_BUDGET)
    spent = Composition([*costs, cost]).epsilon(budget.delta)
    if not cost.delta:  # So that what is shown as remaining can always be spent.
        is_rest = cost.epsilon == budget.remaining
        spent = min(
            spent, budget.epsilon if is_rest else float(exact_sum([budget.spent, cost.epsilon]))
        )
    if spent == math.inf:
        raise OverBudget(
            f"this release needs more delta than is left of the budget's {budget.delta:g}"
        )
    if spent > budget.epsilon:
        raise OverBudget(
            f"this release would take the epsilon spent from {budget.spent:.6g} to {spent:.6g}, "
            f"past the budget of {budget.epsilon:g}"
        )
    return replace(budget, spent=spent, releases=len(costs) + 1)


_decode_entry = msgspec.json.Decoder(Entry).decode


def _decode_budget(stored: bytes | None) -> Budget | None:
    return msgspec.json.decode(stored, type=Budget) if stored else None
