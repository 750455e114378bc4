"""Runs files of reports through projects in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from trueward.agents.crowd.changelog import Add
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.results import Leaderboard, Results, TaskRow, WorkerRow
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.batches import Batch, read_columns, read_events
from trueward.agents.reports.events import OUTCOMES, REPORTS
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Event
from trueward.streams.files import Chunk, FileError

MAX_PROJECTS = 10_000
_CHUNKS_TO_GUESS_FROM = 10


class CrowdReplay:
    """Nothing retires here, and the fit that an idle service would make comes at the end."""

    def __init__(self, settings: CrowdSettings) -> None:
        self._settings = settings
        self.projects: dict[str, Project] = {}

    def read(self, asked: str, file: Path, chunks: Iterable[Chunk]) -> None:
        for number, chunk in enumerate(chunks):
            kind = chunk.kind or asked
            if chunk.columns is None:
                batch = read_events(kind, [Event(kind, line, 0.0) for line in chunk.lines])
            else:
                batch = read_columns(kind, chunk.columns, chunk.size)
            if refusals := batch.refusals or self._add(kind, batch):
                raise FileError(f"{file}: {chunk.where(min(refusals))}: {refusals[min(refusals)]}")
            if kind == REPORTS and number == _CHUNKS_TO_GUESS_FROM and chunk.progress:
                # Room takes no memory until it is used, and growing would copy all before it.
                for project in self.projects.values():
                    project.make_room(int(project.reports / max(chunk.progress, 0.01)))

    def finish(self) -> Iterator[tuple[list[TaskRow], list[WorkerRow]]]:
        for name, project in sorted(self.projects.items()):
            project.refit()
            check_prior(name, project)
            leaderboard = Leaderboard(name, project)
            tasks = Results(name, project).tasks(np.arange(len(project.tasks)))
            yield tasks, leaderboard.rows(leaderboard.ranking)

    def _add(self, kind: str, batch: Batch) -> dict[int, Refusal]:
        for name, places, events in batch.by_project():
            if name not in self.projects:
                if kind == OUTCOMES:
                    return {places[0]: Refusal("project", f"{name!r} has no reports")}
                if len(self.projects) >= MAX_PROJECTS:
                    return {places[0]: Refusal("project", f"a replay has at most {MAX_PROJECTS:,}")}
                self.projects[name] = Project(self._settings.for_project(name, {}))
            if refusals := Validation(self.projects[name]).refusals(events):
                return {places[i]: refusal for i, refusal in refusals.items()}
            Add(0.0, **{kind: events}).insert(self.projects[name])
        return {}


def check_prior(name: str, project: Project) -> None:
    classes = project.classes.names
    if project.settings.prior and not project.prior_fits and len(classes) > 1:
        example = ",".join(f"{label}={1 / len(classes):.2g}" for label in classes[:8])
        raise OperatorError(
            f"The prior does not fit the labels of project {name!r}. Give the share of each, "
            f"as in {example!r}."
        )
