"""The project store. Each project is kept as a snapshot, and a changelog of what came after."""

import secrets
from copy import copy
from itertools import chain
from zlib import crc32

import msgspec
from msgspec import msgpack

from trueward.agents.crowd import snapshots
from trueward.agents.crowd.changelog import AnyChange, Change, Configure
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.results import Results
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.reports.keys import project_key
from trueward.models.crowd.arrays import Indices
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table
from trueward.streams.runtime.write_ahead import STEP_BYTES

# Costs are in reports. A snapshot is due once the changelog costs a quarter of the project's
# size: a report takes some ten times as long to apply again as to store in a snapshot.
_COST_OF_A_CHANGE = 50
_COST_OF_A_SNAPSHOT = 10_000
_MOST_REPORTS_TO_REFIT_FOR_A_READ = 5_000  # Up to this many it takes milliseconds.

_SNAPSHOT = "snapshot"
_KEYS_PER_READ, _MOST_READS = 16, 128  # Redis answers nobody while it copies out megabytes.

_encode_change = msgpack.Encoder(enc_hook=list).encode  # Columns of reports are stored as rows.
_decode_change = msgpack.Decoder(AnyChange).decode


class Header(msgspec.Struct):
    """What is known of a project without loading it."""

    active: float
    """When it last had an event."""
    visit_at: float = 0.0
    """When maintenance next loads it."""
    steps: int = 0
    """The number of entries in the changelog."""
    cost: int = 0
    """Of replaying them, in reports."""
    retirements: dict[int, float] = {}
    periods: dict[str, float] = {}
    rates: dict[str, float] = {}
    """What a point was worth, for each period that was closed with a rate."""
    assumed: list[str] = []
    """The periods whose scores assumed that the crowd beats chance."""
    refining: bool = False
    """Whether the fit is unfinished, so that the next owner goes on with it."""
    settings: int = 0
    """A checksum of the deployment's settings for the project, when it was last written."""
    cut: tuple[str, int] | None = None
    """The name of a large snapshot, and the number of its parts."""

    @property
    def parts(self) -> list[str]:
        return (
            [f"{_SNAPSHOT}:{self.cut[0]}:{n}" for n in range(self.cut[1])]
            if self.cut
            else [_SNAPSHOT]
        )


class StoredProject:
    """A loaded project, with the means to store its changes."""

    def __init__(
        self, name: str, shard: int, header: Header, project: Project, *, offline: bool = False
    ) -> None:
        self.offline = offline
        """Whether it lives in memory only, as in a replay."""
        self.name, self.shard, self.header, self.project = name, shard, header, project
        self.table = _records(shard)
        self.results = Results(name, project)
        self.retired: Indices | None = None
        """Hashes of the retired tasks, sorted, once they have been needed."""
        self.used_at = self.refined_at = self.monitored_at = self.read_at = 0.0
        self.unsaved: Configure | None = None
        """New settings from the deployment, which the first change will store."""
        self._refitted: Results | None = None

    def latest(self) -> Results:
        """The results for a reader. A small project whose fit is unfinished is fitted in a copy."""
        if not self.project.passes_left or self.project.size > _MOST_REPORTS_TO_REFIT_FOR_A_READ:
            return self.results
        if not self._refitted:
            project = copy(self.project)
            project.refit()
            self._refitted = Results(self.name, project)
        return self._refitted

    def key(self, part: str) -> bytes:
        return project_key(self.name, part)

    def apply(self, state: State, change: Change) -> Indices:
        changed, self._refitted = change.apply(self.project), None
        if self.offline:
            return changed
        self.header.cost += _COST_OF_A_CHANGE + change.cost(self.project)
        if self.header.cost > _COST_OF_A_SNAPSHOT + self.project.size // 4:
            self.save(state)
        else:
            self._append(state, change)
        return changed

    def save(self, state: State) -> None:
        state.delete(self.table, _keys(self.name, self.header))
        if len(packed := snapshots.pack(self.project)) <= STEP_BYTES:
            self.header.cut = None
            state.put(self.table, [(self.key(_SNAPSHOT), packed)])
        else:
            starts = range(0, len(packed), STEP_BYTES)
            self.header.cut = secrets.token_hex(8), len(starts)
            parts = (packed[start : start + STEP_BYTES] for start in starts)
            state.put_large(
                self.table, dict(zip(map(self.key, self.header.parts), parts, strict=True))
            )
        self.header.steps = self.header.cost = 0
        self._refitted = None
        self.save_header(state)

    def save_settings(self, state: State, checksum: int) -> None:
        """Store the settings that were applied on loading, if they were new."""
        self.header.settings = checksum
        if self.unsaved:
            self._append(state, self.unsaved)
            self.unsaved = None

    def save_header(self, state: State) -> None:
        self.header.refining = self.project.passes_left > 0
        state.put(_headers(self.shard), [(self.name.encode(), msgpack.encode(self.header))])

    def _append(self, state: State, change: Change) -> None:
        state.put(self.table, [(self.key(str(self.header.steps)), _encode_change(change))])
        self.header.steps += 1
        self.save_header(state)


