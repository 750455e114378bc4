"""Experts' standings and alarms, for a terminal."""

from typing import Any

from trueward.commands.terminal import moment, print_table


def print_standings(standings: dict[str, Any]) -> None:
    print(f"{standings['rounds']:,} rounds learned; Brier score {_figure(standings['brier'], 4)}")
    print(f"Regret to the best expert: {_figure(standings['regret'], 2)}")
    if reason := standings["why_no_bound"]:
        print(f"No bound applies: {reason}.\n")
    else:
        print(f"Its bound: {_figure(standings['bound'], 2)}\n")
    print_table(
        ("expert", ">weight", ">rounds", ">Brier", ">regret", ">bound"),
        (
            (
                row["expert"],
                _figure(row["weight"], 4),
                f"{row['rounds']:,}",
                _figure(row["brier"], 4),
                _figure(row["regret"], 2),
                _figure(row["bound"], 2),
            )
            for row in standings["experts"]
        ),
    )
    if hidden := standings["expert_count"] - len(standings["experts"]):
        print(f"and {hidden:,} more")


def print_alarms(alarms: list[dict[str, Any]]) -> None:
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
                _figure(alarm["mean_before"], 4),
                _figure(alarm["mean_since"], 4),
            )
            for alarm in alarms
        ),
    )


def _figure(value: float | None, places: int) -> str:
    return "-" if value is None else f"{value:.{places}f}"
