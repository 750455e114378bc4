"""The requests that read all the stored transactions, as columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin.traffic_table import TrafficTable
from trueward.agents.fraud.features.transactions import CLOCK_SKEW_SECONDS
from trueward.agents.fraud.features.values import MASK_PREFIX, as_shown
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.policy.schema import LIVE_FIELD, SCORE_FIELD, SHADOW_FIELD
from trueward.agents.fraud.store import packing, records, transaction_store
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.models.features import cells
from trueward.models.features.rows import category_key, number_key
from trueward.streams.errors import Refusal
from trueward.streams.events import read_time
from trueward.streams.runtime.shards import Shards

_DECLINE = records.DECISIONS.index(records.DECLINE)


class ExportTransactions(Request[Iterator[pa.Table]], kw_only=True):
    """The transactions with a time from `since` and before `until`, as one table after another."""

    since: str | None = None
    until: str | None = None

    def run(self, admin: Admin) -> Iterator[pa.Table]:
        since = read_time(self.since, "since") if self.since else -math.inf
        until = read_time(self.until, "until") if self.until else math.inf
        if since >= until:
            raise Refusal("until", "must be later than `since`")
        return _tables(admin, since, until)


def _tables(admin: Admin, since: float, until: float) -> Iterator[pa.Table]:
    store, shard_count = admin.store, admin.store.shard_count
    table = TrafficTable(admin.settings.fraud, store, shard_count)
    yield table.of(packing.unpack([], [], store))  # With no rows, there are still these columns.
    # No transaction's time is further ahead of the second in which it was scored.
    for found in transaction_store.scan_in_order(
        store, shard_count, since - CLOCK_SKEW_SECONDS - 1
    ):
        times = found.headers["time"]
        if len(chosen := np.flatnonzero((since <= times) & (times < until))):
            yield table.of(found.take(chosen)).sort_by("time")
    store.require_whole()  # Or resharding may have moved some of them away meanwhile.


class Exported(NamedTuple):
    size: int
    numbers: dict[str, NDArray[np.float64]]
    texts: dict[str, list[str | None]]


class ExportColumns(Request[Exported], kw_only=True):
    """Some fields as numbers and some as text. An entity's text is its keyed hash."""

    numbers: Sequence[str]
    texts: Sequence[str]

    def run(self, admin: Admin) -> Exported:
        store = admin.store
        order = EntityOrder((), store, Shards(store.shard_count, frozenset()))
        shadow = records.shadow_mark(policy_store.read_in_force(store).shadow_number)
        numbers: dict[str, list[Any]] = {name: [np.zeros(0)] for name in self.numbers}
        texts: dict[str, list[str | None]] = {name: [] for name in self.texts}
        size = 0
        for batch in transaction_store.scan_in_order(store, store.shard_count):
            size += len(batch.packed)
            for name in self.numbers:
                numbers[name].append(_numbers(name, batch, shadow))
            for name in self.texts:
                is_entity = name in order.known
                texts[name] += (
                    _hashes(name, batch, order) if is_entity else _texts(name, batch, shadow)
                )
        return Exported(size, {n: np.concatenate(parts) for n, parts in numbers.items()}, texts)


def _numbers(name: str, batch: records.Records, shadow: int) -> Any:
    headers = batch.headers
    if name == "label":
        return np.where(headers["label"] == records.NO_LABEL, np.nan, headers["label"])
    if name == SHADOW_FIELD:
        return np.where(headers["shadow"] == shadow, headers["shadow_decision"] == _DECLINE, np.nan)
    if name == LIVE_FIELD:
        return 1.0 * (headers["decision"] == _DECLINE)
    return headers["score"] if name == SCORE_FIELD else cells.column(batch.rows, number_key(name))


def _hashes(name: str, batch: records.Records, order: EntityOrder) -> list[str | None]:
    hashes = records.rows_as_bytes(order.by_field(batch)[:, order.known.index(name)].copy())
    return [MASK_PREFIX + found.hex() if any(found) else None for found in hashes]


def _texts(name: str, batch: records.Records, shadow: int) -> list[str]:
    found = [f"{number:.9g}" for number in _numbers(name, batch, shadow).tolist()]
    for row, text in packing.texts_under(batch, category_key(name)):
        found[row] = as_shown(text)
    return found
