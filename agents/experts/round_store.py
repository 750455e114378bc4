"""How rounds are stored, and loaded as arrays for the steps of one batch.

A task's record is its round and the first page of its entries. An entry's page is its expert's
row modulo the number of pages, which grows with the round, so a report reads a bounded amount.
A round that is scored over time also has a timeline, which is read only with an outcome.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from trueward.agents.experts import registry
from trueward.models.experts.forecasts import REPORTS, SHARES, SUMS_SIZE
from trueward.models.experts.rounds import (
    CLOSED,
    ENTRY_SIZE,
    NEW,
    OPEN,
    PROBABILITY,
    ROUND_SIZE,
    SERIAL,
    STATUS,
    RoundBatch,
)
from trueward.models.experts.weighting import Floats, Positions
from trueward.streams.runtime.state import State, Table

# After the model's columns. A round's status has lasted SINCE a time, and ORDER queues it.
SINCE, ORDER, _EXTRA_PAGES = range(ROUND_SIZE, ROUND_SIZE + 3)
_ROUND_COLUMNS = ROUND_SIZE + 3
_EXPERT_ROW, _ENTRY_COLUMNS = ENTRY_SIZE, ENTRY_SIZE + 1
_ROUND_BYTES, _ENTRY_BYTES = 8 * _ROUND_COLUMNS, 8 * _ENTRY_COLUMNS
_NEW_ROUND = bytes(_ROUND_BYTES)
_ENTRIES_PER_PAGE = 64

Page = tuple[int, int]
"""A round's position in the batch, and the number of one of its pages."""


class Tables(NamedTuple):
    experts: Table
    rounds: Table
    pages: Table
    history: Table
    timelines: Table

    @classmethod
    def of(cls, project: str, shard: int) -> "Tables":
        return cls(*(Table(f"experts-{part}:{project}", shard) for part in cls._fields))


def read_rounds(records: Sequence[bytes | None]) -> Floats:
    return _headers(list(map(_widened, records)))


def _widened(record: bytes | None) -> bytes:
    """A round that was stored without the pools' shares gets zeros, which mean none yet."""
    if record and (len(record) - _ROUND_BYTES) % _ENTRY_BYTES:
        return record[: 8 * SHARES] + bytes(8 * (SUMS_SIZE - SHARES)) + record[8 * SHARES :]
    return record or _NEW_ROUND


def _headers(records: list[bytes]) -> Floats:
    headers = bytearray().join([record[:_ROUND_BYTES] for record in records])
    return np.frombuffer(headers).reshape(-1, _ROUND_COLUMNS)


def delete_rounds(state: State, tables: Tables, tasks: list[bytes], rounds: Floats) -> None:
    state.delete(tables.rounds, tasks)
    state.delete(tables.timelines, compress(tasks, rounds[:, STATUS] == CLOSED))
    for k in np.flatnonzero(rounds[:, _EXTRA_PAGES]).tolist():
        numbers = range(1, int(rounds[k, _EXTRA_PAGES]) + 1)
        state.delete(tables.pages, (_page_key(tasks[k], number) for number in numbers))


