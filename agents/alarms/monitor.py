"""Alarms when the mean of a monitored stream moves, with a bounded chance of any false one."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from trueward.agents.reports.keys import project_key
from trueward.models.experts import expected_leader, monitoring
from trueward.streams.durations import DAY
from trueward.streams.runtime.metrics import counter, series
from trueward.streams.runtime.state import MemoryStore, State, Store, Table

ALARMS = "alarms"
Family = Literal[
    "model-loss", "model-fallback", "feature-drift", "probing", "worker-quality", "expert-loss"
]

# A change for the better restarts its stream in silence.
_BAD_DIRECTIONS: dict[Family, tuple[str, ...]] = {
    "model-loss": ("rose",),
    "model-fallback": (),
    "feature-drift": ("rose", "fell"),
    "probing": (),
    "worker-quality": ("fell",),
    "expert-loss": ("rose",),
}
_RAISED = series(counter("alarms_total", "Alarms raised", "family"), _BAD_DIRECTIONS)
_SKIPPED = counter("alarm_values_skipped_total", "Values of streams that there was no room for")

_FIGURES = (
    "direction",
    "mean_before",
    "mean_since",
    "values_since",
    "deviations",
    "expected_leader",
    "streams",
)
_RECENT_KEPT = 100
_SWEEP_SECONDS = 3600
COUNTS_KEY = b""  # No stream has this key.
COUNTS = struct.Struct("<QQ")
_FED_AT = monitoring.STREAM_SIZE


class Alarms:
    """One pipeline's change detectors in one shard, which the caller must own.

    A stream is a named series of values from 0 to 1, such as one expert's losses. `alpha` bounds
    the chance that any stream of this `pipeline`, in any shard, ever raises a false alarm. A stream
    ends once it has been `idle` for so long. While there are `capacity`, new ones are skipped.
    """

    def __init__(
        self,
        pipeline: str,
        shard: int,
        store: Store,
        alpha: float = 0.01,
        capacity: int = 10_000,
        idle: float = 90 * DAY,
    ) -> None:
        self._pipeline, self._alpha, self._capacity, self._idle = pipeline, alpha, capacity, idle
        self._table, self._recent = Table(f"{pipeline}-streams", shard), Table(ALARMS, shard)
        stored = dict(store.get_all(self._table))
        self._started, self._raised = COUNTS.unpack(stored.pop(COUNTS_KEY, bytes(COUNTS.size)))
        self._rows = {key: row for row, key in enumerate(stored)}
        self._streams = np.frombuffer(bytearray().join(stored.values())).reshape(-1, _FED_AT + 1)
        self._free: list[int] = []
        self._swept_at = -math.inf

    def feed(
        self,
        state: State,
        family: Family,
        names: Sequence[str],
        values: ArrayLike,
        *,
        which: ArrayLike | None = None,
        project: str = "",
    ) -> None:
        """Add values from 0 to 1 to some streams, oldest first, with NaN for none.

        `values` has a column for each name; or it is flat, and `which` holds the position of each
        value's name.
        """
        values = np.ascontiguousarray(values, np.float64).ravel()
        if not len(values):
            return
        prefix = _prefix(family, project)
        keys = [prefix + name.encode() for name in names]
        rows = np.array([self._row(key) for key in keys], np.int64)
        each = np.tile(rows, len(values) // len(rows)) if which is None else rows[np.asarray(which)]
        if len(each) != len(values):
            raise ValueError("each value must belong to one name")
        most_changes = len(rows) + len(values) // monitoring.VALUES_PER_CHECK + 1
        changes = np.empty((most_changes, monitoring.CHANGE_SIZE))
        alpha = self._alpha / state.shards.count
        found, self._started = monitoring.detect_changes(
            self._streams, each, values, alpha, self._started, changes
        )
        name_of = dict(zip(rows.tolist(), names, strict=True)) if found else {}
        for row, *change in changes[:found].tolist():
            self._raise(state, family, project, name_of[int(row)], change)
        if rows.min() < 0:
            state.count(_SKIPPED, int((each < 0).sum()))
        self._save(state, keys, rows)

    def announce(self, state: State, family: Family, name: str) -> None:
        """Raise an alarm that comes from no stream, and so has no figures."""
        self._publish(state, family, "", name, dict.fromkeys(_FIGURES))
        self._save_counts(state)

    def forget(self, state: State, family: Family, project: str, *names: str) -> None:
        """Erase the named streams, or else all of a project's, with their recent alarms."""
        prefix = _prefix(family, project)
        named = {prefix + name.encode() for name in names}
        self._end(state, [k for k in self._rows if (k in named if names else k.startswith(prefix))])
        self._erase_recent(
            state,
            lambda alarm: (
                (alarm["family"], alarm["project"] or "") == (family, project)
                and (not names or alarm["stream"] in names)
            ),
        )

    def on_timer(self, state: State) -> None:
        if state.now >= self._swept_at + _SWEEP_SECONDS:
            self._swept_at, expired = state.now, state.now - self._idle
            idle = (self._streams[:, _FED_AT] < expired).tolist()
            self._end(state, [key for key, row in self._rows.items() if idle[row]])
            self._erase_recent(state, lambda alarm: alarm["time"] < expired)

    def _row(self, key: bytes) -> int:
        row = self._rows.get(key, -1)
        if row < 0 and len(self._rows) < self._capacity:
            if not self._free:
                size = len(self._streams)
                self._streams = np.pad(self._streams, ((0, size + 1), (0, 0)))
                self._free += range(2 * size, size - 1, -1)
            row = self._rows[key] = self._free.pop()
        return row

    def _save(self, state: State, keys: list[bytes], rows: NDArray[np.int64]) -> None:
        self._streams[rows[rows >= 0], _FED_AT] = state.now
        kept = ((key, row) for key, row in zip(keys, rows.tolist(), strict=True) if row >= 0)
        state.put(self._table, ((key, self._streams[row].tobytes()) for key, row in kept))
        self._save_counts(state)

    def _save_counts(self, state: State) -> None:
        state.put(self._table, [(COUNTS_KEY, COUNTS.pack(self._started, self._raised))])

    def _end(self, state: State, keys: list[bytes]) -> None:
        if keys:
            rows = [self._rows.pop(key) for key in keys]
            self._streams[rows] = 0
            self._free += rows
            state.delete(self._table, keys)

    def _raise(
        self, state: State, family: Family, project: str, name: str, change: list[float]
    ) -> None:
        before, since, _, values_since = change
        direction = "rose" if since > before else "fell"
        if direction not in _BAD_DIRECTIONS[family]:
            return
        deviations, streams = monitoring.deviations(*change), len(self._rows)
        moved = direction, before, since, int(values_since), deviations
        figures = zip(_FIGURES, (*moved, expected_leader(streams), streams), strict=True)
        self._publish(state, family, project, name, dict(figures))

    def _publish(
        self, state: State, family: Family, project: str, name: str, figures: dict[str, Any]
    ) -> None:
        identity = f"{self._pipeline}:{self._table.shard}:{self._raised}"
        alarm = {
            "id": identity,
            "time": state.now,
            "family": family,
            "project": project or None,
            "stream": name,
        }
        body = msgspec.json.encode(alarm | figures)
        state.outbox.add(ALARMS, identity.encode(), body)
        state.put(self._recent, [(place_of(self._pipeline, self._raised), body)])
        state.count(_RAISED[family])
        self._raised += 1

    def _erase_recent(self, state: State, matches: Callable[[dict[str, Any]], bool]) -> None:
        places = [place_of(self._pipeline, n) for n in range(min(self._raised, _RECENT_KEPT))]
        for place, body in zip(places, state.get(self._recent, places), strict=True):
            if body and matches(msgspec.json.decode(body)):
                state.delete(self._recent, [place])


def _prefix(family: Family, project: str) -> bytes:
    return f"{family}:".encode() + project_key(project)


def place_of(pipeline: str, number: int) -> bytes:
    return f"{pipeline}:{number % _RECENT_KEPT}".encode()


def recent_alarms(store: Store, shard_count: int) -> list[dict[str, Any]]:
    """The alarms that are still kept, the newest first."""
    tables = (store.get_all(Table(ALARMS, shard)) for shard in range(shard_count))
    alarms = [msgspec.json.decode(body) for table in tables for body in table.values()]
    return sorted(alarms, key=lambda alarm: (alarm["time"], alarm["id"]), reverse=True)


def warm_up() -> None:
    store = MemoryStore()
    alarms = Alarms("warm-up", 0, store)
    alarms.feed(State(store, store.shards, 0.0), "model-loss", ["model"], [0.5])
    expected_leader(1)
