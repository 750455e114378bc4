"""What a change of settings would delete.

A slip such as `120m` for `120d`, or a settings file that was left behind, must not cost the data.
"""

from trueward.agents.crowd import expiry as crowd
from trueward.agents.experts import expiry as experts
from trueward.agents.fraud.store import expiry as fraud
from trueward.agents.settings import Pipelines
from trueward.streams.runtime.state import Store


def would_delete(
    before: Pipelines, after: Pipelines, store: Store, shard_count: int, now: float
) -> list[str]:
    """A line for each pipeline that the new settings would make delete data at once."""
    at = store, shard_count, now
    losses = {}
    if after.fraud.retention < before.fraud.retention:
        due = fraud.count_due(after.fraud, *at) - fraud.count_due(before.fraud, *at)
        losses["fraud.retention"] = due
    if after.crowd != before.crowd:
        losses["crowd.retire_after"] = crowd.count_due(after.crowd, *at)
    if after.experts != before.experts:
        due = experts.count_due(after.experts, *at) - experts.count_due(before.experts, *at)
        losses["experts.retention or experts.outcome_wait"] = due
    return [
        f"The shorter {setting} would delete about "
        + ", ".join(f"{count:,} {things}" for things, count in due.items())
        + "."
        for setting, due in losses.items()
        if due
    ]