class LoadedRounds:
    """The rounds of some `tasks`, read as a `RoundBatch` for the model to change, and then saved.

    Each step has its task's position, and its expert's row, which is negative unless it reports.
    `timelines` has a row for each forecast: its task's position, its expert's serial, its
    probability and its start. A round keeps the timeline that it closed with.
    """

    def __init__(
        self,
        state: State,
        tables: Tables,
        experts: Floats,
        tasks: list[bytes],
        step_rounds: Positions,
        step_rows: Positions,
        timelines: Floats,
    ) -> None:
        self._state, self._tables, self._tasks = state, tables, tasks
        records = list(map(_widened, state.get(tables.rounds, tasks)))
        rounds = _headers(records)
        self._pages = self._plan_pages(rounds, step_rounds, step_rows)
        pages = state.get(tables.pages, [_page_key(tasks[k], n) for k, n in self._pages])
        parts = [r[_ROUND_BYTES:] for r in records] + [p or b"" for p in pages]
        stored = np.frombuffer(b"".join(parts)).reshape(-1, _ENTRY_COLUMNS)
        owners = np.repeat(
            [*range(len(tasks)), *(k for k, _ in self._pages)],
            [len(part) // _ENTRY_BYTES for part in parts],
        )
        rows = stored[:, _EXPERT_ROW].astype(np.int64)
        serials = experts[np.minimum(rows, len(experts) - 1), registry.SERIAL]
        still_here = serials == stored[:, SERIAL]

        reporting = step_rows >= 0
        stored_keys = (owners << 32 | rows)[still_here]
        step_keys = (step_rounds << 32 | step_rows)[reporting]
        keys, places = np.unique(np.concatenate([stored_keys, step_keys]), return_inverse=True)
        self._owners, rows = keys >> 32, keys & 0xFFFFFFFF
        entries = np.full((len(keys), _ENTRY_COLUMNS), np.nan)
        entries[:, SERIAL], entries[:, _EXPERT_ROW] = experts[rows, registry.SERIAL], rows
        entries[places[: len(stored_keys)]] = stored[still_here]
        starts = np.searchsorted(self._owners, np.arange(len(tasks) + 1))
        ending = step_rounds[~reporting]
        ending = ending[(rounds[ending, STATUS] != NEW) & (rounds[ending, STATUS] != OPEN)]
        if len(ending) or len(timelines):
            timelines = self._timelines(rounds, ending, timelines)
        changes, work = self._changes(timelines, entries), np.empty(SUMS_SIZE + len(entries))
        self.batch = RoundBatch(rounds, starts, entries, rows, *changes, work)
        self.step_entries = step_rows.copy()
        self.step_entries[reporting] = places[len(stored_keys) :]

    def save(self) -> None:
        rounds, _, entries, rows, *_ = self.batch
        numbers = rows % (rounds[self._owners, _EXTRA_PAGES].astype(np.int64) + 1)
        filled = ~np.isnan(entries[:, PROBABILITY])
        first = filled & (numbers == 0)
        tails = _runs(entries[first], self._owners[first], len(rounds))
        headers = rounds.view(f"V{_ROUND_BYTES}").ravel().tolist()
        records = map(bytes.__add__, headers, tails)
        self._state.put(self._tables.rounds, zip(self._tasks, records, strict=True))
        if self._pages:
            later = np.flatnonzero(filled & (numbers > 0))
            known = np.array([k << 32 | number for k, number in self._pages])
            places = np.searchsorted(known, (self._owners << 32 | numbers)[later])
            order = np.argsort(places, kind="stable")
            pages = _runs(entries[later[order]], places[order], len(known))
            keys = (_page_key(self._tasks[k], number) for k, number in self._pages)
            self._state.put(self._tables.pages, zip(keys, pages, strict=True))

    def _timelines(self, rounds: Floats, ending: Positions, given: Floats) -> Floats:
        """Store those that are given, and add the stored ones of the other `ending` rounds."""
        state, table = self._state, self._tables.timelines
        given = given[rounds[given[:, 0].astype(np.int64), STATUS] != CLOSED]
        owners, places = np.unique(given[:, 0].astype(np.int64), return_inverse=True)
        order = np.argsort(places, kind="stable")
        packed = _runs(given[order, 1:], places[order], len(owners))
        state.put(table, zip((self._tasks[k] for k in owners.tolist()), packed, strict=True))
        others = np.setdiff1d(ending, owners)
        records = [r or b"" for r in state.get(table, [self._tasks[k] for k in others.tolist()])]
        stored = np.frombuffer(b"".join(records)).reshape(-1, 3)
        owners = np.repeat(others, [len(record) // 24 for record in records])
        return np.concatenate([given, np.c_[owners, stored]])

    def _changes(self, timelines: Floats, entries: Floats) -> tuple[Positions, Floats]:
        """As `RoundBatch` has them, without the forecasts of experts who have gone."""
        if len(timelines):
            keys = self._owners << 40 | entries[:, SERIAL].astype(np.int64)
            wanted = timelines[:, 0].astype(np.int64) << 40 | timelines[:, 1].astype(np.int64)
            found, by_key = np.isin(wanted, keys), np.argsort(keys)
            timelines = timelines[found]
            timelines[:, 1] = by_key[np.searchsorted(keys, wanted[found], sorter=by_key)]
            timelines = timelines[np.argsort(timelines[:, 0], kind="stable")]
        firsts = np.searchsorted(timelines[:, 0], np.arange(len(self._tasks) + 1))
        return firsts, timelines[:, 1:].copy()

    @staticmethod
    def _plan_pages(rounds: Floats, step_rounds: Positions, step_rows: Positions) -> list[Page]:
        """Give crowded rounds more pages, and list the later pages that the steps need."""
        counts = rounds[:, _EXTRA_PAGES].astype(np.int64) + 1
        reports = np.bincount(step_rounds[step_rows >= 0], minlength=len(rounds))
        wanted = (rounds[:, REPORTS].astype(np.int64) + reports) // _ENTRIES_PER_PAGE + 1
        whole = wanted > counts
        counts[whole] = 2 * wanted[whole]
        if counts.max() == 1:
            return []
        rounds[:, _EXTRA_PAGES] = counts - 1
        whole[step_rounds[step_rows < 0]] = True
        numbers = step_rows % counts[step_rounds]
        pages = set(zip(step_rounds.tolist(), numbers.tolist(), strict=True))
        for k in np.flatnonzero(whole & (counts > 1)).tolist():
            pages.update((k, number) for number in range(counts[k]))
        return sorted(page for page in pages if page[1])


def _runs(entries: Floats, groups: Positions, count: int) -> Iterator[bytes]:
    """The bytes of each group's entries, which are sorted by group."""
    packed = entries.tobytes()
    ends = np.searchsorted(groups, np.arange(count + 1)) * 8 * entries.shape[1]
    return (packed[start:end] for start, end in pairwise(ends.tolist()))


def _page_key(task: bytes, number: int) -> bytes:
    return b"%d:%b" % (number, task)
