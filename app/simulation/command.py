"""`trueward simulate fraud`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from trueward.simulation.output import Out, show
from trueward.simulation.scenario import Behaviour, Scenario


def fraud(
    behaviour: Annotated[
        Behaviour, typer.Option(help="How fraudsters respond to the model.")
    ] = Scenario.behaviour,
    p: Annotated[float, typer.Option("--p", help="The norm in the cost of a move.")] = Scenario.p,
    r: Annotated[float, typer.Option("--r", help="The power of that norm.")] = Scenario.r,
    fraud_share: Annotated[
        float, typer.Option(help="The share of transactions that are fraud.")
    ] = Scenario.fraud_share,
    correlated_costs: Annotated[
        bool, typer.Option("--correlated-costs", help="Make features cheaper to move together.")
    ] = False,
    arbitrary_units: Annotated[
        bool, typer.Option("--arbitrary-units", help="Give each feature a scale and an offset.")
    ] = False,
    drift: Annotated[
        float, typer.Option(help="Standard deviations by which fraud swings of its own accord.")
    ] = Scenario.drift,
    label_delay: Annotated[
        int, typer.Option(help="Transactions that pass before a label arrives.")
    ] = Scenario.label_delay,
    transactions: Annotated[int, typer.Option(help="How many to play.")] = Scenario.transactions,
    loss: Annotated[
        Literal["logistic", "hinge"], typer.Option(help="What the learners minimise.")
    ] = "logistic",
    seed: Annotated[int, typer.Option(help="The same seed gives the same run.")] = Scenario.seed,
    out: Out = Path("fraud-simulation.html"),
) -> None:
    """Play each learner against fraudsters who adapt, and compare their regret."""
    try:
        scenario = Scenario(
            behaviour=behaviour,
            p=p,
            r=r,
            fraud_share=fraud_share,
            correlated_costs=correlated_costs,
            arbitrary_units=arbitrary_units,
            drift=drift,
            label_delay=label_delay,
            transactions=transactions,
            seed=seed,
        )
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error

    # Numba and Plotly take a second to import, which --help should not pay.
    from rich.console import Console

    from trueward.simulation.contest import run_contest
    from trueward.simulation.report import draw, tabulate

    console = Console()
    with console.status(f"Playing {transactions:,} transactions against each learner"):
        results = list(run_contest(scenario, loss=loss).values())
    show(console, tabulate(scenario, results), draw(scenario, results), out)
