"""The request that says how the rules and lists have done."""

import time
from typing import Annotated, TypedDict

from msgspec import Meta

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.policy.rules import LISTS, list_name
from trueward.agents.fraud.policy.schema import override_number
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import rule_activity
from trueward.agents.fraud.store.rule_activity import RuleResult
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import Store

Days = Annotated[float, Meta(gt=0, le=1e5)]


class RuleResults(TypedDict):
    rules: list[RuleResult]
    warnings: list[str]


class GetRuleResults(Request[RuleResults], kw_only=True):
    """Each list's and rule's hits, precision and money, over so many `days`."""

    days: Days = 30

    def run(self, admin: Admin) -> RuleResults:
        since = time.time() - self.days * DAY
        return rule_results(admin.settings.fraud, admin.store, admin.store.shard_count, since)


def rule_results(
    settings: FraudSettings, store: Store, shard_count: int, since: float
) -> RuleResults:
    """How each list and rule has done. Those in force come first, in the order that they decide."""
    rules = policy_store.read_in_force(store).policy.rules
    lists = sorted({entry[:2] for entry in policy_store.read_entries(store).values()})
    listed = {list_name(n, f): then for n, then in LISTS.items() for of, f in lists if of == n}
    in_force = listed | {rule.name: rule.then for rule in rules}
    tallies = rule_activity.read(store, shard_count, since)
    names = {override_number(name): name for name in in_force}
    names |= {n: policy_store.override_name(store, n) for n in sorted(tallies) if n not in names}
    fields = [field for _, field in lists] + [field for rule in rules for field in rule.fields]
    vocabulary = Vocabulary(settings, TransactionReader(settings, b""))
    return {
        "rules": [tallies.result(n, name, in_force.get(name)) for n, name in names.items()],
        "warnings": vocabulary.warnings(fields, names_by_key(store, range(shard_count)).values()),
    }
