"""Applies rules and lists to a batch."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.encoding import read_number
from trueward.agents.fraud.features.transactions import TransactionReader, Transactions
from trueward.agents.fraud.policy.schema import ORDERINGS, SCORE_FIELD, Condition, Rule
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.agents.fraud.store.records import APPROVE, DECISIONS, DECLINE
from trueward.models.features import cells, registry
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import Rows, number_key
from trueward.streams.errors import Refusal
from trueward.streams.events import read_text

LISTS = {"block": DECLINE, "allow": APPROVE}
"""In order of precedence. Both come before any rule."""

Token = int | str | None
"""A value as it is compared: an entity's hash, or text with no case. None is a gap."""
Lists = Mapping[tuple[str, str], set[Token]]
"""By list and field."""
Flags = NDArray[np.bool_]

_AS_NUMBERS = {"true": "1", "false": "0"}
_COMPARE = dict(zip(ORDERINGS, (operator.lt, operator.le, operator.gt, operator.ge), strict=True))


def override_number(name: str) -> int:
    """What a record keeps of the rule or list that decided it. 0 is for none."""
    return crc32(name.encode()) or 1


def list_name(list_: str, field: str) -> str:
    return f"{list_} list: {field}"


class Vocabulary:
    """What the names and values in a rule or list mean."""

    def __init__(self, settings: FraudSettings, reader: TransactionReader) -> None:
        self.entities = settings.entities
        self.computed = registry.computed_fields(settings.entities)
        self._unseen = {*NEVER_FEATURES, *settings.ignore}
        self._categorical = settings.categorical
        self._reader = reader

    def is_computed(self, field: str) -> bool:
        return field == SCORE_FIELD or field in self.computed

    def field(self, name: str) -> str:
        if (field := self.spelled(name)) in self._unseen:
            raise Refusal(name, "is ignored or never a feature, so no rule or list can use it")
        return field

    def spelled(self, name: str) -> str:
        return self._reader.spelled(name)

    def stored(self, field: str, value: object) -> str:
        """A value as text, or for an entity as its keyed hash."""
        if (text := read_text(field, value)) is None:
            raise Refusal(field, "a value is empty")
        return self._reader.mask(field, text) if field in self.entities else text

    def token(self, field: str, value: object) -> Token:
        if field in self.entities:
            return int.from_bytes(self._reader.hash(field, value), "little") or None
        if (text := read_text(field, value)) is None:
            return None
        text = text.casefold()
        return text if field in self._categorical else _AS_NUMBERS.get(text, text)

    def checked_and_hashed(self, rules: Sequence[Rule]) -> list[Rule]:
        if len({override_number(rule.name) for rule in rules}) < len(rules):
            raise Refusal("rules", "each needs a name of its own")
        for rule in rules:
            for condition in rule.when:
                self._check(condition)
        return self.respelled(rules)

    def respelled(self, rules: Sequence[Rule]) -> list[Rule]:
        """With fields as the settings spell them, and entities' values hashed."""
        return [r.model_copy(update={"when": list(map(self._respell, r.when))}) for r in rules]

    def _check(self, condition: Condition) -> None:
        field = self.field(condition.field)
        entity = field.rpartition(".")[0]
        if entity and field in registry.history_fields([entity]) and field not in self.computed:
            raise Refusal(field, f"has no history to read, because {entity!r} is not an entity")
        if condition.value is None:
            return
        if self.is_computed(field) and not condition.is_numeric:
            raise Refusal(field, "is a number, and can be compared only with numbers")
        if field in self.entities and condition.op in ORDERINGS:
            raise Refusal(field, "is an entity, and its hashes have no order")
        if any(read_text(field, value) is None for value in condition.values):
            raise Refusal(field, "a value is empty; test for a gap with 'missing' or 'present'")

    def _respell(self, condition: Condition) -> Condition:
        field, value = self.spelled(condition.field), condition.value
        if value is not None and field in self.entities and condition.op not in ORDERINGS:
            masks: Any = [self.stored(field, each) for each in condition.values]
            value = masks if isinstance(value, list) else masks[0]
        return condition.model_copy(update={"field": field, "value": value})


