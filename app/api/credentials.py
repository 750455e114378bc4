"""A process's copy of the tokens, keys and sessions, so that checking one needs no Redis."""

import asyncio
import logging
import time
from contextlib import suppress

from trueward.agents.access import directory
from trueward.agents.access.directory import Directory, Session, digest
from trueward.agents.access.roles import ROLE_OF, Role
from trueward.settings import Settings
from trueward.streams.redis.store import RedisStore, StoreError

_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 1.0

log = logging.getLogger(__name__)


class Credentials:
    """The tokens, keys and sessions that are valid, kept current by polling Redis."""

    def __init__(self, settings: Settings, store: RedisStore) -> None:
        """Load the credentials. Raises if Redis cannot say whether there are accounts."""
        self._store, self._has_oidc = store, bool(settings.oidc.issuer)
        self.tokens = {token: role for role, held in settings.tokens.items() for token in held}
        self.is_open = not self.tokens and not self._has_oidc
        self.is_current = True
        """False while Redis does not answer, and the last copy is used."""
        self._wanted, self._next_read = asyncio.Event(), asyncio.Event()
        self._version = directory.version(store)
        self._adopt(directory.read(store))

    def holder(self, token: str) -> tuple[str, tuple[Role, ...]] | None:
        """The name and the roles of a token or a key."""
        return self._holders.get(digest(token))

    def session(self, cookie: str) -> Session | None:
        session = self._sessions.get(digest(cookie))
        if not session or session.expires < time.time():
            return None
        if session.method == "token":
            proofs = {digest(cookie + digest(token)): role for token, role in self.tokens.items()}
            return session if proofs.get(session.token_proof) == session.role else None
        return session if self._has_oidc or session.method != "oidc" else None

    async def catch_up(self) -> None:
        """Take up every change made so far, unless Redis is not answering."""
        if self.is_current:
            self._wanted.set()
            try:
                await asyncio.wait_for(self._next_read.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                self.is_current = False

    async def follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _POLL_SECONDS)
            self._wanted.clear()
            this_read, self._next_read = self._next_read, asyncio.Event()
            try:
                if (
                    now := await asyncio.to_thread(directory.version, self._store)
                ) != self._version:
                    self._adopt(await asyncio.to_thread(directory.read, self._store))
                self._version, self.is_current = now, True
            except Exception as error:  # If this ended, nothing could be revoked.
                if self.is_current and not isinstance(error, StoreError):
                    log.exception("The accounts and keys cannot be read")
                self.is_current = False
            this_read.set()

    def _adopt(self, stored: Directory) -> None:
        self.is_open &= not stored.is_guarded  # Once guarded, even an emptied Redis opens nothing.
        self._sessions = stored.sessions
        self._holders: dict[str, tuple[str, tuple[Role, ...]]] = {
            key.digest: (f"key:{name}", tuple(ROLE_OF[scope] for scope in key.scopes))
            for name, key in stored.keys.items()
        } | {digest(token): (f"token:{role}", (role,)) for token, role in self.tokens.items()}
