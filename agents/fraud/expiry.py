"""What a shorter `retention` would end."""

from collections import Counter

from trueward.agents.fraud.book import RETAINED
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.agenda import Agenda
from trueward.streams.shards import Shards
from trueward.streams.state import Store


def count_due(settings: FraudSettings, store: Store, shard_count: int, now: float) -> Counter[str]:
    """About how many transactions are past their time under these settings. It only reads."""
    retained = Agenda(RETAINED, store, Shards(shard_count, frozenset(range(shard_count))))
    return Counter(transactions=retained.count(store, now - settings.retention))
