"""`trueward reviews`, `verdict` and `let-through`: the fraud pipeline's queues."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from trueward.commands.common.admin import with_admin
from trueward.commands.common.options import AsJson, Transaction
from trueward.commands.common.terminal import found_transaction, moment, print_table

if TYPE_CHECKING:
    from trueward.agents.admin import Admin
    from trueward.agents.fraud.admin.queries import Queued, QueuePage

commands = Typer()

Limit = Annotated[int, Option(metavar="N", help="How many to show.")]
After = Annotated[str, Option(metavar="CURSOR", help="Carry on from an earlier page.")]


@commands.command()
@with_admin
def reviews(
    admin: "Admin", limit: Limit = 20, after: After = "", as_json: AsJson = False
) -> object:
    """List the reviews that await a verdict, the oldest first."""
    from trueward.agents.fraud.admin.queries import ListReviews

    page = admin.call(ListReviews.read({"after": after, "limit": limit}))
    return page if as_json else _print_page(page, "awaiting a verdict")


@commands.command()
@with_admin
def verdict(
    admin: "Admin",
    transaction: Transaction,
    verdict: Annotated[str, Argument(metavar="fraud|honest")],
    force: Annotated[bool, Option("--force", help="Overrule a chargeback.")] = False,
) -> object:
    """Settle a review. The verdict becomes the transaction's label."""
    from trueward.agents.fraud.admin.changes import GiveVerdict

    given = admin.call(GiveVerdict(id=transaction, verdict=verdict, force=force))
    return found_transaction(given, transaction)


@commands.command()
@with_admin
def let_through(
    admin: "Admin",
    share: Annotated[float | None, Argument(metavar="[SHARE]", help="From 0 to 1.")] = None,
    limit: Limit = 20,
    after: After = "",
    as_json: AsJson = False,
) -> object:
    """Set the share of the model's declines that is let through, or list those that were."""
    from trueward.agents.fraud.admin.changes import SetPolicy
    from trueward.agents.fraud.admin.queries import ListLetThrough

    if share is not None:
        return {"let_through": admin.call(SetPolicy(parts={"let_through": share})).let_through}
    page = admin.call(ListLetThrough.read({"after": after, "limit": limit}))
    return page if as_json else _print_page(page, "let through")


def _print_page(page: "QueuePage", state: str) -> Any:
    def reasons(item: "Queued") -> str:
        towards_fraud = (reason for reason in item["reasons"] if reason.get("effect", 1) > 0)
        return ", ".join([reason.get("rule") or reason["field"] for reason in towards_fraud][:2])

    print(f"{page['total']:,} {state}")
    if page["items"]:
        print_table(
            ("id", "decided (UTC)", ">score", "main reasons"),
            (
                (i["id"], moment(i["decided_at"]), f"{i['score']:.3f}", reasons(i))
                for i in page["items"]
            ),
        )
    if page["next"]:
        print(f"For more, add --after {page['next']}")
