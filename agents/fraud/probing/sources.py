"""Which of the user's own fields each of the model's cells derives from."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from trueward.agents.fraud.features import names
from trueward.agents.fraud.features.dates import AGE
from trueward.agents.fraud.features.field_names import MAX_NAMES_PER_SHARD
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features.rows import category_key, number_key

_OF_AMOUNTS = "sum", "mean", "max", "previous", "vs_mean"


class Source(NamedTuple):
    fields: tuple[str, ...]
    """A change in the cell is put down to the first of these that changed."""
    is_sent: bool = False
    """Whether the cell is that field's own value."""
    is_count: bool = False
    """Whether it counts the payments of its first field in a window."""


def source_of(name: str, settings: FraudSettings) -> Source:
    """Where a feature, named as in rules, comes from. A pause counts as a change of the time."""
    feature = names.find(name, settings)
    if feature is None:
        date = name.removesuffix(AGE)
        return Source((date if date in settings.dates else name,), is_sent=True)
    fields, aggregate = [feature.entity, *feature.fields], feature.aggregate
    own_name = feature.name.removeprefix(feature.entity)
    is_decayed = aggregate == names.REGISTERED
    if (aggregate in _OF_AMOUNTS and not feature.field) or (is_decayed and "amount" in own_name):
        fields.append(settings.amount)
    if aggregate in (names.HOUR, names.WEEKDAY) or (
        "fraud" not in own_name and (feature.window or is_decayed or aggregate == "time_since_last")
    ):
        fields.append(settings.time)
    is_count = aggregate == "count" and feature.filter != names.FRAUD
    return Source(tuple(filter(None, fields)), is_count=is_count)


class Sources(dict[int, Source]):
    """Each cell's source, by its key as a number and as a category."""

    def __init__(self, settings: FraudSettings) -> None:
        self._settings = settings
        self._known: set[str] = set()

    def note(self, cells: Iterable[str]) -> None:
        for cell in sorted(set(cells) - self._known)[: MAX_NAMES_PER_SHARD - len(self._known)]:
            self._known.add(cell)
            source = source_of(names.name_of(cell, self._settings.entities), self._settings)
            self[number_key(cell)] = self[category_key(cell)] = source

    def keys_from(self, fields: Collection[str]) -> set[int]:
        """The number keys of some fields, and of the known cells that derive from them."""
        own = {number_key(names.cell_of(field)) for field in fields}
        own |= {number_key(field + AGE) for field in fields if field in self._settings.dates}
        derived = (k for k, source in self.items() if own & set(map(number_key, source.fields)))
        return own | {key & ~1 for key in derived}
