"""The accounts, keys and sessions, as one value in Redis, of which each worker keeps a copy.

It holds no secret: passwords are Argon2 hashes, and keys and sessions are SHA-256 digests, which is
enough for 256 random bits.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from typing import Literal, TypeVar
from unicodedata import normalize

import msgspec

from trueward.agents.access.roles import AccountRole, Role, Scope
from trueward.agents.audit.calls import CALL, current_actor
from trueward.streams.errors import Refusal
from trueward.streams.redis.log import Log
from trueward.streams.redis.store import RedisStore
from trueward.streams.redis.transactions import Values
from trueward.streams.redis.wire import Command

KEY_PREFIX = "tw_"

_VERSION_LENGTH = 16
_SESSIONS_EACH = 100

T = TypeVar("T")


class Account(msgspec.Struct):
    role: AccountRole
    password_hash: str | None
    """None if the account's holder signs in through OpenID Connect."""
    created: float


class Key(msgspec.Struct):
    scopes: list[Scope]
    digest: str
    created: float
    created_by: str


class Session(msgspec.Struct):
    name: str
    role: Role
    method: Literal["password", "oidc", "key", "token"]
    expires: float = 0.0
    token_proof: str = ""
    """A digest of the cookie with the token that signed in, so the session ends with the token."""


class Directory(msgspec.Struct):
    accounts: dict[str, Account] = {}
    keys: dict[str, Key] = {}
    sessions: dict[str, Session] = {}
    """Sessions by the digest of their cookie, the oldest first."""
    is_guarded: bool = False
    """Whether callers must sign in. The first account or key sets it, and nothing clears it."""

    def add_key(self, name: str, scopes: list[Scope]) -> str:
        key = KEY_PREFIX + secrets.token_hex(32)
        self.keys[name] = Key(scopes, digest(key), time.time(), current_actor().name)
        return key

    def add_session(self, cookie: str, session: Session) -> None:
        for oldest in self._sessions_of(session.name)[: 1 - _SESSIONS_EACH]:
            del self.sessions[oldest]
        self.sessions[digest(cookie)] = session

    def end_sessions(self, name: str) -> int:
        return len([self.sessions.pop(each) for each in self._sessions_of(name)])

    def _sessions_of(self, name: str) -> list[str]:
        return [each for each, session in self.sessions.items() if session.name == name]


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()


def read_name(name: str) -> str:
    """An account's or a key's name, in which case does not matter."""
    if not re.fullmatch(r"\w[\w.@+'|-]{0,127}", name := folded(name)):
        raise Refusal("name", "has 1 to 128 letters, digits and . @ + ' | - _, and no spaces")
    return name


def read(store: RedisStore) -> Directory:
    return _decode(store.client.get(_key(store)))


def version(store: RedisStore) -> bytes:
    """A few bytes that change whenever the directory does."""
    return store.client.getrange(_key(store), 0, _VERSION_LENGTH - 1) or b""


def change(store: RedisStore, edit: Callable[[Directory], T]) -> T:
    """Apply an edit, which may be run more than once, together with its record in the audit log."""
    results = []

    def plan(stored: Values) -> list[Command]:
        before, directory, now = _decode(stored[0]), _decode(stored[0]), time.time()
        directory.sessions = {k: s for k, s in directory.sessions.items() if s.expires > now}
        results.append(edit(directory))
        if directory == before:
            return []
        value = secrets.token_hex(_VERSION_LENGTH // 2).encode() + msgspec.json.encode(directory)
        commands: list[Command] = [(b"SET", _key(store), value)]
        if (directory.accounts, directory.keys) != (before.accounts, before.keys):
            # A restore keeps the ledger that is longer, so what has been revoked stays revoked.
            commands.append((b"RPUSH", _key(store, "changes"), b"%d" % now))
        call = CALL.get()
        return commands + Log(store).adding([call.record()] if call and call.action else [])

    store.transact([_key(store)], plan)
    return results[-1]


def _key(store: RedisStore, name: str = "directory") -> bytes:
    return store.ledger_key(name, "access").encode()


def _decode(stored: bytes | None) -> Directory:
    return msgspec.json.decode(stored[_VERSION_LENGTH:], type=Directory) if stored else Directory()
