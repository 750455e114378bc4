"""What operators read of the experts pipeline. Each is None if there is no such thing."""

import math
from typing import Any

import numpy as np

from trueward.agents.experts import history
from trueward.agents.experts.leaderboard import Summary, decode_summary, leaderboard, summaries
from trueward.agents.experts.registry import Registry
from trueward.agents.experts.round_store import Tables, read_rounds
from trueward.models.experts.forecasts import FORECAST, REPORTS
from trueward.models.experts.rounds import LABEL, OPEN, STATUS
from trueward.streams.runtime.shards import shard_of
from trueward.streams.runtime.state import Store

_STATUSES = ("new", "open", "held", "closed")


def describe_experts(
    store: Store, shard_count: int, project: str, limit: int = 100
) -> dict[str, Any] | None:
    if not (found := _find(store, shard_count, project)):
        return None
    summary, tables = found
    registry = Registry(tables.experts, store.get_all(tables.experts))
    rows, totals = np.array(sorted(registry.names), np.int64), np.array(summary.totals)
    return {
        "project": project,
        "algorithm": summary.algorithm,
        "blend": summary.blend,
        "expert_count": len(rows),
        "abandoned_tasks": summary.abandoned,
        **leaderboard(
            summary.method, totals, registry.records, rows, registry.names.__getitem__, limit
        ),
    }


def describe_history(store: Store, shard_count: int, project: str) -> list[dict[str, Any]] | None:
    if not (found := _find(store, shard_count, project)):
        return None
    tables = found[1]
    registry = Registry(tables.experts, store.get_all(tables.experts))
    return history.read(store.get_all(tables.history), registry)


def describe_forecast(
    store: Store, shard_count: int, project: str, task: str
) -> dict[str, Any] | None:
    [record] = store.get(Tables.of(project, _shard(project, shard_count)).rounds, [task.encode()])
    if record is None:
        return None
    round_ = read_rounds([record])[0].tolist()
    has_label = round_[STATUS] != OPEN and not math.isnan(round_[LABEL])
    return {
        "project": project,
        "task": task,
        "probability": round_[FORECAST] if round_[REPORTS] else None,
        "experts": int(round_[REPORTS]),
        "status": _STATUSES[int(round_[STATUS])],
        "label": int(round_[LABEL]) if has_label else None,
    }


def _shard(project: str, shard_count: int) -> int:
    return shard_of(project.encode(), shard_count)


def _find(store: Store, shard_count: int, project: str) -> tuple[Summary, Tables] | None:
    shard = _shard(project, shard_count)
    [record] = store.get(summaries(shard), [project.encode()])
    return (decode_summary(record), Tables.of(project, shard)) if record else None
