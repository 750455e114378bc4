"""A project's stored summary, and its leaderboard: each expert's weight, loss and regret."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from trueward.agents.experts.settings import ExpertsSettings
from trueward.models.experts import ALGORITHMS
from trueward.models.experts import forecasts as model
from trueward.models.experts.weighting import Floats
from trueward.streams.runtime.state import Table


class Summary(msgspec.Struct):
    """A project's method and totals, which can be read without loading its rounds."""

    algorithm: str
    horizon: int | None
    blend: bool
    totals: list[float] = msgspec.field(default_factory=lambda: [0.0] * model.TOTALS_SIZE)
    joined: int = 0
    steps: int = 0
    abandoned: int = 0
    next_due: float | None = None
    history_stride: int = 1
    next_point: int = 1
    attendance_at_point: float = 0.0

    @classmethod
    def new(cls, settings: ExpertsSettings) -> "Summary":
        """A project keeps the method that it began with, which its scores are made for."""
        return cls(settings.algorithm, settings.horizon, settings.blend)

    @property
    def method(self) -> model.Method:
        return model.Method(ALGORITHMS.index(self.algorithm), self.horizon or 0, self.blend)


def summaries(shard: int) -> Table:
    return Table("experts-projects", shard)


decode_summary = msgspec.msgpack.Decoder(Summary).decode


def current_weights(method: model.Method, totals: Floats, experts: Floats, rows: Any) -> Floats:
    """The weights of the experts in these rows, were they all to report on the next task."""
    logarithms = np.empty(len(experts))
    model.weigh_all(method, totals, experts, logarithms)
    weights: Floats = np.exp(logarithms[rows] - logarithms[rows].max(initial=-np.inf))
    return weights / (weights.sum() or 1)


def leaderboard(
    method: model.Method,
    totals: Floats,
    experts: Floats,
    rows: Any,
    name_of: Callable[[int], Any],
    limit: int,
) -> dict[str, Any]:
    """The overall figures, and those of the heaviest experts among these rows."""

    def figures(row: int) -> dict[str, Any]:
        rounds = float(experts[row, model.ROUNDS])
        return {
            "rounds": int(rounds),
            "brier": float(experts[row, model.LOSS] / rounds) if rounds else None,
            "regret": float(experts[row, model.REGRET]),
            "bound": model.brier_bound(method, totals, rounds),
        }

    weights, rounds = current_weights(method, totals, experts, rows), int(totals[model.LEARNED])
    best = figures(rows[experts[rows, model.REGRET].argmax()]) if len(rows) else {}
    reason = model.why_no_bound(method, totals)
    if best and best["bound"] is None:
        reason = reason or "the best expert missed rounds, which blending's bound does not allow"
    return {
        "rounds": rounds,
        "brier": float(totals[model.TOTAL_LOSS] / rounds) if rounds else None,
        "regret": best.get("regret"),
        "bound": best.get("bound"),
        "why_no_bound": reason,
        "experts": [
            {"expert": name_of(rows[i]), "weight": float(weights[i]), **figures(rows[i])}
            for i in np.argsort(-weights, kind="stable")[:limit]
        ],
    }
