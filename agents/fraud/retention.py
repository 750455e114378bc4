"""What a shorter `retention` would delete."""

from trueward.agents.fraud.book import RETAINED
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.agenda import Agenda
from trueward.streams.durations import spell_seconds
from trueward.streams.shards import Shards
from trueward.streams.state import Store


def would_delete(
    before: FraudSettings, after: FraudSettings, store: Store, shard_count: int, now: float
) -> list[str]:
    """A sentence about what would go at once, beyond what was due already, if anything would."""
    if after.retention >= before.retention:
        return []
    retained = Agenda(RETAINED, store, Shards(shard_count, frozenset(range(shard_count))))
    due, going, stored = (
        retained.count(store, now - age) for age in (before.retention, after.retention, 0)
    )
    if going <= due:
        return []
    return [
        f"Lowering fraud.retention from {spell_seconds(before.retention)} to "
        f"{spell_seconds(after.retention)} would delete about {going - due:,} of the "
        f"{max(stored, going):,} stored transactions, with the training rows and idle entities' "
        "histories of the same age."
    ]
