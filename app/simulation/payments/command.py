"""`trueward simulate payments`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from trueward.simulation.output import Out, show
from trueward.simulation.payments.scenario import Defence, Scenario


def payments(
    defences: Annotated[
        list[Defence] | None,
        Option("--defence", help="Play only this one. It may be given several times."),
    ] = None,
    days: Annotated[int, Option(help="How many to play.")] = Scenario.days,
    calm_days: Annotated[
        int, Option(help="Days before fraudsters start to probe.")
    ] = Scenario.calm_days,
    payments_per_day: Annotated[
        int, Option(help="Honest ones. Fraud grows in step.")
    ] = Scenario.payments_per_day,
    chargeback_days: Annotated[
        float, Option(help="The median wait for a chargeback.")
    ] = Scenario.chargeback_days,
    decline_above: Annotated[
        float | None,
        Option(help="Learners decline above this score, and not by expected cost."),
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same run.")] = Scenario.seed,
    out: Out = Path("payments-simulation.html"),
) -> None:
    """Play each defence against fraudsters who probe its decisions, and compare the money lost."""
    try:
        scenario = Scenario(
            days=days,
            calm_days=calm_days,
            payments_per_day=payments_per_day,
            chargeback_days=chargeback_days,
            seed=seed,
        )
    except ValueError as error:
        raise BadParameter(str(error)) from error
    if decline_above is not None and not 0 <= decline_above <= 1:
        raise BadParameter("must be from 0 to 1", param_hint="--decline-above")

    from rich.console import Console

    from trueward.simulation.payments.contest import make, play
    from trueward.simulation.payments.report import draw, tabulate

    console, results = Console(), {}
    for defence in dict.fromkeys(defences or Defence):
        with console.status(f"Playing {days} days against: {defence}"):
            results[defence] = play(scenario, make(defence, decline_above))
    show(console, tabulate(scenario, results), draw(scenario, results), out)
