"""One project's rounds: applying events, recording history, and ending what is old or surplus."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from msgspec import msgpack

from trueward.agents.alarms.monitor import Alarms
from trueward.agents.domain_events import Timeline
from trueward.agents.experts import history, leaderboard, registry, round_store
from trueward.agents.experts.settings import ExpertsSettings
from trueward.models.experts.forecasts import REPORTS, UPDATES
from trueward.models.experts.rounds import (
    CLOSED,
    HELD,
    MOVED_BY,
    OPEN,
    RELEASE,
    STATUS,
    Results,
    RoundBatch,
    Steps,
    apply_steps,
)
from trueward.models.experts.weighting import Floats, Positions
from trueward.streams.runtime.metrics import counter
from trueward.streams.runtime.state import State, Store

_UPDATED = counter("expert_lessons_total", "Outcomes and corrections that weights have learned")
_ABANDONED = counter("expert_tasks_abandoned_total", "Forecast tasks that ended with no outcome")
_EVICTED = counter("experts_evicted_total", "Experts forgotten to make room for others")

_ROUNDS_PER_TURN = 4096


class EventColumns(NamedTuple):
    """Reports and outcomes in order, as columns. A row with no expert is an outcome."""

    tasks: Sequence[bytes]
    experts: Sequence[str | None]
    values: Floats
    """A probability or a label. NaN withdraws a report, or makes an outcome void."""
    times: Floats
    arrivals: Sequence[float] = ()
    timeline: Timeline = Timeline()
    """Of some of these tasks."""


class Project:
    """One project's experts and totals in memory, with a queue of its rounds in each status."""

    def __init__(
        self,
        name: str,
        shard: int,
        summary: leaderboard.Summary,
        settings: ExpertsSettings,
        store: Store,
        alarms: Alarms,
    ) -> None:
        self.name, self.summary, self.tables = name, summary, round_store.Tables.of(name, shard)
        self._shard, self._settings, self._alarms = shard, settings, alarms
        self._totals = np.array(summary.totals)
        # A new project reads nothing: the store may still hold one that this batch dropped.
        experts, rounds = (store.get_all(t) if summary.steps else {} for t in self.tables[:2])
        self.registry = registry.Registry(self.tables.experts, experts)
        self._waits = {
            HELD: settings.report_wait,
            OPEN: settings.outcome_wait,
            CLOSED: settings.retention,
        }
        self._queues: dict[int, OrderedDict[bytes, float]] = {s: OrderedDict() for s in self._waits}
        self._reports = np.zeros(CLOSED + 1)
        tasks, headers = list(rounds), round_store.read_rounds(list(rounds.values()))
        self._enqueue(tasks, headers, np.arange(len(tasks)))
        self._tally(headers, 1)

    def apply(self, state: State, events: EventColumns) -> Floats:
        forecasts = self._apply(state, events, self.registry.register(events.experts, self.summary))
        evicted = self.registry.surplus(self._settings.max_experts)
        self.erase(state, evicted)
        state.count(_EVICTED, len(evicted))
        for status, queue in self._queues.items():
            while (surplus := self._surplus(status)) > 0:
                self._end(state, status, list(islice(queue, surplus)))
        self._save(state)
        return forecasts

    def erase(self, state: State, names: Sequence[str]) -> None:
        if names := [name for name in names if name in self.registry.rows]:
            self.registry.remove(state, names)
            self._alarms.forget(state, "expert-loss", self.name, *names)

    def expire(self, state: State) -> None:
        """End a bounded share of the rounds whose time is up."""
        for status in self._queues:
            if tasks := self._due(status, state.now):
                self._end(state, status, tasks)
        self._save(state)

    def _apply(self, state: State, events: EventColumns, rows: Positions) -> Floats:
        tasks, _, values, times, arrivals, timeline = events
        place_of = {task: k for k, task in enumerate(dict.fromkeys(tasks))}
        touched = list(place_of)
        places = np.fromiter(map(place_of.__getitem__, tasks), np.int64, len(tasks))
        experts, summary = self.registry.records, self.summary
        owners, serials = (
            [place_of[t] for t in timeline.tasks],
            self.registry.serials(timeline.workers),
        )
        timelines = np.array([owners, serials, timeline.probabilities, timeline.starts], float).T
        loaded = round_store.LoadedRounds(
            state, self.tables, experts, touched, places, rows, timelines
        )
        arrived = np.array(arrivals, float) if arrivals else np.full(len(tasks), np.inf)
        batch, steps = loaded.batch, Steps(places, loaded.step_entries, values, times, arrived)
        rounds, size = batch.rounds, len(batch.entries)
        results = Results(np.empty(len(tasks)), np.full(size, -1), np.empty(size))
        before, updates = rounds[:, STATUS].astype(np.int64), self._totals[UPDATES]
        self._tally(rounds, -1)
        rounds[:, MOVED_BY] = -1
        done = 0
        while done < len(tasks):
            pause = float(summary.next_point)
            done = apply_steps(
                summary.method, self._totals, experts, batch, steps, results, done, pause
            )
            if self._totals[UPDATES] >= pause:
                history.record(state, self.tables.history, summary, self._totals, self.registry)

        moved = np.flatnonzero(rounds[:, MOVED_BY] >= 0)
        for k in moved[before[moved] > 0].tolist():
            del self._queues[before[k]][touched[k]]
        rounds[moved, round_store.SINCE] = state.now
        rounds[moved, round_store.ORDER] = summary.steps + rounds[moved, MOVED_BY]
        summary.steps += len(tasks)
        self._enqueue(touched, rounds, moved)
        self._tally(rounds, 1)
        loaded.save()
        learned = int(self._totals[UPDATES] - updates)
        self.registry.save(state, np.unique(batch.expert_rows if learned else rows[rows >= 0]))
        state.count(_UPDATED, learned)
        self._monitor_losses(state, batch, results)
        return results.forecasts

    def _monitor_losses(self, state: State, batch: RoundBatch, results: Results) -> None:
        if len(scored := np.flatnonzero(results.learned_at >= 0)):
            scored = scored[np.argsort(results.learned_at[scored], kind="stable")]
            rows, which = np.unique(batch.expert_rows[scored], return_inverse=True)
            names, losses = [self.registry.names[r] for r in rows.tolist()], results.losses[scored]
            self._alarms.feed(state, "expert-loss", names, losses, which=which, project=self.name)

    def _enqueue(self, tasks: list[bytes], rounds: Floats, chosen: Positions) -> None:
        chosen = chosen[np.argsort(rounds[chosen, round_store.ORDER])]
        for status, queue in self._queues.items():
            same = chosen[rounds[chosen, STATUS] == status]
            names = map(tasks.__getitem__, same.tolist())
            queue.update(zip(names, rounds[same, round_store.SINCE].tolist(), strict=True))

    def _tally(self, rounds: Floats, sign: int) -> None:
        statuses = rounds[:, STATUS].astype(np.int64)
        self._reports += sign * np.bincount(statuses, rounds[:, REPORTS], len(self._reports))

    def _surplus(self, status: int) -> int:
        """How many of the oldest rounds to end next, on the way back within the limits."""
        count = len(self._queues[status])
        excess = min(self._reports[status] / self._settings.max_reports - 1, 1)
        return max(count - self._settings.max_tasks, math.ceil(max(count - 1, 0) * excess / 4))

    def _due(self, status: int, now: float) -> list[bytes]:
        queue, wait = self._queues[status], self._waits[status]
        due = takewhile(lambda task: queue[task] + wait <= now, queue)
        return list(islice(due, _ROUNDS_PER_TURN))

    def _end(self, state: State, status: int, tasks: list[bytes]) -> None:
        if status == HELD:
            nothing = np.full(len(tasks), np.nan)
            self._apply(
                state, EventColumns(tasks, (), nothing, nothing), np.full(len(tasks), RELEASE)
            )
            return
        rounds = round_store.read_rounds(state.get(self.tables.rounds, tasks))
        round_store.delete_rounds(state, self.tables, tasks, rounds)
        self._tally(rounds, -1)
        for task in tasks:
            del self._queues[status][task]
        if status == OPEN:
            self.summary.abandoned += len(tasks)
            state.count(_ABANDONED, len(tasks))

    def _save(self, state: State) -> None:
        dues = (next(iter(q.values())) + self._waits[s] for s, q in self._queues.items() if q)
        self.summary.totals, self.summary.next_due = self._totals.tolist(), min(dues, default=None)
        record = (self.name.encode(), msgpack.encode(self.summary))
        state.put(leaderboard.summaries(self._shard), [record])
