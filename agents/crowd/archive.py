"""What outlasts a project's working memory: retired tasks' results, and closed pay periods."""

from collections import defaultdict
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from xxhash import xxh3_64_intdigest

from trueward.agents.crowd.payments import Payment
from trueward.agents.crowd.project_store import Entry
from trueward.agents.crowd.results import TaskRow
from trueward.agents.crowd.snapshots import compressed, decompressed
from trueward.models.crowd.arrays import Indices
from trueward.streams.runtime.state import State

BUCKETS = 32  # So that looking up one task reads a small part of each retirement.


def keep_tasks(state: State, entry: Entry, rows: list[TaskRow]) -> None:
    number = max(entry.header.retirements, default=0) + 1
    entry.header.retirements[number] = state.now
    state.put(
        entry.table, [(_hashes_key(entry, number), _hashes([r.task for r in rows]).tobytes())]
    )
    buckets, entry.retired = defaultdict(list), None
    for row in rows:
        row.state = "retired"
        buckets[bucket_of(row.task)].append(row)
    keyed = ((_tasks_key(entry, number, bucket), rows) for bucket, rows in buckets.items())
    state.put(entry.table, ((key, compressed(rows)) for key, rows in keyed))


def tasks_in(state: State, entry: Entry, bucket: int) -> dict[str, TaskRow]:
    keys = [_tasks_key(entry, number, bucket) for number in entry.header.retirements]
    kept = (decompressed(rows, list[TaskRow]) for rows in state.get(entry.table, keys) if rows)
    return {row.task: row for rows in kept for row in rows}


def find_task(state: State, entry: Entry, task: str) -> TaskRow | None:
    return tasks_in(state, entry, bucket_of(task)).get(task)


def retired_among(state: State, entry: Entry, tasks: Sequence[str]) -> list[int]:
    """The positions of those that have retired. A report sent again must not be paid again."""
    if entry.retired is None:
        stored = state.get(entry.table, [_hashes_key(entry, n) for n in entry.header.retirements])
        entry.retired = np.sort(np.frombuffer(b"".join(filter(None, stored)), np.uint64))
    hashes = _hashes(tasks)
    found = entry.retired.take(np.searchsorted(entry.retired, hashes), mode="clip")
    return np.flatnonzero(found == hashes).tolist()


def keep_period(state: State, entry: Entry, period: str, payments: list[Payment]) -> None:
    entry.header.periods.setdefault(period, state.now)
    state.put(entry.table, [(entry.key(f"period:{period}"), compressed(payments))])


def find_period(state: State, entry: Entry, period: str) -> list[Payment] | None:
    [stored] = state.get(entry.table, [entry.key(f"period:{period}")])
    return decompressed(stored, list[Payment]) if stored else None


def forget(state: State, entry: Entry, before: float) -> None:
    """Delete the retirements and periods from before a time."""
    header = entry.header
    for number in [number for number, time in header.retirements.items() if time < before]:
        state.delete(entry.table, [_tasks_key(entry, number, b) for b in range(BUCKETS)])
        state.delete(entry.table, [_hashes_key(entry, number)])
        del header.retirements[number]
        entry.retired = None
    for period in [period for period, time in header.periods.items() if time < before]:
        state.delete(entry.table, [entry.key(f"period:{period}")])
        del header.periods[period]
        header.rates.pop(period, None)


def bucket_of(task: str) -> int:
    return crc32(task.encode()) % BUCKETS


def _tasks_key(entry: Entry, number: int, bucket: int) -> bytes:
    return entry.key(f"retired:{number}:{bucket}")


def _hashes_key(entry: Entry, number: int) -> bytes:
    return entry.key(f"retired:{number}:hashes")


def _hashes(tasks: Sequence[str]) -> Indices:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, tasks)), np.uint64, len(tasks))
