"""The admin interface of accounts, keys and sessions."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypedDict, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from trueward.agents.access import directory, passwords
from trueward.agents.access.directory import Account, Directory, Key
from trueward.agents.access.roles import AccountRole, Scope
from trueward.agents.admin import Admin, Request
from trueward.agents.audit.calls import current_actor, record_change
from trueward.streams.errors import Refusal

MOST_OF_EACH = 2000

A = TypeVar("A")


class AccountRow(TypedDict):
    name: str
    role: AccountRole
    has_password: bool
    created: float


class KeyRow(TypedDict):
    name: str
    scopes: list[Scope]
    created: float
    created_by: str


class NewKey(KeyRow):
    key: str


class SignedIn(TypedDict):
    name: str
    sessions: int


class ListAccounts(Request[list[AccountRow]], kw_only=True):
    """The named accounts."""

    def run(self, admin: Admin) -> list[AccountRow]:
        return [_account(*each) for each in sorted(directory.read(admin.store).accounts.items())]


class ListKeys(Request[list[KeyRow]], kw_only=True):
    """The API keys, without their secrets."""

    def run(self, admin: Admin) -> list[KeyRow]:
        return [_key(*each) for each in sorted(directory.read(admin.store).keys.items())]


class ListSessions(Request[list[SignedIn]], kw_only=True):
    """Who is signed in."""

    def run(self, admin: Admin) -> list[SignedIn]:
        sessions = directory.read(admin.store).sessions.values()
        names = [session.name for session in sessions if session.expires > time.time()]
        return [{"name": name, "sessions": names.count(name)} for name in sorted(set(names))]


class Edit(Request[A], kw_only=True, forbid_unknown_fields=True):
    """A change to the account or key with a `name`. If there is none, the answer is None."""

    writes = True
    name: str

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        request = super().read(fields)
        return replace(request, name=directory.folded(request.name))

    def run(self, admin: Admin) -> A:
        return directory.change(admin.store, self.edit)

    def edit(self, stored: Directory) -> A:
        raise NotImplementedError

    def make_room(self, stored: Directory, among: Mapping[str, object]) -> None:
        if directory.read_name(self.name) in among:
            raise Refusal("name", "is taken", conflict=True)
        if len(among) >= MOST_OF_EACH:
            raise Refusal(None, f"there are at most {MOST_OF_EACH:,} accounts, and as many keys")
        stored.is_guarded = True

    def refuse_own_account(self) -> None:
        if self.name == current_actor().name:
            raise Refusal(None, "this is your own account; ask another admin", conflict=True)


class AddAccount(Edit[AccountRow], kw_only=True):
    """Add an account. With no `password`, its holder signs in through OpenID Connect."""

    role: AccountRole
    password: str | None = None

    def run(self, admin: Admin) -> AccountRow:
        password_hash = None if self.password is None else passwords.hashed(self.password)

        def add(stored: Directory) -> AccountRow:
            self.make_room(stored, stored.accounts)
            stored.accounts[self.name] = account = Account(self.role, password_hash, time.time())
            stored.end_sessions(self.name)  # Those that had their role from a claim.
            record_change({"role": None}, {"role": self.role})
            return _account(self.name, account)

        return directory.change(admin.store, add)


class ChangeAccount(Edit[AccountRow | None], kw_only=True):
    """Change an account's `role` or `password`, which ends its sessions."""

    role: AccountRole | None = None
    password: str | None = None

    def run(self, admin: Admin) -> AccountRow | None:
        if self.role is None and self.password is None:
            raise Refusal(None, "give a role or a password")
        password_hash = None if self.password is None else passwords.hashed(self.password)

        def change(stored: Directory) -> AccountRow | None:
            if not (account := stored.accounts.get(self.name)):
                return None
            if self.role and self.role != account.role:
                self.refuse_own_account()
                record_change({"role": account.role}, {"role": self.role})
                account.role = self.role
                stored.end_sessions(self.name)
            if password_hash:
                record_change({}, {"password": "changed"})
                account.password_hash = password_hash
                stored.end_sessions(self.name)
            return _account(self.name, account)

        return directory.change(admin.store, change)


class RemoveAccount(Edit[AccountRow | None], kw_only=True):
    """Remove an account, and end its sessions."""

    def edit(self, stored: Directory) -> AccountRow | None:
        if not (account := stored.accounts.pop(self.name, None)):
            return None
        self.refuse_own_account()
        stored.end_sessions(self.name)
        record_change({"role": account.role}, {"role": None})
        return _account(self.name, account)


class EndSessions(Edit[SignedIn | None], kw_only=True):
    """Sign someone out everywhere."""

    def edit(self, stored: Directory) -> SignedIn | None:
        if not (ended := stored.end_sessions(self.name)):
            return None
        record_change({"sessions": ended}, {"sessions": 0})
        return {"name": self.name, "sessions": ended}


class CreateKey(Edit[NewKey], kw_only=True):
    """Create an API key. Only this answer ever shows it."""

    scopes: Annotated[list[Scope], Meta(min_length=1)]

    def edit(self, stored: Directory) -> NewKey:
        self.make_room(stored, stored.keys)
        key = stored.add_key(self.name, scopes := sorted(set(self.scopes)))
        record_change({"scopes": None}, {"scopes": scopes})
        return {**_key(self.name, stored.keys[self.name]), "key": key}


class RevokeKey(Edit[KeyRow | None], kw_only=True):
    """Revoke an API key. Every worker refuses it within a second."""

    def edit(self, stored: Directory) -> KeyRow | None:
        if not (key := stored.keys.pop(self.name, None)):
            return None
        stored.end_sessions(f"key:{self.name}")
        record_change({"scopes": key.scopes}, {"scopes": None})
        return _key(self.name, key)


def _account(name: str, account: Account) -> AccountRow:
    has_password = account.password_hash is not None
    return AccountRow(
        name=name, role=account.role, has_password=has_password, created=account.created
    )


def _key(name: str, key: Key) -> KeyRow:
    return KeyRow(name=name, scopes=key.scopes, created=key.created, created_by=key.created_by)
