"""The work on projects that comes with time and size: refining, watching, retiring and ending."""

import math

import numpy as np

from trueward.agents.alarms.monitor import Alarms
from trueward.agents.crowd import archive, metrics, payments
from trueward.agents.crowd.changelog import MOST_REPORTS_TO_REFIT, Refine, Refit, Watch, unwatched
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.project_store import Entry, ProjectStore
from trueward.agents.domain_events import ProjectDeleted, WorkerErased
from trueward.models.crowd.arrays import UNKNOWN, Indices
from trueward.models.crowd.reputation import credit_for
from trueward.streams.columnar import encode_each
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store

CONSENSUS_TOPIC = "consensus"

_QUIET_SECONDS = 1.0
_REFITTED_REPORTS_PER_SECOND = 50_000  # Which is about a twentieth of the process's time.
_WATCH_SECONDS = 10
_UNLOAD_SECONDS = 900
_ANCHORS = 200


def publish(state: State, entry: Entry, tasks: Indices) -> None:
    if len(tasks):
        rows = entry.results.tasks(tasks)
        keys = encode_each([(entry.name, row.task) for row in rows])
        state.outbox.extend(CONSENSUS_TOPIC, keys, encode_each(rows))
        state.count(metrics.CHANGES, len(rows))


class Maintenance:
    def __init__(self, project_store: ProjectStore, store: Store, shards: Shards) -> None:
        self._project_store = project_store
        self._alarms = {shard: Alarms("crowd", shard, store) for shard in shards.owned}

    def on_timer(self, state: State) -> bool:
        """Does one job at most, and the longest-waiting projects go first."""
        for alarms in self._alarms.values():
            alarms.on_timer(state)
        for entry in sorted(
            self._project_store.loaded.values(), key=lambda entry: entry.refined_at
        ):
            if self._refine(state, entry) or self._watch(state, entry):
                return True
        self._project_store.unload(state.now - _UNLOAD_SECONDS)
        for headers in self._project_store.headers.values():
            for name, header in headers.items():
                if state.now >= header.visit_at and (due := self._project_store.find(state, name)):
                    self._visit(state, due)
                    return True
        return False

    def keep_within_size(self, state: State, entry: Entry) -> None:
        """Retire the tasks that have been idle longest, until half of the limit is free."""
        project = entry.project
        if project.size > project.settings.max_reports:
            tasks = project.consensus.view.tasks
            oldest = np.argsort(np.where(_anchors(project), np.inf, tasks["active"]), kind="stable")
            weights = (1 + tasks["reports"][oldest]).cumsum()
            share = 1 - project.settings.max_reports / 2 / project.size
            self._retire(state, entry, oldest[: np.searchsorted(weights, share * weights[-1]) + 1])

    def erase(self, state: State, entry: Entry, worker: str) -> int:
        """Returns how many reports were removed."""
        project, before = entry.project, entry.project.reports
        if worker in project.workers.numbers:
            project.refit(without_worker=project.workers.numbers[worker])
        project.owed.pop(worker, None)
        for holders in project.leases.values():
            holders.pop(worker, None)
        for period in entry.header.periods:
            rows = archive.find_period(state, entry, period) or []
            archive.keep_period(state, entry, period, [r for r in rows if r.worker != worker])
        self._alarms[entry.shard].forget(state, "worker-quality", entry.name, worker)
        state.emit(WorkerErased(entry.name, worker), entry.name)
        self._rewrite(state, entry)
        return before - project.reports

    def delete(self, state: State, entry: Entry) -> None:
        archive.forget(state, entry, math.inf)
        self._alarms[entry.shard].forget(state, "worker-quality", entry.name)
        state.emit(ProjectDeleted(entry.name), entry.name)
        self._project_store.remove(state, entry)

    def _refine(self, state: State, entry: Entry) -> bool:
        project = entry.project
        is_small = project.size <= MOST_REPORTS_TO_REFIT
        pause = project.size / _REFITTED_REPORTS_PER_SECOND if is_small else 0.2
        is_quiet = state.now >= entry.header.active + _QUIET_SECONDS
        if not project.passes_left or not is_quiet or state.now < entry.refined_at + pause:
            return False
        entry.refined_at = state.now
        publish(state, entry, entry.do(state, Refit() if is_small else Refine()))
        return True

    def _watch(self, state: State, entry: Entry) -> bool:
        """Feed the alarms with how each worker has done on the tasks that are decided."""
        if state.now < entry.watched_at + _WATCH_SECONDS or entry.project.kind != "labels":
            return False
        entry.watched_at, project = state.now, entry.project
        if not len(reports := unwatched(project)):
            return False
        reports = reports[
            np.argsort(project.consensus.arrays.reports["time"][reports], kind="stable")
        ]
        credit, is_checked = credit_for(project.consensus, reports)
        workers, which = np.unique(
            project.consensus.arrays.reports["worker"][reports], return_inverse=True
        )
        values = np.where(is_checked, credit, np.nan)
        names = project.workers.of(workers)
        self._alarms[entry.shard].feed(
            state, "worker-quality", names, values, which=which, project=entry.name
        )
        entry.do(state, Watch())
        return True

    def _visit(self, state: State, entry: Entry) -> None:
        project, age = entry.project, entry.project.settings.retire_after
        archive.forget(state, entry, state.now - age)
        is_idle = entry.header.active < state.now - 2 * age
        if is_idle and not entry.header.periods and not payments.is_owed(project):
            self.delete(state, entry)
            return
        entry.header.visit_at = state.now + min(DAY, age / 4)
        entry.save_header(state)
        # Retiring would fix the pay that is waiting at the score of knowing nothing.
        if len(old := old_tasks(project, state.now - age)) and not payments.must_wait(project):
            self._retire(state, entry, old)

    def _retire(self, state: State, entry: Entry, tasks: Indices) -> None:
        archive.keep_tasks(state, entry, entry.results.tasks(tasks))
        payments.set_aside(entry.project, tasks)
        entry.project.refit(without_tasks=tasks)
        state.count(metrics.RETIRED, len(tasks))
        self._rewrite(state, entry)

    def _rewrite(self, state: State, entry: Entry) -> None:
        project = entry.project
        publish(state, entry, project.consensus.changes(np.arange(len(project.tasks))))
        entry.results.forget()
        entry.save(state)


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
