"""Finds the fields of which an event has one, or a pair: id, time, label, amount and places."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from trueward.agents.fraud.labels import read_label
from trueward.roles.fields import Field, Floats, correlation
from trueward.roles.identifiers import MANY_VALUES, hint_rank, is_wordy
from trueward.streams.columnar import read_times
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal

MOST_PLACES = 3

_EVENTS = "trans(action)?|txn?|payment|charge|order|event|purchase|psp"
_DATES = "time|timestamp|ts|date|datetime|dt|at|on|created|updated|epoch|since|dob"
_NOT_NOW = "birth|dob|sign ?up|regist\\w*|open\\w*|expir\\w*|updated|settle\\w*|last|first|account"
_SUMMARIES = ".length", ".distinct", ".sum", ".max"
_LATITUDE, _LONGITUDE = "lat|latitude", "lon|lng|long|longitude"
_YEAR_2000, _YEAR_2040 = 946_684_800, 2_208_988_800


def labels_in(field: Field) -> Floats:
    """Each row's label: 1, 0, or NaN for a gap or any other value."""
    meanings = np.full(len(field.values), np.nan)
    for i, value in enumerate(field.values):
        with suppress(Refusal):
            meanings[i] = read_label(value)
    return field.by_row(meanings)


def find_label(fields: Sequence[Field]) -> Field | None:
    """The label's field, if one field of yes and no stands out.

    A wrong guess would go unnoticed.
    """
    flags = [
        field
        for field in fields
        if len(field.values) <= 4
        and not field.name.endswith(_SUMMARIES)
        and 1 in (labels := labels_in(field)[field.filled])
        and not np.isnan(labels).any()
    ]
    for words in (
        r"(is ?)?fraud(ulent)?|label|target|class",
        "charge ?back|cbk|disputed",
    ):
        named = [f for f in flags if f.is_called(words) and not f.is_called("flagged|prior|past")]
        if named:
            return min(named, key=lambda field: len(field.name))
    rare = [field for field in flags if (labels_in(field) == 1).mean() < 0.5]
    return rare[0] if len(rare) == 1 else None


def find_id(fields: Sequence[Field], size: int) -> Field | None:
    def promise(field: Field) -> tuple[bool, ...]:
        is_id = field.ends_in("id|uuid|num|number|no|ref|reference")
        is_events = is_id and field.is_called(_EVENTS)
        return is_events, is_id and not hint_rank(field), is_id, not field.is_numeric

    unique = [
        field
        for field in fields
        if len(field.values) == size
        and not field.kind
        and moments_in(field) is None
        and (field.is_whole or not (field.is_numeric or is_wordy(field)))
        and max(map(len, field.examples)) <= 128
        and (size >= 200 or (any(promise(field)[:2]) or is_row_number(field)))
    ]
    return max(unique, key=promise, default=None)


def is_row_number(field: Field) -> bool:
    steps = np.diff(field.numbers)
    return (
        field.is_whole and len(steps) >= 5 and max((steps == 1).mean(), (steps == -1).mean()) > 0.9
    )


def moments_in(field: Field, times: Floats | None = None) -> Floats | None:
    """A field's dates in seconds since 1970, or None if it holds none.

    Numbers count as dates only if their size and some other sign both suggest it.
    """
    if not field.is_numeric:
        return field.dates
    low, high = field.distinct_numbers[[0, -1]]
    scale = 1000.0 ** np.floor(np.log10(max(high, 1) / 1e8) / 3)
    if not 1 <= scale <= 1e9 or not _YEAR_2000 / 10 < low / scale <= high / scale < _YEAR_2040:
        return None
    moments: Floats = field.numbers / scale
    if field.ends_in(_DATES) or field.is_called("time|timestamp|date"):
        return moments
    if low / scale < _YEAR_2000 or hint_rank(field) or field.ends_in("id|number|num|no"):
        return None
    if times is None:
        return (
            moments if high - low < 5 * 365 * DAY * scale and high - low > 2 * field.size else None
        )
    ages = times - moments
    return moments if (ages >= -DAY).sum() == (~np.isnan(ages)).sum() > 0 else None


def times_in(field: Field) -> Floats | None:
    """Each row's time in seconds since 1970, from a field that is known to be the time."""
    with suppress(Refusal):
        return field.by_row(read_times(list(field.values)))
    return field.dates


