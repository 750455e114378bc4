"""Projects in the store. Each is a snapshot, and a journal of the steps since."""

import msgspec
from msgspec import msgpack

from trueward.agents.crowd import snapshots
from trueward.agents.crowd.changelog import AnyStep, Configure, Step
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.results import Results
from trueward.agents.crowd.settings import CrowdSettings
from trueward.models.crowd.arrays import Indices
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

# Costs are in reports. A snapshot is due once the journal would take longer to load.
_COST_OF_A_STEP = 50
_COST_OF_A_SNAPSHOT = 10_000

_decode_step = msgpack.Decoder(AnyStep).decode


class Header(msgspec.Struct):
    """What is known of a project without loading it."""

    active: float
    visit_at: float = 0.0
    steps: int = 0
    cost: int = 0
    retirements: dict[int, float] = {}
    periods: dict[str, float] = {}
    rates: dict[str, float] = {}
    """What a point was worth, for each period that was closed with a rate."""


class Entry:
    """A loaded project, with the means to store its changes."""

    def __init__(self, name: str, shard: int, header: Header, project: Project) -> None:
        self.name, self.shard, self.header, self.project = name, shard, header, project
        self.table = _records(shard)
        self.results = Results(name, project)
        self.retired: Indices | None = None
        """Hashes of the retired tasks, sorted, once they have been needed."""
        self.used_at = self.refined_at = self.watched_at = 0.0

    def key(self, part: str) -> bytes:
        return _key(self.name, part)

    def do(self, state: State, step: Step) -> Indices:
        changed = step.apply(self.project)
        self.header.cost += _COST_OF_A_STEP + step.cost(self.project)
        if self.header.cost > _COST_OF_A_SNAPSHOT + 2 * self.project.size:
            self.save(state)
        else:
            state.put(self.table, [(self.key(str(self.header.steps)), msgpack.encode(step))])
            self.header.steps += 1
            self.save_header(state)
        return changed

    def save(self, state: State) -> None:
        state.delete(self.table, self.journal_keys())
        state.put(self.table, [(self.key("snapshot"), snapshots.pack(self.project))])
        self.header.steps = self.header.cost = 0
        self.save_header(state)

    def save_header(self, state: State) -> None:
        state.put(_headers(self.shard), [(self.name.encode(), msgpack.encode(self.header))])

    def journal_keys(self) -> list[bytes]:
        return [self.key(str(number)) for number in range(self.header.steps)]


class ProjectStore:
    """The projects of the owned shards, loaded when they are first needed."""

    def __init__(self, settings: CrowdSettings, store: Store, shards: Shards) -> None:
        self.settings = settings
        self.headers = {shard: headers_in(store, shard) for shard in sorted(shards.owned)}
        self.loaded: dict[str, Entry] = {}

    def find(self, state: State, name: str) -> Entry | None:
        shard = state.shards.of(name.encode())
        if name not in self.loaded and name in self.headers[shard]:
            self.loaded[name] = self._load(state, name, shard)
        if entry := self.loaded.get(name):
            entry.used_at = state.now
        return entry

    def create(self, state: State, name: str, project: Project) -> Entry:
        shard, limit = state.shards.of(name.encode()), self.settings.max_projects
        if len(self.headers[shard]) >= limit:
            raise Refusal("project", f"is new, and its shard has the limit of {limit} projects")
        header = self.headers[shard][name] = Header(state.now)
        entry = self.loaded[name] = Entry(name, shard, header, project)
        entry.used_at = state.now
        entry.save(state)
        return entry

    def blank(self, name: str) -> Project:
        return Project(self.settings.for_project(name, {}))

    def remove(self, state: State, entry: Entry) -> None:
        state.delete(entry.table, [entry.key("snapshot"), *entry.journal_keys()])
        state.delete(_headers(entry.shard), [entry.name.encode()])
        del self.headers[entry.shard][entry.name], self.loaded[entry.name]

    def _load(self, state: State, name: str, shard: int) -> Entry:
        header = self.headers[shard][name]
        project = read_project(state, name, shard, header)
        entry = Entry(name, shard, header, project)
        if (settings := self.settings.for_project(name, project.overrides)) != project.settings:
            header.visit_at = 0
            entry.do(state, Configure(settings.model_dump(), project.overrides))
        return entry


def read_project(source: State | Store, name: str, shard: int, header: Header) -> Project:
    keys = [_key(name, str(part)) for part in ("snapshot", *range(header.steps))]
    snapshot, *steps = source.get(_records(shard), keys)
    project = snapshots.unpack(snapshot or b"")
    for step in steps:
        _decode_step(step or b"").apply(project)
    return project


def headers_in(store: Store, shard: int) -> dict[str, Header]:
    stored = store.get_all(_headers(shard)).items()
    return {name.decode(): msgpack.decode(header, type=Header) for name, header in stored}


def list_projects(store: Store, shard_count: int) -> list[str]:
    return sorted(name for shard in range(shard_count) for name in headers_in(store, shard))


def _key(name: str, part: str) -> bytes:
    return f"{len(name)}:{name}:{part}".encode()


def _records(shard: int) -> Table:
    return Table("crowd", shard)


def _headers(shard: int) -> Table:
    return Table("projects", shard)
