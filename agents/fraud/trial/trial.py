"""Decides stored transactions by the rules in force and by others, and tallies the others."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.field_roles import find
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.policy.conditions import ATTACHED, FieldValues, key_of
from trueward.agents.fraud.policy.decider import Deciders
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.rules import Overrides, list_name
from trueward.agents.fraud.policy.schema import Condition, Rule
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import records, rule_activity
from trueward.agents.fraud.store.rule_activity import Tallies
from trueward.agents.fraud.trial import stored_fields
from trueward.agents.fraud.trial.stored_traffic import Batch
from trueward.streams.runtime.state import State

_TRAINED = records.STATUSES.index(records.TRAINED)


class Trial:
    """Both sets of rules go with today's lists and thresholds, and each transaction's own score.

    Attributes:
        changes: How many decisions would change, by the old one and the new.
    """

    def __init__(self, settings: FraudSettings, rules: Sequence[Rule], state: State) -> None:
        """The rules' personal values must be hashed already."""
        self._settings, self._state = settings, state
        self._reader = TransactionReader(settings, b"")
        self._vocabulary = vocabulary = Vocabulary(settings, self._reader)
        policy_store = PolicyStore(vocabulary, settings.retention, state.store)
        policy_store.expire(state)
        self._live = Deciders(settings, policy_store).live
        self.overrides = Overrides(vocabulary, policy_store.lists, rules)
        self._lists = [place for place, held in policy_store.lists.items() if held]
        self._tried = rules
        self._conditions = {
            (rule.name, key_of(condition)): condition
            for rule in (*rules, *policy_store.policy.rules)
            for condition in rule.conditions()
        }
        self._seen = list(names_by_key(state.store, range(state.shards.count)).values())
        self._fields = sorted(self.overrides.fields | self._live.overrides.fields)
        self.features = list(
            {d.cell: d for d in map(vocabulary.definition, self._fields) if d}.values()
        )
        self.tallies, self.size = Tallies(), 0
        self.changes = Counter[tuple[str, str]]()
        self._unsettled, self._present = Counter[str](), set[str]()

    def add(self, batch: Batch) -> None:
        found, headers = batch.records, batch.records.headers
        is_trained = headers["status"] == _TRAINED
        scores = np.where(is_trained, headers["score"], np.nan)
        raw = self._read(found)
        values = FieldValues(self._vocabulary, raw, found.entities, batch.features, scores)
        self._present.update(f for f in self._fields if not values.among(f, {None}).all())
        before = self._live.by_model(found.rows, headers["score"], self._state) * is_trained
        after = before.copy()
        self._live.overrides.apply(values, before)
        numbers, matched = self.overrides.apply(values, after)

        amounts = rule_activity.amounts_in(found.rows, self._settings.amount)
        labels = np.where(
            headers["label"] == records.NO_LABEL, headers["learned"], headers["label"]
        )
        self.tallies.add_hits(numbers, amounts, matched)
        self.tallies.add_labels(numbers, amounts, labels)
        pairs = np.column_stack([before, after])[before != after].tolist()
        self.changes.update((records.DECISIONS[old], records.DECISIONS[new]) for old, new in pairs)
        self.size += len(found.ids)

    def warnings(self) -> list[str]:
        if not self.size:
            return ["no transaction of those days is stored"]
        fields = list(dict.fromkeys(field for rule in self._tried for field in rule.fields))
        found = []
        for field in fields:
            found += self._vocabulary.warnings([field], self._seen) or [
                f"none of these transactions has a stored value of {field!r}"
            ] * (field not in self._present)
        return found + [
            f"{what} cannot be settled for {count:,} of {self.size:,} transactions, whose values "
            "are stored only in part, so the figures may be wrong for those"
            for what, count in self._unsettled.items()
            if count
        ]

    def _read(self, found: records.Records) -> dict[str, list[Any]]:
        entities, size = self._settings.entities, len(found.ids)
        sent = [field for field in self._fields if not self._vocabulary.is_computed(field)]
        raw: dict[str, list[Any]] = {ATTACHED: [b""] * size}
        for field, name in find(sent, dict(zip(self._seen, self._seen, strict=True))).items():
            raw[field] = (
                stored_fields.masked_entities(found.entities[:, entities.index(field)])
                if field in entities
                else stored_fields.values_of(found, name or field)
            )
        for (rule, key), condition in self._conditions.items():
            met, unsettled = stored_fields.settle(condition, raw, self._reader)
            for row in np.flatnonzero(met).tolist():
                raw[ATTACHED][row] += key
            self._unsettled[f"in rule {rule!r}, {_in_words(condition)}"] += int(unsettled.sum())
        for list_, field in self._lists:
            is_lost = cache(partial(stored_fields.has_lost_identity, self._reader, field))
            self._unsettled[f"the {list_name(list_, field)}"] += sum(map(is_lost, raw[field]))
        return raw


def _in_words(condition: Condition) -> str:
    operand = condition.other or ", ".join(map(str, condition.values[:3]))
    return f"`{condition.field} {condition.op} {operand}{', …' * (len(condition.values) > 3)}`"
