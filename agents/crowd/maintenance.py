"""Maintenance of projects: finishing fits, monitoring workers, retiring tasks and deleting."""

import math

import numpy as np

from trueward.agents.alarms.monitor import Alarms
from trueward.agents.crowd import archive, metrics, payments
from trueward.agents.crowd.changelog import (
    MOST_REPORTS_TO_REFIT,
    MarkMonitored,
    Refine,
    Refit,
    unmonitored,
)
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.project_store import ProjectStore, StoredProject
from trueward.agents.domain_events import ProjectDeleted, WorkerErased
from trueward.models.crowd.arrays import UNKNOWN, Indices
from trueward.streams.columnar import encode_each
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store

CONSENSUS_TOPIC = "consensus"

_QUIET_SECONDS = 1.0
_REFITTED_REPORTS_PER_SECOND = 50_000  # Which is about a twentieth of the process's time.
_MONITOR_SECONDS = 10
_UNLOAD_SECONDS = 900
_ANCHORS = 200


def publish(state: State, stored: StoredProject, tasks: Indices) -> None:
    """Send these tasks' results to the consensus topic."""
    if len(tasks) and not stored.offline:
        rows = stored.results.tasks(tasks)
        keys = encode_each([(stored.name, row.task) for row in rows])
        state.outbox.extend(CONSENSUS_TOPIC, keys, encode_each(rows))
        state.count(metrics.CHANGES, len(rows))


def finish_fit(state: State, stored: StoredProject) -> None:
    """Refit the project now, whatever its size, unless its fit has converged."""
    if stored.project.passes_left:
        publish(state, stored, stored.apply(state, Refit()))


class Maintenance:
    def __init__(self, project_store: ProjectStore, store: Store, shards: Shards) -> None:
        self._project_store = project_store
        self._alarms = {shard: Alarms("crowd", shard, store) for shard in shards.owned}

    def on_timer(self, state: State) -> bool:
        """Does one job at most, and the longest-waiting projects go first."""
        for alarms in self._alarms.values():
            alarms.on_timer(state)
        for stored in sorted(
            self._project_store.loaded.values(), key=lambda stored: stored.refined_at
        ):
            if self._refine(state, stored) or self._monitor(state, stored):
                return True
        self._project_store.unload(state.now - _UNLOAD_SECONDS)
        for headers in self._project_store.headers.values():
            for name, header in headers.items():
                if state.now >= header.visit_at and (due := self._project_store.find(state, name)):
                    self._expire(state, due)
                    return True
        return False

    def keep_within_size(self, state: State, stored: StoredProject) -> None:
        """Retire the tasks that have been idle longest, until half of the limit is free."""
        project = stored.project
        if not stored.offline and project.size > project.settings.max_reports:
            tasks = project.consensus.view.tasks
            oldest = np.argsort(np.where(_anchors(project), np.inf, tasks["active"]), kind="stable")
            weights = (1 + tasks["reports"][oldest]).cumsum()
            share = 1 - project.settings.max_reports / 2 / project.size
            self._retire(state, stored, oldest[: np.searchsorted(weights, share * weights[-1]) + 1])

    def erase(self, state: State, stored: StoredProject, worker: str) -> int:
        """Returns how many reports were removed."""
        project, before = stored.project, stored.project.reports
        if worker in project.workers.numbers:
            project.refit(without_worker=project.workers.numbers[worker])
        project.owed.pop(worker, None)
        for holders in project.leases.values():
            holders.pop(worker, None)
        for period in stored.header.periods:
            rows = archive.find_period(state, stored, period) or []
            archive.keep_period(state, stored, period, [r for r in rows if r.worker != worker])
        self._alarms[stored.shard].forget(state, "worker-quality", stored.name, worker)
        state.emit(WorkerErased(stored.name, worker), stored.name)
        self._rewrite(state, stored)
        return before - project.reports

    def delete(self, state: State, stored: StoredProject) -> None:
        archive.forget(state, stored, math.inf)
        self._alarms[stored.shard].forget(state, "worker-quality", stored.name)
        state.emit(ProjectDeleted(stored.name), stored.name)
        self._project_store.remove(state, stored)

    def _refine(self, state: State, stored: StoredProject) -> bool:
        project = stored.project
        is_small = project.size <= MOST_REPORTS_TO_REFIT
        pause = project.size / _REFITTED_REPORTS_PER_SECOND if is_small else 0.2
        is_quiet = state.now >= stored.header.active + _QUIET_SECONDS
        if not project.passes_left or not is_quiet or state.now < stored.refined_at + pause:
            return False
        stored.refined_at = state.now
        publish(state, stored, stored.apply(state, Refit() if is_small else Refine()))
        return True

    def _monitor(self, state: State, stored: StoredProject) -> bool:
        """Feed the alarms with how each worker has done on the tasks that are decided."""
        if (
            state.now < stored.monitored_at + _MONITOR_SECONDS
            or not stored.project.kind.has_drift_alarms
        ):
            return False
        stored.monitored_at, project = state.now, stored.project
        if not len(reports := unmonitored(project)):
            return False
        reports = reports[
            np.argsort(project.consensus.arrays.reports["time"][reports], kind="stable")
        ]
        credit, is_checked = project.consensus.credit_for(reports)
        workers, which = np.unique(
            project.consensus.arrays.reports["worker"][reports], return_inverse=True
        )
        values = np.where(is_checked, credit, np.nan)
        names = project.workers.of(workers)
        self._alarms[stored.shard].feed(
            state, "worker-quality", names, values, which=which, project=stored.name
        )
        stored.apply(state, MarkMonitored())
        return True

    def _expire(self, state: State, stored: StoredProject) -> None:
        """Apply `retire_after` to tasks, to the archive and to the project itself."""
        project, age = stored.project, stored.project.settings.retire_after
        archive.forget(state, stored, state.now - age)
        is_idle = stored.header.active < state.now - 2 * age
        if is_idle and not stored.header.periods and not payments.is_owed(project):
            self.delete(state, stored)
            return
        stored.header.visit_at = state.now + min(DAY, age / 4)
        stored.save_header(state)
        # Retiring would fix the pay that is waiting at the score of knowing nothing.
        if len(old := old_tasks(project, state.now - age)) and not payments.must_wait(project):
            self._retire(state, stored, old)

    def _retire(self, state: State, stored: StoredProject, tasks: Indices) -> None:
        archive.keep_tasks(state, stored, stored.results.tasks(tasks))
        payments.set_aside(stored.project, tasks)
        stored.project.refit(without_tasks=tasks)
        state.count(metrics.RETIRED, len(tasks))
        self._rewrite(state, stored)

    def _rewrite(self, state: State, stored: StoredProject) -> None:
        project = stored.project
        publish(state, stored, project.consensus.changes(np.arange(len(project.tasks))))
        stored.results.forget()
        stored.save(state)


def old_tasks(project: Project, before: float) -> Indices:
    """Those that retire for having had no event since a time."""
    return np.flatnonzero((project.consensus.view.tasks["active"] < before) & ~_anchors(project))


def _anchors(project: Project) -> Indices:
    """Marks the latest resolved tasks, which stay to say which class is which."""
    tasks = project.consensus.view.tasks
    gold = np.flatnonzero((tasks["outcome"] > UNKNOWN) & (tasks["reports"] > 0))
    gold = gold[np.argsort(-tasks["active"][gold], kind="stable")[:_ANCHORS]]
    fit = tasks["reports"][gold].cumsum() <= project.settings.max_reports / 4
    return np.isin(np.arange(len(tasks)), gold[fit])
