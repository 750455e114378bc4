"""Answers that were paid for, kept so that asking again is free.

An answer is stored as uncollected in the transaction that pays for it. Collecting it moves it to
its asker's own place. Two askers must never share one just because their rows are equal: whoever
saw both answers would learn that no row differs.
"""

import hashlib
import secrets
from typing import Any

import msgspec
from msgspec import msgpack

from trueward.agents.privacy.ledger import Budget, Entry, Ledger, key_beside
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.redis.store import RedisStore

_NAMED_SECONDS = int(30 * DAY)
_UNCOLLECTED_SECONDS = int(DAY / 2)  # A daily job must not be given yesterday's answer.
_UNNAMED_SECONDS = 60  # For a lost reply from Redis.

_COLLECT = """
if redis.call('EXISTS', KEYS[1]) == 0 and redis.call('GET', KEYS[2]) == ARGV[1] then
    redis.call('RENAME', KEYS[2], KEYS[1])
    redis.call('EXPIRE', KEYS[1], ARGV[2])
end
return redis.call('GET', KEYS[1]) == ARGV[1]
"""


class Answer(msgspec.Struct):
    terms: str
    token: str
    result: dict[str, Any] = msgspec.field(name="facts")


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


class Claim:
    """One caller's claim to the answer of a release.

    `terms` is all that was asked, and `subject` tells its data from other data. A caller with a
    `name` can come back for the same answer. An idempotency `key` stands for both.
    """

    def __init__(
        self,
        store: RedisStore,
        terms: str,
        *,
        key: str | None = None,
        subject: str | None = None,
        name: object = None,
    ) -> None:
        self._client, self._ledger, self._terms = store.client, Ledger(store), terms
        self._seconds = _NAMED_SECONDS if key or name else _UNNAMED_SECONDS
        own = digest(key) if key else digest(terms, subject, name or secrets.token_hex())
        self._own = key_beside(store, f"answer:{own}")
        self._uncollected = (
            self._own if key else key_beside(store, f"uncollected:{digest(terms, subject)}")
        )

    def find(self) -> Answer | None:
        stored = next(filter(None, self._client.mget(self._own, self._uncollected)), None)
        if stored is None:
            return None
        answer = msgpack.decode(stored, type=Answer)
        if answer.terms != self._terms:
            raise Refusal("key", "was used for a release with other options", conflict=True)
        self._ledger.await_replica(answer.token)
        return answer

    def pay(self, entry: Entry, result: dict[str, Any]) -> None:
        """Pay, and store the answer. It does neither if another caller has just done so."""

        def keep(transaction: Any, budget: Budget) -> None:
            left = {"budget": {"spent": budget.spent, "remaining": budget.remaining}}
            seconds = self._seconds if self._uncollected == self._own else _UNCOLLECTED_SECONDS
            answer = Answer(self._terms, entry.token, result | left)
            transaction.set(self._uncollected, msgpack.encode(answer), ex=seconds)

        self._ledger.spend(entry, unless=(self._own, self._uncollected), also=keep)

    def collect(self, answer: Answer) -> bool:
        """Take an uncollected answer as this caller's own. False if another got there first."""
        keys = self._own, self._uncollected
        return bool(self._client.eval(_COLLECT, 2, *keys, msgpack.encode(answer), self._seconds))
