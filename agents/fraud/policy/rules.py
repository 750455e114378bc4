"""Applies rules and lists to a batch."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from trueward.agents.fraud.policy.conditions import (
    FieldValues,
    as_test,
    has_its_values,
    is_among,
    key_of,
    reads_text,
)
from trueward.agents.fraud.policy.schema import Rule, override_number
from trueward.agents.fraud.policy.vocabulary import Token, Vocabulary
from trueward.agents.fraud.store.records import APPROVE, DECISIONS, DECLINE

LISTS = {"block": DECLINE, "allow": APPROVE}
"""The decision of each list, in order of precedence. Both come before any rule."""

Lists = Mapping[tuple[str, str], Collection[Token]]
"""The values on the lists, by list and field."""


def list_name(list_: str, field: str) -> str:
    return f"{list_} list: {field}"


class Applied(NamedTuple):
    numbers: NDArray[np.uint32]
    """For each transaction, the number of the first rule or list that it met, or 0."""
    matched: dict[int, int]
    """By a rule's or list's number, how many transactions met it, first or not."""


class Overrides:
    """Lists and rules, in the order in which they decide."""

    def __init__(self, vocabulary: Vocabulary, lists: Lists, rules: Sequence[Rule]) -> None:
        listed = [
            (list_name(list_, field), decision, field, tokens)
            for list_, decision in LISTS.items()
            for (name, field), tokens in sorted(lists.items())
            if name == list_ and tokens
        ]
        self._tests = [
            (name, decision, is_among(xxh3_64_digest(name.encode()), field, tokens))
            for name, decision, field, tokens in listed
        ] + [(rule.name, rule.then, as_test(rule, vocabulary)) for rule in rules]
        self.decisions = {name: decision for name, decision, _ in self._tests}
        conditions = [condition for rule in rules for condition in rule.conditions()]
        of_text = [condition for condition in conditions if reads_text(condition, vocabulary)]
        self.text_tests = {key_of(c): as_test(c, vocabulary) for c in of_text}
        """The conditions that cannot be tested once a transaction is masked."""
        for (name, _, field, _), (_, _, test) in zip(listed, self._tests, strict=False):
            if vocabulary.travels_unhashed(field):
                self.text_tests[xxh3_64_digest(name.encode())] = test
        for each in conditions:
            if (
                each.value is not None
                and not each.is_numeric
                and vocabulary.travels_unhashed(each.field)
            ):
                self.text_tests.setdefault(key_of(each), has_its_values(each, vocabulary))
        self.fields = {field for _, _, field, _ in listed}.union(*(c.fields for c in conditions))
        self.raw_fields = {
            f for f in self.fields if f not in vocabulary.entities and not vocabulary.is_computed(f)
        }.union(*(condition.fields for condition in of_text))
        """The fields whose values are needed as they were sent."""

    def __bool__(self) -> bool:
        return bool(self._tests)

    def apply(self, values: FieldValues, decisions: NDArray[np.uint8]) -> Applied:
        """Replace the decisions of the transactions that meet a list or a rule, in place."""
        numbers, matched = np.zeros(values.size, np.uint32), {}
        for name, decision, test in self._tests:
            if count := np.count_nonzero(met := test(values)):
                number, met = override_number(name), met & (numbers == 0)
                numbers[met], decisions[met] = number, DECISIONS.index(decision)
                matched[number] = int(count)
        return Applied(numbers, matched)
