"""Reads features from entities' series, and adds each transaction to them in turn."""

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.features import series
from trueward.models.features.series import EXACT, KIND_BITS, SINGLE, VALUES, Items, Record

AGGREGATES = (
    *("count", "sum", "mean", "max", "vs_mean", "distinct", "new", "linked_fraud"),
    *("previous", "time_since_last", "time_since_first", "distance", "speed"),
)
_COUNT, _SUM, _MEAN, _MAX, _VS_MEAN, _DISTINCT, _NEW, _LINKED = range(8)
_PREVIOUS, _SINCE_LAST, _SINCE_FIRST, _DISTANCE, _SPEED = range(8, 13)

COLUMN = np.dtype(
    [
        (name, np.int64)
        for name in (
            "series",
            "entity",
            "field",  # Its place among the numbers or hashes.
            "longitude",
            "filter",
            "counts_own",  # Whether a transaction is in its own window, if it meets the filter.
            "links",
            "first_query",
            "end_query",
        )
    ],
    align=True,
)
"""One series of one entity field. Each transaction makes a change for each column."""
QUERY = np.dtype([("aggregate", np.int64), ("window", np.float64)], align=True)
"""A column's queries are in rising order of window, so that one pass answers them all."""

LINKS = 64
"""Known fraud is looked for among this many of an entity's latest values."""

Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]
Places = NDArray[np.int64]

_EARTH_RADIUS_KM = 6371.0088


@kernel
def make_changes(
    columns: Items,
    tags: NDArray[np.uint32],
    times: Floats,
    numbers: Floats,
    hashes: Hashes,
    counts: NDArray[np.int8],
    changes: Items,
) -> None:
    """`counts` has a column for each filter. A change with a count of 0 is only read."""
    for i in range(len(times)):
        for j in range(len(columns)):
            column, change = columns[j], changes[i, j]
            kind, number = column["series"] & KIND_BITS, numbers[i, column["field"]]
            change["series"], change["tag"] = column["series"], tags[i] | SINGLE
            change["time"], change["count"] = times[i], counts[i, column["filter"]]
            change["value"], change["peak"] = 0.0 if np.isnan(number) else number, number
            if kind == VALUES:
                value = hashes[i, column["field"]]
                change["tag"], change["value"] = np.uint32(value), np.inf
                change["peak"] = np.uint32(value >> np.uint64(32)).view(np.float32)
                change["count"] *= value != 0
            elif kind == series.LATEST:
                longitude = numbers[i, column["longitude"]]
                is_place = abs(number) <= 90 and abs(longitude) <= 360
                change["peak"] = longitude if is_place else np.nan
                change["count"] *= is_place


@kernel
def observe(
    arena: Items,
    spans: Items,
    slots: Places,
    changes: Items,
    columns: Items,
    queries: Items,
    frauds: Hashes,
    retention: float,
    features: Floats,
) -> None:
    """Answer each row's queries, and then make its changes. A repeated change gets a count of 0.

    `slots` has each change's span, or -1. `frauds` has linked entities with known fraud, sorted.
    """
    for i in range(changes.shape[0]):
        for j in range(changes.shape[1]):
            column, change = columns[j], changes[i, j]
            is_read = column["first_query"] < column["end_query"]
            if slots[i, j] < 0 or not (is_read or change["count"]):
                continue
            span = spans[slots[i, j]]
            items = arena[span["start"] : span["start"] + span["capacity"]]
            if change["series"] == series.TRANSACTIONS and change["count"] > 0:
                series.expire(items, span, change, retention)
            first, end = series.bounds(items, span["size"], change["series"])
            if is_read and change["series"] & KIND_BITS == VALUES:
                _read_values(items[first:end], change, column, queries, frauds, features[i])
            elif is_read:
                _read_events(items[first:end], change, column, queries, features[i])
            if change["count"] and not series.apply(items, span, change, first, end):
                change["count"] = 0


@kernel
def latest_values(arena: Items, spans: Items, slots: Places, key: int, found: Hashes) -> None:
    """Fill a row for each slot with the hashes of the latest values in a series."""
    for row in range(len(slots)):
        span = spans[slots[row]]
        items, filled = arena[span["start"] :], 0
        first, end = series.bounds(items, span["size"], key)
        for i in range(end - 1, first - 1, -1):
            if items[i]["value"] == np.inf and filled < LINKS:
                found[row, filled] = _hash(items[i])
                filled += 1


@kernel
def distances(here: Floats, there: Floats, found: Floats) -> None:
    """Between two rows of latitudes and longitudes, in kilometres."""
    for i in range(len(found)):
        found[i] = _distance(here[i, 0], here[i, 1], there[i, 0], there[i, 1])


