"""Runs files of reports and outcomes through the crowd's processor."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trueward.agents.crowd.offline import OfflineCrowd, check_prior
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.reading import Batch, read_columns, read_events
from trueward.agents.crowd.results import WorkerRow
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.reports.events import OUTCOMES, REPORTS
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.files import Chunk, FileError

_CHUNKS_TO_GUESS_FROM = 10


class CrowdReplay:
    """Nothing retires here, and the fit that an idle service would make comes at the end."""

    def __init__(self, settings: CrowdSettings) -> None:
        self._crowd = OfflineCrowd(settings)

    @property
    def projects(self) -> dict[str, Project]:
        return self._crowd.projects

    def read(self, asked: str, file: Path, chunks: Iterable[Chunk]) -> None:
        for number, chunk in enumerate(chunks):
            kind, kind_of = chunk.kind or asked, self._crowd.kind_of
            if chunk.columns is None:
                batch = read_events(kind, [Event(kind, line, 0.0) for line in chunk.lines], kind_of)
            else:
                batch = read_columns(kind, chunk.columns, chunk.size, kind_of)
            if (
                refusals := batch.refusals
                or self._strays(kind, batch)
                or self._crowd.add(kind, batch)
            ):
                raise FileError(f"{file}: {chunk.where(min(refusals))}: {refusals[min(refusals)]}")
            if kind == REPORTS and number == _CHUNKS_TO_GUESS_FROM and chunk.progress:
                # Room takes no memory until it is used, and growing would copy all before it.
                for project in self.projects.values():
                    project.make_room(int(project.reports / max(chunk.progress, 0.01)))

    def finish(self) -> Iterator[tuple[list[Any], list[WorkerRow]]]:
        """Each project's tasks and workers."""
        for name in sorted(self._crowd.projects):
            results = self._crowd.finish(name)
            check_prior(name, results.project)
            leaderboard = results.leaderboard.at(0.0)
            results.forget()
            tasks = results.tasks(np.arange(len(results.project.tasks)))
            yield tasks, leaderboard.rows(leaderboard.ranking)

    def _strays(self, kind: str, batch: Batch) -> dict[int, Refusal]:
        """Outcomes for a project with no reports, which in a file means a mistake in its name."""
        names, known = batch.projects if kind == OUTCOMES else (), self.projects
        strays = ((i, name) for i, name in enumerate(names) if name not in known)
        return {i: Refusal("project", f"{name!r} has no reports") for i, name in strays}
