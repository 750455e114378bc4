"""The charts of a backtest report."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter

from trueward.commands.terminal import plain
from trueward.models.features.history import Floats
from trueward.replay.fraud.backtest import LEVELS, Backtest

_BANDS = (0, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_FEWEST_IN_A_BAND = 20
_FIELDS_DRAWN = 6
_NAME_CHARACTERS = 34
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "trueward",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "axes.prop_cycle": cycler(
        color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555"]
    ),
}


def from_level(tally: Floats) -> Floats:
    """What lies at each level or above."""
    above: Floats = tally[:, ::-1].cumsum(axis=1)[:, ::-1]
    return above


def _precision_and_recall(backtest: Backtest) -> tuple[Floats, Floats]:
    honest, fraud = from_level(backtest.counts)
    flagged = np.where(honest + fraud > 0, honest + fraud, np.nan)
    return fraud / flagged, fraud / fraud[0]


def draw_curve(axes: Axes, backtest: Backtest) -> None:
    precision, recall = _precision_and_recall(backtest)
    axes.plot(recall, precision)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))


def draw_by_threshold(axes: Axes, backtest: Backtest) -> None:
    for name, figures in zip(("precision", "recall"), _precision_and_recall(backtest), strict=True):
        axes.plot(LEVELS, figures, label=name)
    axes.set(xlabel="threshold", xlim=(0, 1), ylim=(0, 1.02))


def draw_calibration(axes: Axes, backtest: Backtest) -> None:
    tallies = backtest.counts.sum(axis=0), backtest.counts[1], backtest.scores.sum(axis=0)
    rows, frauds, scores = np.add.reduceat(tallies, LEVELS.searchsorted(_BANDS), axis=1)
    drawn = (rows >= _FEWEST_IN_A_BAND) & (frauds > 0)
    stated, found = scores[drawn] / rows[drawn], frauds[drawn] / rows[drawn]
    limits = max(np.min([stated, found], initial=0.1) / 2, 1e-7), 1.2
    axes.plot(limits, limits, color="#999", linestyle="dashed", label="perfect")
    axes.plot(stated, found, marker="o", label="found")
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    axes.set(xlabel="mean score", ylabel="share that was fraud")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def draw_money(axes: Axes, saved: Floats) -> None:
    axes.plot(LEVELS, saved)
    axes.set(xlabel="decline above", ylabel="net saving", xlim=(0, 1))
    if (most := saved.max()) > 0:  # Declining everybody would flatten the rest.
        axes.plot(LEVELS[saved.argmax()], most, "o", label="the most")
        axes.set_ylim(max(min(saved.min(), 0), -most / 4), 1.1 * most)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def draw_members(axes: Axes, backtest: Backtest) -> None:
    members = backtest.moments[-1].members
    _over_time(axes, backtest, {m: [at.members[m] for at in backtest.moments] for m in members})
    axes.set(ylabel="share of the score", ylim=(-0.02, 1.02))


def draw_fields(axes: Axes, backtest: Backtest, names: dict[int, str]) -> None:
    last = backtest.moments[-1].fields
    keys = sorted(last, key=lambda key: -abs(last[key]))[:_FIELDS_DRAWN]
    series = {
        names.get(k, f"{k:08x}"): [at.fields.get(k, 0) for at in backtest.moments] for k in keys
    }
    _over_time(axes, backtest, series)
    axes.set(ylabel="log-odds per standard deviation")


def _over_time(axes: Axes, backtest: Backtest, series: dict[str, list[float]]) -> None:
    for name, values in series.items():
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        label = " " + plain(name)[:_NAME_CHARACTERS]
        axes.plot([at.rows for at in backtest.moments], values, label=label)
    axes.set_xlabel("rows scored")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def as_image(draw: Callable[[Axes], None]) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser sets the text in its own fonts.
        figure, svg = Figure(figsize=(5.4, 3.8), layout="constrained"), io.BytesIO()
        draw(axes := figure.subplots())
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper left", ncols=2)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
