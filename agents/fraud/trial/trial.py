"""Decides stored transactions by the policy in force and by a draft, and tallies the draft."""

from collections import Counter
from functools import cache, partial
from typing import Any

import numpy as np

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.field_roles import find
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.cold_start import score_rows
from trueward.agents.fraud.learning.stored_model import LoadedModel
from trueward.agents.fraud.policy.conditions import ATTACHED, FieldValues, key_of
from trueward.agents.fraud.policy.decider import Decider, Deciders, Decisions
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.rules import list_name
from trueward.agents.fraud.policy.schema import Condition
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import member_log_odds, records, rule_activity
from trueward.agents.fraud.store.rule_activity import Tallies
from trueward.agents.fraud.trial import stored_fields
from trueward.agents.fraud.trial.stored_traffic import Batch
from trueward.models.features.definitions import Floats
from trueward.streams.runtime.state import State

_TRAINED = records.STATUSES.index(records.TRAINED)


class Trial:
    """Compares a draft with the policy in force, on stored scores or a saved `version`'s.

    Attributes:
        counts: By policy (in force, then draft), decision and label (none, honest, fraud).
        changes: How many decisions would change, by the old one and the new.
    """

    def __init__(
        self, settings: FraudSettings, draft: PolicyStore, version: int | None, state: State
    ) -> None:
        self._settings, self._state = settings, state
        self._reader = TransactionReader(settings, b"")
        self._vocabulary = vocabulary = Vocabulary(settings, self._reader)
        policy_store = PolicyStore(vocabulary, settings.retention, state.store)
        policy_store.expire(state)
        self._live = Deciders(settings, policy_store).live
        self._draft = Deciders(settings, draft).live
        self.overrides = self._draft.overrides
        self._model = None
        if version is not None:
            self._model = LoadedModel(settings, versions.read_pages(state, version))
        both = (*policy_store.lists.items(), *draft.lists.items())
        self._lists = list(dict.fromkeys(place for place, held in both if held))
        self._tried = rules = draft.policy.rules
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
        self.counts = np.zeros((2, len(records.DECISIONS), 3), np.int64)
        self.changes = Counter[tuple[str, str]]()
        self._unsettled, self._present = Counter[str](), set[str]()

    def add(self, batch: Batch) -> None:
        found, headers = batch.records, batch.records.headers
        scores = np.where(headers["status"] == _TRAINED, headers["score"], np.nan)
        read = partial(
            FieldValues, self._vocabulary, self._read(found), found.entities, batch.features
        )
        values = read(scores)
        unseen = set(self._fields) - self._present
        self._present.update(f for f in unseen if not values.among(f, {None}).all())
        before = self._by_model(self._live, found, scores)
        self._live.overrides.apply(values, before)
        if self._model:
            values = read(scores := self._scores_of(self._model, found))
        after = self._by_model(self._draft, found, scores)
        numbers, matched = self.overrides.apply(values, after)

        amounts = rule_activity.amounts_in(found.rows, self._settings.amount)
        labels = np.where(
            headers["label"] == records.NO_LABEL, headers["learned"], headers["label"]
        )
        self.tallies.add_hits(numbers, amounts, matched)
        self.tallies.add_labels(numbers, amounts, labels)
        for counts, decisions in zip(self.counts, (before, after), strict=True):
            np.add.at(counts, (decisions, labels - records.NO_LABEL), 1)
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

    def _by_model(self, decider: Decider, found: records.Records, scores: Floats) -> Decisions:
        """The decisions by thresholds alone. An untrained model has no score, and approves."""
        decisions = decider.by_model(found.rows, np.nan_to_num(scores), self._state)
        decisions[np.isnan(scores)] = 0
        return decisions

    def _scores_of(self, model: LoadedModel, found: records.Records) -> Floats:
        if model.status != records.TRAINED:
            return np.full(len(found.ids), np.nan)
        rows, seeds = member_log_odds.detach(found)[0], found.headers["fingerprint"].copy()
        return score_rows(model.model, rows, seeds, self._settings.entities).scored.probabilities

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
        settled = {}
        for (rule, key), condition in self._conditions.items():
            # What is stored settles all but patterns alike, whatever values they compare with.
            kind = key if condition.is_pattern else (condition.field, condition.op, condition.other)
            if kind not in settled:
                settled[kind] = stored_fields.settle(condition, raw, self._reader)
            met, unsettled = settled[kind]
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
