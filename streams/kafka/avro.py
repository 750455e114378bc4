"""Reads Avro records, and refuses a schema with which a short one could do harm."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import fastavro
import msgspec

_MOST_TYPES, _MOST_DEPTH = 10_000, 32


def reader(schemas: Sequence[tuple[str, str]]) -> Callable[[bytes], object]:
    """A function that decodes records of the last of `schemas`.

    `schemas` has names and texts, each after those that it refers to.
    """
    named: dict[str, Any] = {}
    *_, schema = (fastavro.parse_schema(msgspec.json.decode(text), named) for _, text in schemas)
    _takes_bytes(schema, named, count(), 0)
    return partial(_read, schema)


def _read(schema: Any, value: bytes) -> object:
    record = fastavro.schemaless_reader(stream := io.BytesIO(value), schema)
    if stream.tell() < len(value):
        raise ValueError("bytes are left over")
    return record


def _takes_bytes(schema: Any, named: dict[str, Any], types: Iterator[int], depth: int) -> bool:
    """Whether every value of a type takes at least a byte.

    Raises if a short record could overflow the stack or never end.
    """
    if depth > _MOST_DEPTH or next(types) > _MOST_TYPES:
        raise ValueError("it contains itself, or is too deep or too large")
    inner = partial(_takes_bytes, named=named, types=types, depth=depth + 1)
    match schema:
        case str() if schema in named:
            return inner(named[schema])
        case list():
            for branch in schema:
                inner(branch)
        case {"type": "record" | "error", "fields": fields}:
            return sum(inner(field["type"]) for field in fields) > 0
        case {"type": "array", "items": items} if not inner(items):
            raise ValueError("it has an array whose items take no bytes")
        case {"type": "map", "values": values}:
            inner(values)
        case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
            return False
    return True