def find_time(fields: Sequence[Field], now: float) -> Field | None:
    """The time's field: the latest date that every row has, unless names or order say otherwise."""
    found = []
    for field in fields:
        moments = moments_in(field) if field.filled.all() else None
        if moments is not None and moments.max() < now + DAY and field.kind is None:
            in_order = abs(correlation(moments, np.arange(len(moments), dtype=float))) > 0.9999
            names = not field.is_called(_NOT_NOW), field.is_called(f"{_EVENTS}|created")
            has_clock = bool((moments % DAY).any())
            found.append(((*names, in_order, has_clock, moments.mean() // 60), field))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def copies_time(field: Field, times: Floats) -> bool:
    """Whether a field repeats the time: respelled, cut to its day, or as a rising number."""
    if (moments := moments_in(field, times)) is not None:
        apart = (times - moments)[~np.isnan(times - moments)]
        if not len(apart) or np.ptp(apart) > 2 * DAY:
            return False
        # Daylight saving moves a copy by an hour, and rounding it by up to its own unit.
        unit = next((u for u in (DAY, 3600, 60) if not np.nanmax(moments % u)), 1)
        return bool(unit > 60 or np.ptp((apart - apart[0] + 1800) % 3600) <= unit)
    return len(field.values) >= 30 and abs(correlation(field.numbers, times)) > 0.999


def find_places(fields: Sequence[Field]) -> list[tuple[Field, Field]]:
    """Pairs of latitude and longitude. Fields with no telling names must be neighbours."""
    degrees = [f for f in fields if f.is_numeric and np.abs(f.distinct_numbers).max() <= 180]
    latitudes, longitudes = (
        [f for f in degrees if f.is_called(w)] for w in (_LATITUDE, _LONGITUDE)
    )
    places = list(zip(latitudes, longitudes, strict=False))
    for north, east in pairwise(fields):
        pair, taken = {north, east}, {field for place in places for field in place}
        if not pair <= {*degrees} - taken or np.abs(north.distinct_numbers).max() > 90:
            continue
        if any(f.share_with_decimals(2) > 0.5 or abs(np.nanmedian(f.numbers)) < 1 for f in pair):
            continue
        # Any two measurements may be in range. Places come back, or lie near other places.
        if _come_back_together(north, east) or any(
            min(correlation(north.numbers, a.numbers), correlation(east.numbers, b.numbers)) > 0.7
            for a, b in places
        ):
            places.append((north, east))
    return places[:MOST_PLACES]


def _come_back_together(a: Field, b: Field) -> bool:
    both = a.filled & b.filled
    pairs = len(np.unique(a.codes[both] * len(b.values) + b.codes[both]))
    return bool(pairs <= min(1.1 * len(a.values), 1.1 * len(b.values), both.sum() - MANY_VALUES))


def find_amount(fields: Sequence[Field]) -> Field | None:
    """The field most like money: mostly positive, whole or in cents, and skewed to the right."""

    def promise(field: Field) -> float:
        numbers = field.numbers[field.filled]
        if field.is_called("balance|limit|fee|tax|refunded|avg|mean|prev|previous|count|age"):
            return 0
        named = 2 * field.ends_in("amount|amt") + 3 * field.is_called("amount|amt")
        named += 2 * field.ends_in("total|value|price|sum|cost|cents")
        positive, has_cents = (numbers > 0).mean(), 1 - field.share_with_decimals(0) > 0.2
        low, middle, high = np.quantile(numbers, [0.05, 0.5, 0.95])
        skew = (high + low - 2 * middle) / max(high - low, 1e-9)
        is_money = field.share_with_decimals(2) > 0.95 and positive > 0.8 and high > 5
        if not (is_money and len(field.values) >= min(30, field.size / 2) and high < 1e9):
            return float(named)
        looks = 2 * (field.share_with_decimals(1) < 0.8) + has_cents + 4 * np.clip(skew, 0, 0.5)
        return float(named + looks * positive * field.filled.mean())

    outermost_first = sorted(fields, key=lambda field: field.name.count("."))
    found = [(round(promise(field), 1), field) for field in outermost_first if field.is_numeric]
    best, field = max(found, key=lambda pair: pair[0], default=(0, None))
    return field if best >= 0.6 else None