class FieldValues:
    """A batch's fields, each read when a rule first asks for it."""

    def __init__(
        self, vocabulary: Vocabulary, batch: Transactions, rows: Rows, scores: Floats
    ) -> None:
        self.size = rows.size
        self._vocabulary, self._batch, self._rows, self._scores = vocabulary, batch, rows, scores
        self._known_numbers: dict[str, Floats] = {}
        self._known_tokens: dict[str, list[Token]] = {}

    def numbers(self, field: str) -> Floats:
        if field not in self._known_numbers:
            self._known_numbers[field] = self._numbers(field)
        return self._known_numbers[field]

    def among(self, field: str, tokens: set[Token]) -> Flags:
        if field not in self._known_tokens:
            self._known_tokens[field] = self._tokens(field)
        return np.fromiter(map(tokens.__contains__, self._known_tokens[field]), np.bool_, self.size)

    def _numbers(self, field: str) -> Floats:
        if field == SCORE_FIELD:
            return self._scores
        if in_own_units := self._vocabulary.computed.get(field):
            return in_own_units(cells.column(self._rows, number_key(field)))
        values = self._batch.raw[field]
        with suppress(ValueError, OverflowError):
            return np.array(values, np.float64)
        return np.array([read_number(field, value) for value in values], np.float64)

    def _tokens(self, field: str) -> list[Token]:
        vocabulary = self._vocabulary
        if field in vocabulary.entities:
            hashes = self._batch.entities[:, vocabulary.entities.index(field)].tolist()
            return [each or None for each in hashes]
        if vocabulary.is_computed(field):
            return [None if math.isnan(number) else "" for number in self.numbers(field).tolist()]
        return [vocabulary.token(field, value) for value in self._batch.raw[field]]


class Overrides:
    def __init__(self, vocabulary: Vocabulary, lists: Lists, rules: Sequence[Rule]) -> None:
        self._vocabulary = vocabulary
        self._lists = [
            (list_, field, tokens)
            for list_ in LISTS
            for (name, field), tokens in sorted(lists.items())
            if name == list_ and tokens
        ]
        self._rules = [(rule, [(c, self._wanted(c)) for c in rule.when]) for rule in rules]

    def __bool__(self) -> bool:
        return bool(self._lists or self._rules)

    @property
    def fields(self) -> set[str]:
        """Those that must be kept as they were sent."""
        named = {field for _, field, _ in self._lists}
        named.update(c.field for rule, _ in self._rules for c in rule.when)
        return {
            f
            for f in named
            if f not in self._vocabulary.entities and not self._vocabulary.is_computed(f)
        }

    def apply(self, fields: FieldValues, decisions: NDArray[np.uint8]) -> NDArray[np.uint32]:
        """Change decisions in place. Returns the number of the first override that each met."""
        numbers = np.zeros(fields.size, np.uint32)
        for name, decision, met in self._matches(fields):
            if (met := met & (numbers == 0)).any():
                numbers[met], decisions[met] = override_number(name), DECISIONS.index(decision)
        return numbers

    def _matches(self, fields: FieldValues) -> Iterable[tuple[str, str, Flags]]:
        for list_, field, tokens in self._lists:
            yield list_name(list_, field), LISTS[list_], fields.among(field, tokens)
        for rule, conditions in self._rules:
            met = [_holds(condition, wanted, fields) for condition, wanted in conditions]
            yield rule.name, rule.then, np.logical_and.reduce(met)

    def _wanted(self, condition: Condition) -> set[Token] | None:
        """The tokens to look for, unless the comparison is of numbers."""
        if condition.is_numeric and condition.field not in self._vocabulary.entities:
            return None
        if condition.op in ORDERINGS:  # The rule is from before its field was an entity.
            return set()
        return {self._vocabulary.token(condition.field, value) for value in condition.values}


def _holds(condition: Condition, wanted: set[Token] | None, fields: FieldValues) -> Flags:
    """A gap meets no condition but `missing`."""
    field, op = condition.field, condition.op
    met: Flags
    if wanted is not None:
        met = fields.among(field, wanted)
    elif op in ORDERINGS:
        met = _COMPARE[op](fields.numbers(field), condition.values[0])
    else:
        met = np.isin(fields.numbers(field), condition.values)
    return ~(met | fields.among(field, {None})) if op in ("!=", "not in", "present") else met