class ProjectStore:
    """The projects of the owned shards, loaded when they are first needed."""

    def __init__(
        self, settings: CrowdSettings, store: Store, shards: Shards, *, offline: bool = False
    ) -> None:
        self.settings, self.offline = settings, offline
        self.headers = {shard: headers_in(store, shard) for shard in sorted(shards.owned)}
        self.loaded: dict[str, StoredProject] = {}
        """The projects that have lately been changed, which maintenance works on."""
        self._read: dict[str, StoredProject] = {}
        """Those that have only been read. Maintenance leaves them alone."""
        for headers in self.headers.values():
            for name, header in headers.items():
                if header.refining or header.settings != self._checksum(name):
                    header.visit_at = 0

    def find(self, state: State, name: str) -> StoredProject | None:
        """A project, in order to change it."""
        if name not in self.loaded:
            if not (found := self._read.pop(name, None) or self._load(state, name)):
                return None
            self.loaded[name] = found
            found.save_settings(state, self._checksum(name))
        self.loaded[name].used_at = state.now
        return self.loaded[name]

    def read(self, state: State, name: str) -> StoredProject | None:
        """A project, in order to read it. This writes nothing, and starts no maintenance."""
        if stored := self.loaded.get(name) or self._read.get(name) or self._load(state, name):
            stored.read_at = state.now
            if name not in self.loaded:
                self._read[name] = stored
        return stored

    def unload(self, unused_since: float) -> None:
        """Free the memory of the projects that have been neither changed nor read since a time."""
        for name, stored in list(self.loaded.items()):
            if stored.used_at < unused_since and not stored.project.passes_left:
                self._read[name] = self.loaded.pop(name)
        self._read = {name: e for name, e in self._read.items() if e.read_at >= unused_since}

    def create(self, state: State, name: str, project: Project) -> StoredProject:
        shard, limit = state.shards.of(name.encode()), self.settings.max_projects
        if len(self.headers[shard]) >= limit:
            place = "a replay" if self.offline else "its shard"
            raise Refusal("project", f"is new, and {place} has the limit of {limit} projects")
        header = self.headers[shard][name] = Header(state.now, settings=self._checksum(name))
        stored = self.loaded[name] = StoredProject(
            name, shard, header, project, offline=self.offline
        )
        stored.used_at = state.now
        if not self.offline:
            stored.save(state)
        return stored

    def blank(self, name: str) -> Project:
        return Project(self.settings.for_project(name, {}))

    def remove(self, state: State, stored: StoredProject) -> None:
        state.delete(stored.table, _keys(stored.name, stored.header))
        state.delete(_headers(stored.shard), [stored.name.encode()])
        del self.headers[stored.shard][stored.name], self.loaded[stored.name]

    def _checksum(self, name: str) -> int:
        return crc32(self.settings.for_project(name, {}).model_dump_json().encode())

    def _load(self, state: State, name: str) -> StoredProject | None:
        shard = state.shards.of(name.encode())
        if not (header := self.headers[shard].get(name)):
            return None
        project = read_project(state, name, shard, header)
        stored = StoredProject(name, shard, header, project)
        if (settings := self.settings.for_project(name, project.overrides)) != project.settings:
            stored.unsaved = Configure(settings.model_dump(), project.overrides)
            stored.unsaved.apply(project)
        return stored


def read_project(source: State | Store, name: str, shard: int, header: Header) -> Project:
    keys, cut = _keys(name, header), len(header.parts)
    size = max(_KEYS_PER_READ, len(keys) // _MOST_READS)
    reads = (source.get(_records(shard), keys[i : i + size]) for i in range(0, len(keys), size))
    stored = list(chain.from_iterable(reads))
    project = snapshots.unpack(b"".join(filter(None, stored[:cut])))
    for change in stored[cut:]:
        _decode_change(change or b"").apply(project)
    return project


def headers_in(store: Store, shard: int) -> dict[str, Header]:
    stored = store.get_all(_headers(shard)).items()
    return {name.decode(): msgpack.decode(header, type=Header) for name, header in stored}


def list_projects(store: Store, shard_count: int) -> list[str]:
    return sorted(name for shard in range(shard_count) for name in headers_in(store, shard))


def _keys(name: str, header: Header) -> list[bytes]:
    """Of the snapshot, and then of the changelog."""
    return [project_key(name, str(part)) for part in (*header.parts, *range(header.steps))]


def _records(shard: int) -> Table:
    return Table("crowd", shard)


def _headers(shard: int) -> Table:
    return Table("projects", shard)
