"""An entity's past, in bounded memory: recent events exactly, and older ones in buckets.

A *series* is what an entity did with one field under one filter, such as a card's declined amounts.
All of an entity's series lie in one run of items, sorted by series and then by time. A *change* is
an item to add, or with a `count` of -1 to take out. A key's last two bits give its series' kind:

- `EVENTS` has an item for each transaction. Behind the latest `EXACT`, neighbours merge into
  buckets, each no wider than a sixteenth of its age.
- `VALUES` has an item for each distinct value, at the time it was last seen. Behind the latest
  `EXACT` it is a sample: chosen by hash, halved again and again with age, and weighted to match.
- `LATEST` has the last few transactions, and `EARLIEST` the first.

Until a series outgrows `EXACT`, changes may come in any order, and a repeat changes nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper
from trueward.models.strategic.fields import mix_bits

ITEM = np.dtype(
    [
        ("series", "<u4"),
        # A hash of the transaction's id, with `SINGLE` set. Of a bucket: how many had a value.
        # In `VALUES`: the low half of the value's hash.
        ("tag", "<u4"),
        ("time", "<f8"),  # A bucket's mean. Infinite in the spare items that follow a series.
        ("value", "<f8"),  # The sum, or a latitude. In `VALUES`: when it was next seen, if ever.
        ("peak", "<f4"),  # The maximum or NaN, a longitude, or the bits of the hash's high half.
        ("count", "<i4"),
    ],
    align=True,
)
EVENTS, VALUES, LATEST, EARLIEST = range(4)
KIND_BITS = 3
TRANSACTIONS = 0
"""The key of the series that has every transaction, with its amount. It is the entity's clock."""
SINGLE = 2**31

EXACT = 256
BUCKETS_PER_AGE = 16
LATE = 16
"""An event this many places late, and a day at most, finds its distinct values and place."""

SPAN = np.dtype([(name, np.int64) for name in ("start", "size", "capacity", "shrunk")], align=True)
"""Where an entity's items lie. `shrunk` is set when one has expired or been taken out."""

Items = NDArray[Any]
Record = Any

_ITEMS_PER_SPARE = 16
_LAST_TIME = np.finfo(np.float64).max
_DAY = 86400.0
_EXPONENT = np.uint64(0x7FF << 52)


def older(packed: bytes, than: bytes) -> bytes:
    """The items that are surely older than all that another entity has in the same series."""
    items, held = np.frombuffer(packed, ITEM), np.frombuffer(than, ITEM)
    if not len(held):
        return packed
    firsts = held[np.searchsorted(held["series"], items["series"]).clip(max=len(held) - 1)]
    is_bucket = (firsts["series"] & KIND_BITS == EVENTS) & (firsts["tag"] < SINGLE)
    widths = is_bucket * (held["time"].max() - firsts["time"]) / BUCKETS_PER_AGE
    is_older = (firsts["series"] != items["series"]) | (items["time"] < firsts["time"] - widths)
    return items.compress(is_older).tobytes()


@helper
def room_for(size: int, changes: int) -> int:
    """The most items, spares included, that an entity can have after so many changes."""
    return size + changes + (size + changes) // _ITEMS_PER_SPARE


@helper
def bounds(items: Items, size: int, series: int) -> tuple[int, int]:
    first = after(items, 0, size, series, -np.inf)
    return first, after(items, first, size, series, _LAST_TIME)


@helper
def after(items: Items, low: int, high: int, series: int, time: float) -> int:
    """The first place that sorts after a time in a series."""
    while low < high:
        middle = (low + high) >> 1
        item = items[middle]
        if item["series"] < series or (item["series"] == series and item["time"] <= time):
            low = middle + 1
        else:
            high = middle
    return low


@helper
def valued(item: Record) -> int:
    """How many of its transactions had a value."""
    return np.int64(not np.isnan(item["peak"])) if item["tag"] >= SINGLE else np.int64(item["tag"])  # type: ignore[return-value]


@helper
def apply(items: Items, span: Record, change: Record, first: int, end: int) -> bool:
    """Make a change to the series from `first` to `end`. False if it was there already."""
    kind, time = change["series"] & KIND_BITS, change["time"]
    at = after(items, first, end, change["series"], time)
    twin = at - 1
    while twin >= first and items[twin]["time"] == time and items[twin]["tag"] != change["tag"]:
        twin -= 1
    is_there = twin >= first and items[twin]["time"] == time
    if change["count"] < 0:
        span["shrunk"] = 1
        if is_there and kind != EARLIEST:
            if kind == VALUES:
                _relink(items, first, twin, items[twin]["value"])
            _remove(items, twin, end)
        elif kind == EVENTS:
            _take_from_bucket(items, change, first, at, end)
        return True
    if is_there or (kind == EARLIEST and at > first):
        return False
    _insert(items, span, change, first, at, end)
    end += 1
    if kind == VALUES:
        end = _supersede(items, first, at, end)
    if kind == EARLIEST:
        _vacate(items, first + 1, end)
    elif kind == LATEST:
        if end - first > LATE + 1:
            _remove(items, first, end)
    elif end - first > EXACT and _is_due(change, end - first):
        kept = _thin(items, first, end) if kind == VALUES else _bucket(items, first, end)
        _vacate(items, kept, end)
    return True


