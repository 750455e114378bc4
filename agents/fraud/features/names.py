"""What the name of a history feature means, and which ones every transaction gets.

A name is an entity, an aggregate and, where they apply, a field, a window and a filter, as in
`card.mean_amount_7d` or `email.distinct_card_1h[status=failed]`.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

from trueward.models.features import cells, registry
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import Rows, folded, number_key
from trueward.streams.durations import DAY, parse_seconds, spell_seconds
from trueward.streams.errors import Refusal
from trueward.streams.personal import kind_of

if TYPE_CHECKING:
    from trueward.agents.fraud.settings import FraudSettings

FRAUD, DECLINED = "fraud", "declined"
HOUR, WEEKDAY, BETWEEN = "hour", "weekday", "between"
REGISTERED = "registered"
"""The aggregate of a feature that `registry` lists, such as a decayed sum."""

_WINDOW = r"_(?P<window>\d+(?:\.\d+)?[smhdw])"
_FORMS = [
    re.compile(form + r"(?: ?\[(?P<filter>.*)\])?", re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<aggregate>count|share|amount|amount_vs_mean|fraud|fraud_share){_WINDOW}",
        rf"(?P<aggregate>sum|mean|max|distinct|linked_fraud)_(?P<field>[^\[]+?){_WINDOW}",
        r"(?P<aggregate>time_since_first|time_since_last)",
        r"(?P<aggregate>new|previous|distance|speed)_(?P<field>[^\[]+?)",
    )
]
_UNMISTAKABLE = _FORMS[:3]
_SHORT_FOR = {"amount": ("sum", ""), "amount_vs_mean": ("vs_mean", "")}
_SHORT_FOR |= {"fraud": ("count", FRAUD), "fraud_share": ("share", FRAUD)}
_OF_THE_TIME = {f"time.{part}": part for part in (HOUR, WEEKDAY)}

# In format 1 these names meant decayed sums. Models and stored rows know a cell only by its key,
# so the decayed sums keep those cells, and the exact windows have others.
_ONCE_DECAYED = "(?:count|amount)_(?:1h|1d|7d|30d)|fraud_(?:7d|30d)|fraud_share_(?:1d|7d)"
_OLD_NAME = re.compile(rf"(.+)\.(exact_|decayed_|)({_ONCE_DECAYED})")
_CELL_OF = {"": "exact_", "decayed_": "", "exact_": "exact_"}
_NAME_OF = {"exact_": "", "": "decayed_", "decayed_": "decayed_"}

_OF_EACH_ENTITY = (
    *("count_1h", "count_1d", "count_7d", "amount_1d", "mean_amount_1d", "max_amount_1d"),
    *("previous_amount", "time_since_first", "fraud_30d", "time_since_last[fraud]"),
)
_PAIRED_ENTITIES = 4


@dataclass(frozen=True)
class Definition:
    """A history feature. The model, rules, look-ups and replay all get it from here."""

    name: str
    aggregate: str
    entity: str = ""
    """The entity's field. For the distance between two places, the first one's latitude."""
    field: str = ""
    """The field that is aggregated. Empty for the amount."""
    window: float = 0.0
    filter: str = ""
    """`FRAUD`, `DECLINED` or `FIELD=VALUE`."""

    @property
    def cell(self) -> str:
        """The name that its cell is stored under."""
        return cell_of(self.name)

    @property
    def fields(self) -> list[str]:
        """The sent fields that it names, beside its entity."""
        filtered, equals, _ = self.filter.partition("=")
        return [field for field in (self.field, equals and filtered) if field]

    def read(self, rows: Rows) -> Floats:
        """Its value in each row, as a count, a sum of money, seconds and so on, or NaN."""
        return self.in_own_units(cells.column(rows, number_key(self.cell)))

    def in_own_units(self, values: Floats) -> Floats:
        if self.aggregate != REGISTERED:
            return cells.as_written(values)
        values = registry.computed_fields([self.entity])[self.cell](values)
        # A cell's logarithm holds six digits, and 60 seconds must not read as 59.99999.
        scale = 10 ** (5 - np.floor(np.log10(np.fmax(np.abs(values), 1e-9))))
        rounded: Floats = np.rint(values * scale) / scale
        return rounded


def cell_of(name: str) -> str:
    old = _OLD_NAME.fullmatch(name)
    return f"{old[1]}.{_CELL_OF[old[2]]}{old[3]}" if old else name


def name_of(cell: str, entities: Collection[str]) -> str:
    """What a cell is called in rules and look-ups."""
    old = _OLD_NAME.fullmatch(cell)
    return f"{old[1]}.{_NAME_OF[old[2]]}{old[3]}" if old and old[1] in entities else cell


def parse(name: str, settings: "FraudSettings") -> Definition | None:
    """The history feature of a name, or None. Raises a `Refusal` if the name is a faulty one."""
    name = name.strip()
    if part := _OF_THE_TIME.get(folded(name)):
        return Definition(folded(name), part)
    if name in registry.TRANSACTION_FEATURES:
        return Definition(name, REGISTERED)
    places = places_of(settings)
    for first, second in ((a, b) for a in places for b in places if a != b):
        if folded(name) == folded(spelled := f"{first}.distance_{second}"):
            return Definition(spelled, BETWEEN, first, second)
    for owner, feature in _splits(name):
        if entity := _spelled(owner, settings.entities):
            if cell_of(spelled := f"{entity}.{folded(feature)}") in registry.history_fields(
                [entity]
            ):
                return Definition(spelled, REGISTERED, entity)
            if match := _match(feature, _FORMS):
                return _checked(name, _define(entity, match, settings), settings)
    for owner, feature in _splits(name):
        if _match(feature, _UNMISTAKABLE) or cell_of(name) in registry.history_fields([owner]):
            raise Refusal(name, f"has no history to read, because {owner!r} is not an entity")
    return None


def find(name: str, settings: "FraudSettings") -> Definition | None:
    """`parse` for a stored name, giving None if today's settings make it faulty."""
    try:
        return parse(name, settings)
    except Refusal:
        return None


