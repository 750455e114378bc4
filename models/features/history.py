"""Decayed sums of what an entity (a card, a device, a merchant) has done lately.

Here a window is an exponential decay, so that a history takes a fixed number of floats:

    count = sum(exp(-age / window))            amount = sum(amount * exp(-age / window))

Such sums can be merged in any order, so histories gathered by different workers add up to the one a
single worker would have.

Examples:
    A card's second purchase finds the first, an hour old, counted as 1 / e.

    >>> purchases = of_transactions(np.array([0.0, 3600.0]), np.array([20.0, 50.0]))
    >>> features = observe(empty(1), np.zeros(2, np.intp), purchases, np.zeros(2))
    >>> print(FEATURES[0], in_own_units(FEATURES[0], features[:, 0]).round(3))
    count_1h [0.    0.368]
"""

import math

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.features.definitions import EntityFeatures, Floats

_WINDOWS = {"1h": 3600.0, "1d": 86400.0, "7d": 7 * 86400.0, "30d": 30 * 86400.0}
_SECONDS = np.array(list(_WINDOWS.values()))
_N = len(_WINDOWS)
_HOUR, _DAY, _WEEK, _MONTH = range(_N)

# A history is two blocks, each a clock followed by sums as they stood at that clock. Labels have
# their own clock (their latest transaction), since they may trail by weeks.
_SEEN_AT, _COUNT, _AMOUNT, _PRICED = 0, 1, 5, 9
_LABELLED_AT, _LABELLED, _FRAUD = 10, 11, 13
_WINDOW_OF = np.array(
    [
        *(-1, *range(_N), *range(_N), _MONTH),
        *(-1, _DAY, _WEEK, _DAY, _WEEK, _MONTH),
    ]
)
WIDTH = len(_WINDOW_OF)

FEATURES = (
    *(f"count_{window}" for window in _WINDOWS),
    *(f"amount_{window}" for window in _WINDOWS),
    "amount_vs_usual",
    "amount_above_usual",
    "time_since_last",
    "fraud_7d",
    "fraud_30d",
    "fraud_share_1d",
    "fraud_share_7d",
)
_UNLOGGED = ("amount_vs", "amount_above", "fraud_share")
_LOGARITHMS = np.flatnonzero([not name.startswith(_UNLOGGED) for name in FEATURES])
_ROUNDING = 1e-12
_FADED_WINDOWS = 700.0
_UNSEEN_LABELS = 0.25  # Honest labels assumed beside the real ones, so that stale shares fade.
_LEAST_RATIO = 0.1
# An amount that is outlandish beside the usual one joins the history as merely large.
_OUTLANDISH, _LARGE = 200.0, 20.0
_TYPICAL_MEMORY = 10_000.0


def in_own_units(feature: str, values: Floats) -> Floats:
    """A feature with its logarithm undone: a count, a sum, a ratio or seconds."""
    if feature == "amount_vs_usual":
        return np.maximum(np.exp(values) - _LEAST_RATIO, 0)
    return values if feature.startswith(_UNLOGGED) else np.expm1(values)


def has_fraud(histories: Floats) -> NDArray[np.bool_]:
    return histories[:, -1] > _ROUNDING


def empty(count: int) -> Floats:
    return np.zeros((count, WIDTH))


def of_transactions(times: Floats, amounts: Floats) -> Floats:
    """The history that each transaction makes on its own. An amount may be NaN."""
    histories = empty(len(times))
    histories[:, _SEEN_AT] = times
    histories[:, _COUNT:_AMOUNT] = 1
    histories[:, _AMOUNT:_PRICED] = np.fmax(np.abs(amounts), 0)[:, None]
    histories[:, _PRICED] = ~np.isnan(amounts)
    return histories


def of_labels(times: Floats, labels: NDArray[np.int8], previous: NDArray[np.int8]) -> Floats:
    """The change that each label makes, given the label that it replaces, or -1."""
    histories = empty(len(times))
    histories[:, _LABELLED_AT] = times
    histories[:, _LABELLED:_FRAUD] = (previous < 0)[:, None]
    histories[:, _FRAUD:] = (labels - np.maximum(previous, 0))[:, None]
    return histories


def choose_seed(a: Floats, b: Floats) -> Floats:
    """Of each pair of histories, the one that has seen more over the longest window."""

    def log_count(histories: Floats) -> Floats:
        longest: float = _SECONDS[_MONTH]
        return np.log(histories[:, _COUNT + _MONTH] + 1e-300) + histories[:, _SEEN_AT] / longest

    return np.where((log_count(a) >= log_count(b))[:, None], a, b)


@kernel
def merge(histories: Floats, owners: NDArray[np.intp], changes: Floats) -> None:
    """Add each change to the history that `owners` names."""
    for i in range(len(owners)):
        _add(histories[owners[i]], changes[i])


