"""`trueward versions`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from trueward.commands.arguments import read_document
from trueward.commands.attached import with_fraud_admin
from trueward.commands.options import AsJson
from trueward.commands.terminal import moment, print_table
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.service.fraud_admin import FraudAdmin

commands = Typer(help="Saved versions of the fraud model.", no_args_is_help=True)

Version = Annotated[int, Argument(metavar="VERSION", min=0)]
OrLatest = Annotated[
    int | None, Argument(metavar="[VERSION]", min=0, help="By default the latest.")
]


@commands.command("list")
@with_fraud_admin
async def list_(admin: "FraudAdmin", as_json: AsJson = False) -> object:
    """List the saved versions."""
    found = await admin.versions()
    if as_json:
        return found
    pinned = "" if found["pinned"] is None else f", and version {found['pinned']} is pinned"
    print(f"The latest version is {found['latest']}{pinned}.\n")
    print_table(
        (">version", "saved (UTC)", ">honest", ">fraud", "reason"),
        (
            (
                str(n["version"]),
                moment(n["saved_at"]),
                f"{n['honest']:,}",
                f"{n['fraud']:,}",
                n["reason"],
            )
            for n in found["saved"]
        ),
    )
    return None


@commands.command()
@with_fraud_admin
async def pin(admin: "FraudAdmin", version: OrLatest = None) -> None:
    """Score with one version, while learning goes on."""
    policy = await admin.change("set-policy", {"pinned": "latest" if version is None else version})
    print(f"Version {policy['pinned']} scores until `trueward versions unpin`.")


@commands.command()
@with_fraud_admin
async def unpin(admin: "FraudAdmin") -> None:
    """Score with the latest version again."""
    await admin.change("set-policy", {"pinned": None})
    print("The latest version scores.")


@commands.command()
@with_fraud_admin
async def roll_back(admin: "FraudAdmin", version: Version) -> None:
    """Discard what has been learned since a saved version."""
    answer = await admin.change("roll-back", version)
    print(f"Version {version} is back, as version {answer['model_version']}.")


@commands.command()
@with_fraud_admin
async def export(
    admin: "FraudAdmin",
    out: Annotated[Path, Option(metavar="FILE", help="Where to write it, as JSON.")],
    version: OrLatest = None,
) -> None:
    """Write a version to a file. It holds no transaction."""
    import msgspec

    file = await admin.export(version)
    try:
        out.write_bytes(msgspec.json.encode(file))
    except OSError as error:
        raise OperatorError(f"{out}: {error.strerror}") from None
    print(f"Wrote version {file.version} to {out}.")


@commands.command("import")
@with_fraud_admin
async def import_(admin: "FraudAdmin", file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Score and learn with an exported model. The present one is saved first."""
    answer = await admin.change("import", read_document(file))
    print(f"Imported as version {answer['model_version']}.")