@helper
def expire(items: Items, span: Record, change: Record, retention: float) -> None:
    """At an entity's first transaction of a day, drop what no window can reach any more."""
    end = after(items, 0, span["size"], TRANSACTIONS, _LAST_TIME)
    if end and np.floor(change["time"] / _DAY) > np.floor(items[end - 1]["time"] / _DAY):
        kept, oldest = 0, change["time"] - retention - _DAY  # The day is for late events.
        for i in range(span["size"]):
            kind = items[i]["series"] & KIND_BITS
            is_stale = kind == VALUES and items[i]["value"] < change["time"] - _DAY
            if items[i]["time"] < oldest and kind != EARLIEST:
                span["shrunk"] = 1
            elif items[i]["time"] < np.inf and not is_stale:
                items[kept] = items[i]
                kept += 1
        span["size"] = kept


@helper
def _insert(items: Items, span: Record, change: Record, first: int, at: int, end: int) -> None:
    if end == span["size"] or items[end]["series"] != change["series"]:
        # Spares save moving all the later series for each item of a long one.
        spares = 1 + (end - first) // _ITEMS_PER_SPARE
        for i in range(span["size"] - 1, end - 1, -1):
            items[i + spares] = items[i]
        for i in range(end, end + spares):
            items[i]["series"], items[i]["time"] = change["series"], np.inf
        span["size"] += spares
    for i in range(end, at, -1):
        items[i] = items[i - 1]
    items[at] = change


@helper
def _remove(items: Items, at: int, end: int) -> None:
    for i in range(at, end - 1):
        items[i] = items[i + 1]
    items[end - 1]["time"] = np.inf


@helper
def _vacate(items: Items, start: int, end: int) -> None:
    for i in range(start, end):
        items[i]["time"] = np.inf


@helper
def _is_due(change: Record, length: int) -> bool:
    """Now and then, by a rule that gives the same series however its changes are batched."""
    bits = mix_bits(np.float64(change["time"]).view(np.uint64) + np.uint64(change["tag"]))
    return bool(bits & np.uint64(31) == 0 or length % EXACT == 0)


@helper
def _bucket(items: Items, first: int, end: int) -> int:
    """Merge the older events that share a cell of a grid that coarsens with age."""
    newest, kept, last_cell = items[end - 1]["time"], first, (np.nan, np.nan)
    for i in range(first, end):
        item = items[i]
        widest = max((newest - item["time"]) / BUCKETS_PER_AGE, 1e-6)
        width = np.uint64(np.float64(widest).view(np.uint64) & _EXPONENT).view(np.float64)
        cell = width, np.floor(item["time"] / width)
        if cell == last_cell and i < end - EXACT:
            bucket = items[kept - 1]
            bucket["tag"] = valued(bucket) + valued(item)
            bucket["count"] += item["count"]
            bucket["time"] += (item["time"] - bucket["time"]) * (item["count"] / bucket["count"])
            bucket["value"] += item["value"]
            bucket["peak"] = np.fmax(bucket["peak"], item["peak"])
        else:
            items[kept] = item
            kept += 1
        last_cell = cell
    return kept


@helper
def _take_from_bucket(items: Items, change: Record, first: int, at: int, end: int) -> None:
    """From the nearest one beside the change, if any. Its maximum stays."""
    nearest, gap = -1, np.inf
    for i in range(max(at - 1, first), min(at + 1, end)):
        if items[i]["tag"] < SINGLE and abs(items[i]["time"] - change["time"]) < gap:
            nearest, gap = i, abs(items[i]["time"] - change["time"])
    if nearest >= 0:
        bucket = items[nearest]
        bucket["tag"] = max(valued(bucket) - valued(change), 0)
        bucket["value"] -= change["value"]
        bucket["count"] -= 1
        if not bucket["count"]:
            _remove(items, nearest, end)


@helper
def _relink(items: Items, first: int, at: int, next_seen: float) -> bool:
    """Tell a value's previous sighting when its next one is. False if there is none."""
    earlier, tag = items[first:at], items[at]["tag"]
    for item in earlier[::-1]:
        if item["tag"] == tag:
            item["value"] = next_seen
            return True
    return False


@helper
def _supersede(items: Items, first: int, at: int, end: int) -> int:
    """Link a new sighting to its value's others. Only late events need any but the last."""
    new = items[at]
    was_seen = _relink(items, first, at, new["time"])
    new["value"] = np.inf
    for i in range(end - 1, at, -1):
        if items[i]["tag"] == new["tag"]:
            new["value"] = items[i]["time"]
    if not was_seen and new["value"] == np.inf:
        return end
    superseded, stalest, soonest, i = 0, first, np.inf, end
    while i > first and superseded <= LATE:  # There is never more than one too many.
        i -= 1
        if items[i]["value"] < np.inf:
            superseded += 1
            if items[i]["value"] <= soonest:
                stalest, soonest = i, items[i]["value"]
    if superseded > LATE:
        _remove(items, stalest, end)
        end -= 1
    return end


@helper
def _thin(items: Items, first: int, end: int) -> int:
    """Going back in time, halve the share of values kept whenever it would hold over `EXACT`."""
    weight, held = 1, 0
    for i in range(end - 1, first - 1, -1):
        if items[i]["value"] == np.inf:
            if held >= EXACT:
                weight, held = 2 * weight, 0
                for j in range(i + 1, end):
                    held += items[j]["value"] == np.inf and _is_sampled(items[j], weight)
            is_kept = _is_sampled(items[i], weight)
            held += is_kept
            items[i]["count"] = max(items[i]["count"], weight) * is_kept
    kept = first
    for i in range(first, end):
        items[kept] = items[i]
        kept += items[i]["count"] > 0
    return kept


@helper
def _is_sampled(item: Record, one_in: int) -> bool:
    return bool(mix_bits(np.uint64(item["tag"])) & np.uint64(one_in - 1) == 0)
