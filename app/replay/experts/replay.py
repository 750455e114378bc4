"""Drives the experts pipeline from files, in memory.

A first pass finds each task's last report, and spools the reports to disk for the second. Beyond
the pipeline's bounded state, that takes some tens of bytes for each task, and the dated reports on
those that are open.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.agents.experts.processor import ExpertsProcessor
from trueward.agents.experts.project import EventColumns
from trueward.agents.experts.settings import ExpertsSettings
from trueward.models.experts.weighting import Floats, Positions
from trueward.replay.experts.files import Digests, Forecasts, Outcomes, digests
from trueward.replay.experts.timelines import OpenTasks
from trueward.streams.runtime.state import MemoryStore, State

PROJECT = "replay"

_TIMELY = 1 << 48  # Added to a row's number, so that a timely report outranks any late one.


class ForecastReplay:
    """Merges reports and outcomes in order of time, and hands them to the experts' processor."""

    def __init__(self, settings: ExpertsSettings, outcomes: Outcomes) -> None:
        self.store = MemoryStore()
        self._late_reports = self.tasks = 0
        self._times_overlap = self._has_times = True
        self._processor = ExpertsProcessor(settings, self.store, self.store.shards)
        self._outcomes, self._open = outcomes, OpenTasks()

    def run(self, chunks: Iterable[Forecasts]) -> Iterator[tuple[str, float]]:
        """Each task and its forecast, in the order of their last reports."""
        with tempfile.TemporaryFile() as spool:
            sizes, floors = self._first_pass(chunks, spool)
            spool.seek(0)
            first_row = 0
            for size, floor in zip(sizes, floors, strict=True):
                tasks, experts, *numbers = msgpack.decode(spool.read(size))
                chunk = Forecasts(tasks, experts, *map(np.frombuffer, numbers))
                yield from self._apply(chunk, first_row, floor)
                first_row += len(tasks)

    def warnings(self, leaderboard: dict[str, Any]) -> Iterator[str]:
        if not leaderboard["rounds"]:
            yield "nothing was learned: no task has an outcome that follows a report"
        if not self._times_overlap:
            yield "every outcome is dated after the last report; check the times in both files"
        if self._late_reports:
            yield f"{self._late_reports:,} reports came after their outcome, and taught nothing"
        if abandoned := leaderboard["abandoned_tasks"]:
            yield f"{abandoned:,} open tasks lost reports; raise experts.max_tasks and max_reports"

    def _first_pass(
        self, chunks: Iterable[Forecasts], spool: IO[bytes]
    ) -> tuple[list[int], Floats]:
        """Returns each chunk's size in the spool, and the earliest time in any later chunk."""
        sizes, earliest, clock, rows = [], [], -math.inf, 0
        parts = [(digests([]), np.empty(0, np.int64))]
        for chunk in chunks:
            clocks = np.fmax.accumulate(np.r_[clock, chunk.times])[1:]
            times, clock = np.where(np.isnan(chunk.times), clocks, chunk.times), clocks[-1]
            tasks = digests(chunk.tasks)
            parts.append(_highest(tasks, self._ranks(tasks, times, rows)))
            if sum(len(part[0]) for part in parts) > 2 * len(parts[0][0]):
                parts = [_highest(*map(np.concatenate, zip(*parts, strict=True)))]
            numbers = chunk.probabilities.tobytes(), times.tobytes()
            sizes.append(spool.write(msgpack.encode((chunk.tasks, chunk.experts, *numbers))))
            earliest.append(times.min())
            rows += len(tasks)
        self._tasks, self._last_ranks = _highest(*map(np.concatenate, zip(*parts, strict=True)))
        self.tasks = len(self._tasks)

        tasks, _, times = self._outcomes
        if clock == -math.inf:  # With no times on the reports, those of outcomes place nothing.
            times[:], self._has_times = np.nan, False
        timed = ~np.isnan(times) & (_look_up(self._tasks, self._last_ranks, tasks, 0) >= _TIMELY)
        order = np.flatnonzero(timed)[np.argsort(times[timed], kind="stable")]
        self._waiting = self._outcomes.select(order)
        self._times_overlap = not len(order) or bool(times[order[0]] < clock)
        return sizes, _least_from_each(np.r_[earliest, math.inf])[1:]

    def _ranks(self, tasks: Digests, times: Floats, first_row: int) -> Positions:
        late = times > _look_up(self._outcomes.tasks, self._outcomes.times, tasks, np.nan)
        ranks: Positions = first_row + np.arange(len(tasks)) + _TIMELY * ~late
        return ranks

    def _apply(self, chunk: Forecasts, first_row: int, floor: float) -> Iterator[tuple[str, float]]:
        """Apply a chunk with the outcomes that are due. No later chunk has a time below `floor`."""
        tasks, outcomes = digests(chunk.tasks), self._outcomes
        ranks = self._ranks(tasks, chunk.times, first_row)
        last_ranks = _look_up(self._tasks, self._last_ranks, tasks, 0)
        self._late_reports += int((ranks < _TIMELY).sum())
        # A task with only late reports still gets their forecast, but teaches nothing.
        kept = np.flatnonzero((ranks >= _TIMELY) | (last_ranks < _TIMELY))
        last = np.flatnonzero(ranks == last_ranks)
        untimed = np.isnan(_look_up(outcomes.tasks, outcomes.times, tasks[last], np.nan))
        ending = last[untimed | (ranks[last] < _TIMELY)]
        labels = _look_up(outcomes.tasks, outcomes.labels, tasks[ending], np.nan)
        labels[ranks[ending] < _TIMELY] = np.nan

        # An outcome with a time waits until every report still to come is later.
        count = np.searchsorted(self._waiting.times, floor)
        due = self._waiting.select(slice(count))
        self._waiting = self._waiting.select(slice(count, None))
        floors = _least_from_each(np.r_[chunk.times, floor])
        places = np.r_[kept, ending + 0.25, np.searchsorted(floors, due.times, "right") - 0.5]
        order = np.argsort(places, kind="stable")
        experts = np.full(len(order), None)
        experts[: len(kept)] = np.array(chunk.experts, object)[kept]
        forecasts, state = np.empty(len(order)), State(self.store, self.store.shards, 0.0)
        awaited = _look_up(outcomes.tasks, outcomes.labels, tasks, np.nan) >= 0
        self._open.add(tasks, chunk, awaited & (ranks >= _TIMELY) & self._has_times)
        closes = np.r_[np.full(len(ending), np.inf), due.times]
        events = EventColumns(
            np.r_[tasks[kept], tasks[ending], due.tasks][order].view("V8").tolist(),
            experts[order].tolist(),
            np.r_[chunk.probabilities[kept], labels, due.labels][order],
            np.r_[chunk.times[kept], np.full(len(ending) + count, np.nan)][order],
            timeline=self._open.close(np.r_[tasks[ending], due.tasks], closes),
        )
        forecasts[order] = self._processor.apply(PROJECT, events, state)
        self.store.commit(state.writes)
        names = (chunk.tasks[row].decode() for row in last.tolist())
        return zip(names, forecasts[np.searchsorted(kept, last)].tolist(), strict=True)


def _highest(tasks: Digests, ranks: Positions) -> tuple[Digests, Positions]:
    """The distinct tasks in order, and the highest rank of each."""
    distinct, places = np.unique(tasks, return_inverse=True)
    highest = np.zeros(len(distinct), np.int64)
    np.maximum.at(highest, places, ranks)
    return distinct, highest


def _look_up(keys: Digests, values: NDArray[Any], wanted: Digests, missing: float) -> NDArray[Any]:
    if not len(keys):
        return np.full(len(wanted), missing)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], missing)


def _least_from_each(times: Floats) -> Floats:
    return np.minimum.accumulate(times[::-1])[::-1]