def observe(
    histories: Floats, owners: NDArray[np.intp], transactions: Floats, typical: Floats
) -> Floats:
    """Merge transactions in order. Returns `FEATURES` as each found them, with NaN if unknown.

    `typical` is the count and the mean logarithm of everyone's amounts, and is kept up to date.
    An outlandish amount is described as it is, and then capped in place.
    """
    features = np.full((len(owners), len(FEATURES)), np.nan)
    _observe(histories, owners, transactions, typical, features)
    features[:, _LOGARITHMS] = np.log1p(features[:, _LOGARITHMS])  # Numpy takes many at once.
    return features


@kernel
def _observe(
    histories: Floats,
    owners: NDArray[np.intp],
    transactions: Floats,
    typical: Floats,
    features: Floats,
) -> None:
    for i in range(len(owners)):
        _describe(histories[owners[i]], transactions[i], features[i])
        _cap_amount(histories[owners[i]], transactions[i], typical)
        _add(histories[owners[i]], transactions[i])


@helper
def _cap_amount(history: Floats, transaction: Floats, typical: Floats) -> None:
    amount = transaction[_AMOUNT]
    if amount > 0:
        if typical[0]:
            usual = history[_AMOUNT + _MONTH] / max(history[_PRICED], 1e-300)
            usual = max(usual, np.exp(typical[1]))
            if amount > _OUTLANDISH * usual:
                transaction[_AMOUNT:_PRICED] = amount = _LARGE * usual
        typical[0] = min(typical[0] + 1, _TYPICAL_MEMORY)
        typical[1] += (np.log(amount) - typical[1]) / typical[0]


@helper
def _describe(history: Floats, transaction: Floats, out: Floats) -> None:
    age = max(transaction[_SEEN_AT] - history[_SEEN_AT], 0.0)
    priced, kept = transaction[_PRICED] > 0, _kept(age)
    for w in range(_N):
        out[w] = history[_COUNT + w] * kept[w]
        if priced:
            out[_N + w] = history[_AMOUNT + w] * kept[w]
    out = out[2 * _N :]
    spent, purchases = history[_AMOUNT + _MONTH], history[_PRICED]
    if priced and spent > 0:
        usual = spent / purchases
        out[0] = np.log(_LEAST_RATIO + transaction[_AMOUNT] / usual)
        # One or two purchases say little about what is usual.
        out[1] = max(out[0] - np.log(2.0), 0.0) * purchases / (purchases + 2)
    if history[_COUNT + _MONTH] > 0:
        out[2] = age
    kept = _kept(max(transaction[_SEEN_AT] - history[_LABELLED_AT], 0.0))
    for i in range(2):
        out[3 + i] = _frauds(history[_FRAUD + 1 + i]) * kept[_WEEK + i]
        share = _frauds(history[_FRAUD + i]) / (history[_LABELLED + i] + _UNSEEN_LABELS)
        out[5 + i] = min(max(share, 0.0), 1.0) * kept[_MONTH]


@helper
def _frauds(total: float) -> float:
    """A correction leaves a rounding error, which trees could tell from zero."""
    return total if total > _ROUNDING else 0.0


@helper
def _add(history: Floats, change: Floats) -> None:
    _add_block(history, change, _SEEN_AT, _LABELLED_AT)
    _add_block(history, change, _LABELLED_AT, WIDTH)


@helper
def _add_block(history: Floats, change: Floats, clock: int, end: int) -> None:
    if not _has_sums(change, clock, end):
        return
    ahead = change[clock] - history[clock] if _has_sums(history, clock, end) else np.inf
    earlier, later = (history, change) if ahead > 0 else (change, history)
    kept = _kept(abs(ahead))
    for i in range(clock + 1, end):
        history[i] = earlier[i] * kept[_WINDOW_OF[i]] + later[i]
    history[clock] = later[clock]


@helper
def _has_sums(history: Floats, clock: int, end: int) -> bool:
    found = False
    for i in range(clock + 1, end):
        found |= history[i] != 0
    return found


@helper
def _kept(age: float) -> tuple[float, float, float, float]:
    """The share of each window's sum that is left after a time."""
    hour, day, week, month = _SECONDS
    return _decay(age / hour), _decay(age / day), _decay(age / week), _decay(age / month)


@helper
def _decay(windows: float) -> float:
    return math.exp(-windows) if windows < _FADED_WINDOWS else 0.0  # An underflow is slow.


DECAYED_SUMS = EntityFeatures(
    names=FEATURES,
    width=WIDTH,
    of_transactions=lambda inputs: of_transactions(inputs.times, inputs.amounts),
    merge=merge,
    observe=observe,
    of_labels=of_labels,
    choose_seed=choose_seed,
    in_own_units=in_own_units,
    shared_width=2,
)
