"""Signing in and out. These calls block, so keep them off an event loop."""

import hmac
import secrets
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from trueward.agents.access import directory, passwords
from trueward.agents.access.attempts import Attempts, Counter, counters
from trueward.agents.access.directory import Account, Directory, Session, digest
from trueward.agents.access.roles import ROLE_OF, AccountRole, Actor, Role
from trueward.agents.audit.calls import Call, calling, current_actor
from trueward.streams.errors import Refusal
from trueward.streams.redis.store import RedisStore

_RANKS: tuple[Role, ...] = ("submitter", "viewer", "analyst", "operator")


class Denied(Refusal):
    """A refused sign-in, with its HTTP status."""

    def __init__(self, status: int, cause: str, field: str | None = None, wait: int = 0) -> None:
        super().__init__(field, cause)
        self.status, self.wait = status, wait


class Attempt(NamedTuple):
    name: str
    password: str
    address: str
    browser: str
    """The cookie that an earlier sign-in left, if any."""


class Cookies(NamedTuple):
    session: str
    browser: str | None = None


class Sessions:
    """Starts and ends sessions, within the limits on failed sign-ins."""

    def __init__(self, store: RedisStore, tokens: Mapping[str, Role], lifetime: float) -> None:
        self._store, self._lifetime, self._attempts = store, lifetime, Attempts(store)
        self._tokens = {digest(token): role for token, role in tokens.items()}

    def sign_in(self, attempt: Attempt) -> Cookies:
        """Start a session, given an account's password, or a token or key with any name."""
        stored, name = directory.read(self._store), directory.folded(attempt.name)
        account, cookie = stored.accounts.get(name), secrets.token_urlsafe(32)

        def holder(of: Directory) -> Session | None:
            offered = digest(attempt.password.strip())
            if role := self._tokens.get(offered):
                return Session(f"token:{role}", role, "token", token_proof=digest(cookie + offered))
            for key_name, key in of.keys.items():
                if key.digest == offered:
                    roles = [ROLE_OF[scope] for scope in key.scopes]
                    return Session(f"key:{key_name}", max(roles, key=_RANKS.index), "key")
            return None

        self._check(attempt, account, "sign-in", is_token=holder(stored) is not None)
        if found := holder(stored):
            if found.role == "submitter":
                raise Denied(403, "this token can only submit events; use an account or another")
            return Cookies(self._start(cookie, holder))
        assert account
        return self._start_with_password(name, account)

    def resume(self, name: str) -> Cookies:
        """Start a new session for someone who has just ended theirs by changing their password."""
        if not (account := directory.read(self._store).accounts.get(name)):
            raise Denied(401, "the account has just been removed")
        return self._start_with_password(name, account)

    def _start_with_password(self, name: str, account: Account) -> Cookies:
        cookie = secrets.token_urlsafe(32)
        session = Session(name, ROLE_OF[account.role], "password")
        self._start(cookie, lambda now: session if now.accounts.get(name) == account else None)
        return Cookies(cookie, _mark(account, secrets.token_hex(16)))

    def sign_in_vouched(self, name: str, is_verified: bool, claimed: AccountRole | None) -> Cookies:
        """Start a session for someone whom the OpenID Connect provider names.

        A named account's role comes first. Only a verified e-mail address reaches an account that
        has a password, since anyone may be able to call themselves `admin` at the provider.
        """

        def holder(stored: Directory) -> Session | None:
            role = claimed
            if account := stored.accounts.get(name):
                role = account.role if is_verified or not account.password_hash else None
            return Session(name, ROLE_OF[role], "oidc") if role else None

        if not holder(directory.read(self._store)):
            self._record_failure([], "sign-in", {"name": name, "method": "oidc"})
            raise Denied(403, "you have no role here")
        return Cookies(self._start(secrets.token_urlsafe(32), holder))

    def check_password(self, attempt: Attempt) -> None:
        """Check the current password before a change. A failure counts as a failed sign-in."""
        account = directory.read(self._store).accounts.get(attempt.name)
        if not account or not account.password_hash:
            raise Refusal(None, "only an account that has a password can change it")
        try:
            self._check(attempt, account, "change-account")
        except Denied as denied:
            raise denied if denied.wait else Refusal("current", "is wrong") from None

    def sign_out(self, cookie: str) -> None:
        if session := directory.read(self._store).sessions.get(digest(cookie)):
            with calling(Call(Actor(session.name, "page"), "sign-out", outcome="done")):
                directory.change(self._store, lambda now: now.sessions.pop(digest(cookie), None))

    def _check(
        self, attempt: Attempt, account: Account | None, action: str, *, is_token: bool = False
    ) -> None:
        name, password_hash = (
            directory.folded(attempt.name),
            account.password_hash if account else None,
        )
        mark = account and password_hash and _mark(account, attempt.browser.partition(".")[0])
        browser = digest(attempt.browser)
        is_known = mark and hmac.compare_digest(digest(mark), browser)
        # With the hash in it, so that a new password ends the wait.
        of_account = digest(f"{name} {password_hash}") if name else ""
        counted = counters(of_account, digest(attempt.address), browser if is_known else None)
        if wait := self._attempts.seconds_to_wait(counted):
            cause = f"too many sign-ins have failed; try again in {wait} seconds"
            raise Denied(429, cause, wait=wait)
        if not is_token and not passwords.matches(password_hash, attempt.password):
            # What is no account's name may be a password in the wrong box.
            self._record_failure(counted, action, {"name": name} if account else {})
            raise Denied(401, "the name or the password is wrong")

    def _record_failure(self, counted: list[Counter], action: str, subject: dict[str, str]) -> None:
        if self._attempts.count_failure(counted):
            self._store.log([Call(current_actor(), action, subject, outcome="refused").record()])

    def _start(self, cookie: str, holder: Callable[[Directory], Session | None]) -> str:
        """Store a session.

        `holder` runs in the transaction, since the account may just have changed.
        """
        call = Call(current_actor(), "sign-in", outcome="done")

        def start(stored: Directory) -> None:
            if not (session := holder(stored)):
                raise Denied(401, "the account has just changed; try again")
            session.expires = time.time() + self._lifetime
            stored.add_session(cookie, session)
            call.actor = Actor(session.name, call.actor.via, (session.role,))
            call.subject = {"method": session.method}

        with calling(call):
            directory.change(self._store, start)
        return cookie


def _mark(account: Account, nonce: str) -> str:
    """A cookie that proves that a browser once had this account's present password."""
    key, message = (account.password_hash or "").encode(), nonce.encode(errors="replace")
    return f"{nonce}.{hmac.digest(key, message, 'sha256').hex()}"
