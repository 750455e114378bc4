"""The experts pipeline's processor: it combines forecasts, and learns weights from outcomes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trueward.agents.alarms import monitor
from trueward.agents.domain_events import (
    ForecastsAccepted,
    ForecastsResolved,
    ProjectDeleted,
    WorkerErased,
)
from trueward.agents.experts.leaderboard import Summary, decode_summary, summaries
from trueward.agents.experts.project import EventColumns, Project
from trueward.agents.experts.round_store import Tables
from trueward.agents.experts.settings import ExpertsSettings
from trueward.agents.reports.events import Outcome, Report
from trueward.models.experts.weighting import Floats
from trueward.streams.columnar import encode_each
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, MemoryStore, State, Store, Subscription

FORECASTS = "forecasts"


class ExpertsProcessor:
    """It takes no kind of event itself, but subscribes to those that the crowd has accepted."""

    kinds = ()

    def __init__(self, settings: ExpertsSettings, store: Store, shards: Shards) -> None:
        self._settings, self._store, self._shards = settings, store, shards
        self._alarms = {s: monitor.Alarms("experts", s, store) for s in sorted(shards.owned)}
        self._summaries = {
            name.decode(): decode_summary(record)
            for shard in sorted(shards.owned)
            for name, record in store.get_all(summaries(shard)).items()
        }
        self._loaded: dict[str, Project] = {}
        self._subscriptions: list[Subscription[Any]] = [
            Subscription(ForecastsAccepted, self.forecast),
            Subscription(ForecastsResolved, self.resolve),
            Subscription(WorkerErased, self.erase),
            Subscription(ProjectDeleted, self.drop),
        ]

    def subscriptions(self) -> list[Subscription[Any]]:
        return self._subscriptions

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        return []

    def apply(self, project: str, events: EventColumns, state: State) -> Floats:
        """Apply events in order, and return the combined forecast of each one's task after it.

        This is the one way in for reports and outcomes, from the service and from a replay.
        """
        return self._project(project).apply(state, events)

    def forecast(self, event: ForecastsAccepted, state: State) -> list[float]:
        """Publish each task's new forecast. Returns that of its task after each report."""
        project, reports, arrivals, timeline = event
        columns = EventColumns(
            [report.task.encode() for report in reports],
            [report.worker for report in reports],
            np.array([report.probability for report in reports], np.float64),
            np.array([report.time for report in reports], np.float64),
            arrivals,
            timeline,
        )
        forecasts: list[float] = self.apply(project, columns, state).tolist()
        latest = {report.task: p for report, p in zip(reports, forecasts, strict=True)}
        rows = [{"project": project, "task": t, "probability": p} for t, p in latest.items()]
        keys = encode_each([(project, task) for task in latest])
        state.outbox.extend(FORECASTS, keys, encode_each(rows))
        return forecasts

    def resolve(self, event: ForecastsResolved, state: State) -> None:
        project, outcomes, corrections, timeline = event
        if outcomes:
            steps: list[Report | Outcome] = [*corrections, *outcomes]
            values = [*(r.probability for r in corrections), *(o.yes_or_no() for o in outcomes)]
            columns = EventColumns(
                [step.task.encode() for step in steps],
                [*(report.worker for report in corrections), *[None] * len(outcomes)],
                np.array(values, np.float64),
                np.array([step.time for step in steps], np.float64),
                timeline=timeline,
            )
            self.apply(project, columns, state)

    def erase(self, event: WorkerErased, state: State) -> None:
        """Forget an expert. Their reports stay in the forecasts already made, with no name."""
        if event.project in self._summaries:
            self._project(event.project).erase(state, [event.worker])

    def drop(self, event: ProjectDeleted, state: State) -> None:
        project = event.project
        if self._summaries.pop(project, None) is None:
            return
        self._loaded.pop(project, None)
        shard = self._shards.of(project.encode())
        for table in Tables.of(project, shard):
            state.delete(table, [*self._store.get_all(table), *state.writes.get(table, ())])
        state.delete(summaries(shard), [project.encode()])
        self._alarms[shard].forget(state, "expert-loss", project)

    def on_timer(self, state: State) -> bool:
        for alarms in self._alarms.values():
            alarms.on_timer(state)
        for name, summary in self._summaries.items():
            if summary.next_due is not None and summary.next_due <= state.now:
                self._project(name).expire(state)
                return True
        return False

    def _project(self, name: str) -> Project:
        """The project of this name, which is made if there is none."""
        if name not in self._loaded:
            shard = self._shards.of(name.encode())
            summary = self._summaries.setdefault(name, Summary.new(self._settings))
            parts = self._settings, self._store, self._alarms[shard]
            self._loaded[name] = Project(name, shard, summary, *parts)
        return self._loaded[name]


def warm_up() -> None:
    """Compile the pipeline's kernels, so that no request waits for the compiler."""
    monitor.warm_up()
    store = MemoryStore()
    experts = ExpertsProcessor(ExpertsSettings(), store, store.shards)
    state = State(store, store.shards, 0.0)
    events = EventColumns([b"task"] * 2, ["expert", None], np.ones(2), np.zeros(2))
    experts.apply("warm-up", events, state)
