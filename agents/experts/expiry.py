"""What a shorter `retention` or `outcome_wait` would end."""

from collections import Counter

from trueward.agents.experts.leaderboard import summaries
from trueward.agents.experts.round_store import SINCE, Tables, read_rounds
from trueward.agents.experts.settings import ExpertsSettings
from trueward.models.experts.rounds import CLOSED, OPEN, STATUS
from trueward.streams.runtime.state import Store


def count_due(
    settings: ExpertsSettings, store: Store, shard_count: int, now: float
) -> Counter[str]:
    """How many tasks are past their time under these settings. It only reads."""
    waits = {
        "open forecast tasks": (OPEN, settings.outcome_wait),
        "closed forecast tasks": (CLOSED, settings.retention),
    }
    due = Counter[str]()
    for shard in range(shard_count):
        for name in store.get_all(summaries(shard)):
            records = store.get_all(Tables.of(name.decode(), shard).rounds)
            rounds = read_rounds(list(records.values()))
            for noun, (status, wait) in waits.items():
                is_due = (rounds[:, STATUS] == status) & (rounds[:, SINCE] + wait <= now)
                due[noun] += int(is_due.sum())
    return +due
