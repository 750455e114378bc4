"""What the names and values in a rule or a list mean."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any

from trueward.agents.fraud.features import names
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.features.values import MASK_PREFIX
from trueward.agents.fraud.policy.schema import ORDERINGS, SCORE_FIELD, Condition, Rule
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features.rows import folded
from trueward.streams.errors import Refusal
from trueward.streams.events import read_text
from trueward.streams.nesting import path_key
from trueward.streams.personal import HIDDEN, kind_of

Token = int | str | None
"""A value as it is compared: a keyed hash, or text with no case. None is a gap."""

_AS_NUMBERS = {"true": "1", "false": "0"}


class Vocabulary:
    """Checks, spells and hashes the fields and values of rules and lists, by the settings."""

    def __init__(self, settings: FraudSettings, reader: TransactionReader) -> None:
        self.entities = settings.entities
        self.definition = lru_cache(2**12)(partial(names.find, settings=settings))
        self._settings = settings
        self._unseen = settings.never_features
        self._categorical = settings.categorical
        self._amount = settings.amount
        self._reader = reader

    def is_computed(self, field: str) -> bool:
        return field == SCORE_FIELD or self.definition(field) is not None

    def field(self, name: str) -> str:
        if (field := self.spelled(name)) in self._unseen or self._reader.roles.is_ignored(name):
            raise Refusal(name, "is ignored or never a feature, so no rule or list can use it")
        return field

    def spelled(self, name: str) -> str:
        return self._reader.spelled(name)

    def stored(self, field: str, value: object) -> str:
        """A value as text, or as its keyed hash if it is an entity's or personal."""
        if (text := self._reader.stored(field, value)) is None:
            raise Refusal(field, "a value is empty")
        return text

    def refuse_unhashed(self, field: str, value: object) -> None:
        """Refuse a personal value if there is no entity key, since it would be stored in clear."""
        if self.travels_unhashed(field) and kind_of(field, value):
            raise Refusal(
                field,
                "a personal value is stored only as a keyed hash, and this service has no key; "
                "set TRUEWARD_ENTITY_KEY to one lasting secret for every worker, and restart them",
            )

    def token(self, field: str, value: object) -> Token:
        if not isinstance(token := self._reader.token(field, value), str):
            return token
        text = token.casefold()
        return text if field in self._categorical else _AS_NUMBERS.get(text, text)

    def former_tokens(self, field: str, value: object) -> list[Token]:
        """The tokens under which format 1 may have stored an entity's value."""
        hashes = self._reader.former_hashes(field, value) if field in self.entities else []
        return [int.from_bytes(hashed, "little") for hashed in hashes]

    def text(self, field: str, value: object) -> str | None:
        """A value's normal form, with no case. None if it is a gap, or only its hash is known."""
        if isinstance(value, str) and (value.startswith(MASK_PREFIX) or value == HIDDEN):
            return None
        text = self._reader.normal(field, value)
        return text and text.casefold()

    def travels_unhashed(self, field: str) -> bool:
        """Whether a field's personal values get no hash, so that only their masked form is kept."""
        return not (self._reader.has_key or field in self.entities or self.is_computed(field))

    def is_code(self, field: str) -> bool:
        """Whether a field's digits are a name, and not a quantity."""
        return field in self._categorical or field in self.entities

    def checked_and_hashed(self, rules: Sequence[Rule]) -> list[Rule]:
        if len({rule.number for rule in rules}) < len(rules):
            raise Refusal("rules", "each needs a name of its own")
        for rule in rules:
            for condition in rule.conditions():
                self._check(condition)
        return self.respelled(rules)

    def respelled(self, rules: Sequence[Rule]) -> list[Rule]:
        """The rules with fields as the settings spell them, and personal values hashed."""
        return [rule.mapped(self._respell) for rule in rules]

    def warnings(self, fields: Iterable[str], seen: Collection[str]) -> list[str]:
        """A warning for each of `fields` that no transaction has had.

        `seen` are those that any has.
        """
        sent = (name for name in seen if not names.draws_on_history(name, self.entities))
        computed = *names.default_names(self._settings), SCORE_FIELD
        known = {folded(name): name for name in (*sent, *self.entities, *computed)}
        fields = [each for f in fields for each in getattr(self.definition(f), "fields", [f])]
        offered = known | {folded(self._amount): self._amount}
        had = set(map(path_key, known if seen else offered))
        offered.setdefault("amount", self._amount)
        return [
            f"no transaction has had the field {field!r}{_nearest(field, offered)}"
            for field in dict.fromkeys(fields)
            if path_key(field) not in had and not self.is_computed(field)
        ]

    def _check(self, condition: Condition) -> None:
        fields = list(map(self.field, condition.fields))
        for field in fields:
            names.parse(field, self._settings)
            if field in self.entities and condition.op in ORDERINGS:
                raise Refusal(field, "is an entity, and its hashes have no order")
        if condition.value is None:
            return
        if self.is_computed(field) and not condition.is_numeric:
            raise Refusal(field, "is a number, and can be compared only with numbers")
        read = read_text if condition.is_pattern else self.token
        if any(read(field, value) is None for value in condition.values):
            raise Refusal(field, "a value is empty or means a gap; use 'missing' or 'present'")

    def _respell(self, condition: Condition) -> Condition:
        field, value = self.spelled(condition.field), condition.value
        if condition.is_exact and not self.is_computed(field):
            masks: Any = [self.stored(field, each) for each in condition.values]
            if any(mask.startswith(MASK_PREFIX) for mask in masks):
                value = masks if isinstance(value, list) else masks[0]
        other = condition.other and self.spelled(condition.other)
        return condition.model_copy(update={"field": field, "value": value, "other": other})


def _nearest(name: str, known: dict[str, str]) -> str:
    """A "did you mean" for a name, or nothing. `known` has the names by their folded form."""
    name = folded(name)
    close = [path for path in sorted(known, key=len) if f".{name}." in f".{path}."]
    close += get_close_matches(name, known, 1)
    return f"; did you mean {known[close[0]]!r}?" if close else ""
