"""A project's weights and regret over time, at a bounded number of rounds."""

from typing import Any

import numpy as np
from msgspec import msgpack

from trueward.agents.experts.leaderboard import Summary, leaderboard
from trueward.agents.experts.registry import SERIAL, Registry
from trueward.models.experts.forecasts import EXPERTS, SCORED_REPORTS
from trueward.models.experts.weighting import Floats
from trueward.streams.runtime.state import State, Table

_MOST_POINTS = 200
_LEADERS = 10


def record(
    state: State, table: Table, summary: Summary, totals: Floats, registry: Registry
) -> None:
    """Add the point that is due. Every so often, drop every other one and double the stride."""
    # A point weighs every expert, so in a large crowd it waits for enough reports to share that.
    if totals[SCORED_REPORTS] - summary.attendance_at_point >= len(registry.rows) // 4:
        summary.attendance_at_point = float(totals[SCORED_REPORTS])
        point = {"time": state.now, **_figures(summary, totals, registry)}
        state.put(table, [(b"%d" % summary.next_point, msgpack.encode(point))])
    if summary.next_point >= _MOST_POINTS * summary.history_stride:
        stride = summary.history_stride
        state.delete(table, (b"%d" % n for n in range(stride, summary.next_point, 2 * stride)))
        summary.history_stride *= 2
    summary.next_point += summary.history_stride


def read(stored: dict[bytes, bytes], registry: Registry) -> list[dict[str, Any]]:
    names = {registry.records[row, SERIAL]: name for name, row in registry.rows.items()}
    points = [msgpack.decode(stored[key]) for key in sorted(stored, key=int)]
    return [
        point | {"weights": {names[serial]: w for serial, w in point["weights"] if serial in names}}
        for point in points
    ]


def _figures(summary: Summary, totals: Floats, registry: Registry) -> dict[str, Any]:
    """Experts go by serial, so that erasing one leaves no name here."""
    serials = registry.records[:, SERIAL]
    rows = np.flatnonzero((serials > 0) & (serials <= totals[EXPERTS]))
    now = leaderboard(summary.method, totals, registry.records, rows, serials.item, _LEADERS)
    weights = [(leader["expert"], leader["weight"]) for leader in now["experts"]]
    return {key: now[key] for key in ("rounds", "brier", "regret", "bound")} | {"weights": weights}
