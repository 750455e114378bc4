"""The charts of a backtest report."""

import numpy as np
from plotly.graph_objects import Figure

from trueward.commands.common.terminal import plain
from trueward.models.features.definitions import Floats
from trueward.plotting import GREY, escaped, styled
from trueward.replay.fraud.backtest import LEVELS, Backtest

_BANDS = (0, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_FEWEST_IN_A_BAND = 20
_FIELDS_DRAWN = 6
_NAME_CHARACTERS = 34
_SHARE = (-0.02, 1.02)


def from_level(tally: Floats) -> Floats:
    """For each level, the total of a tally at that level or above."""
    above: Floats = tally[:, ::-1].cumsum(axis=1)[:, ::-1]
    return above


def curve(backtest: Backtest) -> Figure:
    precision, recall = _precision_and_recall(backtest)
    figure = _chart("recall", "precision", xaxis_range=(0, 1), yaxis_range=_SHARE, showlegend=False)
    return figure.add_scatter(x=recall, y=precision, mode="lines")


def by_threshold(backtest: Backtest) -> Figure:
    figure = _chart("threshold", "", xaxis_range=(0, 1), yaxis_range=_SHARE)
    for name, shares in zip(("precision", "recall"), _precision_and_recall(backtest), strict=True):
        figure.add_scatter(x=LEVELS, y=shares, name=name, mode="lines")
    return figure


def calibration(backtest: Backtest) -> Figure:
    tallies = backtest.counts.sum(axis=0), backtest.counts[1], backtest.scores.sum(axis=0)
    rows, frauds, scores = np.add.reduceat(tallies, LEVELS.searchsorted(_BANDS), axis=1)
    drawn = (rows >= _FEWEST_IN_A_BAND) & (frauds > 0)
    stated, found = scores[drawn] / rows[drawn], frauds[drawn] / rows[drawn]
    limits = max(np.min([stated, found], initial=0.1) / 2, 1e-7), 1.2
    axis = {"type": "log", "range": np.log10(limits), "dtick": 1, "exponentformat": "none"}
    figure = _chart("mean score", "share that was fraud", xaxis=axis, yaxis=axis)
    figure.add_scatter(x=stated, y=found, name="found", mode="lines+markers")
    dashed = {"color": GREY, "dash": "dash"}
    return figure.add_scatter(x=limits, y=limits, name="perfect", mode="lines", line=dashed)


def money(saved: Floats) -> Figure:
    figure = _chart("decline above", "net saving", xaxis_range=(0, 1))
    figure.add_scatter(x=LEVELS, y=saved, name="saved", mode="lines")
    if (most := saved.max()) > 0:  # Declining everybody would flatten the rest.
        best = LEVELS[saved.argmax()]
        figure.add_scatter(x=[best], y=[most], name="the most", mode="markers", marker_size=10)
        figure.update_yaxes(range=(max(min(saved.min(), 0), -most / 4), 1.1 * most))
    return figure


def members(backtest: Backtest) -> Figure:
    series = {m: [at.members[m] for at in backtest.moments] for m in backtest.moments[-1].members}
    return _over_time(backtest, series, "share of the score").update_yaxes(range=_SHARE)


def fields(backtest: Backtest, names: dict[int, str]) -> Figure:
    last = backtest.moments[-1].fields
    keys = sorted(last, key=lambda key: -abs(last[key]))[:_FIELDS_DRAWN]
    series = {
        names.get(k, f"{k:08x}"): [at.fields.get(k, 0) for at in backtest.moments] for k in keys
    }
    return _over_time(backtest, series, "log-odds per standard deviation")


def stress(shares: dict[str, Floats]) -> Figure:
    figure = _chart("share of what is stopped today", "", xaxis_range=(0, 1))
    for name, of_ways in zip(("count", "amount"), np.transpose([*shares.values()]), strict=True):
        if not np.isnan(of_ways).all():
            figure.add_bar(x=of_ways, y=list(range(len(shares))), name=name, orientation="h")
    labels = [escaped(plain(name)[:_NAME_CHARACTERS]) for name in shares]
    figure.update_yaxes(tickvals=list(range(len(shares))), ticktext=labels, autorange="reversed")
    return figure.update_layout(height=110 + 32 * len(shares), xaxis_tickformat=".0%")


def _precision_and_recall(backtest: Backtest) -> tuple[Floats, Floats]:
    honest, fraud = from_level(backtest.counts)
    flagged = np.where(honest + fraud > 0, honest + fraud, np.nan)
    return fraud / flagged, fraud / fraud[0]


def _over_time(backtest: Backtest, series: dict[str, list[float]], title: str) -> Figure:
    figure, rows = _chart("rows scored", title), [at.rows for at in backtest.moments]
    mode = "lines" if len(rows) > 1 else "markers"
    for name, values in series.items():
        label = escaped(plain(name)[:_NAME_CHARACTERS])
        figure.add_scatter(x=rows, y=values, name=label, mode=mode)
    return figure


def _chart(x_title: str, y_title: str, **layout: object) -> Figure:
    figure = styled(height=390, margin={"t": 30, "r": 10, "b": 10, "l": 10}, showlegend=True)
    figure.update_layout(layout, legend={"y": 1, "yanchor": "bottom"})
    return figure.update_layout(xaxis_title=x_title, yaxis_title=y_title)
