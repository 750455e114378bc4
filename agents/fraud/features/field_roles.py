"""Finds, among an event's fields, those that the settings name."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from trueward.agents.fraud.features.encoding import TWO_SPELLINGS
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings, parts_of
from trueward.streams.errors import Refusal
from trueward.streams.nesting import Nesting, is_inside, parents_of, path_key
from trueward.streams.personal import redacted

_SUMS = "value", "amount", "total", "cents"


class _Plan(NamedTuple):
    respelled: dict[str, str]
    """The settings' spelling of each name that has another in the event."""
    not_features: tuple[str, ...]


class FieldRoles:
    """Matches an event's fields to roles, in any case, with `items.sku` for `items.0.sku`.

    Attributes:
        parts: The fields that each entity is made of.
        hashed: The entities and their parts.
    """

    def __init__(self, settings: FraudSettings) -> None:
        self.id, self.time, self.amount = settings.id, settings.time, settings.amount
        self.dates = sorted(settings.dates)
        whole = (self.id, self.time, self.amount, *settings.entities, *self.dates)
        others = sorted(settings.categorical | settings.personal | settings.ignore)
        parts = [part for entity in settings.entities for part in parts_of(entity)]
        self._spellings = {path_key(name): name for name in reversed((*whole, *others, *parts))}
        self.parts = {e: list(map(self.spelled, parts_of(e))) for e in settings.entities}
        self.hashed = list(dict.fromkeys([*settings.entities, *map(self.spelled, parts)]))
        single = (self.time, *self.hashed, *self.dates)
        self.nesting = Nesting(self.id, single, (*NEVER_FEATURES, *settings.ignore), self.amount)
        self._apart = {*settings.never_features, *settings.entities, *self.dates}
        self._named = {*whole, *settings.categorical, *settings.personal}
        self._ignored = set(map(path_key, settings.ignore))
        self._summarised = {path_key(name) for name in self._apart if "." in name}
        self._plan = lru_cache(maxsize=256)(self._make_plan)

    def spelled(self, name: str) -> str:
        """A field's name as the settings spell it, if they name it."""
        spelling = self._spellings.get(path_key(name), name)
        return name if spelling in NEVER_FEATURES else spelling

    def is_ignored(self, name: str) -> bool:
        """Whether it is, or is inside, a field that the settings ignore."""
        return self.spelled(name) not in self._named and is_inside(name, self._ignored)

    def split(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Leave only the features in `fields`, and return the rest, in the settings' spelling."""
        respelled, not_features = self._plan(tuple(fields))
        for name, spelling in respelled.items():
            fields[spelling] = fields.pop(name)
        return {name: fields.pop(name) for name in not_features}

    def refuse_parts_of_amount(self, names: tuple[str, ...]) -> None:
        """Refuse an amount that is an object, which would pass for a gap and escape every rule."""
        if inside := [n for n in _inside(self.amount, names) if not self.is_ignored(n)]:
            likeliest = min(inside, key=lambda name: not name.lower().endswith(_SUMS))
            advice = f"name the number in it, as in --amount {redacted(likeliest)}"
            raise Refusal(self.amount, f"is an object; {advice}")

    def _make_plan(self, names: tuple[str, ...]) -> _Plan:
        spellings, seen = list(map(self.spelled, names)), set()
        for name in spellings:
            if name in seen and not self.is_ignored(name):
                raise Refusal(name, TWO_SPELLINGS)
            seen.add(name)
        if self.amount not in seen:
            self.refuse_parts_of_amount(names)
        return _Plan(
            {name: new for name, new in zip(names, spellings, strict=True) if name != new},
            tuple(name for name in dict.fromkeys(spellings) if not self._is_feature(name)),
        )

    def _is_feature(self, name: str) -> bool:
        if name in self._apart or self.is_ignored(name):
            return False
        # The sum of a list's one entity is that entity. A name may itself be an e-mail address.
        summarised, _, summary = path_key(name).rpartition(".")
        gives_away = summary in ("sum", "max", "distinct") and summarised in self._summarised
        return (not gives_away or name in self._named) and redacted(name) == name


def find(names: Iterable[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each name, in whatever spelling the fields have it. None if they lack it."""
    names = tuple(names)
    if all(map(fields.__contains__, names)):
        return {name: fields[name] for name in names}
    spellings = _by_key(tuple(fields))
    return {name: fields.get(spellings.get(path_key(name), name)) for name in names}


@lru_cache(maxsize=256)
def _inside(path: str, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if path_key(path) in parents_of(name)]


@lru_cache(maxsize=256)
def _by_key(names: tuple[str, ...]) -> dict[str, str]:
    return {path_key(name): name for name in names}