def history_in(settings: "FraudSettings", cell: str) -> Definition | None:
    """The history feature that a stored cell holds, if it holds one."""
    found = find(name_of(cell, settings.entities), settings)
    return None if cell in registry.TRANSACTION_FEATURES else found


def draws_on_history(name: str, entities: Collection[str]) -> bool:
    """Whether a name could be that of a history feature of these entities, under any settings."""
    return number_key(name) in map(number_key, registry.history_fields(entities)) or any(
        _spelled(owner, entities) and _match(folded(feature).removeprefix("exact_"), _FORMS)
        for owner, feature in _splits(name)
    )


def default_names(settings: "FraudSettings") -> list[str]:
    """The features that the model gets: those that come unasked, and the setting `features`."""
    return [definition.name for definition in model_features(settings)]


def model_features(settings: "FraudSettings") -> list[Definition]:
    entities, places = settings.entities, list(places_of(settings))
    names = [name_of(cell, entities) for cell in registry.computed_fields(entities)]
    names += [f"{entity}.{feature}" for entity in entities for feature in _OF_EACH_ENTITY]
    for first, second in product(entities[:1], entities[1:_PAIRED_ENTITIES]):
        names += [f"{first}.distinct_{second}_30d", f"{second}.distinct_{first}_30d"]
        names.append(f"{first}.new_{second}")
    names += [f"{first}.distance_{second}" for first, second in combinations(places, 2)]
    names += [
        f"{e}.{a}_{lat}" for e in entities[:1] for lat in places for a in ("distance", "speed")
    ]
    names += _OF_THE_TIME if entities else ()
    # A short retention leaves out the defaults that would look further back.
    lasting = settings.model_copy(update={"retention": 30 * DAY})
    found = [d for name in names if (d := parse(name, lasting)) and d.window <= settings.retention]
    found += [d for name in settings.features if (d := parse(name, settings))]
    return list({folded(definition.name): definition for definition in found}.values())


