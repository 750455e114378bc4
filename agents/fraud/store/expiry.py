"""Counts the transactions that a shorter `retention` would delete."""

from collections import Counter

from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.transaction_store import RETAINED
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Store
from trueward.streams.runtime.timers import TimerQueue


def count_due(settings: FraudSettings, store: Store, shard_count: int, now: float) -> Counter[str]:
    """About how many transactions are past their time under these settings. It only reads."""
    retained = TimerQueue(RETAINED, store, Shards(shard_count, frozenset(range(shard_count))))
    return Counter(transactions=retained.count(store, now - settings.retention))
