"""Snapshots: the whole of a project as bytes, and back."""

from typing import Any

import msgspec
import numpy as np
from cramjam import zstd
from msgspec import msgpack

from trueward.agents.crowd.changelog import PASSES
from trueward.agents.crowd.kinds import KINDS
from trueward.agents.crowd.names import Names
from trueward.agents.crowd.project import Owed, Project
from trueward.agents.crowd.revisions import ByTask, Revisions
from trueward.agents.crowd.settings import ProjectSettings
from trueward.models.crowd import arrays

_NAMES = ("tasks", "workers", "classes", "topics", "groups", "columns")
_UNNAMED_FIELDS = {
    "totals": "reports:i8 tasks:i8 workers:i8 rows:i8 cursor:i8 surveyed:i8 overturned:i8 count:f8 "
    "credit:f8 moved:f8 shared_error:f8 slope:f8 intercept:f8 settle_at:f8 min_reports:f8",
    "reports": "task:i4 worker:i4 next:i4 row:i4 value:f8 time:f8 watched:i8 logit:f4 merit:f4 "
    "paid:f8 arrived:f8",
    "tasks": "first:i4 reports:i4 unseen:i4 outcome:i4 counted_outcome:i4 counted:i4 topic:i4 "
    "group:i4 label:i4 state:i4 shown_label:i4 shown_state:i4 shown_confidence:f8 confidence:f8 "
    "pooled:f8 closed:f8 active:f8 opened:f8 resolved:f8",
    "workers": "reports:i8 count:f8 credit:f8 unused:f8",
}
"""The layout of a snapshot that does not state its own."""
_WITH_ARRIVALS = {"reports": ("arrived",), "tasks": ("opened", "resolved")}


class _Snapshot(msgspec.Struct):
    kind: str | None
    settings: dict[str, Any]
    overrides: dict[str, Any]
    names: dict[str, list[str]]
    arrays: list[tuple[tuple[int, ...], bytearray]]
    leases: dict[str, dict[str, float]]
    owed: dict[str, Owed]
    paid_by_rule: str | None
    fitted_reports: int
    passes_left: int
    revisions: ByTask | None = None
    """None in a snapshot from before arrivals were kept."""
    fields: dict[str, list[Any]] | None = None
    """The names and types of the fields of each array of records."""


def compressed(value: object) -> bytes:
    return bytes(zstd.compress(msgpack.encode(value), 1))


def decompressed(stored: bytes, type_: Any) -> Any:
    return msgpack.decode(zstd.decompress(stored), type=type_)


def pack(project: Project) -> bytes:
    snapshot = _Snapshot(
        project.kind.name,
        project.settings.model_dump(),
        project.overrides,
        {name: getattr(project, name).names for name in _NAMES},
        [(array.shape, bytearray(array)) for array in project.consensus.view],
        project.leases,
        project.owed,
        project.paid_by_rule,
        project.fitted_reports,
        project.passes_left,
        project.revisions.by_task,
        {n: a.dtype.descr for n, a in project.consensus.arrays._asdict().items() if a.dtype.names},
    )
    return compressed(snapshot)


def unpack(stored: bytes) -> Project:
    snapshot: _Snapshot = decompressed(stored, _Snapshot)
    project = Project(ProjectSettings.model_validate(snapshot.settings))
    for name in (
        "overrides",
        "leases",
        "owed",
        "paid_by_rule",
        "fitted_reports",
        "passes_left",
    ):
        setattr(project, name, getattr(snapshot, name))
    for name, names in snapshot.names.items():
        setattr(project, name, Names(names))
    project.revisions = Revisions(snapshot.revisions or {})
    loaded = _arrays(snapshot)
    project.kind = KINDS[snapshot.kind] if snapshot.kind else project.kind
    project.consensus = project.kind.model(loaded)
    project.has_had_outcomes = bool(loaded.tasks["outcome"].any())
    project.configure(project.settings)
    if "trust_prior" not in snapshot.settings and project.is_overturned:
        project.passes_left = PASSES  # It may have been turned around by its prior alone.
    return project


def _arrays(snapshot: _Snapshot) -> arrays.Arrays:
    """A field or a last array that the snapshot lacks is as `arrays.empty` has it."""
    fields = snapshot.fields or {
        name: [field.split(":") for field in text.split()] for name, text in _UNNAMED_FIELDS.items()
    }
    if snapshot.revisions is None:
        for name, later in _WITH_ARRIVALS.items():
            fields[name] = [field for field in fields[name] if field[0] not in later]
    loaded = arrays.empty()._asdict()
    for (name, blank), (shape, data) in zip(loaded.items(), snapshot.arrays, strict=False):
        dtype = np.dtype(list(map(tuple, fields[name]))) if name in fields else blank.dtype
        loaded[name] = stored = np.frombuffer(data, dtype).reshape(shape)
        if dtype != blank.dtype:
            kept = [field for field in dtype.names or () if field in blank.dtype.names]
            loaded[name] = np.repeat(blank, len(stored))
            loaded[name][kept] = stored[kept]
    if snapshot.revisions is None:
        _add_arrivals(loaded["reports"], loaded["tasks"])
    return arrays.Arrays(**loaded)


def _add_arrivals(reports: arrays.Records, tasks: arrays.Records) -> None:
    """Times were believed, so each is taken as its arrival, up to its task's last event."""
    reports["arrived"] = np.minimum(reports["time"], tasks["active"][reports["task"]])
    tasks["opened"] = np.inf
    np.minimum.at(tasks["opened"], reports["task"], reports["arrived"])
    # An outcome with no time of its own preceded every report.
    tasks["resolved"] = np.where(tasks["closed"], tasks["active"], -np.inf)
