"""A contest's results as a table and as a chart."""

import numpy as np
from plotly.graph_objects import Figure
from rich import box
from rich.table import Table

from trueward.models.evaluation import average_precision
from trueward.plotting import BLUE, GREEN, GREY, PINK, RED, styled
from trueward.simulation.contest import BEST_FIXED, Result
from trueward.simulation.scenario import Behaviour, Scenario
from trueward.simulation.world import FIELDS

HEADLINES = {
    Behaviour.BEST_RESPONSE: "Fraudsters who best-respond to the weights",
    Behaviour.LAG: "Fraudsters who respond with a lag",
    Behaviour.THRESHOLD: "Fraudsters who only just cross the threshold",
    Behaviour.COPY: "Fraudsters who copy the model from its scores",
    Behaviour.STILL: "Fraudsters who do not move",
}
COLOURS = {
    BEST_FIXED: GREY,
    "mixture": PINK,
    "response-aware": BLUE,
    "plain": RED,
    "mixture-feedback": GREEN,
}
PRECISION_WINDOWS = 12
REGRET_POINTS = 300


def tabulate(scenario: Scenario, results: list[Result]) -> Table:
    table = Table(
        title=HEADLINES[scenario.behaviour],
        caption="Average precision is over the second half.",
        box=box.SIMPLE_HEAD,
    )
    table.add_column("learner")
    table.add_column("Stackelberg regret", justify="right")
    table.add_column("average precision", justify="right")
    for result in results:
        precision = result.average_precision
        shown = "undefined" if precision is None else f"{precision:.3f}"
        table.add_row(result.name, f"{result.regret:.4f}", shown)
    return table


def draw(scenario: Scenario, results: list[Result]) -> Figure:
    titles = (
        "Total Stackelberg regret (lower is better)",
        "Average precision (higher is better)",
        "Final weights (log-odds per standard deviation)",
    )
    figure = styled(title=HEADLINES[scenario.behaviour], height=500, legend_y=-0.25)
    figure.set_subplots(1, 3, subplot_titles=titles).update_annotations(font_size=14)
    times = np.linspace(0, scenario.transactions - 1, REGRET_POINTS).astype(int)
    windows = np.array_split(np.arange(scenario.transactions), PRECISION_WINDOWS)
    middles = [window.mean() for window in windows]
    for result in results:
        precisions = [average_precision(result.is_fraud[at], result.log_odds[at]) for at in windows]
        name = result.name
        each = {"name": name, "legendgroup": name, "marker_color": COLOURS[name], "row": 1}
        figure.add_scatter(x=times, y=result.regrets.cumsum()[times], col=1, **each)
        figure.add_scatter(x=middles, y=precisions, mode="lines", showlegend=False, col=2, **each)
        figure.add_bar(x=FIELDS, y=result.weights, showlegend=False, col=3, **each)
    return figure.update_layout(xaxis_title="transactions", xaxis2_title="transactions")
