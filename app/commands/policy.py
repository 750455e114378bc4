"""`trueward policy`, `rules`, `thresholds` and `shadow`: how transactions are decided."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from trueward.commands.common.admin import with_admin
from trueward.commands.common.arguments import Assignments, assigned, read_document
from trueward.commands.common.rule_table import print_rule_results, print_trial
from trueward.commands.common.terminal import warn

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands = Typer()

Document = Annotated[Path | None, Argument(metavar="[FILE]", help="JSON or TOML.")]
Off = Annotated[bool, Option("--off", help="Go back to having none.")]


@commands.command()
@with_admin
def policy(
    admin: "Admin",
    file: Document = None,
    history: Annotated[bool, Option("--history", help="Show who changed it, and how.")] = False,
    roll_back: Annotated[
        int | None, Option(metavar="REVISION", help="Put a revision in force again.")
    ] = None,
) -> object:
    """Show the fraud policy, or replace the parts of it that a file names."""
    from trueward.agents.fraud.admin.changes import RollBackPolicy
    from trueward.agents.fraud.admin.policy_history import GetPolicyHistory

    if bool(file) + history + (roll_back is not None) > 1:
        raise BadParameter("give only one of FILE, --history and --roll-back")
    if history:
        return admin.call(GetPolicyHistory(limit=1000))["rows"]
    if roll_back is not None:
        return admin.call(RollBackPolicy.read({"revision": roll_back}))
    return _policy(admin, read_document(file) if file else None)


@commands.command()
@with_admin
def rules(
    admin: "Admin",
    file: Document = None,
    off: Off = False,
    results: Annotated[
        bool, Option("--results", help="Show each rule's and list's hits, precision and money.")
    ] = False,
    try_: Annotated[
        bool, Option("--try", help="Only show how the file's rules would do on stored traffic.")
    ] = False,
    days: Annotated[float, Option(help="How far back --results and --try go.")] = 30,
) -> object:
    """Show the rules that override the fraud model, or replace them with a file's."""
    from trueward.agents.fraud.admin.rule_results import GetRuleResults
    from trueward.agents.fraud.admin.rule_trial import TryRules

    if try_ and (not file or off or results):
        raise BadParameter("--try takes a FILE, and no --off or --results")
    if results:
        if file or off:
            raise BadParameter("--results takes no FILE and no --off")
        print_rule_results(admin.call(GetRuleResults.read({"days": days})))
        return None
    written = read_document(file) if file else None
    if isinstance(written, dict):
        written = written.get("rules", written)
    if try_:
        print_trial(admin.call(TryRules.read({"rules": written, "days": days})))
        return None
    return _part(admin, "rules", written, off)


@commands.command()
@with_admin
def thresholds(admin: "Admin", assignments: Assignments = None, off: Off = False) -> object:
    """Show or set the thresholds for review and decline.

    \b
    by=score review_above=0.2 decline_above=0.8
    by=capacity reviews_per_day=200 decline_above=0.8
    by=cost missed_fraud=15 missed_fraud_share=1 false_decline_share=0.1 review=4
    """
    from trueward.agents.fraud.admin.queries import GetThresholds

    _part(admin, "thresholds", assigned(assignments) if assignments else None, off)
    return admin.call(GetThresholds())


@commands.command()
@with_admin
def shadow(admin: "Admin", assignments: Assignments = None, off: Off = False) -> object:
    """Start a shadow fraud model, as with learner=plain, or compare it with the live one."""
    from trueward.agents.fraud.admin.queries import GetActivity

    shown = _part(admin, "shadow", assigned(assignments) if assignments else None, off)
    if assignments or off:
        return shown
    return {**shown, "last_day": admin.call(GetActivity(span="day"))["totals"]}


def _part(admin: "Admin", part: str, value: object, off: bool) -> dict[str, object]:
    if off and value is not None:
        raise BadParameter("--off takes nothing else")
    return {part: _policy(admin, {part: value} if off or value is not None else None)[part]}


def _policy(admin: "Admin", parts: object) -> dict[str, object]:
    """Replace any given parts of the policy, and return it."""
    from trueward.agents.fraud.admin.changes import SetPolicy
    from trueward.agents.fraud.admin.queries import GetPolicy

    if parts is None:
        return admin.call(GetPolicy()).model_dump(mode="json")
    shown = admin.call(SetPolicy.read({"parts": parts})).model_dump(mode="json")
    warn(shown.pop("warnings", ()))
    return shown
