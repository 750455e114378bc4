"""The money that each defence lost, as a table and as a chart."""

import numpy as np
from plotly.graph_objects import Figure
from rich import box
from rich.table import Table

from trueward.plotting import BLUE, GREEN, GREY, ORANGE, RED, styled
from trueward.simulation.payments.fraudsters import Crime
from trueward.simulation.payments.scenario import (
    CHARGEBACK_FEE,
    DECLINE_COST,
    DECLINE_SHARE,
    Defence,
    Scenario,
)
from trueward.simulation.payments.world import Day

Results = dict[Defence, list[Day]]

_HEADLINE = "Money lost in the payments world"
_COLOURS = dict(zip(Defence, (GREY, ORANGE, RED, GREEN, BLUE), strict=True))
_WEEK = 7


def tabulate(scenario: Scenario, results: Results) -> Table:
    is_probed = scenario.calm_days < scenario.days
    first = scenario.calm_days if is_probed else 0
    table = Table(
        title=_HEADLINE,
        caption=f"All but the last column are for days {first + 1} to {scenario.days}"
        f"{', when fraudsters probe' if is_probed else ''}. A fraud costs its amount and "
        f"${CHARGEBACK_FEE:.0f}. Declining an honest payment costs ${DECLINE_COST:.0f} and "
        f"{DECLINE_SHARE:.0%} of its amount.",
        box=box.SIMPLE_HEAD,
    )
    table.add_column("defence")
    shares = "frauds passed", "honest declined"
    for name in (*shares, "to fraud", "to declines", "lost", "lost on all days"):
        table.add_column(name, justify="right")
    for defence, every_day in results.items():
        days = every_day[first:]
        fraud, declines = sum(d.fraud_loss for d in days), sum(d.decline_costs for d in days)
        money = fraud, declines, fraud + declines, sum(day.loss for day in every_day)
        table.add_row(
            defence,
            f"{sum(d.frauds_passed for d in days) / max(sum(d.frauds for d in days), 1):.0%}",
            f"{sum(d.honest_declined for d in days) / sum(d.honest for d in days):.1%}",
            *(f"${each:,.0f}" for each in money),
        )
    return table


def draw(scenario: Scenario, results: Results) -> Figure:
    titles = "Lost a day (mean of the last week)", "Fraudsters' retries a day", "Lost in all"
    figure = styled(title=_HEADLINE, height=500, legend_y=-0.25)
    figure.set_subplots(1, 3, subplot_titles=titles).update_annotations(font_size=14)
    numbers = np.arange(1, scenario.days + 1)
    for defence, days in results.items():
        name = str(defence)
        each = {"name": name, "legendgroup": name, "marker_color": _COLOURS[defence], "row": 1}
        figure.add_scatter(x=numbers, y=_weekly([day.loss for day in days]), col=1, **each)
        retries = _weekly([day.fraud_retries for day in days])
        figure.add_scatter(x=numbers, y=retries, showlegend=False, col=2, **each)
        lost = {str(c): sum(day.fraud_losses[c] for day in days) / 100 for c in Crime}
        lost["honest declined"] = sum(day.decline_costs for day in days)
        figure.add_bar(x=list(lost), y=list(lost.values()), showlegend=False, col=3, **each)
    if scenario.calm_days < scenario.days:
        line = {"line_dash": "dot", "line_color": GREY, "annotation_text": "probing starts"}
        for column in (1, 2):
            figure.add_vline(scenario.calm_days + 0.5, row=1, col=column, **line)
    dollars = {"yaxis_tickprefix": "$", "yaxis3_tickprefix": "$", "yaxis_rangemode": "tozero"}
    return figure.update_layout(xaxis_title="day", xaxis2_title="day", **dollars)


def _weekly(values: list[float]) -> list[float]:
    return [float(np.mean(values[max(i - _WEEK, 0) : i])) for i in range(1, len(values) + 1)]
