"""The request that says how some rules would have done on the stored transactions."""

import time
from typing import Any, TypedDict

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin.changes import HashRules
from trueward.agents.fraud.admin.rule_results import Days, RuleResults
from trueward.agents.fraud.features import gaps
from trueward.agents.fraud.policy.schema import Policy, override_number
from trueward.agents.fraud.trial.stored_traffic import StoredTraffic
from trueward.agents.fraud.trial.trial import Trial
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State
from trueward.streams.validation import validated

DecisionChange = TypedDict("DecisionChange", {"from": str, "to": str, "count": int})


class TriedRules(RuleResults):
    transactions: int
    changed: int
    changes: list[DecisionChange]


class TryRules(Request[TriedRules], kw_only=True):
    """How `rules` would have done over so many `days`, in place of those in force."""

    rules: Any
    days: Days = 30

    def run(self, admin: Admin) -> TriedRules:
        settings, store, now = admin.settings.fraud, admin.store, time.time()
        rules = admin.call(HashRules(policy=validated(Policy, {"rules": self.rules}))).rules
        trial = Trial(settings, rules, State(store, Shards(store.shard_count, frozenset()), now))
        traffic = StoredTraffic(settings, store, store.shard_count)
        warnings = []
        if gaps.progress(store, store.shard_count):
            warnings.append("a backfill is under way, so older transactions may lack a new entity")
        for batch in traffic.since(now - self.days * DAY, trial.features):
            trial.add(batch)
        return {
            "rules": [
                trial.tallies.result(override_number(name), name, then)
                for name, then in trial.overrides.decisions.items()
            ],
            "warnings": warnings + trial.warnings(),
            "transactions": trial.size,
            "changed": trial.changes.total(),
            "changes": [
                {"from": old, "to": new, "count": count}
                for (old, new), count in trial.changes.most_common()
            ],
        }
