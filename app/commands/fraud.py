"""Commands for operators. They use Redis, since weights and reasons are not for submitters."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from trueward.commands import options, policy, versions
from trueward.commands.attached import with_admin
from trueward.commands.options import AsJson
from trueward.commands.terminal import moment, plain, print_table
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.agents.admin import Admin
    from trueward.agents.fraud.admin.queries import Queued, QueuePage

commands = Typer()
commands.add_typer(policy.commands)
commands.add_typer(versions.commands, name="versions")

Transaction = Annotated[str, Argument(metavar="ID", help="The transaction's id.")]
Limit = Annotated[int, Option(metavar="N", help="How many to show.")]
After = Annotated[str, Option(metavar="CURSOR", help="Carry on from an earlier page.")]


@commands.command()
@with_admin
def model(admin: "Admin", as_json: AsJson = False) -> object:
    """Show the fraud model's weights, and how easily each feature is gamed."""
    from trueward.agents.fraud.admin.queries import GetModel

    summary = admin.call(GetModel())
    if as_json:
        return summary
    print("Version {model_version}, {status}".format(**summary) + ", pinned" * summary["pinned"])
    if summary["fallback"]:
        print("In fallback: the pool failed, so the linear member scores until it is relearned.")
    print("Labels learned: {honest:,} honest, {fraud:,} fraud".format(**summary["labels"]))
    shares = (f"{plain(member)} {weight:.0%}" for member, weight in summary["members"].items())
    print(f"Members: {', '.join(shares)}\n")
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


@commands.command()
@with_admin
def explain(admin: "Admin", transaction: Transaction) -> object:
    """Show a stored decision with its inputs, version and main reasons."""
    from trueward.agents.fraud.admin.queries import GetDecision

    return _stored(admin.call(GetDecision(id=transaction)), transaction)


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


@commands.command()
@with_admin
def reviews(
    admin: "Admin", limit: Limit = 20, after: After = "", as_json: AsJson = False
) -> object:
    """List the reviews that a verdict, the oldest first."""
    from trueward.agents.fraud.admin.queries import ListReviews

    page = admin.call(ListReviews.read({"after": after, "limit": limit}))
    return page if as_json else _print_page(page, "awaiting a verdict")


@commands.command()
@with_admin
def verdict(
    admin: "Admin",
    transaction: Transaction,
    verdict: Annotated[str, Argument(metavar="fraud|honest")],
) -> object:
    """Settle a review. The verdict becomes the transaction's label."""
    from trueward.agents.fraud.admin.changes import GiveVerdict

    return _stored(admin.call(GiveVerdict(id=transaction, verdict=verdict)), transaction)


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


@commands.command()
@with_admin
def erase_entity(
    admin: "Admin",
    field: Annotated[str, Argument(metavar="FIELD", help="An entity field, such as card.")],
    value: Annotated[str, Argument(metavar="VALUE", help="Its value, or its keyed hash.")],
) -> object:
    """Erase an entity's history, transactions, sampled rows and list entries."""
    from trueward.agents.fraud.admin.changes import EraseEntity

    return admin.call(EraseEntity.read({"entity": {"field": field, "value": value}}))


def _stored(found: object, transaction: str) -> object:
    if found is None:
        raise OperatorError(f"No transaction with the id {transaction!r} is stored.")
    return found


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


@commands.command()
def accept_gap(redis: options.Redis = None, config: options.Config = None) -> None:
    """Let stopped workers carry on after Redis or Kafka has lost data."""
    from trueward import settings
    from trueward.service import deployment
    from trueward.streams.runtime import progress

    chosen = settings.load(config, redis=redis)
    if not chosen.redis:
        raise OperatorError("Name the workers' Redis with --redis.")
    with deployment.attach(chosen, create=True) as store:
        progress.accept_gap(store)
    print("Workers will resume from the offsets in Redis, or from the oldest that Kafka holds.")
