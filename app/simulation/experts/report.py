"""A contest's results as a table and as a chart."""

import numpy as np
from plotly.graph_objects import Figure
from rich.table import Column, Table

from trueward.plotting import BLUE, GREEN, PINK, RED, styled
from trueward.simulation.experts.contest import ADVERSARIES, Result

HEADLINE = "Regret to the best expert, for losses from 0 to 1"
COLOURS = dict(zip(ADVERSARIES, (BLUE, GREEN, RED, PINK), strict=True))
POINTS = 2000


def tabulate(results: list[Result]) -> Table:
    figures = (
        Column(name.replace(" ", "\n"), justify="right")
        for name in ("experts", *ADVERSARIES, "bound")
    )
    table = Table(
        Column("algorithm", no_wrap=True), *figures, title=HEADLINE, box=None, pad_edge=False
    )
    for algorithm, experts, regrets, bounds in results:
        bound = "none" if np.isnan(bounds[-1]) else f"{bounds[-1]:.1f}"
        table.add_row(algorithm, str(experts), *(f"{r[-1]:.1f}" for r in regrets.values()), bound)
    return table


def draw(results: list[Result]) -> Figure:
    """A panel for each algorithm. Those with as many experts share a scale."""
    panels = results[::2] + results[1::2]
    titles = [
        f"{algorithm} ({experts} experts{', no known bound' * bool(np.isnan(bounds[-1]))})"
        for algorithm, experts, _, bounds in panels
    ]
    figure = styled(title=HEADLINE, height=750, legend_y=-0.1)
    figure.set_subplots(2, 3, shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.1)
    lines = {name: {"color": colour, "width": 1.5} for name, colour in COLOURS.items()}
    lines["proven bound"] = {"color": "#333", "dash": "dash"}
    scales: dict[int, str] = {}
    for place, (_, experts, regrets, bounds) in enumerate(panels):
        at = {"row": place // 3 + 1, "col": place % 3 + 1}
        drawn = np.unique(np.linspace(0, len(bounds) - 1, POINTS).astype(int))
        for name, path in (regrets | {"proven bound": bounds}).items():
            legend = {"name": name, "legendgroup": name, "showlegend": not place}
            figure.add_scatter(
                x=drawn + 1, y=path[drawn], mode="lines", line=lines[name], **legend, **at
            )
        figure.update_yaxes(matches=scales.get(experts), **at)
        scales.setdefault(experts, figure.data[-1].yaxis)
    return figure.update_annotations(font_size=14).update_xaxes(title="rounds", row=2)
