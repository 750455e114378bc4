"""A backtest as one HTML page that needs nothing else."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.policy.decider import thresholds_of
from trueward.agents.fraud.policy.schema import ByCost
from trueward.agents.fraud.settings import FraudSettings
from trueward.commands.common import rule_table
from trueward.commands.common.terminal import plain
from trueward.models.evaluation import precision_and_recall
from trueward.models.features.definitions import Floats
from trueward.plotting import as_elements
from trueward.replay.fraud import charts
from trueward.replay.fraud.backtest import LEVELS, Backtest, shown
from trueward.replay.fraud.replay import Replay
from trueward.streams.errors import OperatorError

USUAL_COSTS = ByCost(by="cost", missed_fraud_share=1, false_decline_share=0.1)

_TABLED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9)


def write_report(
    path: Path, backtest: Backtest, replay: Replay, settings: FraudSettings, source: str, delay: str
) -> None:
    policy, names = replay.policy, names_by_key(replay.store, [0])
    thresholds = thresholds_of(policy, settings)
    setup = {
        "labels late by": f"{int(delay):,} rows" if delay.isdecimal() else delay,
        "learner": settings.learner,
        "entities": plain(", ".join(settings.entities)) or "none",
        "amount column": plain(settings.amount),
        "rules": str(len(policy.rules)),
        "thresholds by": thresholds.by,
    } | {n.replace("_", " "): f"{v:g}" for n, v in thresholds if isinstance(v, float)}
    costs = thresholds if isinstance(thresholds, ByCost) else USUAL_COSTS
    try:
        path.write_text(_render(backtest, source, setup, costs, names, replay), "utf-8")
    except OSError as error:
        raise OperatorError(f"{path}: {error.strerror}") from None


def _render(
    backtest: Backtest,
    source: str,
    setup: Mapping[str, str],
    costs: ByCost,
    names: dict[int, str],
    replay: Replay,
) -> str:
    rules, stress = replay.rule_results(), replay.stress
    saved = _saved(backtest, costs)
    has_money, best = bool(saved.any()), int(saved.argmax())
    both_labels = bool(backtest.counts.any(axis=1).all())
    drawn = {}
    if both_labels:
        drawn["curve"] = charts.curve(backtest)
        drawn["by_threshold"] = charts.by_threshold(backtest)
        drawn["calibration"] = charts.calibration(backtest)
    if has_money:
        drawn["money"] = charts.money(saved)
    if backtest.moments:
        drawn["members"] = charts.members(backtest)
        if backtest.moments[-1].fields:
            drawn["fields"] = charts.fields(backtest, names)
    if stress and (shares := stress.shares()):
        drawn["stress"] = charts.stress(shares)
    levels = sorted({*LEVELS.searchsorted(_TABLED).tolist(), *([best] if has_money else [])})
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["plain"] = plain
    return environment.from_string(template).render(
        source=plain(source),
        setup=setup,
        figures=backtest.figures(),
        charts=as_elements(drawn),
        plotly=get_plotlyjs(),
        costs=costs,
        rule_headings=[heading.removeprefix(">") for heading in rule_table.HEADINGS],
        rules=[list(map(plain, row)) for row in rule_table.rule_rows(rules)],
        warnings=list(map(plain, rules["warnings"])),
        stress=stress and {"notes": stress.notes(), "tables": stress.tables(replay.policy.rules)},
        has_money=has_money,
        thresholds=[_row(backtest, level, saved, has_money and level == best) for level in levels],
    )


def _saved(backtest: Backtest, costs: ByCost) -> Floats:
    """The money saved by declining all above each level, against approving everything."""
    (honest, fraud), (turned_away, stopped) = map(
        charts.from_level, (backtest.counts, backtest.amounts)
    )
    gained = costs.missed_fraud * fraud + costs.missed_fraud_share * stopped
    saved: Floats = gained - costs.false_decline * honest - costs.false_decline_share * turned_away
    return saved


def _row(backtest: Backtest, level: int, saved: Floats, best: bool) -> dict[str, object]:
    precision, recall = map(shown, precision_and_recall(backtest.counts, slice(level, None)))
    turned_away, stopped = backtest.amounts[:, level:].sum(axis=1)
    return {
        "best": best,
        "threshold": f"{LEVELS[level]:.3g}",
        "flagged": f"{backtest.counts[:, level:].sum():,.0f}",
        "precision": precision,
        "recall": recall,
        "money": [
            f"{s:,.0f}" if abs(s) < 1e15 else f"{s:.3g}"
            for s in (stopped, turned_away, saved[level])
        ],
    }
