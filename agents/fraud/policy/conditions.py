"""Tests a rule's conditions on a whole batch at once."""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from trueward.agents.fraud.features.values import read_number
from trueward.agents.fraud.policy.networks import Networks
from trueward.agents.fraud.policy.schema import (
    IN_NETWORK,
    ORDERINGS,
    SCORE_FIELD,
    STARTS_WITH,
    AllOf,
    AnyOf,
    Condition,
    Rule,
)
from trueward.agents.fraud.policy.vocabulary import Token, Vocabulary
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import Rows
from trueward.streams.columnar import dictionary_encoded

Flags = NDArray[np.bool_]
Test = Callable[["FieldValues"], Flags]

ATTACHED = "\0attached"
"""The raw field that holds what `met_before_masking` gave. No rule can name it."""

_EXACT = 2**53  # Longer numbers lose digits as floats.
_SEPARATORS = str.maketrans("", "", " ()")
_COMPARE = dict(zip(ORDERINGS, (operator.lt, operator.le, operator.gt, operator.ge), strict=True))


class FieldValues:
    """A batch's fields, each read when a condition first asks for it."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        raw: Mapping[str, list[Any]],
        entities: NDArray[np.uint64],
        rows: Rows,
        scores: Floats,
        former: NDArray[np.uint64] | None = None,
    ) -> None:
        """`former` has the hashes under which format 1 would have listed the entities."""
        self._former = former if former is not None and former.any() else None
        self.size = rows.size
        self.raw = raw
        self._vocabulary, self._entities = vocabulary, entities
        self._rows, self._scores = rows, scores
        self._read: dict[tuple[str, str], Any] = {}

    def numbers(self, field: str) -> Floats:
        numbers: Floats = self._once(self._numbers, field)
        return numbers

    def texts(self, field: str) -> list[str | None]:
        texts: list[str | None] = self._once(self._texts, field)
        return texts

    def among(self, field: str, tokens: Collection[Token]) -> Flags:
        found = map(tokens.__contains__, self._once(self._tokens, field))
        met = np.fromiter(found, np.bool_, self.size)
        if self._former is not None and field in (entities := self._vocabulary.entities):
            former = self._former[:, entities.index(field)]
            met |= [each in tokens for each in former.tolist()]
        return met

    @cached_property
    def attached(self) -> dict[bytes, list[int]]:
        """The rows that have each attachment. Most have none."""
        rows: dict[bytes, list[int]] = {}
        for row, keys in enumerate(self.raw.get(ATTACHED, ())):
            if keys:
                rows.setdefault(keys, []).append(row)
        return rows

    def _once(self, read: Callable[[str], Any], field: str) -> Any:
        if (key := (read.__name__, field)) not in self._read:
            self._read[key] = read(field)
        return self._read[key]

    def _numbers(self, field: str) -> Floats:
        if field == SCORE_FIELD:
            return self._scores
        if definition := self._vocabulary.definition(field):
            return definition.read(self._rows)
        values = self.raw[field]
        if str not in map(type, values):
            with suppress(OverflowError):
                return np.array(values, np.float64)
        return np.array([read_number(field, value) for value in values], np.float64)

    def _texts(self, field: str) -> list[str | None]:
        return dictionary_encoded(self.raw[field]).read(partial(self._vocabulary.text, field))

    def _tokens(self, field: str) -> list[Token]:
        vocabulary = self._vocabulary
        if field in vocabulary.entities:
            hashes = self._entities[:, vocabulary.entities.index(field)].tolist()
            return [each or None for each in hashes]
        if vocabulary.is_computed(field):
            return [None if math.isnan(number) else "" for number in self.numbers(field).tolist()]
        return dictionary_encoded(self.raw[field]).read(partial(vocabulary.token, field))


def as_test(clause: Rule | AnyOf | AllOf | Condition, vocabulary: Vocabulary) -> Test:
    """Compile a rule or part of one into a test of a batch. A gap meets only `missing`."""
    if not isinstance(clause, Condition):
        parts: list[Any] = clause.parts
        tests = [as_test(part, vocabulary) for part in parts]
        join = np.logical_or if isinstance(clause, AnyOf) else np.logical_and
        return lambda values: join.reduce([test(values) for test in tests])
    if reads_text(clause, vocabulary):
        return partial(_with_attached, key_of(clause), _text_test(clause, vocabulary))
    field, other, op = clause.field, clause.other, clause.op
    if op in ORDERINGS and not set(clause.fields).isdisjoint(vocabulary.entities):
        # The rule is from before its field was an entity.
        return lambda values: np.zeros(values.size, np.bool_)
    if other:
        times = 1 if clause.times is None else clause.times
        return lambda values: _compare(op, values.numbers(field), times * values.numbers(other))
    if op in ORDERINGS:
        return lambda values: _COMPARE[op](values.numbers(field), clause.values[0])
    if clause.is_numeric and field not in vocabulary.entities:
        return partial(_or_opposite, clause, lambda v: np.isin(v.numbers(field), clause.values))
    return partial(_or_opposite, clause, has_its_values(clause, vocabulary))


def has_its_values(condition: Condition, vocabulary: Vocabulary) -> Test:
    tokens = {vocabulary.token(condition.field, value) for value in condition.values}
    if condition.value is not None:
        tokens.discard(None)  # A stored rule may name a word that now means a gap.
    return is_among(key_of(condition), condition.field, tokens)


def is_among(key: bytes, field: str, tokens: Collection[Token]) -> Test:
    return partial(_with_attached, key, lambda values: values.among(field, tokens))


def reads_text(condition: Condition, vocabulary: Vocabulary) -> bool:
    """Whether it needs values as they were sent, for which no hash can stand in."""
    if condition.other and condition.op not in ORDERINGS:
        return not any(map(vocabulary.is_computed, condition.fields))
    return condition.is_pattern


def met_before_masking(tests: Mapping[bytes, Test], values: FieldValues) -> list[bytes]:
    """For each transaction, the keys of those conditions that it meets.

    A transaction goes to another worker with its personal values hashed. This goes with it.
    """
    met = [b""] * values.size
    for key, test in tests.items():
        for i in np.flatnonzero(test(values)).tolist():
            met[i] += key
    return met


def _with_attached(key: bytes, test: Test, values: FieldValues) -> Flags:
    met = test(values)
    for keys, rows in values.attached.items():
        if key in keys:
            met[rows] = True
    return met


def key_of(condition: Condition) -> bytes:
    return xxh3_64_digest(condition.model_dump_json().encode())


def _or_opposite(condition: Condition, test: Test, values: FieldValues) -> Flags:
    if condition.op in ("!=", "not in", "present"):
        return ~(test(values) | values.among(condition.field, {None}))
    return test(values)


def _compare(op: str, left: Floats, right: Floats) -> Flags:
    met: Flags
    if op == "!=":
        met = (left < right) | (left > right)
    else:
        met = _COMPARE.get(op, operator.eq)(left, right)
    return met


def _text_test(condition: Condition, vocabulary: Vocabulary) -> Test:
    wanted = not condition.op.startswith(("not ", "!="))
    matches = _same_value(condition, vocabulary) if condition.other else _pattern(condition)

    def test(values: FieldValues) -> Flags:
        remembered = cache(lambda texts: None not in texts and matches(*texts) == wanted)
        rows = zip(*map(values.texts, condition.fields), strict=True)
        return np.fromiter(map(remembered, rows), np.bool_, values.size)

    return test


def _same_value(condition: Condition, vocabulary: Vocabulary) -> Callable[..., bool]:
    if any(map(vocabulary.is_code, condition.fields)):
        return operator.eq
    return lambda a, b: a == b or -_EXACT < read_number("", a) == read_number("", b) < _EXACT


def _pattern(condition: Condition) -> Callable[..., bool]:
    patterns = tuple(str(value).casefold() for value in condition.values)
    if condition.op.endswith(IN_NETWORK):
        return Networks(patterns).__contains__
    # The normal form of a card, account or phone number has no spaces.
    patterns += tuple(p.translate(_SEPARATORS) for p in patterns if any(map(str.isdigit, p)))
    if condition.op.endswith(STARTS_WITH):
        return lambda text: text.startswith(patterns)
    return lambda text: text.endswith(patterns)
