"""The request that says how a change of rules, lists or thresholds would have done."""

import math
import time
from itertools import chain
from typing import Annotated, Any, TypedDict

from msgspec import UNSET, Meta

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin.changes import HashRules, ListEntries
from trueward.agents.fraud.admin.rule_results import Days, RuleResults
from trueward.agents.fraud.features import gaps
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.schema import MAX_VALUES, Policy, override_number
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.store.records import DECISIONS
from trueward.agents.fraud.trial.stored_traffic import StoredTraffic
from trueward.agents.fraud.trial.trial import Trial
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State
from trueward.streams.validation import validated

DecisionChange = TypedDict("DecisionChange", {"from": str, "to": str, "count": int})


class DecisionCount(TypedDict):
    count: int
    honest: int
    frauds: int


class TriedRules(RuleResults):
    before: dict[str, DecisionCount]
    after: dict[str, DecisionCount]
    transactions: int
    changed: int
    changes: list[DecisionChange]


class TryRules(Request[TriedRules], kw_only=True):
    """How the stored transactions of so many `days` would have been decided with other `rules`,
    `thresholds` or list entries, or by a saved `version`."""

    rules: Any = UNSET
    thresholds: Any = UNSET
    add: ListEntries | None = None
    remove: ListEntries | None = None
    version: Annotated[int, Meta(ge=0)] | None = None
    days: Days = 30

    def run(self, admin: Admin) -> TriedRules:
        settings, store, now = admin.settings.fraud, admin.store, time.time()
        state = State(store, Shards(store.shard_count, frozenset()), now)  # Never committed.
        trial = Trial(settings, self._draft(admin, state), self.version, state)
        traffic = StoredTraffic(settings, store, store.shard_count)
        warnings = []
        if gaps.progress(store, store.shard_count):
            warnings.append("a backfill is under way, so older transactions may lack a new entity")
        if self.version is not None:
            warnings.append("a version is flattered on the transactions that it has learned from")
        asked = now - self.days * DAY
        if (since := traffic.within_reach(asked)) > asked:
            start = time.strftime("%Y-%m-%d %H:%M", time.gmtime(since))
            warnings.append(f"those days hold too many, so the trial starts at {start} UTC")
        for batch in traffic.since(since, trial.features):
            trial.add(batch)
        before, after = map(_by_decision, trial.counts.tolist())
        return {
            "before": before,
            "after": after,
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

    def _draft(self, admin: Admin, state: State) -> PolicyStore:
        settings = admin.settings.fraud
        vocabulary = Vocabulary(settings, TransactionReader(settings, b""))
        draft = PolicyStore(vocabulary, settings.retention, admin.store)
        draft.expire(state)
        given = {"rules": self.rules, "thresholds": self.thresholds}
        policy = validated(
            Policy, dict(draft.policy) | {k: v for k, v in given.items() if v is not UNSET}
        )
        if self.rules is not UNSET:
            policy = admin.call(HashRules(policy=policy))
        draft.in_force = draft.in_force.model_copy(update={"policy": policy})
        if add := self.add:
            draft.add_to_list(
                add.name, vocabulary.field(add.field), _hashed(admin, add), math.inf, state
            )
        if remove := self.remove:
            draft.remove_from_list(
                remove.name, vocabulary.field(remove.field), _hashed(admin, remove), state
            )
        return draft


def _hashed(admin: Admin, entries: ListEntries) -> list[Any]:
    """List entries' values as they would be stored, which an owner hashes as those of a rule."""
    parts = (entries.values[i : i + MAX_VALUES] for i in range(0, len(entries.values), MAX_VALUES))
    when = [{"field": entries.field, "op": "in", "value": part} for part in parts]
    policy = validated(Policy, {"rules": [{"name": "list", "when": when, "then": "review"}]})
    [rule] = admin.call(HashRules(policy=policy)).rules
    return list(chain.from_iterable(condition.values for condition in rule.conditions()))


def _by_decision(counts: list[list[int]]) -> dict[str, DecisionCount]:
    return {
        decision: {"count": unlabelled + honest + frauds, "honest": honest, "frauds": frauds}
        for decision, (unlabelled, honest, frauds) in zip(DECISIONS, counts, strict=True)
    }
