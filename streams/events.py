"""Events as they arrive, and the reading of the fields that every pipeline shares."""

import math
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

import msgspec
from pydantic_core import from_json

from trueward.streams.errors import Refusal

MAX_EVENT_BYTES = 64 * 1024
MAX_FIELDS = 256
MAX_NAME_CHARACTERS = 256

LAST_EPOCH_SECOND = 1e11  # The year 5138. Larger numbers are in a smaller unit.
_LAST_EPOCH_NANOSECOND = 1e20

Fields = dict[str, Any]

_YES_OR_NO: dict[object, int] = {
    **dict.fromkeys([1, "1", "1.0", "true", "t", "yes", "y"], 1),
    **dict.fromkeys([0, "0", "0.0", "false", "f", "no", "n"], 0),
}
# No-break spaces look like spaces, and those of no width like nothing.
_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")
_decode = msgspec.json.Decoder().decode


class Event(msgspec.Struct, array_like=True, gc=False):
    """An undecoded event. It has a topic if it came through Kafka; if not, a caller is waiting."""

    kind: str
    body: bytes
    received: float
    topic: str | None = None
    partition: int = 0
    offset: int = 0
    attachment: bytes = b""
    """What a worker that forwards the event tells the next. No sender can set it."""


def parse_json(text: bytes) -> Any:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return _parse_leniently(text)


def _parse_leniently(text: bytes) -> Any:
    """Parse JSON with a slower parser, which also takes the NaN and Infinity that Python writes."""
    if text.startswith(b"\0"):
        raise Refusal(
            None, "not JSON; Avro and Protobuf are read from Kafka, once schema_registry is set"
        )
    try:
        return from_json(text)
    except ValueError as error:
        too_deep = "recursion limit" in str(error)
        raise Refusal(None, "nested too deeply" if too_deep else f"not JSON: {error}") from None


def read_object(body: bytes, max_bytes: int = MAX_EVENT_BYTES) -> Fields:
    if not 0 < len(body) <= max_bytes:
        raise Refusal(None, f"an event has 1 to {max_bytes} bytes; this has {len(body)}")
    fields = parse_json(body)
    if type(fields) is not dict:
        raise Refusal(None, f"an event is a JSON object; this is {describe(fields)}")
    return fields


def read_fields(body: bytes) -> Fields:
    fields = read_object(body)
    if len(fields) > MAX_FIELDS:
        raise Refusal(None, f"an event has at most {MAX_FIELDS} fields; this has {len(fields)}")
    return fields


def describe(value: object) -> str:
    """The kind of a value. The value itself may be a secret, so messages leave it out."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
    other = "a number" if isinstance(value, int | float) else f"of type {type(value).__name__}"
    return kinds.get(type(value), other)


def read_text(field: str, value: object) -> str | None:
    """A value as a name, in which 7, 7.0 and "7" are the same. None if it is missing."""
    match value:
        case str():
            text = (
                value if value.isascii() else normalize("NFC", value).translate(_SPACES)
            ).strip()
            # Data frames write whole numbers this way when their column has gaps.
            whole = text.endswith(".0") and text[:-2].removeprefix("-").isdecimal()
            return text[:-2] if whole else text or None
        case None:
            return None
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float():
            return None if math.isnan(value) else repr(value).removesuffix(".0")
    raise Refusal(field, f"is {describe(value)}; send a number, text, a boolean or null")


def read_id(field: str, value: object) -> bytes:
    if type(value) is not str:
        exact = type(value) is float and value.is_integer() and abs(value) < 2**53
        if value is not None and type(value) is not int and not exact:
            raise Refusal(field, "must be text or a whole number")
        value = read_text(field, value)
    if not value or value.isspace():
        raise Refusal(field, "is missing")
    if len(value) > MAX_NAME_CHARACTERS:
        raise Refusal(field, f"is longer than {MAX_NAME_CHARACTERS} characters")
    return value.encode()


def read_yes_or_no(value: object) -> int | None:
    """Read a yes as 1 and a no as 0, however it is spelled. None if it is neither."""
    spelling = value.strip().lower() if isinstance(value, str) else value
    return None if isinstance(spelling, dict | list) else _YES_OR_NO.get(spelling)


def read_time(value: object, field: str = "time") -> float:
    """Seconds since 1970, from ISO 8601 or an epoch number. NaN if it is missing."""
    if value is None or value == "":
        return math.nan
    try:
        if isinstance(value, str):
            if not value.replace(".", "", 1).isdecimal():
                moment = datetime.fromisoformat(value.strip())
                return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            value = float(value)
        if (type(value) is float or type(value) is int) and not abs(value) > _LAST_EPOCH_NANOSECOND:
            while abs(value) > LAST_EPOCH_SECOND:
                value /= 1000
            return float(value)
    except ValueError:
        pass
    raise Refusal(field, "must be ISO 8601, such as 2026-03-01T12:00:00Z, or an epoch number")
