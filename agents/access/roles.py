"""Roles, and the people and programs that have them."""

import getpass
import os
from typing import Literal

import msgspec

Role = Literal["anyone", "submitter", "viewer", "analyst", "operator"]

AccountRole = Literal["viewer", "analyst", "admin"]
Scope = Literal["submit", "read", "review", "admin"]
Via = Literal["page", "api", "command", "service"]

ROLE_OF: dict[AccountRole | Scope, Role] = {
    "submit": "submitter",
    "viewer": "viewer",
    "read": "viewer",
    "analyst": "analyst",
    "review": "analyst",
    "admin": "operator",
}
"""What an account's role, or a key's scope, counts as."""

HOLDERS: dict[Role, tuple[Role, ...]] = {
    "submitter": ("submitter", "operator"),
    "viewer": ("viewer", "analyst", "operator"),
    "analyst": ("analyst", "operator"),
    "operator": ("operator",),
}
"""For each role, the roles that include it."""


class Actor(msgspec.Struct, frozen=True):
    """Who makes a request, as the service has established it."""

    name: str
    """An account's name. Any other has a colon, as in `key:grafana`, so none can pass for one."""
    via: Via
    roles: tuple[Role, ...] = ("operator",)

    def may(self, needed: Role) -> bool:
        return needed == "anyone" or not set(self.roles).isdisjoint(HOLDERS[needed])


SERVICE = Actor("service:trueward", "service")


def command_user() -> Actor:
    """The operating system's user as an actor. Whoever can reach the store may do everything."""
    try:
        return Actor(f"user:{getpass.getuser()}", "command")
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return Actor(f"user:{os.getuid()}", "command")
