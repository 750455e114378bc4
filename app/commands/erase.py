"""`trueward erase-entity` and `erase-worker`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from trueward.commands.common.admin import with_admin

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands = Typer()


@commands.command()
@with_admin
def erase_entity(
    admin: "Admin",
    field: Annotated[str, Argument(metavar="FIELD", help="An entity field, such as card.")],
    value: Annotated[str, Argument(metavar="VALUE", help="Its value, or its keyed hash.")],
) -> object:
    """Erase an entity's history, transactions, sampled rows and list entries."""
    from trueward.agents.fraud.admin.erasure import EraseEntity

    return admin.call(EraseEntity.read({"entity": {"field": field, "value": value}}))


@commands.command()
@with_admin
def erase_worker(
    admin: "Admin", worker: Annotated[str, Argument(metavar="ID", help="The worker or expert.")]
) -> None:
    """Erase a worker's reports, scores and payments, from every project."""
    from trueward.agents.crowd.admin import EraseWorker, ListProjects

    erased = 0
    for project in admin.call(ListProjects()):
        if answer := admin.call(EraseWorker.read({"project": project, "worker": worker})):
            erased += answer["erased_reports"]
    print(f"Erased {erased:,} reports.")
