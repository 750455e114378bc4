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
    dtypes: list[np.dtype[Any]] = [like.dtype for like in arrays.empty()]
    if snapshot.revisions is None:
        dtypes[1:3] = np.dtype(arrays.REPORT.descr[:-1]), np.dtype(arrays.TASK.descr[:-2])
    both = zip(snapshot.arrays, dtypes, strict=True)
    loaded = arrays.Arrays(*(np.frombuffer(data, t).reshape(shape) for (shape, data), t in both))
    if snapshot.revisions is None:
        loaded = _with_arrivals(loaded)
    project.kind = KINDS[snapshot.kind] if snapshot.kind else project.kind
    project.consensus = project.kind.model(loaded)
    project.has_had_outcomes = bool(loaded.tasks["outcome"].any())
    project.configure(project.settings)
    if "trust_prior" not in snapshot.settings and project.is_overturned:
        project.passes_left = PASSES  # It may have been turned around by its prior alone.
    return project


def _with_arrivals(old: arrays.Arrays) -> arrays.Arrays:
    """Times were believed, so each is taken as its arrival, up to its task's last event."""
    reports, tasks = (
        np.zeros(len(old.reports), arrays.REPORT),
        np.zeros(len(old.tasks), arrays.TASK),
    )
    for new, stored in ((reports, old.reports), (tasks, old.tasks)):
        new[list(stored.dtype.names or ())] = stored
    reports["arrived"] = np.minimum(reports["time"], tasks["active"][reports["task"]])
    tasks["opened"] = np.inf
    np.minimum.at(tasks["opened"], reports["task"], reports["arrived"])
    # An outcome with no time of its own preceded every report.
    tasks["resolved"] = np.where(tasks["closed"], tasks["active"], -np.inf)
    return old._replace(reports=reports, tasks=tasks)
