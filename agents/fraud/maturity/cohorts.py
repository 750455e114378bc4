"""Counts how each day's transactions were labelled, and judges from that what silence means."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models import delays
from trueward.streams.durations import DAY
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

COHORT = np.dtype(
    [
        ("first", "<f8"),
        ("last", "<f8"),
        ("honest_at", "<f8"),  # When the latest of `honest` came.
        ("transactions", "<f8"),
        ("labelled", "<f8"),
        ("honest", "<f8"),  # This and the rest leave out analysts' verdicts.
        ("unasked", "<f8"),  # Those of `honest` that were approved, so that no review led to them.
        ("frauds", "<f8"),
        ("delays", "<u4", len(delays.EDGES)),  # Of those frauds whose delay is known.
    ]
)
Cohorts = NDArray[Any]

_COUNTS = "transactions", "labelled", "honest", "unasked", "frauds", "delays"
_MOST_DAYS = 365
_FEWEST_FRAUDS, _FEWEST_HONEST = 5, 20
_HONEST_PER_SILENT = 1 / 4
"""With this many honest labels for each transaction that has none, honest ones get labels."""
_HONEST_PER_FRAUD = 3
"""With this many, the labels may be a fair sample, which silence would spoil."""
_NEIGHBOURS = 14
_STOPPED_SECONDS = 3 * DAY
_SHORTEST_WAIT = 10.0
_SHORTEST_DOUBT = 3600


class Verdict(NamedTuple):
    wait: float | None
    """How long to wait for a report of fraud. None unless only fraud is reported."""
    reports: int
    """The number of frauds that `wait` is estimated from."""
    labelled_until: float
    """Honest transactions from before this time get labels of their own."""


class CohortTable:
    """Counts by day. A worker counts its own transactions, and adds the others' as last read."""

    def __init__(self, store: Store, shards: Shards) -> None:
        self._shard = min(shards.owned, default=0)
        self._table, self._own = _table(self._shard), _read(store, self._shard)
        self.follow(store, shards.count)

    def follow(self, store: Store, shard_count: int) -> None:
        others = [shard for shard in range(shard_count) if shard != self._shard]
        expect(store, map(Read, map(_table, others)))
        self._others = [_read(store, shard) for shard in others]

    def note_transactions(self, times: Floats, state: State) -> None:
        for cohort, theirs in self._changing(times, state):
            cohort["transactions"] += len(times[theirs])

    def note_labels(
        self,
        times: Floats,
        kinds: tuple[Flags, Flags, Flags, Flags],
        waited: Floats,
        state: State,
    ) -> None:
        """Count labels. `kinds` are `COHORT`'s, from labelled to frauds.

        An unknown delay is NaN.
        """
        for cohort, theirs in self._changing(times, state):
            labelled, honest, unasked, frauds = (flags[theirs] for flags in kinds)
            cohort["labelled"] += labelled.sum()
            cohort["honest"] += honest.sum()
            cohort["unasked"] += unasked.sum()
            heard = times[theirs] + np.nan_to_num(late := waited[theirs])
            cohort["honest_at"] = heard[honest].max(initial=cohort["honest_at"])
            cohort["frauds"] += frauds.sum()
            np.add.at(cohort["delays"], delays.bins_of(late[frauds & ~np.isnan(late)]), 1)

    def take_back_labelled(self, times: Floats, state: State) -> None:
        for cohort, theirs in self._changing(times, state):
            cohort["labelled"] -= len(times[theirs])

    def total(self) -> Cohorts:
        """The cohorts of the whole deployment, the oldest first."""
        days = dict(self._own)
        for theirs in self._others:
            days |= {day: _sum(days[day], c) if day in days else c for day, c in theirs.items()}
        return np.frombuffer(
            b"".join(days[d].tobytes() for d in sorted(days)[-_MOST_DAYS:]), COHORT
        )

    def _changing(self, times: Floats, state: State) -> Iterator[tuple[Any, Any]]:
        """Each cohort that has some of these times, and which. It is stored afterwards."""
        for theirs, first, last in _by_day(times):
            if (cohort := self._own.get(day := int(first // DAY))) is None:
                cohort = self._own[day] = np.zeros(1, COHORT)[0]
                cohort["first"] = cohort["last"] = first
            cohort["first"], cohort["last"] = min(cohort["first"], first), max(cohort["last"], last)
            yield cohort, theirs
            state.put(self._table, [(b"%d" % day, cohort.tobytes().rstrip(b"\0"))])
        while len(self._own) > _MOST_DAYS:
            del self._own[oldest := min(self._own)]
            state.delete(self._table, [b"%d" % oldest])


def _by_day(times: Floats) -> list[tuple[Any, float, float]]:
    """For each day, which of the times it has, and the first and last of those."""
    first, last = _extremes(times)
    if first // DAY == last // DAY:
        return [(slice(None), first, last)]
    days = times // DAY
    chosen = (days == day for day in np.unique(days)[-_MOST_DAYS:])
    return [(theirs, *_extremes(times[theirs])) for theirs in chosen]


def _extremes(times: Floats) -> tuple[float, float]:
    return times.item(times.argmin()), times.item(times.argmax())  # Quicker to call than `min`.


def judge(cohorts: Cohorts, now: float, longest: float) -> Verdict:
    """Whether only fraud is reported, and if so, how long to wait for it: at most `longest`.

    Days whose honest transactions got labels are set aside once such labels have stopped, as when
    labelled history is followed by chargebacks alone.
    """
    cohorts = cohorts[cohorts["transactions"] > 0]
    honest, silent = cohorts["honest"], cohorts["transactions"] - cohorts["labelled"]
    nearby = np.convolve(np.r_[honest, 0], np.ones(_NEIGHBOURS))[: len(honest)]
    covered = np.flatnonzero((honest > _HONEST_PER_SILENT * silent) & (nearby >= _FEWEST_HONEST))
    labelled_until = float(cohorts["first"][covered[-1]]) if len(covered) else -np.inf
    if (cohorts["honest_at"][covered] > now - _STOPPED_SECONDS).any():
        return Verdict(None, 0, labelled_until)
    since = cohorts[covered[-1] + 1 :] if len(covered) else cohorts
    wait = _wait(cohorts, now) if _hears_only_of_fraud(since, now) else None
    wait = None if wait is None else min(max(wait, _SHORTEST_WAIT), longest)
    return Verdict(wait, int(cohorts["frauds"].sum()), labelled_until)


def _hears_only_of_fraud(cohorts: Cohorts, now: float) -> bool:
    transactions, labelled, honest, unasked, frauds = (cohorts[n].sum() for n in _COUNTS[:5])
    if frauds < _FEWEST_FRAUDS or unasked >= _HONEST_PER_FRAUD * frauds:
        return False
    # Where both classes come, give the rest of their labels some time to follow.
    if honest * _HONEST_PER_FRAUD >= frauds and now - cohorts["first"][0] < _SHORTEST_DOUBT:
        return False
    return bool(honest < _HONEST_PER_SILENT * (transactions - labelled))


def _wait(cohorts: Cohorts, now: float) -> float:
    dated = cohorts["delays"].sum(axis=1)
    undated = cohorts["frauds"] - dated
    known, waits = cohorts[undated <= dated], []
    ages = now - known["last"], now - known["first"]
    if wait := delays.wait_from_delays(*ages, known["transactions"], known["delays"]):
        waits.append(wait)
    if undated.sum() > dated.sum() or not waits:
        past = cohorts[::-1]
        ages_now = now - past["last"]
        waits.append(delays.wait_from_rates(ages_now, past["transactions"], past["frauds"]))
    return max(waits)


def _sum(one: Any, other: Any) -> Any:
    both = one.copy()
    both["first"] = min(one["first"], other["first"])
    for name in ("last", "honest_at"):
        both[name] = max(one[name], other[name])
    for name in _COUNTS:
        both[name] += other[name]
    return both


def added_as_stored(one: bytes, other: bytes) -> bytes:
    return bytes(_sum(_unpacked(one), _unpacked(other)).tobytes())


def _read(store: Store, shard: int) -> dict[int, Any]:
    return {int(day): _unpacked(stored) for day, stored in store.get_all(_table(shard)).items()}


def _unpacked(stored: bytes) -> Any:
    return np.frombuffer(bytearray(stored.ljust(COHORT.itemsize, b"\0")), COHORT)[0]


def _table(shard: int) -> Table:
    return Table("cohorts", shard)
