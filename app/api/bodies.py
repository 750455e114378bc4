"""Checks a request's JSON against its limits before parsing, which can take 60 times its size."""

from functools import cache
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import astuple

from trueward.streams.errors import Refusal
from trueward.streams.events import describe, parse_json

MAX_LIST_EVENTS = 10_000
MAX_VALUES = 500_000
MAX_TABLE_VALUES = 2**22  # As many as the narrowest rows can fit in a request.
MAX_DEPTH = 100

_split_short_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


def read_object(body: bytes, most_values: int = MAX_VALUES) -> dict[str, Any]:
    if _count(body, b",[{") > most_values:
        raise Refusal(None, f"this body has at most {most_values} values")
    parsed = parse_json(body)
    if not isinstance(parsed, dict):
        raise Refusal(None, f"the body must be a JSON object; this is {describe(parsed)}")
    level: list[Any] = [parsed]
    for _ in range(MAX_DEPTH):
        members = (held.values() if type(held) is dict else held for held in level)
        if not (level := [v for values in members for v in values if type(v) in (dict, list)]):
            return parsed
    raise Refusal(None, "nested too deeply")


def split_list(body: bytes) -> list[bytes]:
    """Split a JSON list of events into the bytes of each."""
    if len(body) > MAX_VALUES and _count(body, b"[{") > MAX_VALUES:
        raise Refusal(None, f"a list of events holds at most {MAX_VALUES} lists and objects")
    try:
        return _split(body)
    except msgspec.DecodeError:
        pass
    # Python's encoder writes NaN and Infinity, which JSON lacks. Numbers as long stand in for them.
    strict = body.replace(b"NaN", b"0.0").replace(b"Infinity", b"0.000000")
    try:
        events, end = [], body.index(b"[") + 1
        for event in _split(strict):
            end = strict.index(event, end) + len(event)
            events.append(body[end - len(event) : end])
    except msgspec.DecodeError as error:
        raise Refusal(None, f"not JSON: {error}") from None
    return events


def _split(body: bytes) -> list[bytes]:
    try:
        if len(body) <= MAX_VALUES:
            events = _split_short_list(body)
        else:
            first = astuple(msgspec.json.decode(body, type=_first_events()))
            events = list(takewhile(lambda event: event is not None, first))
    except RecursionError:
        raise Refusal(None, "nested too deeply") from None
    if len(events) > MAX_LIST_EVENTS:
        raise Refusal(None, f"a list has at most {MAX_LIST_EVENTS} events")
    return list(map(bytes, events))


@cache
def _first_events() -> Any:
    """A type that decodes one event more than a list may hold, and skips the rest unkept."""
    places = [(f"event_{i}", msgspec.Raw, None) for i in range(MAX_LIST_EVENTS + 1)]
    return msgspec.defstruct("FirstEvents", places, array_like=True)


def _count(body: bytes, marks: bytes) -> int:
    return sum(map(body.count, marks))
