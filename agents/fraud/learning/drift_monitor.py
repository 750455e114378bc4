"""Monitors the model's loss and the features' drift, and keeps the gauges of quality current."""

import math
from functools import partial

import numpy as np

from trueward.agents.alarms.monitor import Alarms
from trueward.agents.fraud import metrics
from trueward.agents.fraud.admin.overview import quality
from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.store import activity, review_queue
from trueward.agents.fraud.store.records import STATUSES, TRAINED, Headers
from trueward.models.ensemble.registry import member_names
from trueward.models.features import cells
from trueward.models.features.rows import Rows, number_key
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

MOST_FIELDS = 64

_FEWEST_ROWS, _MOST_ROWS = 64, 256
_GAUGE_SECONDS = 10


class DriftMonitor:
    """Drift is in the share of a field's values that lie above its first median.

    A category counts by its hash, and a gap as lying below. Each timer call takes a few
    hundred rows, so the cost does not grow with the traffic.
    """

    def __init__(self, store: Store, shards: Shards) -> None:
        shard = min(shards.owned, default=0)
        self._alarms = Alarms("fraud", shard, store)
        self._table = Table("drift-medians", shard)
        self._medians = {name.decode(): float(m) for name, m in store.get_all(self._table).items()}
        self._seen: list[Rows] = []
        self._seen_rows = 0
        self._names: set[str] = set()
        self._gauges_at = -math.inf

    def note_transactions(self, batch: Transactions) -> None:
        if self._seen_rows < _MOST_ROWS:
            starts = batch.rows.starts[: _MOST_ROWS + 1]
            _, keys, values = batch.rows
            self._seen.append(Rows(starts, keys[: starts[-1]], values[: starts[-1]]))
            self._seen_rows += len(starts) - 1
            self._names = batch.names

    def note_examples(self, headers: Headers, state: State) -> None:
        fresh = (headers["learned"] < 0) & (headers["status"] == STATUSES.index(TRAINED))
        squared_errors = (headers["score"] - headers["label"])[fresh] ** 2
        self._alarms.feed(state, "model-loss", ["fraud"], squared_errors)

    def note_fallback(self, state: State) -> None:
        self._alarms.announce(state, "model-fallback", "fraud")

    def note_probing(self, state: State) -> None:
        """It names no field, since alarms go to a topic and that would help a fraudster."""
        self._alarms.announce(state, "probing", "fraud")

    def on_timer(self, weights: dict[str, float], state: State) -> None:
        if self._seen_rows >= _FEWEST_ROWS:
            self._feed_drift(cells.stacked(self._seen), state)
            self._seen, self._seen_rows = [], 0
        if state.shards.owned:
            self._alarms.on_timer(state)
        own = {member: weights[member] for member in member_names()}
        scores = sum(weight for member, weight in weights.items() if member not in own)
        for member, weight in (own | {"scores": scores}).items():
            state.after_commit.append(partial(metrics.WEIGHTS.labels(member).set, weight))
        if state.now >= self._gauges_at:
            self._gauges_at = state.now + _GAUGE_SECONDS
            _set_gauges(state)

    def _feed_drift(self, rows: Rows, state: State) -> None:
        monitored = sorted(self._medians)
        if monitored:
            medians = np.array([self._medians[name] for name in monitored])
            sides = np.sign(_values(rows, monitored) - medians)
            self._alarms.feed(state, "feature-drift", monitored, np.nan_to_num((sides + 1) / 2))
        new = sorted(self._names - self._medians.keys())[: MOST_FIELDS - len(monitored)]
        for name, values in zip(new, _values(rows, new).T, strict=True) if new else ():
            if len(present := np.sort(values[~np.isnan(values)])):
                self._medians[name] = median = float(present[len(present) // 2])
                state.put(self._table, [(name.encode(), repr(median).encode())])


def _values(rows: Rows, fields: list[str]) -> np.ndarray:
    """A column for each field, with its number or its category's code, or NaN."""
    keys, columns = np.unique(list(map(number_key, fields)), return_inverse=True)
    own = rows.keys & ~np.uint32(1)
    places = np.searchsorted(keys, own).clip(max=len(keys) - 1)
    wanted, values = keys[places] == own, np.full((rows.size, len(keys)), np.nan)
    values[np.arange(rows.size).repeat(rows.lengths)[wanted], places[wanted]] = rows.values[wanted]
    return values[:, columns]


def _set_gauges(state: State) -> None:
    """They show only what is stored already, so they need not wait for the commit."""
    buckets = activity.read(state.store, state.shards.count, "day", state.now)
    for name, model in (("live", activity.LIVE), ("shadow", activity.SHADOW)):
        for measure, figure in quality(buckets, model).items():
            if gauge := metrics.QUALITY.get((name, measure)):
                gauge.set(math.nan if figure is None else figure)
    metrics.OPEN_REVIEWS.set(
        review_queue.size(state.store, state.shards.count, review_queue.REVIEWS)
    )
