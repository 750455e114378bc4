"""What a time zone's name means, by the IANA time zone database."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", re.IGNORECASE)


class ZoneError(ValueError):
    """The message ends with the fix."""


def place(name: str) -> tzinfo:
    """The zone of a place, such as Europe/Paris, or a fixed offset, such as UTC+2."""
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ZoneError(f"{name!r} is not a zone such as Europe/Paris or +01:00") from None


@lru_cache(maxsize=1024)
def zone_named(name: str, year: int, home: tzinfo | None) -> tzinfo:
    """An abbreviation that has several meanings, or none, takes that of the zone `home`."""
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if not name.isalpha():
        return place(name)
    if home and (offset := _abbreviations(home, year).get(name.upper())) is not None:
        return timezone(offset)
    meanings = _meanings(year).get(name.upper(), set())
    if len(meanings) == 1:
        return timezone(min(meanings))
    if home and not meanings:
        return home
    fault = " or ".join(str(timezone(offset)) for offset in sorted(meanings)) or "any zone"
    raise ZoneError(
        f"{name} may be {fault}; pass --time-zone with a place that keeps {name}, "
        "in the form America/Chicago or Asia/Kolkata"
    )


def _abbreviations(zone: tzinfo, year: int) -> dict[str, timedelta]:
    seasons = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return {str(day.tzname()).upper(): day.utcoffset() or timedelta() for day in seasons}


@cache
def _meanings(year: int) -> dict[str, set[timedelta]]:
    meanings = defaultdict(set)
    for key in available_timezones():
        for name, offset in _abbreviations(ZoneInfo(key), year).items():
            meanings[name].add(offset)
    return meanings
