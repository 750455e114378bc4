"""The stored state of a series. Its exact sums are as secret as the data that they come from."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import msgpack
from xxhash import xxh3_128_digest

from trueward.agents.domain_events import ReportsAccepted, ReportsCredited
from trueward.agents.privacy.series import Series
from trueward.models.privacy.continual import Blocks
from trueward.models.privacy.noise import Noise
from trueward.streams.runtime.state import State, Store, Table

PRIVATE_TOPIC = "private-releases"

_GRID = 2.0**20  # Sums of its multiples are exact.
_SWEPT_PER_TURN = 2000


class Progress(msgspec.Struct):
    """A series' state: the sums of past steps in `blocks`, and of the coming one in `pending`."""

    started: float
    blocks: Blocks
    pending: list[float]
    latest: dict[str, Any] | None = None
    stopped: bool = False
    sweep_cursor: int | None = 0


def series_table(shard: int) -> Table:
    return Table("series", shard)


def series_in(store: Store, shard: int) -> list[Series]:
    return list(map(Series.model_validate_json, store.get_all(series_table(shard)).values()))


class SeriesAggregator:
    """A series that has started: its sums, and how much each person has added to them."""

    def __init__(self, series: Series, shard: int, progress: Progress) -> None:
        self.series, self.progress, self._shard = series, progress, shard
        self._key = series.name.encode()
        self._counted = Table(f"series-counted:{series.name}", shard)

    @classmethod
    def start(cls, series: Series, shard: int, state: State) -> "SeriesAggregator":
        new = cls(series, shard, Progress(state.now, Blocks(0, [], []), [0.0] * series.width))
        state.put(series_table(shard), [(new._key, series.model_dump_json().encode())])
        new._save(state)
        return new

    @classmethod
    def all_in(cls, store: Store, shard: int) -> list["SeriesAggregator"]:
        found = series_in(store, shard)
        stored = store.get(_progress(shard), [s.name.encode() for s in found]) if found else []
        return [
            cls(series, shard, msgpack.decode(progress, type=Progress))
            for series, progress in zip(found, stored, strict=True)
            if progress
        ]

    @property
    def is_over(self) -> bool:
        return self.progress.stopped or self.progress.blocks.steps >= self.series.steps

    @property
    def due(self) -> float:
        return self.progress.started + (self.progress.blocks.steps + 1) * self.series.every

    def describe(self) -> dict[str, Any]:
        status = "stopped" if self.progress.stopped else "finished" if self.is_over else "running"
        fields = {"unit": self.series.unit, "status": status, "started": self.progress.started}
        return self.series.model_dump() | fields | {"latest": self.progress.latest}

    def count(self, people: Sequence[bytes], state: State) -> None:
        """Add one for each appearance of a person who is still under the limit."""
        self.progress.pending[0] += sum(self._admit(Counter(people), state).values())
        self._save(state)

    def count_reports(self, event: ReportsAccepted, state: State) -> None:
        pairs = [(report.task, report.worker) for report in event.reports]
        self.count([_digest(worker) for _, worker in self._first_time(pairs, state)], state)

    def score(self, event: ReportsCredited, state: State) -> None:
        """Add the credit of each listed worker's report, once."""
        places = {worker: place for place, worker in enumerate(self.series.workers)}
        credits = {pair: c for pair, c in event.credits.items() if pair[1] in places}
        if not (pairs := self._first_time(sorted(credits), state)):
            return
        room = Counter(_digest(worker) for _, worker in pairs)
        room = room if self.series.is_by_task else self._admit(room, state)
        pending = self.progress.pending
        for task, worker in pairs:
            room[_digest(worker)] -= 1
            if room[_digest(worker)] >= 0:
                pending[places[worker]] += np.rint(credits[task, worker] * _GRID).item() / _GRID
                if self.series.of == "experts":  # Skipping a task gains as much as guessing.
                    pending[places[worker]] -= event.guess
                else:
                    pending[len(places) + places[worker]] += 1
        self._save(state)

    def step(self, state: State, noise: Noise) -> None:
        """Publish the next step. Its noise commits with its output, so it is never drawn twice."""
        series, progress, time = self.series, self.progress, self.due
        sums = series.tree.step(progress.blocks, np.array(progress.pending), noise)
        step, progress.pending = progress.blocks.steps, [0.0] * series.width
        heading = {"series": series.name, "step": step, "time": time, "unit": series.unit}
        progress.latest = heading | series.result(sums, step, noise)
        state.outbox.add(PRIVATE_TOPIC, self._key, msgspec.json.encode(progress.latest))
        self._save(state)

    def stop(self, state: State) -> None:
        self.progress.stopped = not self.is_over or self.progress.stopped
        self._save(state)

    def sweep(self, state: State) -> None:
        """Delete some of the exact, non-private state of a series that is over."""
        progress = self.progress
        cursor, found = state.store.scan(self._counted, progress.sweep_cursor or 0, _SWEPT_PER_TURN)
        state.delete(self._counted, [*found, *state.writes.get(self._counted, ())])
        progress.sweep_cursor, progress.blocks.exact, progress.pending = cursor or None, [], []
        self._save(state)

    def delete(self, state: State) -> None:
        for table in series_table(self._shard), _progress(self._shard):
            state.delete(table, [self._key])

    def _admit(self, wanted: Counter[bytes], state: State) -> Counter[bytes]:
        stored = zip(wanted, state.get(self._counted, list(wanted)), strict=True)
        used, most = (
            {person: int(count or 0) for person, count in stored},
            self.series.max_rows or 0,
        )
        admitted = +Counter({p: min(wanted[p], most - count) for p, count in used.items()})
        state.put(self._counted, [(p, b"%d" % (used[p] + more)) for p, more in admitted.items()])
        return admitted

    def _first_time(self, pairs: Sequence[tuple[str, str]], state: State) -> list[tuple[str, str]]:
        keyed = {_digest(pair): pair for pair in pairs}
        stored = zip(keyed, state.get(self._counted, list(keyed)), strict=True)
        new = [key for key, seen in stored if not seen]
        state.put(self._counted, [(key, b"1") for key in new])
        return [keyed[key] for key in new]

    def _save(self, state: State) -> None:
        state.put(_progress(self._shard), [(self._key, msgpack.encode(self.progress))])


def _progress(shard: int) -> Table:
    return Table("series-progress", shard)


def _digest(name: object) -> bytes:
    return xxh3_128_digest(msgpack.encode(name))
