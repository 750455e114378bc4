"""The crowd's processor, run in memory for a replay, a simulation or the Python model."""

from trueward.agents.crowd.changelog import Configure, Lease
from trueward.agents.crowd.kinds import Kind
from trueward.agents.crowd.maintenance import finish_fit
from trueward.agents.crowd.processor import CrowdProcessor
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.reading import Batch
from trueward.agents.crowd.results import Results
from trueward.agents.crowd.settings import CrowdSettings, ProjectSettings
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.runtime.state import MemoryStore, State

MAX_PROJECTS = 10_000


class OfflineCrowd:
    def __init__(self, settings: CrowdSettings) -> None:
        settings, self._store = (
            settings.model_copy(update={"max_projects": MAX_PROJECTS}),
            MemoryStore(),
        )
        self._processor = CrowdProcessor(settings, self._store, self._store.shards, offline=True)
        self._projects = self._processor.project_store

    @property
    def projects(self) -> dict[str, Project]:
        return {name: stored.project for name, stored in self._projects.loaded.items()}

    def kind_of(self, name: str) -> Kind | None:
        return self._processor.kind_of(self._state(), name)

    def create(self, name: str) -> Results:
        """A project with no events."""
        return self._projects.create(self._state(), name, self._projects.blank(name)).results

    def configure(self, name: str, settings: ProjectSettings) -> None:
        self._projects.loaded[name].apply(self._state(), Configure(settings.model_dump(), {}))

    def lease(self, name: str, now: float, pairs: list[tuple[str, str]]) -> None:
        """Each pair is a task and a worker."""
        self._projects.loaded[name].apply(self._state(), Lease(now, pairs))

    def add(
        self, kind: str, batch: Batch, now: float = 0.0, *, is_history: bool = True
    ) -> dict[int, Refusal]:
        """Returns refusals by position, and stops at the first project that has any.

        The times of history are believed, and it is fitted by `finish`. Other events arrive `now`.
        """
        if batch.refusals:
            return batch.refusals
        for name, places, events in batch.by_project():
            received = [] if is_history else [now] * len(events)
            if refusals := self._processor.take(self._state(now), name, kind, events, received):
                return {places[i]: refusal for i, refusal in refusals.items()}
        return {}

    def finish(self, name: str) -> Results:
        """Make the fit that an idle service would."""
        finish_fit(self._state(), stored := self._projects.loaded[name])
        return stored.results

    def _state(self, now: float = 0.0) -> State:
        return State(self._store, self._store.shards, now)


def check_prior(name: str, project: Project) -> None:
    classes = project.classes.names
    if project.settings.prior and not project.consensus.prior_fits() and len(classes) > 1:
        example = ",".join(f"{label}={1 / len(classes):.2g}" for label in classes[:8])
        raise OperatorError(
            f"The prior does not fit the labels of project {name!r}. Give the share of each, "
            f"as in {example!r}."
        )
