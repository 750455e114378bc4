"""Lengths of time as people write them: 90s, 15m, 12h, 30d or 2w."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

DAY = 86400.0
_UNITS = {"s": 1.0, "m": 60.0, "h": 3600.0, "d": DAY, "w": 7 * DAY}


def parse_seconds(text: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", str(text).strip())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a length of time, such as 90s, 15m, 12h, 30d or 2w")
    return float(match[1]) * _UNITS[match[2]]


def spell_seconds(seconds: float) -> str:
    whole = [(size, unit) for unit, size in _UNITS.items() if not seconds % size and unit != "w"]
    return f"{seconds / max(whole)[0]:.0f}{max(whole)[1]}" if whole else f"{seconds:.9f}s"


Seconds = Annotated[
    float,
    BeforeValidator(parse_seconds),
    PlainSerializer(spell_seconds),
    WithJsonSchema({"type": "string", "examples": ["90s", "12h", "30d"]}),
]
