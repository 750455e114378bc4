"""`trueward accounts`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer, prompt

from trueward.commands.common.admin import with_admin, with_new_admin
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands = Typer(help="Manage the people who sign in.", no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME", help="Such as an e-mail address.")]
_ROLE = Option("--role", metavar="ROLE", help="admin, analyst or viewer.")


@commands.command("list")
@with_admin
def list_(admin: "Admin") -> object:
    """List the accounts."""
    from trueward.agents.access.admin import ListAccounts

    return admin.call(ListAccounts())


@commands.command()
@with_new_admin
def add(
    admin: "Admin",
    name: Name,
    role: Annotated[str, _ROLE],
    oidc: Annotated[bool, Option("--oidc", help="No password: OpenID Connect only.")] = False,
) -> object:
    """Add an account. It asks for the password, or reads it from a pipe."""
    from trueward.agents.access.admin import AddAccount

    password = None if oidc else _password()
    return admin.call(AddAccount.read({"name": name, "role": role, "password": password}))


@commands.command()
@with_admin
def change(
    admin: "Admin",
    name: Name,
    role: Annotated[str | None, _ROLE] = None,
    password: Annotated[bool, Option("--password", help="Ask for a new password.")] = False,
) -> object:
    """Change an account's role or password, which signs it out."""
    from trueward.agents.access.admin import ChangeAccount

    asked = {"name": name, "role": role, "password": _password() if password else None}
    return _found(admin.call(ChangeAccount.read(asked)), name)


@commands.command()
@with_admin
def remove(admin: "Admin", name: Name) -> object:
    """Remove an account."""
    from trueward.agents.access.admin import RemoveAccount

    return _found(admin.call(RemoveAccount.read({"name": name})), name)


@commands.command()
@with_admin
def sign_out(admin: "Admin", name: Name) -> object:
    """End all of someone's sessions."""
    from trueward.agents.access.admin import EndSessions

    return admin.call(EndSessions.read({"name": name})) or {"name": name, "sessions": 0}


def _password() -> str:
    """Read a password from the terminal or a pipe. As an argument, others could see it."""
    if sys.stdin.isatty():
        return str(prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _found(account: object, name: str) -> object:
    if account is None:
        raise OperatorError(f"There is no account named {name!r}.")
    return account
