"""Each strategy's pay, as a table and as a chart."""

from plotly.graph_objects import Figure
from rich import box
from rich.table import Column, Table

from trueward.plotting import BLUE, GREY, ORANGE, PINK, RED, styled
from trueward.simulation.crowd.cheats import RingResult
from trueward.simulation.crowd.contest import RULES, STRATEGIES, Pay

_HEADLINE = "Mean pay for each strategy, by what the peers do"
_COLOURS = dict(zip(STRATEGIES, (BLUE, GREY, ORANGE, RED, PINK), strict=True))


def tabulate(pay: Pay) -> Table:
    figures = (Column(name, justify="right", max_width=9) for name in STRATEGIES)
    table = Table(
        "peers",
        Column("rule", no_wrap=True),
        *figures,
        title=_HEADLINE,
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
    )
    table.caption = "A star marks the best paid. A dash means that the rule gives no number."
    for crowd, by_rule in pay.items():
        for row, (rule, scores) in enumerate(by_rule.items()):
            best = max((s for s in scores.values() if s is not None), default=None)
            cells = ("-" if s is None else f"{'*' * (s == best)}{s:.2f}" for s in scores.values())
            table.add_row("" if row else crowd, rule, *cells, end_section=row == len(RULES) - 1)
    return table


def tabulate_rings(rings: dict[str, RingResult]) -> Table:
    names = "flagged", "accuracy, unguarded", "accuracy", "pay, unguarded", "pay"
    table = _figures("A ring joins five honest reports a task", "ring", names)
    table.caption = "Unguarded is with detect_rings off. The median honest report's pay is 1."
    for name, (flagged, *figures) in rings.items():
        table.add_row(name, f"{flagged:.0%}", *(f"{figure:.2f}" for figure in figures))
    return table


def tabulate_agreeing(
    labels: dict[str, tuple[float, float]], forecasts: dict[str, tuple[float, float]]
) -> Table:
    names = "labels that agree", "new tasks won", "forecasts that agree", "merit, for weight"
    table = _figures("What agreeing with the crowd wins", "worker", names)
    table.caption = "One gives the usual label, or forecasts what the others will say."
    for name, shares in labels.items():
        alike, merit = forecasts[name]
        table.add_row(name, *(f"{share:.0%}" for share in (*shares, alike)), f"{merit:.3f}")
    return table


def _figures(title: str, first: str, names: tuple[str, ...]) -> Table:
    columns = (Column(name, justify="right", max_width=10) for name in names)
    return Table(first, *columns, title=title, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))


def draw(pay: Pay) -> Figure:
    titles = [f"peers: {crowd}".replace(", ", ",<br>") for crowd in pay]
    figure = styled(title=_HEADLINE, height=720, margin_t=130, legend_y=-0.03)
    figure.set_subplots(len(RULES), 1, vertical_spacing=0.06)
    for row, rule in enumerate(RULES, 1):
        crowds = [by_rule[rule] for by_rule in pay.values()]
        best = [max((s for s in c.values() if s is not None), default=None) for c in crowds]
        for name, colour in _COLOURS.items():
            scores = [crowd[name] for crowd in crowds]
            stars = ["★" * (s == most) for s, most in zip(scores, best, strict=True)]
            legend = {"name": name, "legendgroup": name, "showlegend": row == 1}
            figure.add_bar(
                x=titles, y=scores, text=stars, marker_color=colour, row=row, col=1, **legend
            )
        for title in (title for title, most in zip(titles, best, strict=True) if most is None):
            figure.add_annotation(
                x=title, y=0, text="no score", showarrow=False, yshift=12, row=row, col=1
            )
        figure.update_yaxes(title=rule, row=row)
        figure.update_xaxes(side="top", showticklabels=row == 1, row=row)
    return figure.update_traces(textposition="outside", cliponaxis=False)
