"""Passwords, hashed with Argon2id. Each call is slow on purpose: keep it off an event loop."""

import secrets
from functools import cache
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from trueward.streams.errors import Refusal

SHORTEST, LONGEST = 12, 1024

_hasher = PasswordHasher()


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise Refusal("password", f"must have {SHORTEST} to {LONGEST} characters")
    return _hasher.hash(_bytes(password))


def matches(password_hash: str | None, password: str) -> bool:
    """Check a password. It takes as long with no hash, so as not to reveal which accounts exist."""
    try:
        return _hasher.verify(password_hash or _decoy(), _bytes(password))
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return hashed(secrets.token_hex())


def _bytes(password: str) -> bytes:
    return normalize("NFKC", password).encode(errors="replace")
