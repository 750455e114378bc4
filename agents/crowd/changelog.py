"""The changes that a project goes through. The same steps always lead to the same state."""

from typing import Any

import msgspec
import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.reports.events import Outcome, Report, Task
from trueward.models.crowd.arrays import RESOLVED, SETTLED, Indices

MOST_REPORTS_TO_REFIT = 100_000  # A refit holds up the process, for about 0.1 s at this size.

_REPORTS_PER_REFINEMENT = 200_000
PASSES = 30
_NOTHING = np.zeros(0, np.intp)


class Step(msgspec.Struct, array_like=True, tag=True):
    def apply(self, project: Project) -> Indices:
        """Returns the tasks whose result has changed."""
        raise NotImplementedError

    def cost(self, project: Project) -> int:
        """Of applying it again, in reports."""
        return 0


class Add(Step):
    now: float
    """0 where there is no clock, as in a replay."""
    reports: list[Report] = []
    outcomes: list[Outcome] = []
    tasks: list[Task] = []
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
        touched = np.sort(touched)  # `np.unique` takes several times as long.
        return project.consensus.absorb(touched[np.diff(touched, prepend=-1) > 0])

    def cost(self, project: Project) -> int:
        return len(self.reports) + len(self.outcomes) + len(self.tasks)


class Refit(Step):
    def apply(self, project: Project) -> Indices:
        project.refit()
        return project.consensus.changes(np.arange(len(project.tasks)))

    def cost(self, project: Project) -> int:
        return project.size // 2


class Refine(Step):
    def apply(self, project: Project) -> Indices:
        changed, at_rest = project.consensus.refine(_REPORTS_PER_REFINEMENT)
        if at_rest is not None:
            project.passes_left = 0 if at_rest else project.passes_left - 1
        return changed

    def cost(self, project: Project) -> int:
        return _REPORTS_PER_REFINEMENT // 20


class Configure(Step):
    settings: dict[str, Any]
    overrides: dict[str, Any]

    def apply(self, project: Project) -> Indices:
        project.configure(ProjectSettings.model_validate(self.settings))
        project.overrides, project.passes_left = self.overrides, PASSES
        return _NOTHING


class Lease(Step):
    now: float
    pairs: list[tuple[str, str]]

    def apply(self, project: Project) -> Indices:
        for task, worker in self.pairs:
            project.leases.setdefault(task, {})[worker] = self.now + project.settings.lease
        return _NOTHING


class Watch(Step):
    """Marks the reports that have been fed to the alarms."""

    def apply(self, project: Project) -> Indices:
        project.consensus.arrays.reports["watched"][unwatched(project)] = 1
        return _NOTHING

    def cost(self, project: Project) -> int:
        return project.size // 100


def unwatched(project: Project) -> Indices:
    view = project.consensus.view
    is_decided = np.isin(view.tasks["state"], (SETTLED, RESOLVED))
    return np.flatnonzero(is_decided[view.reports["task"]] & (view.reports["watched"] == 0))


AnyStep = Add | Refit | Refine | Configure | Lease | Watch
