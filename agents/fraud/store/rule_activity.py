"""What each rule and list has decided, and how that turned out.

A tally is kept for each rule and day. A label counts on the day of its transaction, so that a
correction always finds the count that it takes back.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import Headers, Records
from trueward.models.features import cells
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import Rows, number_key
from trueward.streams.durations import DAY
from trueward.streams.runtime.reads import keep
from trueward.streams.runtime.state import State, Store, Table

_MATCHED, _HITS, _AMOUNT, _HONEST, _FRAUD, _HONEST_AMOUNT, _FRAUD_AMOUNT = range(_WIDTH := 7)

Numbers = NDArray[np.uint32]
Labels = NDArray[np.int8]


class RuleResult(TypedDict):
    name: str
    then: str | None
    """None if the rule is no longer in force."""
    matched: int
    hits: int
    amount: float
    labelled: int
    frauds: int
    precision: float | None
    fraud_amount: float
    honest_amount: float


class Tallies(defaultdict[int, Floats]):
    """Counts and sums, by the number of a rule or list."""

    def __init__(self) -> None:
        super().__init__(lambda: np.zeros(_WIDTH))

    def add_hits(self, numbers: Numbers, amounts: Floats, matched: Mapping[int, int]) -> None:
        for number, count in matched.items():
            hits = numbers == number
            self[number][:_HONEST] += count, hits.sum(), amounts[hits].sum()

    def add_labels(self, numbers: Numbers, amounts: Floats, labels: Labels, sign: int = 1) -> None:
        for number in set(numbers.tolist()) - {0}:
            for label in (0, 1):
                these = (numbers == number) & (labels == label)
                self[number][_HONEST + label] += sign * these.sum()
                self[number][_HONEST_AMOUNT + label] += sign * amounts[these].sum()

    def result(self, number: int, name: str, then: str | None) -> RuleResult:
        tally = self[number].clip(0).round(2).tolist()
        labelled = tally[_HONEST] + tally[_FRAUD]
        return {
            "name": name,
            "then": then,
            "matched": int(tally[_MATCHED]),
            "hits": int(tally[_HITS]),
            "amount": tally[_AMOUNT],
            "labelled": int(labelled),
            "frauds": int(tally[_FRAUD]),
            "precision": round(tally[_FRAUD] / labelled, 4) if labelled else None,
            "fraud_amount": tally[_FRAUD_AMOUNT],
            "honest_amount": tally[_HONEST_AMOUNT],
        }


def amounts_in(rows: Rows, field: str) -> Floats:
    """Each row's amount without its sign, or zero where there is none."""
    return np.nan_to_num(np.abs(cells.column(rows, number_key(field))))


def note_hits(
    headers: Headers, rows: Rows, amount: str, matched: Mapping[int, int], state: State
) -> None:
    (tallies := Tallies()).add_hits(headers["override"], amounts_in(rows, amount), matched)
    _add(tallies, int(headers["scored_at"][0] // DAY), state)


def note_labels(found: Records, amount: str, before: Labels, after: Labels, state: State) -> None:
    headers, rows = found.headers, found.rows
    numbers = np.where(before != after, headers["override"], 0)
    if not numbers.any():
        return
    days, amounts = headers["scored_at"] // DAY, amounts_in(rows, amount)
    for day in np.unique(days[numbers > 0]).tolist():
        tallies, of_day = Tallies(), np.where(days == day, numbers, 0)
        tallies.add_labels(of_day, amounts, before, -1)
        tallies.add_labels(of_day, amounts, after)
        _add(tallies, int(day), state)


def read(store: Store, shard_count: int, since: float) -> Tallies:
    """The deployment's tallies, from the start of the day that `since` is in."""
    by_day: defaultdict[bytes, Floats] = defaultdict(lambda: np.zeros(_WIDTH))
    for shard in range(shard_count):
        for key, stored in store.get_all(_table(shard)).items():
            by_day[key] += np.frombuffer(stored)
    totals = Tallies()
    for key, tally in by_day.items():
        day, number = map(int, key.split())
        # Format 1 did not count hits, so the labels of its records are left out too.
        if day >= since // DAY and tally[_MATCHED]:
            totals[number] += tally
    return totals


def forget(state: State, before: float) -> None:
    for table in map(_table, state.shards.owned):
        keep(state.store, table)
        keys = state.store.get_all(table)
        state.delete(table, [key for key in keys if int(key.split()[0]) < before // DAY])


def _add(tallies: Tallies, day: int, state: State) -> None:
    table, keys = _table(min(state.shards.owned)), [b"%d %d" % (day, n) for n in tallies]
    for key, tally, stored in zip(keys, tallies.values(), state.get(table, keys), strict=True):
        state.put(table, [(key, (tally + np.frombuffer(stored) if stored else tally).tobytes())])


def _table(shard: int) -> Table:
    return Table("rule-activity", shard)