@helper
def _read_events(items: Items, own: Record, column: Record, queries: Items, out: Floats) -> None:
    time = own["time"]
    end = i = series.after(items, 0, len(items), own["series"], time)
    is_own = own["count"] > 0 and column["counts_own"] > 0
    own_valued = series.valued(own) * is_own
    count, valued, total, peak = 0, 0, 0.0, -np.inf
    for q in range(column["first_query"], column["end_query"]):
        aggregate, opening = queries[q]["aggregate"], time - queries[q]["window"]
        if aggregate >= _PREVIOUS:
            out[q] = _from_previous(aggregate, items[:end], own, is_own)
            continue
        while i and items[i - 1]["time"] > opening:
            i -= 1
            count += items[i]["count"]
            valued += series.valued(items[i])
            total += items[i]["value"]
            peak = items[i]["peak"] if items[i]["peak"] > peak else peak
        if aggregate == _COUNT:
            out[q] = count + is_own
        elif aggregate == _VS_MEAN:
            out[q] = own["peak"] * valued / total if valued and total else np.nan
        elif not valued + own_valued:
            out[q] = 0.0 if aggregate == _SUM and not count + is_own else np.nan
        elif aggregate == _MAX:
            out[q] = max(peak, own["peak"]) if own_valued else peak
        else:
            whole = total + own["value"] * is_own
            out[q] = whole / (valued + own_valued) if aggregate == _MEAN else whole


@helper
def _from_previous(aggregate: int, earlier: Items, own: Record, is_own: bool) -> float:
    if not len(earlier):
        return 0.0 if aggregate == _SINCE_FIRST and is_own else np.nan
    last = earlier[len(earlier) - 1]
    seconds: float = own["time"] - last["time"]
    if aggregate == _PREVIOUS:
        return last["value"] / series.valued(last) if series.valued(last) else np.nan
    if aggregate < _DISTANCE:
        return seconds
    kilometres = _distance(own["value"], own["peak"], last["value"], last["peak"])
    return kilometres if aggregate == _DISTANCE else kilometres * 3600 / max(seconds, 1.0)


@helper
def _read_values(
    items: Items, own: Record, column: Record, queries: Items, frauds: Hashes, out: Floats
) -> None:
    time, tag, end = own["time"], own["tag"], len(items)
    is_own = own["count"] > 0 and column["counts_own"] > 0
    distinct, passed, is_known = np.int64(is_own), 0, False
    for q in range(column["first_query"], column["end_query"]):
        aggregate = queries[q]["aggregate"]
        first = series.after(items, 0, end, own["series"], time - queries[q]["window"])
        for item in items[first:end]:  # With no branch, since a busy entity has a thousand.
            is_known |= item["tag"] == tag
            distinct += item["count"] * _is_other_value(item, own, is_own)
            passed += item["value"] == np.inf
        end = first
        if aggregate == _DISTINCT:
            out[q] = distinct
        elif aggregate == _LINKED:
            out[q] = _linked(items[first:], own, is_own, frauds)
        elif tag and (is_known or passed < EXACT):  # Or the sample may have dropped it.
            out[q] = not is_known


@helper
def _is_other_value(item: Record, own: Record, is_own: bool) -> bool:
    """Whether it is its value's last sighting before a transaction, and not counted with that."""
    is_last = (item["time"] <= own["time"]) & (own["time"] < item["value"])
    return bool(is_last & ((item["tag"] != own["tag"]) | (not is_own)))


@helper
def _linked(items: Items, own: Record, is_own: bool, frauds: Hashes) -> int:
    linked, passed, i = int(is_own and _is_among(_hash(own), frauds)), 0, len(items)
    while i and passed < LINKS:
        i -= 1
        linked += _is_other_value(items[i], own, is_own) and _is_among(_hash(items[i]), frauds)
        passed += items[i]["value"] == np.inf
    return linked


@helper
def _hash(item: Record) -> np.uint64:
    high = np.uint64(np.float32(item["peak"]).view(np.uint32))
    return high << np.uint64(32) | np.uint64(item["tag"])


@helper
def _is_among(value: np.uint64, values: Hashes) -> bool:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < value else (low, middle)
    return low < len(values) and bool(values[low] == value)


@helper
def _distance(lat: float, lon: float, other_lat: float, other_lon: float) -> float:
    """By the haversine formula. NaN unless both are places."""
    if not (max(abs(lat), abs(other_lat)) <= 90 and max(abs(lon), abs(other_lon)) <= 360):
        return np.nan
    north, east = np.radians(other_lat - lat), np.radians(np.float64(other_lon) - lon)
    across = np.cos(np.radians(lat)) * np.cos(np.radians(other_lat))
    haversine = np.sin(north / 2) ** 2 + across * np.sin(east / 2) ** 2
    return float(2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1.0))))
