"""A sequential test that people who are stopped have begun to get through by changing a field.

The unit is a stop: one person's first stopped attempt, however many retries follow it. For a field
and a start, `k` of the `n` stops since then got through with the field's help. That is compared
with two backgrounds, and either may show probing.

- The stops before the start that got through with the field changed, whether or not that helped.
  So a model or rule that comes to rely on a field does not make it seem gamed.
- How often the same people change the field again once approved, plus an allowance for honest
  customers. This one needs no calm spell.

The evidence is a Poisson log likelihood ratio. By Chernoff's bound, while `k` keeps to the
background, one such ratio passes `c` with a chance of at most `exp(-c)`. Taking the best start
makes this a CUSUM test with the new rate unknown, and that start is its estimate of the change.

People also make unrelated payments, but those come later and differ in more. So the test is made
for each of several limits on a retry's delay, and on the number of fields that it changed.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div

Floats = NDArray[np.float64]

HORIZONS = (0.25, 2.0, 30.0, 300.0, 1800.0, 3 * 3600.0, 86400.0)
"""The limits on the delay, in seconds."""
DISTANCES = (1, 2, 3, 5, math.inf)
"""The limits on the number of changed fields."""
THRESHOLD, THRESHOLD_IF_KNOWN = 12.0, 8.0
"""The second is for further fields, once probing is known to go on."""
TOLERANCE = 1.5
"""A rate may grow by this factor and still be background."""
FEWEST_PEOPLE, LEAST_SHARE = 6, 0.002
"""Fewer than these, or a smaller share of the stops, is not worth an alarm."""
HONEST_SHARE = 0.4
"""Of those who are stopped, the most who get through by any one field when nobody probes."""
MOST_BUCKETS, MOST_FIELDS = 48, 512

_TINY = 1e-9
_LOG_PRIORS = np.array([0, 0, 0, 0, -4])
"""By distance. A payment that differs in many fields is seldom a retry."""
_BUCKET_STOPS, _BUCKET_SECONDS = 8, 3600
_HORIZONS_TO_COMPARE = 4
"""How long it takes to see what people do after an approval, which they reach only by a retry."""


class Change(NamedTuple):
    """What one field did in a retry that got through, or in the attempt after that."""

    changed: float = 0.0
    helped: float = 0.0
    past_rule: float = 0.0
    """It helped against a rule or list."""
    drop: float = 0.0
    """How far it lowered the log-odds, if it helped against the model."""
    changed_again: float = 0.0


_CHANGED, _HELPED, _PAST_RULE, _DROP, _CHANGED_AGAIN = range(len(Change._fields))
SHAPE = len(HORIZONS), len(DISTANCES), len(Change._fields)
_NOTHING = np.zeros(SHAPE)


class Observation(NamedTuple):
    """Something to count under a stop's time, so that a late retry is never without its stop."""

    stopped_at: float
    stops: float = 0.0
    retried: float = 0.0
    passed: float = 0.0
    lag: float = 0.0
    changes: dict[str, Change] = {}  # noqa: RUF012


class Figures(NamedTuple):
    """Of the stops since a start, and of one field in them."""

    stops: float
    retried: float
    passed: float
    helped: float
    past_rule: float
    drop: float
    stops_before: float
    helped_before: float


@dataclass
class Bucket:
    """The stops from `start` to `end`. A field has the sums of `Change` by horizon and distance."""

    start: float
    end: float
    counted_at: float
    stops: float = 0.0
    retried: float = 0.0
    passed: float = 0.0
    fields: dict[str, Floats] = field(default_factory=dict)

    def add(self, other: "Bucket | Observation") -> None:
        self.stops += other.stops
        self.retried += other.retried
        self.passed += other.passed
        counts: Mapping[str, Any]
        if isinstance(other, Bucket):
            self.end, self.counted_at, counts = other.end, other.counted_at, other.fields
            place: tuple[int, ...] = ()
        else:
            self.end, counts = max(self.end, other.stopped_at), other.changes
            place = bisect_left(HORIZONS, other.lag), bisect_left(DISTANCES, len(counts))
        for name, added in counts.items():
            if name not in self.fields and len(self.fields) < MOST_FIELDS:
                self.fields[name] = np.zeros(SHAPE)
            if name in self.fields:
                self.fields[name][place] += added


