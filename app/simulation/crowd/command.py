"""`trueward simulate crowd`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from trueward.simulation.output import Out, show


def crowd(
    tasks: Annotated[int, Option(min=100, max=100_000, help="How many to label.")] = 3000,
    prior: Annotated[float, Option(min=0.05, max=0.95, help="The share that are a yes.")] = 0.3,
    error: Annotated[float, Option(min=0, max=0.45, help="How often effort still errs.")] = 0.2,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same run.")] = 0,
    out: Out = Path("crowd-simulation.html"),
) -> None:
    """Pay honest, lazy, constant, inverting and colluding workers by each rule, and try rings."""
    from rich.console import Console

    from trueward.simulation.crowd.cheats import run_assignment, run_forecasts, run_rings
    from trueward.simulation.crowd.contest import make_world, run_contest
    from trueward.simulation.crowd.report import draw, tabulate, tabulate_agreeing, tabulate_rings

    console = Console()
    with console.status(f"Labelling {tasks:,} tasks with each crowd"):
        pay = run_contest(tasks, prior, error, seed)
        world = make_world(tasks, prior, error, seed)
        rings, agreeing = run_rings(world), (run_assignment(world), run_forecasts(world, prior))
    console.print(tabulate_rings(rings), tabulate_agreeing(*agreeing))
    show(console, tabulate(pay), draw(pay), out)
