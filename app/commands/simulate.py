"""`trueward simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from trueward.commands.common.options import group
from trueward.simulation.command import fraud
from trueward.simulation.crowd.command import crowd
from trueward.simulation.output import Out, show
from trueward.simulation.payments.command import payments

commands = group("Set learners against simulated players who adapt to them.")
commands.command()(fraud)
commands.command()(payments)
commands.command()(crowd)


@commands.command()
def experts(
    count: Annotated[
        int, Option("--experts", metavar="N", min=2, max=10_000, help="How many experts.")
    ] = 30,
    rounds: Annotated[int, Option(metavar="N", min=10, max=10**6, help="How many to play.")] = 2000,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same run.")] = 0,
    out: Out = Path("experts-simulation.html"),
) -> None:
    """Play each algorithm against hostile sequences, and draw regret beside its bound."""
    from rich.console import Console

    from trueward.simulation.experts.contest import run_contest
    from trueward.simulation.experts.report import draw, tabulate

    console = Console()
    with console.status(f"Playing {rounds:,} rounds of each sequence against each algorithm"):
        results = run_contest(count, rounds, seed)
    show(console, tabulate(results), draw(results), out)
