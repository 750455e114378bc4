"""Turns feature definitions into the series that entities keep, and the queries that read them."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features import names
from trueward.agents.fraud.features.encoding import FieldReaders, encode_columns
from trueward.agents.fraud.features.names import DECLINED, FRAUD, Definition
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features import aggregates, cells, series
from trueward.models.features.aggregates import AGGREGATES, Floats, Hashes
from trueward.models.features.rows import Rows, folded, number_key
from trueward.models.features.series import EARLIEST, EVENTS, LATEST, VALUES, Items
from trueward.streams.durations import DAY

Counts = NDArray[np.int8] | NDArray[np.bool_] | int

_KINDS = dict.fromkeys(("distinct", "new", "linked_fraud"), VALUES)
_KINDS |= {"time_since_first": EARLIEST, "distance": LATEST, "speed": LATEST}
_BUILT_IN_FILTERS = "", FRAUD, DECLINED
_THURSDAY = 3  # The weekday of time zero, with Monday as 0.


class Events(NamedTuple):
    """Transactions, new or stored, as history takes them."""

    ids: Sequence[bytes]
    times: Floats
    rows: Rows
    entities: Hashes


class Fields(NamedTuple):
    """What a plan reads of some events. Numbers and hashes have a column for each of its fields."""

    tags: NDArray[np.uint32]
    times: Floats
    numbers: Floats
    hashes: Hashes


class _Series(NamedTuple):
    entity: str
    kind: int
    field: str = ""
    filter: str = ""
    is_hashed: bool = False
    """Whether the field is an entity. Its values from before it was one were hashed otherwise."""

    @property
    def key(self) -> int:
        """A number for the series that is the same in every run. It is 0 for all amounts."""
        name = f"{self.field}[{self.filter}]" if self.filter else self.field
        return crc32(folded(name).encode(), self.is_hashed) & ~series.KIND_BITS | self.kind


class _Query(NamedTuple):
    of: _Series
    window: float
    aggregate: str


def _always_kept(settings: FraudSettings) -> list[_Series]:
    """The series kept even if nothing reads them, so that a new rule finds its past at once."""
    entities, places = settings.entities, names.places_of(settings)
    return [
        *(_Series(entity, EVENTS, "", only) for entity in entities for only in _BUILT_IN_FILTERS),
        *(_Series(entity, EARLIEST) for entity in entities),
        *(_Series(entity, LATEST, latitude) for entity in entities[:1] for latitude in places),
    ]


class Plan:
    """How to work out some features.

    Attributes:
        columns: Each series of each entity field, as the kernels take them.
        series: A lasting name for each column.
        queries: What to read from those.
        counts_declines: Whether a feature depends on earlier decisions.
    """

    def __init__(self, definitions: Sequence[Definition], settings: FraudSettings) -> None:
        self._definitions, self._settings = definitions, settings
        self._places = places = names.places_of(settings)
        entities = settings.entities
        self._series = {(of.entity, of.key): of for of in _always_kept(settings)}
        asked = list(map(self._queries_of, definitions))
        by_series: dict[_Series, set[_Query]] = {of: set() for of in self._series.values()}
        for query in chain(*asked):
            by_series[query.of].add(query)

        self._filters = list(dict.fromkeys([*_BUILT_IN_FILTERS, *(s.filter for s in by_series)]))
        sent = [f for s in by_series for f in (s.field, _filtered(s.filter)) if f not in entities]
        sent = ["", *places, *places.values(), *sent]
        self._fields = [*entities, *dict.fromkeys(sent)]
        self._keys = np.array([number_key(f or settings.amount) for f in dict.fromkeys(sent)], "u4")
        self._wanted = [self._hashes_of(filter_) for filter_ in self._filters[3:]]

        self.series = [f"{of.entity}:{of.key:08x}" for of in by_series]
        queries: list[_Query] = []
        self.columns = np.zeros(len(by_series), aggregates.COLUMN)
        for j, (of, theirs) in enumerate(by_series.items()):
            self.columns[j] = (
                of.key,
                entities.index(of.entity),
                self._fields.index(of.field),
                self._fields.index(places.get(of.field, "")),
                self._filters.index(of.filter),
                of.filter != DECLINED,
                any(query.aggregate == "linked_fraud" for query in theirs),
                len(queries),
                len(queries) + len(theirs),
            )
            queries += sorted(theirs)
        rows = [(AGGREGATES.index(query.aggregate), query.window) for query in queries]
        self.queries = np.array(rows, aggregates.QUERY)
        answers = [list(map(queries.index, theirs)) for theirs in asked]
        self._answers = np.array([places[0] if places else 0 for places in answers], np.intp)
        self._derived = [(j, places) for j, places in enumerate(answers) if len(places) != 1]
        self.counts_declines = any(query.of.filter == DECLINED for query in queries)

    def read(self, events: Events) -> Fields:
        size, entities = events.entities.shape
        numbers = np.full((size, len(self._fields)), np.nan)
        hashes = np.zeros(numbers.shape, np.uint64)
        hashes[:, :entities] = events.entities
        cells.read_fields(events.rows, self._keys, numbers, hashes)
        np.abs(numbers[:, entities], out=numbers[:, entities])  # The amount's sign does not count.
        tags = np.fromiter(map(crc32, events.ids), np.uint32, size)
        return Fields(tags, np.array(events.times), numbers, hashes)

    def changes(self, fields: Fields, seen: Counts, fraud: Counts, declined: Counts) -> Items:
        """Each event's change to each series.

        A count of 1 adds it to those series, and -1 removes it.
        """
        counts = np.empty((len(fields.times), len(self._filters)), np.int8)
        counts[:, 0], counts[:, 1], counts[:, 2] = seen, fraud, declined
        for j, (field, wanted) in enumerate(self._wanted, 3):
            counts[:, j] = counts[:, 0] * (fields.hashes[:, field, None] == wanted).any(axis=1)
        changes = np.empty((len(counts), len(self.columns)), series.ITEM)
        aggregates.make_changes(self.columns, *fields, counts, changes)
        return changes

    def features(self, fields: Fields, answers: Floats) -> Floats:
        """A column for each definition, given the answers to the queries."""
        found = (
            answers[:, self._answers]
            if answers.size
            else np.empty((len(answers), len(self._answers)))
        )
        for j, places in self._derived:
            if places:  # A share, which leaves out a transaction that cannot yet meet its filter.
                part, whole = answers[:, places].T
                whole = whole - (self._definitions[j].filter in (FRAUD, DECLINED))
                found[:, j] = np.minimum(part / np.where(whole > 0, whole, np.nan), 1)
            else:
                found[:, j] = self._without_history(self._definitions[j], fields)
        return found

    def _without_history(self, definition: Definition, fields: Fields) -> Floats:
        if definition.aggregate == names.HOUR:
            return fields.times // 3600 % 24
        if definition.aggregate == names.WEEKDAY:
            return (fields.times // DAY + _THURSDAY) % 7
        here, there = (
            fields.numbers.take([self._fields.index(f) for f in (at, self._places[at])], axis=1)
            for at in (definition.entity, definition.field)
        )
        aggregates.distances(here, there, found := np.empty(len(here)))
        return found

    def _queries_of(self, definition: Definition) -> list[_Query]:
        aggregate, window = definition.aggregate, definition.window
        if aggregate not in (*AGGREGATES, "share"):
            return []
        kind = _KINDS.get(aggregate, EVENTS)
        is_hashed = definition.field in self._settings.entities
        of = _Series(definition.entity, kind, definition.field, definition.filter, is_hashed)
        of = self._series.setdefault((of.entity, of.key), of)  # One for all its spellings.
        if aggregate == "share":
            return [_Query(each, window, "count") for each in (of, of._replace(filter=""))]
        return [_Query(of, self._settings.retention if aggregate == "new" else window, aggregate)]

    def _hashes_of(self, filter_: str) -> tuple[int, Hashes]:
        """The place of a filter's field, and the hashes of its value in the usual cases."""
        field, value = _filtered(filter_), filter_.partition("=")[2]
        cases = [value, value.lower(), value.upper(), value.capitalize(), value.title()]
        readers = FieldReaders(b"", self._settings.categorical, ())
        rows = encode_columns({field: [*cases]}, len(cases), readers).rows
        hashes = np.zeros((len(cases), 1), np.uint64)
        cells.read_fields(rows, np.array([number_key(field)], "u4"), np.empty(hashes.shape), hashes)
        return self._fields.index(field), hashes[hashes != 0]


def _filtered(filter_: str) -> str:
    field, equals, _ = filter_.partition("=")
    return field if equals else ""
