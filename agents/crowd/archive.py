"""What outlasts a project's working memory: retired tasks' results, and closed pay periods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from trueward.agents.crowd.names import matching
from trueward.agents.crowd.payments import Payment
from trueward.agents.crowd.project_store import StoredProject
from trueward.agents.crowd.snapshots import compressed, decompressed
from trueward.models.crowd.arrays import Indices
from trueward.streams.runtime.state import State

BUCKETS = 32  # So that looking up one task reads a small part of each retirement.


class _Named(msgspec.Struct, gc=False):
    task: str


def keep_tasks(state: State, stored: StoredProject, rows: list[Any]) -> None:
    number = max(stored.header.retirements, default=0) + 1
    stored.header.retirements[number] = state.now
    hashes = _hashes([row.task for row in rows]).tobytes()
    state.put_large(stored.table, {_hashes_key(stored, number): hashes})
    buckets, stored.retired = defaultdict(list), None
    for row, bucket in zip(rows, buckets_of(row.task for row in rows).tolist(), strict=True):
        row.state = "retired"
        buckets[bucket].append(row)
    keyed = ((_tasks_key(stored, number, bucket), rows) for bucket, rows in buckets.items())
    state.put_large(stored.table, {key: compressed(rows) for key, rows in keyed})


def tasks_in(state: State, stored: StoredProject, bucket: int) -> dict[str, dict[str, Any]]:
    keys = [_tasks_key(stored, number, bucket) for number in stored.header.retirements]
    kept = (decompressed(rows, list) for rows in state.get(stored.table, keys) if rows)
    return {row["task"]: row for rows in kept for row in rows}


def find_task(state: State, stored: StoredProject, task: str) -> dict[str, Any] | None:
    return tasks_in(state, stored, buckets_of([task]).item()).get(task)


def retired_among(state: State, stored: StoredProject, tasks: Sequence[str]) -> list[int]:
    """The positions of those that have retired. A report sent again must not be paid again."""
    hashes, retired = _hashes(tasks), _retired(state, stored)
    found = retired.take(np.searchsorted(retired, hashes), mode="clip")
    return np.flatnonzero(found == hashes).tolist()


def count_tasks(state: State, stored: StoredProject) -> int:
    return len(_retired(state, stored)) if stored.header.retirements else 0


def list_tasks(
    state: State, stored: StoredProject, search: str, page: slice
) -> tuple[int, list[dict[str, Any]]]:
    """How many retired tasks match, and a page of them, the last to retire first."""
    rows: list[dict[str, Any]] = []
    total = 0
    for number, bucket in product(reversed(stored.header.retirements), range(BUCKETS)):
        if not search and total >= page.stop:
            return count_tasks(state, stored), rows
        [packed] = state.get(stored.table, [_tasks_key(stored, number, bucket)])
        names = [row.task for row in decompressed(packed, list[_Named])] if packed else []
        found = np.flatnonzero(matching(names, search))
        wanted = found[max(page.start - total, 0) : max(page.stop - total, 0)]
        if packed and len(wanted):
            rows += list(map(decompressed(packed, list).__getitem__, wanted))
        total += len(found)
    return total, rows


def is_retired(state: State, stored: StoredProject, task: str) -> bool:
    return bool(stored.header.retirements and retired_among(state, stored, [task]))


def keep_period(state: State, stored: StoredProject, period: str, payments: list[Payment]) -> None:
    stored.header.periods.setdefault(period, state.now)
    state.put(stored.table, [(stored.key(f"period:{period}"), compressed(payments))])


def find_period(state: State, stored: StoredProject, period: str) -> list[Payment] | None:
    [packed] = state.get(stored.table, [stored.key(f"period:{period}")])
    return decompressed(packed, list[Payment]) if packed else None


def forget(state: State, stored: StoredProject, before: float) -> None:
    """Delete the retirements and periods from before a time."""
    header = stored.header
    for number in [number for number, time in header.retirements.items() if time < before]:
        state.delete(stored.table, [_tasks_key(stored, number, b) for b in range(BUCKETS)])
        state.delete(stored.table, [_hashes_key(stored, number)])
        del header.retirements[number]
        stored.retired = None
    for period in [period for period, time in header.periods.items() if time < before]:
        state.delete(stored.table, [stored.key(f"period:{period}")])
        del header.periods[period]
        header.rates.pop(period, None)
    header.assumed = [period for period in header.assumed if period in header.periods]


def buckets_of(names: Iterable[str]) -> Indices:
    return np.fromiter(map(crc32, map(str.encode, names)), np.int64) % BUCKETS


def _retired(state: State, stored: StoredProject) -> Indices:
    if stored.retired is None:
        keys = [_hashes_key(stored, number) for number in stored.header.retirements]
        packed = b"".join(filter(None, state.get(stored.table, keys)))
        stored.retired = np.sort(np.frombuffer(packed, np.uint64))
    return stored.retired


def _tasks_key(stored: StoredProject, number: int, bucket: int) -> bytes:
    return stored.key(f"retired:{number}:{bucket}")


def _hashes_key(stored: StoredProject, number: int) -> bytes:
    return stored.key(f"retired:{number}:hashes")


def _hashes(tasks: Sequence[str]) -> Indices:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, tasks)), np.uint64, len(tasks))
