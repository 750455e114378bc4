"""The entries of a project's changelog. The same entries always lead to the same state."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.reports.events import Outcome, Report, Task
from trueward.models.crowd.arrays import RESOLVED, SETTLED, Indices
from trueward.models.crowd.distinct import distinct

MOST_REPORTS_TO_REFIT = 100_000  # A refit holds up the process, for about 0.1 s at this size.

_REPORTS_PER_REFINEMENT = 200_000
PASSES = 30
_NOTHING = np.zeros(0, np.intp)


class Change(msgspec.Struct, array_like=True, tag=True):
    """An entry of the changelog. A subclass's name is its stored tag, unless it gives another."""

    def apply(self, project: Project) -> Indices:
        """Returns the tasks whose result has changed."""
        raise NotImplementedError

    def cost(self, project: Project) -> int:
        """Of applying it again, in reports."""
        return 0


class Add(Change):
    """Adds reports, outcomes or tasks, and updates the fit of the tasks that they touch."""

    now: float
    """0 where there is no clock, as in a replay."""
    reports: Sequence[Report] = []
    outcomes: Sequence[Outcome] = []
    tasks: Sequence[Task] = []
    received: list[float] = []
    """When each event arrived. Without it, the reports' own times are believed."""

    def insert(self, project: Project) -> Indices:
        """The events are of one kind."""
        if self.outcomes:
            return project.add_outcomes(self.outcomes, self.received, self.now)
        if self.tasks:
            return project.add_tasks(self.tasks, self.now)
        return (
            project.add_reports(self.reports, self.received, self.now) if self.reports else _NOTHING
        )

    def apply(self, project: Project) -> Indices:
        touched = self.insert(project)
        project.passes_left = PASSES
        # What was learned from the first few reports can be a trap that small steps never leave.
        if 2 * project.fitted_reports < project.reports <= MOST_REPORTS_TO_REFIT // 4:
            return Refit().apply(project)
        if project.consensus.rings_are_due() and project.consensus.find_rings(afresh=False):
            return Refit().apply(project)
        return project.consensus.update(distinct(touched))

    def cost(self, project: Project) -> int:
        return len(self.reports) + len(self.outcomes) + len(self.tasks)


class Load(Add):
    """Adds history without updating the fit, which a `Refit` makes at the end. Never stored."""

    def apply(self, project: Project) -> Indices:
        self.insert(project)
        project.passes_left = PASSES
        return _NOTHING


class Refit(Change):
    """Fits the project afresh."""

    def apply(self, project: Project) -> Indices:
        project.refit()
        return project.consensus.changes(np.arange(len(project.tasks)))

    def cost(self, project: Project) -> int:
        return project.size // 5


class Refine(Change):
    """Goes on with the fit for a slice of a project that is too large to refit."""

    def apply(self, project: Project) -> Indices:
        changed, converged = project.consensus.refine(_REPORTS_PER_REFINEMENT)
        if converged is not None:
            project.passes_left = 0 if converged else project.passes_left - 1
            if not project.passes_left and project.consensus.find_rings(afresh=True):
                project.consensus.arrays.tasks["shown_confidence"][changed] = 0  # Still to publish.
                return Refit().apply(project)
        return changed

    def cost(self, project: Project) -> int:
        return _REPORTS_PER_REFINEMENT // 20


class Configure(Change):
    """Replaces the settings. `overrides` are those that were set by request."""

    settings: dict[str, Any]
    overrides: dict[str, Any]

    def apply(self, project: Project) -> Indices:
        project.configure(ProjectSettings.model_validate(self.settings))
        project.overrides, project.passes_left = self.overrides, PASSES
        return _NOTHING


class Lease(Change):
    """Holds tasks for workers, and adds those that assignment has made up."""

    now: float
    pairs: list[tuple[str, str]]

    def apply(self, project: Project) -> Indices:
        if new := [task for task, _ in self.pairs if task not in project.tasks.numbers]:
            project.add_tasks([Task(task, None, None, None) for task in new], self.now)
        for task, worker in self.pairs:
            project.leases.setdefault(task, {})[worker] = self.now + project.settings.lease
        return _NOTHING


class MarkMonitored(Change, tag="Watch"):
    """Marks the reports that have been fed to the drift monitor."""

    def apply(self, project: Project) -> Indices:
        project.consensus.arrays.reports["watched"][unmonitored(project)] = 1
        return _NOTHING

    def cost(self, project: Project) -> int:
        return project.size // 100


def unmonitored(project: Project) -> Indices:
    """The reports on settled or resolved tasks that the drift monitor has yet to be fed."""
    view = project.consensus.view
    is_decided = np.isin(view.tasks["state"], (SETTLED, RESOLVED))
    return np.flatnonzero(is_decided[view.reports["task"]] & (view.reports["watched"] == 0))


AnyChange = Add | Refit | Refine | Configure | Lease | MarkMonitored
