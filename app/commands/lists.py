"""`trueward lists`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from trueward.commands.common.admin import with_admin
from trueward.commands.common.options import group
from trueward.commands.common.terminal import warn
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands = group("Allow and block lists, which override the fraud model.")

ListName = Annotated[str, Argument(metavar="allow|block")]
FieldName = Annotated[str, Argument(metavar="FIELD")]
Values = Annotated[list[str] | None, Argument(metavar="[VALUE]...", show_default=False)]
ValueFile = Annotated[Path | None, Option(metavar="FILE", help="Values, one on each line.")]


@commands.command()
@with_admin
def show(admin: "Admin") -> object:
    """Print both lists. Entities appear as their keyed hashes."""
    from trueward.agents.fraud.admin.queries import GetLists

    return admin.call(GetLists())


@commands.command()
@with_admin
def add(
    admin: "Admin",
    name: ListName,
    field: FieldName,
    values: Values = None,
    file: ValueFile = None,
    expires_in: Annotated[
        str | None, Option(metavar="DURATION", help="How long they stay, such as 7d.")
    ] = None,
) -> object:
    """Put a field's values on a list, and off the other."""
    from trueward.agents.fraud.admin.changes import AddToList

    entries = _entries(name, field, values, file) | {"expires_in": expires_in}
    added = admin.call(AddToList.read({"entries": entries}))
    warn(added.pop("warnings", ()))
    return added


@commands.command()
@with_admin
def remove(
    admin: "Admin",
    name: ListName,
    field: FieldName,
    values: Values = None,
    file: ValueFile = None,
) -> object:
    """Take a field's values off a list."""
    from trueward.agents.fraud.admin.changes import RemoveFromList

    return admin.call(RemoveFromList.read({"entries": _entries(name, field, values, file)}))


def _entries(
    name: str, field: str, values: list[str] | None, file: Path | None
) -> dict[str, object]:
    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except (OSError, ValueError) as error:
        raise OperatorError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    return {"list": name, "field": field, "values": [*(values or ()), *filter(str.strip, lines)]}
