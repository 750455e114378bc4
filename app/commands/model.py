"""`trueward model`, `explain` and `activity`: how the fraud model is doing."""

from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from trueward.commands.common.admin import with_admin
from trueward.commands.common.options import AsJson, Transaction
from trueward.commands.common.terminal import found_transaction, moment, plain, print_table

if TYPE_CHECKING:
    from trueward.agents.admin import Admin
    from trueward.agents.fraud.admin.gaming import GamedField

commands = Typer()


@commands.command()
@with_admin
def model(admin: "Admin", as_json: AsJson = False) -> object:
    """Show the fraud model's weights, and which fields are being gamed."""
    from trueward.agents.fraud.admin.queries import GetModel
    from trueward.agents.fraud.maturity.window import in_words

    summary = admin.call(GetModel())
    if as_json:
        return summary
    print("Version {model_version}, {status}".format(**summary) + ", pinned" * summary["pinned"])
    if summary["fallback"]:
        print("In fallback: the pool failed, so the linear member scores until it is relearned.")
    print("Labels learned: {honest:,} honest, {fraud:,} fraud".format(**summary["labels"]))
    if summary["maturity"]["seconds"]:
        print(in_words(summary["maturity"]))
    if backfill := summary["backfill"]:
        print(f"Backfilling history from stored transactions: {backfill['done']:.0%} done")
    shares = (f"{plain(member)} {weight:.0%}" for member, weight in summary["members"].items())
    print(f"Members: {', '.join(shares)}\n")
    _print_gaming(summary["gaming"])
    print_table(
        ("field", ">linear weight", ">ease of gaming", ">mean", ">sd"),
        (
            (
                feature["field"],
                f"{feature['weight']:+.3f}",
                f"{'given: ' * feature['ease_is_given']}{feature['ease']:.2f}",
                f"{feature['mean']:.4g}",
                f"{feature['deviation']:.4g}",
            )
            for feature in summary["features"]
        ),
    )
    return None


def _print_gaming(fields: list["GamedField"]) -> None:
    print("Fields being gamed:" if fields else "No field shows any sign of being gamed.")
    for gamed in fields:
        since = "" if gamed["since"] is None else f", since {moment(gamed['since'])} UTC"
        print(f"\n  {plain(gamed['field'])}{since}")
        for text in (*(finding["text"] for finding in gamed["evidence"]), gamed["response"]):
            print(fill(plain(text), 96, initial_indent="    ", subsequent_indent="    "))
    print()


@commands.command()
@with_admin
def explain(admin: "Admin", transaction: Transaction) -> object:
    """Show a stored decision with its inputs, version and main reasons."""
    from trueward.agents.fraud.admin.transactions import GetDecision

    return found_transaction(admin.call(GetDecision(id=transaction)), transaction)


@commands.command()
@with_admin
def activity(
    admin: "Admin",
    span: Annotated[str, Option(metavar="quarter-hour|day|month")] = "day",
    series: Annotated[bool, Option("--series", help="Include the time series.")] = False,
) -> object:
    """Show recent decisions, and their precision and recall."""
    from trueward.agents.fraud.admin.queries import GetActivity

    found = admin.call(GetActivity(span=span))
    return found if series else found["totals"]