class RetryCounts:
    """Counts over time, in buckets that are merged as they age.

    Examples:
        From the 200th second, every other person who is stopped gets through with another browser.

        >>> counts, browser = RetryCounts(), {"browser": Change(changed=1, helped=1)}
        >>> for time in range(240):
        ...     probes = time >= 200 and time % 2 == 0
        ...     counts.add(Observation(time, 1, probes, probes, 1, browser if probes else {}), 0)
        >>> counts.start_of_probing("browser"), counts.start_of_probing("amount")
        (200, None)
    """

    def __init__(self, buckets: Iterable[Bucket] = ()) -> None:
        self.buckets = sorted(buckets, key=lambda bucket: bucket.start)
        self.touched: set[float] = set()
        """The starts of the buckets that have changed or gone. The caller clears it."""

    def add(self, seen: Observation, now: float) -> None:
        time, last = seen.stopped_at, self.buckets[-1] if self.buckets else None
        if not last or (
            time > last.end and (last.stops >= _BUCKET_STOPS or time > last.end + _BUCKET_SECONDS)
        ):
            self.buckets.append(Bucket(time, time, now))
        bucket = self.buckets[self._place_of(time)]
        bucket.add(seen)
        self.touched.add(bucket.start)

    def compact(self, kept: Collection[float]) -> None:
        """Merge the neighbours that are smallest for their age. The `kept` starts stay."""
        while len(self.buckets) > MOST_BUCKETS + len(kept):
            stops = np.array([bucket.stops for bucket in self.buckets])
            sizes = (stops[:-1] + stops[1:]) / (_from_each(stops)[:-1] + _BUCKET_STOPS)
            sizes[[bucket.start in kept for bucket in self.buckets[1:]]] = np.inf
            first = self.buckets[place := int(sizes.argmin())]
            first.add(second := self.buckets.pop(place + 1))
            self.touched |= {first.start, second.start}

    def expire(self, counted_by: float) -> None:
        while self.buckets and self.buckets[0].counted_at <= counted_by:
            self.touched.add(self.buckets.pop(0).start)

    def start_of_probing(self, name: str, threshold: float = THRESHOLD) -> float | None:
        """None unless the evidence has passed the threshold."""
        evidence = self.evidence(name)
        return self.buckets[evidence.argmax()].start if evidence.max() > threshold else None

    def evidence(self, name: str) -> Floats:
        """For a start at each bucket."""
        totals = np.array([(b.start, b.stops, b.passed) for b in self.buckets])
        starts, stops, passed = totals.T[..., None, None]
        stops, passed = _from_each(stops).clip(_TINY), _from_each(passed).clip(_TINY)
        since = _from_each(self._of_field(name).cumsum(axis=1).cumsum(axis=2))
        helped, again = since[..., _HELPED], since[..., _CHANGED_AGAIN]

        # Given their sum, the two counts would split as the stops do.
        before = since[0, ..., _CHANGED] - since[..., _CHANGED]
        share = TOLERANCE * stops / (TOLERANCE * stops + stops[0] - stops)
        due = share * (helped + before)
        ratio = kl_div(helped, due) + kl_div(before, helped + before - due)
        of_rise = np.where(helped > due + _TINY, ratio, 0)

        allowed = stops * ((again + 2.5 * np.sqrt(again) + 4.6) / passed + HONEST_SHARE)  # At 99%.
        is_known = self.buckets[-1].end - starts >= _HORIZONS_TO_COMPARE * np.c_[list(HORIZONS)]
        of_excess = np.where(is_known & (helped > allowed), kl_div(helped, allowed), 0)

        matters = helped >= np.maximum(FEWEST_PEOPLE, LEAST_SHARE * stops)
        evidence: Floats = (np.fmax(of_rise, of_excess) * matters + _LOG_PRIORS).max(axis=(1, 2))
        return evidence

    def figures(self, name: str, start: float) -> Figures:
        place, counts = self._place_of(start), self._of_field(name).sum(axis=(1, 2))
        totals = np.array([(b.stops, b.retried, b.passed) for b in self.buckets])
        both = np.hstack([totals, counts[:, [_HELPED, _PAST_RULE, _DROP]]])
        before = both[:place].sum(axis=0)
        return Figures._make([*both[place:].sum(axis=0).tolist(), before[0], before[3]])

    def _of_field(self, name: str) -> Floats:
        return np.array([bucket.fields.get(name, _NOTHING) for bucket in self.buckets])

    def _place_of(self, time: float) -> int:
        return max(bisect_right(self.buckets, time, key=lambda bucket: bucket.start) - 1, 0)


def _from_each(counts: Floats) -> Floats:
    """The sums from each bucket to the last."""
    return counts[::-1].cumsum(axis=0)[::-1]
