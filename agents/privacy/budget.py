"""The statement of the privacy budget, for people, and its metrics, for Prometheus."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from trueward.agents.privacy.ledger import Budget, Entry, Ledger
from trueward.models.privacy.accounting import Composition
from trueward.models.privacy.costs import Cost
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import metrics

_RATES = np.unique(np.append(np.linspace(0, 1, 51).round(2), [0.001, 0.002, 0.005, 0.01, 0.05]))
_RATE_IN_WORDS = 0.05

_EPSILON = metrics.series(
    metrics.gauge("privacy_epsilon", "The privacy budget; all 0 until one is set", "part"),
    ("limit", "spent", "remaining"),
)
_DELTA = metrics.gauge("privacy_delta", "The delta at which the privacy budget is counted")
_RELEASES = metrics.gauge("privacy_releases", "Entries in the privacy ledger")


class Statement(TypedDict):
    limit: dict[str, float] | None
    spent: float
    remaining: float
    central_limit_estimate: float | None
    meaning: str
    curve: list[dict[str, float]]
    entries: list[dict[str, Any]]


def refresh_metrics(store: RedisStore) -> None:
    """Set the budget's metrics from the ledger, since commands and other workers spend too."""
    budget = Ledger(store).budget() or Budget(0, 0)
    _EPSILON["limit"].set(budget.epsilon)
    _EPSILON["spent"].set(budget.spent)
    _EPSILON["remaining"].set(budget.remaining)
    _DELTA.set(budget.delta)
    _RELEASES.set(budget.releases)


def describe_budget(store: RedisStore) -> Statement:
    budget, entries = Ledger(store).read()
    composition = Composition([entry.cost for entry in entries])
    now = composition.miss_rates(_RATES)
    at_limit = Composition([Cost(budget.epsilon, budget.delta)] if budget else []).miss_rates(
        _RATES
    )
    delta = budget.delta if budget else 0
    return {
        "limit": {"epsilon": budget.epsilon, "delta": budget.delta} if budget else None,
        "spent": budget.spent if budget else 0.0,
        "remaining": budget.remaining if budget else 0.0,
        "central_limit_estimate": composition.central_limit_epsilon(delta) if delta else None,
        "meaning": _in_words(budget, entries, now, at_limit),
        "curve": [
            {"false_alarm_rate": rate, "miss_rate": round(miss, 6), "at_limit": round(last, 6)}
            for rate, miss, last in np.column_stack([_RATES, now, at_limit]).tolist()
        ],
        "entries": [
            {"time": e.time, "release": e.release, "of": e.of, "unit": e.unit} | vars(e.cost)
            for e in entries
        ],
    }


def _in_words(budget: Budget | None, entries: Sequence[Entry], now: Any, at_limit: Any) -> str:
    if budget is None:
        return "No budget is set, so nothing can be released."
    found, at_most = (
        np.ceil(1000 * (1 - np.interp(_RATE_IN_WORDS, _RATES, misses)) - 1e-6) / 1000
        for misses in (now, at_limit)
    )
    return (
        "Suppose that someone sees every release, knows everyone else's data, and tests a guess "
        f"about one person's. If the test accepts a wrong guess {_RATE_IN_WORDS:.0%} of the time, "
        f"it accepts a right one at most {found:.1%} of the time, or {at_most:.1%} once the whole "
        "budget is spent."
    ) + (" Where the unit is a row, this is for a person with one row." * _by_row(entries))


def _by_row(entries: Sequence[Entry]) -> bool:
    return any(entry.unit == "one row" for entry in entries)
