"""`trueward alarms`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typer import Typer

from trueward.commands.common import options
from trueward.commands.common.admin import with_admin
from trueward.commands.common.terminal import figure, moment, print_table

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands = Typer()


@commands.command()
@with_admin
def alarms(admin: "Admin", as_json: options.AsJson = False) -> object:
    """List recent alarms: monitored streams whose mean has moved."""
    from trueward.agents.alarms.admin import ListAlarms

    recent = admin.call(ListAlarms())
    if as_json:
        return recent
    _print_alarms(recent)
    return None


def _print_alarms(alarms: Sequence[Mapping[str, Any]]) -> None:
    if not alarms:
        print("No recent alarms.")
        return
    print_table(
        ("time (UTC)", "family", "project", "stream", ">before", ">since"),
        (
            (
                moment(alarm["time"]),
                alarm["family"],
                alarm["project"] or "-",
                alarm["stream"],
                figure(alarm["mean_before"], 4),
                figure(alarm["mean_since"], 4),
            )
            for alarm in alarms
        ),
    )
