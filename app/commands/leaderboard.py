"""Experts' standings and alarms, for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from trueward.commands.terminal import moment, print_table


def print_leaderboard(leaderboard: Mapping[str, Any]) -> None:
    print(
        f"{leaderboard['rounds']:,} rounds learned; Brier score {_figure(leaderboard['brier'], 4)}"
    )
    print(f"Regret to the best expert: {_figure(leaderboard['regret'], 2)}")
    if reason := leaderboard["why_no_bound"]:
        print(f"No bound applies: {reason}.\n")
    else:
        print(f"Its bound: {_figure(leaderboard['bound'], 2)}\n")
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
            for row in leaderboard["experts"]
        ),
    )
    if hidden := leaderboard["expert_count"] - len(leaderboard["experts"]):
        print(f"and {hidden:,} more")


def print_alarms(alarms: Sequence[Mapping[str, Any]]) -> None:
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