def check(settings: "FraudSettings") -> None:
    """Raises a refusal if `coordinates` or `features` is faulty."""
    taken = [*settings.never_features, *settings.entities, *settings.ignore, *settings.personal]
    taken += [*settings.categorical, *settings.dates]
    for pair in settings.coordinates:
        fields = [field.strip() for field in pair.split(",")]
        if len(fields) != 2 or not all(fields):
            raise Refusal("coordinates", f"{pair!r} is not two fields, as in 'lat,lon'")
        for field in fields:
            if _spelled(field, taken):
                raise Refusal("coordinates", f"{field!r} already has another role")
            taken.append(field)
    for name in settings.features:
        if not parse(name, settings):
            raise Refusal(name, "is not a history feature, such as card.count_5m")


def places_of(settings: "FraudSettings") -> dict[str, str]:
    """Each pair of coordinates, as the longitude's field by the latitude's."""
    pairs = (pair.partition(",") for pair in settings.coordinates)
    return {latitude.strip(): longitude.strip() for latitude, _, longitude in pairs}


def _splits(name: str) -> list[tuple[str, str]]:
    """Each way to split a name into an entity and the rest, the longest entity first."""
    dots = [i for i, character in enumerate(name.partition("[")[0]) if character == "." and i]
    return [(name[:i], name[i + 1 :]) for i in reversed(dots)]


def _spelled(name: str, known: Iterable[str]) -> str | None:
    return next((each for each in known if folded(each) == folded(name)), None)


def _match(feature: str, forms: list[re.Pattern[str]]) -> dict[str, Any] | None:
    return next((match.groupdict() for form in forms if (match := form.fullmatch(feature))), None)


def _define(entity: str, match: dict[str, Any], settings: "FraudSettings") -> Definition:
    word, window = match["aggregate"].lower(), (match.get("window") or "").lower()
    field, filter_ = (match.get("field") or "").strip(), match["filter"]
    field = _spelled(field, [*settings.entities, *places_of(settings)]) or field
    name = f"{entity}." + "_".join(part for part in (word, field, window) if part)
    aggregate, implied = _SHORT_FOR.get(word, (word, ""))
    if filter_ is not None:
        filtered, equals, value = (part.strip() for part in filter_.partition("="))
        filter_ = f"{filtered}={value}" if equals else folded(filtered)
        name += f"[{filter_}]"
        if implied:
            raise Refusal(name, "already counts only fraud, and can have no other filter")
        if not (filtered and value if equals else filter_ in (FRAUD, DECLINED)):
            raise Refusal(name, "a filter is [fraud], [declined] or [FIELD=VALUE]")
    try:
        seconds = parse_seconds(window) if window else 0.0
    except ValueError:
        raise Refusal(name, "its window must be longer than zero") from None
    field = "" if _spelled(field, ("amount", settings.amount)) else field
    return Definition(name, aggregate, entity, field, seconds, filter_ or implied)


def _checked(name: str, definition: Definition, settings: "FraudSettings") -> Definition:
    aggregate, field = definition.aggregate, definition.field
    hashed = {*settings.entities, *settings.personal}
    filtered, equals, value = definition.filter.partition("=")
    dropped = {*settings.never_features, *settings.ignore} - hashed
    causes = {
        f"its window is longer than retention, {spell_seconds(settings.retention)}": (
            definition.window > settings.retention
        ),
        "it names a field that is ignored or never a feature": any(
            _spelled(each, dropped) for each in definition.fields
        ),
        f"{filtered!r} is kept only as a hash, so no filter can name its value": (
            equals and (_spelled(filtered, hashed) or kind_of(filtered, value))
        ),
        f"{field!r} is not a number": aggregate in ("sum", "mean", "max", "previous")
        and _spelled(field, hashed | settings.categorical),
        f"{field!r} is the entity itself": field == definition.entity,
        f"{field!r} is not an entity": aggregate == "linked_fraud"
        and field not in settings.entities,
        f"{field!r} is not the latitude of a pair in `coordinates`": (
            aggregate in ("distance", "speed") and field not in places_of(settings)
        ),
        "a share needs a filter, such as [declined]": aggregate == "share" and not filtered,
    }
    for cause, applies in causes.items():
        if applies:
            raise Refusal(name, cause)
    return definition
