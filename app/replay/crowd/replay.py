"""Runs files of reports and outcomes through the crowd's processor."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from trueward.agents.crowd.offline import OfflineCrowd, check_prior
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.quality import confusion_rows
from trueward.agents.crowd.reading import Batch, read_columns, read_events, read_plain_reports
from trueward.agents.crowd.results import Leaderboard
from trueward.agents.crowd.settings import CrowdSettings, ProjectSettings
from trueward.agents.reports.events import OUTCOMES, REPORTS
from trueward.replay.crowd.results import ResultFiles
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.files import Chunk, FileError
from trueward.streams.files.chunks import MAX_ROWS

_CHUNKS_TO_GUESS_FROM = 10


class CrowdReplay:
    """Nothing retires here, and the fit that an idle service would make comes at the end."""

    def __init__(self, settings: CrowdSettings) -> None:
        self._crowd = OfflineCrowd(settings)
        # Numba starts up with the first project, and can do so while Arrow reads the file.
        Project(ProjectSettings())

    @property
    def projects(self) -> dict[str, Project]:
        return self._crowd.projects

    def read(self, asked: str, file: Path, chunks: Iterable[Chunk]) -> None:
        for number, chunk in enumerate(chunks):
            kind = chunk.kind or asked
            for part, batch in self._batches(kind, chunk):
                if (
                    refusals := batch.refusals
                    or self._strays(kind, batch)
                    or self._crowd.add(kind, batch)
                ):
                    row = min(refusals)
                    raise FileError(f"{file}: {part.where(row)}: {refusals[row]}")
            if kind == REPORTS and number == _CHUNKS_TO_GUESS_FROM and chunk.progress:
                # Room takes no memory until it is used, and growing would copy all before it.
                for project in self.projects.values():
                    project.make_room(int(project.reports / max(chunk.progress, 0.01)))

    def write(self, files: ResultFiles) -> tuple[Counter[str], Counter[str]]:
        """Fit each project, and write its results. Counts tasks' states and workers' statuses."""
        states, statuses = Counter[str](), Counter[str]()
        for name, project in sorted(self.projects.items()):
            self._crowd.finish(name)
            check_prior(name, project)
            tasks = project.kind.table(name, project, np.arange(len(project.tasks)))
            files.write_tasks(project.kind, tasks)
            files.write_own(project.kind, project.kind.own_rows(name, project))
            files.write_confusion(confusion_rows(name, project, None))
            leaderboard = Leaderboard(name, project)
            files.write_workers(workers := leaderboard.rows(leaderboard.ranking))
            states.update(tasks["state"])
            statuses.update(row.score_status for row in workers)
        return states, statuses

    def _batches(self, kind: str, chunk: Chunk) -> Iterator[tuple[Chunk, Batch]]:
        """The whole chunk if it can be read as columns, and else small parts of it.

        A chunk may have a million rows, which are too many to make an object for each.
        """
        kind_of, size = self._crowd.kind_of, chunk.size
        if (columns := chunk.columns) is None:
            events = [Event(kind, line, 0.0) for line in chunk.lines]
            yield chunk, read_events(kind, events, kind_of)
        elif kind == REPORTS and (batch := read_plain_reports(columns, np.zeros(size), kind_of)):
            yield chunk, batch
        else:
            for start in range(0, size, MAX_ROWS):
                part = chunk.take(range(start, min(start + MAX_ROWS, size)))
                yield part, read_columns(kind, part.columns or {}, part.size, kind_of)

    def _strays(self, kind: str, batch: Batch) -> dict[int, Refusal]:
        """Outcomes for a project with no reports, which in a file means a mistake in its name."""
        names, known = batch.projects if kind == OUTCOMES else (), self.projects
        strays = ((i, name) for i, name in enumerate(names) if name not in known)
        return {i: Refusal("project", f"{name!r} has no reports") for i, name in strays}
