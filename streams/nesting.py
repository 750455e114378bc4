"""Nested events as flat fields, each named by its dotted path.

`{"card": {"country": "NZ"}}` gives `card.country`. A list gives its `length`, its first item as
`0`, and for its items' values the number that are `distinct`, with the `sum` and `max` of numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from trueward.streams.columnar import AnyColumn, Coded, NestedColumns, as_coded
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS, Fields, describe

MAX_DEPTH = 16
MAX_FLAT_FIELDS = 512

_LARGEST_SUMMED = 1e12  # Larger numbers are ids, times or cards, which a sum would give away.
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII).fullmatch
_CLASH = "is given twice: as a key with dots, and nested"
_NESTED, _SINGLE = {dict, list}, (str, int, float)
_NO_FIELDS: Fields = {}


@lru_cache(maxsize=4096)
def path_key(path: str) -> str:
    """A key that all spellings of a path share: `Items[0].SKU`, `items.0.sku` and `items.sku`."""
    return path.strip().casefold().replace("[0]", ".0").replace(".0.", ".")


def parents_of(path: str) -> list[str]:
    """The keys of the objects and lists that the path goes through."""
    steps = path_key(path).split(".")
    return [".".join(steps[:end]) for end in range(1, len(steps))]


def is_inside(path: str, keys: Set[str]) -> bool:
    """Whether a path has one of these `path_key`s, or lies under one that has."""
    return bool(keys) and not keys.isdisjoint([path_key(path), *parents_of(path)])


def may_be_nested(body: bytes) -> bool:
    return body.rfind(b"{") > 0 or b"[" in body


class Nesting:
    """Flattens events. Nulls are left out, as gaps.

    It does not look inside the paths in `skip`. Those in `single` must hold one value, and no list
    on the way to `id_` may have a second item, which would be another event. The `amount` may be
    an object, but no list.
    """

    def __init__(
        self, id_: str = "", single: Iterable[str] = (), skip: Iterable[str] = (), amount: str = ""
    ) -> None:
        self._amount = path_key(amount)
        self._single = set(map(path_key, (id_, *single))) - {""}
        self._above_id = set(parents_of(id_))
        self._skip = set(map(path_key, skip)).difference(
            self._single, *map(parents_of, (amount, *self._single))
        )

    def flatten(self, event: Mapping[str, Any]) -> Fields:
        flat: Fields = {}
        self._add_object(flat, "", _without_schema(event), 1)
        return flat

    def flatten_columns(self, columns: NestedColumns) -> dict[str, AnyColumn]:
        """Flatten a whole batch by columns.

        It may refuse rows only because they differ in shape.
        """
        flat: dict[str, AnyColumn] = {}
        self._add_columns(flat, "", _without_schema(columns), 1)
        return flat

    def _add_object(self, flat: Fields, prefix: str, fields: Mapping[str, Any], depth: int) -> None:
        for key, value in fields.items():
            if value is None:
                continue
            path = prefix + key
            if type(value) not in _NESTED:
                if path in flat:
                    raise Refusal(path, _CLASH)
                flat[path] = value
            elif self._enters(path, value, depth):
                self._add_object(flat, path + ".", _members(value), depth + 1)
        _check_count(flat)

    def _enters(self, path: str, value: Any, depth: int) -> bool:
        if len(path) > MAX_NAME_CHARACTERS:
            raise Refusal(None, f"a field's name is longer than {MAX_NAME_CHARACTERS} characters")
        if (key := path_key(path)) in self._skip:
            return False
        if depth >= MAX_DEPTH:
            raise Refusal(None, f"nested too deeply: an event has at most {MAX_DEPTH} levels")
        if key in self._single or (key == self._amount and type(value) is list):
            raise Refusal(path, f"is {describe(value)}; name one value in it, by a dotted path")
        if key in self._above_id and type(value) is list and len(value) > 1:
            raise Refusal(path, f"holds {len(value)} ids; send each item as an event of its own")
        return True

    def _add_columns(
        self, flat: dict[str, AnyColumn], prefix: str, columns: NestedColumns, depth: int
    ) -> None:
        for key, column in columns.items():
            path = prefix + key
            if isinstance(column, Mapping):
                if self._enters(path, _NO_FIELDS, depth):
                    self._add_columns(flat, path + ".", column, depth + 1)
                continue
            values, codes = Coded([0.0]) if isinstance(column, np.ndarray) else as_coded(column)
            if _NESTED.isdisjoint(types := set(map(type, values))):
                if types != {type(None)} or not prefix:
                    _add_column(flat, path, column)
            elif len(types - {type(None)}) == 1:
                longest = max((value for value in values if value is not None), key=len)
                if self._enters(path, longest, depth):
                    inner = as_columns(list(map(_members, values)))
                    coded = {name: Coded(each, codes) for name, each in inner.items()}
                    self._add_columns(flat, path + ".", coded, depth + 1)
            else:
                rows: list[Fields] = [{} for _ in values]
                for row, value in zip(rows, values, strict=True):
                    self._add_object(row, prefix, {key: value}, depth)
                for name, each in as_columns(rows).items():
                    _add_column(flat, name, Coded(each, codes))
        _check_count(flat)


def as_columns(rows: Sequence[Fields]) -> dict[str, list[Any]]:
    """Turn rows into columns. Refuses rows that have too many names between them."""
    names = list(rows[0])
    if len(names) > 1 and set(map(len, rows)) == {len(names)}:
        try:
            cells = zip(*map(itemgetter(*names), rows), strict=True)
            return dict(zip(names, map(list, cells), strict=True))
        except KeyError:
            pass
    names += sorted(set[str]().union(*rows).difference(names))
    _check_count(names)
    return {name: [row.get(name) for row in rows] for name in names}


def refuse_mixed_schemas(columns: NestedColumns) -> None:
    """Refuse columns that hide which events have only Kafka Connect's `schema` and `payload`."""
    if len(columns) > 2 and "schema" in columns and "payload" in columns:
        raise Refusal("schema", "may be a field in only some of the events")


def _without_schema(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields without the `schema` that Kafka Connect, and so Debezium, puts in each record."""
    is_connect = len(fields) == 2 and "schema" in fields and "payload" in fields
    return {"payload": fields["payload"]} if is_connect else fields


def _add_column(flat: dict[str, AnyColumn], path: str, column: AnyColumn) -> None:
    if flat.setdefault(path, column) is not column:
        raise Refusal(path, _CLASH)


def _check_count(fields: Sequence[str] | Fields) -> None:
    if len(fields) > MAX_FLAT_FIELDS:
        raise Refusal(None, f"an event has at most {MAX_FLAT_FIELDS} fields that are not null")


def _members(value: Fields | list[Any] | None) -> Fields:
    return _summary(value) if isinstance(value, list) else value or _NO_FIELDS


def _summary(items: list[Any]) -> Fields:
    summary: Fields = {"length": len(items), "0": items[0] if items else None}
    gathered: defaultdict[str, list[Any]] = defaultdict(list)
    for item in items:
        _gather(gathered, "", item, 1)
    for prefix, values in gathered.items():
        summary[prefix + "distinct"] = len(set(values))
        numbers = []
        for value in values:
            number = float(value) if type(value) is str and _DECIMAL(value) else value
            if type(number) is str or not abs(number) < _LARGEST_SUMMED:
                break
            numbers.append(number)
        else:
            summary[prefix + "sum"], summary[prefix + "max"] = sum(numbers), max(numbers)
    return summary


def _gather(gathered: defaultdict[str, list[Any]], prefix: str, item: Any, depth: int) -> None:
    """Add a list item's values to `gathered`, by path. Lists inside the item are left out."""
    if type(item) is dict:
        for key, value in item.items() if depth < MAX_DEPTH else ():
            _gather(gathered, f"{prefix}{key}.", value, depth + 1)
    elif isinstance(item, _SINGLE):
        gathered[prefix].append(item)
